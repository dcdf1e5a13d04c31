from pathlib import Path

import pytest

from tests.support.cases import QUERIES, ideal


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def staged(cli, agent):
    """Run an eval, and give each trial's folder and files."""
    seen = []

    def look(request):
        seen.append((request["cwd"], files_in(request["cwd"])))
        (request["cwd"] / "left-behind.txt").write_text("from an earlier trial")
        return ideal(request)

    def run(skill, *flags):
        agent.script = look
        assert cli("eval", skill, "--client", agent.spec, "--runs", 1, *flags).code == 0
        return seen

    return run


def test_each_trial_has_a_clean_folder_with_one_copy_and_no_label(staged, make_skill):
    skill = make_skill(queries=QUERIES)
    before = files_in(skill)
    trials = staged(skill, "--jobs", 10)
    assert len(trials) == 11
    for folder, files in trials:
        assert [Path(name).parts[-2:] for name in files if not name.startswith(".git/")] == [(skill.name, "SKILL.md")]
        assert not folder.exists()
        assert not folder.is_relative_to(Path.home())
    assert files_in(skill) == before
    assert not list(skill.with_name("ledger-report-workspace").rglob("SKILL.md"))


def test_a_whole_project_as_fixtures_brings_no_copy_label_or_client_setting(staged, make_skill, tmp_path):
    project = tmp_path / "project"
    skill = make_skill(queries=QUERIES, parent=project / "skills")
    make_skill(parent=project / "vendored")
    labels = project / "labels.json"
    labels.write_bytes((skill / "evals/triggers.json").read_bytes())
    for name in ("data/march.csv", ".claude/settings.json", ".mcp.json", ".github/hooks/a.json", ".github/ci.yml"):
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text("{}")
    for _, files in staged(skill, "--fixtures", project, "--queries", labels):
        others = {name for name in files if not name.startswith(".git/") and not name.endswith("SKILL.md")}
        assert others == {"data/march.csv", ".github/ci.yml"}
        assert sum(name.endswith("SKILL.md") for name in files) == 1


def test_a_copy_in_the_catalog_does_not_shadow_the_skill(staged, agent, make_skill, tmp_path):
    make_skill(description="An old copy.", parent=tmp_path / "catalog")
    make_skill("other", "A neighbour.", parent=tmp_path / "catalog")
    staged(make_skill(queries=QUERIES), "--catalog", tmp_path / "catalog", "--description", "A candidate.")
    listed = [(each["name"], each["description"]) for each in agent.trials[0]["skills"]]
    assert listed == [("ledger-report", "A candidate."), ("other", "A neighbour.")]


def test_one_worker_keeps_its_folder_for_the_control_and_every_description(staged, make_skill):
    skill = make_skill(queries=QUERIES)
    staged(skill, "--jobs", 1)
    trials = staged(skill, "--jobs", 1, "--description", "A candidate.")
    assert len(trials) > 20
    assert len({folder for folder, _ in trials}) == 1
