"""Turns Claude Code's stream-json output into events."""

import re
from collections.abc import Callable, Iterator, Mapping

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
from optimizer.clients.protocol import Task
from optimizer.clients.traces import Json, failure_kind, main_argument, skill_at, skills_printed

TRACE_ARGUMENTS = (
    *("--verbose", "--output-format", "stream-json"),
    # Without these two flags, `/skill-name` loads a skill and leaves no event.
    *("--input-format", "stream-json", "--replay-user-messages"),
)
"""The flags that make Claude Code print what is read here."""

_COMMAND = re.compile(r"\A<command-message>[^<]*</command-message>\s*<command-name>/([^<]+)</command-name>")
# For failures that carry no HTTP status.
_ERRORS: Mapping[str, FailureKind] = {
    "no_credential": "auth",
    "authentication_failed": "auth",
    "billing_error": "rate_limit",
    "rate_limit": "rate_limit",
    "request_timeout": "timeout",
}
_USAGE_NAMES = {
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "cache_read_input_tokens": "cacheReadInputTokens",
    "cache_creation_input_tokens": "cacheCreationInputTokens",
}


class TraceReader:
    """Reads one session's lines in order."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._staged = task.skill_names
        self._calls: dict[str, Json] = {}
        self._usage: dict[str, Json] = {}
        self._turn: str | None = None
        self._error = ""

    def read(self, line: Json) -> Iterator[Event]:
        readers: dict[str, Callable[[Json], Iterator[Event]]] = {
            "system": self._system,
            "assistant": self._assistant,
            "user": self._user,
            "result": self._result,
        }
        if reader := readers.get(line.get("type", "")):
            yield from reader(line)

    def _system(self, line: Json) -> Iterator[Event]:
        if line.get("subtype") in ("model_fallback", "model_refusal_fallback"):
            yield Failed("model_switched", line.get("content") or "Another model answered.")
        elif line.get("subtype") == "task_started":
            # A skill with `context: fork` gives its tool result only when its subagent has finished.
            call = self._calls.get(line.get("tool_use_id", ""))
            if call and call["name"] == "Skill":
                yield Load(self._skill_named(self._calls.pop(call["id"])), "skill_tool")

    def _assistant(self, line: Json) -> Iterator[Event]:
        message = line["message"]
        if message.get("model") == "<synthetic>":  # Claude Code's own words, such as an error.
            self._error = line.get("error", "")
            return
        main = not line.get("parent_tool_use_id")
        self._usage[message["id"]] = message.get("usage") or {}
        yield _used(*self._usage.values())
        if main and message["id"] != self._turn:  # Each block of one turn is a line of its own.
            yield TurnEnded() if self._turn else Answering(message["model"])
            self._turn = message["id"]
        for block in message["content"]:
            if block["type"] == "tool_use":
                self._calls[block["id"]] = block
            elif block["type"] == "text" and main:
                yield Said(block["text"])

    def _user(self, line: Json) -> Iterator[Event]:
        content = line["message"]["content"]
        if isinstance(content, str):
            command = _COMMAND.match(content) if content != self._task.prompt else None
            if command and command[1] in self._staged:
                yield Load(self._staged[command[1]], "activation_event")
            return
        refused = {meta.get("id") for meta in line.get("tool_result_meta") or () if _is_refusal(meta)}
        for block in content:
            if block["type"] == "tool_result" and (call := self._calls.pop(block["tool_use_id"], None)):
                loads: list[Event] = [*self._loads(call, block, refused=call["id"] in refused)]
                yield from loads or [Action(call["name"], main_argument(call["input"]))]

    def _loads(self, call: Json, result: Json, *, refused: bool) -> list[Load]:
        arguments, failed = call["input"], result.get("is_error")
        if call["name"] in ("Bash", "PowerShell"):
            names = skills_printed(str(arguments.get("command")), _text(result), self._task.skills)
            return [Load(name, "file_read") for name in names]
        name = self._skill_named(call) if call["name"] == "Skill" else None
        if call["name"] == "Read":
            name = skill_at(str(arguments.get("file_path")), self._task)
        if not name or (failed and not refused):
            return []
        return [Load(name, "attempted" if failed else "skill_tool" if call["name"] == "Skill" else "file_read")]

    def _skill_named(self, call: Json) -> str:
        name = str(call["input"].get("skill", "")).strip().removeprefix("/")
        return self._staged.get(name, name)

    def _result(self, line: Json) -> Iterator[Event]:
        if self._usage:
            yield _total(line)
        window_closed = line.get("subtype") == "error_max_turns"
        if not window_closed and (line.get("is_error") or line.get("subtype") != "success"):
            yield self._failure(line)
        elif self._turn is None:
            yield Failed("unrecognised", f"Claude Code answered without the model: {line.get('result', '')}")
        elif self._calls:
            yield Failed("unrecognised", "The trace holds a tool call with no result.")
        else:
            yield TurnEnded()
            yield Finished()

    def _failure(self, line: Json) -> Failed:
        message = line.get("result") or "; ".join(map(str, line.get("errors", ()))) or str(line.get("subtype"))
        if status := line.get("api_error_status"):
            return Failed(failure_kind(status), message)
        usual: FailureKind = "server" if line.get("terminal_reason") == "api_error" else "crash"
        return Failed(_ERRORS.get(line.get("api_error", "")) or _ERRORS.get(self._error, usual), message)


def _is_refusal(meta: Json) -> bool:
    return bool((meta.get("permission_decision") or {}).get("decision") == "reject" or meta.get("refused_by"))


def _text(result: Json) -> str:
    content = result.get("content", "")
    return content if isinstance(content, str) else "\n".join(block.get("text", "") for block in content)


def _used(*usages: Json, usd: float | None = None) -> Used:
    def total(key: str) -> int:
        return sum(usage.get(key) or 0 for usage in usages)

    cached = total("cache_read_input_tokens")
    return Used(
        total("input_tokens") + total("cache_creation_input_tokens") + cached, total("output_tokens"), cached, usd
    )


def _total(result: Json) -> Used:
    """The session's whole usage. It is read from `modelUsage`, since `usage` leaves out subagents."""
    models = list(result.get("modelUsage", {}).values())
    usages = [{key: model.get(name) for key, name in _USAGE_NAMES.items()} for model in models]
    # Claude Code prices a model that it does not know as some other one.
    guessed = any(model.get("costBasis") == "unknown" for model in models)
    return _used(*usages or [result.get("usage") or {}], usd=None if guessed else result.get("total_cost_usd") or None)
