import itertools
import random

import pytest
from scipy.stats import binomtest

from optimizer.scoring.confusion import Confusion, Vote, decided_vote, vote
from optimizer.scoring.intervals import intervals, wilson


def test_a_ratio_with_no_denominator_is_none():
    silent = Confusion(fn=3, tn=3)
    assert (silent.precision, silent.recall, silent.f1, silent.balanced_accuracy) == (None, 0, 0, 0.5)
    assert Confusion(tn=2).balanced_accuracy is None


def test_an_unknown_query_is_in_no_cell():
    votes = [Vote("a", False, None), Vote("b", True, True), Vote("c", False, True)]
    assert Confusion.of(votes) == Confusion(tp=1, fp=1, unknown=1)


@pytest.mark.parametrize(("runs", "threshold"), list(itertools.product([1, 2, 3, 4, 5], [0.2, 0.5, 1])))
def test_a_decided_vote_is_the_vote_of_all_the_runs(runs, threshold):
    for outcomes in itertools.product([1, 0], repeat=runs):
        final = vote(sum(outcomes), runs - sum(outcomes), threshold)
        early = [decided_vote(sum(outcomes[:n]), n - sum(outcomes[:n]), runs, threshold) for n in range(runs + 1)]
        assert set(early) == {None, final}


@pytest.mark.parametrize(("right", "size"), [(0, 5), (3, 10), (8, 8)])
def test_wilson_agrees_with_scipy(right, size):
    assert wilson(right / size, size) == pytest.approx(tuple(binomtest(right, size).proportion_ci(method="wilson")))


def test_paraphrases_do_not_narrow_an_interval():
    distinct = [Vote(str(group), True, True) for group in range(4)]
    assert intervals(distinct * 5).recall == pytest.approx(intervals(distinct).recall)


def test_intervals_cover_the_truth_when_groups_fail_together():
    chance, covered = random.Random(0), {"recall": 0, "balanced_accuracy": 0}
    for _ in range(400):
        votes = []
        for group in range(12):
            label = group % 2 == 0
            votes += [Vote(str(group), label, label == (chance.random() < 0.75))] * chance.randint(1, 4)
        for name in covered:
            low, high = getattr(intervals(votes), name)
            covered[name] += low <= 0.75 <= high
    assert min(covered.values()) >= 0.92 * 400
