"""Reads the user's git repository without running git in it.

A repository's settings can name programs, and git rewrites the index even for `git status`. So git runs in a stand-in,
which has copies of the user's index and branches, borrows their objects, and has only settings that name no program.
"""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from optimizer.base.errors import InputError
from optimizer.skills.trees import GENERATED
from optimizer.trials.project.git import Entries, Git, GitEntry, mark_as_repository, write_settings

_HARMLESS_SETTINGS = (
    *("core.autocrlf", "core.eol", "core.filemode", "core.symlinks", "core.ignorecase", "core.precomposeunicode"),
    *("core.quotepath", "core.abbrev", "diff.renames", "status.showuntrackedfiles", "user.name", "user.email"),
)
_SETTINGS_VARIABLES = (
    *("HOME", "USERPROFILE", "XDG_CONFIG_HOME"),
    *("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"),
)
_SHARED_STATE = ("packed-refs", "refs/heads/**/*", "refs/tags/**/*", "reftable/*", "shallow", "info/exclude")
_OWN_STATE = ("HEAD", "index", "sharedindex.*", "reftable/*")
"""What each work tree of a repository has for itself."""


def top_of(folder: Path) -> Path:
    """The top of the work tree that a folder is in, or the folder itself where it is in none."""
    return next((each for each in (folder, *folder.parents) if _has_repository(each)), folder)


class Repository:
    """The repository whose work tree is `top`, as seen from the folder `root` in it. Every path is from `root`.

    A folder with no repository is read as one with no commit, so that its `.gitignore` files count.
    """

    def __init__(self, root: Path, top: Path, scratch: Path) -> None:
        self.root, self.top = root, top
        self.prefix = "" if root == top else f"{root.relative_to(top).as_posix()}/"
        self.exists = _has_repository(top)
        mark_as_repository(scratch)
        self.git = Git(scratch / ".git", top)
        self.own_folder, self.shared_folder = _git_folders(top) if self.exists else (self.git.git_dir,) * 2
        self.own_settings = _settings(
            self.git.run("config", "-z", "--list", "--file", str(self.shared_folder / "config"))
        )
        """What the repository's own settings file says. The files that it includes are not read."""
        variables = {name: os.environ[name] for name in _SETTINGS_VARIABLES if name in os.environ}
        given = _settings(self.git.run("config", "-z", "--list", variables=variables)) | self.own_settings
        self.settings = _only(given, _HARMLESS_SETTINGS) | _only(self.own_settings, ["extensions.objectformat"])
        """The settings that a copy may have."""
        storage = _only(self.own_settings, ["extensions.refstorage"])
        write_settings(self.git.git_dir, self.settings | storage | {"core.excludesfile": _ignore_file(given)})
        if self.exists:
            self._borrow()

    @cached_property
    def commit(self) -> str:
        """The id of HEAD, or "" before the first commit."""
        return self.git.run("rev-parse", "--quiet", "--verify", "HEAD", may_say_no=True).strip()

    @cached_property
    def short_id_length(self) -> int:
        """Git makes short ids longer as a repository grows, and a copy has fewer objects."""
        unused_id = "f" * len(self.git.run("hash-object", "--stdin").strip())
        return len(self.git.run("rev-parse", "--short", unused_id).strip())

    @cached_property
    def branch(self) -> str:
        """The full name of the current branch, or "" where HEAD is detached."""
        return self.git.run("symbolic-ref", "--quiet", "HEAD", may_say_no=True).removesuffix("\n")

    @cached_property
    def refs(self) -> dict[str, str]:
        """The id of each local branch and tag, by its full name."""
        rows = self.git.lines("for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags")
        return {name: target for target, name in (row.split(" ") for row in rows)}

    @cached_property
    def committed(self) -> Entries:
        rows = self._rows("ls-tree", "-r", self.commit) if self.commit else ()
        return {name: (GitEntry(mode, target),) for (mode, _, target), name in rows}

    @cached_property
    def index(self) -> Entries:
        entries: dict[str, tuple[GitEntry, ...]] = {}
        for fields, name in self._rows("ls-files", "--stage"):
            entries[name] = (*entries.get(name, ()), GitEntry(*fields))
        return entries

    @cached_property
    def unstaged(self) -> dict[str, str]:
        """Git's letter for each tracked file that differs from the index. `A` marks one from `git add -N`."""
        # Git would look into a submodule by running there, with that submodule's own settings.
        records = self._here("diff", "--name-status", "--relative", "--no-renames", "--ignore-submodules=all")
        return dict(zip(records[1::2], records[::2], strict=True))

    @cached_property
    def untracked(self) -> list[str]:
        """The files that are neither tracked nor ignored. A repository inside this one is given as `folder/`."""
        return self._others()

    @cached_property
    def ignored(self) -> list[str]:
        """The ignored files. A folder that has nothing else is given as `folder/`."""
        return self._others("--ignored", "--directory", "--no-empty-directory")

    def _others(self, *flags: str) -> list[str]:
        generated = () if self.exists else (f"--exclude={name}" for name in GENERATED)
        return self._here("ls-files", "--others", "--exclude-standard", *generated, *flags)

    def _rows(self, *arguments: str) -> Iterator[tuple[list[str], str]]:
        """The fields and the path in each row of a listing. A crafted repository can list a path that leads out."""
        for fields, name in (record.split("\t", 1) for record in self._here(*arguments)):
            if {"", ".", "..", ".git"}.isdisjoint(name.lower().replace(os.sep, "/").split("/")):
                yield fields.split(), name

    def _here(self, *arguments: str) -> list[str]:
        return Git(self.git.git_dir, self.top, self.prefix).records(*arguments)

    def _borrow(self) -> None:
        shared = own = self.git.git_dir
        if self.own_folder != self.shared_folder:
            own = shared / "worktrees/linked"
            own.mkdir(parents=True)
            (own / "commondir").write_bytes(b"../..\n")
        _copy_matches(self.shared_folder, _SHARED_STATE, shared)
        _copy_matches(self.own_folder, _OWN_STATE, own)
        (shared / "objects/info").mkdir()
        (shared / "objects/info/alternates").write_bytes(os.fsencode(self.shared_folder / "objects") + b"\n")
        self.git = Git(own, self.top)


