"""Divide a trigger set into train and held-out queries."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from optimizer.base.digest import digest
from optimizer.base.errors import InputError
from optimizer.base.text import count
from optimizer.queries.model import LABEL_NAMES, Query, Side

# The exact search keeps one bit for each group and each pair of label counts: at most 32 MB, or about 1,000 queries.
_MAX_SEARCH_BITS = 2**28

_Counts = tuple[int, int]
"""Queries that should trigger, and queries that should not."""


@dataclass(frozen=True)
class Split:
    """The train and held-out queries, each in the order that they have in the trigger set."""

    train: tuple[Query, ...]
    held_out: tuple[Query, ...]

    @property
    def sides(self) -> dict[str, Side]:
        """Each query's side, by its key."""
        train: dict[str, Side] = {query.key: "train" for query in self.train}
        return train | {query.key: "held_out" for query in self.held_out}


@dataclass
class _Group:
    members: list[Query]
    counts: _Counts
    side: Side | None
    rank: str


def split_queries(
    queries: Sequence[Query], *, holdout: float = 0.4, seed: int = 0, previous: Mapping[str, Side] | None = None
) -> Split:
    """Hold out as near `holdout` of each label as whole groups allow, with both labels on both sides.

    A side that the file states comes first, then the side in `previous`, which is by `Query.key`. The result does not
    depend on the order of the queries. Raises `InputError`, saying what to add, where there is no such split.
    """
    members: dict[str, list[Query]] = {}
    for query in queries:
        members.setdefault(query.group or query.key, []).append(query)
    groups = [
        _Group(found, _count(found), _fixed_side(found, previous or {}), digest(seed, min(q.key for q in found)))
        for found in members.values()
    ]
    _require_enough(groups)
    _give_train_a_real_request(groups)
    free = sorted((group for group in groups if group.side is None), key=lambda group: group.rank)
    _place_by_search(_place_surplus(free, holdout), groups, holdout, random.Random(seed))
    held_out = {query.key for group in groups if group.side == "held_out" for query in group.members}
    return Split(
        train=tuple(query for query in queries if query.key not in held_out),
        held_out=tuple(query for query in queries if query.key in held_out),
    )


def extend_split(split: Split, new: Sequence[Query], *, holdout: float, seed: int) -> Split:
    """Add queries to a split. Each kind is divided by itself, and one with too few groups for that goes to train."""
    kinds: dict[tuple[bool, str | None], list[Query]] = {}
    for query in new:
        kinds.setdefault((query.should_trigger, query.expected_skill), []).append(query)
    for queries in kinds.values():
        # A split balances two labels, so the new queries take one and those that are already placed the other.
        parts = (False, split.train + split.held_out), (True, queries)
        labelled = [query.model_copy(update={"should_trigger": label}) for label, part in parts for query in part]
        try:
            sides = split_queries(labelled, holdout=holdout, seed=seed, previous=split.sides).sides
        except InputError:
            sides = {}
        held_out = tuple(query for query in queries if sides.get(query.key) == "held_out")
        split = Split((*split.train, *(query for query in queries if query not in held_out)), split.held_out + held_out)
    return split


def _count(queries: Sequence[Query]) -> _Counts:
    positives = sum(query.should_trigger for query in queries)
    return positives, len(queries) - positives


def _total(groups: Sequence[_Group]) -> _Counts:
    return sum(group.counts[0] for group in groups), sum(group.counts[1] for group in groups)


def _fixed_side(members: Sequence[Query], previous: Mapping[str, Side]) -> Side | None:
    stated = {query.side for query in members if query.side}
    if len(stated) > 1:
        raise InputError(
            f"The group {members[0].group!r} has queries in both train and held-out, which would leak answers.",
            "Give all its queries the same `split`, or divide the group.",
        )
    sides = stated or {previous[query.key] for query in members if query.key in previous}
    # Where two earlier groups have become one, the writer has seen part of it, so it cannot be held out.
    return "train" if "train" in sides else next(iter(sides), None)


def _require_enough(groups: Sequence[_Group]) -> None:
    problems, additions = [], []
    for index, label in enumerate((LABEL_NAMES[True], LABEL_NAMES[False])):
        holding = [group for group in groups if group.counts[index]]
        taken = {group.side for group in holding if group.side}
        missing = 2 - len(taken) - sum(group.side is None for group in holding)
        if missing <= 0:
            continue
        if not holding:
            problems.append(f"it has no {label} query")
        elif taken:
            side = taken.pop().replace("_", "-")
            problems.append(f"the file or an earlier run puts every {label} query in {side}")
        elif holding[0].counts[index] == 1:
            problems.append(f"it has only one {label} query")
        else:
            problems.append(f"its {holding[0].counts[index]} {label} queries are one group of paraphrases")
        additions.append(count(missing, f"{label} query", f"{label} queries"))
    if problems:
        raise InputError(
            f"The trigger set cannot give both labels to both train and held-out: {', and '.join(problems)}.",
            f"Add at least {' and '.join(additions)}, worded unlike the others or with a new `group`. "
            "Ten of each label make a useful set.",
        )


