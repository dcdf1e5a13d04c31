"""Copilot CLI's reader, on sessions recorded from the real client and a scripted model."""

import json

import pytest

from optimizer.clients.copilot.logs import Logs
from optimizer.clients.copilot.trace import read_trace
from optimizer.clients.events import Action, Load, Used
from optimizer.trials.window import Window
from tests.support.ledger import NAME
from tests.support.recorded import recorded, replayed
from tests.support.replay import Replay


@pytest.fixture
def play(tmp_path, monkeypatch):
    monkeypatch.setattr("optimizer.clients.copilot.logs._PATIENCE_SECONDS", 0)

    def run(records, code=0, stderr="", **request):
        records = recorded("copilot", records) if isinstance(records, str) else records
        spans = tmp_path / "spans.jsonl"
        spans.write_text("".join(json.dumps(each) + "\n" for each in records if each["type"] == "span"))
        process, logs = Replay([], code, stderr), Logs(tmp_path)
        return replayed(lambda lines, task: read_trace(lines, task, process, logs), records, tmp_path, **request)

    return run


def changed(name, kind, **data):
    """A recording whose last line of this type has other data."""
    records = recorded("copilot", name)
    next(each for each in reversed(records) if each["type"] == kind)["data"].update(data)
    return records


@pytest.mark.parametrize(
    ("name", "evidence"),
    [
        ("look-then-load", "skill_tool"),
        ("other-case", "skill_tool"),
        ("subagent", "skill_tool"),
        ("view", "file_read"),
        ("cat", "file_read"),
    ],
)
def test_each_way_of_loading_counts(play, name, evidence):
    assert play(name).loads == (Load(NAME, evidence),)


def test_a_refused_call_counts_as_attempted(play):
    records = changed("look-then-load", "tool.execution_complete", success=False, error={"code": "denied"})
    assert play(records).loads == (Load(NAME, "attempted"),)


@pytest.mark.parametrize("name", ["no-load", "grep", "frontmatter-only", "unknown-skill", "load-after-window"])
def test_no_load_is_invented(play, name):
    session = play(name)
    assert (session.outcome(NAME), session.loads) == ("not_triggered", ())


def test_a_subagent_adds_usage_but_no_turns_and_no_answer(play):
    session = play("subagent", until=None)
    assert (session.turns, session.text, session.usage) == (2, "Done.", Used(700, 70, 0))


def test_a_subagent_is_named(play):
    assert play("subagent").actions[0] == Action("task", "general-purpose", "delegate")


def test_a_plan_is_no_work_and_an_edit_ends_the_trial_as_it_begins(play):
    records = recorded("copilot", "plan-then-edit")
    ended = [each for each in records if each["type"] == "tool.execution_complete"][-1]
    session = play([each for each in records if each is not ended], window=Window(1, working=True))
    assert [(action.tool, action.kind) for action in session.actions] == [("sql", "prepare"), ("edit", "write")]
    assert session.outcome(NAME) == "not_triggered"


def test_a_write_does_not_hide_the_load_beside_it(play):
    assert play("load-beside-write", window=Window.of(None)).outcome(NAME) == "triggered"
    assert [action.kind for action in play("load-beside-write", until=None).actions] == ["write"]


def test_a_reply_that_was_cut_off_is_no_working_turn(play):
    session = play("cut-off", window=Window(1, working=True))
    assert (session.load_turns, session.turns) == ({NAME: 1}, 1)


def test_a_filtered_reply_is_a_refusal_and_no_miss(play):
    session = play("refusal")
    assert (session.outcome(NAME), session.failure.kind) == ("unknown", "refusal")


def test_a_filtered_prompt_is_a_refusal(play):
    records = changed("error-404", "session.error", message="400 The prompt broke the content management policy.")
    assert play(records, code=1).failure.kind == "refusal"


def test_a_session_without_usage_spans_has_no_usage(play):
    session = play([each for each in recorded("copilot", "no-load") if each["type"] != "span"])
    assert (session.outcome(NAME), session.usage) == ("not_triggered", None)


@pytest.mark.parametrize("task", ["trigger", "run"])
@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("error-401", "auth"),
        ("error-404", "rejected"),
        ("error-429", "rate_limit"),
        ("error-500", "server"),
        ("fails-in-last-turn", "rejected"),
    ],
)
def test_a_failure_is_unknown(play, name, kind, task):
    session = play(name, code=1, kind=task)
    assert (session.outcome(NAME), session.failure.kind) == ("unknown", kind)


def test_only_real_work_waits_out_a_rate_limit(play):
    limited = next(each for each in recorded("copilot", "error-429") if each["type"] == "model.call_failure")
    records = [limited, *recorded("copilot", "no-load")]
    assert play(records).failure.kind == "rate_limit"
    assert play(records, kind="run").failure is None


def test_a_switch_of_model_is_unknown(play):
    assert play(changed("grep", "assistant.message", model="another")).failure.kind == "model_switched"


def test_a_running_mcp_server_is_unsafe(play):
    records = changed("no-load", "session.mcp_servers_loaded", servers=[{"name": "mail", "status": "connected"}])
    assert play(records).failure.kind == "unsafe"


def test_real_work_outside_the_sandbox_is_unsafe_unless_asked_for(play):
    assert play("grep", kind="run").failure.kind == "unsafe"
    assert play("grep", kind="run", unconfined=True).failure is None


def test_a_result_with_no_answer_is_unknown(play):
    records = [each for each in recorded("copilot", "no-load") if each["type"] != "assistant.message"]
    assert play(records).failure.kind == "unrecognised"


@pytest.mark.parametrize(
    ("stderr", "kind"),
    [
        ("Error: No authentication information found.\n\nTo authenticate, ...", "auth"),
        ("Error: Authentication token found but could not be validated.\n  network fetch failed: timeout", "server"),
        ('Error: Model "x" from --model flag is not available.', "rejected"),
        ("Segmentation fault", "crash"),
    ],
)
def test_a_client_that_stops_before_its_session_says_why(play, stderr, kind):
    assert play([], code=1, stderr=stderr).failure.kind == kind
