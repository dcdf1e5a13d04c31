"""Turn what `--queries` names into files. It may name files, folders and globs."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from optimizer.base.errors import InputError
from optimizer.base.limits import MAX_TREE_FILES, OverLimit
from optimizer.base.workspace import WORKSPACE_SUFFIX
from optimizer.queries.discovery import candidates, may_hold_queries
from optimizer.skills.model import EVALS_FOLDER, SKILL_FILE
from optimizer.skills.trees import GENERATED

_WILDCARD = re.compile(r"[*?]|\[.+\]")


class CentralPath(type(Path())):  # type: ignore[misc]
    """A path that was named for all of a repository's skills, as in its settings file, and not for the one in hand."""


@dataclass(frozen=True)
class FoundFile:
    path: Path
    top: Path
    """The folder that was named, the one where a glob starts, or else the file's own folder."""
    is_named: bool
    """Whether the file itself was named."""


def is_glob(path: Path) -> bool:
    """A path that exists is never a glob, whatever its name holds."""
    return not os.path.lexists(path) and bool(_WILDCARD.search(str(path.relative_to(existing_part(path)))))


def existing_part(path: Path) -> Path:
    return next((each for each in (path, *path.parents) if os.path.lexists(each)), Path(path.anchor))


def are_named_files(paths: Iterable[Path]) -> bool:
    """Whether the paths are files that were named one by one for this command."""
    return not any(isinstance(path, CentralPath) or os.path.isdir(path) or is_glob(path) for path in paths)  # noqa: PTH112


def find_files(paths: Sequence[Path], passed_over: dict[Path, str]) -> list[FoundFile]:
    """Each file once. `passed_over` gets the folders that were not searched, with the reason.

    Raises `InputError` for a path that gives no file.
    """
    found: dict[str, FoundFile] = {}
    for given in paths:
        files = list(_files_of(Path(os.path.abspath(given)), passed_over))  # noqa: PTH100
        if not files:
            raise _nothing_in(given)
        for file in files:
            real = os.path.realpath(file.path)
            if file.is_named or real not in found:
                found[real] = file
    return list(found.values())


def _files_of(path: Path, passed_over: dict[Path, str]) -> Iterator[FoundFile]:
    if path.is_dir():
        yield from (FoundFile(file, path, is_named=False) for file in _files_in(path, passed_over))
    elif path.exists():
        yield FoundFile(path, path.parent, is_named=True)
    elif is_glob(path):
        top = existing_part(path)
        for match in _matches(top, path.relative_to(top)):
            files = _files_in(match, passed_over) if match.is_dir() else filter(may_hold_queries, [match])
            yield from (FoundFile(file, top, is_named=False) for file in files if file.name != SKILL_FILE)


def _files_in(folder: Path, passed_over: dict[Path, str]) -> Iterator[Path]:
    """A skill's folder stands for its `evals/`."""
    return candidates(folder / EVALS_FOLDER if (folder / SKILL_FILE).exists() else folder, passed_over)


def _matches(top: Path, pattern: Path) -> list[Path]:
    def is_generated(match: Path) -> bool:
        return any(part in GENERATED or part.endswith(WORKSPACE_SUFFIX) for part in match.relative_to(top).parts)

    try:
        matches = list(islice((each for each in top.glob(str(pattern)) if not is_generated(each)), MAX_TREE_FILES + 1))
    except ValueError as error:
        raise InputError(f"{top / pattern} is not a glob.", "Put ** alone between slashes, as in **/*.json.") from error
    if len(matches) > MAX_TREE_FILES:
        raise OverLimit(f"{top / pattern} matches over {MAX_TREE_FILES:,} files.", "Make the glob narrower.")
    return sorted(matches)


def _nothing_in(path: Path) -> InputError:
    if path.is_dir():
        return InputError(f"{path} holds no file that could be a trigger set.", "Check the path.")
    if is_glob(path):
        next_step = "Check it. A * matches within one folder's name, and **/ matches folders at any depth."
        return InputError(f"The glob {path} matches no file that could be a trigger set.", next_step)
    return InputError(f"{path} does not exist.", "Check the path.")
