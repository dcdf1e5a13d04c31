"""The writer that needs no model: it chooses among whole sentences that the skill's author wrote."""

from collections.abc import Sequence
from dataclasses import dataclass

from optimizer.base.words import stems
from optimizer.offline.sentences import is_exclusion, split_sentences
from optimizer.skills.model import Skill
from optimizer.writer.protocol import Brief, NothingNew
from optimizer.writer.statements import leans_on_the_last, statements
from optimizer.writer.subsets import Subset, estimated_fits, search_subsets

_MAX_ADDED = 3
_MAX_STATEMENTS = 16
_MAX_SHARED_WORDS = 0.7
# What a change must gain on train. A dozen queries are easy to please by chance, and a sentence that the author put
# in the description may serve requests that none of them stands for.
_PRICE_OF_ADDING = 0.005
_PRICE_OF_DROPPING = 0.04


@dataclass(frozen=True)
class OfflineWriter:
    seed: int = 0

    def propose(self, brief: Brief) -> str:
        """Add sentences of the body, or drop some of the description, but never its first or an exclusion."""
        skill = brief.skill
        own = split_sentences(skill.description)
        droppable = _droppable(own)
        offered = [one for one in statements(skill.name, skill.body) if not _repeats(one, own)][:_MAX_STATEMENTS]
        prices: dict[str, float] = {}

        def compose(changes: Subset) -> str:
            dropped = {place for change, place in enumerate(droppable) if change in changes}
            added = _distinct([one for change, one in enumerate(offered, len(droppable)) if change in changes])
            text = _joined([one for place, one in enumerate(own) if place not in dropped], added)
            prices[text] = _PRICE_OF_ADDING * len(added) + _PRICE_OF_DROPPING * len(dropped)
            return text

        # A query that the client got wrong counts twice: the estimate alone may see nothing amiss with it.
        queries = [(one.query, one.should_trigger) for one in brief.train for _ in range(1 + one.failed)]

        def costs(texts: Sequence[str]) -> list[float]:
            fits = estimated_fits(skill.name, texts, queries)
            return [prices[text] - fit for text, fit in zip(texts, fits, strict=True)]

        tried = search_subsets(len(droppable) + len(offered), compose, costs, seed=self.seed)
        unchanged = compose(frozenset())
        seen = {unchanged, brief.current, *(attempt.description for attempt in brief.attempts)}
        fitting = [text for text in tried if text not in seen and len(text) <= brief.max_chars]
        better = [text for text in fitting if tried[text] < tried[unchanged] or len(unchanged) > brief.max_chars]
        if not better:
            raise NothingNew(_NO_GAIN if offered else _NO_STATEMENTS)
        return min(better, key=lambda text: (tried[text], len(text)))

    def repair(self, skill: Skill, clipped: str, max_chars: int) -> str:
        """Clauses are cut only where the rest stays grammatical, so there is nothing to mend."""
        return clipped


_NO_GAIN = "The offline writer has no further choice of the skill's own sentences that suits the train queries better."
_NO_STATEMENTS = (
    "The offline writer only reuses whole sentences that say what the skill does or when to use it, "
    "and the body has none that the description lacks."
)


def _droppable(own: Sequence[str]) -> list[int]:
    needed = {place - 1 for place, sentence in enumerate(own) if leans_on_the_last(sentence)}
    return [place for place in range(1, len(own)) if place not in needed and not is_exclusion(own[place])]


def _repeats(sentence: str, others: Sequence[str]) -> bool:
    words = set(stems(sentence))
    return len(words.intersection(stems(" ".join(others)))) > _MAX_SHARED_WORDS * len(words)


def _distinct(sentences: Sequence[str]) -> list[str]:
    return [one for place, one in enumerate(sentences) if not _repeats(one, sentences[:place])][:_MAX_ADDED]


def _joined(own: Sequence[str], added: Sequence[str]) -> str:
    """The additions go before the exclusions, which read best last."""
    cut = next((place for place in range(1, len(own)) if is_exclusion(own[place])), len(own))
    ordered = [*own[:cut], *added, *own[cut:]]
    return " ".join(one + "." * one[-1].isalnum() for one in ordered)
