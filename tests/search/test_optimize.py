import json
from pathlib import Path

import pytest

from optimizer.cli.monitor import TerminalMonitor
from optimizer.skills.read import load_skill
from tests.support.topics import HELD_NO, HELD_YES, SET, TRAIN_YES, covering, on_topic, query, rows, write_json

GOOD = covering(*TRAIN_YES, *HELD_YES)


def codes(result):
    return [notice["code"] for notice in result["notices"]]


def test_the_full_schedule_measures_every_candidate_and_stores_the_result(optimize, client, skill):
    worse = covering("onyx", "ruby")
    result = optimize("--schedule", "full", "--iterations", 1, candidates=[worse, GOOD]).json
    assert (result["verdict"], result["original"], result["description"]) == ("likely", covering("apple"), GOOD)
    scores = [(each["train_score"], each["held_out_score"]) for each in result["candidates"]]
    assert scores == [pytest.approx(pair) for pair in [(2 / 3, 0.5), (1 / 3, 0.25), (1, 1)]]
    assert result["split"]["held_out"] == [query(topic) for topic in (*HELD_YES, *HELD_NO)]
    assert result["spend"]["trials"] == 1 + 3 * 10 * 3 + 2 * 4 * 3
    assert json.loads((Path(result["run_dir"]) / "result.json").read_text()) == result
    assert not client.prompts
    assert load_skill(skill).description == covering("apple")


def test_apply_writes_a_likely_result_and_can_be_undone(optimize, cli, skill):
    before = (skill / "SKILL.md").read_bytes()
    result = optimize("--apply", candidates=[GOOD]).json
    assert (result["applied"], load_skill(skill).description) == (True, GOOD)
    assert cli("apply", result["run_dir"], "--undo").code == 0
    assert (skill / "SKILL.md").read_bytes() == before


def test_apply_leaves_a_description_that_was_edited_during_the_run(optimize, client, skill):
    def edits(text, description):
        (skill / "SKILL.md").write_text("---\nname: ledger-report\ndescription: Edited meanwhile.\n---\n")
        return on_topic(text, description)

    client.decide = edits
    ran = optimize("--apply", candidates=[GOOD])
    assert (ran.code, ran.json["description"], load_skill(skill).description) == (2, GOOD, "Edited meanwhile.")


@pytest.mark.slow
def test_an_offline_result_is_a_draft_that_only_the_apply_command_takes(cli, make_skill, tmp_path):
    wanted = [f"reconcile the quarterly ledger totals {when}" for when in ("now", "today", "again", "soon")]
    labels = dict.fromkeys(wanted, True) | dict.fromkeys(["bake bread", "fix my bike", "sing a song", "tune it"], False)
    skill = make_skill("helper", "Does things.", queries=labels)
    text = "Reconcile the quarterly ledger totals. Use when asked to reconcile a ledger or check quarterly totals."
    file = write_json(tmp_path / "own.json", [text])
    result = cli(skill, "--client", "offline", "--candidates", file, "--apply", "--json").json
    assert (result["verdict"], load_skill(skill).description) == ("draft", "Does things.")
    cli("apply", result["run_dir"])
    assert load_skill(skill).description == text


def test_a_refused_candidate_gets_no_trial_and_a_near_copy_of_the_users_does(optimize, client):
    entering = [covering("apple") + ".", f"Use for: {query('birch').upper()}!"]
    result = optimize("--max-chars", 60, candidates=["x" * 61, covering("apple"), *entering]).json
    assert [each["status"] == "refused" for each in result["candidates"][1:]] == [True, True, False, False]
    assert all(each["train_score"] is None for each in result["candidates"][1:3])
    assert {description for _, description in client.trials} == {covering("apple"), *entering}


def test_a_text_of_the_users_that_copies_a_judging_query_enters_but_is_not_confirmed(optimize, tmp_path):
    fresh = ["fern", "gorse", "hazel", "ivy", "juniper"]
    file = write_json(tmp_path / "more.json", rows(fresh, ["slate"]))
    text = f"{GOOD} {covering(*fresh)} Such as: {query('fern')}."
    result = optimize("--confirm", file, candidates=[text]).json
    assert (result["description"], result["verdict"], result["gain"]["p_value"] < 0.05) == (text, "likely", True)
    assert "copies_held_out" in codes(result)


