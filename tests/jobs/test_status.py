"""`status`, on stored results that a scripted client gave. A skill loads if its description has the query's topic."""

import shlex
from pathlib import Path
from types import SimpleNamespace

import pytest

from optimizer.clients.protocol import ClientInfo, Listing
from optimizer.clients.registry import open_client
from optimizer.jobs.settings import StatusSettings
from optimizer.jobs.status import listing
from optimizer.jobs.status.ranking import worst_first
from optimizer.skills.discover import find_skills
from tests.support.harnesses.claude_code import HARNESS
from tests.support.ledger import write_skill
from tests.support.scripted.server import ScriptedServer
from tests.support.topics import HELD_YES, SET, TRAIN_YES, TopicClient, covering, rows, write_json

TREE = Path("my skills")
PAID = ("--client", "scripted", "--runs", 1, "--jobs", 1)
TWIN = 'Merges PDF forms and rotates scanned pages. Use when the user says "merge PDFs" or "rotate a page".'


@pytest.fixture(autouse=True)
def client(monkeypatch):
    scripted = TopicClient("scripted")
    monkeypatch.setattr(
        "optimizer.trials.choice.open_client",
        lambda spec, *rest: scripted if spec == "scripted" else open_client(spec, *rest),
    )
    return scripted


@pytest.fixture
def add(make_skill):
    """Put a skill in the tree. Its description has the topics in `knows`, and its queries those in `wants`."""

    def write(name, knows="", wants=""):
        queries = rows(wants.split(), [f"not-{name}", f"no-{name}"]) if wants else None
        return make_skill(name, f"Use for {knows or name}.", queries=queries, parent=Path.cwd() / TREE)

    return write


@pytest.fixture
def status(cli):
    """Each skill's problems by code, worst skill first."""

    def run(*arguments):
        ran = cli("status", *(arguments or [TREE]), "--json")
        assert ran.code == 0, ran.out
        return {row["name"]: {each["code"]: each for each in row["problems"]} for row in ran.json["skills"]}

    return run


def words(problem):
    return shlex.split(problem["next_step"])[1:]


def files():
    return {path: path.stat().st_mtime_ns for root in (Path.cwd(), Path.home()) for path in root.rglob("*")}


def test_skills_are_ranked_worst_first_and_nothing_is_spent_or_written(cli, add, status, client):
    add("fine", "apple", "apple")
    add("missing", "birch", "birch cedar")
    add("worse", "nothing", "daisy")
    add("fallen", "elder", "elder")
    cli("check", TREE, "--update-baseline", *PAID)
    add("fallen", "flowers", "elder")
    assert cli("check", TREE / "fallen", *PAID).code == 1
    add("untried", "ginger", "ginger")
    add("bare")
    write_skill(TREE, "twin-a", TWIN), write_skill(TREE, "twin-b", TWIN)
    (add("broken") / "SKILL.md").write_text("No frontmatter.")
    (add("unquoted") / "SKILL.md").write_text("---\nname: unquoted\ndescription: Use when: it hails\n---\n")
    before, trials = files(), len(client.trials)
    found = status()
    assert [(name, next(iter(problems), None)) for name, problems in found.items()] == [
        ("broken", "will_not_load"),
        ("unquoted", "will_not_load"),
        ("fallen", "regressed"),
        ("worse", "misses"),
        ("missing", "misses"),
        ("twin-a", "competes"),
        ("twin-b", "competes"),
        ("untried", "never_measured"),
        ("bare", "no_queries"),
        ("fine", None),
    ]
    assert found["missing"]["misses"]["message"] == "On scripted, it missed 1 of 2 queries."
    assert words(found["missing"]["misses"]) == ["optimize", "my skills/missing", "--catalog", "my skills"]
    assert words(found["worse"]["misses"]) == ["queries", "my skills/worse", "--draft", "10"]  # Too few to split.
    assert (files(), len(client.trials)) == (before, trials)
    ranked = worst_first(find_skills([TREE]).skills, StatusSettings(paths=[TREE]))
    assert [skill.name for skill in ranked] == list(found)[1:]

    for problem in (problem for problems in found.values() for problem in problems.values()):
        job, *flags = words(problem)
        if job != "lint":
            assert cli(job, *flags, "--client", "scripted", "--dry-run").code == 0, problem
    cli(*words(found["unquoted"]["will_not_load"]))
    assert "will_not_load" not in status()["unquoted"]


def test_a_result_counts_only_for_the_description_and_queries_that_it_measured(cli, add, status):
    skill = add("plants", "apple", "apple birch")
    cli("eval", skill, *PAID)
    assert list(status()["plants"]) == ["misses"]
    add("plants", "apple and more", "apple birch")
    assert "has changed since" in status()["plants"]["never_measured"]["message"]
    add("plants", "apple", "apple")
    assert status()["plants"] == {}
    add("plants", "apple", "apple cedar daisy elder fern")
    assert "Only 3 of its 7" in status()["plants"]["never_measured"]["message"]


