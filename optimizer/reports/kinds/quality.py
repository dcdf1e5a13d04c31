"""The report of `quality`: whether the skill improves the work, and every output behind that."""

from collections.abc import Iterator, Mapping, Sequence

from optimizer.jobs.quality.results import (
    Arm,
    ArmSummary,
    BlindComparison,
    CaseResult,
    Previous,
    QualityResult,
    Revision,
    RunResult,
    Stat,
    names_case,
    run_named,
)
from optimizer.jobs.quality.scores import blind_tally
from optimizer.reports import words
from optimizer.reports.blocks import (
    Block,
    DataTable,
    Details,
    Figures,
    Heading,
    Inline,
    Limit,
    LineDiff,
    Notices,
    Paragraph,
    Preformatted,
    Report,
    Section,
    SideBySide,
    Span,
    TableColumn,
)
from optimizer.reports.kinds import common
from optimizer.reports.setup import setup_flags, where_it_ran
from optimizer.scoring.intervals import Interval

_ARMS = {
    "with_skill": "With the skill",
    "without_skill": "Without the skill",
    "automatic": "Left to the agent",
    "old_skill": "With the older version",
}
_ARMS_OF_A_REVISION = _ARMS | {"with_skill": "With the revision", "old_skill": "With your version"}
_KINDS = {"negative": "Negative cases", "missing_input": "Missing-input cases"}
_GRADES = {True: Span("pass", "good"), False: Span("fail", "bad"), None: Span("unscored", "warn")}
_DRAFTED = Span("model-drafted, unreviewed", "warn")
_ARM_COLUMNS = ("Arm", "Pass rate", "Scored", "Loaded", "Seconds", "Turns", "Tokens in", "Tokens out")


def report(result: QualityResult) -> Report:
    headline, *rest = verdict_lines(result)
    return Report(
        result,
        title=f"{result.skill.name}: does it improve the work?",
        intro=[Paragraph(_method(result), "soft"), *where_it_ran(result.setup)],
        conclusion=[Section(headline, [*map(Paragraph, rest), *_summary(result)])],
        body=_body(result),
        spent=words.spent_lines(result.spend),
        next_step=_next_step(result),
        wide=True,
    )


def verdict_lines(result: QualityResult) -> list[str]:
    """The first is the headline. Where two versions were run, it compares them, and the lift comes second.

    A blind comparison follows, but leads where the pass rate tells nothing and the judge does.
    """
    if result.rival == "without_skill":
        new, old, size = "the skill", "no skill", result.lift
        lines = [_effect("The skill", result.lift, result.lift_interval, "with and without the skill")]
    else:
        revised, size = ("the revision", "your present version"), result.gain
        new, old = revised if result.revision else ("this version", "the older version")
        lines = [
            _effect(f"Against {old}, {new}", result.gain, result.gain_interval, "with both versions"),
            _effect(f"Against no skill, {new}", result.lift, result.lift_interval, "with and without the skill"),
        ]
    if any(tally := blind_tally(result.cases)):
        blind = f"Judged blind against {old}, {new} won {tally.won} of {words.count(sum(tally), 'case')}"
        blind += f" and lost {tally.lost}" + (f", and {tally.unjudged} could not be judged." if tally.unjudged else ".")
        lines.insert(0 if not size and tally.won != tally.lost else len(lines), blind)
    return lines


def arm_names(result: QualityResult) -> Mapping[str, str]:
    return _ARMS_OF_A_REVISION if result.revision else _ARMS


def _effect(subject: str, size: float | None, interval: Interval | None, both_ways: str) -> str:
    if size is None or interval is None:
        return f"Too few runs were scored {both_ways} to compare them."
    if size == 0:
        return f"{subject} made no difference to the pass rate."
    change = f"{subject} {'raised' if size > 0 else 'lowered'} the pass rate by {abs(size) * 100:.0f} points"
    low, high = interval
    return f"{change}." if low > 0 or high < 0 else f"{change}, but on these few cases that could be chance."


