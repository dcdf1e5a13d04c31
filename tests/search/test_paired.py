import itertools
import random

import pytest

from optimizer.scoring.paired import GroupChange, by_group, groups_to_settle, interval, p_value


def groups(*changes):
    return by_group(GroupChange(str(number), 1, change) for number, change in enumerate(changes))


@pytest.mark.parametrize(
    ("changes", "expected"), [((1,) * 5, 1 / 32), ((1, 1, 1, 1, 0, 0), 1 / 16), ((1, 1, 1, -1), 5 / 16), ((0, 0), 1)]
)
def test_equal_changes_give_the_sign_test(changes, expected):
    assert p_value(groups(*changes)) == expected


def test_unequal_changes_match_every_way_of_flipping_their_signs():
    rng = random.Random(0)
    for _ in range(20):
        thirds = [3, *(rng.randint(-3, 3) for _ in range(7))]
        sums = [sum(signs) for signs in itertools.product(*((third, -third) for third in thirds))]
        expected = sum(total >= sum(thirds) for total in sums) / len(sums)
        assert p_value(groups(*(third / 3 for third in thirds))) == pytest.approx(expected)


def test_a_large_set_gets_the_normal_tail():
    assert p_value(groups(*[1] * 220, *[-1] * 180)) == pytest.approx(0.0228, abs=0.001)


def test_paraphrases_count_once():
    assert p_value(by_group(GroupChange("one", 1, 1) for _ in range(10))) == 0.5


def test_a_few_ties_do_not_read_as_certainty():
    (_, few, _), (_, many, _) = interval(groups(*[0] * 8)), interval(groups(*[0] * 80))
    assert few < -0.25 < -0.05 < many < 0


def test_a_clearer_lead_needs_fewer_new_queries():
    assert groups_to_settle(groups(1, 1, 1, 0)) < groups_to_settle(groups(1, 0, 0, 0))
    assert groups_to_settle(groups(1, -1, 0, 0)) is None
