"""From graded runs to the records of a result."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from math import sqrt
from pathlib import PurePosixPath
from statistics import NormalDist, fmean, median, stdev

from optimizer.base.documents import Notice, notice
from optimizer.base.text import encodable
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
    case_folder,
)
from optimizer.queries.model import Case, CaseKind
from optimizer.scoring.intervals import Interval
from optimizer.skills.model import SKILL_FILE

PREVIEW_CHARS = 4000
_MOST_PREVIEWS = 8


def run_folder(run: CaseRun) -> str:
    return f"{case_folder(run.case.name)}/{run.arm}/run-{run.number}"


def saved_names(work: AgentWork) -> dict[str, str]:
    """Each output's path under outputs/. No client may find a SKILL.md there."""
    saved = {}
    for name in work.outputs:
        saved[name] = name
        if PurePosixPath(name).name.lower() == SKILL_FILE.lower():
            saved[name] = free_name(f"{name}.txt", work)
    return saved


def free_name(name: str, work: AgentWork) -> str:
    """This path, or one like it, that no output has."""
    taken = {
        path.as_posix().lower() for out in work.outputs for path in (PurePosixPath(out), *PurePosixPath(out).parents)
    }
    path = PurePosixPath(name)
    while path.as_posix().lower() in taken:
        path = path.with_name(f"_{path.name}")
    return path.as_posix()


def tally(
    cases: Sequence[Case], runs: Sequence[CaseRun], comparisons: Mapping[str, BlindComparison]
) -> tuple[CaseResult, ...]:
    arms = list(dict.fromkeys(run.arm for run in runs))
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
    folder, session, work = run_folder(run), run.session, run.work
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
    saved, outputs = saved_names(work), []
    for place, name in enumerate(sorted(work.outputs, key=lambda name: (name.count("/"), name))):
        file, left = work.outputs[name], work.collected.outputs[name]
        text = read_text(file, PREVIEW_CHARS + 1) if file and place < _MOST_PREVIEWS else None
        path = f"{folder}/outputs/{saved[name]}" if file else None
        preview = None if text is None else _preview(text)
        outputs.append(OutputFile(name=name, size=left.size, path=path, preview=preview, note=left.note))
    return tuple(outputs)


def _preview(text: str) -> str:
    return text if len(text) <= PREVIEW_CHARS else text[:PREVIEW_CHARS] + "…"


_Z = NormalDist().inv_cdf(0.975)
_PLACES = 10
"""Rounding here hides only the noise of floating point, so that equal rates compare as equal."""


def pass_rate(grades: Sequence[Grade]) -> float | None:
    return mean(grade.passed for grade in grades)


def mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return round(fmean(known), _PLACES) if known else None


def stat(values: Iterable[float | None]) -> Stat:
    known = [value for value in values if value is not None]
    if not known:
        return Stat()
    deviation = round(stdev(known), _PLACES) if len(known) > 1 else 0
    return Stat(mean=mean(known), stddev=deviation, min=min(known), max=max(known))


def headline_cases(cases: Sequence[CaseResult]) -> list[CaseResult]:
    return [case for case in cases if case.kind == "ordinary"] or list(cases)


def summarize(cases: Sequence[CaseResult]) -> dict[Arm, ArmSummary]:
    return {arm: _summarize_arm(cases, arm) for arm in cases[0].pass_rates}


def summarize_apart(cases: Sequence[CaseResult]) -> dict[CaseKind, dict[Arm, ArmSummary]]:
    kinds = dict.fromkeys(case.kind for case in cases if case.kind != "ordinary")
    return {kind: summarize([case for case in cases if case.kind == kind]) for kind in kinds}


def difference(cases: Sequence[CaseResult], arm: Arm, other: Arm) -> tuple[float | None, Interval | None]:
    """One arm's pass rate less another's, over the cases that both have scored, with its 95% interval."""
    pairs = ((case.pass_rates.get(arm), case.pass_rates.get(other)) for case in cases)
    differences = [ours - theirs for ours, theirs in pairs if ours is not None and theirs is not None]
    return mean(differences), paired_interval(differences) if differences else None


def paired_interval(differences: Sequence[float]) -> Interval:
    """Bonett and Price's rule: add one case that is won outright, and one that is lost.

    A few cases often agree exactly, and a t interval would then have no width.
    """
    padded = [*differences, 1, -1]
    centre, found = fmean(padded), round(fmean(differences), _PLACES)
    half = _Z * sqrt((fmean(value**2 for value in padded) - centre**2) / len(padded))
    return max(min(centre - half, found), -1), min(max(centre + half, found), 1)


def _summarize_arm(cases: Sequence[CaseResult], arm: Arm) -> ArmSummary:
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
