"""The report of `optimize` or `eval` on several skills: one table, with a row for each."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from optimizer.base.documents import Notice
from optimizer.base.workspace import REPORT_FILE
from optimizer.jobs.batch.results import BatchResult, SkillRow, SkillRun
from optimizer.jobs.evaluate import EvalResult
from optimizer.jobs.optimize.results import OptimizeResult
from optimizer.reports import words
from optimizer.reports.blocks import (
    Block,
    DataTable,
    Inline,
    Items,
    Limit,
    Notices,
    Paragraph,
    Report,
    Section,
    Span,
    TableCell,
    TableColumn,
    Tone,
    advice,
    with_commands,
)
from optimizer.reports.kinds import common, optimize
from optimizer.reports.setup import query_flags, setup_flags, tree_flags, where_it_ran
from optimizer.trials.triggers import Scores

_TONES: dict[str, Tone] = {
    **dict.fromkeys(("confirmed", "likely", "passes"), "good"),
    **dict.fromkeys(("failed", "gate failed"), "bad"),
    **dict.fromkeys(("kept", "not started", "no queries"), "info"),
}
_IN_HEADLINE = {
    "has mistakes": "with mistakes",
    "passes": "with no mistake",
    "gate failed": "under a minimum",
    "no queries": "with no queries",
}


def report(result: BatchResult, links: Mapping[Path | None, str] | None = None) -> Report:
    """`links` has the app's address for each skill's run, by its folder."""
    clients = [each.client for each in result.runs[0].results] if result.runs else []
    on = f" on {' and '.join(map(words.client_line, clients))}" if clients else ""
    subject = words.count(len(result.skills), "skill")
    return Report(
        result,
        title=f"{subject}: {'when each loads' if result.job == 'eval' else 'the search for descriptions'}",
        intro=where_it_ran(result.runs[0].setup.model_copy(update={"plugins": ()})) if result.runs else (),
        conclusion=[Paragraph(headline(result), "strong"), *_about_winners(result)],
        body=[
            Section(
                f"{subject}{on}",
                [*(Paragraph(words.evidence_line(each), "soft") for each in clients), *_table(result, links)],
            ),
            Notices(list(_problems(result)), brief=True),
            Notices([*_without_queries(result), *result.notices]),
            Notices(result.left_out, evidence=3),
            Items(list(_drafts(result)), Limit(terminal=10), brief=True),
        ],
        spent=words.spent_lines(result.spend),
        next_step=_next_step(result),
        wide=True,
    )


def _standing(row: SkillRow, run: SkillRun | None) -> str:
    if row.status != "done" or run is None:
        return row.status.replace("_", " ")
    if isinstance(run, OptimizeResult):
        return "left out" if row.left_out else run.verdict
    if run.exit_code:
        return "gate failed"
    return "has mistakes" if _mistakes(run) else "passes"


def _mistakes(run: EvalResult) -> int:
    return sum(each.confusion.fn + each.confusion.fp for each in run.results)


def headline(result: BatchResult) -> str:
    counts = Counter(_standing(row, result.run_of(row)) for row in result.skills)
    return f"Results: {', '.join(f'{times} {_IN_HEADLINE.get(word, word)}' for word, times in counts.most_common())}."


def _table(result: BatchResult, links: Mapping[Path | None, str] | None) -> Iterator[Block]:
    titles = ["Missed", "Falsely took", *(["Gain"] if result.job == "optimize" else [])]
    columns = [TableColumn("Skill"), TableColumn("Result"), *(TableColumn(title, "number") for title in titles)]
    rows = [_row(result, row, links) for row in result.skills]
    yield DataTable([*columns, TableColumn("Details", "prose", "fit")], rows, stacks=True)
    if any(run.results[1:] for run in result.runs):
        yield Paragraph("The counts are those of the client on which the skill did worst.", "soft")
    if any(isinstance(run, OptimizeResult) and run.gain for run in result.runs):
        legend = "An arrow leads from the original's count to the winner's. The gain is in points of balanced accuracy."
        yield Paragraph(legend, "soft")


def _row(result: BatchResult, row: SkillRow, links: Mapping[Path | None, str] | None) -> list[Inline | TableCell]:
    run = result.run_of(row)
    standing = _standing(row, run)
    name = Span(row.name, page=_page(result.run_dir, row.run_dir))
    if links is not None:
        name = Span(row.name, link=links.get(row.run_dir, ""))
    gain = [words.points(run.gain.value) if isinstance(run, OptimizeResult) and run.gain else ""]
    figures = [*_counts(run), *(gain if result.job == "optimize" else [])]
    return [name, Span(standing, _TONES.get(standing, "warn")), *figures, _why(row, run)]


def _page(start: Path | None, run_dir: Path | None) -> str:
    """A skill's report, from the folder of the batch's."""
    try:
        return Path(os.path.relpath(run_dir / REPORT_FILE, start)).as_posix() if start and run_dir else ""
    except ValueError:  # On Windows, they are on different drives.
        return ""


def _counts(run: SkillRun | None) -> tuple[str, str]:
    if run is None:
        return "", ""
    pairs: list[tuple[Scores, Scores | None]]
    pairs = (
        [(e, None) for e in run.results] if isinstance(run, EvalResult) else [(e.before, e.after) for e in run.results]
    )
    before, after = max(pairs, key=lambda pair: pair[0].confusion.fn + pair[0].confusion.fp)
    old = before.confusion
    missed, took = (f" → {after.confusion.fn}", f" → {after.confusion.fp}") if after else ("", "")
    return f"{old.fn}{missed} of {old.tp + old.fn}", f"{old.fp}{took} of {old.fp + old.tn}"


def _why(row: SkillRow, run: SkillRun | None) -> Inline | TableCell:
    """The terminal has a few words here, and gives each problem in full under the table."""
    if row.status == "stopped":
        return "The batch stopped here."
    if row.error and row.status == "no_queries":
        return TableCell("", [Paragraph(with_commands(row.error.message), "soft")])
    if row.error:
        problem = [with_commands(row.error.message), " ", with_commands(row.error.next_step, "soft")]
        return TableCell(Span("", brief="See below."), [Paragraph(problem)])
    if isinstance(run, OptimizeResult):
        changes = [*common.changed_words(run.original, run.description)] if run.edits else []
        if row.left_out:
            lost = common.bullets(row.left_out.queries, 5)
            return TableCell(Span(row.left_out.reason, brief="See below."), [lost, *changes])
        verdict = optimize.verdict_lines(run)[0]
        return TableCell(Span(verdict, brief=run.description if run.edits else verdict), changes)
    return advice(run.diagnosis[0].message) if run and run.diagnosis else ""


def _problems(result: BatchResult) -> Iterator[Notice]:
    """Skills that failed in the same words share a line, and those with the same next step give it once."""
    alike: dict[str, dict[str, list[str]]] = {}
    for row in result.skills:
        if row.error and row.status == "failed":
            alike.setdefault(row.error.next_step, {}).setdefault(row.error.message, []).append(row.name)
    for next_step, by_message in alike.items():
        *others, last = (f"{words.some(names)}: {message}" for message, names in by_message.items())
        yield from (Notice(code="skill_failed", message=message) for message in others)
        yield Notice(code="skill_failed", message=last, next_step=next_step)


def _without_queries(result: BatchResult) -> Iterator[Notice]:
    skipped = [row for row in result.skills if row.status == "no_queries"]
    if skipped and (error := skipped[0].error):
        message = f"Skipped, as there are no queries under evals/: {words.some([row.name for row in skipped])}."
        yield Notice(code="no_queries", message=message, next_step=error.next_step)


def _drafts(result: BatchResult) -> Iterator[Block]:
    """The page links to each run, and the terminal has to name it."""
    for run in result.runs:
        if isinstance(run, OptimizeResult) and run.verdict == "draft" and run.run_dir:
            yield Paragraph(f"To take the draft for {run.skill.name}: {words.command('apply', run.run_dir)}")


def _about_winners(result: BatchResult) -> Iterator[Block]:
    verdicts = {run.verdict for run in result.runs if isinstance(run, OptimizeResult)}
    if result.edits:
        holds = "holds beside the other skills" if len(result.edits) == 1 else "hold together"
        yield Paragraph(f"{words.count(len(result.edits), 'new description')} {holds}.")
    elif result.partial and verdicts & {"confirmed", "likely"}:
        yield Paragraph("The winners have not been checked together yet, so this batch cannot be applied.")


def _next_step(result: BatchResult) -> str:
    run_dir = result.run_dir or "RUN_DIR"
    if result.partial:  # With no cause, it is shown beside the error that stopped it, which has the next step.
        stops = (row.error for row in result.skills if row.status == "stopped" and result.partial.cause)
        return next((error.next_step for error in stops if error), "")
    if result.applied:
        return f"The skills have their new descriptions. To take them back: {words.command('apply', run_dir, '--undo')}"
    if result.edits:
        return f"To write {'them' if result.edits[1:] else 'it'}: {words.command('apply', run_dir)}"
    if any(row.status == "failed" for row in result.skills):
        reused = " Finished trials are reused without --fresh." if result.spend.trials else ""
        return f"Mend the skills that failed, or leave them out with --exclude, and run the same command again.{reused}"
    if not result.runs:
        return "Give the skills queries, and run the same command again."
    first = result.runs[0]
    setup = setup_flags(first.setup)
    again = *result.paths, *tree_flags(result.selection), *setup
    if not any(each.client.paid for each in first.results):
        return f"Run it on a real agent: {words.command(result.job, *again, '--client', 'claude-code')}"
    if failing := [run.skill.path for run in result.runs if isinstance(run, EvalResult) and _mistakes(run)]:
        search = again if failing[3:] else (*failing, *query_flags(result.selection), *setup)
        return f"Search for better descriptions: {words.command(*search)}"
    return f"Guard them in CI: {words.command('check', *again, '--update-baseline')}"
