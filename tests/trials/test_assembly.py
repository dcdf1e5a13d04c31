"""What is installed with a skill, in each job, and what the result says of it."""

import json
from pathlib import Path

import pytest

from optimizer.jobs.check.baseline import BASELINE_FILE
from optimizer.skills.read import load_skill
from optimizer.trials.assembly import assemble
from optimizer.trials.settings import SetupSettings
from optimizer.trials.setup import Place
from tests.support.agent import loads_when
from tests.support.ledger import NAME, write_skill
from tests.support.places import PLUGIN, commit_all, write_files, write_plugin
from tests.support.quality import codes, contains, with_cases, worker

QUERIES = {"Sum up the accounts": True, "Tell me a joke": False}


@pytest.fixture
def installed_with(cli, agent):
    """The names of the skills that a trial of `eval` has, and the result."""

    def run(skill, *flags):
        agent.requests.clear()
        result = cli("eval", skill, "--client", agent.spec, "--runs", 1, "--fresh", "--json", *flags).json
        return [each["name"] for each in agent.trials[0]["skills"]], result

    return run


def set_up(skill, client="claude-code", **settings):
    return assemble(load_skill(skill), SetupSettings(**settings), [client])


@pytest.mark.parametrize("parent", [".claude/skills", ".agents/skills", ".github/skills", "plugin/skills"])
def test_siblings_are_installed_unasked(installed_with, make_skill, tmp_path, parent):
    write_plugin(tmp_path / "plugin", {})
    skill = make_skill(queries=QUERIES, parent=tmp_path / parent)
    make_skill("mailer", parent=tmp_path / parent)
    names, result = installed_with(skill)
    assert (names, list(result["neighbours"])) == ([NAME, "mailer"], ["mailer"])
    assert installed_with(skill, "--no-siblings")[0] == [NAME]


def test_the_skills_of_a_plain_folder_are_no_siblings(installed_with, make_skill, tmp_path):
    make_skill("mailer", parent=tmp_path / "skills")
    assert installed_with(make_skill(queries=QUERIES, parent=tmp_path / "skills"))[0] == [NAME]


def test_a_sibling_that_cannot_be_read_is_named(installed_with, make_skill, tmp_path):
    write_files(tmp_path, {".claude/skills/torn/SKILL.md": "no frontmatter"})
    names, result = installed_with(make_skill(queries=QUERIES, parent=tmp_path / ".claude/skills"))
    assert names == [NAME]
    assert "torn" in next(each["message"] for each in result["notices"] if each["code"] == "neighbour_skipped")


def test_the_users_own_skills_come_only_with_the_flag(installed_with, make_skill):
    skill = make_skill(queries=QUERIES)
    make_skill("notes", parent=Path.home() / ".claude/skills")
    make_skill(description="An older copy.", parent=Path.home() / ".claude/skills")
    assert installed_with(skill)[0] == [NAME]
    names, result = installed_with(skill, "--installed")
    assert names == [NAME, "notes"]
    assert "neighbour_skipped" in codes(result["notices"])


def test_each_client_gets_only_the_skills_that_it_would_find(make_skill, tmp_path):
    for name, folder in (("for-claude", ".claude/skills"), ("for-codex", ".codex/skills")):
        make_skill(name, parent=tmp_path / "shop" / folder)
    settings = SetupSettings(project=tmp_path / "shop")
    setup, _ = assemble(load_skill(make_skill()), settings, ["claude-code", "codex"])
    assert setup.layouts["claude-code"].unseen == {"for-codex"}
    assert setup.layouts["codex"].unseen == {"for-claude"}
    assert setup.layouts["codex"].places == {"for-codex": Place("", ".codex/skills/for-codex")}


def test_the_project_is_suggested_where_a_skill_lies_in_one(installed_with, make_skill, tmp_path):
    skill = make_skill(queries=QUERIES, parent=tmp_path / "shop/.claude/skills")
    [notice] = [each for each in installed_with(skill)[1]["notices"] if each["code"] == "project_unused"]
    assert f"--project {tmp_path / 'shop'}" in notice["next_step"]
    result = installed_with(skill, "--project", tmp_path / "shop")[1]
    assert "project_unused" not in codes(result["notices"])
    assert result["setup"]["project"] == str(tmp_path / "shop")
    own = make_skill(queries=QUERIES, parent=Path.home() / ".claude/skills")
    assert "project_unused" not in codes(installed_with(own)[1]["notices"])


