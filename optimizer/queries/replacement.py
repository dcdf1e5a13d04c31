"""A clean file that holds the edits to one which could not be written back, and is read in its place."""

import os
from pathlib import Path

from optimizer.base.documents import Notice, notice
from optimizer.base.errors import InputError
from optimizer.base.limits import MAX_TRIGGER_FILE_BYTES, read_limited
from optimizer.queries.reading import Parsed, content_hash
from optimizer.skills.model import EVALS_FOLDER, Skill

SUFFIX = ".edited.json"


def replacement_path(skill: Skill, original: Path) -> Path:
    """Always under the skill's `evals/`, since other skills may share a file that is elsewhere."""
    evals, folder = (skill.folder / EVALS_FOLDER).resolve(), original.parent.resolve()
    inner = folder.relative_to(evals) if folder.is_relative_to(evals) else ""
    return skill.folder / EVALS_FOLDER / inner / (original.name + SUFFIX)


def replacement_header(original: Parsed, replacement: Path) -> dict[str, str]:
    name = os.path.relpath(original.path.parent.resolve() / original.path.name, replacement.parent.resolve())
    return {"path": Path(name).as_posix(), "hash": content_hash(original.data)}


def replaced_file(parsed: Parsed) -> Path | None:
    header = parsed.document.get("replaces") if isinstance(parsed.document, dict) else None
    if not isinstance(header, dict) or not isinstance(header.get("path"), str) or "\0" in header["path"]:
        return None
    return Path(os.path.normpath(parsed.path.parent / header["path"]))


def find_replacement(skill: Skill, original: Path) -> Parsed | None:
    path = replacement_path(skill, original)
    if not path.exists():
        return None
    parsed = Parsed.of(path)
    replaced = replaced_file(parsed)
    return parsed if replaced and replaced.resolve() == original.resolve() else None


def stale_notice(replacement: Parsed) -> list[Notice]:
    """A warning where the original has been edited since, as those edits are not read."""
    original = replaced_file(replacement)
    try:
        now = content_hash(read_limited(original, MAX_TRIGGER_FILE_BYTES)) if original else None
    except (InputError, OSError):
        return []
    if original is None or now == replacement.document["replaces"].get("hash"):
        return []
    message = f"{original.name} has changed since {replacement.path.name} replaced it, and the changes are not read."
    return [notice("replaced_file_changed", message, "Carry the changes over, then delete one of the two files.")]
