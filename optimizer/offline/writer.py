"""The offline writer, which needs no model: it builds a description from what the skill's author wrote in the body."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence

from optimizer.base.words import copies_a_query, stems
from optimizer.offline.outline import read_outline
from optimizer.offline.sentences import is_exclusion, leans_on_the_last, read_scope, split_sentences
from optimizer.offline.statements import Role, Statement, sentences_of, statements
from optimizer.offline.subsets import Subset, estimated_fits, search_subsets
from optimizer.offline.vagueness import ENOUGH_WORDS
from optimizer.skills.model import MAX_DESCRIPTION_CHARS, Skill

Labelled = Sequence[tuple[str, bool]]
"""Queries, each with whether it should load the skill."""

_USUAL_CHARS: Mapping[Role, int] = {"does": 330, "use": 340, "exclusion": 170}
"""The room that each part of a new description gets, before the train queries have any say."""
_MOST: Mapping[Role, int] = {"does": 3, "use": 6, "exclusion": 3}
_MOST_OF_A_KIND = 10
_MAX_ADDED = 3
_MAX_SHARED_WORDS = 0.7
# What a change must gain on train. A dozen queries are easy to please by chance, and a sentence that the author wrote
# may serve requests that none of them stands for.
_PRICE_OF_ADDING = 0.005
_PRICE_OF_DROPPING = 0.04


def compose(skill: Skill, queries: Labelled, *, avoid: Collection[str], max_chars: int, seed: int) -> str | None:
    """A new description in place of a vague one, of which it keeps only the exclusions. None if there is none to give.

    The first text takes the body's statements in the author's order. Once that is among the texts to `avoid`, the next
    is the choice of statements that suits the queries better, if there is one.
    """
    kept = [_as_a_sentence(each) for each in read_scope(skill.description).excluded]
    found = _usable(skill, queries)

    def text_of(chosen: Collection[Statement]) -> str:
        return " ".join([*sentences_of([each for each in found if each in chosen]), *kept])

    usual = _usual_choice(found, lambda chosen: _is_allowed(text_of(chosen), skill, queries, max_chars))
    if not _says_enough(skill, usual):
        return None
    if text_of(usual) not in avoid:
        return text_of(usual)
    # The first statement of each kind stays, so that every text says what the skill does, when, and when not.
    firsts = {each.role: each for each in reversed(usual)}.values()
    optional = [each for each in found if each not in firsts and (each.role != "does" or each in usual)]

    def change(changes: Subset) -> tuple[str, float]:
        chosen = set(usual).symmetric_difference(optional[at] for at in changes)
        return text_of(chosen), _price(len(chosen - set(usual)), len(set(usual) - chosen))

    return _best_change(skill, len(optional), change, queries, avoid, max_chars, seed)


def rewrite(skill: Skill, queries: Labelled, *, avoid: Collection[str], max_chars: int, seed: int) -> str | None:
    """The change to the description that best suits the queries, or None if no change is worth making.

    It adds statements from the body and drops sentences of the description, but never the first or an exclusion.
    The result is within `max_chars`, and is none of the texts to `avoid`.
    """
    own = split_sentences(skill.description)
    droppable = _droppable(own)
    offered = [each for each in _usable(skill, queries) if not _repeats(each.text, [skill.description])]

    def change(changes: Subset) -> tuple[str, float]:
        dropped = {place for at, place in enumerate(droppable) if at in changes}
        added = [each for at, each in enumerate(offered, len(droppable)) if at in changes][:_MAX_ADDED]
        text = _joined([one for place, one in enumerate(own) if place not in dropped], sentences_of(added))
        return text, _price(len(added), len(dropped))

    return _best_change(skill, len(droppable) + len(offered), change, queries, avoid, max_chars, seed)


def _best_change(
    skill: Skill,
    size: int,
    change: Callable[[Subset], tuple[str, float]],
    queries: Labelled,
    avoid: Collection[str],
    max_chars: int,
    seed: int,
) -> str | None:
    """The text that gains most on the estimate, less its price. `change` gives both for a subset of `size` changes."""
    prices: dict[str, float] = {}

    def text_of(changes: Subset) -> str:
        text, prices[text] = change(changes)
        return text

    def costs(texts: Sequence[str]) -> list[float]:
        return [prices[text] - fit for text, fit in zip(texts, estimated_fits(skill.name, texts, queries), strict=True)]

    tried = search_subsets(size, text_of, costs, seed=seed)
    unchanged = text_of(frozenset())
    new = [text for text in tried if text != unchanged and text not in avoid]
    better = [text for text in new if tried[text] < tried[unchanged] or len(unchanged) > max_chars]
    better.sort(key=lambda text: (tried[text], len(text)))
    return next((text for text in better if _is_allowed(text, skill, queries, max_chars)), None)


def _is_allowed(text: str, skill: Skill, queries: Labelled, max_chars: int) -> bool:
    """The search refuses a text that is too long, or that copies a query, as two items side by side can."""
    return len(text) <= max_chars and not copies_a_query(text, skill.description, (query for query, _ in queries))


def _price(added: int, dropped: int) -> float:
    return _PRICE_OF_ADDING * added + _PRICE_OF_DROPPING * dropped


def _usable(skill: Skill, queries: Labelled) -> list[Statement]:
    """The body's statements, without those that repeat an earlier one, or that the search would refuse as a copy."""
    found: list[Statement] = []
    for each in statements(skill.name, skill.body):
        earlier = [other.text for other in found if other.role == each.role]
        is_new = len(earlier) < _MOST_OF_A_KIND and not any(_repeats(each.text, [other]) for other in earlier)
        found += [each] if is_new and _is_allowed(each.text, skill, queries, MAX_DESCRIPTION_CHARS) else []
    return found