def test_a_moved_tree_keeps_its_results_and_a_clone_has_its_baselines(cli, add, status):
    cli("eval", add("plants", "apple", "apple birch"), *PAID)
    cli("check", add("trees", "cedar", "cedar daisy"), "--update-baseline", "--workspace", "elsewhere", *PAID)
    found = status(TREE.rename("moved"))
    assert {name: list(problems) for name, problems in found.items()} == {"plants": ["misses"], "trees": ["misses"]}


def test_a_regression_ends_with_the_next_check_that_passes(cli, add, status, client):
    add("plants", "apple", "apple"), add("trees", "birch", "birch")
    cli("check", TREE, "--update-baseline", *PAID)
    client.decide = lambda query, description: False
    cli("check", TREE, "--fresh", *PAID)
    assert "the apple batch" in status()["plants"]["regressed"]["message"]
    add("trees", "birch trunks", "birch")
    assert words(status()["plants"]["regressed"]) == ["check", "my skills"]
    cli("check", TREE, "--update-baseline", *PAID)
    assert list(status()["plants"]) == ["misses"]


def test_an_estimate_is_labelled_and_has_no_say_beside_an_agent(cli, add, status):
    skill = add("plants", "apple", "apple birch")
    cli("eval", skill, "--client", "offline")
    found = status(TREE, "--client", "claude-code", "--no-listing")["plants"]
    assert (found["misses"]["estimate"], found["misses"]["message"][:23]) == (True, "By the offline estimate")
    assert words(found["only_estimated"]) == ["eval", "my skills/plants", "--client", "claude-code"]
    cli("eval", skill, *PAID)
    cli("eval", skill, "--client", "offline")
    assert [each["estimate"] for each in status()["plants"].values()] == [False]


def test_a_winner_is_offered_until_it_is_applied_or_taken_back(cli, make_skill, status):
    skill = make_skill("plants", covering("apple"), queries=SET, parent=Path.cwd() / TREE)
    candidates = write_json(Path("candidates.json"), [covering(*TRAIN_YES, *HELD_YES)])
    cli("optimize", skill, "--candidates", candidates, "--drafts", 0, *PAID)
    apply = words(status()["plants"]["winner_unapplied"])
    assert cli(*apply, "--json").json["status"] == "applied"
    assert status()["plants"] == {}
    cli(*apply, "--undo")
    assert list(status()["plants"]) == ["misses"]
    write_json(candidates, [covering("pebble")])
    cli("optimize", skill, "--candidates", candidates, "--drafts", 0, *PAID)
    assert words(status()["plants"]["misses"])[0] == "report"


def test_routing_confirms_or_clears_a_pair_until_a_description_changes(cli, add, status, client):
    add("fruit", "apple birch orchard harvest pruning seasons, soil and irrigation", "apple birch")
    add("trees", "cedar daisy orchard harvest pruning seasons, soil and irrigation", "cedar daisy")
    assert status()["fruit"]["competes"]["estimate"] is True
    cli("catalog", TREE, *PAID)
    assert status() == {"fruit": {}, "trees": {}}
    add("trees", "apple cedar daisy orchard harvest pruning seasons, soil and irrigation", "cedar daisy")
    assert "may compete" in status()["fruit"]["competes"]["message"]
    cli("catalog", TREE, *PAID)
    problem = status()["fruit"]["competes"]
    assert (problem["estimate"], words(problem)) == (False, ["catalog", "my skills", "--pair", "fruit,trees", "--fix"])
    Path("optimize-description.toml").write_text('[catalog]\naccept = [["trees", "fruit"]]')
    assert status() == {"fruit": {}, "trees": {}}


def test_commands_carry_the_central_queries_and_the_exclusion(add, status):
    add("plants"), add("stones", "onyx", "onyx"), add("skipped")
    write_skill(TREE, "twin-a", TWIN), write_skill(TREE, "twin-b", TWIN)
    Path("tests").mkdir()
    write_json(Path("tests/plants.json"), rows(["apple"], ["onyx"]))
    shared = write_json(Path("tests/negatives.json"), rows([], ["quartz"]))
    found = status(TREE, "--queries", "tests", "--exclude", "skipped")
    assert words(found["plants"]["never_measured"]) == ["eval", "my skills/plants", "--queries", "tests"]
    assert words(found["twin-a"]["competes"])[-4:] == ["--queries", "tests", "--exclude", "skipped"]
    assert "skipped" not in found
    # For one skill, a file that is named would be its whole set.
    own = words(status(TREE, "--queries", shared)["stones"]["never_measured"])[3::2]
    assert own == ["my skills/stones/evals/triggers.json", "tests/negatives.json"]


