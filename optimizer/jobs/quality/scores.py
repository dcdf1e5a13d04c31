"""Turns graded runs into a result: pass rates, differences between arms, what is at fault, and flags."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from statistics import fmean, median, stdev
from typing import NamedTuple, get_args

from optimizer.base.documents import Notice, notice
from optimizer.base.text import encodable
from optimizer.jobs.quality.checks import SWITCH_ON, SWITCHED_OFF
from optimizer.jobs.quality.outputs import AgentWork, CaseRun, read_text
from optimizer.jobs.quality.results import (
    Arm,
    ArmSummary,
    BlindComparison,
    CaseResult,
    Grade,
    Layer,
    OutputFile,
    RunResult,
    Stat,
)
from optimizer.queries.model import Case, CaseKind
from optimizer.scoring import paired
from optimizer.scoring.intervals import Interval
from optimizer.trials.compare import DIGITS, Measured, compare
from optimizer.trials.measurements import Question, TooManyUnknown, too_many_unknown

PREVIEW_CHARS = 4000
_MOST_PREVIEWS = 8

WORKS = 0.8
FAILS = 0.5
"""An arm works on a case from the first of these pass rates up, and fails below the second."""
FLAKY_SPREAD = 0.3
OUTLIER_FACTOR = 3
OUTLIER_SECONDS = 5
"""A run that is slower by less than this is no outlier, whatever the ratio."""
SMALL_GAIN = 0.05
COSTLY = 1.2
"""A new version is flagged if it gains less than `SMALL_GAIN` and uses this many times the tokens."""

_COMPARED_ARMS: Sequence[tuple[Arm, Arm]] = (
    ("with_skill", "without_skill"),
    ("automatic", "without_skill"),
    ("with_skill", "old_skill"),
)

Cases = Sequence[CaseResult]


def case_results(
    cases: Sequence[Case], runs: Sequence[CaseRun], comparisons: Mapping[str, BlindComparison]
) -> tuple[CaseResult, ...]:
    """Each case with its runs, and its blind comparison if `comparisons` has one under its name."""
    arms = sorted({run.arm for run in runs}, key=get_args(Arm).index)
    by_case: dict[str, list[RunResult]] = {case.name: [] for case in cases}
    for run in sorted(runs, key=lambda run: (arms.index(run.arm), run.number)):
        by_case[run.case.name].append(_run_result(run))
    results = (
        CaseResult(
            id=case.id,
            name=case.name,
            hash=case.hash,
            kind=case.kind,
            prompt=case.prompt,
            history=case.history,
            expected_output=case.expected_output,
            inputs=tuple(map(encodable, case.inputs)),
            assertions=tuple(assertion.text for assertion in case.assertions),
            pass_rates={arm: mean(run.pass_rate for run in by_case[case.name] if run.arm == arm) for arm in arms},
            runs=tuple(by_case[case.name]),
            comparison=comparisons.get(case.name),
        )
        for case in cases
    )
    return tuple(result.model_copy(update={"layer": layer_at_fault(result)}) for result in results)


def _run_result(run: CaseRun) -> RunResult:
    folder, session, work = run.folder, run.session, run.work
    bare = RunResult(id=folder.replace("/", "-"), arm=run.arm, number=run.number, folder=folder, loaded=run.loaded)
    if work is None:
        failure = session.failure
        cause = f"{failure.kind.replace('_', ' ')}: {failure.message}" if failure else "The session did not end."
        return bare.model_copy(update={"error": encodable(cause)})
    usage = session.usage if session.usage and session.usage.input_tokens + session.usage.output_tokens else None
    return bare.model_copy(
        update={
            "pass_rate": pass_rate(run.grades),
            "grades": run.grades,
            "answer": _preview(work.answer),
            "outputs": _outputs(work, folder),
            "changed_inputs": work.collected.changed_inputs,
            "seconds": session.seconds,
            "turns": session.turns or None,
            "input_tokens": usage.input_tokens if usage else None,
            "output_tokens": usage.output_tokens if usage else None,
        }
    )


def _outputs(work: AgentWork, folder: str) -> tuple[OutputFile, ...]:
    saved, outputs = work.saved_names(), []
    for place, name in enumerate(sorted(work.outputs, key=lambda name: (name.count("/"), name))):
        file, left = work.outputs[name], work.collected.outputs[name]
        text = read_text(file, PREVIEW_CHARS + 1) if file and place < _MOST_PREVIEWS else None
        path = f"{folder}/outputs/{saved[name]}" if file else None
        preview = None if text is None else _preview(text)
        outputs.append(OutputFile(name=name, size=left.size, path=path, preview=preview, note=left.note))
    return tuple(outputs)


def _preview(text: str) -> str:
    return text if len(text) <= PREVIEW_CHARS else text[:PREVIEW_CHARS] + "…"


def pass_rate(grades: Sequence[Grade]) -> float | None:
    return mean(grade.passed for grade in grades)


def mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return round(fmean(known), DIGITS) if known else None


def stat(values: Iterable[float | None]) -> Stat:
    known = [value for value in values if value is not None]
    if not known:
        return Stat()
    deviation = round(stdev(known), DIGITS) if len(known) > 1 else 0
    return Stat(mean=mean(known), stddev=deviation, min=min(known), max=max(known))


def headline_cases(cases: Cases) -> list[CaseResult]:
    """The cases behind the main figures: the ordinary ones, or all if none is ordinary."""
    return [case for case in cases if case.kind == "ordinary"] or list(cases)


def summarize(cases: Cases) -> dict[Arm, ArmSummary]:
    return {arm: _summarize_arm(cases, arm) for arm in cases[0].pass_rates}


def summarize_apart(cases: Cases) -> dict[CaseKind, dict[Arm, ArmSummary]]:
    kinds = dict.fromkeys(case.kind for case in cases if case.kind != "ordinary")
    return {kind: summarize([case for case in cases if case.kind == kind]) for kind in kinds}


class ArmDifference(NamedTuple):
    """One arm's pass rate minus another's."""

    size: float | None = None
    """Over the cases that both arms have scored. None where it cannot be trusted."""
    interval: Interval | None = None
    at_worst: float | None = None
    """Over all cases, had every missing score gone against the first arm. None where there is no case to compare."""


def difference(cases: Cases, arm: Arm, other: Arm) -> ArmDifference:
    """Compare two arms. No size is given if either has too few scores, or the missing ones could wipe out a gain."""
    found = compare(*({(question, ""): score for question, score, _ in _scores(cases, each)} for each in (other, arm)))
    if not found.worst_case.groups:
        return ArmDifference()
    size, at_worst = found.gain.mean, found.worst_case.mean
    if found.interval is None or at_worst <= 0 < size or too_many_unscored(cases, (arm, other)):
        return ArmDifference(at_worst=at_worst)
    # The low end says whether a gain is more than chance, so it too must hold in the worst case.
    low, high = found.interval
    return ArmDifference(size, (min(low, paired.interval(found.worst_case.groups)[1]), high), at_worst)


class BlindTally(NamedTuple):
    """How many cases `with_skill` won, lost and tied in the blind comparison, and how many could not be judged."""

    won: int
    lost: int
    tied: int
    unjudged: int


def blind_tally(cases: Cases) -> BlindTally:
    """Negative cases count only where there are no others, since the comparison forces the skill on them."""
    fair = [case for case in cases if case.kind != "negative"] or cases
    winners = [case.comparison.winner for case in fair if case.comparison]
    won, tied, unjudged = map(winners.count, ("with_skill", "tie", None))
    return BlindTally(won, len(winners) - won - tied - unjudged, tied, unjudged)


def too_many_unscored(cases: Cases, arms: Iterable[Arm], client: str = "") -> TooManyUnknown | None:
    """Apply the limit on unknowns to the headline cases of each of these arms, and give the first error."""
    for arm in arms:
        scores = list(_scores(headline_cases(cases), arm))
        causes = {question: cause for question, score, cause in scores if score.value is None}
        if error := too_many_unknown(client, [each[0] for each in scores], causes, f"cases in the {arm} arm"):
            is_switched_off = {f"{cause}." for cause in causes.values()} == {SWITCHED_OFF}
            return TooManyUnknown(error.message, SWITCH_ON) if is_switched_off else error
    return None


def _scores(cases: Cases, arm: Arm) -> Iterator[tuple[Question, Measured, str]]:
    """One arm's score on each case that has assertions for it, and why the first missing grade is missing."""
    for case in cases:
        runs = case.runs_of(arm)
        if case.assertions and runs and all(run.error or run.grades for run in runs):
            # A run with a pass rate may still have unscored assertions, and the bounds must allow for them.
            bounds = [Measured.of([grade.passed for grade in run.grades] or [None]) for run in runs]
            value = Measured.of([run.pass_rate for run in runs]).value
            score = Measured(value, fmean(each.lowest for each in bounds), fmean(each.highest for each in bounds))
            cause = next((cause for run in runs for cause in _failures(run)), "")
            yield Question(case.prompt, case.name), score, cause.rstrip(".")


