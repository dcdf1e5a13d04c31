"""What the `openai` client sends, and how it reads each kind of server's replies, on the real SDK."""

import json

import pytest

from optimizer.clients.events import Action
from optimizer.queries.model import Message
from tests.support.api_trial import DEFAULT, trial_on
from tests.support.harnesses.openai import HARNESS
from tests.support.ledger import BODY, DESCRIPTION, NAME
from tests.support.scripted.protocols import chat_completions
from tests.support.scripted.script import HttpError, ListFiles, LoadSkill, Say, StoppedSay, turns
from tests.support.scripted.wire import stream

pytestmark = pytest.mark.slow  # The SDK takes seconds to import.

LOAD = json.dumps({"skill": NAME})
WRITER = {"kind": "complete"}


@pytest.fixture(autouse=True)
def connected(server, monkeypatch):
    HARNESS.connect(server.url, monkeypatch)


@pytest.fixture
def trial(tmp_path):
    return trial_on(HARNESS, tmp_path)


@pytest.fixture
def first_reply(monkeypatch):
    """Sets the chunks of each session's first reply. The script gives the later ones."""
    usual = chat_completions.respond

    def send(*deltas, end="stop", usage=None):
        chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
        chunks += [{"choices": [{"delta": {}, "finish_reason": end}]}, {"choices": [], "usage": usage}, "[DONE]"]
        monkeypatch.setattr(
            chat_completions,
            "respond",
            lambda request, steps: usual(request, steps) if request.turn > 1 else stream(chunks),
        )

    return send


def call(name=None, arguments=None, **fields):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **fields}]}


def test_it_poses_the_real_task_with_no_parameter_that_a_reasoning_model_refuses(server, trial):
    history = (Message(role="user", content="Look at March"), Message(role="assistant", content="Shall I sum it?"))
    trial("Yes", {"history": history})
    [request] = server.requests
    system, *earlier, last = request.body["messages"]
    assert (system["role"], request.listing) == ("system", {NAME: DESCRIPTION})
    assert (earlier, last) == ([each.model_dump() for each in history], {"role": "user", "content": "Yes"})
    assert request.body.keys() == {"model", "messages", "tools", "stream", "stream_options"}
    assert (request.model, request.tools) == ("scripted:8b", ("Glob", "Grep", "Read", "Skill"))


def test_a_writer_is_sent_no_tools_so_that_any_model_will_do(server, trial):
    trial(request=WRITER, effort="low")
    assert "tools" not in server.requests[0].body
    assert server.requests[0].body["reasoning_effort"] == "low"


@pytest.mark.parametrize(
    ("refused", "complaint", "kept"),
    [
        ("max_tokens", "Use 'max_completion_tokens' instead.", {"max_completion_tokens", "stream_options"}),
        ("stream_options", "Extra inputs are not permitted: stream_options", {"max_tokens"}),
    ],
)
def test_a_refused_parameter_is_mended_once(server, trial, refused, complaint, kept):
    server.script = lambda request: (
        HttpError(400, complaint) if refused in request.body else turns(ListFiles())(request)
    )
    assert trial(max_tokens="500").failure is None
    _, *accepted = server.requests
    assert [request.body.keys() - {"model", "messages", "tools", "stream"} for request in accepted] == [kept] * 2


def test_the_cost_is_unknown_until_prices_are_given(trial, first_reply):
    cached = {"prompt_tokens_details": {"cached_tokens": 600}}
    first_reply(
        {"content": "4"}, usage={"prompt_tokens": 1000, "completion_tokens": 10, "total_tokens": 1050, **cached}
    )
    usage = trial().usage
    assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens, usage.usd) == (1000, 600, 50, None)
    prices = {"input_price": "2", "output_price": "10"}
    assert trial(**prices).usage.usd == pytest.approx((1000 * 2 + 50 * 10) / 1e6)
    assert trial(**prices, cached_price="0.5").usage.usd == pytest.approx((400 * 2 + 600 * 0.5 + 50 * 10) / 1e6)


def test_a_server_that_gives_no_usage_is_not_taken_to_be_free(trial, first_reply):
    first_reply({"content": "word " * 80})
    session = trial("long " * 800, input_price="1", output_price="1")
    assert (session.outcome(NAME), session.usage.unfinished, session.usage.output_tokens) == (
        "not_triggered",
        True,
        100,
    )
    assert session.usage.usd > 1100 / 1e6


