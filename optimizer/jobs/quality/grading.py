"""Assesses runs: grades them, drafts assertions from them, and has the writer judge pairs of them blind."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from optimizer.base.digest import digest
from optimizer.base.documents import Notice
from optimizer.base.errors import MeasureError
from optimizer.base.text import encodable
from optimizer.clients.events import Action
from optimizer.clients.protocol import Client
from optimizer.jobs.quality.checks import Checkers, GradeOutcome, check
from optimizer.jobs.quality.outputs import AgentWork, CaseRun, read_text
from optimizer.jobs.quality.results import Arm, BlindComparison, Grade, Judgement, Winner
from optimizer.queries.model import Assertion, Case
from optimizer.trials.runner import Runner
from optimizer.writer.grading import RunAccount, draft_assertions, explain_win, grade_output, judge

DRAFTS_FILE = "drafted-assertions.json"
_SAMPLE_CHARS = 8000
OUTPUT_CHARS = 60_000
INPUT_CHARS = 20_000
_MOST_FILES = 40
_SKILL_FOLDER = re.compile(r"""[^\s"'=]*\bskills[/\\]+[^/\\\s"']+""")
_ON_A_SKILL = re.compile(r"\A\w*skill|skill\.md|\.\w+[/\\]+skills\b", re.IGNORECASE)
USUAL_DIMENSIONS = ("correctness", "completeness", "how usable it is as it stands")


def grade(runs: Sequence[CaseRun], runner: Runner, writer: Client, checkers: Checkers) -> list[CaseRun]:
    """Grade each run: by code where an assertion has a check, and otherwise by the writer.

    The same work and steps on one case are graded once, so they get the same grades in every arm.
    """
    distinct = {_grading_key(run, run.work): (run, run.work) for run in runs if run.work and run.case.assertions}

    def verdicts_of(pair: tuple[CaseRun, AgentWork]) -> dict[int, GradeOutcome]:
        run, work = pair
        numbered = dict(enumerate(run.case.assertions))
        sentences = {place: each.text for place, each in numbered.items() if each.check is None}
        by_code = {
            place: check(each, work, checkers)
            for place, each in numbered.items()
            if each.check not in (None, "not_loaded")
        }
        by_writer = _by_writer(run, work, list(sentences.values()), runner, writer) if sentences else []
        return by_code | dict(zip(sentences, by_writer, strict=True))

    verdicts = dict(zip(distinct, runner.map(verdicts_of, list(distinct.values()), "Grading"), strict=True))

    def graded(run: CaseRun, work: AgentWork) -> CaseRun:
        loading = (not run.loaded, f"The skill {'loaded' if run.loaded else 'did not load'}.")
        grades = (
            _grade(each, loading if each.check == "not_loaded" else verdicts[_grading_key(run, work)][place])
            for place, each in enumerate(run.case.assertions)
            if each.applies_to(run.arm)
        )
        return replace(run, grades=tuple(grades))

    return [graded(run, run.work) if run.work else run for run in runs]


def _grading_key(run: CaseRun, work: AgentWork) -> tuple[str, str, str]:
    return run.case.name, work.key, blind_steps(run.session.actions)


def _by_writer(
    run: CaseRun, work: AgentWork, sentences: Sequence[str], runner: Runner, writer: Client
) -> list[GradeOutcome]:
    steps = blind_steps(run.session.actions)
    try:
        return grade_output(
            writer,
            runner,
            task=run.prompt,
            inputs=show_inputs(work),
            output=show_output(work, steps=steps),
            quotable=[text for _, text in output_parts(work, steps=steps)],
            assertions=sentences,
        )
    except MeasureError as error:
        return [(None, str(error))] * len(sentences)


def _grade(assertion: Assertion, verdict: GradeOutcome) -> Grade:
    return Grade(
        text=assertion.text,
        passed=verdict[0],
        evidence=encodable(verdict[1]),
        by="code" if assertion.check else "writer",
        unreviewed=assertion.unreviewed,
    )


def with_drafts(
    cases: Sequence[Case], runs: Sequence[CaseRun], runner: Runner, writer: Client
) -> tuple[list[Case], list[Notice]]:
    """Draft assertions for the cases that have none. Each draft that fails gives a notice.

    The writer sees the first output of each arm, in an order that does not show which is which.
    """
    notices = []

    def drafted(case: Case) -> Case:
        own = [run for run in reversed(runs) if run.case.name == case.name and run.work]
        works = sorted({run.arm: run.work for run in own if run.work}.values(), key=lambda work: work.key)
        if case.assertions or not works:
            return case
        try:
            texts = draft_assertions(
                writer,
                runner,
                task=own[0].prompt,
                inputs=show_inputs(works[0]),
                expected=case.expected_output,
                samples=list(dict.fromkeys(show_output(work, _SAMPLE_CHARS) for work in works)),
            )
        except MeasureError as error:
            message = f"No assertions were drafted for {case.name}. {error.message}"
            notices.append(Notice(code="draft_failed", message=message, next_step=error.next_step))
            return case
        return replace(case, assertions=tuple(Assertion(text, unreviewed=True) for text in texts))

    return runner.map(drafted, cases, "Drafting assertions"), notices


def drafts_document(cases: Sequence[Case]) -> dict[str, Any] | None:
    """The unreviewed assertions, in the form in which evals.json takes them."""
    rows = [
        {"id": case.id, "name": case.name, "assertions": [{"text": text, "unreviewed": True} for text in texts]}
        for case in cases
        if (texts := [assertion.text for assertion in case.assertions if assertion.unreviewed])
    ]
    return {"format_version": 1, "kind": "drafted_assertions", "evals": rows} if rows else None


class BlindJudge:
    """Has the writer pick the better of two outputs, in both orders and without knowing their arms."""

    def __init__(self, runner: Runner, writer: Client, dimensions: Sequence[str], bodies: Mapping[Arm, str]) -> None:
        """`with_skill` is compared with `old_skill` if `bodies` has its body, and otherwise with `without_skill`."""
        self._runner = runner
        self._writer = writer
        self._stated = tuple(dimensions)
        self._bodies = bodies
        self._against: Arm = "old_skill" if "old_skill" in bodies else "without_skill"

    def compare(self, runs: Sequence[CaseRun]) -> dict[str, BlindComparison]:
        """The comparison of each case, by its name."""
        rivals = {(run.case.name, run.number): run for run in runs if run.arm == self._against}
        pairs = [(run, rivals[run.case.name, run.number]) for run in runs if run.arm == "with_skill"]
        # The same two outputs get one judgement, which a resumed run then finds in the journal.
        distinct = {_pair_key(pair): pair for pair in pairs}
        judged = dict(zip(distinct, self._runner.map(self._judge, list(distinct.values()), "Comparing"), strict=True))
        by_case: dict[str, list[tuple[tuple[CaseRun, CaseRun], Judgement]]] = {}
        for pair in pairs:
            judgement = judged[_pair_key(pair)].model_copy(update={"number": pair[0].number})
            by_case.setdefault(pair[0].case.name, []).append((pair, judgement))
        return dict(zip(by_case, self._runner.map(self._conclude, list(by_case.values()), "Explaining"), strict=True))

    def _dimensions(self, run: CaseRun) -> tuple[str, ...]:
        return self._stated or run.case.dimensions or USUAL_DIMENSIONS

    def _judge(self, pair: tuple[CaseRun, CaseRun]) -> Judgement:
        run, rival = pair
        if run.work is None or rival.work is None:
            return Judgement(number=run.number, winner=None, reasons=("A run of this pair failed.",))
        if run.work.key == rival.work.key:
            return Judgement(number=run.number, winner="tie", reasons=("The outputs are the same.",))
        try:
            votes = [self._vote(run, run.work, rival, rival.work), self._vote(rival, rival.work, run, run.work)]
        except MeasureError as error:
            return Judgement(number=run.number, winner=None, reasons=(str(error),))
        (first, _), (second, _) = votes
        return Judgement(
            number=run.number, winner=first if first == second else "tie", reasons=tuple(why for _, why in votes)
        )

    def _vote(self, a: CaseRun, work_a: AgentWork, b: CaseRun, work_b: AgentWork) -> tuple[Winner, str]:
        choice, reason = judge(
            self._writer,
            self._runner,
            task=a.prompt,
            inputs=show_inputs(work_a),
            dimensions=self._dimensions(a),
            output_a=show_output(work_a, OUTPUT_CHARS // 2),
            output_b=show_output(work_b, OUTPUT_CHARS // 2),
        )
        winners: Mapping[str, Winner] = {"A": a.arm, "B": b.arm, "tie": "tie"}
        return winners[choice], f"With {a.arm} as A: {reason}"

    def _conclude(self, judged: Sequence[tuple[tuple[CaseRun, CaseRun], Judgement]]) -> BlindComparison:
        votes = Counter(judgement.winner for _, judgement in judged if judgement.winner)
        lead = votes["with_skill"] - votes[self._against]
        winner: Winner | None = "with_skill" if lead > 0 else self._against if lead < 0 else "tie" if votes else None
        return BlindComparison(
            against=self._against,
            dimensions=self._dimensions(judged[0][0][0]),
            judgements=tuple(judgement for _, judgement in judged),
            winner=winner,
            explanation=self._explain(*next(each for each in judged if each[1].winner == winner)) if lead else "",
        )

    def _explain(self, pair: tuple[CaseRun, CaseRun], judgement: Judgement) -> str:
        winner, loser = (
            RunAccount(self._bodies.get(run.arm), run.transcript)
            for run in sorted(pair, key=lambda run: run.arm != judgement.winner)
        )
        try:
            reasons = f"{judgement.winner} won.\n" + "\n".join(judgement.reasons)
            return explain_win(
                self._writer, self._runner, task=pair[0].prompt, reasons=reasons, winner=winner, loser=loser
            )
        except MeasureError as error:
            return f"Not explained: {error.message}"


def _pair_key(pair: tuple[CaseRun, CaseRun]) -> tuple[str | None, ...]:
    return (pair[0].case.name, *(run.work.key if run.work else None for run in pair))


def show_inputs(work: AgentWork) -> str:
    return sections(file_parts(work.inputs, INPUT_CHARS), INPUT_CHARS) or "None."


def show_output(work: AgentWork, chars: int = OUTPUT_CHARS, steps: str = "") -> str:
    return sections(output_parts(work, chars, steps), chars)


def blind_steps(actions: Sequence[Action]) -> str:
    """The tool calls, without those that find or load a skill. A skill's own files show as if in the trial folder."""
    lines = (f"{action.tool}: {_SKILL_FOLDER.sub('.', action.detail)}" for action in actions)
    return "\n".join(line for line in lines if not _ON_A_SKILL.search(line))


def output_parts(work: AgentWork, chars: int = OUTPUT_CHARS, steps: str = "") -> list[tuple[str, str]]:
    """Each part's title and text. The summary gives a grader something to quote about what was not done."""
    summary = [
        f"Files written: {', '.join(list(work.outputs)[: 5 * _MOST_FILES]) or 'none'}.",
        f"Input files changed or removed: {', '.join(work.collected.changed_inputs[:_MOST_FILES]) or 'none'}.",
    ]
    calls = [("tool calls", steps)] if steps else []
    return [("final answer", work.answer), ("summary", "\n".join(summary)), *calls, *file_parts(work.outputs, chars)]


def file_parts(files: Mapping[str, Path | None], chars: int) -> list[tuple[str, str]]:
    parts = []
    for name in sorted(files, key=lambda name: (name.count("/"), name))[:_MOST_FILES]:
        file = files[name]
        text = read_text(file, chars + 1) if file else "(not kept)"
        parts.append((f"file {name}", "(a binary file, not shown)" if text is None else text))
    return parts


def sections(parts: Sequence[tuple[str, str]], chars: int) -> str:
    """Join titled texts within `chars` characters. Short ones stay whole, and long ones share what is left.

    Each heading holds a hash of all the texts, so no text can imitate one.
    """
    mark, shown = digest(list(parts))[:8], {}
    for done, (title, text) in enumerate(sorted(parts, key=lambda part: len(part[1]))):
        share = chars // (len(parts) - done)
        shown[title] = text if len(text) <= share else f"{text[:share]}\n=== {mark} the rest is cut ==="
        chars -= min(len(text), share)
    return "\n".join(f"=== {mark} {title} ===\n{shown[title]}" for title, _ in parts)