def _usual_choice(found: Sequence[Statement], fits: Callable[[Sequence[Statement]], bool]) -> list[Statement]:
    """The first statements of each kind. The kinds take turns, so that a tight limit leaves room for all three."""
    turns = [(sum(other.role == each.role for other in found[:at]), each) for at, each in enumerate(found)]
    chosen: list[Statement] = []
    for _, each in sorted(turns, key=lambda turn: (turn[0], list(_MOST).index(turn[1].role))):
        alike = [other for other in chosen if other.role == each.role]
        roomy = sum(len(one.text) for one in (*alike, each)) <= _USUAL_CHARS[each.role]
        if (not alike or (roomy and len(alike) < _MOST[each.role])) and fits([*chosen, each]):
            chosen.append(each)
    return chosen


def _says_enough(skill: Skill, chosen: Sequence[Statement]) -> bool:
    """With no use to go by, a text must at least name the skill's subject."""
    words = {stem for each in chosen if each.role != "exclusion" for stem in stems(each.text)}
    on_subject = not words.isdisjoint(stems(f"{skill.name} {read_outline(skill.body).title}"))
    return len(words) >= ENOUGH_WORDS and (on_subject or any(each.role == "use" for each in chosen))


def _droppable(own: Sequence[str]) -> list[int]:
    """The positions of the sentences that may go: not the first, an exclusion, or one that the next depends on."""
    needed = {place - 1 for place, sentence in enumerate(own) if leans_on_the_last(sentence)}
    return [place for place in range(1, len(own)) if place not in needed and not is_exclusion(own[place])]


def _repeats(sentence: str, others: Sequence[str]) -> bool:
    words = set(stems(sentence))
    return len(words.intersection(stems(" ".join(others)))) > _MAX_SHARED_WORDS * len(words)


def _joined(own: Sequence[str], added: Sequence[str]) -> str:
    """Join the sentences. The additions go before the exclusions, which read best last."""
    cut = next((place for place in range(1, len(own)) if is_exclusion(own[place])), len(own))
    return " ".join(map(_with_full_stop, [*own[:cut], *added, *own[cut:]]))


def _as_a_sentence(clause: str) -> str:
    """A closing clause, such as ", but not for maps" or "(not for maps)", without what tied it to its sentence."""
    text = re.sub(r"^[,;:—–\s-]*(?:(?:but|and) )?", "", re.sub(r"^\((.*)\)", r"\1", clause))
    return _with_full_stop(text[:1].upper() + text[1:])


def _with_full_stop(text: str) -> str:
    return f"{text}." if text[-1:].isalnum() else text
