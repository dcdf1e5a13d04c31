"""Verdicts that old trials or unknown outcomes must not be able to buy."""

import pytest

from optimizer.skills.read import load_skill
from tests.support.topics import HELD_YES, SET, TRAIN_YES, covering, on_topic, query, rows, write_json

GOOD = covering(*TRAIN_YES, *HELD_YES)
both_schedules = pytest.mark.parametrize("schedule", ["lean", "full"])


@both_schedules
def test_a_client_that_changed_between_two_searches_favours_no_candidate(optimize, client, skill, schedule):
    assert optimize("--schedule", schedule, candidates=[GOOD]).json["verdict"] == "likely"
    client.decide = lambda text, description: on_topic(text, GOOD)
    result = optimize("--schedule", schedule, "--apply", candidates=["Bakes bread."]).json
    assert (result["verdict"], result["candidates"][1]["status"]) == ("kept", "not_repeated")
    assert load_skill(skill).description == covering("apple")


@both_schedules
def test_the_same_search_again_is_free_and_ends_the_same(optimize, schedule):
    first, again = (optimize("--schedule", schedule, candidates=[GOOD]).json for _ in range(2))
    assert (again["spend"]["trials"], again["verdict"], again["gain"]) == (0, first["verdict"], first["gain"])


@both_schedules
def test_a_candidate_that_crashes_on_many_positives_gets_no_verdict(optimize, client, tmp_path, schedule):
    yes, no = [f"plant{number}" for number in range(20)], [f"stone{number}" for number in range(20)]
    text, crashing = f"{GOOD} {covering(*yes)}", [query(topic) for topic in yes[:6]]
    client.decide = lambda asked, shown: None if shown == text and asked in crashing else on_topic(asked, shown)
    confirm = write_json(tmp_path / "more.json", rows(yes, no))
    ran = optimize("--schedule", schedule, "--confirm", confirm, candidates=[text])
    assert (ran.code, "6 of the 20 that should load" in ran.json["error"]["message"]) == (3, True)


@both_schedules
def test_a_lead_that_a_crash_could_overturn_is_kept_and_explained(optimize, client, make_skill, schedule):
    make_skill(description=covering("apple", "daisy"), queries=SET)
    client.decide = lambda text, shown: None if (text, shown) == (query("daisy"), GOOD) else on_topic(text, shown)
    ran = optimize("--schedule", schedule, candidates=[GOOD], json=False)
    assert (ran.code, "kept" in ran.out, "could overturn the gain" in " ".join(ran.out.split())) == (0, True, True)


@pytest.mark.slow
@pytest.mark.parametrize("names", [("offline", "scripted-0"), ("scripted-0", "offline")])
def test_the_real_client_writes_in_any_order_of_flags(cli, client, skill, names):
    client.replies = [GOOD]
    result = cli(skill, *(part for name in names for part in ("--client", name)), "--json").json
    assert (result["writer"]["name"], result["verdict"], result["description"]) == ("scripted-0", "likely", GOOD)
