"""A check of a tree: shared trials, what an edit has measured, samples, and a run that is stopped."""

import json
import runpy
import shutil
import subprocess
from pathlib import Path

import pytest
from junitparser import JUnitXml
from sarif_pydantic import Sarif

from optimizer.clients.protocol import Listing
from optimizer.jobs.check import trigger_gate
from optimizer.jobs.check.baseline import BASELINE_FILE, BaselineInputs
from optimizer.jobs.settings import CheckSettings
from optimizer.skills.discover import find_skills
from optimizer.trials import preflight
from optimizer.trials.assembly import Assembly
from tests.support.repository import RepositoryClient, build_repository

FIRST, SECOND, FAR = "billing-desk", "billing-audit", "shipping-audit"


class Tree:
    """A generated repository with its client. Unless it is `paid`, the client is not journaled, which is quicker."""

    def __init__(self, cli, monkeypatch, folder, *, paid=False, runs=3, **sizes):
        self.repository = build_repository(folder, **{"skills": 4, "queries": 20, "negatives": 4} | sizes)
        self.client = RepositoryClient().install(monkeypatch)
        if not paid:
            self.client.info = self.client.info.model_copy(update={"evidence": "offline"})
        paths = self.repository.skills, "--queries", self.repository.queries
        self.command, self.cli = ("check", *paths, "--client", "scripted", "--runs", runs, "--jobs", 1), cli

    def check(self, *flags):
        self.client.asked.clear()
        ran = self.cli(*self.command, "--json", *flags)
        ran.skills = {each["name"]: each for each in ran.json.get("skills", ())}
        return ran

    def baseline(self, name):
        file = self.repository.skills / name / "evals" / BASELINE_FILE
        return json.loads(file.read_text())["clients"][0]["triggers"] if file.exists() else None

    def forget(self, *keys):
        """Take these keys out of every baseline, as an older release wrote it."""

        def without(fields):
            return {key: value for key, value in fields.items() if key not in keys}

        for file in self.repository.skills.rglob(BASELINE_FILE):
            file.write_text(json.dumps(json.loads(file.read_text(), object_hook=without)))


@pytest.fixture
def new_tree(cli, monkeypatch, tmp_path):
    return lambda **options: Tree(cli, monkeypatch, tmp_path, **options)


@pytest.fixture
def tree(new_tree):
    tree = new_tree()
    assert tree.check("--update-baseline").code == 0
    return tree


def counts(skill):
    [client] = skill["clients"]
    return tuple(client[key] for key in ("measured", "spot_checked", "not_measured", "reused"))


def lost(ran):
    return {each["query"] for skill in ran.json["skills"] for each in skill["regressions"]}


@pytest.mark.slow
def test_the_figures_for_26_skills_hold_on_a_noisy_client(tmp_path):
    bench = runpy.run_path(str(Path(__file__).parents[2] / "scripts/bench_check.py"))
    generated, (harmless, *harmful) = bench["GeneratedTree"](tmp_path), bench["TREE_EDITS"]
    assert generated.tree.baseline_trials == 3 * (26 * 50 + 60)
    failed, share = generated.try_edit(harmless, 0)
    assert (failed, share <= 0.15) == (False, True)
    assert sum(generated.try_edit(harmful[seed % 3], seed)[0] for seed in range(10)) >= 9


def test_a_trial_that_one_skill_would_stop_is_watched_for_the_others(new_tree):
    tree = new_tree(paid=True, runs=1, skills=2, queries=2)
    route, shared = tree.client.route, tree.repository.negatives[0]
    tree.client.decide = lambda text, descriptions: (
        sorted(descriptions) if text == shared else route(text, descriptions)
    )
    plan = tree.check("--update-baseline", "--dry-run").json
    assert plan["likely_trials"] == tree.check("--update-baseline").json["spend"]["trials"] == 1 + 2 * 2 + 4
    failing = [
        [row["query"] for row in tree.baseline(name)["queries"] if not row["passed"]] for name in (FIRST, SECOND)
    ]
    assert failing == [[shared], [shared]]


