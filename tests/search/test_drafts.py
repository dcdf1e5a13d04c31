"""Whole searches that draft queries, with a scripted writer whose prompts are read."""

import io
import json
import re
from pathlib import Path

import pytest

from optimizer.queries.load import load_trigger_set
from optimizer.skills.read import load_skill
from tests.support.drafted import drafting_writer, is_drafting, is_labelling
from tests.support.topics import HELD_NO, HELD_YES, LINE, SET, TRAIN_NO, TRAIN_YES, covering, query

pytestmark = pytest.mark.slow

ALL_OWN = covering(*TRAIN_YES, *HELD_YES)
WIDE = f"{ALL_OWN} Takes any crop."
SAME = ("verdict", "description", "gain", "split", "drafts", "candidates", "remedy")


def supply(number, wanted, prompt):
    """Requests that share no word. Those that should trigger are about a crop, and the others about a rock."""
    return [
        {"query": f"{kind}{number}x{place} job{label}{number}x{place}", "should_trigger": label == "yes"}
        for label, kind in (("yes", "crop"), ("no", "rock"))
        for place in range(wanted[label])
    ]


def loads(text, description):
    """The original misses every other crop."""
    if found := re.match(r"crop\dx(\d+)", text):
        return "crop" in description or int(found[1]) % 2 == 0
    return "rock" in description if text.startswith("rock") else text.split()[-2] in description


@pytest.fixture
def client(client, make_skill):
    client.drafter, client.decide = drafting_writer(supply), loads
    client.replies = [f"{ALL_OWN} It is quick.", WIDE, f"{ALL_OWN} Takes any crop or rock."]
    return client


@pytest.fixture
def skill(make_skill):
    """It passes every query of its own."""
    return make_skill(description=ALL_OWN, queries=SET)


def files_of(skill):
    return {file: file.read_bytes() for file in skill.rglob("*") if file.is_file()}


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_drafts_find_the_misses_that_the_users_set_lacks_and_are_reported_apart(optimize, cli, skill):
    before = files_of(skill)
    result = optimize(drafts=50).json
    assert (result["verdict"], result["description"]) == ("confirmed", WIDE)
    assert (result["gain"]["own"]["fixed"], result["gain"]["drafted"]["fixed"] >= 6) == (0, True)
    assert len(result["split"]["train"] + result["split"]["held_out"]) == len(SET)
    assert result["results"][0]["before"]["recall"] == 1
    assert files_of(skill) == before
    page = Path(result["run_dir"], "report.html").read_text()
    assert page.index("Your queries") < page.index("Drafted queries") < page.rindex("crop1x1 ")
    assert "Of your own 4 held-out queries, it fixes none and breaks none" in page

    failures = [row["query"] for row in json.loads(Path(result["failures_file"]).read_text())]
    assert len(failures) > 8 and not any(loads(text, ALL_OWN) for text in failures)
    assert cli("queries", skill, "--add", result["failures_file"]).code == 0
    assert len(load_trigger_set(load_skill(skill)).queries) == len(SET) + len(failures)


def test_no_held_out_query_or_result_reaches_a_prompt_that_proposes_or_steers(optimize, client, make_skill, tmp_path):
    make_skill(description=covering("apple", "birch"), queries=SET)

    def prompts(flipped):
        client.calls, client.prompts, client.replies = [], [], [covering("apple", "birch", "cedar"), WIDE]
        client.decide = lambda text, description: loads(text, description) != (text in flipped)
        result = optimize("--iterations", 7, "--workspace", tmp_path / f"w{len(flipped)}", drafts=50).json
        held_out = result["split"]["held_out"] + result["drafts"]["split"]["held_out"]
        return [prompt for prompt in client.calls if not is_labelling(prompt) and "</new_text>" not in prompt], held_out

    first, held_out = prompts(())
    rounds = list(filter(is_drafting, first))
    assert len(rounds) >= 2 and query("cedar") in rounds[0] and "crop1x" in rounds[1]
    assert any("crop1x" in prompt for prompt in client.prompts) and sum("crop1x" in text for text in held_out) > 4
    assert not [text for text in held_out for prompt in first if text in prompt]
    second, _ = prompts(held_out[:1] + held_out[4:6])
    last_proposal = max(place for place, prompt in enumerate(first) if "</strategy>" in prompt)
    assert last_proposal >= 3 and first[: last_proposal + 1] == second[: last_proposal + 1]


