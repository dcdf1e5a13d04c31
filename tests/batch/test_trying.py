"""`eval --query` shows what loads for a request, and leaves no score behind."""

import shutil

import pytest

from optimizer.clients.events import Failed
from tests.support.topics import query


def test_it_needs_no_trigger_set_and_shows_what_the_agent_did_instead(run, tree):
    shutil.rmtree(tree / "fruit/evals")
    asked = [word for topic in ("apple", "iron", "socks") for word in ("--query", query(topic))]
    tried = run("eval", tree / "fruit", *asked).json["results"][0]["queries"]
    assert [(each["triggered"], each["loaded"]) for each in tried] == [(1, {"fruit": 1}), (0, {"metals": 1}), (0, {})]
    assert 'Instead, the agent said "I can do that myself."' in run("eval", tree / "fruit", *asked, json=False).out


def test_on_a_folder_one_trial_shows_which_skill_took_it(run, make_tree, tmp_path):
    result = run("eval", make_tree(tmp_path / "skills"), "--query", query("birch")).json
    assert (result["results"][0]["queries"][0]["loaded"], result["spend"]["trials"]) == ({"trees": 1}, 2)


def test_it_is_no_score_and_wears_no_query(run, cli, tree):
    run("eval", tree / "fruit", "--query", query("mango"), "--description", "Handles mango.")
    assert cli("history", tree / "fruit", "--json").json["series"] == []
    assert run("optimize", tree / "fruit").json["worn"] is False


def test_a_failed_trial_is_unknown(run, client, tree):
    client.before = lambda task: [] if task.control else [Failed("crash", "boom")]
    ran = run("eval", tree, "--query", "anything")
    [tried] = ran.json["results"][0]["queries"]
    assert (ran.code, tried["unknown"], tried["not_triggered"]) == (3, 1, 0)


@pytest.mark.parametrize("flags", [[" "], ["x", "--queries", "set.json"], ["x", "--min-recall", 0.5], ["\udcff"]])
def test_bad_input_is_refused(run, tree, flags):
    error = run("eval", tree / "fruit", "--query", *flags).json["error"]
    assert (error["exit_code"], "--query" in error["message"]) == (2, True)
