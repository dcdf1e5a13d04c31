"""Turns Codex's JSON lines and OpenTelemetry events into the common events.

`codex exec --json` marks no model turns, gives usage only at the very end, and leaves out both a skill named as
`$skill` and any command that the sandbox refused in part. The telemetry has all of these, in order, so each session
gets a receiver for it on loopback (`telemetry.py`).
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime

from optimizer.clients.codex.plugins import staged_names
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
from optimizer.clients.tool_calls import ToolKinds, skills_printed
from optimizer.clients.traces import Json, ended_early, failure_kind, json_lines, kind_by_wording

TRACE_VARIABLES = {"OTEL_BLRP_SCHEDULE_DELAY": "5", "RUST_LOG": "error,codex_core::responses_retry=warn"}
"""Events are exported at once, and standard error says how long Codex means to wait before it retries."""

_TOOLS = ToolKinds(
    write=("apply_patch",),
    delegate=("spawn_agent",),
    prepare=(
        *("tool_search", "list_agent_models", "update_plan", "create_goal", "get_goal", "update_goal"),
        *("sleep", "wait", "wait_agent"),
    ),
    shell=("exec_command", "shell_command"),
    default_subagent="default",
)

_STATUS = re.compile(r'(?:\bstatus:? |"status":\s*)(\d{3})\b')
_REFUSAL = re.compile(r"content_filter|flagged (?:for|as)|(?:cyber|content)_policy|invalid_prompt", re.I)
_WORDS: Mapping[FailureKind, re.Pattern[str]] = {
    "auth": re.compile(r"missing environment variable|(?:log|sign) in again|not logged in|refresh token", re.I),
    "rate_limit": re.compile(r"usage limit|rate limit|quota exceeded|at capacity|out of credits", re.I),
    # Codex prints the body of a 400 as it came, with no status.
    "rejected": re.compile(r"^\s*\{|context window|not supported", re.I),
}
_AT_START: Mapping[FailureKind, re.Pattern[str]] = {
    "auth": _WORDS["auth"],
    "rejected": re.compile(r"^Error(?: loading config|: .*(?:config|feature|provider))", re.I | re.M),
}
_SANDBOX_BROKEN = re.compile(r"(?:\A|^Output:\n)((?:bwrap|sandbox-exec): .*)", re.M)
_LONG_DELAY = re.compile(r"retrying .* delay=([\d.]+)s .*\Z")
"""A wait of a second or more. Codex's own first pauses are shorter, and it gives those in milliseconds."""
_RESET = re.compile(r"try again at (?:(\w+ \d+)\w\w, (\d{4}) )?(\d+:\d\d [AP]M)", re.I)
_SAME_OUTPUT_CHARS = 200
_SANDBOXES = ("read-only", "workspace-write", "danger-full-access")
"""Codex's sandbox modes, the strictest first."""


def read_trace(records: Iterable[Json], task: Task, process: Process) -> Iterator[Event]:
    """A session's events, in the telemetry's order. Without it, the JSON lines still give loads, usage and result."""
    trace = _CodexTrace(task, process)
    loads: list[Event] = []
    writes: list[Event] = []
    for events in trace.events_by_record(records):
        for event in events:
            if isinstance(event, Load):
                loads.append(event)
            elif isinstance(event, Action) and event.kind == "write":
                writes.append(event)
            else:
                if isinstance(event, TurnEnded | Finished | Failed):
                    yield from _taken(loads, writes)
                yield event
        # A load or a write stops the session. A tool may end before its reply has, so both wait for that reply's usage.
        # A write also waits for the calls that run beside it, since one of them may be a load.
        if not trace.streaming:
            yield from _taken(loads) if trace.running else _taken(loads, writes)


def _taken(*held: list[Event]) -> Iterator[Event]:
    for events in held:
        yield from events
        events.clear()


