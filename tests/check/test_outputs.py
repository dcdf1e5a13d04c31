import json
from collections import Counter

import pytest

from tests.support.quality import contains, tasks, with_cases, worker


@pytest.fixture
def gate(cli, make_skill, agent):
    """The agent's answer is the body of the skill."""
    skill = with_cases(
        make_skill(body="total and vendor"),
        {"name": "sums", "prompt": "Sum it.", "assertions": [contains("total"), contains("never")]},
        {"name": "names", "prompt": "Name them.", "assertions": [contains("vendor")]},
    )
    agent.script = worker(lambda request, body: body)

    def run(*flags):
        ran = cli("check", skill, "--client", agent.spec, "--runs", 1, "--json", *flags)
        return ran.code, ran.json["skills"][0]

    assert run("--quality", "--update-baseline")[0] == 0
    agent.requests.clear()
    return run


def test_unchanged_cases_are_free_and_a_lost_assertion_is_a_regression(gate, agent, make_skill):
    assert (gate("--quality")[1]["status"], agent.requests) == ("passed", [])
    make_skill(body="vendor only")
    assert (gate()[0], agent.requests) == (0, [])
    code, skill = gate("--quality")
    [regression] = skill["regressions"]
    assert (code, regression["query"], regression["changes"]) == (1, "sums", ["body"])
    assert {request["invoke"] for request in tasks(agent, "run")} == {"ledger-report"}


def test_one_bad_run_is_flaky(gate, agent):
    seen = Counter()
    agent.script = worker(
        lambda request, body: body if seen.update([request["prompt"]]) or seen[request["prompt"]] > 1 else "x"
    )
    code, skill = gate("--quality", "--fresh")
    assert (code, skill["regressions"], len(skill["flaky"])) == (0, [], 2)


def test_a_case_that_cannot_be_scored_is_unmeasured(gate, agent):
    agent.script = worker(lambda request, body: 1 if "Sum" in request["prompt"] else body)
    code, skill = gate("--quality", "--fresh")
    assert (code, skill["status"]) == (3, "unmeasured")


def test_an_assertion_that_only_the_automatic_arm_answers_is_left_out(gate, make_skill):
    with_cases(
        make_skill(body="total"), {"input": "Sum.", "expect": {"contains": "total", "skill_should_not_match": True}}
    )
    assert gate("--quality")[1]["clients"][0]["error"] is None


def test_cases_with_nothing_to_grade_never_pass(gate, make_skill):
    with_cases(make_skill(), {"prompt": "Sum it."})
    assert gate("--quality")[1]["status"] == "unmeasured"


@pytest.mark.parametrize("command", [("quality",), ("check", "--quality", "--update-baseline")])
def test_no_checkers_runs_none_and_passes_nothing(cli, make_skill, agent, tmp_path, command):
    case = {"prompt": "Go", "assertions": [{"type": "script", "path": "mark.py"}]}
    skill = with_cases(make_skill(), case, files={"mark.py": f"open({str(tmp_path / 'ran')!r}, 'w')"})
    agent.script = worker(lambda request, body: "Done")
    assert cli(*command, skill, "--client", agent.spec, "--runs", 1, "--no-checkers").code == 3
    assert not (tmp_path / "ran").exists()


def test_one_pass_among_crashed_runs_is_no_pass(gate, agent):
    seen = Counter()
    agent.script = worker(
        lambda request, body: 1 if "Name" in request["prompt"] and (seen.update("n") or seen["n"] > 1) else body
    )
    code, skill = gate("--quality", "--fresh", "--runs", 3, "--jobs", 1)
    assert (code, skill["status"]) == (3, "unmeasured")


def test_the_runs_own_file_in_the_skills_folder_changes_nothing(gate, agent, tmp_path):
    flags = ("--quality", "--fixtures", tmp_path, "--junit", tmp_path / "ledger-report/junit.xml")
    gate(*flags, "--update-baseline")
    agent.requests.clear()
    assert (gate(*flags)[1]["changes"], agent.requests) == ([], [])


@pytest.mark.parametrize("order", [1, -1])
def test_beside_an_agent_the_estimate_neither_works_nor_grades(cli, make_skill, agent, order):
    skill = with_cases(make_skill(), {"prompt": "Sum it.", "assertions": ["Gives a total"]})
    graded = json.dumps([{"passed": True, "quote": "total: 40"}])
    agent.script = worker(lambda request, body: "total: 40", write=lambda request: graded)
    clients = [word for spec in (agent.spec, "offline")[::order] for word in ("--client", spec)]
    flags = ("check", skill, *clients, "--quality", "--update-baseline", "--runs", 1, "--json")
    assert (cli(*flags, "--writer", "offline").code, agent.requests) == (2, [])
    ran = cli(*flags)
    assert (ran.code, ran.json["skills"][0]["baseline_written"], len(tasks(agent, "complete"))) == (0, True, 1)