def test_damaged_files_are_reported_and_stop_nothing(cli, add, status):
    run_dir = Path(cli("eval", add("plants", "apple", "apple"), *PAID, "--json").json["run_dir"])
    (run_dir / "result.json").write_text("{")
    (add("torn", "birch", "birch") / "evals/triggers.json").write_text('[{"query": ')
    write_json(add("one-sided", "cedar", "cedar") / "evals/triggers.json", rows(["cedar"], []))
    found = {name: list(problems) for name, problems in status().items()}
    assert found == {"plants": ["never_measured"], "one-sided": ["queries_unusable"], "torn": ["queries_unusable"]}
    assert [each["code"] for each in cli("status", TREE, "--json").json["notices"]] == [
        "run_unreadable",
        "listing_unchecked",
    ]


def test_with_no_path_it_takes_the_installed_skills_as_their_own_clients_see_them(cli):
    assert "No skill is installed" in cli("status").err
    for folder in (Path.home() / ".claude/skills/mine", Path(".agents/skills/ours")):
        skill = write_skill(folder.parent, folder.name, f"Use for {folder.name}.")
        skill.file.write_text("\ufeff" + skill.file.read_text())  # Only Codex skips such a file.
    write_skill(Path(".claude/skills"), "manual", TWIN, fields="disable-model-invocation: true\n")
    result = cli("status", "--json").json
    assert [(row["name"], [each["code"] for each in row["problems"]]) for row in result["skills"]] == [
        ("ours", ["will_not_load", "no_queries"]),
        ("mine", ["no_queries"]),
        ("manual", []),
    ]
    assert result["listings"] == [{"client": None, "skills": 2, "chars": 44, "tokens": 11}]


def test_repeated_findings_take_a_few_lines(cli):
    for number in range(40):
        write_skill(TREE, f"twin-{number}", TWIN, fields="owner: me\n")
    screen, linted = cli("status", TREE).out.splitlines(), cli("lint", TREE).out
    assert len(screen) < 30
    assert "Lint also finds unknown-field in 40 skills: optimize-description lint 'my skills'" in screen
    assert ("unknown-field: 40 warnings in 40 skills" in linted, len(linted.splitlines()) < 10) == (True, True)
    assert len(cli("lint", TREE, "--json").json["findings"]) == 40


def test_a_client_that_is_set_to_show_no_descriptions_is_one_row_with_its_cure(cli, add, monkeypatch):
    add("plants"), add("stones")
    causes = dict.fromkeys(("plants", "stones"), ("It lists names alone.", "Turn that setting off."))
    client = SimpleNamespace(info=ClientInfo(name="codex", model=None, version="1", evidence="client"))
    monkeypatch.setattr(listing, "open_among", lambda *_, **__: client)
    monkeypatch.setattr(listing, "AgentCli", SimpleNamespace)
    monkeypatch.setattr(listing, "capture_listing", lambda *_, **__: Listing(dict.fromkeys(causes, ""), 400, causes))
    assert cli("status", TREE, "--client", "codex").out.splitlines()[2:6] == [
        "Listed without a description: 2 skills",
        "  plants, stones: Codex shows no description. It lists names alone. Turn that setting off.",
        "    optimize-description inspect 'my skills/plants' --client codex",
        "",
    ]
    assert "Listed without" not in cli("status", TREE, "--client", "codex", "--no-listing").out


@pytest.mark.real_client
def test_one_start_of_a_real_client_shows_who_is_listed_without_a_description(cli, monkeypatch):
    for number in range(50):
        write_skill(TREE, f"skill-{number}", f"Handles task {number}. " * 18)
    captured, capture = [], listing.capture_listing
    monkeypatch.setattr(listing, "capture_listing", lambda *a, **k: captured.append(capture(*a, **k)) or captured[-1])
    with ScriptedServer() as server:
        HARNESS.connect(server.url, monkeypatch)
        result = cli("status", TREE, "--client", "claude-code:claude-haiku-4-5", "--json").json
    [seen] = captured
    bare = {row["name"]: row["problems"][0] for row in result["skills"] if not seen.entries[row["name"]]}
    assert (0 < len(bare) < 50, list(bare), server.requests) == (
        True,
        [row["name"] for row in result["skills"][: len(bare)]],
        [],
    )
    assert {(each["code"], *words(each)) for each in bare.values()} == {
        ("listed_without_description", "catalog", "my skills", "--fit", "--client", "claude-code:claude-haiku-4-5")
    }
    assert result["listings"][1]["chars"] == seen.chars