def test_an_edit_says_what_it_did_not_measure(tree, tmp_path):
    tree.repository.reword(FIRST)
    files = {name: tmp_path / name for name in ("junit", "sarif", "markdown")}
    ran = tree.check("--annotations", *(word for name, file in files.items() for word in (f"--{name}", file)))
    assert (ran.code, counts(ran.skills[FIRST])) == (0, (24, 0, 0, 0))
    measured, spot_checked, left, _ = counts(ran.skills[FAR])
    assert (measured, spot_checked + left, spot_checked >= 3, left > 0) == (4, 20, True, True)
    untried = tree.repository.distinct_queries - len(tree.client.asked)
    page = Path(ran.json["run_dir"], "report.html")
    for text in (ran.err, *(file.read_text() for file in (page, *files.values()))):
        assert f"Not measured: {untried} queries" in text


def test_a_neighbour_that_loses_queries_is_measured_in_full(tree):
    taken = tree.repository.take(FIRST, FAR)
    ran = tree.check()
    assert (ran.code, lost(ran), counts(ran.skills[FAR])) == (1, set(taken), (24, 0, 0, 0))


def test_a_shared_negative_is_a_regression_only_of_the_skill_that_takes_it(tree):
    tree.repository.cover(FIRST, [*tree.repository.subjects[FIRST], "poems"])
    ran = tree.check()
    assert [name for name, skill in ran.skills.items() if skill["regressions"]] == [FIRST]


def test_carried_results_are_marked_and_the_next_check_is_free(tree):
    before = tree.baseline(FAR)
    tree.repository.reword(FIRST)
    tree.check("--update-baseline")
    after = tree.baseline(FAR)
    marked = {row["query"] for row in after["queries"] if "last_tried" in row}
    assert (marked, after["measured"]) == (set(tree.repository.positives[FAR]), before["measured"])
    ran = tree.check()
    assert (tree.client.asked, counts(ran.skills[FAR]), counts(ran.skills[FIRST])) == ({}, (0, 0, 20, 4), (0, 0, 0, 24))
    for flags in (["--max-age", 0], ["--fresh", "--update-baseline"]):
        tree.check(*flags)
        assert len(tree.client.asked) == tree.repository.distinct_queries
    assert counts(tree.check().skills[FAR]) == (0, 0, 0, 24)


def test_over_small_edits_every_query_gets_its_turn(tree):
    tried = set()
    for number in range(7):
        tree.repository.describe(FIRST, f"{tree.repository.description(FIRST)} Note {number}.")
        tree.check("--update-baseline")
        assert len(tree.client.asked) < tree.repository.distinct_queries
        tried |= tree.client.asked.keys()
    assert len(tried) == tree.repository.distinct_queries


def test_an_added_skill_is_an_edit(tree):
    subject = tree.repository.subjects[FAR][0]
    tree.repository.cover("newcomer", [subject])
    route = tree.client.route
    tree.client.decide = lambda text, descriptions: ["newcomer"] if subject in text else route(text, descriptions)
    ran = tree.check()
    assert (ran.code, len(lost(ran)), counts(ran.skills[FIRST])[2] > 0) == (1, 4, True)


@pytest.mark.parametrize(("most_named", "older"), [(1, ()), (30, ("others", "lists_others"))])
def test_a_removed_skill_gives_up_the_near_misses_that_it_took(new_tree, monkeypatch, most_named, older):
    monkeypatch.setattr("optimizer.jobs.check.baseline._MOST_NAMED_NEIGHBOURS", most_named)
    tree = new_tree(runs=1, near_misses=10)
    route, miss = tree.client.route, tree.repository.near_misses[FAR][0]
    tree.client.decide = lambda text, listed: (
        [FIRST if FIRST in listed else FAR] if text == miss else route(text, listed)
    )
    tree.check("--update-baseline")
    tree.forget(*older)
    shutil.rmtree(tree.repository.skills / FIRST)
    ran = tree.check()
    assert (lost(ran), counts(ran.skills[SECOND])[2] > 0) == ({miss}, True)


