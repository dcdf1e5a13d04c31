import itertools
import random

import pytest

from optimizer.base.errors import InputError
from optimizer.queries.model import Query
from optimizer.queries.split import split_queries


def make(groups, prefix="g", side=None):
    """Queries from each group's count of positives and negatives."""
    return [
        Query(text=f"{prefix}{index} {label} {n}", should_trigger=label, group=f"{prefix}{index}", side=side)
        for index, counts in enumerate(groups)
        for label, count in zip((True, False), counts, strict=True)
        for n in range(count)
    ]


def counts(queries):
    return sum(q.should_trigger for q in queries), sum(not q.should_trigger for q in queries)


def distance(held, total, holdout):
    return sum((part - holdout * whole) ** 2 for part, whole in zip(held, total, strict=True))


def test_the_split_is_the_best_that_trying_every_one_finds():
    rng = random.Random(1)
    refused = 0
    for seed in range(250):
        groups = [
            rng.choice([(1, 0), (0, 1), (rng.randint(1, 6), rng.randint(0, 9))]) for _ in range(rng.randint(1, 7))
        ]
        queries, holdout = make(groups), rng.choice([0.1, 0.4, 0.4, 0.8])
        total = counts(queries)
        choices = (list(itertools.compress(groups, mask)) for mask in itertools.product((0, 1), repeat=len(groups)))
        held = [(sum(p for p, _ in chosen), sum(n for _, n in chosen)) for chosen in choices]
        valid = [(p, n) for p, n in held if 0 < p < total[0] and 0 < n < total[1]]
        if not valid:
            refused += 1
            with pytest.raises(InputError, match="Add at least"):
                split_queries(queries, holdout=holdout, seed=seed)
            continue
        split = split_queries(queries, holdout=holdout, seed=seed)
        assert not {q.group for q in split.train} & {q.group for q in split.held_out}
        assert sorted(q.text for q in split.train + split.held_out) == sorted(q.text for q in queries)
        assert counts(split.held_out) in valid
        assert distance(counts(split.held_out), total, holdout) == min(distance(h, total, holdout) for h in valid)
    assert 20 < refused < 150


def test_the_seed_decides_and_the_order_does_not():
    queries = make([(1, 0), (0, 1)] * 10)
    held = [set(split_queries(queries, seed=seed).held_out) for seed in (1, 2)]
    assert counts(held[0]) == (4, 4)
    assert held[0] != held[1]
    assert set(split_queries(queries[::-1], seed=1).held_out) == held[0]


def test_sides_stay_as_the_set_grows():
    queries = make([(1, 0), (0, 1), (2, 1)] * 3)
    after = split_queries(queries)
    for step in range(5):
        before = after
        previous = {q.key: "train" for q in before.train} | {q.key: "held_out" for q in before.held_out}
        queries = make([(1, 0), (0, 1)] * 3, prefix=f"new{step}-") + queries
        after = split_queries(queries, seed=step, previous=previous)
        assert set(before.train) < set(after.train)
        assert set(before.held_out) < set(after.held_out)
    assert counts(after.held_out) == (10, 8)


def test_a_stated_side_beats_an_earlier_one():
    stated = make([(3, 3)], "a", "held_out")
    split = split_queries(stated + make([(1, 1)]), previous={stated[0].key: "train"})
    assert list(split.held_out) == stated


def test_a_group_that_the_writer_has_partly_seen_is_not_held_out():
    queries = make([(2, 0), (1, 1), (1, 1)])
    split = split_queries(queries, previous={queries[0].key: "held_out", queries[1].key: "train"})
    assert set(queries[:2]) <= set(split.train)


@pytest.mark.parametrize(
    ("queries", "said"),
    [
        (make([(1, 0), (1, 0)]), "no should-not-trigger query. Add at least 2 should-not-trigger queries"),
        (make([(4, 0), (0, 1), (0, 1)]), "4 should-trigger queries are one group.*Add at least 1 should-trigger query"),
        (make([(1, 1), (1, 1)], side="train"), "every should-trigger query in train"),
        (make([(1, 0)], side="train") + make([(0, 1)], side="held_out"), "'g0' has queries in both"),
    ],
)
def test_a_refusal_says_what_to_add(queries, said):
    with pytest.raises(InputError, match=said):
        split_queries(queries)


def test_a_set_too_large_for_the_exact_search():
    split = split_queries(make([(1, 0), (0, 1), (2, 1), (0, 3)] * 500))
    assert counts(split.held_out) == (600, 1000)
    assert not {q.group for q in split.train} & {q.group for q in split.held_out}
