"""Turns the output of `opencode run --format json` into events."""

import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta

from optimizer.clients.events import Action, Event, Failed, FailureKind, Finished, Said, TurnEnded, Used
from optimizer.clients.protocol import Process, Task
from optimizer.clients.settings import value_at
from optimizer.clients.tool_calls import CallEnd, LoadingTools, ToolCall, ToolKinds, loading_from
from optimizer.clients.traces import Json, ended_early, failure_kind, json_lines, retry_after

_KINDS = ToolKinds(
    write=("write", "edit", "apply_patch"),
    delegate=("task",),
    prepare=("todowrite", "plan_enter", "plan_exit"),
    shell=("bash",),
)
TOOLS = LoadingTools(skill="skill", read="read", shell="bash", kinds=_KINDS)

# A skill that OpenCode found, but whose files it could not list for want of ripgrep, was chosen all the same.
_REFUSED = re.compile(r"rejected permission|specified a rule|ripgrep")
_HEALTHY_ENDS = ("stop", "tool-calls")
_ERRORS: Mapping[str, FailureKind] = {
    "ProviderAuthError": "auth",
    "ProviderNoProvidersError": "auth",
    # OpenCode has no models of a provider that the user has not logged in to.
    "ProviderModelNotFoundError": "auth",
    "ProviderInitError": "rejected",
    "ConfigInvalidError": "rejected",
    "ContextOverflowError": "rejected",
    "ContentFilterError": "refusal",
}
_LOGGED = re.compile(r'level=ERROR .*?error="(?P<name>\w+Error): (?P<message>(?:[^"\\]|\\[^n])*)')
_STREAM_ERROR = re.compile(
    r'timestamp=(?P<at>\d{4}-\d\d-\d\dT[\d:.]+Z) [^\n]*?message="stream error" [^\n]*?error="(?P<message>[^"\n]*)'
)
_RATE_LIMITED = re.compile(r"rate.?limit|too many requests|quota|overloaded|429", re.IGNORECASE)
_BACK_OFF = timedelta(seconds=2)
_LONG_WAIT = timedelta(seconds=60)


class RetryWatch:
    """Tells from its log when OpenCode keeps trying a request again, which it does without a word in its output."""

    def __init__(self) -> None:
        self.last_output = datetime.min.replace(tzinfo=UTC)

    def is_stuck(self, log: str) -> bool:
        """Whether a request has failed again after a wait, or the client is sitting out a long `Retry-After`."""
        unanswered = [(at, message) for at, message in _failed_requests(log) if at > self.last_output]
        if not unanswered:
            return False
        at, message = unanswered[-1]
        again = len(unanswered) > 1 and at - unanswered[-2][0] >= _BACK_OFF
        return again or (bool(_RATE_LIMITED.search(message)) and datetime.now(UTC) - at >= _LONG_WAIT)


def read_trace(process: Process, task: Task, watch: RetryWatch) -> Iterator[Event]:
    """The events of a session. Read no further than the first `Finished` or `Failed`."""
    used, turns, ended_by, in_turn = Used(), 0, None, False
    # A session is stopped at a load, so a turn's events wait the moment that it takes for its usage to follow.
    held: list[Event] = []
    failure = None
    for line in json_lines(process.lines()):
        watch.last_output = datetime.fromtimestamp(line.get("timestamp", 0) / 1000, UTC)
        match line.get("type"):
            case "step_start" if in_turn and task.kind != "run":
                # The client would try again for a minute. Only real work is worth that wait.
                failure = Failed("server", "The model's reply broke off.")
                break
            case "step_start":
                in_turn = True
            case "text":
                held.append(Said(line["part"]["text"]))
            case "tool_use":
                held += TOOLS.events_of(_call(line["part"], task), task)
            case "step_finish":
                used, turns, ended_by = _plus(used, line["part"]), turns + 1, line["part"]["reason"]
                # Calls end in any order, and a write ends a trial, so the turn's loads go before it.
                held.sort(key=lambda event: isinstance(event, Action) and event.kind == "write")
                goes_on = any(not isinstance(event, Said) for event in held)
                yield from (used, *held, *_after_turn(ended_by, goes_on=goes_on, last=turns >= task.max_turns))
                held, in_turn = [], False
            case "error":
                failure = _failure(line["error"], process)
                break
    yield from held
    yield failure or (
        Finished() if ended_by == "stop" and not in_turn and process.wait() == 0 else logged_failure(process)
    )


def _after_turn(reason: str, *, goes_on: bool, last: bool) -> Iterator[Event]:
    """OpenCode `goes_on` after a reply that was cut off only where that reply called a tool."""
    cut_off = reason == "length" and goes_on
    if reason not in _HEALTHY_ENDS and not cut_off:
        yield Failed("refusal" if reason == "content-filter" else "server", f"The model's reply ended with {reason!r}.")
    yield TurnEnded(cut_off)
    if last:
        yield Finished()


def _call(part: Json, task: Task) -> ToolCall:
    state = part["state"]
    unfinished: CallEnd = "refused" if _REFUSED.search(state.get("error", "")) else "failed"
    end = "done" if state["status"] == "completed" else unfinished
    call = ToolCall(part["tool"], state.get("input") or {}, end, state.get("output", ""))
    folder = value_at(state, "metadata.dir")
    return loading_from(folder, call, task) if call.tool == TOOLS.skill and folder else call


def _plus(used: Used, step: Json) -> Used:
    tokens, cache = step["tokens"], step["tokens"]["cache"]
    return Used(
        used.input_tokens + tokens["input"] + cache["read"] + cache["write"],
        used.output_tokens + tokens["output"] + tokens["reasoning"],
        used.cached_tokens + cache["read"],
        # A model whose price OpenCode does not know costs 0 there.
        (used.usd or 0) + step.get("cost", 0) or None,
        cache_writes=used.cache_writes + cache["write"],
    )


def _failure(error: Json, process: Process) -> Failed:
    name, details = error["name"], error.get("data", {})
    if "ref" in details:
        return logged_failure(process)
    kind = _ERRORS.get(name) or failure_kind(details.get("statusCode"))
    return Failed(kind, details.get("message", name), retry_after(value_at(details, "responseHeaders.retry-after")))


def logged_failure(process: Process) -> Failed:
    """A failure whose cause is only in the log."""
    failure = ended_early(process)
    for found in _LOGGED.finditer(process.stderr):
        if found["name"] in _ERRORS:
            return Failed(_ERRORS[found["name"]], found["message"])
    if not RetryWatch().is_stuck(process.stderr):
        return failure
    *earlier, (at, message) = _failed_requests(process.stderr)
    if not _RATE_LIMITED.search(message):
        return Failed("server", message)
    # The log has no headers, but OpenCode waits as long as `Retry-After` says before it tries again.
    return Failed("rate_limit", message, (at - earlier[-1][0]).seconds if earlier else None)


def _failed_requests(log: str) -> list[tuple[datetime, str]]:
    return [(datetime.fromisoformat(found["at"]), found["message"]) for found in _STREAM_ERROR.finditer(log)]
