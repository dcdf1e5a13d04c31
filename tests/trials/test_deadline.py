"""A session times out on silence, unless the user has given a limit."""

import sys

import pytest

from optimizer.clients.events import Finished
from optimizer.clients.protocol import Launch
from optimizer.trials import deadline
from optimizer.trials.session import Request, run_session
from optimizer.trials.setup import Setup
from tests.support.in_process import InProcess

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform == "win32", reason="the client is a shell script")]


class Shell(InProcess):
    def events(self, task, spawn):
        list(spawn(Launch(["/bin/sh", "-c", self.script], {"PATH": "/usr/bin:/bin"})).lines())
        yield Finished()


@pytest.mark.parametrize(
    ("script", "timeout", "failure"),
    [
        ("for n in 1 2 3 4 5 6 7 8; do echo $n; sleep 0.25; done", None, None),
        ("for n in 1 2 3 4 5 6 7 8; do echo $n >&2; sleep 0.25; done", None, None),
        ("echo hello; sleep 60", None, "The client was silent for 1.5 s."),
        ("while :; do echo; sleep 0.1; done", None, "No answer within 5 s."),
        ("sleep 2", 60, None),
        ("while :; do echo; sleep 0.1; done", 0.5, "No answer within 0.5 s."),
    ],
)
def test_output_keeps_a_session_alive_and_an_explicit_limit_is_the_only_one(monkeypatch, script, timeout, failure):
    monkeypatch.setitem(deadline.DEFAULT_LIMITS, "trigger", (1.5, 5))
    session = run_session(Shell(script), Setup(), Request("Go", timeout=timeout))
    assert (session.failure and session.failure.message) == failure