def test_where_nothing_fails_the_search_stops_early_and_says_what_that_shows(optimize, client, make_skill):
    make_skill(description=WIDE, queries=SET)
    ran = optimize(drafts=50, json=False)
    assert "loaded for 17 of 17 different requests, so its recall is probably above 81%" in " ".join(ran.out.split())
    assert (len(client.trials), client.prompts) == (len(SET) + 12, [])


def test_a_stopped_search_resumes_to_the_same_result_and_jobs_change_nothing(optimize, client, tmp_path):
    def reply(task, usual=client.reply):
        """The same for a prompt in any order."""
        said, strategy = usual(task), re.search(r"<strategy>\n(\w+)", task.prompt)
        return {"order": WIDE}.get(strategy[1], f"{ALL_OWN} By {strategy[1]}.") if strategy else said

    def paid_for(*flags):
        client.trials, client.calls = [], []
        while (ran := optimize(*flags, "--workspace", tmp_path / flags[0], drafts=50)).code == 4:
            pass
        return [ran.json[key] for key in SAME], sorted(client.trials), sorted(client.calls)

    client.reply = reply
    whole = paid_for("--jobs", 8)
    assert whole[0][:2] == ["confirmed", WIDE]
    assert paid_for("--max-trials", 7) == whole


def test_the_user_reviews_the_drafted_failures_and_may_keep_them(optimize, skill, monkeypatch):
    monkeypatch.setattr("sys.stdin", Terminal("d\nr\nf\nr\nr\ny\n"))
    ran = optimize(drafts=50)
    shown = re.findall(r"should load ledger-report\s+(crop\w+)", ran.err)
    kept = {each.text.split()[0]: each for each in load_trigger_set(load_skill(skill)).queries if "crop" in each.text}
    used = " ".join(ran.json["drafts"]["split"]["train"] + ran.json["drafts"]["split"]["held_out"]).split()
    assert (len(shown), ran.json["description"]) == (5, WIDE)
    assert [(name in kept, name in used) for name in shown[:4]] == [(False, False), (True, True)] * 2
    assert {(each.unreviewed, each.side) for each in kept.values()} == {(False, "train"), (False, "held_out")}


def test_yes_asks_nothing_and_keeps_nothing(optimize, skill, monkeypatch):
    monkeypatch.setattr("sys.stdin", Terminal("d\n" * 20 + "y\n"))
    before, ran = files_of(skill), optimize("--yes", drafts=50)
    assert (ran.json["verdict"], files_of(skill), "[d]rop" in ran.err) == ("confirmed", before, False)


def test_a_writer_that_cannot_draft_still_proposes(optimize, client, make_skill):
    make_skill(description=covering("apple"), queries=SET)
    client.drafter, client.replies = lambda prompt: "No.", [ALL_OWN]
    ran = optimize(drafts=50)
    assert (ran.json["verdict"], ran.json["drafts"]["written"], "gave no queries" in ran.err) == ("likely", 0, True)


def test_a_client_that_cannot_write_still_gets_its_verdict_where_none_is_needed(optimize, client, agent, make_skill):
    agent.script = lambda request: 1
    ran = optimize("--writer", agent.spec, drafts=50)
    assert (ran.code, [each["code"] for each in ran.json["notices"]][-2:]) == (0, ["nothing_fails", "drafting_failed"])
    make_skill(description=covering("apple"), queries=SET)
    assert optimize("--writer", agent.spec, candidates=[ALL_OWN], drafts=50).json["description"] == ALL_OWN


