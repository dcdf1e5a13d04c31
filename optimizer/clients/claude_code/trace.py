"""Turns Claude Code's stream-json output into events."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from optimizer.clients.claude_code.failures import failure_of, read_limit, unwanted_retry
from optimizer.clients.events import Action, Answering, Event, Failed, Finished, Load, Said, TurnEnded, Used
from optimizer.clients.protocol import Task
from optimizer.clients.tokens import CUT_OFF, ReplyUsage, used_by
from optimizer.clients.tool_calls import ToolKinds, path_in_unfinished, skill_at, skills_printed
from optimizer.clients.traces import Json

TRACE_ARGUMENTS = (
    *("--verbose", "--output-format", "stream-json"),
    # Without these two flags, `/skill-name` loads a skill and leaves no event.
    *("--input-format", "stream-json", "--replay-user-messages"),
    # This shows a write as it begins, that a slow reply is alive, and each reply's output count.
    "--include-partial-messages",
)
"""The flags that make Claude Code print what is read here."""

TRACE_VARIABLES = {"CLAUDE_CODE_RETRY_WATCHDOG": "1"}
"""With this, Claude Code prints the wait that a 429 or 529 asks for. It would retry for ever, so the reader ends it."""

_TOOLS = ToolKinds(
    write={"Write", "Edit", "MultiEdit", "NotebookEdit"},
    delegate={"Agent", "Task"},
    prepare={
        *("Skill", "ToolSearch", "TodoWrite", "TaskCreate", "TaskUpdate", "TaskGet", "TaskList"),
        *("EnterPlanMode", "ExitPlanMode", "AskUserQuestion", "ScheduleWakeup", "TaskOutput"),
    },
    shell={"Bash", "PowerShell"},
    default_subagent="general-purpose",
)
_COMMAND = re.compile(r"\A<command-message>[^<]*</command-message>\s*<command-name>/([^<]+)</command-name>")
_USAGE_NAMES = {
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "cache_read_input_tokens": "cacheReadInputTokens",
    "cache_creation_input_tokens": "cacheCreationInputTokens",
}
_TOKENS_BETWEEN_COUNTS = 200


@dataclass
class _Call:
    tool: str
    arguments: Json
    given: bool = False
    """Its load or action has been given already, ahead of its result."""


@dataclass
class _Turn:
    """One reply of the main agent. Each of its blocks is a line of its own, and its calls run while it streams."""

    usage: ReplyUsage
    streamed: bool
    streaming: bool
    stop_reason: str | None = None
    calls: list[str] = field(default_factory=list)
    ended: bool = False
    write: tuple[str, str] | None = None
    """The id and the tool of a write whose arguments are still coming."""
    write_arguments: str = ""


class TraceReader:
    """Reads one session's lines in order."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._calls: dict[str, _Call] = {}
        """The calls that have no result yet, in order."""
        self._replies: dict[str, ReplyUsage] = {}
        self._turns: list[_Turn] = []
        self._held: list[Load | Action] = []
        self._used = Used()
        self._own_names: set[str] = set()
        self._has_key = self._forked = self._is_late = False
        self._error = ""

    def read(self, line: Json) -> Iterator[Event]:
        """The events that this line completes.

        A load may end the session. So it is held until its reply has ended, since the output count and any word of a
        usage limit come only then.
        """
        readers: dict[str, Callable[[Json], Iterator[Event]]] = {
            "system": self._system,
            "stream_event": self._stream_event,
            "assistant": self._assistant,
            "user": self._user,
            "rate_limit_event": self._rate_limit,
            "result": self._result,
        }
        if self._is_late:
            self._turns[-1].streaming = self._is_late = False
        if reader := readers.get(line.get("type", "")):
            for event in reader(line):
                if isinstance(event, Failed):
                    yield from self.held()
                yield event
        self._hold_early_action()
        turn = self._turns[-1] if self._turns else None
        if not (turn and turn.streaming) or any(_is_write(step) for step in self._held):
            yield from self.held()
        # The last turn is left for the result to end, so that the session's cost comes first.
        if turn and len(self._turns) < self._task.max_turns and self._has_done_its_calls(turn):
            yield from self._end_turn()

    def held(self) -> list[Load | Action]:
        """Give up the loads and actions that were waiting for the end of their reply."""
        held, self._held = self._held, []
        return held

    def _system(self, line: Json) -> Iterator[Event]:
        match line.get("subtype"):
            case "init":
                self._own_names = {*line.get("skills", ()), *line.get("slash_commands", ())}
                self._has_key = line.get("apiKeySource", "none") != "none"
            case "model_fallback" | "model_refusal_fallback":
                yield Failed("model_switched", line.get("content") or "Another model answered.")
            case "api_retry" if failure := unwanted_retry(line):
                yield failure
            case "thinking_tokens" if self._turns:
                self._turns[-1].usage.thinking_tokens += line.get("estimated_tokens_delta", 0)
                yield from self._count(at_once=False)
            case "task_started":
                self._fork(line)

    def _fork(self, line: Json) -> None:
        """A skill with `context: fork` gives its tool result only when its subagent has finished."""
        call, typed = self._calls.get(line.get("tool_use_id", "")), line.get("description", "")
        if call and call.tool == "Skill" and not call.given:
            call.given = True
            self._held.append(Load(self._skill_named(call.arguments.get("skill")), "skill_tool"))
        elif "tool_use_id" not in line and typed.startswith("/") and typed[1:] in self._task.skill_names:
            self._forked = True
            self._held.append(Load(self._skill_named(typed), "activation_event"))

    def _stream_event(self, line: Json) -> Iterator[Event]:
        event = line["event"]
        if line.get("parent_tool_use_id"):
            return
        if event["type"] == "message_start":
            yield from self._begin_turn(event["message"], streamed=True)
            yield from self._count()
        if not self._turns:
            return
        turn = self._turns[-1]
        match event["type"]:
            case "content_block_start":
                block = event["content_block"]
                watched = self._task.kind == "trigger" and block.get("name") in _TOOLS.write
                turn.write, turn.write_arguments = (block["id"], block["name"]) if watched else None, ""
            case "content_block_delta":
                piece = next(filter(None, map(event["delta"].get, ("text", "thinking", "partial_json"))), "")
                turn.usage.chars += len(piece)
                yield from self._count(at_once=self._follow_write(turn, piece))
            case "message_delta":
                turn.stop_reason = event["delta"].get("stop_reason")
                turn.usage.update(event.get("usage"), final=True)
                yield from self._count()
            case "message_stop":
                # On a subscription, the next line may be a `rate_limit_event`.
                turn.streaming = self._is_late = not self._has_key

    def _follow_write(self, turn: _Turn, piece: str) -> bool:
        """Take a write for a call once its path has come, so that a trial need not pay for its text."""
        if turn.write is None:
            return False
        turn.write_arguments += piece
        if path := path_in_unfinished(turn.write_arguments):
            (call_id, tool), turn.write = turn.write, None
            self._calls[call_id] = _Call(tool, {"file_path": path})
        return bool(path)

    def _assistant(self, line: Json) -> Iterator[Event]:
        message = line["message"]
        if message.get("model") == "<synthetic>":  # Claude Code's own words, such as an error.
            self._error = line.get("error", "")
            return
        main = not line.get("parent_tool_use_id")
        if main and message["id"] not in self._replies:
            yield from self._begin_turn(message, streamed=False)
        usage = self._replies.setdefault(message["id"], ReplyUsage())
        if not (main and self._turns[-1].streamed):
            usage.update(message.get("usage"), final=bool(message.get("stop_reason")))
            usage.chars += sum(map(_length, message["content"]))
        yield from self._count()
        for block in message["content"]:
            if block["type"] == "tool_use":
                self._calls.setdefault(block["id"], _Call(block["name"], block["input"]))
                if main:
                    self._turns[-1].calls.append(block["id"])
            elif block["type"] == "text" and main:
                yield Said(block["text"])

    def _begin_turn(self, message: Json, *, streamed: bool) -> Iterator[Event]:
        if not self._turns:
            yield Answering(message["model"])
        elif (last := self._turns[-1]).streamed and not (last.stop_reason or last.calls):
            self._turns.pop()  # Its stream broke, and this reply takes its place.
        else:
            yield from self._end_turn()
        usage = self._replies[message["id"]] = ReplyUsage()
        usage.update(message.get("usage"))
        self._turns.append(_Turn(usage, streamed, streaming=streamed))

    def _has_done_its_calls(self, turn: _Turn) -> bool:
        return turn.stop_reason == "tool_use" and not turn.streaming and self._calls.keys().isdisjoint(turn.calls)

    def _end_turn(self) -> Iterator[Event]:
        """End a turn that another follows. If it made no call, the session goes on only because it was cut off."""
        turn = self._turns[-1]
        if not turn.ended:
            turn.ended = True
            yield from self.held()
            yield TurnEnded(cut_off=not turn.calls or turn.stop_reason in (*CUT_OFF, "refusal"))

    def _count(self, *, at_once: bool = True) -> Iterator[Event]:
        used = used_by([*self._replies.values()])
        if at_once or used.output_tokens >= self._used.output_tokens + _TOKENS_BETWEEN_COUNTS:
            self._used = used
            yield used

    def _hold_early_action(self) -> None:
        """Give a write or a delegation ahead of its result, unless an earlier call may still turn out a load."""
        for call in self._calls.values():
            if not call.given:
                if not (action := _TOOLS.early_action(call.tool, call.arguments)):
                    return
                call.given = True
                self._held.append(action)

    def _user(self, line: Json) -> Iterator[Event]:
        content = line["message"]["content"]
        if isinstance(content, str):
            command = _COMMAND.match(content) if content != self._task.prompt else None
            if command and command[1] in self._task.skill_names:
                yield Load(self._skill_named(command[1]), "activation_event")
            return
        refused = {meta.get("id") for meta in line.get("tool_result_meta") or () if _is_refusal(meta)}
        for block in content:
            call = self._calls.pop(block["tool_use_id"], None) if block["type"] == "tool_result" else None
            if call and not call.given:
                loads = self._loads(call, block, refused=block["tool_use_id"] in refused)
                self._held += loads or [_TOOLS.action(call.tool, call.arguments)]

    def _loads(self, call: _Call, result: Json, *, refused: bool) -> list[Load]:
        arguments, failed = call.arguments, result.get("is_error")
        if call.tool in _TOOLS.shell:
            names = skills_printed(str(arguments.get("command")), _text(result), self._task.skills)
            return [Load(name, "file_read") for name in names]
        name = self._skill_named(arguments.get("skill")) if call.tool == "Skill" else None
        if call.tool == "Read":
            name = skill_at(str(arguments.get("file_path")), self._task)
        if not name or (failed and not refused):
            return []
        return [Load(name, "attempted" if failed else "skill_tool" if call.tool == "Skill" else "file_read")]

    def _skill_named(self, asked: object) -> str:
        """A bare name means a plugin's skill only where Claude Code has nothing else of that name.

        Such a rival is named with a slash, as in a `Listing`.
        """
        spelled = str(asked or "").strip().removeprefix("/")
        name = self._task.skill_names.get(spelled)
        is_taken = ":" not in spelled and spelled in self._own_names
        if is_taken and any(skill.plugin and skill.name == name for skill in self._task.skills):
            return f"/{spelled}"
        return name or spelled

    def _rate_limit(self, line: Json) -> Iterator[Event]:
        if event := read_limit(line.get("rate_limit_info") or {}):
            yield event

    def _result(self, line: Json) -> Iterator[Event]:
        if self._replies or self._forked:
            yield _total(line)
        yield from self.held()
        window_closed = line.get("subtype") == "error_max_turns"
        if not window_closed and (line.get("is_error") or line.get("subtype") != "success"):
            yield failure_of(line, self._error)
        elif not (self._turns or self._forked):
            yield Failed("unrecognised", f"Claude Code answered without the model: {line.get('result', '')}")
        elif not all(call.given for call in self._calls.values()):
            yield Failed("unrecognised", "The trace holds a tool call with no result.")
        elif not window_closed and line.get("stop_reason") in (*CUT_OFF, "refusal"):
            reason = line["stop_reason"]
            yield Failed("refusal" if reason == "refusal" else "unrecognised", f"The reply stopped early: {reason}.")
        else:
            if not self._turns:  # A forked skill that was invoked by name gives its answer only here.
                yield from map(Answering, [*line.get("modelUsage", ())][:1])
                yield Said(line.get("result", ""))
            if not (self._turns and self._turns[-1].ended):
                yield TurnEnded()
            yield Finished()


