"""Why queries failed, and what would help. Each failed query is put down to its most specific cause."""

import itertools
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from optimizer.base.documents import Notice
from optimizer.base.words import stems
from optimizer.clients.protocol import ClientInfo
from optimizer.queries.model import Query
from optimizer.skills.model import Skill
from optimizer.trials.setup import Setup, files_of
from optimizer.trials.triggers import QueryResult

_FEWEST_GROUPS = 5
_FLAKY_SHARE = 0.2
_COVERED_SHARE = 0.6
_ECHO_SHARE = 0.6
_FAR_SHARE = 0.1
_LEAD_IN_CHARS = 40
_MOST_NAMED_FILES = 5

_FILE_NAME = re.compile(
    r"(?<![\w@:/.-])((?:[~.]{0,2}/)?(?:[\w.-]+/)*[\w-]+(?:\.[\w-]+)*\."
    r"(?:c|cfg|cpp|cs|css|csv|db|diff|docx?|go|h|html?|ini|ipynb|java|jpe?g|jsonl?|jsx?|kt|log|md|mp[34]|parquet|patch"
    r"|pdf|php|png|pptx?|py|rb|rs|rst|sh|sql|svg|swift|tex|tf|toml|tsv|tsx?|txt|wav|xlsx?|xml|ya?ml|zip))(?![\w/-])",
    re.IGNORECASE,
)
_PRODUCTS = frozenset({"node.js", "next.js", "nuxt.js", "vue.js", "react.js", "three.js", "d3.js", "chart.js"})
_WRITES_IT = re.compile(
    r"\b(?:as|called|create|generate|into|make|named|to|write)\s+(?:an?\s+)?(?:new\s+)?[`'\"]?$", re.I
)

_ADVICE: Mapping[str, tuple[str, str]] = {
    "neighbour_takes_query": (
        "A neighbour loaded instead for {count}.",
        "Mark the boundary in both descriptions. `optimize-description catalog DIR --fix` rewrites them together.",
    ),
    "missing_file": (
        "The trial folder lacks a file named by {count}, so the agent may have stopped to look for it.",
        "Put the files in a folder and pass --fixtures DIR, then measure again.",
    ),
    "done_unaided": (
        "For {count} the agent went on without the skill, under every wording tried. Rewriting is unlikely to help.",
        "Test with harder requests, ask for the skill by name, or see whether it adds anything with "
        "`optimize-description quality SKILL`.",
    ),
    "too_narrow": (
        "The description is too narrow: it missed {count} that should trigger.",
        "Name the needs behind them in the description, in the words that users use.",
    ),
    "too_broad": (
        "The description is too broad: it took {count} that should not trigger.",
        "Say in the description what the skill is not for.",
    ),
    "flaky": (
        "Repeats disagreed for {count}, so the scores will move from run to run.",
        "Raise --runs, and do not act on a difference of one or two queries.",
    ),
    "set_too_small": (
        "The set is too small to show much: it has under {fewest} groups of one label.",
        "Add distinct queries, or draft some with `optimize-description queries SKILL --draft 20`.",
    ),
    "set_too_easy": (
        "Every trial passed, but the set is too easy to show much: {count} echo the description or are far from it.",
        "Add indirect requests and near misses, or draft some with `optimize-description queries SKILL --draft 20`.",
    ),
}


@dataclass(frozen=True)
class _Miss:
    """A query that should have triggered and did not."""

    result: QueryResult
    missing_files: Sequence[str]
    unaided: bool


_MISS_CAUSES: Mapping[str, Callable[[_Miss], str | None]] = {
    "neighbour_takes_query": lambda miss: _taker(miss.result),
    "missing_file": lambda miss: f" (needs {', '.join(miss.missing_files)})" if miss.missing_files else None,
    "done_unaided": lambda miss: f" ({miss.result.instead[0]})" if miss.unaided else None,
    "too_narrow": lambda miss: "",
}