def test_the_offline_estimate_has_no_say_beside_a_real_client(optimize, client):
    client.decide = lambda text, description: on_topic(text, covering("apple"))
    ran = optimize("--client", "offline", candidates=[GOOD])
    assert [each["client"]["name"] for each in ran.json["results"]] == [client.info.name]
    assert (ran.json["verdict"], "leaves it out" in ran.err) == ("kept", True)


def test_progress_counts_on_through_the_batches_of_a_phase(optimize, monkeypatch):
    seen = []
    monkeypatch.setattr(TerminalMonitor, "progress", lambda self, progress: seen.append(progress))
    optimize(candidates=[GOOD])
    counts = [progress.done for progress in seen if progress.phase == "Measuring: what it might break"]
    assert (counts, counts[-1]) == (sorted(counts), 6)


@pytest.mark.parametrize("content", ["[", "{}", "[]", '["fine", 3]', '[" "]', '["\\ud83d"]', None])
def test_a_bad_candidates_file_is_named_before_anything_is_spent(optimize, client, tmp_path, content):
    if content is not None:
        (tmp_path / "own.json").write_text(content)
    ran = optimize("--candidates", tmp_path / "own.json")
    assert (ran.code, client.trials) == (2, [])
    assert "own.json" in ran.json["error"]["message"]


def test_a_dry_run_spends_and_writes_nothing(optimize, client, skill):
    plan = optimize("--dry-run", drafts=50).json
    candidates, rounds, scope_check, line = 4, 3, 1, 1
    assert (plan["max_writer_calls"], client.trials) == (3 * (candidates + 2 * rounds + scope_check + line), [])
    assert plan["max_trials"] > 10 * 3
    assert not skill.with_name("ledger-report-workspace").exists()


def test_unknown_queries_stop_the_run_with_their_cause(optimize, client):
    client.decide = lambda text, _: None if any(topic in text for topic in TRAIN_YES) else False
    ran = optimize(candidates=[GOOD])
    assert ran.code == 3
    assert (
        "3 of 10 queries, among them 3 of the 5 that should load ledger-report (crash: scripted crash)"
        in ran.json["error"]["message"]
    )


def test_a_winner_that_takes_a_neighbours_query_is_refused(optimize, make_skill, tmp_path):
    make_skill("herbs", covering("thyme"), queries=rows(["thyme"], ["zinc"]), parent=tmp_path / "catalog")
    modest = covering(*TRAIN_YES, "daisy")
    result = optimize("--catalog", tmp_path / "catalog", candidates=[GOOD + " Also thyme.", modest]).json
    assert (result["description"], result["candidates"][1]["taken"]) == (modest, [query("thyme")])


@pytest.mark.parametrize(("served", "verdict"), [("onyx", "kept"), ("zinc", "likely")])
def test_a_near_miss_is_guarded_where_a_neighbour_serves_it(optimize, make_skill, tmp_path, served, verdict):
    make_skill("gems", covering(served), parent=tmp_path / "catalog")
    result = optimize("--catalog", tmp_path / "catalog", candidates=[GOOD + " Also onyx."]).json
    assert (result["verdict"], "neighbours_unguarded" in codes(result)) == (verdict, verdict == "likely")


def test_confirm_queries_stay_out_of_the_search_even_under_evals(optimize, skill):
    fresh = ["fern", "gorse", "hazel", "ivy", "juniper"]
    file = write_json(skill / "evals/more.json", rows([*fresh, "apple"], ["slate"]))
    result = optimize("--confirm", file, candidates=[GOOD + " " + covering(*fresh)]).json
    assert (result["verdict"], result["gain"]["source"], result["gain"]["queries"]) == ("confirmed", "confirm", 6)
    assert len(result["split"]["train"] + result["split"]["held_out"]) == len(SET)
    assert "confirm_not_fresh" in codes(result)


def test_paraphrases_of_the_trigger_set_cannot_confirm(optimize, tmp_path):
    reworded = [{"query": f"{row['query']} quickly", "should_trigger": row["should_trigger"]} for row in SET]
    file = write_json(tmp_path / "more.json", reworded + rows(["fern"], ["slate"]))
    result = optimize("--confirm", file, candidates=[GOOD + " Also fern."]).json
    [left_out] = [notice["evidence"] for notice in result["notices"] if notice["code"] == "confirm_not_fresh"]
    assert (result["gain"]["queries"], left_out) == (2, [row["query"] for row in reworded])