def test_fixtures_say_which_instructions_they_drop(make_skill, tmp_path):
    files = write_files(tmp_path / "files", {"CLAUDE.md": "Rules", ".claude/rules/a.md": "Rules", "notes.md": "Text"})
    [notice] = set_up(make_skill(), fixtures=files)[1]
    assert set(notice.evidence) == {"CLAUDE.md", ".claude/rules/a.md"}
    assert f"--project {files}" in notice.next_step


def test_two_plugins_may_each_have_a_skill_of_one_name(tmp_path):
    own = write_plugin(tmp_path / "own", {"review": "Reviews accounts."})
    other = write_plugin(tmp_path / "other", {"review": "Reviews code."}, name="workshop")
    setup, notices = set_up(own / "skills/review", catalog=[other])
    assert setup.layouts["claude-code"].places == {
        "review": Place(PLUGIN, "skills/review"),
        "workshop:review": Place("workshop", "skills/review"),
    }
    assert notices == []

    setup, notices = set_up(own / "skills/review", "opencode", catalog=[other])
    assert setup.layouts["opencode"].unseen == {"workshop:review"}
    assert [notice.code for notice in notices] == ["staged_loose", "left_out"]


def test_a_plugin_that_holds_a_copy_of_the_skill_does_not_compete_with_it(tmp_path):
    plugin = write_plugin(tmp_path / "plugin", {NAME: "An older description."})
    setup, notices = set_up(write_skill(tmp_path).folder, catalog=[plugin])
    assert list(setup.by_name) == [NAME]
    assert [notice.code for notice in notices] == ["neighbour_skipped"]


def test_a_manifest_that_cannot_be_read_is_named(tmp_path):
    write_files(tmp_path, {".claude-plugin/plugin.json": '{"name": '})
    setup, [notice] = set_up(write_skill(tmp_path / "skills").folder)
    assert (setup.summary().plugins, notice.code) == ((), "plugin_unread")


@pytest.mark.parametrize(
    ("paths", "file"),
    [
        ('"src/**/*.{ts,tsx}"', "src/example.ts"),
        ('["*.sql"]', "example.sql"),
        ('"docs/**"', "docs/example.txt"),
        ('"**/Dockerfile"', "Dockerfile"),
        ('"**/*.csv"', "data/sales.csv"),
    ],
)
def test_a_skill_with_paths_is_measured_with_a_file_that_matches(tmp_path, paths, file):
    fixtures = write_files(tmp_path / "files", {"data/sales.csv": "1"})
    skill = write_skill(tmp_path, fields=f"paths: {paths}\n").folder
    setup, [notice] = set_up(skill, fixtures=fixtures)
    layout = setup.layouts["claude-code"]
    assert layout.opened == (file,)
    assert file in {*setup.fixture_files, *(place.path for place in layout.files)}
    assert file in notice.message
    assert set_up(skill, "codex")[0].layouts["codex"].opened == ()


def test_a_pattern_cannot_put_a_file_outside_the_trial_folder(tmp_path):
    setup, [notice] = set_up(write_skill(tmp_path, fields='paths: ["../*.py", ".git/hooks/*"]\n').folder)
    assert (setup.layouts["claude-code"].files, notice.code) == ({}, "paths_unmatched")


@pytest.mark.parametrize("key", ["run-hooks", "installed"])
def test_a_settings_file_cannot_run_hooks_or_reach_the_users_skills(cli, make_skill, tmp_path, key):
    write_files(tmp_path, {"optimize-description.toml": f"{key} = true\n"})
    ran = cli("eval", make_skill(queries=QUERIES), "--client", "offline")
    assert ran.code == 2
    assert key in ran.err


def test_a_catalog_tells_two_plugins_skills_of_one_name_apart(cli, agent, make_skill, tmp_path):
    for plugin, topic in (("books", "accounts"), ("workshop", "code")):
        write_plugin(tmp_path / "all" / plugin, {}, name=plugin)
        queries = {f"Review the {topic}": True, "Tell me a joke": False}
        make_skill("review", f"Reviews {topic}.", queries=queries, parent=tmp_path / "all" / plugin / "skills")
    agent.script = loads_when(lambda query, skill: query.split()[-1] in skill["description"])
    result = cli("catalog", tmp_path / "all", "--client", agent.spec, "--runs", 1, "--json").json
    assert result["routing"][0]["labels"] == ["books:review", "workshop:review", "none"]
    assert [row[:2] for row in result["routing"][0]["matrix"][:2]] == [[1, 0], [0, 1]]
    assert "same_name" not in codes(result["notices"])


