"""Turns Copilot CLI's JSON lines into the common events."""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from optimizer.clients.events import (
    Action,
    Answering,
    Event,
    Failed,
    FailureKind,
    Finished,
    Load,
    Said,
    TurnEnded,
    Used,
)
from optimizer.clients.protocol import Process, Task
from optimizer.clients.traces import (
    Json,
    ended_early,
    failure_kind,
    json_lines,
    main_argument,
    skill_at,
    skills_printed,
)

_ERROR_TYPES: Mapping[str, FailureKind] = {
    "authentication": "auth",
    "authorization": "auth",
    "rate_limit": "rate_limit",
    "quota": "rate_limit",
    "context_limit": "rejected",
}
_BEFORE_THE_SESSION: Mapping[FailureKind, re.Pattern[str]] = {
    "server": re.compile(r"network fetch failed.*"),
    "auth": re.compile(r"^Error: .*(?:authenticat|access token|access denied).*", re.I | re.M),
    "rejected": re.compile(r"^Error: .*(?:model|provider|unexpected argument).*", re.I | re.M),
}
_OUTPUT_TOOLS = ("bash", "read_bash", "powershell", "read_powershell")


_PATIENCE_SECONDS = 0.5
_POLL_SECONDS = 0.002
_COUNTS = ("input_tokens", "output_tokens", "cache_read.input_tokens")


