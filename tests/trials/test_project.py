"""With --project, an agent finds what it would in the user's own folder, and can change nothing there."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from optimizer.base.digest import hash_file
from optimizer.skills.read import load_skill
from optimizer.trials import git_history, work_tree
from optimizer.trials.assembly import assemble
from optimizer.trials.session import Request, run_session
from optimizer.trials.settings import SetupSettings
from tests.support.agent import loads_when
from tests.support.harness import all_harnesses
from tests.support.places import commit_all, contents, git, write_files, write_plugin
from tests.support.scripted.script import RunCommand, Say, turns
from tests.support.scripted.server import ScriptedServer

LABELLED = "review what I have changed today"
QUERIES = {LABELLED: True, "name three rivers": False}
SKILL = ".agents/skills/diff-reviewer"
REPORTS = [
    ("status", "--porcelain=v2", "--branch", "--no-ahead-behind"),
    ("diff", "HEAD"),
    ("diff", "--cached"),
    ("diff",),
    ("log", "--format=%H %an %s", "--name-only"),
]


@pytest.fixture
def shop(tmp_path, make_skill):
    """A committed project, with the skill under test and its labels in it."""
    root = tmp_path / "shop"
    write_files(root, {"till.py": "total = 1\n", "old.py": "gone = 1\n", "src/tax.py": "rate = 19\n"})
    write_files(root, {".gitignore": "*.log\n", "AGENTS.md": "Be brief.\n"})
    make_skill("diff-reviewer", "Reviews changes.", queries=QUERIES, parent=root / ".agents/skills")
    return commit_all(root)


@pytest.fixture
def trial(cli, agent, tmp_path, shop):
    """Run `eval` in a project. Returns the result, with a copy of what the agent found as its `folder`."""

    def run(project=shop, *flags, skill=shop / SKILL, code=0):
        folder = tmp_path / f"seen-{len(agent.requests)}"

        def script(request):
            if request["query"] == LABELLED:
                shutil.copytree(request["cwd"], folder, symlinks=True)
            return loads_when(lambda query, skill: query == LABELLED)(request)

        agent.script = script
        flags = (*flags, "--client", agent.spec, "--runs", 1, "--jobs", 1, "--workspace", f"{folder}-results", "--json")
        ran = cli("eval", skill, "--project", project, *flags)
        assert ran.code == code, ran.out + ran.err
        ran.folder = folder
        return ran

    return run


def reports(folder):
    return [git(folder, *command) for command in REPORTS]


def status(folder):
    return git(folder, "status", "--porcelain", "--untracked-files=all").splitlines()


def files(folder):
    return {name for path in contents(folder) if not (name := path.relative_to(folder).as_posix()).startswith(".git/")}


def said(ran, code="project_left_out"):
    [found] = [notice for notice in ran.json["notices"] if notice["code"] == code]
    return "\n".join([found["message"], found["next_step"], *found["evidence"]])


def everything_in_git(folder):
    """The contents of every object, as it is stored."""
    command = ["git", "--no-replace-objects", "cat-file", "--batch-all-objects", "--batch"]
    return subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout.decode(errors="replace")


def commit(folder, changes=None):
    write_files(folder, changes or {})
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message", "Change the files")


def edit_in_every_way(root):
    write_files(root, {"till.py": "total = 2\n", "added.py": "new = 1\n", "soon.py": "later = 1\n"})
    git(root, "add", "till.py", "added.py")
    git(root, "add", "--intent-to-add", "soon.py")
    git(root, "mv", "src/tax.py", "src/vat.py")
    write_files(root, {"till.py": "total = 3\n", "notes/idea.txt": "Sell hats.\n"})
    (root / "old.py").unlink()
    (root / "AGENTS.md").chmod(0o755)


def set_up(root, skill=SKILL, client="command"):
    setup, _ = assemble(load_skill(root / skill), SetupSettings(project=root), [client])
    return setup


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


def test_labels_are_in_neither_the_files_nor_the_history(shop, trial, make_skill):
    make_skill("other", queries={"secret of another skill": True}, parent=shop / "library")
    commit(shop, {"sets/extra.json": [{"query": "secret first", "should_trigger": False}], "evals/run.py": "go()\n"})
    commit(shop, {"sets/extra.json": [{"query": "secret second", "should_trigger": False}]})
    write_files(shop, {"library/other-workspace/runs/1/result.json": "secret result"})

    ran = trial(shop, "--queries", shop / "sets/extra.json", "--queries", shop / SKILL / "evals/triggers.json")

    stored = everything_in_git(ran.folder) + str(contents(ran.folder).values())
    assert "total = 1" in everything_in_git(ran.folder)
    assert "secret" not in stored
    assert LABELLED not in stored
    assert "not in this copy" in git(ran.folder, "show", "HEAD:sets/extra.json")
    assert "+go()" in git(ran.folder, "log", "--patch")
    assert {"evals/run.py", "library/other/SKILL.md"} <= files(ran.folder)
    assert f"{SKILL}/evals, library/other-workspace, library/other/evals, sets/extra.json" in said(ran)


def test_labels_outside_the_skills_folder_are_left_out(shop):
    labels = ["sets/linked.json", "evals/diff-reviewer/cases.json", "kit/evals/case.yaml"]
    write_plugin(shop / "kit", {"stapler": "Staples."})
    write_files(shop, dict.fromkeys([*labels, "sets/readme.txt", "evals/run.py"], "[]"))
    (shop / SKILL / "evals/more.json").symlink_to(shop / labels[0])

    names = set_up(shop).project.files.keys()

    assert {name for name in names if name.startswith("sets") or "evals" in name} == {"sets/readme.txt", "evals/run.py"}


def test_labels_stay_out_of_the_history_after_the_skill_has_moved(shop, trial, make_skill):
    git(shop, "mv", SKILL, "diff-reviewer")
    commit(shop)
    skill = make_skill("diff-reviewer", "A newer text.", queries={LABELLED: True, "other": False}, parent=shop)
    commit(shop)
    git(shop, "mv", "diff-reviewer", SKILL)
    commit(shop)

    stored = everything_in_git(trial(skill=shop / ".agents/skills" / skill.name).folder)

    assert "total = 1" in stored
    assert not any(text in stored for text in (LABELLED, "Reviews changes.", "A newer text."))


def test_an_agent_can_stash_commit_and_switch_branches(shop, trial):
    commit(shop, {".env": "TOKEN=1\n"})
    seen = trial().folder
    write_files(seen, {"till.py": "total = 5\n"})

    for command in ("stash", "switch --create work", "stash pop", "commit --all --message Work", "switch main"):
        git(seen, *command.split())

    assert git(seen, "diff", "--name-only", "main", "work") == "till.py\n"
    assert status(seen) == []


def test_a_copy_of_the_skill_with_its_old_description_is_left_out(shop, trial):
    for place in ("dist/diff-reviewer", "attic/reviewer-2023"):
        shutil.copytree(shop / SKILL, shop / place)
    commit(shop)

    ran = trial()

    assert not any(name.startswith(("dist", "attic")) for name in files(ran.folder))
    assert status(ran.folder) == []
    assert "other copies of the skills: attic/reviewer-2023, dist/diff-reviewer" in said(ran)


def test_a_project_that_is_itself_the_skill_keeps_its_other_files(trial, make_skill):
    root = commit_all(write_files(make_skill("whole", queries=QUERIES), {"tool.py": "run()\n"}))

    seen = trial(root, skill=root).folder

    assert {name for name in files(seen) if not name.startswith(".agents")} == {"tool.py"}
    assert status(seen) == []


def test_ignored_files_credentials_remotes_and_stashes_stay_behind(shop, trial):
    commit(shop, {".env": "KEY=hush\n", ".env.example": "KEY=\n", "tests/server.pem": "for tests\n"})
    commit(shop, {".gitmodules": '[submodule "a"]\n\tpath = a\n\turl = https://me:hush@example.com/a\n'})
    git(shop, "remote", "add", "origin", "https://me:hush@example.com/shop")
    commit(shop, {"till.py": "hush = 'on a remote'\n"})
    git(shop, "update-ref", "refs/remotes/origin/main", "HEAD")
    git(shop, "reset", "--hard", "HEAD~")
    write_files(shop, {"till.py": "hush = 'stashed'\n"})
    git(shop, "stash")
    write_files(Path.home(), {".config/git/ignore": "*.mine\n"})
    write_files(shop, {".git/info/exclude": "*.local\n"})
    write_files(shop, dict.fromkeys(["run.log", "a.mine", "b.local", "deploy/prod.key", "web/.env.prod"], "hush"))

    ran = trial()

    assert "hush" not in everything_in_git(ran.folder) + str(contents(ran.folder).values())
    assert {".env.example", "tests/server.pem"} <= files(ran.folder)
    assert status(ran.folder) == []
    assert git(ran.folder, "remote") + git(ran.folder, "stash", "list") + git(ran.folder, "reflog") == ""
    for words in ("ignored files: a.mine, b.local, run.log", ".env, deploy/prod.key, web/.env.prod", "stashes"):
        assert words in said(ran)


def test_the_notice_names_only_what_the_project_has(shop, trial):
    assert said(trial()).splitlines()[0] == "The project's copy leaves out labels and results; reflogs."


def test_the_ignore_file_that_the_users_settings_name_counts(shop, trial):
    write_files(
        Path.home(), {".gitconfig": "[include]\npath = more", "more": "[core]\nexcludesFile = ~/no", "no": "*.x"}
    )

    assert "a.x" not in files(trial(write_files(shop, {"a.x": ""})).folder)


def test_a_hostile_project_runs_nothing_and_is_left_as_it_was(shop, trial, tmp_path, monkeypatch):
    marks = write_files(tmp_path / "marks", {"run": f'#!/bin/sh\ntouch "{tmp_path}/marks/ran"\ncat\n'})
    (run := marks / "run").chmod(0o755)
    inner = commit_all(write_files(shop / "vendor/inner", {"lib.py": "x = 1\n"}))
    commit(shop, {".gitattributes": "* filter=evil diff=evil\n"})
    git(shop, "init", "--quiet", "--bare", "vendor/bare")
    settings = f"""
        [core]\nfsmonitor = {run}\npager = {run}\nsshCommand = {run}\nalternateRefsCommand = {run}
        [filter "evil"]\nclean = {run}\nsmudge = {run}\n[diff "evil"]\ntextconv = {run}\n[diff]\nexternal = {run}
        [alias]\nst = !{run}
    """
    write_files(tmp_path, {"included": settings})
    write_files(Path.home(), {".gitconfig": settings})
    for folder in (shop / ".git", inner / ".git", shop / "vendor/bare"):
        with (folder / "config").open("a") as file:
            file.write(f"{settings}\n[include]\npath = {tmp_path}/included\n[core]\nworktree = {marks}\n")
        for hook in ("post-index-change", "reference-transaction", "pre-commit"):
            (folder / "hooks").mkdir(exist_ok=True)
            shutil.copy(run, folder / "hooks" / hook)
    write_files(shop, {"till.py": "total = 2\n", "vendor/inner/lib.py": "x = 2\n"})
    os.utime(shop / "old.py", (1, 1))
    before = contents(shop), {path: path.stat().st_mtime_ns for path in shop.rglob("*")}

    with monkeypatch.context() as inherited:
        inherited.setenv("GIT_INDEX_FILE", str(shop / ".git/index"))
        inherited.setenv("GIT_TRACE", str(marks / "trace"))
        inherited.setenv("GIT_CONFIG_PARAMETERS", f"'core.fsmonitor={run}'")
        ran = trial()

    (Path.home() / ".gitconfig").unlink()
    assert status(ran.folder) == [" M till.py"]
    assert "+total = 2" in git(ran.folder, "diff", "HEAD")
    git(ran.folder, "commit", "--all", "--message", "Work")
    assert [path.name for path in marks.iterdir()] == ["run"]
    assert (contents(shop), {path: path.stat().st_mtime_ns for path in shop.rglob("*")}) == before
    assert {name for name in files(ran.folder) if name.startswith("vendor")} == {"vendor/inner/lib.py"}
    assert "git hooks; git's filters and other settings" in said(ran)
    assert "repositories: vendor/bare, vendor/inner" in said(ran)


def test_links_inside_stay_links_and_links_out_are_named(shop, trial, tmp_path):
    outside = write_files(tmp_path / "outside", {"tax.py": "hush\n"})
    write_files(shop, {".claude/CLAUDE.md": "Be kind.\n"})
    inside = {"CLAUDE.md": "AGENTS.md", "lib/up": "./../old.py", "whole": shop / "till.py", "round": "../shop/till.py"}
    out = {"key": outside / "tax.py", "near": "../outside", "answers": f"{SKILL}/evals", "state": ".git/config"}
    (shop / "lib").mkdir()
    for name, target in (inside | out | {"GEMINI.md": ".claude/CLAUDE.md", "broken": "nowhere"}).items():
        (shop / name).symlink_to(target)
    commit(shop)
    shutil.rmtree(shop / "src")
    (shop / "src").symlink_to(outside)
    os.mkfifo(shop / "pipe")

    ran = trial()

    links = {path.name: os.readlink(path) for path in ran.folder.rglob("*") if path.is_symlink()}  # noqa: PTH115
    assert links == {
        **{"CLAUDE.md": "AGENTS.md", "up": "./../old.py", "broken": "nowhere"},
        **{"whole": "till.py", "round": "till.py"},
    }
    assert (ran.folder / "GEMINI.md").read_text() == "Be kind.\n"
    assert "hush" not in str(contents(ran.folder).values())
    assert status(ran.folder) == [" D src/tax.py"]
    assert "links that lead out of it (answers, key, near and 2 more)" in said(ran)
    assert "answers, key, near, src, state" in said(ran)


def detached(shop):
    git(shop, "switch", "--quiet", "--detach")
    commit(shop, {"more.py": "1\n"})


def linked_work_tree(shop):
    git(shop, "worktree", "add", "-b", "side", "../side")
    commit(shop.parent / "side", {"more.py": "1\n"})
    return shop.parent / "side"


def clone(shop, *flags):
    commit(shop, {"till.py": "total = 0\n"})
    git(shop, "config", "uploadpack.allowFilter", "true")
    git(shop.parent, "clone", *flags, shop if "--shared" in flags else shop.as_uri(), "clone")
    git(shop.parent / "clone", "branch", "--unset-upstream")
    return shop.parent / "clone"


def shallow(shop):
    return clone(shop, "--depth=1")


def borrowed_objects(shop):
    return clone(shop, "--shared")


def partial(shop):
    root = clone(shop, "--filter=blob:none")
    git(root, "remote", "set-url", "origin", shop.parent / "gone")
    return root


def crlf(shop):
    return clone(shop, "--config", "core.autocrlf=true")


def merging(shop):
    git(shop, "switch", "--quiet", "--create", "side")
    commit(shop, {"clash.py": "theirs\n", "calm.py": "1\n"})
    git(shop, "switch", "--quiet", "main")
    commit(shop, {"clash.py": "ours\n"})
    with pytest.raises(subprocess.CalledProcessError):
        git(shop, "merge", "side")


def sparse(shop):
    commit(shop, {"far/away.py": "1\n"})
    git(shop, "sparse-checkout", "set", "--sparse-index", "src", "notes", ".agents")


def split_index(shop):
    git(shop, "update-index", "--split-index", "--untracked-cache")


def sha256(shop):
    shutil.rmtree(shop / ".git")
    git(shop, "init", "--quiet", "--object-format=sha256")
    commit(shop)


def odd_names(shop):
    names = [
        "a b",
        "-rf",
        ":(top)x",
        "line\nbreak",
        "cr\rx",
        "tab\t",
        'quo"te',
        "st*r",
        "back\\slash",
        "größe/日本.txt",
    ]
    names.append(os.fsdecode(b"latin\xe9"))
    commit(shop, dict.fromkeys(names, "1\n"))
    write_files(shop, {**dict.fromkeys(names, "22\n"), **{f"{name}.new": "" for name in names}})


def submodule(shop):
    library = commit_all(write_files(shop.parent / "library", {"lib.py": "1\n"}))
    git(shop, "-c", "protocol.file.allow=always", "submodule", "add", library, "library")
    commit(shop)


@pytest.mark.parametrize(
    "arrange",
    [
        *(detached, linked_work_tree, shallow, borrowed_objects, partial, crlf, merging, sparse, split_index),
        *(sha256, odd_names, submodule),
    ],
)
def test_each_kind_of_repository_is_reported_alike(shop, trial, arrange):
    root = arrange(shop) or shop
    edit_in_every_way(root)
    before = contents(shop), contents(root)

    ran = trial(root, skill=root / SKILL)

    assert (contents(shop), contents(root)) == before
    assert reports(ran.folder) == reports(root)
    assert files(root) - files(ran.folder) <= {".git", ".gitmodules", "library/.git", f"{SKILL}/evals/triggers.json"}
    assert ("has not fetched" in said(ran)) == (arrange is partial)
    assert ("unmerged paths" in git(ran.folder, "status")) == (arrange is merging)


@pytest.mark.parametrize("touched", [False, True])
def test_a_file_in_lfs_is_there_and_unchanged(shop, trial, touched):
    key = hash_file(write_files(shop, {"logo.bin": "pixels"}) / "logo.bin")
    pointer = f"version https://git-lfs.github.com/spec/v1\\noid sha256:{key}\\nsize 6\\n"
    git(shop, "config", "filter.lfs.clean", f"cat >/dev/null; printf '{pointer}'")
    os.utime(shop / "logo.bin", (1000, 1000))
    commit(shop, {".gitattributes": "*.bin filter=lfs\n"})
    if touched:
        os.utime(shop / "logo.bin")

    seen = trial().folder

    assert (seen / "logo.bin").read_text() == "pixels"
    assert status(seen) == []


def test_a_repository_with_no_commit_keeps_its_index(shop, trial):
    shutil.rmtree(shop / ".git")
    git(shop, "init", "--quiet", "--initial-branch=trunk")
    git(shop, "add", "till.py", ".agents")

    seen = trial().folder

    assert status(seen) == [line for line in status(shop) if ".agents" not in line]
    assert git(seen, "branch", "--show-current") == "trunk\n"


@pytest.mark.parametrize("is_in_a_repository_that_ignores_it", [False, True])
def test_a_folder_without_git_is_copied_but_for_what_it_ignores(shop, trial, is_in_a_repository_that_ignores_it):
    shutil.rmtree(shop / ".git")
    write_files(shop, {"run.log": "", "node_modules/left-pad/index.js": ""})
    if is_in_a_repository_that_ignores_it:
        commit_all(write_files(shop.parent, {".gitignore": "shop/\n"}))

    ran = trial()

    assert files(ran.folder) == {".gitignore", "AGENTS.md", "old.py", "till.py", "src/tax.py", f"{SKILL}/SKILL.md"}
    assert "is not under git" in said(ran, "project_without_git")
    assert "ignored files: node_modules/, run.log" in said(ran)
    assert not (shop / ".git").exists()


def test_a_subfolder_has_its_own_changes_and_nothing_of_the_rest(shop, trial):
    write_files(shop, {"src/tax.py": "rate = 21\n", "src/new.py": "", "src/run.log": "", "till.py": "total = 2\n"})

    ran = trial(shop / "src")

    assert status(ran.folder) == [" M tax.py", "?? new.py"]
    assert git(ran.folder, "diff", "HEAD") == git(shop / "src", "diff", "HEAD", "--relative")
    assert "total" not in everything_in_git(ran.folder)
    assert f"Pass --project {shop} to include them." in said(ran, "project_is_subfolder")


def test_a_new_subfolder_on_a_detached_head_has_no_commit(shop, trial):
    detached(shop)

    assert status(trial(write_files(shop / "new", {"app.py": ""})).folder) == ["?? app.py"]


def test_a_workspace_that_is_the_project_itself_is_refused(shop, cli, agent):
    ran = cli("eval", shop / SKILL, "--project", shop, "--workspace", shop, "--client", agent.spec)

    assert (ran.code, agent.requests) == (2, [])
    assert "Give --workspace and --queries a path of their own" in ran.err


def test_a_folder_that_cannot_be_a_project_is_refused_with_the_next_step(shop, trial, tmp_path):
    moved = write_files(tmp_path / "moved", {".git": "gitdir: ../gone\n"})
    causes = {
        shop / "till.py": "is not a folder",
        Path.home(): "all your files and logins",
        Path.home().parent: "all your files and logins",
        shop / ".git": "git's own folder",
        moved: "git worktree repair",
        write_files(shop, {".git/index": "damaged"}): "Check that `git status`",
    }
    for folder, cause in causes.items():
        assert cause in trial(folder, code=2).out


@pytest.mark.parametrize(
    ("module", "limit", "next_step"),
    [
        (work_tree, "MAX_PROJECT_FILES", "a smaller folder"),
        (work_tree, "MAX_PROJECT_BYTES", "a smaller folder"),
        (git_history, "MAX_PROJECT_BYTES", "git clone --depth"),
    ],
)
def test_a_project_over_a_limit_is_refused(trial, monkeypatch, module, limit, next_step):
    monkeypatch.setattr(module, limit, 3)

    assert next_step in trial(code=2).out


def test_without_git_the_error_says_so(trial, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))

    assert "needs git, which is not installed" in trial(code=2).out


def test_the_hash_is_the_same_in_another_clone(shop):
    commit(shop, {".claude/rules/style.md": "Be plain.\n"})
    other = clone(shop, "--depth=1", "--config", "core.autocrlf=true")
    git(other, "switch", "--quiet", "--detach")
    os.utime(other / ".claude/rules/style.md", (1, 1))

    assert set_up(other).project.hash == set_up(shop).project.hash


def test_the_hash_ignores_labels_results_and_the_skills_own_files(shop, make_skill):
    first = set_up(shop).project.hash
    make_skill("diff-reviewer", "A better text.", queries={"another": True}, parent=shop / ".agents/skills")
    write_files(shop, {f"{SKILL}/evals/optimize-description.baseline.json": {}, f"{SKILL}/notes.md": "", "a.log": ""})
    write_files(shop, {f"{SKILL}-workspace/journal.jsonl": json.dumps({"format_version": 1})})
    hashes = [set_up(shop).project.hash]
    for command in (["add", "--all"], ["commit", "--message", "Improve the skill"]):
        git(shop, *command)
        hashes.append(set_up(shop).project.hash)

    assert hashes == [first] * 3


def test_check_is_free_once_its_baseline_is_committed_and_until_the_project_changes(shop, cli, agent):
    agent.script = loads_when(lambda query, skill: query == LABELLED)
    check = ["check", shop / SKILL, "--project", shop, "--client", agent.spec, "--json"]
    cli(*check, "--update-baseline")
    commit(shop)
    shutil.rmtree(shop / f"{SKILL}-workspace")

    assert cli(*check).json["spend"]["trials"] == 0
    write_files(shop, {"till.py": "total = 2\n"})
    assert cli(*check).json["spend"]["trials"] > 0


def test_the_hash_follows_each_change_that_the_agent_can_see(shop):
    commit(shop, {".claude/rules/style.md": "Be plain.\n"})
    steps = [
        lambda: write_files(shop, {"till.py": "total = 2\n"}),
        lambda: write_files(shop, {"till.py": "total = 3\n"}),
        lambda: git(shop, "add", "till.py"),
        lambda: commit(shop),
        lambda: (shop / "old.py").unlink(),
        lambda: git(shop, "rm", "old.py"),
        lambda: commit(shop),
        lambda: write_files(shop, {"new.py": ""}),
        lambda: git(shop, "add", "--intent-to-add", "new.py"),
        lambda: (shop / "till.py").chmod(0o755),
        lambda: write_files(shop, {".claude/rules/style.md": "Be short.\n"}),
    ]
    hashes = {set_up(shop).project.hash}
    for step in steps:
        step()
        hashes.add(set_up(shop).project.hash)

    assert len(hashes) == len(steps) + 1
