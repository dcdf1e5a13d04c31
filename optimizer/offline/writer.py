"""The offline writer, which needs no model: it chooses among whole sentences that the skill's author wrote.

A "statement" here is a sentence of the body that could stand in a description, because it says what the skill does or
when to use it. Statements are recognised in English only.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

from optimizer.base.words import stems
from optimizer.offline.sentences import is_exclusion, leans_on_the_last, split_sentences
from optimizer.offline.subsets import Subset, estimated_fits, search_subsets
from optimizer.skills.model import Skill

_MAX_ADDED = 3
_MAX_STATEMENTS = 16
_MAX_SHARED_WORDS = 0.7
# What a change must gain on train. A dozen queries are easy to please by chance, and a sentence that the author put
# in the description may serve requests that none of them stands for.
_PRICE_OF_ADDING = 0.005
_PRICE_OF_DROPPING = 0.04

_MAX_BODY_CHARS = 40_000

_MIN_CHARS, _MAX_CHARS = 30, 320
_SUBJECT_WORDS = 4

_SCOPE_HEADING = re.compile(
    r"\W*(?:overview|purpose|about|summary|description|introduction|scope|goal|what (?:it|this)\b.*"
    r"|when to (?:use|apply|activate|invoke|trigger)\b.*)\W*",
    re.IGNORECASE,
)
_WHEN = r"(?:when(?:ever)?|for|to|if|after|before)(?: you)? "
_USE_THIS_SKILL = re.compile(
    rf"(?:(?:Use|Apply|Invoke|Load|Activate|Trigger) this skill|This skill should be used) {_WHEN}"
)
_USE_IT = re.compile(rf"(?:Use|Reach for)(?: this| it)? {_WHEN}")
_VERBS = (
    "add analyse analyze answer assess audit automate build calculate capture check choose classify clean collect "
    "combine compare compose compress compute configure convert cover create debug deploy design detect develop "
    "diagnose document download draft draw edit estimate evaluate execute explain export extract fetch fill find fix "
    "forecast format gather generate give guide handle help identify implement import improve inspect install "
    "investigate list maintain make manage map measure merge migrate monitor optimise optimize organize parse plan "
    "prepare prioritize process produce profile proofread provide publish query rank recommend reconcile record "
    "reduce refactor remove rename render repair replace report research resolve review rewrite run save scaffold "
    "scan schedule score search send set simplify sort split structure suggest summarise summarize sync teach test "
    "track train transform translate triage troubleshoot turn update upgrade upload validate verify view visualize "
    "write"
)
_OPENS_WITH_A_VERB = re.compile(
    rf"(?:Use (?:\S+ ){{1,4}}to )?(?:{'|'.join(_VERBS.split())})(?:s|es)?,? (?!is |are )", re.IGNORECASE
)
# The verbs left out tell how the skill is built, and not what it does for a user.
_THE_SKILL_DOES = re.compile(
    r"(?:This skill|It) (?:also )?(?!(?:is|was|has|does|goes|uses|needs|requires|assumes|expects|follows|ships|belongs"
    r"|conforms|invokes|calls|bundles|contains|depends|relies|exists|lives|absorbs|owns|focuses|operates)\b)[a-z]+s,? "
)
# Orders to the agent, pointers into the body, and what is left of code, paths and templates.
_UNFIT_FOR_A_DESCRIPTION = re.compile(
    r"\b(?:you|your|i|we|our|must|always|never|below|above|following|these|those|here|steps?|section|see|make sure"
    r"|first|no|not|only|they|this (?:file|document|guide|page))\b"
    r"|[<>{}|*$\\=→]|https?:|\w/\w+/|\.(?:md|py|sh)\b|\.\.\.|---| \w\.$",
    re.IGNORECASE,
)


def rewrite(
    skill: Skill, queries: Sequence[tuple[str, bool]], *, avoid: Collection[str], max_chars: int, seed: int
) -> str | None:
    """The description that best suits the (query, should_trigger) pairs, or None if no change is worth making.

    It adds statements from the body and drops sentences of the description, but never the first or an exclusion.
    The result is within `max_chars`, and is none of the texts to `avoid`.
    """
    own = split_sentences(skill.description)
    droppable = _droppable(own)
    offered = new_statements(skill)[:_MAX_STATEMENTS]
    prices: dict[str, float] = {}

    def compose(changes: Subset) -> str:
        dropped = {place for change, place in enumerate(droppable) if change in changes}
        added = _distinct([one for change, one in enumerate(offered, len(droppable)) if change in changes])
        text = _joined([one for place, one in enumerate(own) if place not in dropped], added)
        prices[text] = _PRICE_OF_ADDING * len(added) + _PRICE_OF_DROPPING * len(dropped)
        return text

    def costs(texts: Sequence[str]) -> list[float]:
        fits = estimated_fits(skill.name, texts, queries)
        return [prices[text] - fit for text, fit in zip(texts, fits, strict=True)]

    tried = search_subsets(len(droppable) + len(offered), compose, costs, seed=seed)
    unchanged = compose(frozenset())
    fitting = [text for text in tried if text != unchanged and text not in avoid and len(text) <= max_chars]
    better = [text for text in fitting if tried[text] < tried[unchanged] or len(unchanged) > max_chars]
    return min(better, key=lambda text: (tried[text], len(text)), default=None)


def new_statements(skill: Skill) -> list[str]:
    """The statements of the skill's body that say something that its description does not."""
    return [one for one in statements(skill.name, skill.body) if not _repeats(one, [skill.description])]


