"""The rule that keeps the gate from crying wolf."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

T = TypeVar("T")

RERUNS = 2
FEWEST_RERUN_TRIALS = 3
RERUN_REPEATS = 1_000_000
"""Apart from the repeat numbers of any other job, so that a re-run is never an old trial."""

Finding = Literal["regressions", "flaky", "unknown"]


@dataclass(frozen=True)
class Rerun(Generic[T]):
    finding: Finding
    results: list[T]


def rerun_suspects(
    count: int, measure: Callable[[Sequence[int], int], Sequence[T]], passes: Callable[[int, T], bool | None]
) -> list[Rerun[T]]:
    """A suspect is a regression only if it fails each of `RERUNS` fresh votes too. One pass makes it flaky.

    `measure(suspects, round)` gives a fresh result for each of those suspects, which are numbered from 0.
    """
    results: list[list[T]] = [[] for _ in range(count)]
    findings: list[Finding] = ["regressions"] * count
    for number in range(1, RERUNS + 1):
        suspects = [index for index in range(count) if findings[index] == "regressions"]
        for index, result in zip(suspects, measure(suspects, number) if suspects else (), strict=True):
            results[index].append(result)
            if (passed := passes(index, result)) is not False:
                findings[index] = "flaky" if passed else "unknown"
    return [Rerun(finding, found) for finding, found in zip(findings, results, strict=True)]