def sandbox_for(task: Task) -> str:
    if task.kind != "run":
        return "read-only"
    return "danger-full-access" if task.unconfined else "workspace-write"


class _CodexTrace:
    def __init__(self, task: Task, process: Process) -> None:
        self._task, self._process = task, process
        self.running: set[str] = set()
        """The commands that have begun and not ended, by their call's id."""
        self._conversation: str | None = None
        self._used = Used()
        self.streaming = self._replied = self._acted = False
        self._commands: list[Json] = []
        """Commands from the JSON lines, with their whole output, until the telemetry says which turn they are in."""
        self._cut_outputs: list[str] = []
        self._result: Json | Failed | None = None
        self._readers: Mapping[str, Callable[[Json], Iterable[Event]]] = {
            "codex.conversation_starts": self._started,
            "codex.api_request": self._requested,
            "codex.websocket_request": self._requested,
            "codex.sse_event": self._streamed,
            "codex.skill_invocation": self._invoked,
            "codex.tool_decision": self._tool_started,
            "codex.tool_result": self._tool_ended,
            "item.completed": self._item,
            "error": self._retrying,
            "turn.completed": self._closed,
            "turn.failed": self._closed,
        }

    def events_by_record(self, records: Iterable[Json]) -> Iterator[Iterable[Event]]:
        for record in records:
            if read := self._readers.get(str(record.get("event.name") or record.get("type"))):
                yield read(record)
        yield self._end()

    def _end(self) -> Iterator[Event]:
        for item in self._commands:
            found = list(self._outcome(item["command"], item["aggregated_output"]))
            yield from found or ([_TOOLS.action("exec_command", item)] if self._conversation is None else [])
        if self._result is None:
            failure = ended_early(self._process)
            yield Failed(kind_by_wording(_AT_START, self._process.stderr) or failure.kind, failure.message)
        elif isinstance(self._result, Failed):
            yield self._result
        else:
            # These totals leave out subagents, which the telemetry has counted.
            usage = self._result["usage"]
            total = Used(
                usage["input_tokens"],
                usage["output_tokens"],
                usage.get("cached_input_tokens", 0),
                cache_writes=usage.get("cache_write_input_tokens", 0),
            )
            yield max(total, self._used, key=lambda used: used.input_tokens)
            yield TurnEnded()
            yield Finished()

    def _started(self, event: Json) -> Iterator[Event]:
        if self._conversation is None:
            self._conversation = event.get("conversation.id", "")
            if "model" in event:
                yield Answering(event["model"])
        if servers := event.get("mcp_servers"):
            yield Failed("unsafe", f"A system or managed setting gives Codex MCP servers: {servers}.")
        policy = event.get("sandbox_policy")
        if policy in _SANDBOXES and _SANDBOXES.index(policy) > _SANDBOXES.index(sandbox_for(self._task)):
            yield Failed("unsafe", f"A managed setting runs Codex with the sandbox mode {policy}.")

    def _requested(self, event: Json) -> Iterator[Event]:
        if "responses" not in event.get("endpoint", "responses"):
            return
        self.streaming = True
        if self._used.input_tokens and "error.message" not in event:
            yield replace(self._used, unfinished=True)
        # Only the next request shows that every tool of a turn has ended.
        if self._is_main(event) and self._replied and self._acted:
            self._replied = self._acted = False
            yield TurnEnded()

    def _streamed(self, event: Json) -> Iterator[Event]:
        if event.get("event.kind") != "response.completed" or "error.message" in event:
            return
        self._replied |= self._is_main(event)
        if "input_token_count" in event:
            self.streaming = False
            self._used = Used(
                self._used.input_tokens + int(event["input_token_count"]),
                self._used.output_tokens + int(event.get("output_token_count", 0)),
                self._used.cached_tokens + int(event.get("cached_token_count", 0)),
                cache_writes=self._used.cache_writes + int(event.get("cache_write_token_count", 0)),
            )
            yield self._used

    def _invoked(self, event: Json) -> Iterator[Event]:
        name = str(event["skill.name"])
        yield Load(staged_names([name], self._task.skills).get(name, name), "activation_event")

    def _tool_started(self, event: Json) -> Iterable[Event]:
        self.running.add(event.get("call_id", ""))
        return ()

    def _tool_ended(self, event: Json) -> Iterator[Event]:
        self.running.discard(event.get("call_id", ""))
        self._acted |= self._is_main(event)
        tool, output = event["tool_name"], event.get("output", "")
        if tool == "exec":
            return  # A script that calls tools, each of which has its own event.
        for item in self._commands:
            if _begins(output, item):
                self._commands.remove(item)
                output = item["aggregated_output"]
                break
        else:
            self._cut_outputs += [output] if event.get("output_truncated") else []
        arguments = _arguments(event.get("arguments", ""))
        yield from list(self._outcome(str(arguments.get("cmd", "")), output)) or [_TOOLS.action(tool, arguments)]

    def _outcome(self, command: str, output: str) -> Iterator[Event]:
        if broken := _SANDBOX_BROKEN.search(output):
            yield Failed("unsafe", f"Codex's sandbox cannot run commands here: {broken[1]}")
        yield from (Load(name, "file_read") for name in skills_printed(command, output, self._task.skills))

    def _item(self, line: Json) -> Iterator[Event]:
        item = line["item"]
        if item["type"] == "agent_message":
            yield Said(item["text"])
        elif item["type"] == "command_execution" and any(_begins(cut, item) for cut in self._cut_outputs):
            yield from self._outcome(item["command"], item["aggregated_output"])
        elif item["type"] == "command_execution":
            self._commands.append(item)
        elif item["type"] == "error" and item["message"].startswith("model rerouted"):
            yield Failed("model_switched", item["message"])

    def _retrying(self, line: Json) -> Iterator[Event]:
        """End a session whose retries would not help. A short one also leaves a long wait to the runner."""
        failure = _failure(line["message"])
        # Codex has refreshed its token by now, and would still try five more times.
        if failure.kind == "refusal" or (failure.kind == "auth" and "401" in failure.message):
            yield failure
        elif self._task.kind != "run" and (delay := _LONG_DELAY.search(self._process.stderr)):
            yield replace(failure, retry_after=math.ceil(float(delay[1])))

    def _closed(self, line: Json) -> Iterable[Event]:
        self._result = _failure(line["error"]["message"]) if line["type"] == "turn.failed" else line
        return ()

    def _is_main(self, event: Json) -> bool:
        return bool(event.get("conversation.id") == self._conversation)


def _begins(output: str, item: Json) -> bool:
    """Whether an event's output is the beginning of this command's. The two sources share no id."""
    return bool(item["aggregated_output"]) and item["aggregated_output"][:_SAME_OUTPUT_CHARS] in output


def _arguments(text: str) -> Json:
    """A call's arguments. Some tools take plain text, such as a patch."""
    return next(json_lines([text]), {"input": text})


def _failure(message: str) -> Failed:
    if _REFUSAL.search(message):
        return Failed("refusal", message)
    if status := _STATUS.search(message):
        return Failed(failure_kind(int(status[1])), message)
    return Failed(kind_by_wording(_WORDS, message) or "server", message, _seconds_to_reset(message))


def _seconds_to_reset(message: str) -> float | None:
    """The wait until a usage limit ends. Codex gives the local time without its seconds, and no date for today."""
    if (reset := _RESET.search(message)) is None:
        return None
    now = datetime.now().astimezone()
    day = f"{reset[1]} {reset[2]}" if reset[1] else f"{now:%b %d %Y}"
    end = datetime.strptime(f"{day} {reset[3]}", "%b %d %Y %I:%M %p").astimezone()
    return max(0.0, (end - now).total_seconds() + 60)
