"""`catalog DIR` with no client: the screen, the gate, and where results go."""

import json
import shutil
from itertools import pairwise
from pathlib import Path

import pytest

from optimizer.jobs.catalog.collisions import clusters
from optimizer.jobs.catalog.results import Collision
from optimizer.jobs.catalog.workspace import workspace_for

EXAMPLES = Path(__file__).parents[2] / "trigger_sets"
PDF = 'Merge and split PDF files. Use when the user says "combine these PDFs".'
STEPS = " ".join(f"Step {number}: check page {number * 7}." for number in range(12))


@pytest.fixture
def twins(make_skill, tmp_path):
    make_skill("pdf-one", PDF, parent=tmp_path / "skills")
    make_skill("pdf-two", PDF, parent=tmp_path / "skills")
    return make_skill("gardening", "Plans vegetable beds.", parent=tmp_path / "skills").parent


def test_the_examples_collide_with_no_client_picked(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("optimizer.trials.choice.default_client", lambda: pytest.fail("picked a client"))
    ran = cli("catalog", shutil.copytree(EXAMPLES, tmp_path / "skills"), "--json")
    result = ran.json
    assert (ran.code, ran.err, result["skills"], result["routing"], result["spend"]) == (0, "", 6, [], None)
    assert result["collisions"][0]["skills"] == ["changelog-tooling", "release-notes"]
    assert result["clusters"] == [["changelog-tooling", "commit-messages", "release-notes"]]
    again = cli("report", result["run_dir"])
    assert "suspicion, not proof" in again.out
    assert "<mark>release notes</mark>" in (Path(result["run_dir"]) / "report.html").read_text()


def test_broken_skills_and_sets_and_shared_names_are_reported_and_the_run_goes_on(cli, twins, make_skill):
    (twins / "bad").mkdir()
    (twins / "bad/SKILL.md").write_bytes(b"\x00\xff no frontmatter")
    (make_skill("cooking", "Scales recipes.", queries=[], parent=twins) / "evals/triggers.json").write_text(
        '[{"query": "x", "should_trigger": tr'
    )
    make_skill("gardening", "Prunes roses.", parent=twins / "vendor")
    ran = cli("catalog", twins, "--client", "offline", "--json")
    assert (ran.code, ran.json["skills"]) == (0, 5)
    assert [Path(each["path"]).parent.name for each in ran.json["broken"]] == ["bad"]
    assert [each["code"] for each in ran.json["notices"]] == ["same_name", "trigger_set_unread", "no_queries"]
    assert [each["kind"] for each in ran.json["collisions"]] == ["same_name", "near_copy"]
    assert [each["installed"] for each in ran.json["entries"] if each["name"] == "gardening"] == [True, False]


def test_the_gate_fails_until_the_pair_is_accepted(cli, twins):
    assert cli("catalog", twins).code == 0
    assert cli("catalog", twins, "--fail-on-collision").code == 1
    assert cli("catalog", twins, "--fail-on-collision", "--accept", "pdf-two, pdf-one").code == 0
    misspelt = cli("catalog", twins, "--fail-on-collision", "--accept", "pdf-one,pdf-too")
    assert (misspelt.code, "pdf-too" in misspelt.out) == (1, True)


def test_a_settings_file_accepts_pairs_and_pairs_0_keeps_its_client_out(cli, twins):
    settings = 'client = "claude-code"\n[catalog]\nfail-on-collision = true\naccept = [["pdf-two", "pdf-one"]]\n'
    (twins.parent / "optimize-description.toml").write_text(settings)
    ran = cli("catalog", twins, "--pairs", 0, "--json")
    assert (ran.code, ran.json["gated"], ran.json["collisions"][0]["accepted"]) == (0, True, True)


def test_merging_is_advised_only_where_the_instructions_agree_too(cli, twins, make_skill):
    assert cli("catalog", twins, "--json").json["collisions"][0]["merge"] == ""
    for name in ("pdf-one", "pdf-two"):
        make_skill(name, PDF, body=STEPS, parent=twins)
    assert "Consider merging them. Their instructions are nearly the same." in cli("catalog", twins).out


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        (["--apply"], "--apply needs --fix or --fit"),
        (["--fix", "--fit"], "then run --fix"),
        (["--accept", "pdf-one"], "two skill names"),
        (["--budget", 0], "--budget"),
        (["--fit"], "Pass --budget CHARS"),
        (["--add", "nowhere"], "nowhere"),
        (["--queries", "absent.json"], "absent.json does not exist"),
    ],
)
def test_bad_flags_say_what_to_do_and_write_nothing(cli, twins, flags, says):
    ran = cli("catalog", twins, *flags)
    assert (ran.code, says in ran.err, workspace_for([twins]).folder.exists()) == (2, True, False)


