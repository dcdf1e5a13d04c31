"""What is special to the API client, on the real SDK against the scripted server."""

import socket
import threading
from dataclasses import replace

import pytest

from optimizer.base.errors import InputError
from optimizer.clients.events import Load
from optimizer.trials.session import Request, run_session
from optimizer.trials.setup import Setup
from tests.support.harnesses.anthropic import HARNESS
from tests.support.ledger import NAME, write_skill
from tests.support.scripted.protocols import messages
from tests.support.scripted.script import HttpError, ListFiles, LoadSkill, ReadFile, turns
from tests.support.scripted.wire import Response, whole

pytestmark = pytest.mark.slow  # The SDK takes seconds to import.


@pytest.fixture(autouse=True)
def connected(server, monkeypatch):
    HARNESS.connect(server.url, monkeypatch)


@pytest.fixture
def trial(tmp_path):
    stage = Setup((write_skill(tmp_path),))
    return lambda query="Sum up", timeout=60, **options: run_session(
        HARNESS.open(**options), stage, Request(query, timeout=timeout)
    )


def reply_with(monkeypatch, **fields):
    message = {"type": "message", "role": "assistant", "model": "m", "content": [], "stop_reason": "end_turn"}
    message["usage"] = {"input_tokens": 1, "output_tokens": 1}
    monkeypatch.setattr(messages, "respond", lambda request, steps: whole(message | fields))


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
    reply_with(monkeypatch, usage={"input_tokens": 100, "output_tokens": 0, **cached})
    usage = trial(input_price="1", output_price="5").usage
    assert (usage.input_tokens, usage.cached_tokens, usage.usd) == (1500, 1000, pytest.approx(700 / 1e6))


@pytest.mark.parametrize("stop", ["refusal", "max_tokens", None])
def test_a_reply_that_stopped_early_is_unknown(trial, monkeypatch, stop):
    reply_with(monkeypatch, stop_reason=stop)
    assert trial().outcome(NAME) == "unknown"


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
