"""Claude Code's output under the default window: turns, writes, usage and limits."""

import json
import time
from dataclasses import replace

import pytest

from optimizer.clients.claude_code.trace import TraceReader
from optimizer.clients.events import Action, Failed, Load, Quota
from optimizer.trials.budget import Prices
from optimizer.trials.session import Request, run_session
from optimizer.trials.setup import Setup
from optimizer.trials.window import WORKING_TURNS, Window
from tests.support.harnesses.claude_code import HARNESS
from tests.support.in_process import InProcess
from tests.support.ledger import NAME, staged_task, write_skill
from tests.support.scripted.protocols import messages
from tests.support.scripted.script import (
    CallTool,
    CutStream,
    HttpError,
    ListFiles,
    LoadSkill,
    Say,
    Slowly,
    StoppedSay,
    WithHeaders,
    WriteFile,
    turns,
)

DEFAULT = Window.of(None)
SKILL, LOOK, SEARCH = ("Skill", {"skill": NAME}), ("Bash", {"command": "ls 2>/dev/null"}), ("ToolSearch", {})
WRITE = ("Write", {"file_path": "out.md", "content": "x"})


def lines_of(*replies):
    """The lines of a session whose replies are these lists of calls, with no partial messages."""
    for turn, calls in enumerate(replies):
        blocks = [{"type": "tool_use", "id": f"{turn}.{at}", "name": n, "input": a} for at, (n, a) in enumerate(calls)]
        for block in blocks or [{"type": "text", "text": "So"}]:
            yield {"type": "assistant", "message": {"id": f"m{turn}", "model": "m", "content": [block]}}
        for block in blocks:
            result = {"type": "tool_result", "tool_use_id": block["id"], "is_error": "bad" in block["input"]}
            yield {"type": "user", "message": {"content": [result]}}
    yield {"type": "result", "subtype": "success"}


def watch(lines, setup, window=DEFAULT):
    def script(task):
        reader = TraceReader(task)
        return (event for line in lines for event in reader.read(line))

    return run_session(InProcess(script), setup, Request("Go", window=window))


@pytest.fixture
def setup(tmp_path):
    return Setup((write_skill(tmp_path),))


@pytest.mark.parametrize(
    ("replies", "turn"),
    [
        ([[SEARCH], [("TodoWrite", {})], [("Skill", {"bad": 1})], [], [SKILL]], 1),
        ([[LOOK], [SEARCH, LOOK], [LOOK], [SEARCH], [SKILL]], 4),
        ([[LOOK]] * 4 + [[SKILL]], None),
        ([[SKILL, WRITE]], 1),
        ([[WRITE], [SKILL]], None),
        ([[("Bash", {"command": "echo 1 > out.md"})], [SKILL]], None),
        ([[SEARCH]] * 16 + [[SKILL]], None),
    ],
)
def test_the_default_window_counts_working_turns_and_closes_at_a_write(setup, replies, turn):
    session = watch(lines_of(*replies, []), setup)
    assert (session.load_turns.get(NAME), session.failure) == (turn, None)


def test_an_explicit_window_counts_every_turn_and_goes_past_a_write(setup):
    assert watch(lines_of([SEARCH], [SEARCH], [SKILL], []), setup, Window(2)).outcome(NAME) == "not_triggered"
    assert watch(lines_of([WRITE], [SKILL], []), setup, Window(2)).load_turns == {NAME: 2}


def test_a_delegation_names_its_subagent(setup):
    session = watch(lines_of([("Agent", {"prompt": "Sum", "subagent_type": "auditor"}), ("Task", {})], []), setup)
    assert session.actions == (Action("Agent", "auditor", "delegate"), Action("Task", "general-purpose", "delegate"))


@pytest.mark.parametrize(
    ("asked", "built_in", "loaded"),
    [(f"/books:{NAME}", [NAME], NAME), (NAME, [], NAME), (NAME, [NAME], f"/{NAME}")],
)
def test_a_bare_name_is_the_plugins_only_where_nothing_else_has_it(tmp_path, asked, built_in, loaded):
    task = staged_task(tmp_path)
    reader = TraceReader(replace(task, skills=(replace(task.skills[0], plugin="books"),)))
    init = {"type": "system", "subtype": "init", "skills": [f"books:{NAME}", *built_in]}
    events = [event for line in (init, *lines_of([("Skill", {"skill": asked})])) for event in reader.read(line)]
    assert [event.skill for event in events if isinstance(event, Load)] == [loaded]


@pytest.mark.parametrize(
    ("info", "state"),
    [
        ({"status": "allowed", "overageStatus": "allowed"}, None),
        ({"status": "allowed_warning", "utilization": 0.8, "overageStatus": "allowed"}, "near"),
        ({"status": "allowed_warning", "utilization": 0.99, "overageStatus": "rejected"}, "near"),
        ({"overageStatus": "allowed", "unifiedWindows": {"seven_day": {"utilization": 0.99}}}, "overage_next"),
        ({"status": "rejected", "overageStatus": "allowed", "isUsingOverage": True}, "overage"),
    ],
)
def test_a_usage_limit_is_read(tmp_path, info, state):
    events = TraceReader(staged_task(tmp_path)).read({"type": "rate_limit_event", "rate_limit_info": info})
    assert [event.state for event in events] == [state] * bool(state)


def test_published_limits_are_failures(tmp_path, shared_data):
    lines = json.loads((shared_data / "hosted/traces/index.json").read_text())["usage_limit_events"]
    events = [event for line in lines for event in TraceReader(staged_task(tmp_path)).read(line)]
    assert [(event.kind, event.retry_after is None) for event in events] == [("rate_limit", False)] * len(lines)


