"""Turns Gemini CLI's `stream-json` output into events."""

import re
import time
from collections.abc import Iterator, Mapping

from optimizer.clients.events import Answering, Event, Failed, FailureKind, Finished, Said, TurnEnded, Used
from optimizer.clients.gemini.settings import NOT_CONFINED, TOOLS, session_home
from optimizer.clients.protocol import Process, Task
from optimizer.clients.settings import value_at
from optimizer.clients.tool_calls import CallEnd, ToolCall, loading_from
from optimizer.clients.traces import Json, ended_early, failure_kind, json_lines, kind_by_wording

_REFUSALS = ("policy_violation", "tool_not_registered", "path_not_in_workspace", "permission_denied")
_EXIT_CODES: Mapping[int, FailureKind] = {41: "auth", 42: "rejected", 44: "unsafe", 52: "rejected", 55: "rejected"}
# Google refuses a bad key with a 400, and the result line of any failure holds no status.
_WORDINGS: Mapping[FailureKind, re.Pattern[str]] = {
    "auth": re.compile(r"API key not valid|API_KEY_INVALID|API key expired|invalid_grant"),
    "rate_limit": re.compile(r"quota", re.IGNORECASE),
    "refusal": re.compile(r"response was blocked due to"),
}
LOADED_FROM = re.compile(r"Resources loaded from `(.*)`:")
# Google gives the wait in the body of a 429, from where it reaches the client's error report or only its message.
_RETRY_DELAY = re.compile(r"retryDelayMs: ([\d.]+)")
_WAIT = re.compile(r"(?:retry in|retry after|reset after) (?=\d)(?:(\d+)h)?(?:(\d+)m(?!s))?(?:([\d.]*\d)s)?")
_RECORD_POLL_SECONDS = 0.005
_RECORD_POLLS = 200
_STATUS = re.compile(r'\b(?:status|code)"?: ?([45]\d\d)\b')


def read_trace(process: Process, task: Task) -> Iterator[Event]:
    """The events of a session. Read no further than the first `Finished` or `Failed`."""
    session = _GeminiTrace(process, task)
    for line in json_lines(process.lines()):
        yield from session.read(line)
    failure = ended_early(process)
    # The client points at its settings file, and the private one is gone by the time that anyone reads this.
    message = failure.message.replace(str(session_home(task.scratch)), "~")
    yield Failed(_EXIT_CODES.get(process.wait(), failure.kind), message)