def _has_repository(folder: Path) -> bool:
    return (folder / ".git").is_file() or (folder / ".git/HEAD").is_file()


def _git_folders(top: Path) -> tuple[Path, Path]:
    """The work tree's own git folder, and the one that it shares. They differ only in a linked work tree."""
    own = top / ".git"
    if own.is_file():
        own = top / _path_in(own).removeprefix("gitdir: ")
    shared = own / _path_in(own / "commondir") if os.path.isfile(own / "commondir") else own  # noqa: PTH113
    if not all(map(os.path.isfile, (own / "HEAD", shared / "config"))):
        raise InputError(
            f"{top / '.git'} does not lead to a git repository.",
            "If the folder was moved, run `git worktree repair` in it. Otherwise remove that `.git`.",
        )
    return own.resolve(), shared.resolve()


def _path_in(file: Path) -> str:
    return os.fsdecode(file.read_bytes()).rstrip("\r\n")


def _settings(listing: str) -> dict[str, str]:
    """The output of `git config -z --list`, in which a key with no value stands for true."""
    rows = (record.partition("\n") for record in listing.split("\0")[:-1])
    return {key: value if has_value else "true" for key, has_value, value in rows}


def _only(settings: Mapping[str, str], keys: Iterable[str]) -> dict[str, str]:
    return {key: settings[key] for key in keys if key in settings}


def _ignore_file(settings: Mapping[str, str]) -> str:
    """The file with what the user ignores in every project. Git cannot find it alone, as it is given no HOME."""
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
    return os.path.expanduser(settings.get("core.excludesfile", usual))  # noqa: PTH111 (Path raises for an unknown user)


def _copy_matches(source: Path, patterns: tuple[str, ...], destination: Path) -> None:
    for file in (file for pattern in patterns for file in source.glob(pattern) if file.is_file()):
        copy = destination / file.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(file, copy)  # Git needs the index's own time to tell which files may have changed since.
