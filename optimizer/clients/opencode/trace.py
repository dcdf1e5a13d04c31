"""Turns the output of `opencode run --format json` into events."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta

from optimizer.clients.events import Event, Failed, FailureKind, Finished, Said, TurnEnded, Used
from optimizer.clients.protocol import Process, Task
from optimizer.clients.settings import value_at
from optimizer.clients.traces import CallEnd, Json, LoadingTools, ToolCall, ended_early, failure_kind, json_lines

TOOLS = LoadingTools(skill="skill", read="read", shell="bash")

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
}
_LOGGED = re.compile(r'level=ERROR .*?error="(?P<name>\w+Error): (?P<message>(?:[^"\\]|\\[^n])*)')
_STREAM_ERROR = re.compile(
    r'timestamp=(?P<at>\d{4}-\d\d-\d\dT[\d:.]+Z) [^\n]*?message="stream error" [^\n]*?error="(?P<message>[^"\n]*)'
)
_RATE_LIMITED = re.compile(r"rate.?limit|too many requests|quota|overloaded|429", re.IGNORECASE)
_BACK_OFF = timedelta(seconds=2)


def read_trace(process: Process, task: Task) -> Iterator[Event]:
    """The events of a session. Read no further than the first `Finished` or `Failed`."""
    used, turns, ended_by, in_turn = Used(), 0, None, False
    # A session is stopped at a load, so a turn's events wait the moment that it takes for its usage to follow.
    held: list[Event] = []
    failure = None
    for line in json_lines(process.lines()):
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
                held += TOOLS.events_of(_call(line["part"]), task)
            case "step_finish":
                used, turns, ended_by = _plus(used, line["part"]), turns + 1, line["part"]["reason"]
                yield from (used, *held, *_after_turn(ended_by, last=turns >= task.max_turns))
                held, in_turn = [], False
            case "error":
                failure = _failure(line["error"], process)
                break
    yield from held
    yield failure or (Finished() if ended_by == "stop" and not in_turn and process.wait() == 0 else _logged(process))


def is_retrying(log: str) -> bool:
    """Whether a request has failed again after a wait. OpenCode would go on for a minute, and say nothing."""
    times = [datetime.fromisoformat(found["at"]) for found in _STREAM_ERROR.finditer(log)]
    return len(times) > 1 and times[-1] - times[-2] >= _BACK_OFF


def _after_turn(reason: str, *, last: bool) -> Iterator[Event]:
    if reason not in _HEALTHY_ENDS:
        yield Failed("server", f"The model's reply ended with {reason!r}.")
    yield TurnEnded()
    if last:
        yield Finished()


def _call(part: Json) -> ToolCall:
    state = part["state"]
    unfinished: CallEnd = "refused" if _REFUSED.search(state.get("error", "")) else "failed"
    end = "done" if state["status"] == "completed" else unfinished
    return ToolCall(part["tool"], state.get("input") or {}, end, state.get("output", ""))


def _plus(used: Used, step: Json) -> Used:
    tokens, cache = step["tokens"], step["tokens"]["cache"]
    return Used(
        used.input_tokens + tokens["input"] + cache["read"] + cache["write"],
        used.output_tokens + tokens["output"] + tokens["reasoning"],
        used.cached_tokens + cache["read"],
        # A model whose price OpenCode does not know costs 0 there.
        (used.usd or 0) + step.get("cost", 0) or None,
    )


def _failure(error: Json, process: Process) -> Failed:
    name, details = error["name"], error.get("data", {})
    if "ref" in details:
        return _logged(process)
    kind = _ERRORS.get(name) or failure_kind(details.get("statusCode"))
    retry_after = None
    with contextlib.suppress(TypeError, ValueError):
        retry_after = float(value_at(details, "responseHeaders.retry-after"))
    return Failed(kind, details.get("message", name), retry_after)


def _logged(process: Process) -> Failed:
    """A failure whose cause is only in the log."""
    failure = ended_early(process)
    for found in _LOGGED.finditer(process.stderr):
        if found["name"] in _ERRORS:
            return Failed(_ERRORS[found["name"]], found["message"])
    if not is_retrying(process.stderr):
        return failure
    *_, message = (found["message"] for found in _STREAM_ERROR.finditer(process.stderr))
    return Failed("rate_limit" if _RATE_LIMITED.search(message) else "server", message)