def _method(result: QualityResult) -> str:
    parts = [
        f"Iteration {result.iteration} of {result.skill.name}, on {words.client_line(result.client)}.",
        f"{words.count(len(result.cases), 'case')}, with {words.count(result.runs, 'run')} in each arm.",
    ]
    if result.client.evidence == "api":
        parts.append("These results are the API's with file tools only, and not an agent product's.")
    if result.writer:
        parts.append(f"The writer was {result.writer.label}.")
    if result.baseline:
        parts.append(f"The older version is {result.baseline}.")
    if result.revision:
        parts.append("The writer saw these cases, so the revision's scores are optimistic.")
    return " ".join(parts)


def _summary(result: QualityResult) -> Iterator[Block]:
    names = arm_names(result)
    yield Figures(list(_differences(result)))
    yield _arm_table(result.run_summary, names)
    for kind, summary in result.apart.items():
        if kind in _KINDS and any(case.kind != kind for case in result.cases):
            yield Heading(_KINDS[kind])
            yield _arm_table(summary, names)
    legend = (
        f"Each figure is a mean ± its standard deviation. {names['with_skill']}: the agent is told to use it. "
        f"{names['automatic']}: it is installed, but not named."
    )
    yield Paragraph(legend, "soft", detail=True)
    if result.previous:
        yield Paragraph(_since_previous(result, result.previous), "soft")
    if result.brief:
        yield Details("The brief that every arm was given", [Paragraph(result.brief)], detail=True)


def _differences(result: QualityResult) -> Iterator[tuple[str, str, str]]:
    rows = [
        ("Lift over no skill", result.lift, result.lift_interval),
        ("Lift when left to the agent", result.automatic_lift, result.automatic_lift_interval),
    ]
    if result.rival == "old_skill":
        old = "your version" if result.revision else "the older version"
        rows.insert(0, (f"Change from {old}", result.gain, result.gain_interval))
    for name, size, interval in rows:
        remark = f"95% interval over cases, {' to '.join(map(words.points, interval))}" if interval else ""
        yield name, "n/a" if size is None else f"{words.points(size)} points", remark


def _arm_table(summary: Mapping[Arm, ArmSummary], names: Mapping[str, str]) -> DataTable:
    rows = [
        (
            names[arm],
            _spread(each.pass_rate, ".0%"),
            f"{each.scored}/{each.scored + each.unscored}",
            "" if arm == "without_skill" else f"{each.loaded}/{each.scored + each.unscored}",
            _spread(each.time_seconds, ",.1f"),
            _spread(each.turns, ".1f"),
            _spread(each.input_tokens, ",.0f"),
            _spread(each.output_tokens, ",.0f"),
        )
        for arm, each in summary.items()
    ]
    return DataTable([TableColumn(title, "number") for title in _ARM_COLUMNS], rows)


def _spread(stat: Stat, form: str) -> str:
    return "n/a" if stat.mean is None else f"{stat.mean:{form}} ± {stat.stddev or 0:{form}}"


def _since_previous(result: QualityResult, before: Previous) -> str:
    rate = words.percent(before.run_summary["with_skill"].pass_rate.mean)
    line = f"Iteration {before.iteration} passed {rate} with the skill, for a lift of {words.points(before.lift)}."
    changes = []
    if before.cases_hash != result.cases_hash:
        changes.append("other cases")
    if (before.client.label, before.client.version) != (result.client.label, result.client.version):
        changes.append("another client or model")
    return f"{line} It had {' and '.join(changes)}, so the two do not compare." if changes else line


def _body(result: QualityResult) -> Iterator[Block]:
    if result.revision:
        yield Section("Proposed revision", _revision(result.revision))
    cases = sorted(result.cases, key=lambda case: case.kind != "ordinary")
    notices = Notices((*result.diagnosis, *result.flags, *result.notices), evidence=3)
    yield Section("Cases", [_case_table(result, cases), notices])
    for number, case in enumerate(cases, 1):
        kind: Inline = [" ", Span(case.kind.replace("_", " "), "info")] if case.kind != "ordinary" else []
        fault: Inline = [" ", Span(f"at fault: the {case.layer}", "warn")] if case.layer else []
        yield Section([case.name, kind, fault], _case(result, case), f"case-{number}", detail=True)