def diagnose(
    skill: Skill,
    setup: Setup,
    client: ClientInfo,
    queries: Sequence[Query],
    results: Sequence[QueryResult],
    other_wordings: Sequence[Sequence[QueryResult]] = (),
    unseen: Collection[str] = (),
) -> list[Notice]:
    """Explain `results`, which are the skill's own description's. `other_wordings` are those of candidates.

    No candidate was written for the `unseen` queries. That all missed one says little, unless they missed others too.
    """
    by_text = {query.key: query for query in queries}
    tried: dict[str, list[QueryResult]] = {}
    for other in itertools.chain(*other_wordings):
        tried.setdefault(other.key, []).append(other)
    found: dict[str, list[str]] = {}
    for result in sorted(results, key=lambda result: result.key in unseen):
        if result.passed is False and result.should_trigger:
            others = tried.get(result.key, [])
            cured = any(other.passed for other in others)
            if result.key in unseen and "done_unaided" not in found:
                others = [other for other in others if other.triggered]
            # The estimate neither looks for files nor does any work.
            missing = _missing_files(by_text[result.key], setup) if client.paid and not cured else []
            miss = _Miss(result, missing, client.paid and _done_unaided(skill, result, others))
            code, why = next((code, why) for code, cause in _MISS_CAUSES.items() if (why := cause(miss)) is not None)
            found.setdefault(code, []).append(result.query + why)
        elif result.passed is False:
            found.setdefault("too_broad", []).append(result.query)
    found |= _faults_of_the_set(skill, queries, results)
    return [_notice(code, found[code]) for code in _ADVICE if code in found]


def joint_diagnosis(by_client: Mapping[str, Sequence[Notice]]) -> tuple[Notice, ...]:
    """Several clients' diagnoses as one list, in which each notice names its client."""
    return tuple(
        notice.model_copy(update={"message": f"{client}: {notice.message}"}) if len(by_client) > 1 else notice
        for client, notices in by_client.items()
        for notice in notices
    )


def _faults_of_the_set(skill: Skill, queries: Sequence[Query], results: Sequence[QueryResult]) -> dict[str, list[str]]:
    found = {}
    split_votes = [result for result in results if result.triggered and result.not_triggered]
    if split_votes and len(split_votes) >= _FLAKY_SHARE * len(results):
        found["flaky"] = [f"{r.query} ({r.triggered} of {r.triggered + r.not_triggered})" for r in split_votes]
    groups = [len({query.group for query in queries if query.should_trigger == label}) for label in (True, False)]
    if min(groups) < _FEWEST_GROUPS:
        found["set_too_small"] = [f"{groups[0]} groups should trigger, and {groups[1]} should not"]
    easy = [query.text for query in queries if _is_easy(skill, query)]
    if not split_votes and all(result.passed for result in results) and 2 * len(easy) > len(queries):
        found["set_too_easy"] = easy
    return found


def _taker(result: QueryResult) -> str | None:
    name = max(result.neighbours, key=result.neighbours.__getitem__, default=None)
    return f" (loaded {name})" if name and 2 * result.neighbours[name] >= result.not_triggered else None


def _done_unaided(skill: Skill, result: QueryResult, others: Sequence[QueryResult]) -> bool:
    """With one wording there is no comparison, so the description must plainly cover the query already."""
    if result.triggered or any(other.triggered for other in others):
        return False
    return any(other.not_triggered for other in others) or _shared_words(skill, result.query) >= _COVERED_SHARE


def _missing_files(query: Query, setup: Setup) -> list[str]:
    present = {PurePosixPath(name).name.lower() for name in (*setup.fixture_files, *files_of(query))} | _PRODUCTS
    missing = (
        match[1]
        for match in _FILE_NAME.finditer(query.text)
        if PurePosixPath(match[1]).name.lower() not in present and not _is_to_be_written(match)
    )
    return list(dict.fromkeys(missing))[:_MOST_NAMED_FILES]


def _is_to_be_written(file: re.Match[str]) -> bool:
    return bool(_WRITES_IT.search(file.string, max(file.start() - _LEAD_IN_CHARS, 0), file.start()))


def _is_easy(skill: Skill, query: Query) -> bool:
    shared = _shared_words(skill, query.text)
    return shared >= _ECHO_SHARE or skill.name in query.text if query.should_trigger else shared <= _FAR_SHARE


def _shared_words(skill: Skill, text: str) -> float:
    """The share of a text's telling words that the listing has too."""
    words = set(stems(text))
    return len(words.intersection(stems(f"{skill.name} {skill.description}"))) / len(words) if words else 0


def _notice(code: str, evidence: Sequence[str]) -> Notice:
    message, next_step = _ADVICE[code]
    count = "1 query" if len(evidence) == 1 else f"{len(evidence)} queries"
    message = message.format(count=count, fewest=_FEWEST_GROUPS)
    return Notice(code=code, message=message, next_step=next_step, evidence=tuple(evidence))
