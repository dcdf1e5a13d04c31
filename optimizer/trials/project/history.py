"""Gives a project's copy the user's branches and commits, without the contents of the files that it leaves out.

Commits keep their ids. The contents are not copied, and git's replacement refs show a line of text in their place.
"""

import os
import re
import shutil
from collections.abc import Collection
from pathlib import Path

from optimizer.base.limits import MAX_PROJECT_BYTES, MIB, OverLimit
from optimizer.trials.project.git import SUBMODULE_MODE, Entries, Git
from optimizer.trials.project.omissions import Omission, Omissions
from optimizer.trials.project.repository import Repository

_PLACEHOLDER = "# This file's contents are not in this copy of the repository.\n"
"""It is a comment because git reads some files, such as `.gitmodules`, from a commit where the work tree lacks them."""

_MERGE_HEADS = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")
_FIRST_COMMIT = (
    "tree {}\nauthor Project <> 946684800 +0000\ncommitter Project <> 946684800 +0000\n\nAdd the project's files\n"
)
_LOOK_UP = ("cat-file", "--batch-check=%(objectname) %(objecttype) %(objectsize) %(objectsize:disk)", "--buffer")
_PACK = ("pack-objects", "--quiet", "--non-empty", "--delta-base-offset", "--window=0", "--compression=0")
"""Objects that are packed already are copied as they are. No time is spent on making the others small."""
_USUAL_SETTINGS = ("core.", "extensions.", "remote.", "branch.", "submodule.", "user.")


def copy_history(repository: Repository, omissions: Omissions, git: Git) -> None:
    """Fill the empty repository of `git`. A subfolder gets one commit, since its history is that of the whole."""
    source, head = repository.git, repository.commit
    if repository.prefix:
        tree = source.lines("rev-parse", f"{head}:{repository.prefix}") if repository.committed else []
        _copy_objects(repository, tree, omissions, git)
        head = _write_object(git, "commit", _FIRST_COMMIT.format(*tree)) if tree else ""
        refs = {repository.branch: head} if repository.branch and head else {}
    else:
        refs, merging = repository.refs, _copy_state(repository, git.git_dir)
        _copy_objects(repository, [*refs.values(), *filter(None, [head]), *merging], omissions, git)
    _add_refs(git, refs)
    if repository.branch or head:
        (git.git_dir / "HEAD").write_bytes(
            os.fsencode(f"ref: {repository.branch}\n" if repository.branch else f"{head}\n")
        )
    _note_what_stays_behind(repository, omissions)


def _copy_state(repository: Repository, git_dir: Path) -> list[str]:
    """Copy the marks of a shallow clone and of a merge in progress. Returns the commits that are being merged."""
    own = repository.own_folder
    for file in (repository.shared_folder / "shallow", *(own / name for name in (*_MERGE_HEADS, "MERGE_MSG"))):
        if file.is_file() and not file.is_symlink():
            shutil.copyfile(file, git_dir / file.name)
    heads = (git_dir / name for name in _MERGE_HEADS)
    return [
        commit
        for file in heads
        if file.exists()
        for commit in re.findall("[0-9a-f]{40,}", os.fsdecode(file.read_bytes()))
    ]


def _copy_objects(repository: Repository, tips: Collection[str], omissions: Omissions, git: Git) -> None:
    """Copy what the tips and the index lead to, and nothing else: not a stash, nor a commit that was amended."""
    # Git gives each object once, with the newest path that it has had. `?` marks one that a partial clone lacks.
    rows = repository.git.lines("rev-list", "--objects", "--missing=print", "--ignore-missing", "--stdin", given=tips)
    past = {target.removeprefix("?"): path for target, _, path in (row.partition(" ") for row in rows)}
    current = [*_blobs(repository.committed), *_blobs(repository.index)]
    needed = {blob for blob, name in current if not _is_withheld(name, omissions)}
    withheld = {target for target, path in (*past.items(), *current) if _is_withheld(path, omissions)} - needed
    kept, replaced, size = [], [], 0
    for target, kind, *sizes in map(str.split, repository.git.lines(*_LOOK_UP, given=[*past, *needed - past.keys()])):
        # All empty files are one object, which must stay empty.
        if target in withheld and (kind == "missing" or (kind == "blob" and sizes[0] != "0")):
            replaced.append(target)
        elif kind != "missing":
            kept.append(target)
            size += int(sizes[1])
        elif target in past:
            omissions.add(Omission.UNFETCHED)
    if size > MAX_PROJECT_BYTES:
        message = f"The git history of {repository.root} holds over {MAX_PROJECT_BYTES // MIB:,} MiB."
        raise OverLimit(message, "Pass --project a clone that was made with `git clone --depth 100`.")
    (git.git_dir / "objects/pack").mkdir()
    repository.git.lines(*_PACK, str(git.git_dir / "objects/pack/pack"), given=kept)
    _replace(git, replaced, {blob for blob, _ in current})


def _blobs(entries: Entries) -> list[tuple[str, str]]:
    """The id and the path of each file."""
    return [(entry.id, name) for name, stages in entries.items() for entry in stages if entry.mode != SUBMODULE_MODE]


def _is_withheld(path: str, omissions: Omissions) -> bool:
    return omissions.reason(path) is not None and not omissions.is_prose(path)


def _replace(git: Git, blobs: Collection[str], current: Collection[str]) -> None:
    placeholder = _write_object(git, "blob", _PLACEHOLDER)
    _add_refs(git, {f"refs/replace/{blob}": placeholder for blob in blobs})
    # `git commit` ignores replacements when it checks that it has an object for each file.
    for blob in filter(current.__contains__, blobs):
        _object_file(git, blob).parent.mkdir(exist_ok=True)
        shutil.copyfile(_object_file(git, placeholder), _object_file(git, blob))


def _write_object(git: Git, kind: str, text: str) -> str:
    return git.run("hash-object", "-t", kind, "-w", "--stdin", given=text).strip()


def _object_file(git: Git, target: str) -> Path:
    return git.git_dir / "objects" / target[:2] / target[2:]


def _add_refs(git: Git, refs: dict[str, str]) -> None:
    with (git.git_dir / "packed-refs").open("ab") as file:
        file.writelines(os.fsencode(f"{target} {name}\n") for name, target in refs.items())


def _note_what_stays_behind(repository: Repository, omissions: Omissions) -> None:
    own, shared, settings = repository.own_folder, repository.shared_folder, repository.own_settings
    has = {
        Omission.REMOTE: any(key.startswith("remote.") for key in settings),
        Omission.HOOK: "core.hookspath" in settings or any(file.suffix != ".sample" for file in shared.glob("hooks/*")),
        Omission.PROGRAM: any(
            not key.startswith(_USUAL_SETTINGS) for key in settings.keys() - repository.settings.keys()
        ),
        Omission.STASH: (shared / "logs/refs/stash").exists(),
        Omission.REFLOG: (own / "logs").exists(),
        Omission.REBASE: any(own.glob("rebase-*")),
    }
    for kind in filter(has.__getitem__, has):
        omissions.add(kind)
