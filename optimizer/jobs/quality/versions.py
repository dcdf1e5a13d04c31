"""Other versions of a skill: the snapshot in an iteration, and the one that `--baseline` names."""

import io
import os
import subprocess
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from optimizer.base.errors import InputError
from optimizer.base.limits import MAX_TREE_BYTES, MAX_TREE_FILES, read_limited
from optimizer.skills.copy import copy_skill
from optimizer.skills.model import SKILL_FILE, Skill
from optimizer.skills.read import load_skill
from optimizer.trials.process import guarded_folder

SNAPSHOT_FILE = "skill-snapshot.tar.gz"
"""An archive, since a client would take a plain SKILL.md in the workspace for a second copy of the skill."""

_GIT_SECONDS = 120
_CHOICES = "Give a skill's folder, an earlier iteration's folder, or a git ref such as HEAD~1."


def write_snapshot(skill: Skill, folder: Path) -> None:
    with guarded_folder() as copy, tarfile.open(folder / SNAPSHOT_FILE, "w:gz") as archive:
        copy_skill(skill, copy, defuse=False)
        for path in sorted(copy.iterdir()):
            archive.add(path, path.name)


@contextmanager
def open_baseline(stated: str | None, skill: Skill) -> Iterator[Skill | None]:
    """A path wins over a git ref of the same name, if it holds a skill. The user's repository is only read."""
    if stated is None:
        yield None
        return
    path = Path(stated)
    snapshot = path if path.name == SNAPSHOT_FILE else path / SNAPSHOT_FILE
    if path.name == SKILL_FILE or os.path.isfile(path / SKILL_FILE):  # noqa: PTH113 (a ref may be no valid path)
        yield load_skill(path)
        return
    is_snapshot = os.path.isfile(snapshot)  # noqa: PTH113
    archive = read_limited(snapshot, MAX_TREE_BYTES) if is_snapshot else _from_git(stated, skill.folder)
    with guarded_folder() as guard:
        folder = guard / skill.folder.name
        _unpack(archive, folder, stated)
        if not (folder / SKILL_FILE).is_file():
            raise InputError(f"The baseline {stated} has no {SKILL_FILE} for this skill.", _CHOICES)
        yield load_skill(folder)


def _from_git(ref: str, folder: Path) -> bytes:
    problem = "it is no ref's name"
    if ref.strip() and not ref.startswith("-") and "\0" not in ref:
        # In a hook these point at the repository's root, and git would then archive all of it.
        environment = {key: value for key, value in os.environ.items() if key not in ("GIT_DIR", "GIT_WORK_TREE")}
        try:
            command = ["git", "archive", "--format=tar", ref, "--", "."]
            done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, timeout=_GIT_SECONDS)
            if done.returncode == 0:
                return done.stdout
            problem = done.stderr.decode(errors="replace").strip().partition("\n")[0].removeprefix("fatal: ")
        except (OSError, subprocess.TimeoutExpired) as error:
            problem = str(error)
    raise InputError(f"The baseline {ref!r} is not a skill's folder, and git cannot give it ({problem}).", _CHOICES)


def _unpack(data: bytes, folder: Path, stated: str) -> None:
    def safe(member: tarfile.TarInfo, destination: str) -> tarfile.TarInfo | None:
        try:
            return tarfile.data_filter(member, destination)
        except tarfile.FilterError:
            return None  # A link out of the folder, which staging would leave out too.

    try:
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            members = archive.getmembers()
            if len(members) > MAX_TREE_FILES or sum(member.size for member in members) > MAX_TREE_BYTES:
                raise InputError(f"The baseline {stated} is over the staging limits.", _CHOICES)
            archive.extractall(folder, filter=safe)
    except (tarfile.TarError, EOFError) as error:
        raise InputError(f"The baseline {stated} is damaged, or holds nothing of this skill.", _CHOICES) from error
