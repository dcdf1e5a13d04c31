"""The search with a scripted writer. Loading DSPy takes seconds."""

import re
from pathlib import Path

import pytest

from tests.support.agent import Agent, loads_when
from tests.support.topics import HELD_NO, HELD_YES, SET, TRAIN_YES, covering, on_topic, query

pytestmark = pytest.mark.slow

GOOD = covering(*TRAIN_YES, *HELD_YES)


def test_the_writer_hears_of_refusals_and_is_not_asked_once_train_is_solved(optimize, client):
    first_round = [covering("apple").upper(), f"Use it for {query('birch')}.", covering("apple", "birch")]
    client.replies = [*first_round, GOOD, GOOD, GOOD, "Never asked for at all."]
    result = optimize("--iterations", 10).json
    statuses = [each["status"] for each in result["candidates"]]
    assert (statuses, len(client.prompts)) == (["original", "refused", "refused", "worse_on_train", "winner"], 6)
    assert "repeats an earlier" in client.prompts[3] and "copies a train query" in client.prompts[3]


def test_a_round_has_several_strategies_and_its_prompts_know_nothing_of_each_other(optimize, client):
    client.replies = [covering("apple", "birch"), covering("apple", "cedar"), GOOD]
    result = optimize().json
    assert [each["strategy"] for each in result["candidates"]] == [None, "intent", "order", "looks_simple"]
    assert len({prompt.partition("<strategy>\n")[0] for prompt in client.prompts}) == 1


def test_the_full_schedule_writes_one_text_at_a_time_and_drafts_nothing(optimize, client):
    client.replies = [covering("apple", "birch"), GOOD]
    result = optimize("--schedule", "full", drafts=50).json
    assert (result["description"], result["drafts"], len(client.prompts)) == (GOOD, None, 2)
    assert covering("apple", "birch") in client.prompts[1]


def test_what_a_winner_dropped_or_made_up_is_shown(optimize, client, make_skill):
    make_skill(description=f"{covering('apple')} Also prunes old trees.", queries=SET)
    client.replies = [f"{GOOD} It files tax returns."]
    client.scope |= {"dropped_uses": ["prunes old trees"], "unsupported_claims": ["files tax returns"]}
    shown = " ".join(optimize(json=False).out.split())
    assert "Use: prunes old trees" in shown and re.search("neither the body nor the original.*files tax returns", shown)


@pytest.mark.parametrize("schedule", ["lean", "full"])
def test_prompts_are_the_same_whatever_held_out_shows(optimize, client, tmp_path, schedule):
    def prompts(held_out_loads):
        client.prompts, client.replies = [], [covering("apple", "birch"), covering("cedar"), covering("onyx")]
        client.decide = lambda text, description: (
            held_out_loads(description) if text.split()[-2] in HELD_YES + HELD_NO else text.split()[-2] in description
        )
        own = [covering("birch"), f"Use for {query('daisy')}."]
        workspace = tmp_path / f"workspace-{len(client.trials)}"
        optimize("--schedule", schedule, "--writer", client.info.name, "--workspace", workspace, candidates=own)
        return client.prompts

    first, second = prompts(lambda description: "birch" in description), prompts(lambda _: False)
    assert first == second and len(first) == 4
    assert not any(topic in prompt for topic in HELD_YES + HELD_NO for prompt in first)


def test_a_leading_text_of_the_users_that_copies_a_held_out_query_is_not_shown(optimize, client):
    client.replies = [GOOD]
    optimize("--writer", client.info.name, candidates=[f"{covering('apple', 'birch')} Use for {query('daisy')}."])
    assert client.prompts and not any("daisy" in prompt for prompt in client.prompts)


