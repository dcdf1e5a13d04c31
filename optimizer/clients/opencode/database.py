"""Opens OpenCode's database so that its credentials cannot be read, and no file beside it is made or changed."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from optimizer.clients.opencode.user import xdg_folder

_CONVERSATION_TABLES = ("session", "message", "part")
_PATIENCE_SECONDS = 1
_MODE_AT, _WAL_MODE = 18, b"\x02"
"""The place in a database's header that says whether it has a write-ahead log, and the value if it has."""


def database_files(home: Path) -> list[Path]:
    """The user's databases. Each release channel, such as a build from source, may have one of its own."""
    folder = xdg_folder("DATA", home).absolute() / "opencode"
    files = [folder / name] if (name := os.environ.get("OPENCODE_DB")) else sorted(folder.glob("opencode*.db"))
    return list(filter(os.path.isfile, files))


@contextmanager
def conversation_tables(file: Path) -> Iterator[sqlite3.Connection]:
    """A connection that can only select from the tables of conversations.

    On leaving, it raises sqlite3.Error if what was read may have lacked something.
    """
    file = file.resolve()
    log, index = Path(f"{file}-wal"), Path(f"{file}-shm")
    with file.open("rb") as start:
        uses_log = start.read(_MODE_AT + 1)[_MODE_AT:] == _WAL_MODE
    # Even a read-only connection makes a log and its index where they are missing, and writes to the index. `immutable`
    # ignores both and takes no lock. `readonly_shm` reads both, and shares OpenCode's locks.
    without_log = uses_log and not (log.exists() and index.exists())
    changed = file.stat().st_mtime_ns
    lacks_log = without_log and log.exists() and log.stat().st_size > 0
    address = f"{file.as_uri()}?mode=ro&{'immutable' if without_log else 'readonly_shm'}=1"
    with closing(sqlite3.connect(address, uri=True, timeout=_PATIENCE_SECONDS)) as connection:
        connection.text_factory = partial(str, encoding="utf-8", errors="replace")
        connection.set_authorizer(_authorize)
        yield connection
    if lacks_log or (without_log and file.stat().st_mtime_ns != changed):
        raise sqlite3.OperationalError("The latest changes could not be read.")


def _authorize(action: int, table: str | None, *rest: str | None) -> int:
    reads_conversations = action == sqlite3.SQLITE_READ and table in _CONVERSATION_TABLES
    is_allowed = reads_conversations or action in (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_FUNCTION)
    return sqlite3.SQLITE_OK if is_allowed else sqlite3.SQLITE_DENY
