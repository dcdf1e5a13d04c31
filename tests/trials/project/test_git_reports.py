"""With --project, git tells an agent what it would in the user's own folder, and nothing of our files."""

import shutil
import subprocess

import pytest

from optimizer.trials.session import Request, run_session
from tests.support.agent import loads_when
from tests.support.harness import all_harnesses
from tests.support.places import commit_all, git, write_files
from tests.support.project import LABELLED, QUERIES, SKILL, commit, edit_in_every_way, reports, set_up, status
from tests.support.scripted.script import RunCommand, Say, turns
from tests.support.scripted.server import ScriptedServer


def test_a_skill_for_uncommitted_changes_loads_once_the_agent_can_see_them(cli, agent, make_skill, tmp_path):
    project = commit_all(write_files(tmp_path / "site", {"page.html": "<p>Open</p>\n"}))
    write_files(project, {"page.html": "<p>Closed</p>\n"})
    skill = make_skill("diff-reviewer", "Reviews changes.", queries=QUERIES)

    def script(request):
        diff = subprocess.run(["git", "diff", "HEAD"], cwd=request["cwd"], capture_output=True, text=True).stdout
        return loads_when(lambda query, skill: query == LABELLED and "+<p>Closed</p>" in diff)(request)

    agent.script = script
    results = [
        cli("eval", skill, flag, project, "--client", agent.spec, "--runs", 1, "--json").json["results"][0]
        for flag in ("--fixtures", "--project")
    ]

    assert [result["recall"] for result in results] == [0, 1]


@pytest.mark.real_client
def test_claude_code_shows_the_model_the_users_changes_and_none_of_ours(shop, make_skill, monkeypatch):
    skill = make_skill("diff-reviewer", "Reviews changes.", queries=QUERIES, parent=shop / ".claude/skills")
    commit(shop, {f".claude/skills/{skill.name}/scripts/run.sh": "echo hi\n", ".claude/rules/tone.md": "Be kind.\n"})
    write_files(shop, {"till.py": "total = 2\n", ".claude/rules/tone.md": "Be blunt.\n"})
    write_files(shop, {".git/info/exclude": "CLAUDE.local.md\n", "CLAUDE.local.md": "Call me Sam.\n"})
    harness = all_harnesses()["claude-code"]
    with ScriptedServer() as server:
        harness.connect(server.url, monkeypatch)
        server.script = turns(RunCommand("git diff HEAD"), RunCommand("git status --short"), Say("Done."))

        run_session(harness.open(), set_up(shop, skill, harness.name), Request(LABELLED, timeout=600))

    shown = [result.strip() for result in max((request.results for request in server.requests), key=len)]
    assert shown == [git(shop, "diff", "HEAD").strip(), git(shop, "status", "--short").strip()]
    assert "Call me Sam." in server.requests[-1].text


def test_git_reports_what_it_does_in_the_users_own_folder(shop, trial):
    git(shop, "tag", "--annotate", "v1", "--message", "The first")
    git(shop, "switch", "--quiet", "--create", "feature/hats")
    commit(shop, {"hats.py": "size = 7\n"})
    edit_in_every_way(shop)

    seen = trial().folder

    assert reports(seen) == reports(shop)
    assert len(status(seen)) == 7
    for command in (["branch"], ["describe"], ["diff", "main...HEAD"]):
        assert git(seen, *command) == git(shop, *command)


def test_short_ids_are_as_long_as_in_a_repository_with_many_more_objects(shop, trial):
    blobs = "".join(f"blob\ndata 5\n{number:05}\n" for number in range(20_000))
    subprocess.run(["git", "fast-import", "--quiet"], input=blobs.encode(), cwd=shop, check=True)

    short = git(trial().folder, "log", "--format=%h")

    assert short == git(shop, "log", "--format=%h")
    assert len(short.strip()) == 8


def test_git_shows_no_edit_to_the_skill_or_its_labels_and_no_file_of_ours(shop, trial, make_skill):
    commit(shop, {f"{SKILL}/scripts/run.sh": "echo hi\n", ".mcp.json": {"mcpServers": {}}})
    make_skill("diff-reviewer", "A new text.", queries={**QUERIES, "more": False}, parent=shop / ".agents/skills")
    git(shop, "add", SKILL)
    make_skill("new-sibling", parent=shop / ".agents/skills")
    write_files(shop, {"till.py": "total = 2\n", ".mcp.json": {"mcpServers": {"a": {}}}})

    seen = trial().folder

    assert status(seen) == [" M till.py"]
    assert git(seen, "diff", "HEAD") == git(shop, "diff", "HEAD", "--", "till.py")
    assert "A new text." in (seen / SKILL / "SKILL.md").read_text()
    assert (seen / ".agents/skills/new-sibling/SKILL.md").exists()


@pytest.mark.parametrize(
    "rules", ["!*.md\n", "*\n!*/\n!*.md\n!.gitignore\n", ".agents/*\n!.agents/skills\n!.agents/skills/**\n"]
)
def test_a_gitignore_that_lets_files_back_in_does_not_show_ours(shop, trial, make_skill, rules):
    commit(shop, {".gitignore": rules})

    seen = trial(skill=make_skill("out [side]", queries=QUERIES)).folder

    assert len(list(seen.glob(".agents/skills/*/SKILL.md"))) == 2
    assert status(seen) == []


def test_an_edit_to_a_rule_shows_only_where_the_rule_is_staged_as_it_is(shop, tmp_path):
    rules = [f".claude/rules/{name}.md" for name in ("kept", "changed", "unstaged", "new")]
    commit(shop, dict.fromkeys(rules[:3], "One.\n"))
    write_files(shop, dict.fromkeys(rules, "Two.\n"))
    setup = set_up(shop)
    folder = shutil.copytree(setup.project.copy, tmp_path / "trial")
    staged = {rules[0]: "Two.\n", rules[1]: "Defused.\n", rules[3]: "Two.\n", "AGENTS.md": "Cut.\n", "till.log": ""}

    setup.project.hide_from_git(write_files(folder, staged), staged)

    assert status(folder) == [f" M {rules[0]}", f"?? {rules[3]}"]
    assert git(folder, "diff", "HEAD") == git(shop, "diff", "HEAD", "--", rules[0])


def test_links_that_staged_files_replace_show_no_change(shop, tmp_path):
    links = {"CLAUDE.md": "AGENTS.md", "lib": "src"}
    for name, target in links.items():
        (shop / name).symlink_to(target)
    commit(shop)
    setup = set_up(write_files(shop, {"AGENTS.md": "Be exact.\n"}))
    folder = shutil.copytree(setup.project.copy, tmp_path / "trial", ignore=lambda *_: links)
    staged = {"CLAUDE.md": "Be exact.\n", "lib/GEMINI.md": "Be kind.\n"}

    setup.project.hide_from_git(write_files(folder, staged), staged)

    assert status(folder) == [" M AGENTS.md"]
    assert git(folder, "diff", "HEAD") == git(shop, "diff", "HEAD")


def test_an_agent_can_stash_commit_and_switch_branches(shop, trial):
    commit(shop, {".env": "TOKEN=1\n"})
    seen = trial().folder
    write_files(seen, {"till.py": "total = 5\n"})

    for command in ("stash", "switch --create work", "stash pop", "commit --all --message Work", "switch main"):
        git(seen, *command.split())

    assert git(seen, "diff", "--name-only", "main", "work") == "till.py\n"
    assert status(seen) == []
