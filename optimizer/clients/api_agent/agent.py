"""The agent's loop. The model gets the user's real task, and is never asked which skill fits."""

import contextlib
import time
from collections.abc import Generator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from optimizer.base.errors import InputError
from optimizer.base.text import clip
from optimizer.clients.api_agent import prompts, tools
from optimizer.clients.api_agent.wire import (
    POLL_SECONDS,
    ApiMessage,
    ModelRequest,
    Piece,
    Reply,
    Started,
    Wire,
    until_expired,
)
from optimizer.clients.events import LONGEST_PAUSE, Answering, Event, Failed, Finished, Load, Said, TurnEnded, Used
from optimizer.clients.protocol import ClientInfo, Spawn, Task
from optimizer.clients.settings import number, refuse_unknown, settings_hash
from optimizer.clients.tokens import CUT_OFF, ReplyUsage, used_by
from optimizer.clients.tool_calls import path_in_unfinished

RETRY_PAUSES = (0.5, 2, 6)
"""The seconds before each retry of one request in real work, where starting again would waste the earlier turns."""

_NOTE = (
    "These are the API's answers in a small agent with file tools, not an agent product's behaviour. Of a project's "
    "instructions it reads only the top CLAUDE.md and AGENTS.md."
)

_MOST_CUT_OFF = 3
_QUOTED_CHARS = 160
_HEALTHY_STOPS = ("end_turn", "tool_use", "stop_sequence")


def check_options(client: str, options: Mapping[str, str], own: Sequence[str] = ()) -> None:
    """Refuse an option that is neither the agent's nor one of the client's `own`, and a price that stands alone."""
    refuse_unknown(client, options, ("input_price", "output_price", "max_tokens", *own))
    prices = {key for key in options if key.endswith("_price")}
    if prices and not prices >= {"input_price", "output_price"}:
        raise InputError("A cost needs both input_price and output_price.", "Give both, in USD a million tokens.")