def test_a_catalog_finds_collisions_with_installed_skills_and_never_rewrites_those(cli, make_skill, tmp_path):
    description = "Builds ledger reports from the accounts of each quarter. Use when asked to sum up the ledger. " * 3
    make_skill(description=description, parent=tmp_path / "skills")
    for name in ("ledger-summary", "ledger-totals"):
        make_skill(name, description, parent=Path.home() / ".claude/skills")
    result = cli("catalog", tmp_path / "skills", "--installed", "--json").json
    assert [NAME in each["skills"] for each in result["collisions"]] == [True, True]
    flags = "--installed", "--client", "offline", "--fit", "--budget", 200, "--json"
    assert [each["skill"] for each in cli("catalog", tmp_path / "skills", *flags).json["fit"]["shortened"]] == [NAME]


def test_the_gate_names_a_change_of_set_up_and_is_free_without_one(cli, agent, make_skill, tmp_path):
    project = write_files(tmp_path / "shop", {"AGENTS.md": "Be brief."})
    skill = make_skill(queries=QUERIES, parent=project / "skills")
    commit_all(project)
    agent.script = loads_when(lambda query, skill: "accounts" in query)

    def check(*flags):
        result = cli("check", skill, "--client", agent.spec, "--runs", 1, "--json", *flags).json
        return result["skills"][0]["changes"], result["skills"][0]["clients"][0]["measured"]

    check("--update-baseline")
    assert (
        "surroundings"
        not in json.loads((skill / "evals" / BASELINE_FILE).read_text())["clients"][0]["triggers"]["inputs"]
    )
    assert check("--project", project, "--update-baseline") == (["set-up (project added)"], 2)
    assert check("--project", project) == ([], 0)
    write_files(project, {"AGENTS.md": "Be thorough."})
    assert check("--project", project) == (["set-up (project edited)"], 2)


def test_a_change_to_a_plugins_commands_affects_all_its_skills(cli, make_skill, tmp_path):
    plugin = write_plugin(tmp_path / "plugin", {})
    make_skill(queries=QUERIES, parent=plugin / "skills")
    commit_all(plugin)
    flags = "--client", "offline", "--changed-since", "HEAD", "--json"
    assert cli("check", plugin, *flags).json["skills"] == []
    write_files(plugin, {"commands/sum.md": "Sum up the accounts."})
    assert len(cli("check", plugin, *flags).json["skills"]) == 1


def test_a_projects_files_are_no_outputs_until_the_agent_changes_them(cli, agent, make_skill, tmp_path):
    project = write_files(tmp_path / "shop", {"app.py": "old", "rates.txt": "seven", "docs/guide.md": "Read me."})
    (project / "manual").symlink_to("docs")
    commit_all(project)
    assertions = [contains("new", file="app.py"), contains("seven", file="rates.txt")]
    skill = with_cases(make_skill(), {"id": 1, "prompt": "Renew the app", "assertions": assertions})

    def work(request, body):
        if body:
            (request["cwd"] / "app.py").write_text("new")
        return "Done."

    agent.script = worker(work)
    result = cli("quality", skill, "--project", project, "--client", agent.spec, "--runs", 1, "--json").json
    runs = {run["arm"]: run for run in result["cases"][0]["runs"]}
    assert [each["name"] for each in runs["with_skill"]["outputs"]] == ["app.py"]
    assert (runs["with_skill"]["pass_rate"], runs["without_skill"]["pass_rate"]) == (1, 0.5)
    assert (project / "app.py").read_text() == "old"


def test_an_installed_skill_keeps_its_folders_name_where_the_client_lists_it_by_that(tmp_path):
    folder = write_skill(tmp_path / ".claude/skills").folder
    folder = folder.rename(folder.with_name("sums"))
    assert set_up(folder)[0].layouts["claude-code"].places == {NAME: Place("", ".claude/skills/sums")}
    assert set_up(folder, "codex")[0].layouts["codex"].places == {}


def test_a_projects_skill_does_not_take_the_folder_of_the_skill_under_test(tmp_path):
    folder = write_skill(tmp_path / "shop/.claude/skills", "mailer").folder
    folder.rename(folder.with_name(NAME))
    setup, notices = set_up(write_skill(tmp_path).folder, project=tmp_path / "shop")
    assert (list(setup.by_name), setup.layouts["claude-code"].places) == ([NAME, "mailer"], {})
    assert any(f"the folder name {NAME} of the skill mailer" in notice.message for notice in notices)
