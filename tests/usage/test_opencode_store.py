"""The reader of OpenCode's database, which also holds credentials and may be in use."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import pytest

from optimizer.clients.opencode.database import conversation_tables
from optimizer.clients.stores import Loaded, Typed
from tests.support.places import contents
from tests.support.store_reading import distinct, read_store, told

START = int(datetime(2026, 3, 2, tzinfo=UTC).timestamp() * 1000)
FOLDER = "/code/shop/.opencode/skills/tidy"
BODY = f"Sort the rows.\n\nBase directory for this skill: {FOLDER}\nRelative paths in this skill are relative to it."
TABLES = """
    PRAGMA journal_mode = WAL;
    CREATE TABLE session (id TEXT PRIMARY KEY, parent_id, directory, time_created, time_updated);
    CREATE TABLE message (id TEXT PRIMARY KEY, session_id, time_created, data);
    CREATE TABLE part (id TEXT PRIMARY KEY, message_id, session_id, data);
    CREATE TABLE credential (value);
    INSERT INTO credential VALUES ('made-up');
"""
# SQLite shares its locks and its index within a process, so the other user of a database needs one of its own.
HOLDER = "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.executescript(sys.argv[2]); print(); input()"
REWORD = "UPDATE part SET data = replace(data, 'Sort this', 'Sort that');"


def create(file):
    file.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(file)) as database:
        database.executescript(TABLES)
    return file


@pytest.fixture
def file():
    return create(Path.home() / ".local/share/opencode/opencode.db")


def store(file, session, *messages, parent=None, updated=START):
    """Each message is its role, or all its fields, and then its parts."""
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("INSERT INTO session VALUES (?, ?, '/code/shop', ?, ?)", [session, parent, updated, updated])
        for at, (role, *parts) in reversed(list(enumerate(messages))):
            key = f"{session}-{at}"
            data = {"time": {"created": START + at}} | ({"role": role} if isinstance(role, str) else role)
            database.execute("INSERT INTO message VALUES (?, ?, ?, ?)", [key, session, START + at, json.dumps(data)])
            for place, part in enumerate(parts):
                stored = part if isinstance(part, str) else json.dumps(part)
                database.execute("INSERT INTO part VALUES (?, ?, ?, ?)", [f"{key}-{place}", key, session, stored])


def text(words, **more):
    return {"type": "text", "text": words, **more}


def call(tool="skill", status="completed"):
    state = {"status": status, "input": {"name": "tidy"}, "metadata": {"dir": FOLDER}}
    return {"type": "tool", "tool": tool, "callID": "call", "state": state}


@contextmanager
def held(file, statements):
    """Another process has the database open. It is killed in the end, and so leaves its files behind."""
    argv = [sys.executable, "-uS", "-c", HOLDER, file, statements]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline()
            yield
        finally:
            process.kill()


def read_unchanged(file):
    before = contents(file.parent)
    conversations, unread = read_store("opencode")
    assert contents(file.parent) == before
    return told(conversations), unread


def test_requests_are_what_was_typed_and_loads_are_those_that_ended_well(file):
    store(
        file,
        "one",
        ({"role": "user", "summary": {"diffs": []}}, text("Sort this"), text("private", synthetic=True)),
        ("assistant", {"type": "step-start"}, call(status="error"), call("read"), {"type": "novelty"}, '{"ty', call()),
        ("assistant", {"type": "reasoning", "text": "Hm"}, text("Sorted.")),
        ({"role": "assistant", "summary": True}, text("So far we sorted.")),
        ("user", text(f'{BODY}\n\n"the \\"new\\" one"')),
        ("user", text(BODY)),
    )

    assert read_unchanged(file) == (
        [
            *("user: Sort this", "load: tidy", "agent: Sorted."),
            *('user: /tidy the "new" one', "by hand: tidy", "user: /tidy", "by hand: tidy"),
        ],
        {"unknown_record": 1, "torn_line": 1},
    )
    assert {each.folder for each in read_store("opencode")[0][0].records if isinstance(each, Loaded)} == {FOLDER}


def test_a_fork_repeats_the_ids_of_what_it_copied_and_old_sessions_are_skipped(file):
    messages = [("user", text("Go on")), ("assistant", call())]
    store(file, "one", *messages)
    store(file, "fork", *messages, *messages, updated=START + 9000)
    store(file, "helper", ("assistant", call()), parent="one", updated=START + 1)

    conversations, _ = read_store("opencode")

    assert [(each.id, each.parent) for each in conversations] == [("one", ""), ("helper", "one"), ("fork", "")]
    assert (distinct(conversations, Typed), distinct(conversations, Loaded)) == (2, 3)
    since = datetime.fromtimestamp(START / 1000 + 5, UTC)
    assert [each.id for each in read_store("opencode", since)[0]] == ["fork"]


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT value FROM credential",
        "SELECT count(*) FROM credential",
        "SELECT id FROM session WHERE EXISTS (SELECT value FROM credential)",
        "SELECT sql FROM sqlite_master",
        "DELETE FROM part",
        "VACUUM INTO 'copy.db'",
        "PRAGMA wal_checkpoint",
    ],
)
def test_the_connection_can_only_select_from_the_tables_of_conversations(file, statement):
    with conversation_tables(file) as tables, pytest.raises(sqlite3.DatabaseError, match=r"prohibited|authoriz"):
        tables.execute(statement)

    assert not list(Path.cwd().iterdir())


def test_a_table_that_is_a_view_of_the_credentials_is_not_read(file):
    store(file, "one", ("user", text("Sort this")))
    view = "CREATE VIEW session AS SELECT id, parent_id, value AS directory, time_created, time_updated"
    with closing(sqlite3.connect(file)) as database:
        database.executescript(f"ALTER TABLE session RENAME TO old; {view} FROM old, credential")

    assert read_unchanged(file) == ([], {"unreadable_store": 1})


def test_the_log_is_read_and_left_alone_while_it_is_in_use_and_after_a_crash(file):
    store(file, "one", ("user", text("Sort this")))
    with held(file, "SELECT * FROM part;"):
        assert read_unchanged(file) == (["user: Sort this"], {})
    assert read_unchanged(file) == (["user: Sort this"], {})

    with held(file, f"{REWORD} BEGIN; DELETE FROM part;"):
        assert read_unchanged(file) == (["user: Sort that"], {})
    assert read_unchanged(file) == (["user: Sort that"], {})

    Path(f"{file}-shm").unlink()
    assert read_unchanged(file) == (["user: Sort this"], {"unreadable_store": 1})


def test_a_locked_or_broken_database_is_passed_over_and_counted(file, monkeypatch):
    monkeypatch.setattr("optimizer.clients.opencode.database._PATIENCE_SECONDS", 0)
    store(file, "one", ("user", text("Sort this")))
    store(create(file.with_name("opencode-dev.db")), "two", ("user", text("From another channel")))
    file.with_name("opencode-broken.db").write_text("This is no database. " * 99)

    with held(file, "PRAGMA journal_mode = DELETE; BEGIN EXCLUSIVE;"):
        assert read_unchanged(file) == (["user: From another channel"], {"unreadable_store": 2})


@pytest.mark.parametrize(
    ("variable", "value", "path"),
    [
        ("XDG_DATA_HOME", "{}/my data #1?", "my data #1?/opencode/opencode.db"),
        ("OPENCODE_DB", "{}/own.db", "own.db"),
        ("OPENCODE_DB", "own.db", ".local/share/opencode/own.db"),
    ],
)
def test_a_variable_moves_the_database(file, variable, value, path, monkeypatch):
    store(file, "one", ("user", text("Usual")))
    monkeypatch.setenv(variable, value.format(Path.home()))
    assert read_store("opencode") == ([], {})

    store(create(Path.home() / path), "two", ("user", text("Moved")))

    assert told(read_store("opencode")[0]) == ["user: Moved"]


def test_the_recorded_sample_is_read_whole(shared_data, monkeypatch, tmp_path):
    with closing(sqlite3.connect(tmp_path / "sample.db")) as database:
        database.executescript((shared_data / "sessions/opencode/opencode.sql").read_text())
    monkeypatch.setenv("OPENCODE_DB", str(tmp_path / "sample.db"))

    (main, helper), unread = read_store("opencode")

    assert [line for line in told([main]) if not line.startswith("agent")] == [
        *("user: dedupe contacts.csv", "load: csv-cleanup"),
        *("user: /csv-cleanup tidy it again", "by hand: csv-cleanup", "user: delegate it"),
    ]
    assert (helper.parent, told([helper]).count("load: csv-cleanup"), unread) == (main.id, 1, {})
