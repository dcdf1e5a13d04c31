import json
from collections import Counter
from pathlib import Path

import pytest

from tests.support.agent import Agent, loads_when
from tests.support.cases import NEGATIVES, POSITIVES, QUERIES, ideal


@pytest.fixture
def skill(make_skill):
    return make_skill(queries=QUERIES)


@pytest.fixture
def measure(cli, skill, agent):
    agent.script = ideal
    return lambda *flags: cli("eval", skill, "--client", agent.spec, "--json", *flags)


def by_query(ran):
    return {row["query"]: row for row in ran.json["results"][0]["queries"]}


def test_scores_count_queries_with_the_trials_beside_them(measure, agent):
    agent.script = loads_when(lambda query, skill: query in (*POSITIVES[:3], NEGATIVES[0]))
    ran = measure()
    result = ran.json["results"][0]
    assert (ran.code, ran.json["kind"], result["client"]["evidence"]) == (0, "eval", "client")
    assert result["confusion"] == {"tp": 3, "fp": 1, "fn": 2, "tn": 4, "unknown": 0}
    assert result["trials"] == {"tp": 9, "fp": 3, "fn": 6, "tn": 12, "unknown": 0}
    assert (result["precision"], result["recall"], result["balanced_accuracy"]) == (0.75, 0.6, 0.7)
    assert ran.json["spend"].items() >= {"trials": 31, "cached": 0, "tokens": None, "usd": None}.items()
    assert json.loads(Path(ran.json["run_dir"], "result.json").read_text()) == ran.json


def test_a_second_run_is_free_until_something_changes(measure, skill, tmp_path, make_skill):
    def paid(*flags):
        return measure("--runs", 1, *flags).json["spend"]["trials"]

    assert [paid(), paid()] == [11, 0]
    assert paid("--description", "Another text.") == paid("--window", 2) == paid("--fresh") == paid("--fresh") == 11
    assert paid("--catalog", make_skill("other", parent=tmp_path / "catalog").parent) == 11
    (skill / "notes.md").write_text("a helper file")
    assert [paid(), paid()] == [11, 0]


def test_reordering_and_relabelling_pay_for_nothing(measure, make_skill):
    measure()
    make_skill(queries={query: not label for query, label in reversed(QUERIES.items())})
    ran = measure()
    assert (ran.json["spend"]["trials"], ran.json["spend"]["cached"], ran.json["results"][0]["recall"]) == (0, 30, 0)


@pytest.mark.parametrize("failure", [1, "not json", {"loaded": "ledger-report"}])
def test_a_failed_trial_is_unknown_and_never_a_correct_negative(measure, agent, failure):
    agent.script = lambda request: failure if request["query"] == NEGATIVES[0] else ideal(request)
    ran = measure()
    assert ran.code == 0
    assert ran.json["results"][0]["confusion"] == {"tp": 5, "fp": 0, "fn": 0, "tn": 4, "unknown": 1}
    row = by_query(ran)[NEGATIVES[0]]
    assert (row["unknown"], row["passed"], row["rate"], len(row["failures"])) == (3, None, None, 1)

    agent.script = ideal
    again = measure()
    assert (again.json["spend"]["trials"], again.json["results"][0]["confusion"]["tn"]) == (4, 5)


def test_a_passing_failure_is_retried(measure, agent):
    seen = Counter()

    def fails_once(request):
        seen[request["query"]] += 1
        return 1 if seen[request["query"]] == 1 else ideal(request)

    agent.script = fails_once
    assert measure("--runs", 1).json["results"][0]["confusion"] == {"tp": 5, "fp": 0, "fn": 0, "tn": 5, "unknown": 0}


def test_over_a_fifth_unknown_exits_3_with_the_rest_kept(measure, agent):
    agent.script = lambda request: 1 if request["query"] in NEGATIVES[:3] else ideal(request)
    ran = measure("--runs", 1)
    assert (ran.code, ran.json["results"][0]["confusion"]["tp"]) == (3, 5)
    assert "3 of 10 queries" in ran.json["error"]["message"]
    assert Path(ran.json["run_dir"], "report.html").exists()


@pytest.mark.parametrize("control_survives", [False, True])
def test_an_outage_stops_the_run_early(measure, agent, control_survives):
    def outage(request):
        return ideal(request) if len(agent.requests) == 1 or (request["control"] and control_survives) else 1

    agent.script = outage
    assert measure("--jobs", 1).code == 3
    assert len({request["query"] for request in agent.trials}) <= 5


def test_a_failed_control_stops_before_any_trial(measure, agent):
    agent.script = lambda request: {"loaded": []}
    ran = measure()
    assert (ran.code, ran.json["kind"], agent.trials) == (3, "error", [])
    assert "control failed" in ran.json["error"]["message"]


def test_one_clients_outage_loses_nothing_of_the_others(measure, tmp_path_factory):
    with Agent(tmp_path_factory.mktemp("broken")) as broken:
        broken.script = lambda request: 1
        ran = measure("--client", broken.spec, "--runs", 1)
        assert ran.code == 3
        assert [(result["recall"], bool(result["error"])) for result in ran.json["results"]] == [
            (1, False),
            (None, True),
        ]

        broken.script = ideal
        again = measure("--client", broken.spec, "--runs", 1)
    assert [each["trials"] for each in again.json["spend"]["clients"].values()] == [0, 11]


def test_the_lean_schedule_stops_at_a_decided_vote_and_gives_no_rate(measure):
    ran = measure("--schedule", "lean")
    assert ran.json["spend"]["trials"] == 21
    assert {(row["passed"], row["rate"]) for row in by_query(ran).values()} == {(True, None)}


def test_gates(measure, agent):
    agent.script = loads_when(lambda query, skill: query in POSITIVES[:4])
    flags = [("--min-recall", 0.8), ("--min-recall", 0.81), ("--min-precision", 1)]
    assert [measure("--runs", 1, *gate).code for gate in flags] == [0, 1, 0]


def test_a_precision_with_no_value_does_not_pass_its_gate(measure, agent):
    agent.script = loads_when(lambda query, skill: False)
    assert measure("--runs", 1, "--min-precision", 0.5).code == 1


def test_a_neighbour_that_loads_first_does_not_hide_the_skill(measure, agent, make_skill, tmp_path):
    catalog = make_skill("bootstrap", parent=tmp_path / "catalog").parent
    agent.script = lambda request: {"loaded": ["bootstrap", *ideal(request)["loaded"]]}
    rows = by_query(measure("--runs", 1, "--catalog", catalog))
    assert all(row["passed"] for row in rows.values())
    assert rows[NEGATIVES[0]]["instead"] == ["loaded bootstrap"]
