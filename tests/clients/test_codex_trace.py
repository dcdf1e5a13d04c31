"""Codex's reader, on sessions recorded from the real client and a scripted model."""

from datetime import datetime, timedelta

import pytest

from optimizer.clients.codex.trace import read_trace
from optimizer.clients.events import Action, Load, Used
from optimizer.trials.window import Window
from tests.support.ledger import NAME
from tests.support.recorded import recorded, replayed
from tests.support.replay import Replay


@pytest.fixture
def play(tmp_path):
    def run(records, code=0, stderr="", **request):
        records = recorded("codex", records) if isinstance(records, str) else records
        process = Replay([], code, stderr)
        return replayed(lambda lines, task: read_trace(lines, task, process), records, tmp_path, **request)

    return run


def split(name):
    """A recording's JSON lines, and its telemetry."""
    records = recorded("codex", name)
    return [each for each in records if "type" in each], [each for each in records if "type" not in each]


@pytest.mark.parametrize(
    ("name", "evidence"),
    [
        ("look-then-load", "activation_event"),
        ("mention", "activation_event"),
        ("retry-then-load", "activation_event"),
        ("python-read", "file_read"),
        ("read-then-refused-write", "file_read"),
    ],
)
def test_each_way_of_loading_counts(play, name, evidence):
    assert play(name).loads == (Load(NAME, evidence),)


@pytest.mark.parametrize("name", ["no-load", "grep", "frontmatter-only", "failed-read", "load-after-window"])
def test_no_load_is_invented(play, name):
    assert play(name).outcome(NAME) == "not_triggered"


@pytest.mark.parametrize(
    ("name", "outcome"),
    [("load-after-window", "not_triggered"), ("python-read", "triggered"), ("look-then-load", "triggered")],
)
def test_the_outcome_holds_when_the_json_lines_run_ahead(play, name, outcome):
    lines, events = split(name)
    assert play(lines + events).outcome(NAME) == outcome


def test_a_read_that_the_telemetry_cut_short_counts_in_its_own_turn(play):
    lines, events = split("python-read")
    ended = 1 + next(at for at, event in enumerate(events) if event["event.name"] == "codex.tool_result")
    assert play(events[:ended] + lines + events[ended:], window=Window(1)).outcome(NAME) == "triggered"


def test_calls_in_one_reply_are_one_turn_and_a_stopped_session_has_its_usage(play):
    session = play("look-then-load", window=Window(2))
    assert (session.outcome(NAME), session.turns, session.model) == ("triggered", 1, "gpt-5.5")
    assert set(session.actions) == {Action("exec_command", "ls"), Action("exec_command", "pwd")}
    assert session.usage == Used(200, 20, 0)


def test_a_load_that_comes_before_its_reply_has_ended_waits_for_the_usage(play):
    _, events = split("look-then-load")
    load = next(at for at, event in enumerate(events) if event["event.name"] == "codex.skill_invocation")
    request = max(at for at, event in enumerate(events[:load]) if event["event.name"] == "codex.api_request")
    events.insert(request + 1, events.pop(load))
    assert play(events).usage == Used(200, 20, 0)
    assert play(events[: request + 2], code=-9).outcome(NAME) == "triggered"


def test_a_search_for_tools_is_no_work_and_a_patch_ends_the_trial(play):
    session = play("search-then-patch", window=Window(1, working=True))
    assert [(action.tool, action.kind) for action in session.actions] == [
        ("tool_search", "prepare"),
        ("apply_patch", "write"),
    ]
    assert (session.outcome(NAME), session.usage) == ("not_triggered", Used(200, 20, 0))


def test_a_write_that_ends_first_does_not_hide_the_load_beside_it(play):
    _, events = split("load-beside-write")
    of_load = [each for each in events if each["event.name"] == "codex.skill_invocation" or "cat " in str(each)]
    others = [each for each in events if each not in of_load]
    at = 1 + next(at for at, each in enumerate(others) if each["event.name"] == "codex.tool_result")
    assert play(others[:at] + of_load + others[at:], window=Window.of(None)).outcome(NAME) == "triggered"


def test_a_subagent_is_named(play):
    call = {"event.name": "codex.tool_result", "tool_name": "spawn_agent", "arguments": '{"agent_type": "auditor"}'}
    assert play([call, *recorded("codex", "no-load")]).actions == (Action("spawn_agent", "auditor", "delegate"),)