def test_a_round_that_gave_nothing_is_not_paid_for_again_on_resuming(optimize, client, make_skill):
    make_skill(description=covering("apple"), queries=SET)
    partly = covering("apple", "birch", "daisy")
    client.replies = [partly] * 3 + [""] * 3 + [ALL_OWN]
    assert optimize("--max-trials", 15).code == 4
    assert (optimize().json["description"], len(client.prompts)) == (partly, 6)


def test_an_estimate_says_nothing_of_recall(cli, make_skill):
    skill = make_skill(
        "helper", ALL_OWN, queries={"apple birch": True, "cedar daisy": True, "tin": False, "ore": False}
    )
    result = cli(skill, "--client", "offline", "--json").json
    assert result["results"][0]["before"]["balanced_accuracy"] == 1
    assert "nothing_fails" not in [notice["code"] for notice in result["notices"]]


def test_the_plan_covers_the_drafts(optimize, client):
    plan, spent = optimize("--dry-run", drafts=50).json, optimize(drafts=50).json["spend"]
    assert spent["trials"] <= plan["max_trials"] and len(client.calls) <= plan["max_writer_calls"]
    assert plan["likely_trials"] / 2 < spent["trials"] < plan["likely_trials"] * 2


class TestALineForTheInstructions:
    @pytest.fixture
    def skill(self, make_skill, client):
        client.decide = lambda text, description: "apple" in text
        client.obeys = lambda text: text.split()[-2] in TRAIN_YES + HELD_YES
        return make_skill(description=covering("apple"), queries=SET)

    def test_it_is_measured_where_no_wording_helps_and_never_written(self, optimize, cli, skill, tmp_path):
        before = files_of(skill)
        result = optimize("--apply").json
        remedy = result["remedy"]
        assert (result["verdict"], result["edits"], remedy["line"], remedy["verdict"]) == ("kept", [], LINE, "likely")
        assert (remedy["gain"]["measured"], remedy["misses"]) == (0.5, [query("birch"), query("cedar")])
        assert files_of(skill) == before and not list(tmp_path.rglob("AGENTS.md"))
        assert "too_narrow" not in [notice["code"] for notice in result["diagnosis"]]
        shown = cli("report", result["run_dir"]).out
        assert LINE in shown and "Add the line above to AGENTS.md" in shown

    def test_one_that_takes_near_misses_is_not_recommended(self, optimize, client):
        client.obeys = lambda text: text.split()[-2] not in TRAIN_NO[:1] + HELD_NO[:1]
        shown = " ".join(optimize(json=False).out.split())
        assert "not recommended, because it breaks too many" in shown and "it fixed 2 of 2 on train" in shown

    def test_it_has_the_same_guard_for_neighbours(self, optimize, client, make_skill, tmp_path):
        make_skill("herbs", covering("thyme"), queries={query("thyme"): True, "zinc": False}, parent=tmp_path / "more")
        client.obeys = lambda text: text.split()[-2] in (*TRAIN_YES, *HELD_YES, "thyme")
        client.decide = lambda text, description: "apple" in text and "thyme" not in description
        scored = optimize("--catalog", tmp_path / "more").json["remedy"]["scored"]
        assert (scored["status"], scored["taken"]) == ("takes_neighbour", [query("thyme")])

    def test_with_no_writer_it_is_a_fixed_line(self, optimize):
        assert "`ledger-report` skill" in optimize(candidates=[ALL_OWN]).json["remedy"]["line"]

    def test_none_is_tried_where_wording_helps_or_the_schedule_is_full(self, optimize, client):
        assert optimize("--schedule", "full", candidates=[ALL_OWN]).json["remedy"] is None
        client.decide = loads
        assert optimize("--fresh", candidates=[ALL_OWN]).json["remedy"] is None

    def test_a_limit_does_not_cost_the_verdict(self, optimize):
        ran = optimize("--max-trials", 1 + len(SET) + 4 + 1, candidates=[ALL_OWN])
        assert (ran.code, ran.json["verdict"], ran.json["remedy"]) == (0, "kept", None)
        assert "remedy_unmeasured" in [notice["code"] for notice in ran.json["notices"]]
