"""Replaces several of the user's files together."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from optimizer.base.errors import InputError
from optimizer.base.storage import write_atomic

_DRAFT = re.compile(r"\.[0-9a-f]{12}\.tmp")


@dataclass(frozen=True)
class Rewrite:
    path: Path
    before: str
    after: str


def rewrite_all(rewrites: Sequence[Rewrite]) -> None:
    """Each file is replaced atomically. If one fails, or on Ctrl-C, those before it are put back."""
    try:
        for rewrite in rewrites:
            if rewrite.path.read_bytes() != rewrite.before.encode():
                raise InputError(f"{rewrite.path} changed just now, so nothing was written.", "Run the command again.")
            write_atomic(rewrite.path, rewrite.after)
    except BaseException:
        for rewrite in rewrites:
            if rewrite.path.is_file() and rewrite.path.read_bytes() == rewrite.after.encode():
                write_atomic(rewrite.path, rewrite.before)
        raise


def sweep_drafts(rewrite: Rewrite) -> None:
    """Remove what a kill left of an atomic write of this file, in either direction."""
    texts = (rewrite.before.encode(), rewrite.after.encode())
    for draft in rewrite.path.resolve().parent.glob(".*.tmp"):
        if _DRAFT.fullmatch(draft.name) and any(text.startswith(draft.read_bytes()) for text in texts):
            draft.unlink()
