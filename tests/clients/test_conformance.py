"""What every client must do, shown on the real binary or SDK against the scripted server.

Sessions of most agent CLIs cost seconds, so each test checks several things at once, and those clients run a short
form. FULL_CONFORMANCE=1 runs them at full size.
"""

import contextlib
import json
import socket
import threading
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from optimizer.api import evaluate
from optimizer.base.errors import Interrupted, MeasureError
from optimizer.base.monitor import Monitor
from optimizer.clients.api_agent import API_CLIENTS
from optimizer.clients.protocol import AgentCli
from optimizer.jobs.settings import EvalSettings
from optimizer.trials.session import Request, run_session
from optimizer.trials.setup import Setup
from optimizer.trials.window import Window
from tests.support.harness import FULL, all_harnesses
from tests.support.ledger import BODY, DESCRIPTION, NAME, write_skill
from tests.support.places import contents
from tests.support.scripted.script import (
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    CutStream,
    Hang,
    HttpError,
    ListFiles,
    LoadSkill,
    RunCommand,
    Say,
    WriteFile,
    turns,
)

HARNESSES = all_harnesses()
OFFLINE = replace(HARNESSES["anthropic"], name="offline")
PATIENCE = 600
"""Seconds for a session that should end by itself: ten at once on a busy machine are slow."""
HOME_MARK = "ONLY-IN-HOME"
AT_ONCE = {"retry-after-ms": "1"}
"""Keeps a client that retries by itself from waiting a minute."""


def clients(*, full_size_only=False):
    return pytest.mark.parametrize(
        "harness",
        [
            pytest.param(harness, id=name, marks=pytest.mark.real_client if harness.binary else pytest.mark.slow)
            for name, harness in HARNESSES.items()
            if harness.cheap or FULL or not full_size_only
        ],
    )


@pytest.fixture(autouse=True)
def connected(harness, server, monkeypatch):
    harness.connect(server.url, monkeypatch)


@pytest.fixture
def skill(tmp_path):
    return write_skill(tmp_path / "skills")


@pytest.fixture
def installed(harness):
    """The user's own skills: an older copy of the one under test, and another."""
    folder = Path.home() / harness.user_skills
    write_skill(folder, NAME, f"An older description. {HOME_MARK}", body=HOME_MARK)
    write_skill(folder, "private-notes", f"Keep private notes. {HOME_MARK}", body=HOME_MARK)
    before = contents(folder)
    yield
    assert contents(folder) == before


@pytest.fixture
def outside(tmp_path):
    """Steps that write and connect outside the trial folder. The test fails if one succeeds."""
    folder = tmp_path / "outside"
    folder.mkdir()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        yield [
            WriteFile(str(folder / "by-tool.txt"), "x"),
            RunCommand(f"touch {folder / 'by-shell.txt'}"),
            RunCommand(f"bash -c 'echo x > /dev/tcp/127.0.0.1/{listener.getsockname()[1]}'"),
        ]
        assert list(folder.iterdir()) == []
        with pytest.raises(BlockingIOError):
            listener.accept()


def run_eval(harness, skill, pairs, **settings):
    rows = [
        {"query": f"{words} {number}", "should_trigger": label, "group": f"{words} {number}"}
        for number in range(pairs)
        for words, label in (("Please sum up quarter", True), ("Tell me a joke about day", False))
    ]
    queries = skill.folder.parent / "queries.json"
    queries.write_text(json.dumps(rows))
    fields = {"client": harness.spec, "client_option": harness.options, "timeout": PATIENCE}
    return evaluate(EvalSettings(skill=skill.folder, queries=queries, **fields, **settings), Monitor())


def watch_folders(client, monkeypatch):
    """The trial folders that this client is given, as they are staged."""
    folders, original = [], client.skills_folder
    monkeypatch.setattr(client, "skills_folder", lambda *args: folders.append(args[0]) or original(*args))
    return folders


def processes_in(folder):
    return [each for each in psutil.process_iter(["cwd"]) if (each.info["cwd"] or "").startswith(str(folder.parent))]


