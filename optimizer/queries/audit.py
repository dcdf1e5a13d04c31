"""Finds the weaknesses of a trigger set, without calling a model."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from optimizer.base.documents import Notice, notice
from optimizer.base.errors import InputError
from optimizer.base.text import count
from optimizer.base.words import copied_phrases
from optimizer.queries.grouping import AUTO_PREFIX, repeat_key, sharing_a_conversation
from optimizer.queries.model import LABEL_NAMES, Query
from optimizer.queries.split import split_queries
from optimizer.skills.model import Skill

_FEWEST_OF_A_LABEL = 8
_WORST_BALANCE = 3
_ECHO_WORDS = 6
_ECHO_TERMS = 5
_ECHO_SHARE = 0.9
# A few unrelated negatives are a fair control. More crowd out the near misses.
_MOST_FAR_NEGATIVES = 0.4


def audit(skill: Skill, queries: Sequence[Query]) -> list[Notice]:
    """The findings on grouped queries, the most serious first.

    To see conflicting labels among them, load the queries with `keep_conflicts`.
    """
    checks = (
        _repeats(queries),
        _balance(queries),
        _paraphrases(queries),
        _conversations(queries),
        _wording(skill, queries),
    )
    return [found for check in checks for found in check]


def _some(number: int, kind: str = "") -> str:
    return count(number, f"{kind} query".lstrip(), f"{kind} queries".lstrip())


def _repeats(queries: Sequence[Query]) -> Iterator[Notice]:
    alike: dict[tuple[str, ...], list[Query]] = {}
    for query in queries:
        alike.setdefault(repeat_key(query), []).append(query)
    repeated = [(same[0].caption, len({q.should_trigger for q in same})) for same in alike.values() if len(same) > 1]
    if conflicts := [text for text, labels in repeated if labels == 2]:
        message = f"Both labels are given to {_some(len(conflicts))}, so no description can pass."
        yield notice("conflicting_labels", message, "Remove or relabel one of each pair.", conflicts)
    if repeats := [text for text, labels in repeated if labels == 1]:
        message = f"The set repeats {_some(len(repeats))}, apart from case, spacing or the last mark."
        yield notice("near_duplicates", message, "Keep one of each: a repeat costs trials and shows nothing.", repeats)


def _balance(queries: Sequence[Query]) -> Iterator[Notice]:
    counts = Counter(query.should_trigger for query in queries)
    fewer = counts[True] < counts[False]
    said = f"{counts[True]:,} {LABEL_NAMES[True]} and {_some(counts[False], LABEL_NAMES[False])}"
    if not counts[fewer]:
        message = f"The set has {said}, so it cannot be scored."
        yield notice("one_label", message, f"Add about ten {LABEL_NAMES[fewer]} queries.")
        return
    try:
        split_queries(queries)
    except InputError as error:
        yield notice("cannot_split", error.message, error.next_step)
    if counts[not fewer] > _WORST_BALANCE * counts[fewer]:
        message = f"The set has {said}, so each of the fewer moves the score a long way."
        yield notice("unbalanced", message, f"Add {LABEL_NAMES[fewer]} queries.")
    elif counts[fewer] < _FEWEST_OF_A_LABEL:
        message = f"The set has {said}: too few to tell two descriptions apart."
        yield notice("too_few", message, "Aim for at least ten of each.")


def _paraphrases(queries: Sequence[Query]) -> Iterator[Notice]:
    from optimizer.queries.similarity import paraphrases, terms

    grouped, apart = [], []
    for first, second in paraphrases([terms(*query.turns) for query in queries]):
        one, other = queries[first], queries[second]
        if repeat_key(one) == repeat_key(other):
            continue
        if _may_be_parted(one, other):
            apart.append(f"{one.caption[:140]} ≈ {other.caption[:140]}")
        elif one.group == other.group and one.group.startswith(AUTO_PREFIX):
            grouped.append(f"{one.caption[:140]} ≈ {other.caption[:140]}")
    if apart:
        message = "Close paraphrases are in different groups, so one may be trained on while the other is held out."
        yield notice("paraphrases_apart", message, "Give each pair one `group` and one side.", apart)
    if grouped:
        message = "Close paraphrases were grouped. Each group counts as one piece of evidence."
        yield notice("paraphrases", message, "Reword them, or state a `group` for those that differ.", grouped)


def _conversations(queries: Sequence[Query]) -> Iterator[Notice]:
    pairs = ((queries[first], queries[second]) for first, second in sharing_a_conversation(queries))
    if apart := [
        f"{one.caption[:140]} and {other.caption[:140]}" for one, other in pairs if _may_be_parted(one, other)
    ]:
        message = "Queries of one conversation are in different groups, so the writer may see part of a held-out one."
        yield notice("conversation_apart", message, "Give them one `group` and one side.", apart)


def _may_be_parted(one: Query, other: Query) -> bool:
    return one.group != other.group and not (one.side and one.side == other.side)


def _wording(skill: Skill, queries: Sequence[Query]) -> Iterator[Notice]:
    from optimizer.queries.similarity import terms

    positives = [query.text for query in queries if query.should_trigger]
    negatives = [query for query in queries if not query.should_trigger]
    mention = _mention(skill.name)
    if naming := [text for text in positives if mention.search(text)]:
        message = f"The skill is named in {_some(len(naming), LABEL_NAMES[True])}, which hardly tests the description."
        yield notice("names_skill", message, "Ask for the task, as a user who does not know the skill would.", naming)
    described = terms(skill.description)

    def echoes(text: str) -> bool:
        found = terms(text)
        is_within = len(found) >= _ECHO_TERMS and len(found & described) >= _ECHO_SHARE * len(found)
        copied = copied_phrases(text, skill.description, _ECHO_WORDS)
        return is_within or any(len(terms(phrase)) >= 3 for phrase in copied)

    if echoing := list(filter(echoes, positives)):
        message = f"The description's own words make up {_some(len(echoing), LABEL_NAMES[True])}, which flatters it."
        yield notice("echoes_description", message, "Reword them as a user would put it.", echoing)
    common = Counter(term for text in positives for term in terms(text))
    topic = described | terms(skill.name) | {term for term, times in common.items() if times > 1}
    far = [query.caption for query in negatives if topic.isdisjoint(terms(*query.turns))]
    if len(far) > _MOST_FAR_NEGATIVES * len(negatives):
        message = f"{len(far):,} of {_some(len(negatives), LABEL_NAMES[False])} share no word with the skill's topic."
        yield notice("far_negatives", message, "Replace them with near misses: the same words, another task.", far)


def _mention(name: str) -> re.Pattern[str]:
    """A name such as `pdf` is also an ordinary word, so it counts only as a command or beside "skill"."""
    exact, spaced = re.escape(name), r"[\s_-]".join(map(re.escape, name.split("-")))
    forms = [rf"(?<!\S)[/$@]{exact}", rf"{spaced}\W{{1,3}}skill", rf"skill\W{{1,3}}{spaced}"]
    forms += [exact] if "-" in name else []
    return re.compile(rf"(?<![\w-])(?:{'|'.join(forms)})(?![\w-])", re.IGNORECASE)
