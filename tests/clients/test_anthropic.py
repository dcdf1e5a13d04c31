"""What is special to the API client, on the real SDK against the scripted server."""

import socket
import threading
from dataclasses import replace

import pytest

from optimizer.base.errors import InputError
from optimizer.clients.events import Action, Load
from optimizer.queries.model import Message
from optimizer.trials.session import Request, run_session
from optimizer.trials.setup import Setup
from optimizer.trials.window import Window
from tests.support.harnesses.anthropic import HARNESS
from tests.support.ledger import NAME, staged_task, write_skill
from tests.support.scripted.protocols import messages
from tests.support.scripted.script import (
    CutStream,
    HttpError,
    ListFiles,
    LoadSkill,
    ReadFile,
    StoppedSay,
    WriteFile,
    turns,
)
from tests.support.scripted.wire import Response, whole

pytestmark = pytest.mark.slow  # The SDK takes seconds to import.

DEFAULT = {"window": Window.of(None), "until": NAME}


@pytest.fixture(autouse=True)
def connected(server, monkeypatch):
    HARNESS.connect(server.url, monkeypatch)


@pytest.fixture
def trial(tmp_path):
    stage = Setup((write_skill(tmp_path),))

    def run(query="Sum up", request=None, timeout=60, **options):
        return run_session(HARNESS.open(**options), stage, Request(query, timeout=timeout, **request or {}))

    return run


def test_it_poses_the_real_task_with_one_cached_prefix(server, trial):
    trial("First query")
    trial("Second query")
    first, second = (request.body for request in server.requests)
    assert first["messages"] == [{"role": "user", "content": "First query"}]
    assert server.requests[0].tools == ("Glob", "Grep", "Read", "Skill")
    assert "tool_choice" not in first
    assert (first["system"], first["tools"]) == (second["system"], second["tools"])
    assert first["system"][-1]["cache_control"] == {"type": "ephemeral"}


def test_a_read_of_the_staged_file_is_a_load_and_an_unknown_skill_is_not(server, trial):
    server.script = turns(LoadSkill("other"), ReadFile(f".claude/skills/{NAME}/SKILL.md"))
    assert trial().loads == (Load(NAME, "file_read"),)


def test_the_sdk_never_retries_and_the_wait_is_passed_on(server, trial):
    server.script = lambda request: HttpError(429, headers={"retry-after": "7"})
    failure = trial().failure
    assert (failure.kind, failure.retry_after, len(server.requests)) == ("rate_limit", 7, 1)


def test_the_cost_is_unknown_until_prices_are_given(server, trial, monkeypatch):
    server.script = turns(ListFiles())
    assert trial().usage.usd is None
    assert trial(input_price="3", output_price="15").usage.usd == pytest.approx((200 * 3 + 20 * 15) / 1e6)

    cached = {"cache_creation_input_tokens": 400, "cache_read_input_tokens": 1000}
    monkeypatch.setattr(messages, "USAGE", {"input_tokens": 100, "output_tokens": 0, **cached})
    server.script = turns()
    for model, weighted in {"claude-sonnet-4-6": 700, "claude-opus-5-5": 650, "claude-fable-5-1": 625}.items():
        client = replace(HARNESS, model=model).open(input_price="1", output_price="5")
        usage = run_session(client, Setup(), Request("Hello")).usage
        assert (usage.input_tokens, usage.cached_tokens, usage.usd) == (1500, 1000, pytest.approx(weighted / 1e6))


def test_a_refusal_is_unknown_under_its_own_cause(server, trial):
    server.script = turns(StoppedSay("I cannot", "refusal"))
    session = trial()
    assert (session.outcome(NAME), session.failure.kind, session.usage.output_tokens) == ("unknown", "refusal", 10)


def test_turns_that_were_cut_off_or_paused_go_on_and_do_not_count(server, trial):
    server.script = turns(StoppedSay("First I"), StoppedSay("will", "pause"), LoadSkill(NAME))
    assert trial(request=DEFAULT).load_turns == {NAME: 1}
    assert [message["role"] for message in server.requests[2].body["messages"]] == ["user", "assistant"] * 2


@pytest.mark.parametrize(("fields", "requests"), [(DEFAULT, 3), ({"window": Window(1)}, 1), ({"kind": "complete"}, 1)])
def test_a_model_that_never_finishes_is_unknown(server, trial, fields, requests):
    server.script = lambda request: StoppedSay("And then")
    assert "max_tokens" in trial(request=fields).failure.message
    assert len(server.requests) == requests


