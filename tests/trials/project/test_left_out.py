"""A project's copy has no labels, credentials or programs of the user's, and says what it lacks."""

import os
import shutil
from pathlib import Path

from tests.support.places import commit_all, contents, git, write_files, write_plugin
from tests.support.project import LABELLED, QUERIES, SKILL, commit, everything_in_git, files, said, set_up, status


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