class UsageLog:
    """Reads token counts from Copilot CLI's OpenTelemetry file.

    The trace holds none, and `--usage-output-file` is written only at exit, which a stopped trial never reaches.
    """

    def __init__(self, file: Path) -> None:
        self._file = file
        self.variables = {"COPILOT_OTEL_FILE_EXPORTER_PATH": str(file), "OTEL_BSP_SCHEDULE_DELAY": "1"}

    def after(self, replies: int) -> Used | None:
        """The usage so far. A reply's span is written a moment after the reply, so this waits for it briefly."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while len(calls := self._calls()) < replies and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        if not any(map(any, calls)):
            return None
        input_tokens, output_tokens, cached_tokens = map(sum, zip(*calls, strict=True))
        return Used(input_tokens, output_tokens, cached_tokens)

    def _calls(self) -> list[tuple[int, ...]]:
        if not self._file.exists():
            return []
        with self._file.open(encoding="utf-8", errors="replace") as lines:
            spans = [record.get("attributes", {}) for record in json_lines(lines) if record.get("type") == "span"]
        return [
            tuple(int(span.get(f"gen_ai.usage.{count}", 0)) for count in _COUNTS)
            for span in spans
            if span.get("gen_ai.operation.name") == "chat"
        ]


def read_trace(lines: Iterable[Json], task: Task, process: Process, usage: UsageLog) -> Iterator[Event]:
    trace = _CopilotTrace(task, usage)
    for line in lines:
        if line.get("type") == "result":
            yield from trace.end(line["exitCode"], process)
            return
        if read := trace.readers.get(str(line.get("type"))):
            in_subagent = bool(line.get("agentId") or line["data"].get("parentToolCallId"))
            yield from read(line["data"], in_subagent)
    failure = ended_early(process)
    known = ((kind, words.search(process.stderr)) for kind, words in _BEFORE_THE_SESSION.items())
    yield next((Failed(kind, found[0]) for kind, found in known if found), failure)


class _CopilotTrace:
    def __init__(self, task: Task, usage: UsageLog) -> None:
        self._task = task
        self._usage = usage
        self._calls: dict[str, Json] = {}
        self._model: str | None = None
        self._replies = self._counted = 0
        self._replied = self._answered = False
        self.readers: Mapping[str, Callable[[Json, bool], Iterable[Event]]] = {
            "session.mcp_servers_loaded": self._servers_loaded,
            "assistant.message": self._message,
            "tool.execution_start": self._tool_started,
            "tool.execution_complete": self._tool_ended,
            "assistant.turn_end": self._turn_ended,
            "model.call_failure": self._call_failed,
            "session.error": self._error,
        }

    def end(self, code: int, process: Process) -> Iterator[Event]:
        yield from self._used()
        if code:
            yield Failed("crash", f"Copilot CLI ended with code {code}. {process.stderr}".strip())
        elif self._answered:
            yield Finished()
        else:
            yield Failed("unrecognised", "Copilot CLI ended without an answer from the model.")

    def _servers_loaded(self, data: Json, in_subagent: bool) -> Iterator[Event]:
        if running := [server["name"] for server in data["servers"] if server["status"] == "connected"]:
            yield Failed("unsafe", f"A managed setting gives Copilot CLI MCP servers: {', '.join(running)}.")

    def _message(self, data: Json, in_subagent: bool) -> Iterator[Event]:
        self._replies += 1
        if in_subagent:
            return
        self._replied, self._answered = True, not data.get("toolRequests")
        if (model := data.get("model")) and model != self._model:
            if self._model is not None:
                yield Failed("model_switched", f"Copilot CLI went from {self._model} to {model}.")
            self._model = model
            yield Answering(model)
        if data["content"]:
            yield Said(data["content"])

    def _tool_started(self, data: Json, in_subagent: bool) -> Iterable[Event]:
        self._calls[data["toolCallId"]] = data
        return ()

    def _tool_ended(self, data: Json, in_subagent: bool) -> Iterator[Event]:
        call = self._calls.pop(data["toolCallId"])
        tool, arguments = call["toolName"], call.get("arguments")
        yield from self._used()
        if self._task.kind == "run" and not self._task.unconfined and _ran_unconfined(data):
            yield Failed("unsafe", "Copilot CLI ran a command outside its sandbox.")
        loads = self._loads(tool, arguments, data) if isinstance(arguments, Mapping) else []
        yield from loads or [Action(tool, main_argument(arguments))]

    def _loads(self, tool: str, arguments: Json, data: Json) -> list[Event]:
        denied = not data["success"] and data.get("error", {}).get("code") == "denied"
        if not data["success"] and not denied:
            return []
        if tool == "skill":
            # Copilot ignores case in the name.
            asked = str(arguments["skill"])
            name = next((skill.name for skill in self._task.skills if skill.name.lower() == asked.lower()), asked)
            return [Load(name, "attempted" if denied else "skill_tool")]
        if tool == "view" and (viewed := skill_at(str(arguments.get("path", "")), self._task)):
            return [Load(viewed, "attempted" if denied else "file_read")]
        if tool in _OUTPUT_TOOLS and not denied:
            printed = skills_printed(str(arguments.get("command", "")), data["result"]["content"], self._task.skills)
            return [Load(name, "file_read") for name in printed]
        return []

    def _turn_ended(self, data: Json, in_subagent: bool) -> Iterator[Event]:
        # A turn whose request failed ends too, just before the error is given.
        if self._replied and not in_subagent:
            self._replied = False
            yield from self._used()
            yield TurnEnded()

    def _call_failed(self, data: Json, in_subagent: bool) -> Iterator[Event]:
        """End a short session at once. Copilot would retry for a minute, where the runner can slow every worker."""
        kind = failure_kind(data.get("statusCode"))
        waits = kind == "rate_limit" or (kind == "server" and data.get("retryAttempt"))
        if waits and self._task.kind != "run" and not in_subagent:
            status = f"HTTP {data['statusCode']}" if data.get("statusCode") else "no answer"
            yield Failed(kind, f"The model call failed ({status}): {data.get('errorMessage', '')}")

    def _error(self, data: Json, in_subagent: bool) -> Iterator[Event]:
        if not in_subagent:
            yield from self._used()
            kind = _ERROR_TYPES.get(data.get("errorType", "")) or failure_kind(data.get("statusCode"))
            yield Failed(kind, data["message"])

    def _used(self) -> Iterator[Event]:
        if self._counted < self._replies:
            self._counted = self._replies
            if used := self._usage.after(self._replies):
                yield used


def _ran_unconfined(data: Json) -> bool:
    properties = data.get("toolTelemetry", {}).get("properties", {})
    return "shellExecution" in data and properties.get("sandboxApplied") == "false"
