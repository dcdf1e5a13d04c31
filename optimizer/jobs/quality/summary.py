"""The benchmark's figures, from graded runs. Pure functions."""

from collections.abc import Iterable, Sequence
from math import sqrt
from statistics import NormalDist, fmean, stdev

from optimizer.jobs.quality.results import Arm, ArmSummary, CaseResult, Grade, Stat
from optimizer.queries.model import CaseKind
from optimizer.scoring.intervals import Interval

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