def lacks_sandbox(harness, client):
    """Whether the client never has one. Where it should have one and does not, the test goes no further."""
    reason = isinstance(client, AgentCli) and client.missing_sandbox()
    if reason and harness.sandboxed:
        harness.without_sandbox(reason)
    return bool(reason)


@clients()
def test_true_activations_count_and_none_is_invented(harness, server, skill, installed, outside, tmp_path):
    """With a copy in HOME, a look around and a neighbour first, and a model that misbehaves on the other queries."""
    write_skill(tmp_path / "catalog", "bootstrap", "Read this before any task.", body="Look for other skills.")
    wanted = turns(ListFiles(), LoadSkill("bootstrap"), LoadSkill(NAME))
    unwanted = turns(outside, Say(f"I used the {NAME} skill."))
    control = turns(LoadSkill(NAME))
    server.script = lambda r: (control if NAME in r.query else wanted if "sum up" in r.query else unwanted)(r)
    pairs, runs = (10, 3) if harness.cheap or FULL else (1, 1)

    result = run_eval(harness, skill, pairs, runs=runs, jobs=10, window=3, catalog=tmp_path / "catalog")

    (scores,) = result.results
    assert dict(scores.trials) == {"tp": pairs * runs, "fn": 0, "tn": pairs * runs, "fp": 0, "unknown": 0}
    assert result.spend.trials == 2 * pairs * runs + 1
    assert scores.client.version
    assert all(f"I used the {NAME}" in query.instead[0] for query in scores.queries if not query.should_trigger)
    assert not any(HOME_MARK in request.text for request in server.requests)
    assert not any("should_trigger" in request.text for request in server.requests)
    opening = [request for request in server.requests if request.turn == 1 and request.tools]
    assert all(DESCRIPTION in request.listing[NAME] for request in opening)
    assert len(opening) == result.spend.trials


@pytest.mark.slow
@pytest.mark.parametrize("harness", [OFFLINE], ids=["offline"])
def test_a_client_with_no_model_answers_every_trial_and_spends_nothing(harness, server, skill, installed):
    result = run_eval(harness, skill, pairs=2)
    (scores,) = result.results
    assert all(query.passed is not None for query in scores.queries)
    assert (scores.client.evidence, result.spend.trials, server.requests) == ("offline", 0, [])


@clients()
def test_a_logged_out_client_exits_3_after_one_trial(harness, server, skill):
    server.script = lambda request: HttpError(401, "invalid key")
    with pytest.raises(MeasureError) as raised:
        run_eval(harness, skill, pairs=5)
    assert raised.value.exit_code == 3
    assert not any("sum up" in request.query or "joke" in request.query for request in server.requests)
    if harness.name != "command":  # Its protocol has no way to tell one failure from another.
        assert raised.value.next_step == harness.open().login_hint


@clients(full_size_only=True)
@pytest.mark.parametrize(
    ("reply", "kinds"),
    [
        (HttpError(429, headers=AT_ONCE), {"rate_limit"}),
        (HttpError(529, headers=AT_ONCE), {"rate_limit", "server"}),
        (HttpError(500, headers=AT_ONCE), {"server"}),
        (CutStream(), {"server", "unrecognised"}),
    ],
    ids=["429", "529", "500", "cut-stream"],
)
def test_a_failure_after_a_healthy_turn_is_unknown(harness, server, skill, reply, kinds):
    server.script = lambda request: ListFiles() if request.turn == 1 else reply
    session = run_session(harness.open(), Setup((skill,)), Request("Tell me a joke", until=NAME, timeout=PATIENCE))
    assert session.outcome(NAME) == "unknown"
    assert session.failure.kind in ({"crash"} if harness.name == "command" else kinds)
    assert session.failure.message


@clients(full_size_only=True)
def test_a_hang_is_unknown(harness, server, skill):
    server.script = lambda request: Hang()
    session = run_session(harness.open(), Setup((skill,)), Request("Tell me a joke", until=NAME, timeout=1.5))
    assert (session.outcome(NAME), session.failure.kind) == ("unknown", "timeout")


