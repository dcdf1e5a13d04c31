"""What the figures say: the layer at fault, and what should make a reader doubt them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import median

from optimizer.base.documents import Notice, notice
from optimizer.jobs.quality.results import CaseResult, Layer, RunResult
from optimizer.jobs.quality.summary import difference, headline_cases, summarize

WORKS = 0.8
FAILS = 0.5
FLAKY_SPREAD = 0.3
OUTLIER_FACTOR = 3
OUTLIER_SECONDS = 5
"""A run that is slower by less than this is no outlier, whatever the ratio."""
SMALL_GAIN = 0.05
COSTLY = 1.2

Cases = Sequence[CaseResult]

_LAYERS: Mapping[Layer, tuple[str, str]] = {
    "description": (
        "The skill works when it is asked for, but the agent does not load it by itself",
        "Improve the description with `optimize-description SKILL`.",
    ),
    "procedure": (
        "The work falls short even with the skill loaded",
        "Mend the skill's instructions, or let --revise propose a change.",
    ),
    "task": (
        "Every arm fails, so the task or its checker may be at fault",
        "Read the outputs and the evidence. Check that the task can be done, and that the assertions are right.",
    ),
}


def layer_at_fault(case: CaseResult) -> Layer | None:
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
    """Against the median of the arm's other runs."""
    for arm in cases[0].pass_rates:
        values = sorted((value, run.id) for case in cases for run in case.runs_of(arm) if (value := measure(run)))
        # Leaving out any value of the upper half, as an outlier is, gives the same median.
        usual = median(value for value, _ in values[:-1]) if len(values) > 2 else None
        for value, name in values:
            if usual and value >= OUTLIER_FACTOR * usual and value - usual >= margin:
                yield f"{name}: {value:,.0f} {unit}, against a usual {usual:,.0f}"


def _adds_nothing(cases: Cases) -> Iterator[str]:
    lift, _ = difference(headline_cases(cases), "with_skill", "without_skill")
    if lift is not None and lift <= 0:
        yield f"The lift is {100 * lift:+.0f} points."


def _costly_revision(cases: Cases) -> Iterator[str]:
    gain, _ = difference(headline_cases(cases), "with_skill", "old_skill")
    if gain is not None and gain < SMALL_GAIN:
        summary = summarize(headline_cases(cases))
        new, old = summary["with_skill"].tokens.mean, summary["old_skill"].tokens.mean
        if new and old and new > COSTLY * old:
            yield f"{100 * gain:+.0f} points for {new / old - 1:.0%} more tokens."


def _unscored(cases: Cases) -> Iterator[str]:
    for run in (run for case in cases for run in case.runs):
        causes = [run.error] if run.error else [grade.evidence for grade in run.grades if grade.passed is None]
        yield from (f"{run.id}: {cause}" for cause in dict.fromkeys(causes))


def _not_invoked(cases: Cases) -> Iterator[str]:
    asked = (run for case in cases for run in case.runs if run.arm in ("with_skill", "old_skill"))
    return (run.id for run in asked if not run.error and not run.loaded)


_FLAGS: Sequence[tuple[str, Callable[[Cases], Iterator[str]], str, str]] = (
    (
        "unscored",
        _unscored,
        "A run, checker or grader failed. What it would have scored is in no figure.",
        "Mend the cause and run the same command again: finished runs are not paid for twice.",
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
        "Keep the old version, or make the change leaner.",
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
