"""How the reports of `quality` word its result."""

from collections.abc import Mapping

from optimizer.jobs.quality.results import Arm, ArmSummary, BlindComparison, CaseResult, QualityResult, Stat
from optimizer.queries.model import CaseKind
from optimizer.reports import words
from optimizer.scoring.intervals import Interval

ARMS: Mapping[str, str] = {
    "with_skill": "With skill",
    "without_skill": "Without skill",
    "automatic": "Automatic",
    "old_skill": "Old skill",
}
KINDS: Mapping[CaseKind, str] = {"negative": "Negative cases", "missing_input": "Missing-input cases"}
COLUMNS = ("Arm", "Pass rate", "Scored", "Loaded", "Seconds", "Turns", "Tokens in", "Tokens out")


def points(share: float | None) -> str:
    return "n/a" if share is None else f"{round(share * 100):+d}"


def spread(stat: Stat, form: str = ",.0f") -> str:
    return "n/a" if stat.mean is None else f"{stat.mean:{form}} ± {stat.stddev or 0:{form}}"


def arm_rows(summary: Mapping[Arm, ArmSummary]) -> list[tuple[str, ...]]:
    """The cells under `COLUMNS`."""
    return [
        (
            ARMS[arm],
            spread(each.pass_rate, ".0%"),
            f"{each.scored}/{each.scored + each.unscored}",
            "" if arm == "without_skill" else f"{each.loaded}/{each.scored + each.unscored}",
            spread(each.time_seconds, ",.1f"),
            spread(each.turns, ".1f"),
            spread(each.input_tokens),
            spread(each.output_tokens),
        )
        for arm, each in summary.items()
    ]


def tables(result: QualityResult) -> list[tuple[str, Mapping[Arm, ArmSummary]]]:
    """The headline table, which has no title, and those of the cases that are shown apart."""
    apart = {kind: summary for kind, summary in result.apart.items() if any(c.kind != kind for c in result.cases)}
    return [("", result.run_summary), *((KINDS[kind], summary) for kind, summary in apart.items())]


def differences(result: QualityResult) -> list[tuple[str, str, str]]:
    """Each difference's name, size and interval."""
    rows = [
        ("Lift", result.lift, result.lift_interval),
        ("Automatic lift", result.automatic_lift, result.automatic_lift_interval),
        *([("Gain on the old skill", result.gain, result.gain_interval)] if "old_skill" in result.run_summary else []),
    ]
    return [(name, "n/a" if size is None else f"{points(size)} points", _span(span)) for name, size, span in rows]


def headline(result: QualityResult) -> str:
    subject = "Against no skill, this version" if "old_skill" in result.run_summary else "The skill"
    if result.lift is None or result.lift_interval is None:
        return "No case was scored both with and without the skill, so there is no lift."
    if result.lift == 0:
        return f"{subject} made no difference to the pass rate."
    low, high = result.lift_interval
    change = (
        f"{subject} {'raised' if result.lift > 0 else 'lowered'} the pass rate by {abs(result.lift) * 100:.0f} points"
    )
    return f"{change}." if low > 0 or high < 0 else f"{change}, but on these few cases that could be chance."


def setting(result: QualityResult) -> str:
    parts = [f"{words.count(len(result.cases), 'case')}, {words.count(result.runs, 'run')} an arm."]
    if result.client.evidence == "api":
        parts.append("These results are the API's with file tools only, and not an agent product's.")
    if result.writer:
        parts.append(f"The writer was {result.writer.label}.")
    if result.baseline:
        parts.append(f"The old skill is {result.baseline}.")
    if result.revision:
        parts.append("The old skill is your present one. The writer saw these cases, so the gain is optimistic.")
    return " ".join(parts)


def since_previous(result: QualityResult) -> str:
    before = result.previous
    if before is None:
        return ""
    rate = words.percent(before.run_summary["with_skill"].pass_rate.mean)
    changes = {
        "other cases": before.cases_hash != result.cases_hash,
        "another client or model": (before.client.label, before.client.version)
        != (result.client.label, result.client.version),
    }
    caveat = " and ".join(change for change, changed in changes.items() if changed)
    line = f"Iteration {before.iteration} passed {rate} with the skill, for a lift of {points(before.lift)}."
    return f"{line} It had {caveat}, so the two do not compare." if caveat else line


def judged(comparison: BlindComparison | None) -> str:
    """Such as "2 won, 1 tied", counted for `with_skill`."""
    if comparison is None:
        return ""
    names = {"with_skill": "won", comparison.against: "lost", "tie": "tied", None: "not judged"}
    winners = [judgement.winner for judgement in comparison.judgements]
    return ", ".join(f"{winners.count(winner)} {name}" for winner, name in names.items() if winner in winners)


def case_columns(result: QualityResult) -> list[str]:
    compared = ["Blind A/B"] * any(case.comparison for case in result.cases)
    return ["Case", *(ARMS[arm] for arm in result.run_summary), "At fault", *compared]


def case_row(case: CaseResult) -> list[str]:
    name = case.name if case.kind == "ordinary" else f"{case.name} ({case.kind.replace('_', ' ')})"
    compared = [judged(case.comparison)] if case.comparison else []
    return [name, *map(words.percent, case.pass_rates.values()), case.layer or "", *compared]


def ordered(result: QualityResult) -> list[CaseResult]:
    """The cases that are shown apart come last."""
    return sorted(result.cases, key=lambda case: case.kind != "ordinary")


def next_step(result: QualityResult) -> str:
    skill, found = result.skill.path, {each.code: each for each in (*result.flags, *result.diagnosis, *result.notices)}
    for code in ("unscored", "no_assertions"):
        if code in found:
            return found[code].next_step
    if result.revision and result.run_dir:
        apply = words.command("apply", result.run_dir)
        if (result.gain or 0) > 0 and "costly_revision" not in found:
            return f"Read the diff, and write it into SKILL.md: {apply}"
        return f"The revision showed no gain worth having, so keep your version. To take it all the same: {apply}"
    if "procedure" in found:
        return f"Let the writer propose a better body: {words.command('quality', skill, '--revise')}"
    if "description" in found:
        return f"Search for a better description: {words.command(skill)}"
    for code in ("task", "adds_nothing", "unreviewed_assertions"):
        if code in found:
            return found[code].next_step
    return "Read the outputs in the report. Put what the assertions missed in feedback.json, for --revise."


def _span(interval: Interval | None) -> str:
    return f"95% interval over cases, {points(interval[0])} to {points(interval[1])}" if interval else ""
