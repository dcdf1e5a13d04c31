"""Grades every run: by code where an assertion has a check, and else by the writer."""

from collections.abc import Sequence
from dataclasses import replace

from optimizer.base.errors import MeasureError
from optimizer.clients.protocol import Client
from optimizer.quality.cases import Assertion
from optimizer.quality.checker import Checkers
from optimizer.quality.checks import Verdict, check
from optimizer.quality.exhibits import output_parts, show_inputs, show_output
from optimizer.quality.fields import as_text
from optimizer.quality.results import Grade
from optimizer.quality.running import Run
from optimizer.quality.work import Work
from optimizer.trials.runner import Runner
from optimizer.writer.grader import grade_output


def grade(runs: Sequence[Run], runner: Runner, writer: Client, checkers: Checkers) -> list[Run]:
    """The same work on the same case is graded once, so it gets the same grades in every arm."""
    distinct = {(run.case.name, run.work.key): (run, run.work) for run in runs if run.work and run.case.assertions}

    def verdicts_of(pair: tuple[Run, Work]) -> dict[int, Verdict]:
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

    def graded(run: Run, work: Work) -> Run:
        loading = (not run.loaded, f"The skill {'loaded' if run.loaded else 'did not load'}.")
        grades = (
            _grade(each, loading if each.check == "not_loaded" else verdicts[run.case.name, work.key][place])
            for place, each in enumerate(run.case.assertions)
            if each.applies_to(run.arm)
        )
        return replace(run, grades=tuple(grades))

    return [graded(run, run.work) if run.work else run for run in runs]


def _by_writer(run: Run, work: Work, sentences: Sequence[str], runner: Runner, writer: Client) -> list[Verdict]:
    try:
        return grade_output(
            writer,
            runner,
            task=run.prompt,
            inputs=show_inputs(work),
            output=show_output(work),
            quotable=[text for _, text in output_parts(work)],
            assertions=sentences,
        )
    except MeasureError as error:
        return [(None, str(error))] * len(sentences)


def _grade(assertion: Assertion, verdict: Verdict) -> Grade:
    return Grade(
        text=assertion.text,
        passed=verdict[0],
        evidence=as_text(verdict[1]),
        by="code" if assertion.check else "writer",
        unreviewed=assertion.unreviewed,
    )
