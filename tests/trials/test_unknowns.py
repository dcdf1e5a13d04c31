"""Trials with no known outcome must never add up to a pass."""

from collections import Counter

import pytest

from tests.support.agent import loads_when
from tests.support.topics import covering, on_topic, query, rows

YES, NO = [f"plant{number}" for number in range(5)], [f"stone{number}" for number in range(15)]


@pytest.fixture
def measure(cli, agent, make_skill):
    """Run `eval` on an agent that is right, except that it crashes wherever `crashes(query)` says."""
    skill = make_skill(description=covering(*YES), queries=rows(YES, NO))
    right = loads_when(lambda text, skill: on_topic(text, skill["description"]))

    def run(crashes, *flags):
        agent.script = lambda request: 1 if crashes(request["query"]) else right(request)
        return cli("eval", skill, "--client", agent.spec, "--jobs", 1, "--json", *flags)

    return run


def test_the_limit_on_unknowns_holds_for_each_label(measure):
    ran = measure(lambda text: text in map(query, YES[1:]), "--min-recall", 0.95)
    assert (ran.code, ran.json["gates"][0]["passed"]) == (3, False)
    assert "4 of the 5 that should load" in ran.err


@pytest.mark.parametrize(("minimum", "code"), [(0.95, 3), (0.8, 0)])
def test_a_gate_passes_only_if_it_would_with_every_unknown_query_wrong(measure, minimum, code):
    ran = measure(lambda text: text == query(YES[0]), "--min-recall", minimum)
    [gate] = ran.json["gates"]
    assert (ran.code, gate["value"], gate["at_worst"], gate["passed"]) == (code, 1, 0.8, code == 0)


@pytest.mark.parametrize(("answered", "passed"), [(1, None), (2, True)])
def test_a_vote_needs_a_majority_of_the_planned_runs(measure, answered, passed):
    asked = Counter()

    def crashes(text):
        asked[text] += 1
        return text == query(YES[0]) and asked[text] > answered

    first = measure(crashes).json["results"][0]["queries"][0]
    assert (first["triggered"], first["unknown"], first["passed"]) == (answered, 3 - answered, passed)
