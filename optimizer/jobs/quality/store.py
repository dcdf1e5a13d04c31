"""What runs left behind, kept by content so that a journaled run can be graded again without paying for it."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from optimizer.base.storage import write_atomic
from optimizer.base.workspace import Workspace


@dataclass(frozen=True)
class Store:
    folder: Path

    @classmethod
    def of(cls, workspace: Workspace) -> "Store":
        return cls(workspace.folder / "store")

    def put(self, content: bytes) -> str:
        key = hashlib.sha256(content).hexdigest()
        if not self.has(key):
            write_atomic(self.path(key), content)
        return key

    def path(self, key: str) -> Path:
        return self.folder / Path(key).name

    def has(self, key: str) -> bool:
        """False for a damaged file too."""
        return file_key(self.path(key)) == key


def file_key(path: Path) -> str | None:
    """The key that this file's content has, or None where it cannot be read."""
    try:
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError:
        return None