def test_a_skill_that_joins_a_plugin_is_an_edit_and_a_command_is_not(tmp_path):
    repository, client = build_repository(tmp_path, 2, 2, 0), RepositoryClient("claude-code")
    for name, text in {".claude-plugin/plugin.json": '{"name": "office"}', "commands/go.md": "Go."}.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)

    def inputs():
        skills = find_skills([repository.skills]).skills
        setup, _ = Assembly(skills, CheckSettings(paths=(tmp_path,)), ["claude-code"]).set_up()
        return BaselineInputs.of(setup.by_name[FIRST], setup, client, "", siblings=True)

    old = inputs()
    repository.cover("newcomer", ["poems"])
    assert inputs().changes_since(old).keys() == inputs().changed_by_neighbours(old) == {"neighbours", "surroundings"}
    (tmp_path / "commands/go.md").write_text("Stop.")
    assert inputs().changed_by_neighbours(old) == {"neighbours"}


def test_an_older_baseline_is_free_and_is_spared_by_an_edit(tree):
    tree.forget("others", "lists_others")
    tree.check()
    assert tree.client.asked == {}
    tree.repository.reword(FIRST)
    assert counts(tree.check().skills[FAR])[2] > 0


def test_a_skill_whose_listing_the_edit_cuts_is_measured(tree, monkeypatch):
    def listing_of(runner, client, setup):
        is_over = "everyday" in setup.by_name[FIRST].description
        return Listing(
            {each.name: "" if is_over and each.name == FAR else each.description for each in setup.skills}, 0
        )

    for module in (preflight, trigger_gate):
        monkeypatch.setattr(module, "AgentCli", RepositoryClient)
        monkeypatch.setattr(module, "listing_of", listing_of)
    tree.repository.reword(FIRST)
    cut = tree.check("--update-baseline").skills[FAR]
    assert (counts(cut), cut["notices"][0]["code"]) == ((24, 0, 0, 0), "description_cut")
    assert cut["changes"][-1] == "how much of its description the client shows"
    tree.repository.reword(SECOND)
    assert counts(tree.check().skills[FAR])[2] > 0


def test_shards_choose_what_one_run_would(tree, cli, tmp_path):
    tree.repository.take(FIRST, FAR)
    for number in (1, 2):
        tree.check("--shard", f"{number}/2", "--workspace", tmp_path / f"shards/{number}")
    assert cli("report", tmp_path / "shards", "--json").json["skills"] == tree.check().json["skills"]


def test_changed_since_sees_a_change_to_central_data(tree):
    for words in ("init", "add .", "-c user.name=t -c user.email=t@example.com commit -m start"):
        subprocess.run(["git", *words.split()], cwd=tree.repository.root, check=True, capture_output=True)
    tree.command = tuple(word / "*.jsonl" if word == tree.repository.queries else word for word in tree.command)
    assert tree.check("--changed-since", "HEAD").skills == {}
    with (tree.repository.queries / "negative.jsonl").open("a") as file:
        file.write('{"prompt": "hum a tune", "expected_skill": ""}\n')
    assert (len(tree.check("--changed-since", "HEAD").skills), tree.client.asked) == (4, {"hum a tune": 2})


def test_a_broken_central_file_does_not_pass_for_removed_queries(tree):
    (tree.repository.queries / "negative.jsonl").write_text('{"prompt": "hum a tune", "expected_skill": ""}\n{"pro')
    before = tree.baseline(FIRST)
    assert (tree.check("--update-baseline").code in (2, 3), tree.baseline(FIRST)) == (True, before)


