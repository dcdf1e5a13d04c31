"""Hashes that identify a value or a set of files by its content."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path


def digest(*parts: object) -> str:
    """A hash of JSON values that is the same on every machine."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, separators=(",", ":")).encode()).hexdigest()[:32]


def hash_files(files: Mapping[str, Path]) -> str:
    """A hash of the content of these files, and of the names that they are given."""
    return digest({name: hash_file(source) for name, source in files.items()})


def hash_file(file: Path) -> str:
    """The SHA-256 of a file's content."""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
