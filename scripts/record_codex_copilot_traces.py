"""Record the real Codex and Copilot CLI against the scripted server, for their trace tests in tests/clients.

From the project's root: python -m scripts.record_codex_copilot_traces [CASE...]
"""

import json
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from optimizer.clients.codex import client as codex
from optimizer.clients.copilot import client as copilot
from optimizer.clients.protocol import Task
from optimizer.trials.session import Request, run_session
from optimizer.trials.setup import Setup
from tests.support.environment import bare_environment
from tests.support.harness import Harness, all_harnesses
from tests.support.ledger import NAME, write_skill
from tests.support.scripted import script as steps
from tests.support.scripted.script import (
    CallTool,
    HttpError,
    ListFiles,
    LoadSkill,
    ReadFile,
    RunCommand,
    Say,
    StoppedSay,
    WriteFile,
    turns,
)
from tests.support.scripted.server import ScriptedServer

TRACES = Path(__file__).parents[1] / "tests/clients/traces"
FILE = f".agents/skills/{NAME}/SKILL.md"
PATCH = "*** Begin Patch\n*** Add File: report.md\n+Totals\n*** End Patch\n"
PROMPTS = {"mention": f"${NAME} for March"}
# Bulky, and never read.
LEFT_OUT = ("delta", "skills_loaded", "background_tasks", "startup_phase", "guardian", "turn_ttft")
READ_OF_SPAN = (".usage.", ".operation.", ".finish_reasons")


def delegating(request: steps.Request) -> steps.Reply:
    if "helper" in request.query:
        return turns(ListFiles(), ListFiles(), ListFiles(), LoadSkill(NAME), Say("The helper's words."))(request)
    call = {"agent_type": "general-purpose", "name": "help", "description": "Help", "prompt": "You are the helper."}
    return turns(CallTool("task", call))(request)


def in_order(*replies: steps.Reply) -> steps.Script:
    """Like `turns`, but by the count of requests, for a reply that a client leaves out of its next request."""
    given: dict[str, Iterator[steps.Reply]] = {}
    return lambda request: next(given.setdefault(request.protocol, iter(replies)), Say("Done."))


BOTH = {
    "no-load": turns(Say(f"I used the {NAME} skill.")),
    "look-then-load": turns([Say("Let me look."), ListFiles(), RunCommand("pwd")], LoadSkill(NAME)),
    "grep": turns(RunCommand(f"grep . {FILE}")),
    "frontmatter-only": turns(RunCommand(f"head -3 {FILE}")),
    "load-after-window": turns(ListFiles(), ListFiles(), ListFiles(), LoadSkill(NAME)),
    "fails-in-last-turn": turns(ListFiles(), ListFiles(), HttpError(400)),
    "load-beside-write": turns([LoadSkill(NAME), WriteFile("report.md", "Totals")]),
    "cut-off": in_order(StoppedSay("First I", "length"), LoadSkill(NAME)),
    "refusal": lambda request: StoppedSay("I cannot", "refusal"),
    **{f"error-{status}": turns(HttpError(status)) for status in (401, 404, 429, 500)},
}
FLAKY = iter([HttpError(500)])
CASES = {
    "codex": BOTH
    | {
        "mention": turns(),
        "python-read": turns(RunCommand(f"python3 -c \"print('x' * 9000); print(open('{FILE}').read())\"")),
        "read-then-refused-write": turns(RunCommand(f"cat {FILE}; touch x")),
        "failed-read": turns(RunCommand(f"cat r1/{NAME}/SKILL.md")),
        "search-then-patch": turns(
            CallTool("tool_search", {"query": "spawn agent"}), CallTool("apply_patch", {"input": PATCH})
        ),
        "retry-then-load": lambda request: next(FLAKY, None) or turns(LoadSkill(NAME))(request),
    },
    "copilot": BOTH
    | {
        "view": turns(ReadFile(FILE)),
        "cat": turns(RunCommand(f"cat {FILE}")),
        "unknown-skill": turns(LoadSkill("no-such-skill")),
        "other-case": turns(LoadSkill(NAME.upper())),
        "subagent": delegating,
        "plan-then-edit": turns(
            CallTool("sql", {"description": "Plan", "query": "SELECT * FROM todos"}),
            CallTool("edit", {"path": FILE, "old_str": "Add", "new_str": "Sum"}),
        ),
    },
}


def record(harness: Harness, prompt: str, root: Path) -> str:
    """All that the client's reader is given in a whole session, and then Copilot's usage spans."""
    texts = []

    def keep(records: Iterable[dict[str, Any]], task: Task, *rest: object) -> Iterator[Any]:
        kept = [each for each in records if not any(word in kind(each) for word in LEFT_OUT)]
        if (spans := task.scratch / "spans.jsonl").exists():
            kept += [span for span in map(json.loads, spans.read_text().splitlines()) if span["type"] == "span"]
        text = "".join(json.dumps(trimmed(each), separators=(",", ":")) + "\n" for each in kept)
        texts.append(text.replace(str(task.folder.parent).lstrip("/"), "ROOT"))
        yield from ()

    with mock.patch.object({"codex": codex, "copilot": copilot}[harness.name], "read_trace", keep):
        run_session(harness.open(), Setup((write_skill(root),)), Request(prompt, timeout=300))
    return texts[0]


def kind(record: dict[str, Any]) -> str:
    return str(record.get("type") or record.get("event.name") or LEFT_OUT[0])


def trimmed(record: dict[str, Any]) -> dict[str, Any]:
    if record.get("type") == "span":
        counts = {
            key: value for key, value in record["attributes"].items() if any(word in key for word in READ_OF_SPAN)
        }
        return {"type": "span", "attributes": counts}
    dull = ("auth", "event.timestamp", "timestamp", "id", "parentId", "turn.id", "app.", "terminal.", "agent_name")
    return {key: value for key, value in record.items() if not key.startswith(dull)}


def main() -> None:
    harnesses = all_harnesses()
    for client, cases in CASES.items():
        (TRACES / client).mkdir(exist_ok=True)
        for name, script in cases.items():
            if sys.argv[1:] and name not in sys.argv[1:]:
                continue
            with tempfile.TemporaryDirectory() as folder, ScriptedServer(script) as server:
                root = Path(folder).resolve()
                os.environ.clear()
                os.environ.update(bare_environment(root, root))
                os.environ.update(harnesses[client].environment(server.url, root))
                text = record(harnesses[client], PROMPTS.get(name, "Sum up the accounts"), root)
            (TRACES / client / f"{name}.jsonl").write_text(text)
            print(f"{client}/{name}: {len(text.splitlines())} lines")


if __name__ == "__main__":
    main()