def test_a_session_that_is_stopped_during_a_reply_says_that_its_usage_is_too_low(play):
    assert play("load-after-window").usage == Used(300, 30, 0, unfinished=True)


def test_cached_input_is_counted(play):
    counts = {"cached_token_count": "60", "cache_write_token_count": "30"}
    events = [each | counts if "input_token_count" in each else each for each in split("look-then-load")[1]]
    assert play(events).usage == Used(200, 20, 120, cache_writes=60)


@pytest.mark.parametrize(("form", "days"), [("%I:%M %p", 0), ("%b %dth, %Y %I:%M %p", 3)])
def test_a_usage_limit_says_how_long_to_wait(play, form, days):
    now = datetime.now().astimezone()
    reset = now.replace(hour=23, minute=59, second=0, microsecond=0) + timedelta(days=days)
    message = f"You\u2019ve hit your usage limit. Try again at {reset:{form}}."
    failure = play([{"type": "turn.failed", "error": {"message": message}}], code=1).failure
    assert failure.kind == "rate_limit"
    assert failure.retry_after == pytest.approx(reset.replace(tzinfo=None).timestamp() + 60 - now.timestamp(), abs=30)


def test_turns_of_a_subagent_do_not_close_the_window(play):
    start, *events = split("load-after-window")[1]
    assert play([start, *(event | {"conversation.id": "sub"} for event in events)]).outcome(NAME) == "triggered"


@pytest.mark.parametrize(("name", "outcome"), [("look-then-load", "triggered"), ("grep", "not_triggered")])
def test_the_json_lines_alone_still_give_the_outcome(play, name, outcome):
    session = play(split(name)[0])
    assert session.outcome(NAME) == outcome
    assert session.actions


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("error-401", "auth"),
        ("error-404", "rejected"),
        ("error-429", "rate_limit"),
        ("error-500", "server"),
        ("cut-off", "server"),
        ("refusal", "refusal"),
        ("fails-in-last-turn", "rejected"),
    ],
)
def test_a_failure_is_unknown(play, name, kind):
    session = play(name, code=1)
    assert (session.outcome(NAME), session.failure.kind) == ("unknown", kind)


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("Missing environment variable: `MY_KEY`.", "auth"),
        ("Your access token could not be refreshed. Please log out and sign in again.", "auth"),
        ("You've hit your usage limit. Try again later.", "rate_limit"),
        ("This request has been flagged for possible cybersecurity risk.", "refusal"),
        ("Something new went wrong", "server"),
    ],
)
def test_a_failure_with_no_status_is_told_by_its_words(play, message, kind):
    assert play([{"type": "turn.failed", "error": {"message": message}}], code=1).failure.kind == kind


@pytest.mark.parametrize(
    ("record", "kind"),
    [
        ({"event.name": "codex.conversation_starts", "mcp_servers": "company"}, "unsafe"),
        ({"event.name": "codex.conversation_starts", "sandbox_policy": "workspace-write"}, "unsafe"),
        ({"event.name": "codex.tool_result", "tool_name": "exec_command", "output": "Output:\nbwrap: no"}, "unsafe"),
        ({"type": "item.completed", "item": {"type": "error", "message": "model rerouted: a -> b"}}, "model_switched"),
        ({"type": "item.completed", "item": "renamed"}, "unrecognised"),
    ],
)
def test_a_session_that_is_not_the_one_asked_for_is_unknown(play, record, kind):
    assert play([record, *recorded("codex", "no-load")]).failure.kind == kind


@pytest.mark.parametrize(
    ("code", "stderr", "kind"),
    [(0, "", "unrecognised"), (101, "panicked", "crash"), (1, "Error: Unknown feature flag: zz", "rejected")],
)
def test_a_trace_with_no_result_is_unknown(play, code, stderr, kind):
    records = [each for each in recorded("codex", "no-load") if each.get("type") != "turn.completed"]
    failure = play(records, code, stderr).failure
    assert failure.kind == kind
    assert stderr in failure.message


def test_no_login_at_all_is_a_failure_to_log_in(play):
    assert play([], 1, "Error: Not logged in. Run `codex login` or set CODEX_API_KEY").failure.kind == "auth"
