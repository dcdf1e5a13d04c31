"""Record the real Claude Code against the scripted server, for tests/clients/test_claude_code_trace.py.

From the project's root: python -m scripts.record_claude_traces
"""

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from optimizer.clients.protocol import Launch
from tests.support.environment import bare_environment
from tests.support.harnesses.claude_code import HARNESS
from tests.support.ledger import NAME, staged_task
from tests.support.replay import Replay
from tests.support.scripted.script import (
    CallTool,
    HttpError,
    ListFiles,
    LoadSkill,
    ReadFile,
    Reply,
    Request,
    RunCommand,
    Say,
    Script,
    turns,
)
from tests.support.scripted.server import ScriptedServer

TRACES = Path(__file__).parents[1] / "tests/clients/traces/claude-code"
FILE = f".claude/skills/{NAME}/SKILL.md"
INIT_KEYS = ("type", "subtype", "tools", "model", "sandbox_enabled", "claude_code_version")


@dataclass(frozen=True)
class Case:
    script: Script
    prompt: str = "Sum up the accounts"
    fields: str = ""
    without: str = ""
    """A variable to take from the client's environment."""
    settings: Callable[[dict], object] = lambda settings: None


def delegating(request: Request) -> Reply:
    if "helper" in request.query:
        return turns(LoadSkill(NAME), Say("The helper's words."))(request)
    call = {"description": "help", "prompt": "You are the helper.", "run_in_background": False}
    return turns(CallTool("Agent", call))(request)


def allow_subagents(settings: dict) -> None:
    settings["permissions"]["ask"] = []


CASES = {
    "no-load": Case(turns(Say(f"I used the {NAME} skill."))),
    "skill-call": Case(turns([Say("Let me look."), ListFiles(), LoadSkill(f"/{NAME}")])),
    "skill-refused": Case(turns(LoadSkill(NAME)), fields="allowed-tools: Bash\n"),
    "skill-unknown": Case(turns(LoadSkill("no-such-skill"))),
    "skill-forked": Case(lambda r: turns(*[LoadSkill(NAME)] * ("Sum up" in r.query))(r), fields="context: fork\n"),
    "slash-command": Case(turns(), prompt=f"/{NAME} for March"),
    "read": Case(turns(ReadFile(FILE))),
    "cat": Case(turns(RunCommand(f"cat {FILE}"))),
    "grep": Case(turns(RunCommand(f"grep . {FILE}"))),
    "subagent": Case(delegating, settings=allow_subagents),
    "window-closed": Case(lambda request: ListFiles()),
    "logged-out": Case(turns(), without="ANTHROPIC_API_KEY"),
    "unknown-model": Case(lambda request: HttpError(404)),
    "fallback": Case(turns(HttpError(404)), without="CLAUDE_CODE_NO_MODEL_FALLBACK"),
}


def record(case: Case, root: Path) -> list[dict]:
    task = staged_task(root, prompt=case.prompt)
    file = task.skills[0].path
    file.write_text(file.read_text().replace("---\n\n", f"{case.fields}---\n\n"))
    printed: list[str] = []

    def spawn(launch: Launch) -> Replay:
        settings = json.loads((task.scratch / "settings.json").read_text())
        case.settings(settings)
        (task.scratch / "settings.json").write_text(json.dumps(settings))
        env = {name: value for name, value in launch.env.items() if name != case.without}
        done = subprocess.run(launch.argv, input=launch.stdin, env=env, cwd=task.folder, capture_output=True, text=True)
        printed.extend(done.stdout.replace(str(root), "/ROOT").splitlines())
        return Replay([])

    list(HARNESS.open().events(task, spawn))
    lines = map(json.loads, printed)
    return [{key: line[key] for key in INIT_KEYS} if line.get("subtype") == "init" else line for line in lines]


def main() -> None:
    for name, case in CASES.items():
        with tempfile.TemporaryDirectory() as folder, ScriptedServer(case.script) as server:
            root = Path(folder).resolve()
            os.environ.clear()
            os.environ.update(bare_environment(root, root))
            os.environ.update(HARNESS.environment(server.url, root))
            lines = record(case, root)
        text = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)
        (TRACES / f"{name}.jsonl").write_text(text.replace(re.sub(r"[\W_]", "-", str(root)), "-ROOT"))
        print(f"{name}: {len(lines)} lines")


if __name__ == "__main__":
    main()