def _revision(revision: Revision) -> Iterator[Block]:
    yield Paragraph(revision.explanation)
    yield LineDiff(revision.diff.splitlines()[2:], Limit(terminal=80))
    if revision.helpers:
        yield Heading("Worth bundling")
        yield Paragraph(revision.helpers)
    yield Notices(revision.warnings)


def _case_table(result: QualityResult, cases: list[CaseResult]) -> DataTable:
    compared = any(case.comparison for case in cases)
    titles = [*(arm_names(result)[arm] for arm in result.run_summary), "At fault", *(["Blind A/B"] if compared else [])]
    rows: list[list[Inline]] = []
    for number, case in enumerate(cases, 1):
        name = case.name if case.kind == "ordinary" else f"{case.name} ({case.kind.replace('_', ' ')})"
        rates = (words.percent(case.pass_rates.get(arm)) for arm in result.run_summary)
        judged = [_judged(case.comparison) if case.comparison else ""] if compared else []
        rows.append([Span(name, link=f"case-{number}"), *rates, case.layer or "", *judged])
    return DataTable([TableColumn(title) for title in ("Case", *titles)], rows, Limit(terminal=40))


def _judged(comparison: BlindComparison) -> str:
    """Such as "2 won, 1 tied", counted for the arm with the skill."""
    names = {"with_skill": "won", comparison.against: "lost", "tie": "tied", None: "not judged"}
    winners = [judgement.winner for judgement in comparison.judgements]
    return ", ".join(f"{winners.count(winner)} {name}" for winner, name in names.items() if winner in winners)


def _case(result: QualityResult, case: CaseResult) -> Iterator[Block]:
    names = arm_names(result)
    yield Paragraph(common.query_text(case.prompt, case.history))
    if case.inputs:
        yield Paragraph(f"Inputs: {words.some(case.inputs, 20)}", "soft")
    if case.expected_output:
        yield Paragraph(f"Expected: {case.expected_output}", "soft")
    if case.assertions:
        columns = [TableColumn("Assertion", "prose"), *(TableColumn(names[arm]) for arm in case.pass_rates)]
        yield DataTable(columns, [_assertion_row(case, text) for text in dict.fromkeys(case.assertions)])
    if compared := case.comparison:
        yield Heading(f"Blind A/B against the runs {names[compared.against].lower()}: {_judged(compared)}")
        yield Paragraph(compared.explanation)
        reasons = (f"Run {each.number}. {reason}" for each in compared.judgements for reason in each.reasons)
        yield Details(f"The judge's reasons, on {'; '.join(compared.dimensions)}", [common.bullets(reasons)])
    arms = [
        [Heading(f"{names[arm]}: {words.percent(rate)}"), *map(_run, case.runs_of(arm))]
        for arm, rate in case.pass_rates.items()
    ]
    earlier = list(_earlier_runs(result.previous, case)) if result.previous else []
    yield SideBySide([*arms, earlier] if earlier else arms, narrow=True)


def _assertion_row(case: CaseResult, text: str) -> list[Inline]:
    """The assertion, and for each arm a mark for each run."""
    drafted = any(grade.unreviewed for run in case.runs for grade in run.grades if grade.text == text)
    row: list[Inline] = [[text, " ", _DRAFTED] if drafted else text]
    for arm in case.pass_rates:
        marks: list[bool | None] = []
        for run in case.runs_of(arm):
            marks += [None] if run.error else [grade.passed for grade in run.grades if grade.text == text]
        row.append([[_GRADES[mark], " "] for mark in marks])
    return row


def _earlier_runs(previous: Previous, case: CaseResult) -> Iterator[Block]:
    for before in (each for each in previous.cases if each.name == case.name):
        yield Heading(f"Iteration {previous.iteration}: {words.percent(before.pass_rates.get('with_skill'))}")
        if before.hash != case.hash:
            yield Paragraph(Span("the case has changed", "warn"))
        yield from earlier_feedback(previous, before)
        yield from map(_run, before.runs)