def test_published_sessions_count_every_load_within_the_window_and_no_failed_call(tmp_path, shared_data):
    folder = shared_data / "hosted/traces"
    traces = json.loads((folder / "index.json").read_text())["traces"]
    assert traces
    for trace in traces:
        lines = [json.loads(line) for line in (folder / trace["file"]).read_text(encoding="utf-8").splitlines()]
        tools = {}
        for message in (
            line["message"] for line in lines if line["type"] == "assistant" and not line["parent_tool_use_id"]
        ):
            tools.setdefault(message["id"], set()).update(
                block["name"] for block in message["content"] if "name" in block
            )
        works = [bool(names - {"ToolSearch", "TodoWrite", "Skill"}) for names in tools.values()]
        loads = {call["skill"]: sum(works[: call["model_turn"] - 1]) + 1 for call in trace["skills"] if call["loaded"]}
        session = watch(lines, Setup(tuple(write_skill(tmp_path, name) for name in loads)))
        expected = {name: turn for name, turn in loads.items() if turn <= WORKING_TURNS}
        assert (session.load_turns, session.failure) == (expected, None), trace["file"]


def test_published_sessions_are_priced_truly_from_their_tokens(shared_data):
    files = sorted((shared_data / "hosted/traces").glob("*.jsonl"))
    traces = (map(json.loads, file.read_text(encoding="utf-8").splitlines()) for file in files)
    first, *others = [watch(lines, Setup(), Window(1000)) for lines in traces]
    unpriced = [session.model_copy(update={"usage": replace(session.usage, usd=None)}) for session in others]
    costs = [session.usage.usd for session in others]
    assert list(map(Prices([first]).of, unpriced)) == pytest.approx(costs, rel=0.001)


@pytest.mark.real_client
class TestTheRealClient:
    @pytest.fixture
    def trial(self, server, setup, monkeypatch):
        HARNESS.connect(server.url, monkeypatch)

        def run(*replies, **fields):
            pending = list(replies)
            server.script = lambda request: pending.pop(0) if pending else Say("Done.")
            request = Request("Sum up", timeout=120, **{"until": NAME, "window": DEFAULT} | fields)
            return run_session(HARNESS.open(), setup, request)

        return run

    @pytest.fixture
    def subscribed(self, trial, monkeypatch):
        monkeypatch.delenv("ANTHROPIC_API_KEY")
        monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", "dummy-key")

    def test_a_trial_that_stops_at_its_load_has_the_true_output_count(self, trial, monkeypatch):
        monkeypatch.setitem(messages.USAGE, "output_tokens", 2000)
        session = trial(StoppedSay("First"), Slowly([LoadSkill(NAME)], 0.1))
        assert (session.load_turns, session.usage.output_tokens, session.usage.unfinished) == ({NAME: 1}, 4000, False)

    def test_a_trial_stops_while_its_write_is_still_being_sent(self, trial, server):
        session = trial(Slowly([WriteFile("out.md", "x"), *[Say("More.")] * 100], 0.1))
        assert (session.outcome(NAME), session.actions) == ("not_triggered", (Action("Write", "out.md", "write"),))
        assert (len(server.requests), session.usage.unfinished) == (1, True)

    def test_a_broken_stream_takes_no_turn(self, trial):
        assert trial(CutStream(), LoadSkill(NAME), window=Window(1)).load_turns == {NAME: 1}

    def test_a_refusal_has_its_own_cause_and_next_step(self, trial, server, cli, make_skill):
        server.script = lambda r: turns(LoadSkill(NAME))(r) if NAME in r.query else StoppedSay("No", "refusal")
        skill = make_skill(queries={"Sum up": True, "A joke": False})
        ran = cli("eval", skill, *HARNESS.flags, "--runs", 1, "--json")
        assert (ran.code, ran.json["spend"]["trials"]) == (3, 3)
        assert "(refusal: " in ran.json["error"]["message"]
        assert "Reword" in ran.json["error"]["next_step"]

    def test_the_wait_that_the_service_asks_for_is_known(self, trial, server):
        failure = trial(HttpError(429, headers={"retry-after": "1000"})).failure
        assert (failure.kind, 1000 <= failure.retry_after <= 1250, len(server.requests)) == ("rate_limit", True, 1)

    def test_real_work_retries_a_few_times_and_not_for_ever(self, trial):
        busy, work = HttpError(529, headers={"retry-after": "0"}), {"kind": "run", "unconfined": True, "until": None}
        assert trial(ListFiles(), busy, CallTool("Read", {"file_path": "x"}), **work).text == "Done."
        assert trial(*[busy] * 9, **work).failure.kind == "rate_limit"

    def test_a_subscriptions_limit_is_seen_with_the_load(self, trial, subscribed):
        resets = int(time.time()) + 3600

        def limit(overage):
            values = {"status": "rejected", "reset": resets, "representative-claim": "five_hour"}
            return {f"anthropic-ratelimit-unified-{k}": v for k, v in (values | {"overage-status": overage}).items()}

        session = trial(WithHeaders([LoadSkill(NAME)], limit("allowed")))
        assert (session.outcome(NAME), session.quota) == ("triggered", Quota("overage", "five-hour limit", resets))
        failure = trial(HttpError(429, headers=limit("rejected"))).failure
        assert failure == Failed("rate_limit", "The plan's five-hour limit is reached.", pytest.approx(3550, abs=50))
