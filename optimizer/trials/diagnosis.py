"""Why queries failed, and what would help. Each failed query is put down to its most specific cause."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from optimizer.base.documents import Notice
from optimizer.base.words import stems
from optimizer.clients.protocol import ClientInfo
from optimizer.queries.model import Query, caption
from optimizer.skills.model import Skill
from optimizer.trials.languages import lacked_languages
from optimizer.trials.needs import missing_files, why_a_project
from optimizer.trials.setup import Setup
from optimizer.trials.takers import Takers
from optimizer.trials.triggers import ONE_STEP_CLIENTS, QueryResult
from optimizer.trials.window import Window

SETUP_CAUSES = frozenset({"needs_project", "missing_file", "late_loads"})
"""The codes that blame how the trials were run. Until they are cured, the scores say little of the description."""

_FEWEST_GROUPS = 5
_FLAKY_SHARE = 0.2
_COVERED_SHARE = 0.6
_ECHO_SHARE = 0.6
_FAR_SHARE = 0.1
_LATE_SHARE = 0.1
_MOST_NAMES = 5
_WIDEST_WINDOW = 50


class _Advice(NamedTuple):
    message: str
    next_step: str
    code: str = ""
    """The notice's code, where several causes share one. Otherwise the cause's own name is the code."""


_TAKEN = "neighbour_takes_query"
_CLAIM_THEM = "Say in this skill's description when to use it rather than {names}"
_BY_INSTRUCTION = "name the skill for such requests in the project's instructions, such as CLAUDE.md"

_ADVICE: Mapping[str, _Advice] = {
    "needs_project": _Advice(
        "The trial folder is not a project, so the agent had no code, commits or changes to work on for {count}.",
        "Measure again with --project DIR, which runs each trial in a copy of that project, with its git history and "
        "uncommitted changes. --fixtures gives only files.",
    ),
    "missing_file": _Advice(
        "The trial folder lacks a file named by {count}, so the agent may have stopped to look for it.",
        "Put the files in a folder and pass --fixtures DIR, or in the project of --project DIR, then measure again.",
    ),
    "late_loads": _Advice(
        "The skill loaded on the last turn that was watched for {count}, so the window may hide later loads.",
        "Measure again with --window {names}.",
    ),
    "own_skill": _Advice(
        "A neighbour loaded instead for {count}: {names}.",
        "Mark the boundary in both descriptions. `optimize-description catalog DIR --fix` rewrites them together.",
        _TAKEN,
    ),
    "own_command": _Advice(
        "A command loaded instead for {count}: {names}.",
        "Narrow the description in the command's file or, if it is only meant to be typed, hide it from the model. "
        "In Claude Code, `disable-model-invocation: true` does that.",
        _TAKEN,
    ),
    "own_subagent": _Advice(
        "A subagent was given the task instead for {count}: {names}.",
        "Narrow the description in the subagent's file, or have the subagent use this skill.",
        _TAKEN,
    ),
    "other_plugin": _Advice(
        "Part of another plugin took {count}: {names}.",
        f"An edit to that plugin would be lost at its next update. {_CLAIM_THEM}, or switch that plugin off.",
        _TAKEN,
    ),
    "bundled_skill": _Advice(
        "A skill that comes with the client loaded instead for {count}: {names}.",
        f"Its description cannot be changed. {_CLAIM_THEM}, or {_BY_INSTRUCTION}.",
        _TAKEN,
    ),
    "bundled_subagent": _Advice(
        "A subagent that comes with the client was given the task instead for {count}: {names}.",
        f"It cannot be changed. Say in this skill's description to load it before delegating, or {_BY_INSTRUCTION}.",
        _TAKEN,
    ),
    "other_language": _Advice(
        "The description missed {count} in a language or script that it has no words in: {names}.",
        "Add the words that users would type in {names} to the description, then measure again.",
    ),
    "estimate_lacks_context": _Advice(
        "The offline estimate cannot follow a conversation, and failed {count} with earlier turns. It judges a short "
        "reply together with the last exchange, and a longer query alone.",
        "Measure them on a real agent, such as with --client claude-code.",
    ),
    "done_unaided": _Advice(
        "For {count} the agent went on without the skill, under every wording tried. Rewriting is unlikely to help.",
        "Test with harder requests, ask for the skill by name, or see whether it adds anything with "
        "`optimize-description quality SKILL`.",
    ),
    "covered_but_unaided": _Advice(
        "For {count} the agent went on without the skill, though the description already has the request's words.",
        "More keywords are unlikely to help. Say in the description to use the skill even where the task looks "
        f"simple, or {_BY_INSTRUCTION}.",
        "done_unaided",
    ),
    "too_narrow": _Advice(
        "The description is too narrow: it missed {count} that should trigger.",
        "Name the needs behind them in the description, in the words that users use.",
    ),
    "too_broad": _Advice(
        "The description is too broad: it took {count} that should not trigger.",
        "Say in the description what the skill is not for.",
    ),
    "flaky": _Advice(
        "Repeats disagreed for {count}, so the scores will move from run to run.",
        "Raise --runs, and do not act on a difference of one or two queries.",
    ),
    "set_too_small": _Advice(
        "The set is too small to show much: it has under {fewest} groups of one label.",
        "Add distinct queries, or draft some with `optimize-description queries SKILL --draft 20`.",
    ),
    "set_too_easy": _Advice(
        "Every trial passed, but the set is too easy to show much: {count} echo the description or are far from it.",
        "Add indirect requests and near misses, or draft some with `optimize-description queries SKILL --draft 20`.",
    ),
}


class _Finding(NamedTuple):
    """One line of evidence for a cause."""

    cause: str
    evidence: str
    name: str = ""
    """What the advice calls by name, such as the neighbour or the language."""


def diagnose(
    skill: Skill,
    setup: Setup,
    client: ClientInfo,
    queries: Sequence[Query],
    results: Sequence[QueryResult],
    other_wordings: Sequence[Sequence[QueryResult]] = (),
    unseen: Collection[str] = (),
    window: Window | None = None,
) -> list[Notice]:
    """Explain `results`, which are the skill's own description's. `other_wordings` are those of candidates.

    No candidate was written for the `unseen` queries, which are given by key. That all missed one says little, unless
    they missed others too.
    """
    by_key = {query.key: query for query in queries}
    tried: dict[str, list[QueryResult]] = {}
    for other in itertools.chain(*other_wordings):
        tried.setdefault(other.key, []).append(other)
    causes = _Causes(skill, setup, client, results)
    findings: list[_Finding] = []
    for result in sorted(results, key=lambda result: result.key in unseen):
        if result.passed is False:
            others = tried.get(result.key, [])
            if any(each.cause == "done_unaided" for each in findings):
                others = others or [result]  # Candidates that fix nothing on train get no further.
            elif result.key in unseen:
                others = [other for other in others if other.triggered]
            findings.append(causes.of(by_key[result.key], result, others))
    if window and client.name not in ONE_STEP_CLIENTS:
        findings += _late_loads(results, window)
    findings += _faults_of_the_set(skill, queries, results)
    by_cause = ([each for each in findings if each.cause == cause] for cause in _ADVICE)
    return [_notice(found) for found in by_cause if found]


def joint_diagnosis(by_client: Mapping[str, Sequence[Notice]]) -> tuple[Notice, ...]:
    """Several clients' diagnoses as one list, in which each notice names its client."""
    return tuple(
        notice.model_copy(update={"message": f"{client}: {notice.message}"}) if len(by_client) > 1 else notice
        for client, notices in by_client.items()
        for notice in notices
    )