def earlier_feedback(previous: Previous, case: CaseResult) -> Iterator[Block]:
    """Each remark names its run, since only the first run with the skill is shown beside them."""
    for subject, text in previous.feedback.items():
        if names_case(subject, case.name, case.id):
            arm, number = run_named(subject)
            run = f"{f'run {number}' if number else 'the runs'} {_ARMS[arm].lower()}"
            yield Paragraph([Span(f"Feedback on {run}:", "strong"), f" {text}"])


def blind_progress(result: QualityResult, winners: Sequence[str | None]) -> str:
    """How many pairs of a person's blind review remain, or its total. A pair with no choice has None."""
    pairs = words.count(len(winners), "pair")
    if left := winners.count(None):
        return f"{left:,} of {pairs} {'remains' if left == 1 else 'remain'}."
    own, rival = (f"{arm_names(result)[arm].lower()} in {winners.count(arm):,}" for arm in ("with_skill", result.rival))
    return f"Of {pairs}, you chose the output {own}, the output {rival}, and a tie in {winners.count('tie'):,}."


def run_facts(run: RunResult) -> str:
    """How one run went, in a report and in the app's review alike."""
    scored = "unscored" if run.pass_rate is None else f"{words.percent(run.pass_rate)} of assertions pass"
    facts = ["failed" if run.error else scored]
    if run.seconds is not None:
        facts.append(f"{run.seconds:.1f} s")
    if run.tokens:
        facts.append(words.count(run.tokens, "token"))
    if run.arm == "automatic" and not run.error:
        facts.append("it loaded the skill" if run.loaded else "it did not load the skill")
    return ", ".join(facts)


def grades(run: RunResult) -> Iterator[Block]:
    for grade in run.grades:
        grounds = f"\n{'Checked by code' if grade.by == 'code' else 'Graded by a model'}: {grade.evidence}"
        text: Inline = [grade.text, " ", _DRAFTED] if grade.unreviewed else grade.text
        yield Paragraph([_GRADES[grade.passed], " ", text, Span(grounds, "soft")])


def _run(run: RunResult) -> Block:
    return Details(f"Run {run.number}: {run_facts(run)}", _work(run), open=run.number == 1, look="box")


def _work(run: RunResult) -> Iterator[Block]:
    if run.error:
        yield Paragraph(run.error)
    for output in run.outputs:
        note = f", {output.note}" if output.note else ""
        yield Paragraph([Span(output.name, "strong"), Span(f" {words.count(output.size, 'byte')}{note}", "soft")])
        if output.preview:
            yield Preformatted(output.preview)
    if run.answer:
        yield Paragraph("Final answer", "strong")
        yield Preformatted(run.answer)
    if run.changed_inputs:
        yield Paragraph([Span("inputs changed", "warn"), f" {', '.join(run.changed_inputs)}"])
    yield from grades(run)
    yield Paragraph(f"{run.folder}/", "soft")


def _next_step(result: QualityResult) -> str:
    skill, found = result.skill.path, {each.code: each for each in (*result.flags, *result.diagnosis, *result.notices)}
    tally = blind_tally(result.cases)
    for code in ("unscored", "checkers_off", *([] if result.revision or tally.lost else ["no_assertions"])):
        if code in found:
            return found[code].next_step
    if result.revision and not result.edits and result.revision.warnings:
        return result.revision.warnings[0].next_step
    if result.revision and result.run_dir:
        apply = words.command("apply", result.run_dir)
        if ((result.gain or 0) > 0 or tally.won > tally.lost) and "costly_revision" not in found:
            return f"Read the diff, and write it into SKILL.md: {apply}"
        why = "did worse" if (result.gain or 0) < 0 else "showed no gain worth having"
        return f"The revision {why}, so keep your version. To take it all the same: {apply}"
    if "procedure" in found or tally.lost:
        revise = words.command("quality", skill, *setup_flags(result.setup), "--revise")
        return f"Let the writer propose a better body: {revise}"
    if "description" in found:
        return f"Search for a better description: {words.command(skill, *setup_flags(result.setup))}"
    for code in ("task", "adds_nothing", "unreviewed_assertions"):
        if code in found:
            return found[code].next_step
    return "Read the outputs in the report. Put what the assertions missed in feedback.json, for --revise."