def _failures(run: RunResult) -> Iterable[str]:
    return [run.error] if run.error else dict.fromkeys(each.evidence for each in run.grades if each.passed is None)


def _summarize_arm(cases: Cases, arm: Arm) -> ArmSummary:
    runs = [run for case in cases for run in case.runs_of(arm)]
    rates = stat(run.pass_rate for run in runs)
    return ArmSummary(
        pass_rate=rates.model_copy(update={"mean": mean(case.pass_rates[arm] for case in cases)}),
        time_seconds=stat(run.seconds for run in runs),
        turns=stat(run.turns for run in runs),
        tokens=stat(run.tokens for run in runs),
        input_tokens=stat(run.input_tokens for run in runs),
        output_tokens=stat(run.output_tokens for run in runs),
        scored=sum(run.pass_rate is not None for run in runs),
        unscored=sum(run.pass_rate is None for run in runs),
        loaded=sum(run.loaded for run in runs),
    )


_LAYERS: Mapping[Layer, tuple[str, str]] = {
    "description": (
        "The skill works when it is asked for, but the agent does not load it by itself",
        "Improve the description with `optimize-description SKILL`.",
    ),
    "procedure": (
        "The work falls short even with the skill loaded",
        "Improve the skill's instructions, or let --revise propose a change.",
    ),
    "task": (
        "Every arm fails, so the task or its checker may be at fault",
        "Read the outputs and the evidence. Check that the task can be done, and that the assertions are right.",
    ),
}