@dataclass(frozen=True)
class _Causes:
    """Finds the cause of each failed query of one skill on one client."""

    skill: Skill
    setup: Setup
    client: ClientInfo
    results: Sequence[QueryResult]

    def of(self, query: Query, result: QueryResult, others: Sequence[QueryResult]) -> _Finding:
        """`others` are the query's results under other wordings."""
        if query.history and not self.client.has_model:
            return _Finding("estimate_lacks_context", query.caption)
        if not query.should_trigger:
            return _Finding("too_broad", query.caption)
        cause, why, name = next(self._of_a_miss(query, result, others), ("too_narrow", "", ""))
        return _Finding(cause, f"{query.caption} ({why})" if why else query.caption, name)

    def _of_a_miss(
        self, query: Query, result: QueryResult, others: Sequence[QueryResult]
    ) -> Iterator[tuple[str, str, str]]:
        """Each cause that fits, the most specific first, with the sign of it and what it names."""
        # The estimate neither looks for files nor does any work, and what a wording has cured needed no other folder.
        may_be_folder = self.client.paid and not any(other.passed for other in others)
        if taker := self._takers.of(result):
            yield taker.kind, f"{'loaded' if taker.name in result.neighbours else 'asked'} {taker.name}", taker.name
        if may_be_folder and (missing := missing_files(query, self.setup)):
            yield "missing_file", f"needs {', '.join(missing)}", ""
        if language := self._lacked_languages.get(query.key):
            yield "other_language", "", language
        if may_be_folder and (sign := why_a_project(query, result, self.setup)):
            yield "needs_project", sign, ""
        if self.client.paid and not any(each.triggered for each in (result, *others)):
            if any(other.not_triggered for other in others):
                yield "done_unaided", result.instead[0], ""
            # With one wording there is no comparison, so the description must plainly cover the query already.
            if _shared_words(self.skill, query.text) >= _COVERED_SHARE:
                yield "covered_but_unaided", result.instead[0], ""

    @cached_property
    def _takers(self) -> Takers:
        return Takers(self.skill, self.setup, self.client.name)

    @cached_property
    def _lacked_languages(self) -> Mapping[str, str]:
        return lacked_languages(self.skill.description, self.results)