class _GeminiTrace:
    def __init__(self, process: Process, task: Task) -> None:
        self._process = process
        self._task = task
        self._model = ""
        self._text = ""
        self._answered = False
        self._problem = ""
        self._calls: dict[str, Json] = {}
        self._given: set[str] = set()
        """The calls whose action was given before they ended."""
        self._turns = 0

    def read(self, line: Json) -> Iterator[Event]:
        match line.get("type"):
            case "init":
                self._model = line["model"]
                yield Answering(self._model)
            case "message" if line["role"] == "assistant":
                self._text += line["content"]
            case "error":
                # A blocked or empty reply, or a loop that the client ended. The result line may still claim success.
                self._problem = line["message"]
            case "tool_use":
                yield from self._tool_use(line)
            case "tool_result":
                yield from self._tool_result(line)
            case "result":
                yield from self._result(line)

    def _tool_use(self, line: Json) -> Iterator[Event]:
        # A write ends a trial, so it waits for any call before it, which may be a load.
        first = self._given.issuperset(self._calls)
        self._calls[line["tool_id"]] = line
        self._answered = True
        yield from self._said()
        if first and (action := TOOLS.kinds.early_action(line["tool_name"], line.get("parameters") or {})):
            self._given.add(line["tool_id"])
            self._await_record()
            yield from (*self._recorded(), action)

    def _tool_result(self, line: Json) -> Iterator[Event]:
        use = self._calls.pop(line["tool_id"])
        call = ToolCall(use["tool_name"], use.get("parameters") or {}, _end_of(line), line.get("output") or "")
        yield from self._recorded()
        if call.tool == TOOLS.shell and call.output.startswith(NOT_CONFINED):
            yield Failed("unsafe", f"{NOT_CONFINED} Update Gemini CLI.")
        if call.tool == TOOLS.skill and (folder := LOADED_FROM.search(call.output)):
            call = loading_from(folder[1], call, self._task)
        if line["tool_id"] not in self._given:
            yield from TOOLS.events_of(call, self._task)
        if not self._calls:
            self._turns += 1
            self._given.clear()
            yield TurnEnded()

    def _result(self, line: Json) -> Iterator[Event]:
        yield from self._said()
        yield from self._recorded()
        stats = line["stats"]
        # The total also counts thinking, which is billed as output.
        yield Used(stats["input_tokens"], stats["total_tokens"] - stats["input_tokens"], stats.get("cached", 0))
        served = [model for model, usage in stats.get("models", {}).items() if usage["total_tokens"]]
        if value_at(line, "error.type") == "FatalTurnLimitedError" and self._answered:
            yield Finished()
        elif line["status"] != "success" or self._problem:
            yield self._failure(value_at(line, "error.message") or self._problem or "Gemini CLI gave no reason.")
        elif served and self._model in stats["models"] and self._model not in served:
            yield Failed("model_switched", f"{served[-1]} answered in place of {self._model}.")
        elif self._calls or not self._answered:
            yield Failed("unrecognised", "The session ended without a whole reply from the model.")
        else:
            yield from (TurnEnded(), Finished())

    def _said(self) -> Iterator[Event]:
        if self._text:
            text, self._text, self._answered = self._text, "", True
            yield Said(text)

    def _await_record(self) -> None:
        """Wait the moment from a call being shown until its reply is saved, with the usage that a stop would lose."""
        for _ in range(_RECORD_POLLS):
            if len(self._replies()) > self._turns:
                return
            time.sleep(_RECORD_POLL_SECONDS)

    def _replies(self) -> dict[str, Json]:
        """The model's replies in the saved chat, by their ids. One that changes is written again."""
        files = (session_home(self._task.scratch) / ".gemini" / "tmp").glob("*/chats/*.jsonl")
        lines = (line for file in files for line in file.read_text("utf-8", errors="replace").split("\n"))
        return {reply["id"]: reply for reply in json_lines(lines) if reply.get("tokens") and "model" in reply}

    def _recorded(self) -> Iterator[Event]:
        """Usage and model from the saved chat. The stream has usage only at its end, and no model for `auto`."""
        replies = self._replies()
        if not replies:
            return
        sent, total, cached = (
            sum(reply["tokens"].get(key, 0) for reply in replies.values()) for key in ("input", "total", "cached")
        )
        yield Used(sent, total - sent, cached, unfinished=bool(self._calls) and len(replies) <= self._turns)
        first, *others = dict.fromkeys(reply["model"] for reply in replies.values())
        yield Failed("model_switched", f"{others[0]} answered in place of {first}.") if others else Answering(first)

    def _failure(self, message: str) -> Failed:
        kind = kind_by_wording(_WORDINGS, message)
        kind = kind or _EXIT_CODES.get(self._process.wait()) or failure_kind(self._status())
        return Failed(kind, message, self._retry_after(message))

    def _retry_after(self, message: str) -> float | None:
        if wait := _WAIT.search(message):
            return (
                sum(float(count or 0) * unit for count, unit in zip(wait.groups(), (3600, 60, 1), strict=True)) or None
            )
        self._process.wait()  # The error report is whole only once the client has ended.
        delays = _RETRY_DELAY.findall(self._process.stderr)
        return float(delays[-1]) / 1000 if delays else None

    def _status(self) -> int | None:
        """The HTTP status of a failed session: in its error report, or else in the low byte of its exit code."""
        if reported := _STATUS.findall(self._process.stderr):
            return int(reported[-1])
        return next((status for status in range(400, 600) if status % 256 == self._process.wait() > 128), None)


def _end_of(result: Json) -> CallEnd:
    if result["status"] == "success":
        return "done"
    outside = str(value_at(result, "error.message")).startswith("Path not in workspace")
    return "refused" if outside or value_at(result, "error.type") in _REFUSALS else "failed"
