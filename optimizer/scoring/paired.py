"""Whether one text does better than another on the same queries, by how much, and what would settle it.

Repeats and paraphrases are not independent, so everything here works on groups.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

ALPHA = 0.05
_Z_INTERVAL = 1.96
_Z_PASS_WITH_POWER = 1.645 + 0.842  # one-sided 5%, passed four times in five
_MOST_EXACT_GROUPS = 100
_STEPS = 60


class GroupChange(NamedTuple):
    """`weight` is the part of the whole score at stake, and `change` the part won or, if negative, lost."""

    group: str
    weight: float
    change: float


def by_group(pairs: Iterable[GroupChange]) -> list[GroupChange]:
    """One pair for each group, scaled so that the weights add up to 1."""
    sums: dict[str, tuple[float, float]] = {}
    for pair in pairs:
        weight, change = sums.get(pair.group, (0.0, 0.0))
        sums[pair.group] = (weight + pair.weight, change + pair.change)
    total = sum(weight for weight, _ in sums.values())
    return [GroupChange(group, weight / total, round(change / total, 12)) for group, (weight, change) in sums.items()]


def p_value(groups: Sequence[GroupChange]) -> float:
    """The one-sided sign-flip test: how often a gain this large arises if each group could as well go the other way.

    It is exact up to 100 groups that differ. With equal changes it is the sign test.
    """
    changes = [group.change for group in groups if group.change]
    if not changes:
        return 1.0
    if len(changes) > _MOST_EXACT_GROUPS:
        return math.erfc(_z(changes) / math.sqrt(2)) / 2
    # Rounding to whole steps bounds the table. It treats both signs alike, so the test keeps its level.
    largest = max(map(abs, changes))
    steps = [round(change / largest * _STEPS) for change in changes]
    ways = Counter({0: 1})
    for step in steps:
        ways.update({total + abs(step): count for total, count in ways.items()})
    won = sum(step for step in steps if step > 0)
    return sum(count for total, count in ways.items() if total >= won) / ways.total()


def interval(groups: Sequence[GroupChange]) -> tuple[float, float, float]:
    """The centre and the ends of a 95% interval for the gain on queries like these.

    One imagined group won and one lost are added, so that a few groups that all agree do not read as certainty.
    """
    share = 1 / len(groups)
    padded = [*groups, GroupChange("", share, share), GroupChange("", share, -share)]
    weight = 1 + 2 * share
    centre = sum(group.change for group in padded) / weight
    error = math.hypot(*(group.change - centre * group.weight for group in padded)) / weight
    return centre, max(-1.0, centre - _Z_INTERVAL * error), min(1.0, centre + _Z_INTERVAL * error)


def groups_to_settle(groups: Sequence[GroupChange]) -> int | None:
    """How many new groups would pass the test four times in five, if they went as these did. None with no gain."""
    changes = [group.change for group in groups if group.change]
    if sum(changes) <= 0:
        return None
    return math.ceil(len(groups) * (_Z_PASS_WITH_POWER / _z(changes)) ** 2)


def _z(changes: Sequence[float]) -> float:
    return sum(changes) / math.hypot(*changes)
