"""Turns Copilot CLI's JSON lines into the common events."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping

from optimizer.clients.copilot.logs import Logs
from optimizer.clients.events import Answering, Event, Failed, FailureKind, Finished, Load, Said, TurnEnded
from optimizer.clients.protocol import Process, Task
from optimizer.clients.tool_calls import ToolKinds, skill_at, skills_printed
from optimizer.clients.traces import Json, ended_early, failure_kind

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
_REFUSED = re.compile(r"content[_ ](?:filter|management policy)", re.I)
_REFUSALS = ("content_filter", "refusal")
_CUT_OFF = ("length", "max_tokens", "pause_turn")
_OUTPUT_TOOLS = ("bash", "read_bash", "powershell", "read_powershell")
_TOOLS = ToolKinds(
    write=("create", "edit", "apply_patch"),
    delegate=("task",),
    prepare=("tool_search_tool", "report_intent", "update_todo", "sql", "exit_plan_mode", "read_agent"),
    shell=("bash", "powershell"),
)
"""`sql` is its to-do list, and `read_agent` waits for a subagent."""


def read_trace(lines: Iterable[Json], task: Task, process: Process, logs: Logs) -> Iterator[Event]:
    trace = _CopilotTrace(task, logs)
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
    def __init__(self, task: Task, logs: Logs) -> None:
        self._task = task
        self._logs = logs
        self._calls: dict[str, Json] = {}
        """The calls that have begun and not ended."""
        self._given: set[str] = set()
        """The calls whose action was given as they began."""
        self._writes: list[Event] = []
        self._model: str | None = None
        self._replies = self._counted = 0
        self._replied = self._answered = False
        self._stop_reason = ""
        self.readers: Mapping[str, Callable[[Json, bool], Iterable[Event]]] = {
            "session.mcp_servers_loaded": self._servers_loaded,
            "model.call_finished": self._call_finished,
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

    def _call_finished(self, data: Json, in_subagent: bool) -> Iterable[Event]:
        """Count a reply. One that was cut off has no message."""
        if data["outcome"] == "success":
            self._replies += 1
            self._replied |= not in_subagent
        return ()

    def _message(self, data: Json, in_subagent: bool) -> Iterator[Event]:
        if in_subagent:
            return
        self._answered = not data.get("toolRequests")
        if (model := data.get("model")) and model != self._model:
            if self._model is not None:
                yield Failed("model_switched", f"Copilot CLI went from {self._model} to {model}.")
            self._model = model
            yield Answering(model)
        if data["content"]:
            yield Said(data["content"])

    def _tool_started(self, data: Json, in_subagent: bool) -> Iterator[Event]:
        self._calls[data["toolCallId"]] = data
        if action := _TOOLS.early_action(data["toolName"], data.get("arguments")):
            self._given.add(data["toolCallId"])
            if action.kind == "write":
                self._writes.append(action)
            else:
                yield action
        yield from self._writes_due()

    def _writes_due(self) -> Iterator[Event]:
        """A write stops the session, so it waits for the calls that began before it: one of them may be a load."""
        if self._writes and self._given.issuperset(self._calls):
            yield from self._used()
            yield from self._writes
            self._writes.clear()

    def _tool_ended(self, data: Json, in_subagent: bool) -> Iterator[Event]:
        call = self._calls.pop(data["toolCallId"])
        tool, arguments = call["toolName"], call.get("arguments")
        yield from self._used()
        if self._task.is_confined and _ran_unconfined(data):
            yield Failed("unsafe", "Copilot CLI ran a command outside its sandbox.")
        loads = self._loads(tool, arguments, data) if isinstance(arguments, Mapping) else []
        if data["toolCallId"] not in self._given:
            yield from loads or [_TOOLS.action(tool, arguments)]
        yield from self._writes_due()

    def _loads(self, tool: str, arguments: Json, data: Json) -> list[Event]:
        denied = not data["success"] and data.get("error", {}).get("code") == "denied"
        if not data["success"] and not denied:
            return []
        if tool == "skill":
            # Copilot ignores case in the name.
            asked = str(arguments["skill"])
            names = self._task.skill_names
            alike = (name for spelling, name in names.items() if spelling.lower() == asked.lower())
            name = names.get(asked) or next(alike, asked)
            return [Load(name, "attempted" if denied else "skill_tool")]
        if tool == "view" and (viewed := skill_at(str(arguments.get("path", "")), self._task)):
            return [Load(viewed, "attempted" if denied else "file_read")]
        if tool in _OUTPUT_TOOLS and not denied:
            printed = skills_printed(str(arguments.get("command", "")), data["result"]["content"], self._task.skills)
            return [Load(name, "file_read") for name in printed]
        return []

    def _turn_ended(self, data: Json, in_subagent: bool) -> Iterator[Event]:
        # A turn whose request failed ends too, just before the error is given.
        if not self._replied or in_subagent:
            return
        self._replied = False
        yield from self._used()
        if self._stop_reason in _REFUSALS:
            yield Failed("refusal", f"The model's reply was stopped: {self._stop_reason}.")
        yield TurnEnded(cut_off=self._stop_reason in _CUT_OFF)

    def _call_failed(self, data: Json, in_subagent: bool) -> Iterator[Event]:
        """End a short session at once. Copilot would retry for a minute, where the runner can slow every worker."""
        kind = failure_kind(data.get("statusCode"))
        waits = kind == "rate_limit" or (kind == "server" and data.get("retryAttempt"))
        if waits and self._task.kind != "run" and not in_subagent:
            status = f"HTTP {data['statusCode']}" if data.get("statusCode") else "no answer"
            message = f"The model call failed ({status}): {data.get('errorMessage', '')}"
            yield Failed(kind, message, self._logs.retry_after())

    def _error(self, data: Json, in_subagent: bool) -> Iterator[Event]:
        if not in_subagent:
            yield from self._used()
            kind = _ERROR_TYPES.get(data.get("errorType", "")) or failure_kind(data.get("statusCode"))
            if _REFUSED.search(data["message"]):
                kind = "refusal"
            yield Failed(kind, data["message"], self._logs.retry_after() if kind == "rate_limit" else None)

    def _used(self) -> Iterator[Event]:
        if self._counted < self._replies:
            self._counted = self._replies
            used, self._stop_reason = self._logs.after(self._replies)
            if used:
                yield used


def _ran_unconfined(data: Json) -> bool:
    properties = data.get("toolTelemetry", {}).get("properties", {})
    return "shellExecution" in data and properties.get("sandboxApplied") == "false"