def test_a_folder_with_no_skill_is_bad_input(cli, tmp_path):
    ran = cli("catalog", tmp_path)
    assert (ran.code, "No SKILL.md was found" in ran.err) == (2, True)


def test_a_dry_run_writes_nothing(cli, twins):
    assert cli("catalog", twins, "--dry-run", "--json").json["max_trials"] == 0
    assert [path.name for path in twins.parent.iterdir()] == ["skills"]


def test_results_go_beside_the_catalog_unless_that_would_surprise(twins, make_skill, monkeypatch):
    assert workspace_for([twins]).folder == twins.with_name("skills-workspace")
    assert workspace_for([twins], twins / "out").folder == twins / "out"
    state = Path.home() / ".local/state/optimize-description"
    own = make_skill(parent=Path.home() / ".claude/skills").parent
    project = make_skill(parent=twins.parent / "project/.agents/skills").parent
    surprises = [[own], [project], [Path.home()], [twins / "pdf-one", twins / "pdf-two"], [twins, twins.parent]]
    places = [workspace_for(dirs).folder for dirs in surprises]
    monkeypatch.chdir(twins)
    places.append(workspace_for([Path()]).folder)
    assert {place.parent for place in places} == {state}
    assert len(set(places)) == len(places)


def test_users_text_stays_text(cli, make_skill, tmp_path):
    text = "Formats <script>alert(1)</script> [bold]tables[/bold] \x1b[31m (a+b) reports."
    for folder in ("one", "two"):
        file = make_skill(folder, text, queries={"<img src=x> tables reports": folder == "one"}, parent=tmp_path / "s")
        skill = file / "SKILL.md"
        skill.write_text(skill.read_text().replace(f"name: {folder}", f"name: {json.dumps(f'<b>[red]{folder}')}"))
    ran = cli("catalog", tmp_path / "s", "--client", "offline")
    [page] = (file.read_text() for file in tmp_path.glob("s-workspace/runs/*/report.html"))
    assert ("<b>[red]one" in ran.out, "\x1b" in ran.out) == (True, False)
    assert "&lt;img src=x&gt;" in page
    assert not any(tag in page for tag in ("<script", "<img", "<b>["))


def test_a_chain_of_weak_pairs_does_not_become_one_cluster():
    names = [f"s{number:02}" for number in range(30)]
    chain = [
        Collision(skills=(a, b), paths=(a, b), score=0.3, kind="same_topic", reason="") for a, b in pairwise(names)
    ]
    assert [len(cluster) for cluster in clusters(chain)] == [12, 12, 6]


def test_a_pair_is_printed_once_however_many_copies_its_skills_have(cli, make_skill, tmp_path):
    for client in (".agents", ".claude"):
        for name in ("reader", "scanner"):
            make_skill(
                name, "Pulls tables and text out of scanned invoices.", parent=tmp_path / "repo" / client / "skills"
            )
    assert cli("catalog", tmp_path / "repo").out.count("reader and scanner") == 1