def _is_write(step: Load | Action) -> bool:
    return isinstance(step, Action) and step.kind == "write"


def _is_refusal(meta: Json) -> bool:
    return bool((meta.get("permission_decision") or {}).get("decision") == "reject" or meta.get("refused_by"))


def _length(block: Json) -> int:
    return len(block.get("text") or block.get("thinking") or json.dumps(block.get("input", "")))


def _text(result: Json) -> str:
    content = result.get("content", "")
    return content if isinstance(content, str) else "\n".join(block.get("text", "") for block in content)


def _total(result: Json) -> Used:
    """The session's whole usage. It is read from `modelUsage`, since `usage` leaves out subagents."""
    models, main = list(result.get("modelUsage", {}).values()), result.get("usage") or {}
    counts = [{key: model.get(name) or 0 for key, name in _USAGE_NAMES.items()} for model in models]
    used = used_by([ReplyUsage(dict(each), final=True) for each in counts or [main]])
    for_an_hour = sum(model.get("cacheCreationEphemeral1hInputTokens") or 0 for model in models)
    # Claude Code prices a model that it does not know as some other one.
    guessed = any(model.get("costBasis") == "unknown" for model in models)
    return replace(
        used,
        hour_cache_writes=for_an_hour or used_by([ReplyUsage(dict(main))]).hour_cache_writes,
        usd=None if guessed else result.get("total_cost_usd") or None,
    )
