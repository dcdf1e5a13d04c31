"""Grades every run: by code where an assertion has a check, and else by the writer."""

from collections.abc import Sequence
from dataclasses import replace

from optimizer.base.errors import MeasureError
from optimizer.base.text import encodable
from optimizer.clients.protocol import Client
from optimizer.jobs.quality.checker import Checkers
from optimizer.jobs.quality.checks import Verdict, check
from optimizer.jobs.quality.exhibits import blind_steps, output_parts, show_inputs, show_output
from optimizer.jobs.quality.results import Grade
from optimizer.jobs.quality.running import Run
from optimizer.jobs.quality.work import Work
from optimizer.queries.model import Assertion
from optimizer.trials.runner import Runner
from optimizer.writer.grading import grade_output


def grade(runs: Sequence[Run], runner: Runner, writer: Client, checkers: Checkers) -> list[Run]:
    """The same work and steps on one case are graded once, so they get the same grades in every arm."""
    distinct = {_identity(run, run.work): (run, run.work) for run in runs if run.work and run.case.assertions}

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
            _grade(each, loading if each.check == "not_loaded" else verdicts[_identity(run, work)][place])
            for place, each in enumerate(run.case.assertions)
            if each.applies_to(run.arm)
        )
        return replace(run, grades=tuple(grades))

    return [graded(run, run.work) if run.work else run for run in runs]


def _identity(run: Run, work: Work) -> tuple[str, str, str]:
    return run.case.name, work.key, blind_steps(run.session.actions)


def _by_writer(run: Run, work: Work, sentences: Sequence[str], runner: Runner, writer: Client) -> list[Verdict]:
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


def _grade(assertion: Assertion, verdict: Verdict) -> Grade:
    return Grade(
        text=assertion.text,
        passed=verdict[0],
        evidence=encodable(verdict[1]),
        by="code" if assertion.check else "writer",
        unreviewed=assertion.unreviewed,
    )
