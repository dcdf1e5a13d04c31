"""The `command` protocol."""

import json
import os
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from optimizer.base.errors import InputError, MeasureError
from optimizer.clients.events import Finished, Load, Said, Used
from optimizer.clients.registry import open_client
from optimizer.trials.session import Request, run_session
from optimizer.trials.setup import Setup
from tests.support.ledger import DESCRIPTION, NAME, staged_task, write_skill
from tests.support.replay import Replay


@pytest.fixture
def program():
    Path("my agent.py").write_text("import json, sys; print(json.dumps({'loaded': [json.load(sys.stdin)['query']]}))")
    return "my agent.py"


@pytest.fixture
def exchange(program, tmp_path):
    """Give the input that the program got, and the events for its output."""

    def run(output, model=None, options=None, code=0, **fields):
        launches, task = [], replace(staged_task(tmp_path, prompt="Sum up"), **fields)
        client = open_client(f"command:{program}", model, options or {})
        events = list(client.events(task, lambda launch: launches.append(launch) or Replay(output.split("\n"), code)))
        return json.loads(launches[0].stdin), events

    return run


def test_each_task_has_the_documented_input(exchange, tmp_path):
    path = tmp_path / "project/.claude/skills" / NAME / "SKILL.md"
    skills = [{"name": NAME, "description": DESCRIPTION, "path": str(path)}]
    assert exchange("", control=True)[0] == {"task": "trigger", "query": "Sum up", "skills": skills, "control": True}
    assert exchange("", kind="complete", system="S")[0] == {"task": "complete", "system": "S", "prompt": "Sum up"}
    assert exchange("", kind="run")[0] == {"task": "run", "prompt": "Sum up", "skills": skills, "invoke": None}
    assert exchange("", model="big", options={"a": "1"})[0]["options"] == {"a": "1", "model": "big"}


def test_the_output_may_span_lines_and_add_usage_and_other_keys(exchange):
    output = {"text": "Hi", "loaded": ["a", "b"], "usage": {"input_tokens": 5, "usd": 1}, "debug": 1}
    _, events = exchange("\ufeff" + json.dumps(output, indent=2), kind="run")
    assert events == [Used(5, 0, usd=1), Said("Hi"), Load("a", "reported"), Load("b", "reported"), Finished()]


@pytest.mark.parametrize(
    "output",
    [
        *("", "yes", "[]", "{}", '{"text": "no list"}', '{"loaded": null}', '{"loaded": "name"}', '{"loaded": [1]}'),
        *('{"loaded": []', '{"loaded": []}\n{"loaded": []}', '{"loaded": [], "usage": {"usd": -1}}', "[" * 100_000),
        '{"loaded": [], "usage": {"usd": NaN}}',
    ],
    ids=lambda output: output[:40],
)
def test_unreadable_output_is_unknown(exchange, output):
    assert [event.kind for event in exchange(output)[1]] == ["unrecognised"]


def test_a_non_zero_exit_is_unknown_whatever_was_printed(exchange):
    assert [event.kind for event in exchange(json.dumps({"loaded": [NAME]}), code=1)[1]] == ["crash"]


def test_a_relative_path_works_from_the_trial_folder(program, tmp_path):
    client = open_client(f"command:{program}", None, {})
    assert run_session(client, Setup((write_skill(tmp_path),)), Request(NAME)).outcome(NAME) == "triggered"
    assert client.info.label == f"command:{program}"


def test_an_edited_program_is_a_new_version_so_its_old_trials_are_not_reused(program):
    before = open_client(f"command:{program}", None, {}).info.version
    Path(program).write_text("print()")
    assert open_client(f"command:{program}", None, {}).info.version != before


def test_a_program_that_cannot_run_gets_the_next_step():
    with pytest.raises(InputError, match="command:PATH"):
        open_client("command", None, {})
    with pytest.raises(MeasureError, match=r"C:\\Tools\\agent.exe was not found"):
        open_client(r"command:C:\Tools\agent.exe", None, {})
    with pytest.raises(MeasureError, match="not found"):
        open_client(f"command:{os.curdir}", None, {})


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no executable bit")
def test_a_file_that_is_not_executable_says_so():
    Path("agent.sh").write_text("#!/bin/sh\n")
    with pytest.raises(MeasureError, match=r"chmod \+x"):
        open_client("command:agent.sh", None, {})
