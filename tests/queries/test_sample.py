"""`--sample`, and the order in which queries are run."""

from collections import Counter
from itertools import pairwise

from optimizer.queries.model import Query
from optimizer.queries.sample import round_the_skills, sample_queries

SHARED = [Query(text=f"shared {n}", should_trigger=False, shared=True) for n in range(30)]


def own(name, positives=20, negatives=10):
    labels = [True] * positives + [False] * negatives
    return [Query(text=f"{name} {n} {x}", should_trigger=x, group=f"{x} {n % 5}") for n, x in enumerate(labels)]


def test_a_sample_is_balanced_between_labels_and_spread_over_groups():
    sample = sample_queries([*own("a"), *SHARED], 12)
    assert Counter((q.should_trigger, q.shared) for q in sample) == {
        (True, False): 6,
        (False, False): 3,
        (False, True): 3,
    }
    assert len({query.group for query in sample if query.should_trigger}) == 5


def test_a_label_that_is_short_leaves_its_places_to_the_other():
    assert Counter(query.should_trigger for query in sample_queries(own("a", 20, 1), 8)) == {True: 7, False: 1}


def test_a_larger_sample_holds_a_smaller_one_whatever_the_order_of_the_file():
    queries = [*own("a"), *SHARED]
    samples = [set(sample_queries(queries[:: (-1) ** size], size)) for size in range(2, 62)]
    assert all(small <= large for small, large in pairwise(samples))
    assert [len(each) for each in samples] == [*range(2, 61), 60]


def test_the_seed_changes_the_sample():
    assert sample_queries(own("a"), 6, seed=1) != sample_queries(own("a"), 6, seed=2)


def test_a_new_query_displaces_at_most_one():
    before = set(sample_queries(own("a"), 10))
    added = (Query(text=f"new {n}", should_trigger=True, group=f"True {n % 7}") for n in range(40))
    assert {len(before - set(sample_queries([*own("a"), query], 10))) for query in added} == {0, 1}


def test_every_skill_samples_the_same_shared_negatives():
    first, second = ([q for q in sample_queries([*own(name), *SHARED], 12) if q.shared] for name in "ab")
    assert first == second


def test_queries_go_round_the_skills_and_a_shared_one_comes_once():
    order = round_the_skills([[*own(name), *SHARED] for name in "abc"])
    assert [query.text[0] for query in order[:6]] == list("abcabc")
    assert len(order) == len(set(order)) == 120