def _droppable(own: Sequence[str]) -> list[int]:
    """The positions of the sentences that may go: not the first, an exclusion, or one that the next depends on."""
    needed = {place - 1 for place, sentence in enumerate(own) if leans_on_the_last(sentence)}
    return [place for place in range(1, len(own)) if place not in needed and not is_exclusion(own[place])]


def _repeats(sentence: str, others: Sequence[str]) -> bool:
    words = set(stems(sentence))
    return len(words.intersection(stems(" ".join(others)))) > _MAX_SHARED_WORDS * len(words)


def _distinct(sentences: Sequence[str]) -> list[str]:
    return [one for place, one in enumerate(sentences) if not _repeats(one, sentences[:place])][:_MAX_ADDED]


def _joined(own: Sequence[str], added: Sequence[str]) -> str:
    """Join the sentences. The additions go before the exclusions, which read best last."""
    cut = next((place for place in range(1, len(own)) if is_exclusion(own[place])), len(own))
    ordered = [*own[:cut], *added, *own[cut:]]
    return " ".join(one + "." * one[-1].isalnum() for one in ordered)


def statements(name: str, body: str) -> list[str]:
    """The statements of a body, in order and without their markup."""
    paragraphs = list(_paragraphs(body[:_MAX_BODY_CHARS]))
    opening = [
        one for text, on_scope, listed in paragraphs[:1] if on_scope and not listed for one in split_sentences(text)[:1]
    ]
    found = [sentence for sentence in opening if _is_clean(sentence) and _is_about(name, sentence)]
    found += [
        sentence
        for paragraph, on_scope, listed in paragraphs
        for place, sentence in enumerate(split_sentences(paragraph))
        if _is_clean(sentence)
        and (
            _USE_THIS_SKILL.match(sentence)
            or (on_scope and _USE_IT.match(sentence))
            or (on_scope and not listed and _says_what(sentence, paragraph, opens=place == 0))
        )
    ]
    return list(dict.fromkeys(found))


def _says_what(sentence: str, paragraph: str, *, opens: bool) -> bool:
    # Past a paragraph's first sentence, a bare verb is an order ("Check the logs") and "Checks the logs" is not.
    verb = _OPENS_WITH_A_VERB.match(sentence)
    order = verb and not opens and verb[0].rstrip(", ").lower() in _VERBS.split()
    about_the_skill = "This skill" in paragraph or _OPENS_WITH_A_VERB.match(paragraph)
    return bool((verb and not order) or (about_the_skill and _THE_SKILL_DOES.match(sentence)))


def _is_about(name: str, sentence: str) -> bool:
    """Whether the sentence's subject is what the skill is named for, as in "A retrospective helps a team to…"."""
    subject = stems(" ".join(sentence.split()[:_SUBJECT_WORDS]))
    return sentence.startswith(("A ", "An ")) and not set(subject).isdisjoint(stems(name))


def _is_clean(sentence: str) -> bool:
    """Whether the sentence is whole, of a useful length, and reads well outside the body."""
    opening = _USE_THIS_SKILL.match(sentence) or _USE_IT.match(sentence)
    whole = sentence[0].isupper() and sentence.rstrip("\"”')").endswith(".")
    balanced = sentence.count("(") == sentence.count(")") and sentence.count('"') % 2 == 0
    fits = _MIN_CHARS <= len(sentence) <= _MAX_CHARS
    return (
        whole
        and balanced
        and fits
        and not _UNFIT_FOR_A_DESCRIPTION.search(sentence, opening.end() if opening else 0)
        and not is_exclusion(sentence)
    )


def _paragraphs(body: str) -> Iterator[tuple[str, bool, bool]]:
    """Each paragraph's text, whether it is in the opening or a section on scope, and whether it is in a list."""
    from markdown_it import MarkdownIt

    tokens = MarkdownIt().enable("table").parse(body)
    on_scope, titled = True, False
    for opening, inline in pairwise(tokens):
        words = (part.content or " " * part.type.endswith("break") for part in inline.children or ())
        if opening.type == "heading_open":
            on_scope = (opening.tag == "h1" and not titled) or bool(_SCOPE_HEADING.fullmatch("".join(words)))
            titled = True
        elif opening.type == "paragraph_open":
            yield "".join(words), on_scope, opening.level > 0