@pytest.mark.parametrize(
    "deltas",
    [
        [call("Glob", "", index=0, id="a"), call("Skill", "", index=1, id="b"), call(None, LOAD, index=1)],
        [call("Glob", '{"pattern": "*"}', index=0), call("Skill", LOAD[:5], index=0), call(None, LOAD[5:], index=0)],
        [call("Glob", '{"pattern": "*"}', id="a"), call("Skill", LOAD, id="b")],
        [call("Glob", {"pattern": "*"}), call("Skill", {"skill": NAME})],
        [
            call("Glob", "{}", index=0),
            call("Skill", LOAD[:5], index=1, id="b"),
            call("Skill", LOAD[5:], index=1, id="b"),
        ],
    ],
    ids=["in-pieces", "no-id-and-one-index", "no-index", "arguments-as-objects", "name-repeated"],
)
def test_calls_are_read_however_they_are_streamed_and_each_gets_its_answer(server, trial, first_reply, deltas):
    first_reply(*deltas)
    session = trial()
    assert ([action.tool for action in session.actions], session.outcome(NAME)) == (["Glob"], "triggered")
    *_, asked, listed, loaded = server.requests[1].body["messages"]
    ids = [each["id"] for each in asked["tool_calls"]]
    assert (ids, len({*ids, ""})) == ([listed["tool_call_id"], loaded["tool_call_id"]], 3)
    assert BODY in loaded["content"]


@pytest.mark.parametrize("arguments", ["{skill: ledger", '"ledger-report"', ""])
def test_a_model_is_told_of_malformed_arguments_and_can_try_again(server, trial, first_reply, arguments):
    first_reply(call("Skill", arguments, index=0, id="a"), end="tool_calls")
    server.script = lambda request: LoadSkill(NAME)
    assert trial(request=DEFAULT).outcome(NAME) == "triggered"
    *_, asked, answer = server.requests[1].body["messages"]
    assert asked["tool_calls"][0]["function"]["arguments"] == "{}"
    assert answer["content"] == "Skill needs these strings: skill."


def test_a_call_that_the_server_announces_and_drops_is_no_miss(trial, first_reply):
    first_reply({"content": ""}, end="tool_calls")
    assert trial().failure.kind == "no_tools"


def test_a_reply_with_no_stated_end_is_no_miss(trial, first_reply):
    first_reply({"content": "I will"}, end=None)
    assert trial().failure.kind == "server"


def test_a_refusal_in_its_own_field_is_no_miss(trial, first_reply):
    first_reply({"refusal": "I cannot help with that."})
    assert trial().failure.kind == "refusal"


def test_a_reply_that_was_cut_off_goes_on_and_does_not_count(server, trial):
    server.script = turns(StoppedSay("First I"), LoadSkill(NAME))
    assert trial(request=DEFAULT).load_turns == {NAME: 1}
    assert "cut off" in server.requests[1].body["messages"][-1]["content"]


def test_half_a_call_is_neither_run_nor_sent_back(server, trial, first_reply):
    first_reply(call("Glob", '{"pattern": "*"}', index=0), call("Read", '{"file_pa', index=1), end="length")
    assert trial().actions == (Action("Glob", "*"),)
    assert [message["role"] for message in server.requests[1].body["messages"][2:]] == ["assistant", "tool", "user"]


@pytest.mark.parametrize(
    "deltas",
    [
        [{"reasoning_content": "Let me see."}, {"content": "Four."}],
        [{"content": "<think>Let me"}, {"content": " see.</think>\n\nFour."}],
        [{"content": "Let me see.\n</think>\nFour."}],
        [{"content": [{"type": "thinking", "thinking": "Let me see."}, {"type": "text", "text": "Four."}]}],
    ],
)
def test_reasoning_is_no_part_of_an_answer(trial, first_reply, deltas):
    first_reply(*deltas)
    assert trial(request=WRITER).text == "Four."


def test_an_answer_about_reasoning_tags_is_left_whole(server, trial):
    server.script = turns(Say(answer := "Use when a log holds <think> and </think> tags."))
    assert trial(request=WRITER).text == answer


def test_a_call_goes_back_with_its_reasoning_and_its_signature(server, trial, first_reply):
    thoughts = [
        {"reasoning_content": text, "reasoning_details": [{"type": "reasoning.text", "index": 0, "text": text}]}
        for text in ("Look ", "first.")
    ]
    first_reply(*thoughts, call("Glob", '{"pattern": "*"}', extra_content={"signature": "abc"}))
    trial()
    sent = server.requests[1].body["messages"][-2]
    assert sent["reasoning_content"] == sent["reasoning_details"][0]["text"] == "Look first."
    assert sent["tool_calls"][0]["extra_content"] == {"signature": "abc"}


@pytest.mark.parametrize(("tokens", "outcome"), [(2048, "unknown"), (3500, "not_triggered")])
def test_a_prompt_that_the_server_cut_in_silence_is_no_miss(trial, first_reply, tokens, outcome):
    first_reply({"content": "Done."}, usage={"prompt_tokens": tokens, "completion_tokens": 2})
    assert trial("word " * 3000).outcome(NAME) == outcome