def layer_at_fault(case: CaseResult) -> Layer | None:
    """Whether the description, the skill's instructions or the task itself is why a case fails."""
    rates = [rate for rate in case.pass_rates.values() if rate is not None]
    explicit, automatic = case.pass_rates.get("with_skill"), case.pass_rates.get("automatic")
    if explicit is None or automatic is None or automatic >= WORKS:
        return None
    if case.kind == "negative" and any(run.loaded for run in case.runs_of("automatic")):
        return "description" if (case.pass_rates.get("without_skill") or 0) >= WORKS else None
    if max(rates) < FAILS:
        return "task"
    failed = [run for run in case.runs_of("automatic") if run.pass_rate is not None and run.pass_rate < WORKS]
    return "description" if explicit >= WORKS and not all(run.loaded for run in failed) else "procedure"


def diagnose(cases: Cases) -> tuple[Notice, ...]:
    notices = []
    for layer, (message, next_step) in _LAYERS.items():
        if names := [case.name for case in cases if case.layer == layer and case.kind != "negative"]:
            notices.append(notice(layer, f"{message}, in {len(names)} of {len(cases)} cases.", next_step, names))
    if names := [case.name for case in cases if case.layer == "description" and case.kind == "negative"]:
        message = "The agent loads the skill for a task that is not its own, and the work is worse for it."
        notices.append(notice("description", message, _LAYERS["description"][1], names))
    return tuple(notices)


def _constant(cases: Cases, passed: bool) -> Iterator[str]:
    """The assertions that have this one outcome in every run of every arm."""
    for case in cases:
        for text in dict.fromkeys(case.assertions):
            seen = {(run.arm, grade.passed) for run in case.runs for grade in run.grades if grade.text == text}
            scored = {(arm, outcome) for arm, outcome in seen if outcome is not None}
            # A negative case is there to pass in every arm.
            expected = passed and case.kind == "negative"
            if not expected and scored == {(arm, passed) for arm in case.pass_rates}:
                yield f"{case.name}: {text}"


def _flaky(cases: Cases) -> Iterator[str]:
    for case in cases:
        for arm in case.pass_rates:
            rates = [run.pass_rate for run in case.runs_of(arm) if run.pass_rate is not None]
            if rates and max(rates) - min(rates) >= FLAKY_SPREAD:
                yield f"{case.name}, {arm}: {', '.join(f'{rate:.0%}' for rate in rates)}"


def _outliers(cases: Cases, measure: Callable[[RunResult], float | None], unit: str, margin: float) -> Iterator[str]:
    """The runs that are far above the median of their arm's other runs."""
    for arm in cases[0].pass_rates:
        values = sorted((value, run.id) for case in cases for run in case.runs_of(arm) if (value := measure(run)))
        # Leaving out any value of the upper half, as an outlier is, gives the same median.
        usual = median(value for value, _ in values[:-1]) if len(values) > 2 else None
        for value, name in values:
            if usual and value >= OUTLIER_FACTOR * usual and value - usual >= margin:
                yield f"{name}: {value:,.0f} {unit}, against a usual {usual:,.0f}"


