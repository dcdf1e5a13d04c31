"""`--exclude`: which of the skills under some folders are skipped."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from optimizer.base.documents import Notice, notice
from optimizer.base.errors import InputError
from optimizer.base.text import count


@dataclass(frozen=True)
class Exclusion:
    """Patterns as in .gitignore. One with a slash starts at `base`, or at a folder that is searched."""

    patterns: Sequence[str] = ()
    base: Path = Path()

    def among(self, paths: Iterable[Path], roots: Sequence[Path]) -> tuple[set[Path], list[Notice]]:
        """Those of these absolute paths that are excluded, and what the user should know of that."""
        if not self.patterns:
            return set(), []
        from pathspec import GitIgnoreSpec  # Few commands need it.

        names = {path: self._names(path, roots) for path in paths}
        excluded, idle = set[Path](), []
        for pattern in self.patterns:
            text, is_whole = self._from_a_start(pattern.removeprefix("!"))
            try:
                spec = GitIgnoreSpec.from_lines([text])
            except ValueError as error:
                raise InputError(f"--exclude {pattern} is not a glob.", "Write it as in .gitignore.") from error
            matched = {p for p in names if any(map(spec.match_file, [p.as_posix()] if is_whole else names[p]))}
            excluded = excluded - matched if pattern.startswith("!") else excluded | matched
            idle += [] if matched else [pattern]
        return excluded, _notices(excluded, idle)

    def _from_a_start(self, pattern: str) -> tuple[str, bool]:
        """The pattern, and whether it is a whole path. People also write one as a shell takes it."""
        text = pattern.replace(os.sep, "/")
        if text.startswith("../"):
            return Path(os.path.normpath(self.base.absolute() / text)).as_posix(), True
        is_whole = Path(text).is_absolute() and len(Path(text).parts) > 2 and Path(*Path(text).parts[:3]).exists()
        return text[1:] if text.startswith("./") else text, is_whole

    def _names(self, path: Path, roots: Sequence[Path]) -> list[str]:
        """The path from each place where a pattern may start. A skill that was named is known by its own folder."""
        starts = [Path(os.path.abspath(start)) for start in (self.base, *roots)]  # noqa: PTH100
        names = [path.relative_to(start).as_posix() for start in starts if path.is_relative_to(start)]
        is_named = any(root in (path, path.parent) for root in starts[1:])
        return [*names, f"{path.parent.name}/{path.name}"] if is_named else names


def _notices(excluded: set[Path], idle: Sequence[str]) -> list[Notice]:
    notices = []
    if excluded:
        message = f"--exclude skips {count(len(excluded), 'skill')}."
        notices.append(notice("excluded", message, evidence=sorted(map(str, excluded))))
    if idle:
        message = f"--exclude {', '.join(idle[:5])} matches no skill."
        notices.append(notice("exclude_unmatched", message, "Check its spelling, or drop it.", idle))
    return notices