def test_a_trial_ends_as_a_write_begins(server, trial):
    server.script = turns(WriteFile("report.md", "x" * 4000), LoadSkill(NAME))
    session = trial(request=DEFAULT)
    assert (session.outcome(NAME), session.actions) == ("not_triggered", (Action("Write", "report.md", "write"),))
    assert (len(server.requests), session.usage.unfinished, session.usage.output_tokens > 1000) == (1, True, True)
    assert {"Write", "Edit"} <= set(server.requests[0].tools)


def test_a_load_before_a_write_in_one_reply_counts(server, trial):
    server.script = turns([LoadSkill(NAME), WriteFile("report.md", "x")])
    assert trial(request=DEFAULT).outcome(NAME) == "triggered"


def test_earlier_turns_come_first_and_cost_no_request(server, trial):
    history = (Message(role="user", content="Look at March"), Message(role="assistant", content="Shall I sum it?"))
    trial("Yes", {"history": history})
    [request] = server.requests
    *earlier, last = request.body["messages"]
    assert earlier == [message.model_dump() for message in history]
    assert last["content"] == [{"type": "text", "text": "Yes", "cache_control": {"type": "ephemeral"}}]


@pytest.mark.parametrize("in_project", [True, False])
def test_a_projects_instructions_are_sent_once_and_only_from_inside_it(server, tmp_path, in_project):
    task = staged_task(tmp_path, in_project=in_project)
    (tmp_path / "outside.md").write_text("A private note.")
    (task.folder / "AGENTS.md").write_text("Round to cents.")
    (task.folder / "CLAUDE.md").symlink_to("AGENTS.md")
    (task.folder / ".claude/CLAUDE.md").symlink_to(tmp_path / "outside.md")
    list(HARNESS.open().events(task, None))
    [request] = server.requests
    assert (request.system.count("Round to cents."), "private" in request.text) == (in_project, False)
    assert NAME in request.listing


@pytest.mark.parametrize("fault", [HttpError(529), CutStream()])
def test_one_fault_on_a_late_turn_does_not_discard_real_work(server, trial, monkeypatch, fault):
    monkeypatch.setattr("optimizer.clients.anthropic.client.RETRY_PAUSES", (0, 0))
    faults = [fault]
    server.script = lambda request: faults.pop() if faults and request.turn == 6 else turns(*[ListFiles()] * 6)(request)
    session = trial(request={"kind": "run", "window": Window(10)})
    assert (session.failure, session.text, len(server.requests)) == (None, "Done.", 8)

    server.script = lambda request: fault
    assert trial(request={"kind": "run"}).failure
    assert len(server.requests) == 8 + 3


@pytest.mark.parametrize("answer", [Response("text/html", [b"<h1>Sign in</h1>"]), whole({}), whole([1])])
def test_an_answer_that_is_no_message_is_unknown(trial, monkeypatch, answer):
    monkeypatch.setattr(messages, "respond", lambda request, steps: answer)
    assert trial().failure.kind == "unrecognised"


def test_a_server_that_trickles_cannot_outlast_the_timeout(trial, monkeypatch):
    done = threading.Event()

    def trickle(listener):
        with listener.accept()[0] as connection:
            connection.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: 100000\r\n\r\n")
            while not done.wait(0.05):
                connection.sendall(b" ")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", f"http://127.0.0.1:{listener.getsockname()[1]}")
        threading.Thread(target=trickle, args=(listener,), daemon=True).start()
        assert trial(timeout=0.5).failure.kind == "timeout"
        done.set()


def test_with_no_key_it_exits_3_and_says_which_to_set(cli, server, make_skill, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    ran = cli("eval", make_skill(queries={"Sum up": True, "A joke": False}), "--client", "anthropic")
    assert (ran.code, server.requests) == (3, [])
    assert "ANTHROPIC_API_KEY" in ran.err


def test_the_model_is_the_one_named_or_one_that_the_sdk_knows(server):
    assert HARNESS.open().info.model.startswith("claude-")
    run_session(replace(HARNESS, model="local:7b").open(), Setup(), Request("Hello"))
    assert server.requests[0].model == "local:7b"


@pytest.mark.parametrize(
    "options",
    [{"temperature": "0"}, {"input_price": "3"}, {"input_price": "cheap", "output_price": "1"}, {"max_tokens": "-1"}],
)
def test_a_bad_option_is_refused_by_name(options):
    with pytest.raises(InputError, match=next(iter(options))):
        HARNESS.open(**options)
