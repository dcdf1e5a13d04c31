"""How Claude Code's output is read, on traces from scripts/record_claude_traces.py."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from optimizer.clients.claude_code.client import ClaudeCode
from optimizer.clients.claude_code.user import read_user_setup
from optimizer.clients.events import Action, Failed, Finished, Load, Said, TurnEnded, Used
from optimizer.clients.protocol import ClientInfo
from tests.support.ledger import NAME, staged_task
from tests.support.replay import Replay

TRACES = Path(__file__).parent / "traces" / "claude-code"


@pytest.fixture
def task(tmp_path):
    return staged_task(tmp_path)


@pytest.fixture
def client():
    return ClaudeCode(
        "claude",
        ClientInfo(name="claude-code", model=None, version="1", evidence="client"),
        read_user_setup(),
        None,
        {},
    )


@pytest.fixture
def replay(client, task):
    def run(lines, **process):
        lines = [line.replace("/ROOT", task.folder.parent.as_posix()) for line in lines]
        return list(client.events(task, lambda launch: Replay(lines, **process)))

    return run


def trace(name):
    return (TRACES / f"{name}.jsonl").read_text().splitlines()


def edited(name, kind, **changes):
    lines = map(json.loads, trace(name))
    return [json.dumps(line | changes if kind in (line["type"], line.get("subtype")) else line) for line in lines]


def of_type(kind, events):
    return [event for event in events if isinstance(event, kind)]


@pytest.mark.parametrize(
    ("name", "evidence"),
    [
        ("skill-call", "skill_tool"),
        ("skill-forked", "skill_tool"),
        ("subagent", "skill_tool"),
        ("skill-refused", "attempted"),
        ("slash-command", "activation_event"),
        ("read", "file_read"),
        ("cat", "file_read"),
        ("no-load", None),
        ("skill-unknown", None),
        ("grep", None),
        ("window-closed", None),
    ],
)
def test_each_way_to_load_has_its_evidence_and_nothing_else_counts(replay, name, evidence):
    events = replay(trace(name))
    assert of_type(Load, events) == ([Load(NAME, evidence)] if evidence else [])
    assert events[-1] == Finished()


def test_blocks_of_one_reply_are_one_turn_and_other_calls_are_actions(replay):
    events = replay(trace("skill-call"))
    assert len(of_type(TurnEnded, events)) == 2
    assert events.index(Load(NAME, "skill_tool")) < events.index(TurnEnded())
    assert of_type(Action, events) == [Action("Bash", "ls")]


def test_a_subagent_takes_no_turn_of_the_window_and_gives_no_answer(replay):
    events = replay(trace("subagent"))
    assert len(of_type(TurnEnded, events)) == 2
    assert of_type(Said, events) == [Said("Done.")]
    assert of_type(Used, events)[-1].input_tokens == 400


def test_the_cost_comes_before_the_turn_that_closes_the_window(replay):
    *_, used, turn, _ = replay(trace("window-closed"))
    assert (used.input_tokens, used.output_tokens, turn) == (300, 30, TurnEnded())
    assert used.usd == json.loads(trace("window-closed")[-1])["total_cost_usd"] > 0


def test_a_price_that_claude_code_only_guessed_is_unknown(replay):
    events = replay(edited("no-load", "result", modelUsage={"my-model": {"costBasis": "unknown", "inputTokens": 7}}))
    assert of_type(Used, events)[-1] == Used(7, 0, 0, None)


@pytest.mark.parametrize(
    ("name", "kind"), [("logged-out", "auth"), ("unknown-model", "rejected"), ("fallback", "model_switched")]
)
def test_a_failure_is_named_and_its_text_is_not_the_models(replay, name, kind):
    events = replay(trace(name))
    assert [event.kind for event in events] == [kind]


@pytest.mark.parametrize("name", ["no-load", "skill-call", "window-closed"])
def test_a_trace_cut_anywhere_is_never_finished(replay, name):
    lines = trace(name)
    for kept in range(len(lines)):
        events = replay([*lines[:kept], lines[kept][:40]], code=137, stderr="Killed")
        assert events[-1] == Failed("crash", "The client exited with code 137: Killed")


def test_a_result_with_no_model_turn_is_unrecognised(replay):
    assert replay(trace("no-load")[-1:])[-1].kind == "unrecognised"


def test_a_call_whose_result_is_missing_is_not_a_negative(replay):
    lines = [line for line in trace("read") if '"tool_result"' not in line]
    assert replay(lines)[-1].kind == "unrecognised"


def test_noise_and_a_late_or_repeated_init_change_nothing(replay):
    init, *rest = trace("skill-call")
    noisy = ["Update available!", "[]", '{"type": "rate_limit_event"}', *rest[:2], init, init, *rest[2:]]
    assert replay(noisy) == replay([init, *rest])


def test_a_tool_of_a_newer_version_stops_the_session_and_is_refused_in_the_next(replay, task):
    lines = edited("no-load", "init", tools=["Skill", "SendEmail"])
    (stopped,) = replay(lines)
    assert "SendEmail" in stopped.message
    assert replay(lines)[-1] == Finished()
    assert "SendEmail" in json.loads((task.scratch / "settings.json").read_text())["permissions"]["ask"]


def test_real_work_stops_where_the_sandbox_did_not_start(client, task):
    def last_event(**fields):
        return list(client.events(replace(task, kind="run", **fields), lambda launch: Replay(trace("no-load"))))[-1]

    assert last_event().kind == "unsafe"
    assert last_event(unconfined=True) == Finished()


def test_no_public_trace_of_a_failure_reads_as_healthy(replay, shared_data):
    folder = shared_data / "traces" / "claude-code"
    files = [file for start in ("error", "hang", "stall", "refusal", "max-budget") for file in folder.glob(f"{start}*")]
    assert files
    for file in files:
        events = replay(file.read_text().splitlines())
        assert isinstance(events[-1], Failed) or of_type(Load, events), file.name
