from pathlib import Path

import pytest

from tests.support.agent import Agent, loads_when
from tests.support.cases import NEGATIVES, POSITIVES, QUERIES
from tests.support.quality import contains, with_cases, worker


@pytest.fixture
def skill(make_skill):
    return make_skill(queries=QUERIES)


@pytest.fixture
def measure(cli, skill, agent):
    usage = {"input_tokens": 7, "output_tokens": 3}
    agent.script = loads_when(
        lambda query, each: query in POSITIVES[2 * ("Narrow" in each["description"]) :], usage=usage
    )
    return lambda *flags: cli("eval", skill, "--client", agent.spec, "--runs", 1, "--json", *flags).json


def test_each_change_is_marked_at_its_run(cli, skill, measure, make_skill, tmp_path):
    measure()
    make_skill(description="Narrow.")
    measure()
    make_skill(description="Narrow.", body="Other steps.")
    measure("--catalog", make_skill("other", parent=tmp_path / "catalog").parent)
    ran = cli("history", skill, "--json")
    [series] = ran.json["series"]
    assert [(point["recall"], point["tokens"], point["changes"]) for point in series["points"]] == [
        (1, 110, []),
        (0.6, 110, ["description"]),
        (0.6, 110, ["skill's body or files", "catalog"]),
    ]
    assert Path(ran.json["run_dir"], "report.html").read_text().count("<title>Changed: description") >= 1
    assert "█▅▅" in cli("history", skill).out


def test_other_clients_and_query_sets_are_other_lines(cli, skill, measure, make_skill, agent, tmp_path_factory):
    with Agent(tmp_path_factory.mktemp("second")) as second:
        measure("--client", second.spec)
    make_skill(queries=QUERIES | {NEGATIVES[0]: True})
    measure()
    make_skill(queries=QUERIES)
    measure()
    lines = [
        (each["client"], [p["number"] for p in each["points"]])
        for each in cli("history", skill, "--json").json["series"]
    ]
    assert lines == [(agent.spec, [1, 3]), (second.spec, [1]), (agent.spec, [2])]


def test_two_runs_are_compared_query_by_query(cli, skill, measure, make_skill):
    first = measure()
    make_skill(description="Narrow.", queries={**dict(list(QUERIES.items())[:-1]), "a new one": False})
    measure()
    [comparison] = cli("history", skill, "--compare", first["run_dir"], 2, "--json").json["comparisons"]
    changed = {each["query"]: each["change"] for each in comparison["queries"] if each["change"] != "same"}
    assert changed == {POSITIVES[0]: "broke", POSITIVES[1]: "broke", "a new one": "new", NEGATIVES[-1]: "removed"}
    assert comparison["changes"] == ["description", "queries"]
    assert "2 broke" in cli("history", skill, "--compare", 1, 2).out
    assert cli("history", skill, "--compare", 1, 9).code == 2


def test_a_damaged_run_is_reported_and_the_rest_are_shown(cli, skill, measure):
    assert "no stored run" in cli("history", skill).out
    Path(measure()["run_dir"], "result.json").write_text("{")
    measure()
    result = cli("history", skill, "--json").json
    assert (len(result["series"][0]["points"]), result["notices"][0]["code"]) == (1, "run_unreadable")


@pytest.mark.slow
def test_checks_of_the_tree_and_output_runs_are_in_the_history(cli, check, skills, make_skill, agent):
    make_skill("weather", "Tells the weather.", parent=skills)
    check("--update-baseline")
    skill = with_cases(
        skills / "ledger-report", {"prompt": "Sum it.", "assertions": [contains("steps"), contains("no")]}
    )
    agent.script = worker(lambda request, body: body or "none")
    cli("quality", skill, "--client", agent.spec, "--runs", 1)
    points = [each["points"][0] for each in cli("history", skill, "--json").json["series"]]
    assert [(point["kind"], point["pass_rate"]) for point in points] == [("check", 1), ("quality", 0.5)]


def test_output_runs_are_not_compared_with_trigger_runs(cli, make_skill, agent):
    skill = with_cases(make_skill(queries=QUERIES), {"prompt": "Go", "assertions": [contains("Done")]})
    agent.script = worker(lambda request, body: "Done")
    cli("eval", skill, "--client", "offline")
    cli("quality", skill, "--client", agent.spec, "--runs", 1)
    series = cli("history", skill, "--json").json["series"]
    assert [(each["measures"], each["points"][0]["changes"]) for each in series] == [("queries", []), ("cases", [])]


def test_a_change_of_the_clients_settings_is_marked_unless_the_older_run_has_none(cli, skill, measure):
    for settings in (None, "one", "another"):
        file = Path(measure()["run_dir"], "result.json")
        stored = f'"settings_hash": "{settings}",' if settings else ""
        file.write_text(file.read_text().replace('"settings_hash": "",', stored))
    [series] = cli("history", skill, "--json").json["series"]
    assert [point["changes"] for point in series["points"]] == [[], [], ["client settings"]]


def test_a_query_with_a_new_label_is_neither_fixed_nor_broken(cli, skill, measure, make_skill):
    measure()
    make_skill(queries=QUERIES | {NEGATIVES[0]: True})
    measure()
    [comparison] = cli("history", skill, "--compare", 1, 2, "--json").json["comparisons"]
    assert [each["change"] for each in comparison["queries"]] == ["relabelled", *["same"] * 9]
