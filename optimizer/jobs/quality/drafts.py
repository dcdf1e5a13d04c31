"""Assertions for the cases that have none, drafted from their first outputs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from optimizer.base.documents import Notice
from optimizer.base.errors import MeasureError
from optimizer.clients.protocol import Client
from optimizer.jobs.quality.exhibits import show_inputs, show_output
from optimizer.jobs.quality.running import Run
from optimizer.queries.model import Assertion, Case
from optimizer.trials.runner import Runner
from optimizer.writer.grading import draft_assertions

DRAFTS_FILE = "drafted-assertions.json"
_SAMPLE_CHARS = 8000


def with_drafts(
    cases: Sequence[Case], runs: Sequence[Run], runner: Runner, writer: Client
) -> tuple[list[Case], list[Notice]]:
    """The writer sees the first output of each arm that was run, in an order that does not tell which is which."""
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
