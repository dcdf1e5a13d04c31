"""What each job says of its set-up, and how it keeps apart the skills of two plugins that have one name."""

import json

import pytest

from optimizer.jobs.check.baseline import BASELINE_FILE
from tests.support.agent import loads_when
from tests.support.cases import POSITIVES, QUERIES
from tests.support.places import commit_all, write_files, write_plugin
from tests.support.quality import contains, with_cases, worker

ROUTES = [
    {"query": "total the takings", "expected_skill": "shop:summary"},
    {"query": "list the late vans", "expected_skill": "/depot:summary"},
    {"query": "sum it up", "expected_skill": "none"},
]


@pytest.fixture
def on_agent(agent):
    agent.script = loads_when(lambda query, skill: skill["name"] == "ledger-report" and query in POSITIVES[2:])
    return "--client", agent.spec, "--runs", 1


@pytest.fixture
def project(make_skill, tmp_path, monkeypatch):
    """The current folder: a project with two skills."""
    make_skill(queries=QUERIES, parent=tmp_path / "app/.claude/skills")
    make_skill("weather", "Tells the weather.", parent=tmp_path / "app/.claude/skills")
    monkeypatch.chdir(commit_all(tmp_path / "app"))
    return tmp_path / "app"


@pytest.fixture
def plugins(make_skill, tmp_path):
    for name, query in (("depot", "list the late vans"), ("shop", "total the takings")):
        root = write_plugin(tmp_path / "market" / name, {}, name)
        description = f"Writes a weekly summary of the figures for the {name}. Use when asked for a weekly summary."
        make_skill("summary", description, f"Ask the {name}.", {query: True, "a haiku": False}, root / "skills")
    return tmp_path / "market"


def next_step(ran):
    return " ".join(ran.out.rpartition("Next: ")[2].split())


def test_a_suggested_command_keeps_the_set_up(cli, project, on_agent, make_skill, tmp_path):
    skill, flags = ".claude/skills/ledger-report", "--project . --no-siblings --installed"
    for command in ("eval", "optimize"):
        assert f"{flags} --client claude-code" in next_step(cli(command, skill, *flags.split(), "--client", "offline"))
    assert flags in next_step(cli("catalog", ".claude/skills", *flags.split()))
    flags = f"--catalog {make_skill('other', parent=tmp_path / 'more').parent} --project . --run-hooks"
    assert next_step(cli("eval", skill, *flags.split(), *on_agent)).endswith(f"optimize-description {skill} {flags}")


def test_a_result_says_that_siblings_were_left_out(cli, project, on_agent):
    for command in ("eval", "check", "catalog"):
        assert "without siblings" in cli(command, ".claude/skills/ledger-report", "--no-siblings", *on_agent).out


def test_history_marks_a_new_set_up_and_no_window_that_the_client_lacks(cli, project, on_agent, agent):
    skill = project / ".claude/skills/ledger-report"
    for flags in (("--window", 3), ()):
        cli("eval", skill, *on_agent, *flags)
    agent.script = worker(lambda request, body: "done")
    with_cases(skill, {"prompt": "Sum it up.", "assertions": [contains("done")]})
    for flags in ((), ("--project", ".")):
        cli("quality", skill, *on_agent, *flags)
    changes = [
        [point["changes"] for point in each["points"]] for each in cli("history", skill, "--json").json["series"]
    ]
    assert changes == [[[], []], [[], ["set-up"]]]


def test_a_command_clients_baseline_from_before_siblings_stays_valid(cli, project, on_agent, make_skill):
    skill = project / ".claude/skills/ledger-report"
    cli("check", skill, *on_agent, "--no-siblings", "--update-baseline")
    assert cli("check", skill, *on_agent, "--json").json["skills"][0]["changes"] == ["neighbours (weather added)"]
    baseline = json.loads((skill / "evals" / BASELINE_FILE).read_text())
    baseline["clients"][0]["triggers"]["inputs"].pop("siblings", None)
    write_files(skill / "evals", {BASELINE_FILE: baseline})

    [kept] = cli("check", skill, *on_agent, "--json").json["skills"]
    assert (kept["clients"][0]["measured"], [each["code"] for each in kept["notices"]]) == (0, ["siblings_left_out"])
    [updated] = cli("check", skill, *on_agent, "--json", "--update-baseline").json["skills"]
    assert (updated["changes"], updated["notices"]) == (["neighbours (weather added)"], [])


def test_check_and_history_tell_two_plugins_skills_of_one_name_apart(cli, plugins, on_agent):
    checked = cli("check", plugins, *on_agent, "--update-baseline", "--json").json["skills"]
    assert [(each["name"], [other["skill"] for other in each["collisions"]]) for each in checked] == [
        ("depot:summary", ["shop:summary"]),
        ("shop:summary", ["depot:summary"]),
    ]
    [series] = cli("history", plugins / "shop/skills/summary", "--json").json["series"]
    assert len(series["points"]) == 1


def test_a_routing_file_names_either_of_them_by_its_plugin(cli, plugins, on_agent, tmp_path):
    write_files(tmp_path, {"routes.json": [*ROUTES, {"query": "a digest", "expected_skill": "summary"}]})
    for folder in plugins.glob("*/skills/summary"):
        (folder / "evals/triggers.json").unlink()
    result = cli("catalog", plugins, *on_agent, "--queries", tmp_path / "routes.json", "--json").json
    assert [each["expected"] for each in result["routing"][0]["queries"]] == ["shop:summary", "depot:summary", "none"]
    assert [each["evidence"] for each in result["notices"] if each["code"] == "unknown_skill"] == [
        ["summary: a digest"]
    ]

    asked = "queries", plugins / "shop/skills/summary", "--queries", tmp_path / "routes.json", "--json"
    assert [each["should_trigger"] for each in cli(*asked).json["queries"]] == [True, False, False, True]
    (plugins / "shop").rename(plugins / "store")
    assert "depot:summary" in cli("queries", plugins / "store/skills/summary", *asked[2:]).err
