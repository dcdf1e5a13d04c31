"""Real processes: what is read from them, and that none outlives its trial or the program."""

import json
import signal
import sys
import threading

import psutil
import pytest

from optimizer.clients.events import Finished, Load, Said, TurnEnded
from optimizer.clients.protocol import ClientInfo, Launch
from optimizer.trials.process import Child
from optimizer.trials.session import Request, run_session
from optimizer.trials.setup import Setup
from optimizer.trials.window import Window
from tests.support.cases import QUERIES, ideal
from tests.support.program import gone, start, wait_for

EVENTS = {"load": Load("ledger-report", "skill_tool"), "turn": TurnEnded(), "done": Finished()}


class Script:
    """A client whose trace is what a Python program prints."""

    info = ClientInfo(name="script", model=None, version="1", evidence="client")

    def __init__(self, code, stdin=""):
        self.launch = Launch([sys.executable, "-X", "utf8", "-uSc", code], {}, stdin)

    def skills_folder(self, folder, scratch):
        return folder

    def events(self, task, spawn):
        for line in spawn(self.launch).lines():
            yield EVENTS.get(line, Said(line))


def session_of(code, stdin="", **request):
    return run_session(Script(code, stdin), Setup(), Request("query", until="ledger-report", **request))


def test_output_left_at_exit_is_read_to_its_end():
    assert session_of("print('x\\n' * 5000 + 'load', end='')").outcome("ledger-report") == "triggered"


def test_text_is_utf8_both_ways_whatever_the_locale():
    assert session_of("print(input()); print('done')", "帳簿 José " * 20_000).text.startswith("帳簿 José")


def test_a_cut_trace_and_a_hang_are_unknown():
    assert session_of("print('turn')").failure.kind == "unrecognised"
    assert session_of("import time; print('turn'); time.sleep(60)", timeout=0.3).failure.kind == "timeout"


def test_the_window_closes_after_its_turns():
    code = "print('turn\\nturn\\nload')"
    assert [session_of(code, window=Window(n)).outcome("ledger-report") for n in (2, 3)] == [
        "not_triggered",
        "triggered",
    ]


@pytest.mark.parametrize("parent", ["time.sleep(60)", "pass"])
@pytest.mark.parametrize("child", ["start_new_session=True", "env={}, process_group=0"])
def test_the_whole_tree_ends_even_where_a_child_left_its_group(parent, child):
    sleeper = "[sys.executable, '-Sc', 'import time; time.sleep(60)']"
    ending = "print('load')" if parent != "pass" else "pass"
    session = session_of(
        f"import subprocess, sys, time; print(subprocess.Popen({sleeper}, {child}).pid); {ending}; {parent}"
    )
    assert gone(int(session.text))
    assert session.failure is None or session.failure.kind == "unrecognised"


@pytest.mark.slow
@pytest.mark.parametrize(("sent", "code"), [("SIGINT", 130), ("SIGTERM", 130), ("SIGKILL", -9)])
def test_a_stopped_run_leaves_nothing_running_and_goes_on_from_there(cli, make_skill, agent, sent, code):
    release = threading.Event()

    def stalls_after_six(request):
        if request not in agent.requests[:6]:
            release.wait(60)
        return ideal(request)

    agent.script = stalls_after_six
    arguments = ("eval", make_skill(queries=QUERIES), "--client", agent.spec, "--runs", 1, "--jobs", 2, "--json")
    # A suite that runs in the background inherits an ignored Ctrl-C.
    program = start(*arguments, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_for(lambda: len(agent.requests) == 8)
    children = psutil.Process(program.pid).children(recursive=True)
    program.send_signal(getattr(signal, sent))
    out, err = program.communicate(timeout=60)
    assert (program.returncode, "Traceback" in err) == (code, False)
    assert code != 130 or "go on" in json.loads(out)["error"]["message"]
    wait_for(lambda: all(gone(child.pid) for child in children))
    assert len(children) >= 3
    assert not any(request["cwd"].exists() for request in agent.requests)

    release.set()
    assert cli(*arguments).json["spend"].items() >= {"trials": 5, "cached": 5}.items()


def test_a_reader_that_outlives_its_process_stops_and_leaves_the_next_one_alone(tmp_path):
    def child(code):
        return Child(Launch([sys.executable, "-Sc", code], {}), tmp_path, tmp_path, lambda: False)

    first = child("import time; time.sleep(60)")
    reader = threading.Thread(target=lambda: list(first.lines()), daemon=True)
    reader.start()
    first.close()
    second = child("import time; time.sleep(0.5)")
    assert second.wait() == 0
    reader.join(10)
    assert not reader.is_alive()
