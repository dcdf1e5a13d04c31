"""What is special to the `anthropic` client, on the real SDK against the scripted server."""

from dataclasses import replace

import pytest

from optimizer.queries.model import Message
from optimizer.trials.session import Request, run_session
from optimizer.trials.setup import Setup
from tests.support.api_trial import DEFAULT, trial_on
from tests.support.harnesses.anthropic import HARNESS
from tests.support.ledger import NAME
from tests.support.scripted.protocols import messages
from tests.support.scripted.script import HttpError, ListFiles, LoadSkill, StoppedSay, turns

pytestmark = pytest.mark.slow  # The SDK takes seconds to import.


@pytest.fixture(autouse=True)
def connected(server, monkeypatch):
    HARNESS.connect(server.url, monkeypatch)


@pytest.fixture
def trial(tmp_path):
    return trial_on(HARNESS, tmp_path)


def test_it_poses_the_real_task_with_one_cached_prefix(server, trial):
    trial("First query")
    trial("Second query")
    first, second = (request.body for request in server.requests)
    assert first["messages"] == [{"role": "user", "content": "First query"}]
    assert server.requests[0].tools == ("Glob", "Grep", "Read", "Skill")
    assert "tool_choice" not in first
    assert (first["system"], first["tools"]) == (second["system"], second["tools"])
    assert first["system"][-1]["cache_control"] == {"type": "ephemeral"}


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


def test_turns_that_were_cut_off_or_paused_go_on_and_do_not_count(server, trial):
    server.script = turns(StoppedSay("First I"), StoppedSay("will", "pause"), LoadSkill(NAME))
    assert trial(request=DEFAULT).load_turns == {NAME: 1}
    assert [message["role"] for message in server.requests[2].body["messages"]] == ["user", "assistant"] * 2


def test_earlier_turns_come_first_and_cost_no_request(server, trial):
    history = (Message(role="user", content="Look at March"), Message(role="assistant", content="Shall I sum it?"))
    trial("Yes", {"history": history})
    [request] = server.requests
    *earlier, last = request.body["messages"]
    assert earlier == [message.model_dump() for message in history]
    assert last["content"] == [{"type": "text", "text": "Yes", "cache_control": {"type": "ephemeral"}}]


def test_with_no_key_it_exits_3_and_says_which_to_set(cli, server, make_skill, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    ran = cli("eval", make_skill(queries={"Sum up": True, "A joke": False}), "--client", "anthropic")
    assert (ran.code, server.requests) == (3, [])
    assert "ANTHROPIC_API_KEY" in ran.err


def test_the_model_is_the_one_named_or_one_that_the_sdk_knows(server):
    assert HARNESS.open().info.model.startswith("claude-")
    run_session(replace(HARNESS, model="local:7b").open(), Setup(), Request("Hello"))
    assert server.requests[0].model == "local:7b"


def test_a_key_that_an_error_quotes_is_hidden(server, trial, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up-0123456789")
    server.script = turns(HttpError(403, "made-up-0123456789 is refused"))
    assert "*** is refused" in trial().failure.message