class ApiAgent:
    def __init__(self, name: str, wire: Wire, options: Mapping[str, str]) -> None:
        self.info = ClientInfo(
            name=name,
            model=wire.model,
            version=wire.sdk_version,
            evidence="api",
            options=dict(options),
            settings_hash=settings_hash({"base_url": wire.own_server}, ["base_url"]),
            notes=(_NOTE,),
        )
        self.login_hint = wire.login_hint
        self.own_server = bool(wire.own_server)
        self._wire = wire
        self._input_price = number(options, "input_price")
        self._output_price = number(options, "output_price")

    def skills_folder(self, folder: Path, scratch: Path) -> Path:
        return folder / ".claude" / "skills"

    def instruction_files(self, folder: Path) -> Sequence[str]:
        return prompts.instruction_files(folder)

    def events(self, task: Task, spawn: Spawn) -> Generator[Event, None, None]:
        if task.invoke:
            yield Load(task.invoke, "activation_event")
        conversation, cut_off_turns, has_called = prompts.opening(task), 0, False
        usages: list[ReplyUsage] = []
        for turn in range(1, task.max_turns + 1):
            reply = yield from self._ask(task, conversation, usages)
            if isinstance(reply, Failed):
                yield reply
                return
            if reply.text:
                yield Said(reply.text)
            cut_off = reply.stop_reason in CUT_OFF
            cut_off_turns += cut_off
            has_called = has_called or bool(reply.calls)
            may_go_on = turn < task.max_turns and cut_off_turns < _MOST_CUT_OFF and task.kind != "complete"
            if reply.stop_reason not in _HEALTHY_STOPS and not (cut_off and may_go_on):
                yield _stopped_early(reply.stop_reason)
                return
            if not (cut_off or reply.calls) and (failure := _cannot_call(task, reply, has_called)):
                yield failure
                return
            answers = yield from self._answer(task, reply)
            yield TurnEnded(cut_off)
            if not (answers or cut_off):
                break
            following = [reply.turn, *answers] if reply.turn else answers
            conversation = replace(conversation, messages=[*conversation.messages, *following])
        yield Finished()

    def _answer(self, task: Task, reply: Reply) -> Generator[Event, None, list[ApiMessage]]:
        """Run a reply's calls, and return the messages that answer it. There are none after the model's last word."""
        results = []
        for call in reply.calls if task.kind != "complete" else ():
            done = tools.call(task, call.tool, call.arguments)
            results.append((call, done))
            yield done.event
        return self._wire.answers(results, prompts.GO_ON if reply.stop_reason == "max_tokens" else "")

    def _ask(
        self, task: Task, conversation: ModelRequest, usages: list[ReplyUsage]
    ) -> Generator[Event, None, Reply | Failed]:
        """One turn. Its usage is added to `usages`, also that of an attempt which broke off."""
        pauses = iter(RETRY_PAUSES if task.kind == "run" else ())
        while True:
            end = yield from self._stream(task, conversation, usages)
            if isinstance(end, Reply):
                return end
            pause = next(pauses, None) if end.kind in ("rate_limit", "server") else None
            if pause is None or (end.retry_after or 0) > LONGEST_PAUSE:
                return end
            until = time.monotonic() + (pause if end.retry_after is None else end.retry_after)
            while time.monotonic() < until and not task.expired():
                time.sleep(POLL_SECONDS)

    def _stream(
        self, task: Task, conversation: ModelRequest, usages: list[ReplyUsage]
    ) -> Generator[Event, None, Reply | Failed]:
        """Give the usage as the reply grows, which is also the sign of life, and a write as soon as it begins."""
        usage, calls, arguments = ReplyUsage(), list[str](), ""
        with contextlib.closing(until_expired(self._wire.send(conversation, task.timeout), task.expired)) as arrivals:
            while isinstance(item := next(arrivals), Started | Piece):
                if isinstance(item, Started):
                    usages.append(usage)
                    usage.update(item.counts)
                    yield Answering(item.model)
                else:
                    calls += [item.new_call] if item.new_call else []
                    usage.chars += len(item.text)
                    arguments += item.text if len(calls) == 1 else ""
                yield self._used(usages)
                # Only the first call can be taken ahead of the rest, since an earlier one may be a load.
                is_writing = task.ends_at_write and len(calls) == 1 and calls[0] in tools.KINDS.write
                if is_writing and (path := path_in_unfinished(arguments)):
                    yield tools.KINDS.action(calls[0], {"file_path": path})
        if isinstance(item, Reply):
            usage.update(item.counts, final=item.counts is not None)
            yield self._used(usages)
        return item

    def _used(self, usages: list[ReplyUsage]) -> Used:
        used = used_by(usages)
        if self._input_price is None or self._output_price is None:
            return used
        cost = self._wire.input_cost(used, self._input_price) + used.output_tokens * self._output_price
        return replace(used, usd=cost / 1e6)


def _cannot_call(task: Task, reply: Reply, has_called: bool) -> Failed | None:
    """The failure of a reply with no call that shows that calls do not work here, and must not count as a miss."""
    said = f'It said: "{clip(reply.text, _QUOTED_CHARS)}"' if reply.text.strip() else "It said nothing."
    if reply.stop_reason == "tool_use":
        return Failed("no_tools", f"The server said that the model called a tool, and sent no call. {said}")
    if task.kind == "trigger" and tools.is_call_as_text(reply.text):
        return Failed("no_tools", f"The model wrote a tool call as text, and the server did not read it. {said}")
    if task.control and not has_called:
        return Failed("no_tools", f"Asked to load a skill by name, the model called no tool. {said}")
    return None


def _stopped_early(reason: str) -> Failed:
    if reason == "refusal":
        return Failed("refusal", "The model declined to answer.")
    if reason == "max_tokens":
        cure = "Raise the client option max_tokens, or a local server's context size."
        return Failed("rejected", f"The model's reply was cut off. {cure}")
    return Failed("unrecognised", f"The model's reply stopped early: {reason}.")
