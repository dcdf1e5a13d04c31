"""A batch's winners are checked together, and `apply` takes only those that were."""

from pathlib import Path

from optimizer.base.commands import command
from optimizer.clients.protocol import Listing
from optimizer.jobs.batch import joint_check
from optimizer.skills.read import load_skill
from tests.batch.conftest import TOPICS, Router
from tests.support.topics import covering, query


def descriptions(tree):
    return {name: load_skill(tree / name).description for name in TOPICS}


def left_out(result):
    return {row["name"]: row["left_out"] for row in result["skills"] if row["left_out"]}


def test_one_apply_writes_every_winner_and_undo_restores_them(run, cli, client, tree):
    before, plan = descriptions(tree), run("optimize", tree, "--dry-run").json
    result = run("optimize", tree).json
    searches = sum(each["spend"]["trials"] for each in result["runs"])
    assert result["spend"]["trials"] == searches + 1 + 15 + 4 <= plan["max_trials"]
    assert descriptions(tree) == before
    assert "3 skills have their new text" in cli("apply", result["run_dir"]).out
    assert descriptions(tree) == client.rewrites
    assert cli("apply", result["run_dir"], "--json").json["status"] == "already_applied"
    cli("apply", result["run_dir"], "--undo")
    assert descriptions(tree) == before


def test_a_winner_that_takes_another_winners_fix_is_left_out(run, cli, client, tree):
    """Alone it does no harm, since the original of metals misses that query anyway."""
    client.rewrites["fruit"] = covering(*TOPICS["fruit"], "zinc")
    client.takes = lambda text, name, all: (
        Router.takes(client, text, name, all) and (name != "fruit" or "zinc" not in text or "zinc" in all["metals"])
    )
    result = run("optimize", tree, "--apply").json
    assert [each["verdict"] != "kept" for each in result["runs"]] == [True] * 3
    assert left_out(result) == {
        "fruit": {"reason": "Beside the others, it takes queries from metals.", "queries": [query("zinc")]}
    }
    assert (result["applied"], descriptions(tree)) == (True, client.rewrites | {"fruit": covering("apple")})
    assert "The winner for fruit is left out" in cli("apply", result["run_dir"]).out


def test_a_skill_with_no_winner_may_not_lose_queries_to_the_combination(run, client, tree):
    client.rewrites["trees"] = covering("birch", "nothing")

    def takes(text, name, all):
        is_crowded = "pear" in all["fruit"] and "zinc" in all["metals"]
        return Router.takes(client, text, name, all) and not (name == "trees" and is_crowded)

    client.takes = takes
    result = run("optimize", tree).json
    [why] = left_out(result).values()
    assert ("trees loses queries" in why["reason"], len(result["edits"])) == (True, 1)


def test_skills_of_a_plain_folder_are_searched_alone_and_checked_together(run, client, make_tree, tmp_path):
    client.rewrites["fruit"] = covering(*TOPICS["fruit"], "iron")
    result = run("optimize", make_tree(tmp_path / "skills")).json
    assert ([each["neighbours"] for each in result["runs"]], list(left_out(result))) == ([{}] * 3, ["fruit"])
    assert [each["code"] for each in result["notices"]] == ["measured_apart"]


def test_a_winner_that_was_found_alone_may_not_lose_its_own_queries_to_a_sibling(run, client, make_tree, tmp_path):
    """Beside trees, the new text of fruit loses a query that its original keeps. A later `check` would fail."""

    def takes(text, name, all):
        if "apple" in text and "trees" in all and "pear" in all.get("fruit", ""):
            return name == "trees"
        return Router.takes(client, text, name, all)

    client.takes, client.rewrites["trees"] = takes, covering("birch", "nothing")
    result = run("optimize", make_tree(tmp_path / "skills"), "--exclude", "metals").json
    assert (left_out(result)["fruit"]["queries"], result["edits"]) == ([query("apple")], [])


def test_status_offers_the_winners_that_held_as_one_apply_and_no_other(run, cli, client, make_tree, tmp_path):
    client.rewrites["fruit"] = covering(*TOPICS["fruit"], "iron")
    tree = make_tree(tmp_path / "skills")
    result = run("optimize", tree).json
    runs = {row["name"]: row["run_dir"] for row in result["skills"]}

    def steps(code):
        rows = cli("status", tree, "--no-listing", "--json").json["skills"]
        return {row["name"]: each["next_step"] for row in rows for each in row["problems"] if each["code"] == code}

    def applying(run_dir):
        return command("apply", Path(run_dir))

    assert steps("winner_unapplied") == dict.fromkeys(["metals", "trees"], applying(result["run_dir"]))
    assert steps("misses")["fruit"] == command("optimize", tree / "fruit", "--catalog", tree)

    assert "left out of its batch" in cli("apply", runs["fruit"]).out
    assert steps("winner_unapplied") == {name: applying(runs[name]) for name in ("metals", "trees")}
    cli("apply", runs["fruit"], "--undo")

    assert (cli("apply", result["run_dir"]).code, cli("apply", result["run_dir"], "--undo").code) == (0, 0)
    assert steps("winner_unapplied") == {}


def test_the_winner_that_grew_most_gives_way_in_a_full_listing(run, client, tree, monkeypatch):
    def listing_of(runner, client, setup):
        fits = sum(len(skill.description) for skill in setup.skills) < sum(map(len, client.rewrites.values()))
        return Listing({s.name: s.description if fits or s.name != "trees" else "" for s in setup.skills}, 0)

    monkeypatch.setattr(joint_check, "AgentCli", Router)
    monkeypatch.setattr(joint_check, "listing_of", listing_of)
    why = left_out(run("optimize", tree).json)
    assert (list(why), "room to show the description of trees" in why["fruit"]["reason"]) == (["fruit"], True)


def test_apply_refuses_a_batch_that_stopped_in_its_check(run, cli, client, tree):
    before = descriptions(tree)
    whole = run("optimize", tree).json["spend"]["trials"]
    stopped = run("optimize", tree, "--fresh", "--apply", "--max-trials", whole - 1)
    assert (stopped.code, stopped.json["partial"]["unfinished"], stopped.json["edits"]) == (4, 0, None)
    assert "before it had checked its winners" in cli("apply", stopped.json["run_dir"]).err
    assert descriptions(tree) == before
    assert run("optimize", tree, "--fresh", "--apply").json["spend"]["trials"] == 1
    assert descriptions(tree) == client.rewrites


def test_apply_refuses_winners_whose_neighbours_have_changed(run, cli, tree, make_skill):
    file = make_skill("other", "Plans trips.", parent=tree) / "SKILL.md"
    before, text = descriptions(tree), file.read_text()
    run_dir = run("optimize", tree / "fruit", tree / "trees").json["run_dir"]

    def refusal():
        ran = cli("apply", run_dir, "--json")
        assert descriptions(tree) == before
        return ran.json["error"]["message"]

    file.write_text(text.replace("trips", "plums"))
    assert f"{file} has changed" in refusal()
    file.unlink()
    assert f"{file} is gone" in refusal()
    file.write_text(f"{text}A longer body changes no listing.\n")
    new = make_skill("new", parent=tree) / "SKILL.md"
    assert f"{new} is new" in refusal()
    new.unlink()
    assert cli("apply", run_dir, "--json").json["status"] == "applied"
