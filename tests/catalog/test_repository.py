"""`catalog` on a repository with central queries: samples, pairs, and runs that stop early."""

import json
from collections import Counter
from pathlib import Path

import pytest

from optimizer.clients.events import Failed
from tests.support.repository import RepositoryClient, build_repository, describing
from tests.support.shop import rewrite


@pytest.fixture
def repository(tmp_path):
    return build_repository(tmp_path / "repo", skills=4, queries=10, negatives=4)


@pytest.fixture
def scripted(monkeypatch):
    return RepositoryClient().install(monkeypatch)


@pytest.fixture
def catalog(cli, scripted, repository):
    def run(*flags):
        central = "--queries", repository.queries, "--client", "scripted", "--runs", 1, "--jobs", 1
        return cli("catalog", repository.skills, *central, *flags)

    return run


def codes(result):
    return [each["code"] for each in result["notices"]]


def stored(repository):
    return json.loads(
        max(repository.root.glob("*-workspace/runs/*/result.json"), key=lambda f: f.stat().st_mtime_ns).read_text()
    )


def test_a_central_folder_is_routed_with_one_trial_for_each_query(catalog, scripted, repository):
    result = catalog("--json").json
    [routing] = result["routing"]
    assert [row[at] for at, row in enumerate(routing["matrix"])] == [10, 10, 10, 10, 4]
    assert (len(scripted.trials), len(scripted.asked)) == (44, repository.distinct_queries)
    assert codes(result) == ["shared_negatives"]


@pytest.mark.parametrize(
    "files",
    [
        {"billing-desk.json": [{"query": "sort the invoices", "should_trigger": True}]},
        {"billing-desk/should_trigger.txt": "sort the invoices\n"},
        {"x.json": {"skill": "billing-desk", "should_trigger": ["sort the invoices"], "should_not_trigger": ["a b"]}},
        {
            "x.json": {
                name: {"should_trigger": [f"sort the {x}"]} for name, x in (("pdf", "a"), ("billing-desk", "invoices"))
            }
        },
    ],
)
def test_a_file_that_queries_reads_is_routed_too(cli, scripted, repository, tmp_path, files):
    [(name, content)] = files.items()
    (file := tmp_path / "elsewhere" / name).parent.mkdir(parents=True)
    file.write_text(content if isinstance(content, str) else json.dumps(content))
    audited = cli("queries", repository.skills / "billing-desk", "--queries", file, "--json").json["queries"]
    routed = cli("catalog", repository.skills, "--queries", file, "--client", "scripted", "--json").json["routing"][0]
    assert {q["query"]: q["labels"] for q in routed["queries"]} == {
        q["text"]: {"billing-desk": q["should_trigger"]} for q in audited
    }


def test_a_broken_or_stray_file_is_reported_and_the_rest_are_routed(catalog, repository):
    (repository.queries / "billing-desk.jsonl").write_text('{"prompt": ')
    (repository.queries / "retired.jsonl").write_text('{"prompt": "an old one", "expected_skill": "retired"}')
    (repository.queries / "billing-audit.txt").write_text("some notes on this skill")
    result = catalog("--json").json
    assert len(result["routing"][0]["queries"]) == 34
    assert {"trigger_set_unread", "queries_unmatched", "passed_over"} < set(codes(result))


def test_a_larger_sample_pays_only_for_what_it_adds(catalog, scripted):
    small = catalog("--sample", 4, "--json").json
    assert Counter(Counter(q["expected"] for q in small["routing"][0]["queries"]).values()) == {2: 5}
    assert "sampled" in codes(small)
    catalog("--sample", 8)
    assert (len(scripted.trials), len(scripted.asked)) == (20, 20)


def test_a_stopped_run_has_some_of_every_skill_and_goes_on_without_paying_twice(catalog, scripted, repository):
    ran = catalog("--max-trials", 10, "--fail-on-collision")
    result = stored(repository)
    [routing] = result["routing"]
    assert (ran.code, result["partial"]["finished"], result["partial"]["unfinished"]) == (4, 9, 35)
    assert {query["expected"] for query in routing["queries"]} == {*repository.names, "none"}
    assert (routing["untried"], routing["unknown"], sum(map(sum, routing["matrix"]))) == (35, 0, 9)
    assert "cleared" not in {each["status"] for each in result["collisions"]}
    assert "partial" in ran.out and "Gate not passed" in ran.out and "Gate passed" not in ran.out
    assert "Partial result" in Path(result["run_dir"], "report.html").read_text()
    assert catalog("--json").json["partial"] is None
    assert set(scripted.asked.values()) == {1}


def test_an_outage_keeps_the_matrix_and_its_exit_code(catalog, scripted, repository):
    events = scripted.events
    scripted.events = lambda *given: (
        (x for x in [Failed("auth", "logged out")]) if scripted.trials[7:] else events(*given)
    )
    assert catalog().code == 3
    result = stored(repository)
    assert (result["partial"]["exit_code"], sum(map(sum, result["routing"][0]["matrix"]))) == (3, 8)


