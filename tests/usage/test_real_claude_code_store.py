"""The rows that only Claude Code has, as the real program writes them."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.support.harness import all_harnesses
from tests.support.places import write_files
from tests.support.scripted.script import CallTool, Say
from tests.support.scripted.server import ScriptedServer

pytestmark = [pytest.mark.real_client, pytest.mark.slow]

FILES = {
    "skills/forked/SKILL.md": "---\nname: forked\ndescription: Sums ledgers.\ncontext: fork\n---\nSum it.\n",
    "skills/preloaded/SKILL.md": "---\nname: preloaded\ndescription: Prints labels.\n---\nPrint it.\n",
    "agents/printer.md": "---\nname: printer\ndescription: Prints.\nskills: [preloaded]\n---\nYou print.\n",
}


@pytest.mark.parametrize("client", ["claude-code"])
def test_a_forked_skill_and_a_preloaded_one_count_once(client, cli, tmp_path, monkeypatch):
    harness = all_harnesses()[client]
    write_files(Path.home() / ".claude", FILES)
    task = {"prompt": "Help", "description": "Help", "subagent_type": "printer", "run_in_background": False}
    with ScriptedServer() as server:
        harness.connect(server.url, monkeypatch)
        server.script = lambda asked: (
            CallTool("Agent", task) if "March" in asked.query and asked.turn == 1 else Say("No")
        )
        for arguments in (["How did we do in March?"], ["--continue", "/forked now"]):
            options = {"cwd": tmp_path, "env": {**os.environ, **harness.bare_variables}, "timeout": 180}
            subprocess.run([*harness.bare_command, *arguments], input=b"", capture_output=True, check=True, **options)

    result = cli("usage", "--json").json

    found = {s["name"]: (s["automatic"], s["explicit"], [m["query"] for m in s["misses"]]) for s in result["skills"]}
    assert found == {"forked": (0, 1, ["How did we do in March?"]), "preloaded": (1, 0, [])}
    assert (result["requests"], result["unread"]) == (2, {})
