"""Each diagnosis, with a scripted case that raises it and a near case that does not."""

from collections import Counter

import pytest

from optimizer.clients.events import Load
from optimizer.clients.protocol import ClientInfo
from optimizer.queries.model import Query
from optimizer.skills.read import load_skill
from optimizer.trials.diagnosis import diagnose
from optimizer.trials.session import Session
from optimizer.trials.setup import Setup
from optimizer.trials.triggers import QueryResult
from tests.support.agent import loads_when
from tests.support.cases import NEGATIVES, POSITIVES, QUERIES, ideal

NEAR_MISSES = [f"build a report on {topic}" for topic in ("churn", "bugs", "uptime", "hiring", "ads")]
FAR_OFF = [*NEGATIVES[:4], "paint the fence"]


@pytest.fixture
def codes(cli, make_skill, agent):
    def run(script, queries=QUERIES, *flags):
        agent.script = script
        ran = cli("eval", make_skill(queries=queries), "--client", agent.spec, "--json", "--fresh", "--runs", 1, *flags)
        assert all(notice["evidence"] and notice["next_step"] for notice in ran.json["diagnosis"])
        return {notice["code"] for notice in ran.json["diagnosis"]} - {"set_too_easy"}

    return run


def test_too_narrow_and_too_broad(codes):
    assert codes(loads_when(lambda query, skill: query in POSITIVES[1:])) == {"too_narrow"}
    assert codes(loads_when(lambda query, skill: query in (*POSITIVES, NEGATIVES[0]))) == {"too_broad"}
    assert codes(ideal) == set()


def test_a_neighbour_takes_a_query_only_where_the_skill_then_stays_out(codes, make_skill, tmp_path):
    catalog = ("--catalog", make_skill("audit", parent=tmp_path / "catalog").parent)
    takes = loads_when(
        lambda query, skill: query in POSITIVES and (skill["name"] == "audit") == (query == POSITIVES[0])
    )
    assert codes(takes, QUERIES, *catalog) == {"neighbour_takes_query"}
    assert codes(loads_when(lambda query, skill: query in POSITIVES), QUERIES, *catalog) == set()


def test_a_file_that_the_trial_folder_lacks(codes, tmp_path):
    queries = QUERIES | {"total up books/march.csv for me": True}
    assert codes(ideal, queries) == {"missing_file"}
    (tmp_path / "files").mkdir()
    (tmp_path / "files/march.csv").write_text("a,b\n")
    assert codes(ideal, queries, "--fixtures", tmp_path / "files") == {"too_narrow"}
    assert codes(ideal, QUERIES | {"total up the books and save as march.csv": True}) == {"too_narrow"}


def test_a_query_of_thousands_of_file_names_gets_a_short_diagnosis(cli, make_skill, agent):
    agent.script, huge = ideal, "look at " + " ".join(f"{number}.py" for number in range(6000))
    ran = cli("eval", make_skill(queries=QUERIES | {huge: True}), "--client", agent.spec, "--json", "--runs", 1)
    assert ran.json["diagnosis"][0]["evidence"] == [f"{huge} (needs 0.py, 1.py, 2.py, 3.py, 4.py)"]


def test_a_miss_that_the_description_plainly_covers_is_done_unaided(codes):
    never = loads_when(lambda query, skill: query in POSITIVES)
    assert codes(never, QUERIES | {"build the ledger report": True}) == {"done_unaided"}
    assert codes(never, QUERIES | {"tally the books for the auditor": True}) == {"too_narrow"}


def test_done_unaided_takes_a_miss_under_every_wording(make_skill):
    skill, query = load_skill(make_skill()), Query(text="tally the books", should_trigger=True)
    client = ClientInfo(name="scripted", model=None, version=None, evidence="client")
    missed = QueryResult.of(query, [Session(watched=True)], skill.name, 0.5)
    loaded = QueryResult.of(query, [Session(loads=(Load(skill.name, "skill_tool"),))], skill.name, 0.5)
    assert diagnose(skill, Setup(), client, [query], [missed], [[missed], [missed]])[0].code == "done_unaided"
    assert diagnose(skill, Setup(), client, [query], [missed], [[missed], [loaded]])[0].code == "too_narrow"


@pytest.mark.parametrize(("unsteady", "expected"), [(2, {"flaky"}), (1, set())])
def test_flaky(codes, unsteady, expected):
    seen = Counter()

    def decide(query, skill):
        seen[query] += 1
        return query in POSITIVES and not (query in POSITIVES[:unsteady] and seen[query] == 1)

    assert codes(loads_when(decide), QUERIES, "--runs", 3, "--jobs", 1) == expected


def test_a_set_that_is_too_small(codes):
    assert codes(ideal, dict(list(QUERIES.items())[1:])) == {"set_too_small"}


@pytest.mark.parametrize(("negatives", "expected"), [(FAR_OFF, ["set_too_easy"]), (NEAR_MISSES, [])])
def test_a_set_that_is_too_easy(cli, make_skill, agent, negatives, expected):
    agent.script = ideal
    queries = dict.fromkeys([*POSITIVES[:4], "build the ledger report"], True) | dict.fromkeys(negatives, False)
    ran = cli("eval", make_skill(queries=queries), "--client", agent.spec, "--json", "--runs", 1)
    assert [notice["code"] for notice in ran.json["diagnosis"]] == expected