def test_an_excluded_skill_is_not_checked(new_tree):
    tree = new_tree(queries=2)
    ran = tree.check("--exclude", FIRST, "--update-baseline")
    assert (ran.code, len(ran.skills), tree.baseline(FIRST)) == (0, 3, None)
    assert tree.client.asked.keys().isdisjoint(tree.repository.positives[FIRST])


def test_a_gate_with_no_queries_says_so_and_fails_under_strict(new_tree, cli, tmp_path):
    command = "check", new_tree().repository.skills, "--client", "scripted"
    ran = cli(*command)
    assert (ran.code, "No skill has any queries" in ran.out, "Nothing to do" in ran.out) == (0, True, False)
    assert cli(*command, "--strict", "--junit", tmp_path / "junit").code == 1
    assert "--queries" in (tmp_path / "junit").read_text()


def test_a_baseline_made_from_a_sample_grows(new_tree):
    tree = new_tree()
    ran = tree.check("--sample", 6, "--update-baseline")
    assert (counts(ran.skills[FIRST]), len(tree.baseline(FIRST)["queries"])) == ((6, 0, 18, 0), 6)
    assert (tree.check("--sample", 6).code, tree.client.asked) == (0, {})
    assert counts(tree.check("--update-baseline").skills[FIRST]) == (18, 0, 0, 6)


def test_a_sample_neither_shrinks_a_baseline_nor_accepts_what_it_left_out(tree):
    tree.repository.cover(FIRST, [])
    ran = tree.check("--sample", 4, "--update-baseline")
    accepted = {each["query"] for each in ran.skills[FIRST]["accepted"]}
    assert (len(accepted), ran.skills[FIRST]["removed"], len(tree.baseline(FIRST)["queries"])) == (2, [], 24)
    assert all(sum(counts(skill)[:2]) == 4 for skill in ran.skills.values())
    assert lost(tree.check()) == set(tree.repository.positives[FIRST]) - accepted


def test_a_run_that_stops_at_a_limit_gives_partial_files_and_no_baseline(new_tree, cli, tmp_path):
    tree = new_tree(paid=True, runs=1, queries=4, negatives=2)
    files = {name: tmp_path / name for name in ("junit", "sarif", "markdown")}
    flags = [word for name, file in files.items() for word in (f"--{name}", file)]
    ran = tree.check("--update-baseline", "--max-trials", 5, *flags)
    assert [len(tree.client.asked.keys() & texts) for texts in tree.repository.positives.values()] == [1] * 4
    assert (ran.code, ran.json["partial"]["finished"], ran.json["partial"]["unfinished"]) == (4, 4, 14)
    assert {(each["status"], len(each["unknown"])) for each in ran.skills.values()} == {("unmeasured", 0)}
    assert not any(map(tree.baseline, tree.repository.names))
    for file in (Path(ran.json["run_dir"], "report.html"), *files.values()):
        assert "This result is partial: the run finished 4 of 18 queries." in file.read_text()
    assert JUnitXml.fromfile(str(files["junit"])).errors == 5
    assert Sarif.model_validate_json(files["sarif"].read_text()).runs
    assert cli("report", ran.json["run_dir"]).code == 4

    ran = tree.check("--update-baseline")
    assert (ran.code, ran.json["partial"], tree.client.asked.total()) == (0, None, 14)


def test_a_suspect_that_a_limit_leaves_open_is_no_regression_and_no_pass(new_tree, cli, tmp_path):
    tree = new_tree(paid=True, runs=1, skills=2, queries=2, negatives=2)
    tree.check("--update-baseline")
    tree.repository.cover(SECOND, [])
    shards = [tree.check("--shard", f"{n}/2", "--max-trials", 6, "--workspace", tmp_path / f"s/{n}") for n in (1, 2)]
    stopped = shards[0].skills[SECOND]
    assert ([each.code for each in shards], stopped["regressions"], len(stopped["unconfirmed"])) == ([4, 0], [], 2)
    assert cli("report", tmp_path / "s").code == 4
