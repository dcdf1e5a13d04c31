"""Runs git on a repository of our own making, with none of the user's settings or variables."""

import json
import os
import re
import subprocess
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from optimizer.base.errors import InputError

SUBMODULE_MODE = "160000"

_PATIENCE_SECONDS = 600
_KEPT_VARIABLES = ("PATH", "SYSTEMROOT", "DEVELOPER_DIR")
_NO_PROGRAMS = ("-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}")
_NO_SETTINGS = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}


class GitEntry(NamedTuple):
    """A file as a commit or the index has it. Only a file with a merge conflict has a stage other than 0."""

    mode: str
    id: str
    stage: str = "0"


Entries = Mapping[str, tuple[GitEntry, ...]]
"""The entries of a commit or an index, by path."""


@dataclass(frozen=True)
class Git:
    """`git_dir` must never be the user's own: its settings can name programs, and git writes there even to read."""

    git_dir: Path
    work_tree: Path
    subfolder: str = ""
    """Where in the work tree the commands run."""

    def run(
        self, *arguments: str, given: str = "", variables: Mapping[str, str] = _NO_SETTINGS, may_say_no: bool = False
    ) -> str:
        """What a command prints. With `may_say_no`, the exit code 1 is an answer and not a failure."""
        environment = {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ}
        environment |= {"GIT_DIR": str(self.git_dir), "GIT_WORK_TREE": str(self.work_tree), **variables}
        try:
            ran = subprocess.run(
                ["git", "-C", str(self.work_tree / self.subfolder), *_NO_PROGRAMS, *arguments],
                input=os.fsencode(given),
                env=environment,
                capture_output=True,
                timeout=_PATIENCE_SECONDS,
                check=False,
            )
        except FileNotFoundError as error:
            next_step = "Install git, or give the agent plain files with --fixtures."
            raise InputError("--project needs git, which is not installed.", next_step) from error
        except subprocess.TimeoutExpired as error:
            raise _unreadable(f"`git {arguments[0]}` did not end in {_PATIENCE_SECONDS // 60} minutes") from error
        if ran.returncode not in (0, int(may_say_no)):
            raise _unreadable(" ".join(ran.stderr.decode(errors="replace").split()[-40:]).rstrip("."))
        return os.fsdecode(ran.stdout)

    def lines(self, *arguments: str, given: Iterable[str] = ()) -> list[str]:
        return self.run(*arguments, given="".join(f"{line}\n" for line in given)).split("\n")[:-1]

    def records(self, command: str, *arguments: str, given: Iterable[str] = ()) -> list[str]:
        """As `lines`, for a command that takes `-z`, with which a path may hold any character."""
        text = "".join(f"{record}\0" for record in given)
        return self.run(command, "-z", *arguments, given=text).split("\0")[:-1]

    def set_entries(self, entries: Entries) -> None:
        rows = (f"{' '.join(entry)}\t{name}" for name, stages in entries.items() for entry in stages)
        self.records("update-index", "--index-info", given=rows)

    def overlook(self, names: Iterable[str]) -> None:
        """Make git take these tracked files to be as the index has them, even if they are absent."""
        self.records("update-index", "--skip-worktree", "--stdin", given=names)

    def overlook_next_edit(self, name: str) -> None:
        """Keep what is next written to this file out of git's reports, unless they already show it as the user's."""
        path = f":(literal){name}"
        if not self.records("ls-files", "--modified", "--others", "--exclude-standard", path):
            self.overlook(self.records("ls-files", path))
            (self.work_tree / name).touch()
            self.ignore([name])

    def exclude(self, paths: Iterable[str]) -> None:
        """Add these paths to the repository's own list of what to ignore. It needs no git."""
        _add_patterns(self.git_dir / "info/exclude", paths)

    def ignore(self, paths: Collection[str]) -> None:
        """Keep the untracked files at or under these paths out of git's reports."""
        self.exclude(self._with_untracked_files(paths))
        # A `!` line in a .gitignore overrules that file. Only a .gitignore that is as near to the path overrules it.
        for path in map(PurePosixPath, self._with_untracked_files(paths)):
            nearest = path.with_name(".gitignore").as_posix()
            _add_patterns(self.work_tree / nearest, [path.name, ".gitignore"])
            self.overlook(self.records("ls-files", f":(literal){nearest}"))

    def _with_untracked_files(self, paths: Collection[str]) -> list[str]:
        files = map(PurePosixPath, self.records("ls-files", "--others", "--exclude-standard"))
        return sorted({path.as_posix() for file in files for path in (file, *file.parents)}.intersection(paths))


def mark_as_repository(folder: Path) -> None:
    """An empty git repository stops clients from looking in parent folders. It is written directly, to need no git."""
    for name in ("objects", "refs/heads"):
        (folder / ".git" / name).mkdir(parents=True)
    (folder / ".git/HEAD").write_bytes(b"ref: refs/heads/main\n")
    (folder / ".git/config").write_bytes(b"[core]\n\trepositoryformatversion = 0\n\tbare = false\n")


def write_settings(git_dir: Path, settings: Mapping[str, str]) -> None:
    """Write a repository's settings file. Each key is `section.name`."""
    version = int(any(key.startswith("extensions.") for key in settings))
    settings = {"core.repositoryformatversion": str(version), **settings}
    values = {key: json.dumps(value, ensure_ascii=False) for key, value in settings.items() if value.isprintable()}
    text = "".join("[{}]\n\t{} = {}\n".format(*key.split("."), value) for key, value in values.items())
    (git_dir / "config").write_bytes(text.encode())


def _add_patterns(ignore_file: Path, paths: Iterable[str]) -> None:
    patterns = (re.sub(r"[\r\n]", "?", re.sub(r"[\\*?\[ ]", r"\\\g<0>", path)) for path in paths)
    ignore_file.parent.mkdir(exist_ok=True)
    with ignore_file.open("ab") as file:
        file.writelines(os.fsencode(f"\n/{pattern}") for pattern in patterns)


def _unreadable(cause: str) -> InputError:
    return InputError(
        f"git could not read the project: {cause}.",
        "Check that `git status` and `git log` work there, or give the agent plain files with --fixtures.",
    )
