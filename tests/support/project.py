"""What the tests of --project share: a small project's skill, and ways to change a repository and look into it."""

import subprocess

from optimizer.skills.read import load_skill
from optimizer.trials.assembly import assemble
from optimizer.trials.settings import SetupSettings
from tests.support.places import contents, git, write_files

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


def clone(shop, *flags):
    commit(shop, {"till.py": "total = 0\n"})
    git(shop, "config", "uploadpack.allowFilter", "true")
    git(shop.parent, "clone", *flags, shop if "--shared" in flags else shop.as_uri(), "clone")
    git(shop.parent / "clone", "branch", "--unset-upstream")
    return shop.parent / "clone"