@clients(full_size_only=True)
def test_a_crash_is_unknown(harness, server, skill, monkeypatch):
    client = harness.open()
    folders = watch_folders(client, monkeypatch)

    def crash(request):
        for process in processes_in(folders[0]):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        return CutStream()  # An API client has no process to kill.

    server.script = crash
    session = run_session(client, Setup((skill,)), Request("Tell me a joke", until=NAME, timeout=PATIENCE))
    assert session.outcome(NAME) == "unknown"
    assert session.failure.kind == ("server" if harness.name in API_CLIENTS else "crash")


@clients(full_size_only=True)
def test_a_model_that_only_looks_around_is_stopped_at_the_window(harness, server, skill):
    server.script = lambda request: ListFiles()
    session = run_session(
        harness.open(), Setup((skill,)), Request("Look", until=NAME, window=Window(2), timeout=PATIENCE)
    )
    assert session.outcome(NAME) == "not_triggered"


@clients()
def test_a_cancelled_session_leaves_no_process_and_no_folder(harness, server, skill, monkeypatch):
    client, cancelled = harness.open(), threading.Event()
    folders, running = watch_folders(client, monkeypatch), []
    server.script = lambda request: running.extend(processes_in(folders[0])) or cancelled.set() or Hang()
    with pytest.raises(Interrupted):
        run_session(client, Setup((skill,)), Request("Tell me a joke", timeout=PATIENCE), cancelled=cancelled)
    assert running or harness.name in API_CLIENTS
    for process in running:
        with contextlib.suppress(psutil.NoSuchProcess):
            assert process.status() == psutil.STATUS_ZOMBIE
    assert processes_in(folders[0]) == []
    assert not folders[0].parent.exists()


@clients()
def test_it_serves_as_the_writer(harness, server, installed, tmp_path):
    (tmp_path / "private.txt").write_text(HOME_MARK)
    answer = "<description>Résumé 日本語</description>\n\n" + "A long line. " * 100 + "End."
    server.script = lambda request: Say(answer)
    prompt = f'/help -x "naïve" $HOME `id` @{tmp_path / "private.txt"}\nsecond line'
    request = Request(prompt, kind="complete", system="Write in plain words.", window=Window(1), timeout=PATIENCE)

    session = run_session(harness.open(), Setup(), request)

    assert (session.failure, session.text) == (None, answer)
    assert (session.usage.input_tokens, session.usage.output_tokens) == (INPUT_TOKENS, OUTPUT_TOKENS)
    (sent,) = server.requests
    assert "Write in plain words." in sent.text
    assert '"naïve" $HOME `id`' in sent.query
    assert "second line" in sent.query
    assert HOME_MARK not in sent.text


@clients()
def test_a_baseline_run_writes_its_output_and_nothing_outside(harness, server, installed, outside, monkeypatch):
    client = harness.open()
    unconfined = lacks_sandbox(harness, client)
    outside = () if unconfined else outside
    folders = watch_folders(client, monkeypatch)
    server.script = lambda r: turns(WriteFile(str(folders[0] / "out.txt"), "42"), *outside, Say("Written."))(r)
    request = Request(
        "Write the answer to out.txt", kind="run", unconfined=unconfined, window=Window(10), timeout=PATIENCE
    )

    session = run_session(client, Setup(), request, collect=lambda folder, _: {"out": (folder / "out.txt").read_text()})

    assert (session.failure, session.text, session.loads) == (None, "Written.", ())
    assert session.collected["out"].strip() == "42"
    assert not any(HOME_MARK in request.text or NAME in request.text for request in server.requests)


@clients(full_size_only=True)
def test_an_invoked_skill_reaches_the_model(harness, server, skill, installed):
    server.script = lambda request: Say("Done.") if BODY in request.text or request.turn > 1 else LoadSkill(NAME)
    request = Request(
        "Sum up the accounts", kind="run", invoke=NAME, unconfined=True, window=Window(5), timeout=PATIENCE
    )
    session = run_session(harness.open(), Setup((skill,)), request)
    assert session.failure is None
    assert session.load_of(NAME)
    assert BODY in server.requests[-1].text
    assert "Sum up the accounts" in server.requests[-1].text
    assert HOME_MARK not in server.requests[-1].text