def test_a_fix_that_is_stopped_keeps_its_routing_and_applies_nothing(cli, catalog, scripted, repository):
    repository.take("billing-audit", "billing-desk", 3)
    taking = repository.description("billing-audit")
    scripted.replies = [
        rewrite(*(describing("billing", repository.subjects[n]) for n in ("billing-audit", "billing-desk")))
    ]
    assert catalog("--fix", "--apply", "--drafts", 0, "--max-trials", 48).code == 4
    result = stored(repository)
    assert (result["verdict"], result["edits"], len(result["routing"][0]["queries"])) == (None, [], 44)
    assert "not_finished" in codes(result)
    assert "nothing to apply" in cli("apply", result["run_dir"]).out
    assert repository.description("billing-audit") == taking
    assert catalog("--fix", "--apply", "--drafts", 0, "--json").json["applied"]


def test_pair_runs_and_reports_only_that_pair(catalog, scripted, repository):
    repository.take("billing-audit", "shipping-desk")
    repository.take("shipping-audit", "billing-desk")
    result = catalog("--pair", "Shipping-Desk,billing-audit", "--json").json
    assert [(each["skills"], each["status"]) for each in result["collisions"]] == [
        (["billing-audit", "shipping-desk"], "observed")
    ]
    assert set(scripted.asked) == {*repository.positives["billing-audit"], *repository.positives["shipping-desk"]}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--pair", "biling-desk,billing-audit"), "Did you mean billing-desk"),
        (("--pair", "billing-desk,Billing-Desk"), "twice"),
        (("--pair", "billing-desk"), "two skill names"),
        (("--pair", "billing-desk,billing-audit", "--pairs", 2), "only one"),
    ],
)
def test_a_wrong_pair_is_refused_before_any_trial(catalog, scripted, flags, message):
    ran = catalog(*flags)
    assert (ran.code, message in " ".join(ran.err.split()), scripted.trials) == (2, True, [])


def test_fix_takes_the_worst_pair_of_routing_before_the_screens(catalog, scripted, repository):
    """The decisions have nothing to do with the wording, so the screen suspects other pairs."""
    thieves = dict.fromkeys(repository.positives["billing-desk"][:8], "shipping-audit")
    thieves |= dict.fromkeys(repository.positives["shipping-desk"][:2], "shipping-audit")
    scripted.decide = lambda text, shown: [thieves[text]] if text in thieves else scripted.route(text, shown)
    worst, one_pair = [["billing-desk", "shipping-audit"]], ("--fix", "--iterations", 2, "--drafts", 0, "--json")
    scripted.replies = ["no rewrite"]
    assert [each["skills"] for each in catalog("--pairs", 0, "--json").json["collisions"][:1]] != worst
    catalog(*one_pair)
    assert stored(repository)["fix"]["pairs"] == worst
    catalog(*one_pair, "--pairs", 1)
    assert stored(repository)["fix"]["pairs"] == worst


def test_an_excluded_skill_is_left_out_and_its_file_is_no_stray(catalog, scripted):
    result = catalog("--exclude", "shipping-*", "--json").json
    assert (result["skills"], codes(result)) == (2, ["excluded", "shared_negatives"])
    assert {name for _, shown in scripted.trials for name in shown} == {"billing-desk", "billing-audit"}


def test_the_settings_files_queries_start_no_trial_and_serve_every_command(cli, scripted, repository):
    (repository.root / "optimize-description.toml").write_text('queries = "activation/*.jsonl"\nsample = 6\n')
    assert cli("catalog", repository.skills, "--json").json["routing"] == []
    skill = repository.skills / "billing-desk"
    assert len(cli("queries", skill, "--json").json["queries"]) == 14
    cli("eval", skill, "--client", "scripted", "--runs", 1)
    assert len(scripted.asked) == 6
    searched = cli("optimize", skill, "--client", "scripted", "--iterations", 1, "--json").json["split"]
    assert {*searched["train"], *searched["held_out"]} == set(scripted.asked)


@pytest.mark.parametrize("command", ["catalog", "eval"])
def test_no_trial_sees_any_central_file(cli, scripted, repository, command):
    (repository.root / "notes.json").write_text("{}")
    seen, events = set(), scripted.events
    scripted.events = lambda task, spawn: (
        seen.update(f.name for f in task.folder.rglob("*.json*")) or events(task, spawn)
    )
    subject = repository.skills / ("" if command == "catalog" else "billing-desk")
    flags = "--queries", repository.queries, "--fixtures", repository.root, "--sample", 2, "--runs", 1
    assert cli(command, subject, *flags, "--client", "scripted").code == 0
    assert seen == {"notes.json"}


def test_with_no_folder_it_takes_the_skills_installed_for_the_user_and_this_folder(cli, make_skill, monkeypatch):
    assert "No skill is installed" in cli("catalog").err
    make_skill("mine", parent=Path.home() / ".claude/skills")
    make_skill("ours", parent=Path.cwd() / ".agents/skills")
    make_skill("loose", parent=Path.cwd() / "drafts")
    Path(".git").mkdir()
    monkeypatch.chdir("drafts")
    assert {each["name"] for each in cli("catalog", "--json").json["entries"]} == {"mine", "ours"}
    assert "optimize-description catalog --client" in " ".join(cli("catalog").out.split())