def _give_train_a_real_request(groups: Sequence[_Group]) -> None:
    """A writer learns only from train, so real requests that should trigger are not all held out, where it can be."""
    real = [group for group in groups if any(query.real and query.should_trigger for query in group.members)]
    free = [group for group in real if group.side is None and not group.counts[1]]
    can_hold_out = sum(group.side != "train" for group in groups if group.counts[0])
    if free and can_hold_out > 1 and all(group.side != "train" for group in real):
        min(free, key=lambda group: group.rank).side = "train"


def _place_surplus(free: list[_Group], holdout: float) -> list[_Group]:
    """Place the largest groups one by one until the rest are few enough for the exact search. Returns the rest."""
    by_size = sorted(free, key=lambda group: sum(group.counts))
    # Two groups of each label stay, so that the search can always give each side both labels.
    spare = {group.rank for index in (0, 1) for group in [g for g in by_size if g.counts[index]][:2]}
    left, (positives, negatives) = len(free), _total(free)
    owed = (0.0, 0.0)
    for group in reversed(by_size):
        if left * (positives + 1) * (negatives + 8) <= _MAX_SEARCH_BITS:
            break
        if group.rank in spare:
            continue
        p, n = group.counts
        kept = (owed[0] + holdout * p, owed[1] + holdout * n)
        paid = (kept[0] - p, kept[1] - n)
        owed = min(kept, paid, key=lambda debt: debt[0] ** 2 + debt[1] ** 2)
        group.side = "train" if owed == kept else "held_out"
        left, positives, negatives = left - 1, positives - p, negatives - n
    return [group for group in free if group.side is None]


def _place_by_search(free: Sequence[_Group], groups: Sequence[_Group], holdout: float, rng: random.Random) -> None:
    """Choose the groups to hold out, by an exact search for the best number of queries of each label.

    This is subset-sum in two dimensions. Bit `p * width + n` says that some groups hold p positives and n negatives.
    """
    positives, negatives = _total(free)
    row_bytes = negatives // 8 + 1
    width = row_bytes * 8
    steps = [group.counts[0] * width + group.counts[1] for group in free]
    reachable = [1]
    for step in steps:
        reachable.append(reachable[-1] | reachable[-1] << step)
    table = reachable.pop().to_bytes((positives + 1) * row_bytes, "little")
    rows = [int.from_bytes(table[start : start + row_bytes], "little") for start in range(0, len(table), row_bytes)]
    p, n = _best_counts(rows, _total([group for group in groups if group.side == "held_out"]), _total(groups), holdout)
    cell = p * width + n
    for group, step in zip(reversed(free), reversed(steps), strict=True):
        earlier = reachable.pop()
        can_take = cell >= step and earlier >> (cell - step) & 1
        can_leave = earlier >> cell & 1
        if can_take and (not can_leave or rng.random() < holdout):
            group.side = "held_out"
            cell -= step
        else:
            group.side = "train"


def _best_counts(rows: Sequence[int], held: _Counts, total: _Counts, holdout: float) -> _Counts:
    """The reachable counts to add to `held` that come nearest the target and leave each side both labels."""
    target = (holdout * total[0] - held[0], holdout * total[1] - held[1])
    allowed = ((1 << (total[1] - held[1])) - 1) & ~int(held[1] == 0)
    pivot = max(0, int(target[1]) + 1)
    options = []
    for p, row in enumerate(rows):
        if not 0 < held[0] + p < total[0]:
            continue
        below, above = row & allowed & ((1 << pivot) - 1), (row & allowed) >> pivot
        if below:
            options.append((p, below.bit_length() - 1))
        if above:
            options.append((p, pivot + (above & -above).bit_length() - 1))
    if not options:
        raise InputError(
            "The trigger set cannot give both labels to both train and held-out, as its groups mix the labels.",
            "Add at least one query of each label, worded unlike the others or with a new `group`.",
        )
    return min(options, key=lambda counts: (counts[0] - target[0]) ** 2 + (counts[1] - target[1]) ** 2)