def test_the_plan_of_a_repeated_search_covers_new_confirm_queries(optimize, tmp_path):
    def run(yes, no, *flags):
        file = write_json(tmp_path / "more.json", rows(yes, no))
        return optimize("--schedule", "full", "--confirm", file, *flags, candidates=[GOOD]).json

    run(["fern"], ["slate"])
    plan, spent = run(["gorse"], ["tin"], "--dry-run"), run(["gorse"], ["tin"])["spend"]["trials"]
    assert 0 < spent <= plan["likely_trials"] <= plan["max_trials"]


def test_the_plan_of_a_repeated_search_covers_a_fresh_round_that_was_not_whole(optimize, client):
    def crashes_late(text, description):
        is_fresh = client.trials.count((text, description)) > 3
        return None if is_fresh and text == query("ruby") and description == GOOD else on_topic(text, description)

    client.decide = crashes_late
    optimize("--schedule", "full", candidates=[GOOD])
    client.decide = on_topic
    plan = optimize("--schedule", "full", "--dry-run", candidates=[GOOD]).json
    spent = optimize("--schedule", "full", candidates=[GOOD]).json["spend"]["trials"]
    assert 0 < spent <= plan["likely_trials"] <= plan["max_trials"]


def test_candidates_are_never_compared_with_an_original_on_another_model(optimize, cli, client, skill):
    client.model, client.decide = "first-model", lambda text, _: text != query("birch") and on_topic(text, GOOD)
    cli("eval", skill, "--client", client.info.name)
    client.model, client.decide = "second-model", on_topic
    stopped = optimize(candidates=[GOOD], json=False)
    assert stopped.code == 3 and "now answers with second-model" in " ".join(stopped.err.split())
    result = optimize(candidates=[GOOD]).json
    assert (result["description"], result["results"][0]["client"]["model"]) == (GOOD, "second-model")
    assert [len(result["results"][0][key]["queries"]) for key in ("before", "after")] == [len(SET)] * 2


def test_a_confirm_file_with_nothing_new_is_refused(optimize, client, tmp_path):
    ran = optimize("--confirm", write_json(tmp_path / "same.json", SET))
    assert (ran.code, client.trials) == (2, [])


def test_shortening_says_what_loss_could_have_been_missed(optimize):
    ran = optimize("--shorten", candidates=[GOOD, "For apple.", "Nothing."], json=False)
    assert "New description: For apple." in ran.out
    assert "could have missed a loss of up to 46 points" in ran.out


def test_a_text_that_only_stops_sooner_is_listed_by_its_end(optimize, make_skill):
    first = "Handles work on apple batches of every size and age."
    make_skill(description=f"{first} It is thorough.", queries=SET)
    assert "… of every size and age." in optimize("--shorten", candidates=[first], json=False).out


def test_under_a_limit_that_the_original_breaks_a_tie_is_enough(optimize):
    assert optimize("--max-chars", 15, candidates=["For apple."]).json["description"] == "For apple."
    assert "though it is over 15 characters" in optimize("--max-chars", 15, candidates=["Nothing."], json=False).out


def test_the_summary_ends_with_the_next_step(optimize):
    lines = optimize(candidates=[GOOD], json=False).out.splitlines()
    assert lines[-1].startswith("Next: About 15 more queries")
    assert "optimize-description apply " in lines[-1]


def test_the_page_is_whole_and_keeps_text_as_text(optimize, cli, skill):
    hostile = "<script>alert(1)</script> [bold]"
    drafts = [{**row, "query": f"{row['query']} {hostile}", "reviewed": False} for row in SET]
    write_json(skill / "evals/triggers.json", drafts)
    run_dir = Path(optimize(candidates=[f"{GOOD} <img src=x", f"{GOOD} <img src=y>"]).json["run_dir"])
    page = (run_dir / "report.html").read_text()
    assert "<script" not in page and "<img" not in page
    for part in (
        "Confusion matrix: 1 rightly",
        "Confusion matrix: 5 rightly",
        "Held-out, 2: 100%",
        "<ins>",
        "reported",
    ):
        assert part in page
    assert page.count("model-labelled, unreviewed") >= len(SET)
    (run_dir / "report.html").unlink()
    assert "unreviewed" in cli("report", run_dir).out
    assert (run_dir / "report.html").read_text() == page
