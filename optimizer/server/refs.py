"""Keeps git refs inside ROOT: a ref can name any file of its repository."""

import os
import re
import subprocess
from pathlib import Path

from optimizer.base.errors import InputError
from optimizer.jobs.quality.versions import SNAPSHOT_FILE
from optimizer.server.errors import Forbidden
from optimizer.server.root import Root
from optimizer.skills.model import SKILL_FILE

_REF = re.compile(r"[\w@][\w./~^@{}+-]{0,199}")
_GIT_SECONDS = 30


def checked_baseline(root: Root, stated: str, skill: Path) -> str:
    """A baseline is a path where that holds a version of a skill, and otherwise a ref."""
    path = root.path(stated)
    if _names_a_version(path):
        root.skill(path)
        return str(path)
    if _names_a_version(Path(stated)):  # The job would read it from the server's current folder.
        raise Forbidden(f"{stated} leads out of the served folder.", "Give a path under it.")
    return checked_ref(root, stated, skill)


def checked_ref(root: Root, ref: str, folder: Path) -> str:
    if not _REF.fullmatch(ref):
        raise Forbidden(f"{ref!r} is not the name of a commit.", "Give a branch, a tag or a form such as HEAD~1.")
    try:
        asked = ["git", "rev-parse", "--git-common-dir", "--show-toplevel"]
        said = subprocess.run(asked, cwd=folder, capture_output=True, check=True, timeout=_GIT_SECONDS).stdout
    except (OSError, subprocess.SubprocessError) as error:
        raise InputError(
            f"{ref} needs git and a repository, and {root.relative(folder)} is in none.", "Check the name."
        ) from error
    history, *others = (folder / os.fsdecode(line) for line in said.splitlines())
    # Under another name it could be any folder of files, such as an agent's outputs, whose settings git would obey.
    if history.name != ".git" or not all(map(root.holds, (history, *others))):
        raise Forbidden(
            f"{ref} would be read from a git repository that is not wholly in the served folder.",
            "Serve the repository's top folder.",
        )
    root.tree(history)
    return ref


def _names_a_version(path: Path) -> bool:
    names = (SKILL_FILE, SNAPSHOT_FILE)
    return path.name in names or any(os.path.lexists(path / name) for name in names)
