"""Record the real Gemini CLI and OpenCode against the scripted server, for their trace tests in tests/clients.

From the project's root: python -m scripts.record_gemini_opencode_traces [CLIENT/CASE ...]
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from optimizer.clients.protocol import Launch, StagedSkill, Task
from optimizer.clients.traces import json_lines
from tests.support.environment import bare_environment
from tests.support.harness import Harness, all_harnesses
from tests.support.ledger import DESCRIPTION, NAME, write_skill
from tests.support.replay import Replay
from tests.support.scripted.script import (
    CallTool,
    CutStream,
    HttpError,
    ListFiles,
    LoadSkill,
    ReadFile,
    Reply,
    RunCommand,
    Say,
    StoppedSay,
    WriteFile,
    turns,
)
from tests.support.scripted.server import ScriptedServer

TRACES = Path(__file__).parents[1] / "tests/clients/traces"
# Stack frames name the folder that the client is installed in.
FRAMES = re.compile(r"^\s+at .*\n|\\n\s+at [^\"]*", re.MULTILINE)


@dataclass(frozen=True)
class Case:
    replies: Callable[[Path], list[Reply]]
    """The model's turns, given the staged SKILL.md."""
    kind: str = "trigger"
    model: str | None = None
    logged_in: bool = True


def failing(status: int, message: str = "scripted failure") -> Case:
    return Case(lambda file: [HttpError(status, message, {"retry-after-ms": "1", "retry-after": "7"})])


def each_kind(prepare: CallTool, delegate: CallTool) -> Case:
    return Case(lambda file: [prepare, delegate, [ListFiles(), RunCommand("echo 1 > total.txt")]])


BOTH = {
    "no-load": Case(lambda file: [Say(f"I used the {NAME} skill.")]),
    "look-then-load": Case(
        lambda file: [[Say("Let me look."), ListFiles(), WriteFile("x.txt", "x")], LoadSkill("other"), LoadSkill(NAME)]
    ),
    "read": Case(lambda file: [ReadFile(str(file))]),
    "refused-commands": Case(lambda file: [RunCommand(f"grep . {file}"), RunCommand(f"cat {file}")]),
    "commands": Case(lambda file: [RunCommand(f"grep . {file}"), RunCommand(f"cat {file}")], kind="run"),
    "window-closed": Case(lambda file: [ListFiles(), RunCommand("pwd"), ListFiles(), LoadSkill(NAME)]),
    "cut-stream": Case(lambda file: [ListFiles(), CutStream()]),
    "refusal": Case(lambda file: [StoppedSay("", "refusal")]),
    "load-and-write": Case(lambda file: [[LoadSkill(NAME), WriteFile("x.txt", "x")]]),
    **{f"error-{status}": failing(status) for status in (401, 404, 429, 500)},
}
CASES = {
    "gemini": BOTH
    | {
        "bad-key": failing(400, "API key not valid. Please pass a valid API key."),
        "logged-out": Case(lambda file: [], logged_in=False),
        "empty-reply": Case(lambda file: [Say("")]),
        "routed": Case(lambda file: [Say('{"complexity_reasoning": "Easy.", "complexity_score": 1}')], model="auto"),
        "kinds": each_kind(
            CallTool("update_topic", {"title": "Accounts", "summary": "Summing up.", "strategic_intent": "Sum up."}),
            CallTool("invoke_agent", {"agent_name": "generalist", "prompt": "Sum up"}),
        ),
    },
    "opencode": BOTH
    | {
        "logged-out": Case(lambda file: [], model="anthropic/claude-sonnet-4-5"),
        "cut-off-call": Case(lambda file: [[StoppedSay("Let me"), ListFiles()], LoadSkill(NAME)]),
        "kinds": each_kind(
            CallTool("todowrite", {"todos": []}),
            CallTool("task", {"subagent_type": "general", "description": "Sum up", "prompt": "Sum up"}),
        ),
    },
}


def record(harness: Harness, case: Case, server: ScriptedServer, root: Path) -> dict[str, Any]:
    client = replace(harness, model=case.model or harness.model).open()
    folder, scratch = root / "project", root / "scratch"
    folder.mkdir()
    file = write_skill(client.skills_folder(folder, scratch)).file
    server.script = turns(*case.replies(file))
    task = Task(case.kind, "Sum up the accounts", folder, scratch, (StagedSkill(NAME, DESCRIPTION, file),))
    recorded: dict[str, Any] = {}

    def spawn(launch: Launch) -> Replay:
        env = {name: value for name, value in launch.env.items() if case.logged_in or not name.endswith("_KEY")}
        done = subprocess.run(launch.argv, input=launch.stdin, env=env, cwd=folder, capture_output=True, text=True)
        chat = json_lines(line for chat in scratch.rglob("chats/*.jsonl") for line in chat.read_text().splitlines())
        recorded.update(
            code=done.returncode,
            stderr=FRAMES.sub("", done.stderr)[-2000:],
            stdout=list(json_lines(done.stdout.splitlines())),
            chat=[{key: reply[key] for key in ("id", "tokens", "model")} for reply in chat if reply.get("tokens")],
        )
        return Replay([])

    list(client.events(replace(task, unconfined=True), spawn))
    return recorded


def as_lines(recorded: dict[str, Any], root: Path) -> str:
    """The client's output, and then one line with all else that a test needs."""
    lines = [*recorded.pop("stdout"), recorded]
    text = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)
    return text.replace(str(root).lstrip("/"), "ROOT").replace(root.name, "ROOT")


def main(wanted: list[str]) -> None:
    harnesses = all_harnesses()
    for client, cases in CASES.items():
        (TRACES / client).mkdir(exist_ok=True)
        for name, case in cases.items():
            if wanted and f"{client}/{name}" not in wanted:
                continue
            with tempfile.TemporaryDirectory() as folder, ScriptedServer() as server:
                root = Path(folder).resolve()
                os.environ.clear()
                os.environ.update(bare_environment(root, root))
                os.environ.update(harnesses[client].environment(server.url, root))
                text = as_lines(record(harnesses[client], case, server, root), root)
            (TRACES / client / f"{name}.jsonl").write_text(text)
            print(f"{client}/{name}: {len(text.splitlines())} lines")


if __name__ == "__main__":
    main(sys.argv[1:])