def _adds_nothing(cases: Cases) -> Iterator[str]:
    lift = difference(headline_cases(cases), "with_skill", "without_skill").size
    if lift is not None and lift <= 0:
        yield f"The lift is {100 * lift:+.0f} points."


def _costly_revision(cases: Cases) -> Iterator[str]:
    gain = difference(headline_cases(cases), "with_skill", "old_skill").size
    if gain is not None and gain < SMALL_GAIN:
        summary = summarize(headline_cases(cases))
        new, old = summary["with_skill"].tokens.mean, summary["old_skill"].tokens.mean
        if new and old and new > COSTLY * old:
            yield f"{100 * gain:+.0f} points for {new / old - 1:.0%} more tokens."


def _unscored(cases: Cases) -> Iterator[str]:
    for run in (run for case in cases for run in case.runs):
        yield from (f"{run.id}: {cause}" for cause in _failures(run) if cause != SWITCHED_OFF)


def _unchecked(cases: Cases) -> Iterator[str]:
    grades = ((case, grade) for case in cases for run in case.runs for grade in run.grades)
    yield from dict.fromkeys(f"{case.name}: {grade.text}" for case, grade in grades if grade.evidence == SWITCHED_OFF)


def _undecided(cases: Cases) -> Iterator[str]:
    for arm, other in _COMPARED_ARMS:
        found = difference(headline_cases(cases), arm, other)
        if found.size is None and found.at_worst is not None:
            yield f"{arm} against {other}: it could be as low as {100 * found.at_worst:+.0f} points."


def _not_invoked(cases: Cases) -> Iterator[str]:
    asked = (run for case in cases for run in case.runs if run.arm in ("with_skill", "old_skill"))
    return (run.id for run in asked if not run.error and not run.loaded)


_FLAGS: Sequence[tuple[str, Callable[[Cases], Iterator[str]], str, str]] = (
    (
        "unscored",
        _unscored,
        "A run, checker or grader failed. What it would have scored is left out of the pass rates.",
        "Fix the cause and run the same command again.",
    ),
    ("checkers_off", _unchecked, f"{SWITCHED_OFF} Their assertions are left out of the pass rates.", SWITCH_ON),
    (
        "undecided",
        _undecided,
        "Some differences between arms are not given, because too many scores are missing.",
        "See why they are missing, mend that, and run the same command again.",
    ),
    (
        "not_invoked",
        _not_invoked,
        "In some runs that asked for the skill, nothing shows that it loaded.",
        "Read their transcripts. They are scored all the same, which may lower the lift.",
    ),
    (
        "adds_nothing",
        _adds_nothing,
        "The work is no better with the skill than without it.",
        "Add harder cases, or cut what the model already does.",
    ),
    (
        "costly_revision",
        _costly_revision,
        "This version gains under 5 points on the old one, for over 20% more tokens.",
        "Keep the old version, or make the change shorter.",
    ),
    (
        "always_fails",
        lambda cases: _constant(cases, passed=False),
        "Some assertions fail in every run of every arm.",
        "Check that each is right and can be met.",
    ),
    (
        "always_passes",
        lambda cases: _constant(cases, passed=True),
        "Some assertions pass in every run of every arm, so they say nothing about the skill.",
        "Make them stricter, unless they are there as guards.",
    ),
    (
        "flaky",
        _flaky,
        "Some cases score very differently from run to run.",
        "Look for a vague instruction or assertion, or raise --runs.",
    ),
    (
        "time_outlier",
        lambda cases: _outliers(cases, lambda run: run.seconds, "s", OUTLIER_SECONDS),
        "Some runs took three times as long as is usual in their arm.",
        "Read their transcripts for wasted steps.",
    ),
    (
        "token_outlier",
        lambda cases: _outliers(cases, lambda run: run.tokens, "tokens", 0),
        "Some runs used three times the tokens that are usual in their arm.",
        "Read their transcripts for wasted steps.",
    ),
)


def flags(cases: Cases) -> tuple[Notice, ...]:
    found = ((code, message, next_step, list(find(cases))) for code, find, message, next_step in _FLAGS)
    return tuple(notice(*each) for each in found if each[-1])