def test_an_unusable_writer_is_retried_and_reported_and_the_measurements_stay(optimize, client):
    client.replies = ["Sorry, I cannot help with that."] * 9 + [GOOD]
    ran = optimize()
    assert (ran.code, len(client.prompts), ran.json["verdict"]) == (3, 9, "kept")
    assert ran.json["candidates"][0]["held_out_score"] == 0.5
    again = optimize().json
    assert (again["description"], again["worn"], again["spend"]["cached"]) == (GOOD, False, 10)


def test_a_writer_that_crashes_leaves_the_measurements_and_a_report(optimize, agent):
    agent.script = lambda request: 1
    ran = optimize("--writer", agent.spec)
    assert (ran.code, ran.json["verdict"], ran.json["candidates"][0]["held_out_score"]) == (3, "kept", 0.5)
    assert "failed as the writer" in Path(ran.json["run_dir"], "report.html").read_text()


def test_a_writer_of_its_own_spends_from_the_same_limit(cli, skill, agent, tmp_path_factory):
    agent.script = loads_when(lambda text, skill: on_topic(text, skill["description"]), usage={"usd": 0.25})
    with Agent(tmp_path_factory.mktemp("writer")) as writer:
        writer.script = lambda request: {"text": covering("apple"), "usage": {"usd": 0.25}}
        ran = cli(skill, "--client", agent.spec, "--writer", writer.spec, "--runs", 1, "--max-cost", 3, "--json")
    assert (ran.code, ran.json["spend"]["usd"], len(writer.requests)) == (4, 3, 1)


@pytest.mark.parametrize(("written", "code"), [(TRAIN_YES, "too_narrow"), (TRAIN_YES[:2], "done_unaided")])
def test_a_miss_that_the_writer_never_saw_is_not_beyond_rewording(optimize, client, written, code):
    client.replies = [covering(*written, "daisy")]
    diagnosis = optimize("--iterations", 2).json["diagnosis"]
    assert [each["code"] for each in diagnosis if query("elder") in "".join(each["evidence"])] == [code]


def test_a_writer_that_fails_later_loses_no_candidate(optimize, client):
    client.replies = [covering("apple", "birch", "daisy"), ""]
    ran = optimize()
    assert (ran.code, ran.json["verdict"]) == (0, "likely")
    assert "writer_unusable" in [notice["code"] for notice in ran.json["notices"]]


def test_a_run_stopped_at_any_point_goes_on_to_the_same_result(optimize, client, tmp_path):
    client.replies = [covering("apple", "birch"), covering("cedar", "daisy", "onyx"), GOOD]
    whole = optimize("--workspace", tmp_path / "whole").json
    paid, client.trials, client.prompts = sorted(client.trials), [], []
    while (ran := optimize("--max-trials", 3)).code == 4:
        assert len(client.trials) <= len(paid)
    assert (ran.json["candidates"], ran.json["gain"]) == (whole["candidates"], whole["gain"])
    assert (sorted(client.trials), len(client.prompts)) == (paid, 3)


def test_shorten_pays_only_for_finalists_and_takes_one_that_loses_nothing(cli, client, make_skill):
    original = (
        "Handles apple, birch, cedar, daisy and elder batches. It has been in use for many years. "
        "It keeps a careful record of every step, with dates and names. Its output is a tidy table."
    )
    skill = make_skill("orchard", original, queries=SET)
    result = cli(skill, "--client", client.info.name, "--writer", "offline", "--shorten", "--json").json
    assert result["verdict"] == "likely"
    assert len(result["description"]) < 0.85 * len(original)
    assert all(topic in result["description"] for topic in TRAIN_YES + HELD_YES)
    assert len({description for _, description in client.trials}) <= 1 + 3


def test_with_no_set_and_no_model_there_is_a_starter_file(cli, make_skill):
    skill = make_skill()
    assert cli(skill, "--client", "offline", "--dry-run").code == 0
    assert not (skill / "evals").exists()
    ran = cli(skill, "--client", "offline")
    assert ran.code == 2
    assert next((skill / "evals").iterdir()).name in ran.err
