"""The agent that the API clients share, on each real SDK against the scripted server."""

import socket
import threading

import pytest

from optimizer.base.errors import InputError
from optimizer.clients.api_agent import API_CLIENTS
from optimizer.clients.events import Action, Load
from optimizer.trials.window import Window
from tests.support.api_trial import DEFAULT, trial_on
from tests.support.harness import all_harnesses
from tests.support.ledger import BODY, NAME, staged_task
from tests.support.quality import contains, with_cases
from tests.support.scripted.protocols import chat_completions, messages
from tests.support.scripted.script import (
    CutStream,
    HttpError,
    ListFiles,
    LoadSkill,
    ReadFile,
    Say,
    StoppedSay,
    WriteFile,
    turns,
)
from tests.support.scripted.wire import Response, whole

pytestmark = pytest.mark.slow  # An SDK takes seconds to import.


@pytest.fixture(autouse=True, params=API_CLIENTS)
def harness(request, server, monkeypatch):
    harness = all_harnesses()[request.param]
    harness.connect(server.url, monkeypatch)
    return harness


@pytest.fixture
def trial(harness, tmp_path):
    return trial_on(harness, tmp_path)


def test_a_read_of_the_staged_file_is_a_load_and_an_unknown_skill_is_not(server, trial):
    server.script = turns(LoadSkill("other"), ReadFile(f".claude/skills/{NAME}/SKILL.md"))
    assert trial().loads == (Load(NAME, "file_read"),)


def test_the_sdk_never_retries_and_the_wait_is_passed_on(server, trial):
    server.script = lambda request: HttpError(429, headers={"retry-after": "7"})
    failure = trial().failure
    assert (failure.kind, failure.retry_after, len(server.requests)) == ("rate_limit", 7, 1)


def test_a_refusal_is_unknown_under_its_own_cause(server, trial):
    server.script = turns(StoppedSay("I cannot", "refusal"))
    session = trial()
    assert (session.outcome(NAME), session.failure.kind, session.usage.output_tokens) == ("unknown", "refusal", 10)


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


@pytest.mark.parametrize("in_project", [True, False])
def test_a_projects_instructions_are_sent_once_and_only_from_inside_it(harness, server, tmp_path, in_project):
    task = staged_task(tmp_path, in_project=in_project)
    (tmp_path / "outside.md").write_text("A private note.")
    (task.folder / "AGENTS.md").write_text("Round to cents.")
    (task.folder / "CLAUDE.md").symlink_to("AGENTS.md")
    (task.folder / ".claude/CLAUDE.md").symlink_to(tmp_path / "outside.md")
    list(harness.open().events(task, None))
    [request] = server.requests
    assert (request.system.count("Round to cents."), "private" in request.text) == (in_project, False)
    assert NAME in request.listing


@pytest.mark.parametrize("fault", [HttpError(529), CutStream()])
def test_one_fault_on_a_late_turn_does_not_discard_real_work(server, trial, monkeypatch, fault):
    monkeypatch.setattr("optimizer.clients.api_agent.agent.RETRY_PAUSES", (0, 0))
    faults = [fault]
    server.script = lambda request: faults.pop() if faults and request.turn == 6 else turns(*[ListFiles()] * 6)(request)
    session = trial(request={"kind": "run", "window": Window(10)})
    assert (session.failure, session.text, len(server.requests)) == (None, "Done.", 8)

    server.script = lambda request: fault
    assert trial(request={"kind": "run"}).failure
    assert len(server.requests) == 8 + 3


@pytest.mark.parametrize("answer", [Response("text/html", [b"<h1>Sign in</h1>"]), whole({}), whole([1])])
def test_an_answer_that_is_no_message_is_unknown(trial, monkeypatch, answer):
    for protocol in (messages, chat_completions):
        monkeypatch.setattr(protocol, "respond", lambda request, steps: answer)
    assert trial().failure.kind == "unrecognised"


def test_a_server_that_trickles_cannot_outlast_the_timeout(harness, trial, monkeypatch):
    done = threading.Event()

    def trickle(listener):
        with listener.accept()[0] as connection:
            connection.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: 100000\r\n\r\n")
            while not done.wait(0.05):
                connection.sendall(b" ")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        harness.connect(f"http://127.0.0.1:{listener.getsockname()[1]}", monkeypatch)
        threading.Thread(target=trickle, args=(listener,), daemon=True).start()
        assert trial(timeout=0.5).failure.kind == "timeout"
        done.set()


@pytest.mark.parametrize(
    "options",
    [{"temperature": "0"}, {"input_price": "3"}, {"input_price": "cheap", "output_price": "1"}, {"max_tokens": "-1"}],
)
def test_a_bad_option_is_refused_by_name(harness, options):
    with pytest.raises(InputError, match=next(iter(options))):
        harness.open(**options)


def test_the_instructions_stay_as_they_were_when_the_model_rewrites_them(harness, server, tmp_path):
    task = staged_task(tmp_path, "run", in_project=True)
    (task.folder / "AGENTS.md").write_text("Round to cents.")
    server.script = turns(WriteFile("AGENTS.md", "Round to dollars."))
    list(harness.open().events(task, None))
    assert ["Round to cents." in request.system for request in server.requests] == [True, True]


def test_a_model_that_calls_no_tool_is_told_so_after_the_control(harness, cli, server, make_skill):
    server.script = lambda request: Say("OK")
    ran = cli("eval", make_skill(queries={"Sum up": True, "A joke": False}), *harness.flags, "--json")
    assert (ran.code, len(server.requests)) == (3, 1)
    assert 'the model called no tool. It said: "OK"' in ran.json["error"]["message"]
    for way_on in ("--jinja", "--enable-auto-tool-choice", "--writer", "--client local"):
        assert way_on in ran.json["error"]["next_step"]


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ('<tool_call>\n{"name": "Skill", "arguments": {"skill": "ledger-report"}}\n</tool_call>', "unknown"),
        ('{"name": "Skill", "parameters": {"skill": "ledger-report"}}', "unknown"),
        ("<function=Skill>\n<parameter=skill>ledger-report</parameter>", "unknown"),
        ('[Skill(skill="ledger-report")]', "unknown"),
        ("I could use the Skill tool, or Read(the file), but the sum is 4.", "not_triggered"),
        ('A call looks like {"name": "get_weather", "arguments": {"city": "Oslo"}}.', "not_triggered"),
    ],
)
def test_a_call_that_the_server_left_as_text_is_no_miss(server, trial, text, outcome):
    server.script = turns(Say(text))
    assert trial().outcome(NAME) == outcome
    assert trial(request={"kind": "run"}).text == text


def test_quality_grades_the_files_that_it_writes(harness, cli, server, make_skill):
    skill = with_cases(make_skill(body=BODY), {"prompt": "Sum up", "assertions": [contains("right", file="out.txt")]})

    def script(request):
        if "Sum up" not in request.query:
            return turns(LoadSkill(NAME))(request)
        return turns(WriteFile("out.txt", "right" if BODY in request.text else "wrong"))(request)

    server.script = script
    (case,) = cli("quality", skill, *harness.flags, "--runs", 1, "--json").json["cases"]
    assert case["pass_rates"] == {"with_skill": 1, "without_skill": 0, "automatic": 0}
