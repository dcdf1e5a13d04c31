"""Each kind of repository or folder is copied truly, or is refused with the next step."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from optimizer.base.digest import hash_file
from optimizer.trials.project import history, work_tree
from tests.support.places import commit_all, contents, git, write_files
from tests.support.project import (
    SKILL,
    clone,
    commit,
    edit_in_every_way,
    everything_in_git,
    files,
    reports,
    said,
    status,
)


def detached(shop):
    git(shop, "switch", "--quiet", "--detach")
    commit(shop, {"more.py": "1\n"})


def linked_work_tree(shop):
    git(shop, "worktree", "add", "-b", "side", "../side")
    commit(shop.parent / "side", {"more.py": "1\n"})
    return shop.parent / "side"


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
        (history, "MAX_PROJECT_BYTES", "git clone --depth"),
    ],
)
def test_a_project_over_a_limit_is_refused(trial, monkeypatch, module, limit, next_step):
    monkeypatch.setattr(module, limit, 3)

    assert next_step in trial(code=2).out


def test_without_git_the_error_says_so(trial, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))

    assert "needs git, which is not installed" in trial(code=2).out
