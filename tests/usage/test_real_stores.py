"""Each real agent CLI holds several conversations against the scripted server, and `usage` then reads its store."""

import os
import select
import signal
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pytest

from optimizer.trials.process import guarded_folder
from tests.support.harness import all_harnesses
from tests.support.ledger import DESCRIPTION, NAME, write_skill
from tests.support.places import commit_all, contents, write_files
from tests.support.scripted.script import CallTool, LoadSkill, Say, turns
from tests.support.scripted.server import ScriptedServer
from tests.support.store_reading import read_store, told

pytestmark = [pytest.mark.real_client, pytest.mark.slow]

PATIENCE = 180
LOADS, MISSED, ARGUMENTS, FORKED = "Sum up the accounts", "How did we do in March?", "for March", "Thank you"
HELP = {"prompt": "You are the helper."}
REPLY = "Totalled"


@dataclass(frozen=True)
class Habits:
    """How a user works with one agent CLI. The arguments go after the harness's own."""

    store: str
    shown: str | None
    by_hand: Sequence[str]
    """Goes on with the latest conversation, and invokes the skill by hand."""
    keys: Sequence[tuple[str, str]] | None = None
    """Where `/name` is a command only on a terminal: each text to wait for on the screen, and what to type then."""
    fork: Sequence[str] = ()
    delegation: CallTool | None = None


HABITS = {
    "claude-code": Habits(
        ".claude",
        "full",
        ("--continue", f"/{NAME} {ARGUMENTS}"),
        fork=("--continue", "--fork-session"),
        delegation=CallTool("Agent", HELP | {"description": "Help", "run_in_background": False}),
    ),
    "codex": Habits(".codex", "full", ("resume", "--last", f"${NAME} {ARGUMENTS}"), fork=("fork", "{latest}", "-")),
    "gemini": Habits(
        ".gemini",
        None,
        ("--resume=latest",),
        # A prompt on the command line would be sent before the skills are known as commands.
        keys=[("Type your message", f"/{NAME}"), (DESCRIPTION[:10], f" {ARGUMENTS}"), ("March", "\r")],
        delegation=CallTool("invoke_agent", HELP | {"agent_name": "generalist"}),
    ),
    "opencode": Habits(
        ".local/share/opencode",
        None,
        ("--continue", f"--command={NAME}", ARGUMENTS),
        fork=("--continue", "--fork"),
        delegation=CallTool("task", HELP | {"description": "Help", "subagent_type": "general"}),
    ),
    "copilot": Habits(
        ".copilot",
        "full",
        ("--continue", f"--interactive=/{NAME} {ARGUMENTS}"),
        keys=(),
        delegation=CallTool("task", HELP | {"description": "Help", "name": "help", "agent_type": "general-purpose"}),
    ),
}


def loading(*more):
    """The agent loads the skill, fails to load another, and takes these steps. A subagent loads the skill too."""
    main, helper = turns([LoadSkill(NAME), LoadSkill("no-such-skill")], *more), turns(LoadSkill(NAME))
    return lambda request: (helper if HELP["prompt"] in request.query else main)(request)


def converse_on_terminal(argv, keys, store, patience, **options):
    """Run an interactive session, type the keys, and end it once the reply is in the store.

    Returns False, with nothing sent, if the screen never asked for one of the keys.
    """
    pty = pytest.importorskip("pty")
    ours, theirs = pty.openpty()
    pty.tty.tcsetwinsize(theirs, (40, 120))
    process = subprocess.Popen(argv, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True, **options)

    def wait_until(condition, seconds):
        """The condition is given what has been drawn since this wait began. It is tried when the screen is still."""
        drawn, deadline = b"", time.monotonic() + seconds
        while time.monotonic() < deadline:
            if select.select([ours], [], [], 0.3)[0]:
                drawn += os.read(ours, 2**16)
            elif condition(drawn):
                return True
        print(drawn[-3000:].decode(errors="replace"))
        return False

    try:
        for sign, typed in keys:
            if not wait_until(lambda drawn, sign=sign: sign.encode() in drawn, patience):
                return False
            os.write(ours, typed.encode())
        assert wait_until(lambda _: any(REPLY.encode() in f.read_bytes() for f in store.rglob("*.jsonl")), PATIENCE)
        return True
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        os.close(ours)
        os.close(theirs)


@pytest.mark.parametrize("client", HABITS)
def test_usage_gives_the_exact_counts_of_a_real_store_and_leaves_it_as_it_was(client, cli, tmp_path, monkeypatch):
    harness, habits, home = all_harnesses()[client], HABITS[client], Path.home()
    write_skill(home / harness.user_skills)
    write_skill(home / harness.user_skills, "mail-sorter", "Sorts letters into trays.")
    project = commit_all(write_files(tmp_path / "shop", {"notes.txt": "Notes"}))

    def converse(*arguments, typed="", folder=project, keys=None):
        argv = [*harness.bare_command, *arguments]
        options = {"cwd": folder, "env": {**os.environ, **harness.bare_variables, "PWD": str(folder)}}
        if keys is not None:
            # A client that is still starting may lose a key, or not know the skill as a command yet.
            assert any(converse_on_terminal(argv, keys, home / habits.store, s, **options) for s in (15, 30, 60, 120))
        else:
            subprocess.run(argv, input=typed.encode(), capture_output=True, timeout=PATIENCE, check=True, **options)

    with ScriptedServer() as server, guarded_folder() as trial:
        harness.connect(server.url, monkeypatch)
        if client == "copilot":
            write_files(home, {".copilot/config.json": {"trustedFolders": [str(project)], "banner": "never"}})
        server.script = loading()
        converse(typed=LOADS, folder=commit_all(write_files(trial, {"notes.txt": "A trial's folder"})))
        server.script = loading(*filter(None, [habits.delegation]))
        converse(typed=LOADS)
        server.script = lambda request: Say("I cannot tell.")
        converse(typed=MISSED)
        server.script = lambda request: Say(REPLY)
        converse(*habits.by_hand, keys=habits.keys)
        if habits.fork:
            converse(*(word.format(latest=read_store(client)[0][-1].id) for word in habits.fork), typed=FORKED)
    before = contents(home / habits.store)

    result = cli("usage", "--project", project, "--json").json
    everywhere = cli("usage", "--json").json

    assert contents(home / habits.store) == before
    stored = told(read_store(client)[0])
    assert stored.count(f"user: {LOADS}") == 2, "The trial's conversation should be in the store, to be left out."
    assert {f"user: /{NAME} {ARGUMENTS}", f"user: ${NAME} {ARGUMENTS}"} & set(stored)
    for found in (result, everywhere):
        counts = {skill["name"]: (skill["automatic"], skill["explicit"]) for skill in found["skills"]}
        assert counts == {NAME: (2 if habits.delegation else 1, 1), "mail-sorter": (0, 0)}, stored
        forks = int(bool(habits.fork))
        assert (found["conversations"][client], found["requests"]) == (2 + forks, 3 + forks), stored
        assert (found["unread"], found["other_skills"]) == ({}, {})
        misses = [(m["query"], m["client"], m["evidence"], m["shown"]) for m in found["skills"][0]["misses"]]
        assert misses == [(MISSED, client, "invoked_by_hand", habits.shown)]