def _late_loads(results: Sequence[QueryResult], window: Window) -> Iterator[_Finding]:
    """Loads on the window's last turn suggest that some trials which did not trigger were stopped too soon."""
    turns = [turn for result in results for turn in result.load_turns]
    are_many = sum(turn >= window.turns for turn in turns) >= _LATE_SHARE * len(turns)
    wider = min(max(2 * window.turns, window.turns + 3), _WIDEST_WINDOW)
    if are_many and wider > window.turns and any(result.not_triggered for result in results):
        for result in results:
            if (latest := max(result.load_turns, default=0)) >= window.turns:
                yield _Finding("late_loads", f"{caption(result.query, result.history)} (turn {latest})", str(wider))


def _faults_of_the_set(skill: Skill, queries: Sequence[Query], results: Sequence[QueryResult]) -> Iterator[_Finding]:
    split_votes = [result for result in results if result.triggered and result.not_triggered]
    if len(split_votes) >= _FLAKY_SHARE * len(results):
        for each in split_votes:
            share = f"{each.triggered} of {each.triggered + each.not_triggered}"
            yield _Finding("flaky", f"{caption(each.query, each.history)} ({share})")
    groups = [len({query.group for query in queries if query.should_trigger == label}) for label in (True, False)]
    if min(groups) < _FEWEST_GROUPS:
        yield _Finding("set_too_small", f"{groups[0]} groups should trigger, and {groups[1]} should not")
    easy = [query for query in queries if _is_easy(skill, query)]
    if not split_votes and all(result.passed for result in results) and 2 * len(easy) > len(queries):
        yield from (_Finding("set_too_easy", query.caption) for query in easy)


def _is_easy(skill: Skill, query: Query) -> bool:
    shared = _shared_words(skill, " ".join(query.turns))
    return shared >= _ECHO_SHARE or skill.name in query.text if query.should_trigger else shared <= _FAR_SHARE


def _shared_words(skill: Skill, text: str) -> float:
    """The share of a text's telling words that the listing has too."""
    words = set(stems(text))
    return len(words.intersection(stems(f"{skill.name} {skill.description}"))) / len(words) if words else 0


def _notice(findings: Sequence[_Finding]) -> Notice:
    cause, advice = findings[0].cause, _ADVICE[findings[0].cause]
    names = list(dict.fromkeys(each.name for each in findings))
    blanks = {
        "count": "1 query" if len(findings) == 1 else f"{len(findings)} queries",
        "names": ", ".join(names[:_MOST_NAMES]) + (" and others" if len(names) > _MOST_NAMES else ""),
        "fewest": _FEWEST_GROUPS,
    }
    return Notice(
        code=advice.code or cause,
        message=advice.message.format(**blanks),
        next_step=advice.next_step.format(**blanks),
        evidence=tuple(each.evidence for each in findings),
    )
