"""Runs a small agent on the Messages API. The model gets the user's real task, and is never asked which skill fits."""

import contextlib
import time
from collections.abc import Generator, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import anthropic
from anthropic.types import Message, Model

from optimizer.base.errors import InputError
from optimizer.clients.anthropic import requests, tools
from optimizer.clients.anthropic.streaming import BrokenStream, stream_reply
from optimizer.clients.events import LONGEST_PAUSE, Answering, Event, Failed, Finished, Load, Said, TurnEnded, Used
from optimizer.clients.protocol import ClientInfo, Spawn, Task
from optimizer.clients.settings import number, refuse_unknown, settings_hash
from optimizer.clients.traces import failure_kind, path_in_unfinished, retry_after
from optimizer.clients.usage import CUT_OFF, ReplyUsage, input_weight, used_by

RETRY_PAUSES = (0.5, 2, 6)
"""The seconds before each retry of one request in real work, where starting again would waste the earlier turns."""

_NOTE = (
    "These are the API's answers in a small agent with file tools, not an agent product's behaviour. Of a project's "
    "instructions it reads only the top CLAUDE.md and AGENTS.md."
)
_GO_ON = "Your reply was cut off at its limit of tokens. Go on from there, in smaller steps."
_HOSTED = "api.anthropic.com"
_MAX_TOKENS = 16_000
_MOST_CUT_OFF = 3
_POLL_SECONDS = 0.1
_PIECES = ("text", "thinking", "partial_json")
_HEALTHY_STOPS = ("end_turn", "tool_use", "stop_sequence")


def create(model: str | None, options: Mapping[str, str]) -> "AnthropicApi":
    refuse_unknown("anthropic", options, ("input_price", "output_price", "max_tokens"))
    if ("input_price" in options) != ("output_price" in options):
        raise InputError("A cost needs both input_price and output_price.", "Give both, in USD a million tokens.")
    try:
        api = anthropic.Anthropic(max_retries=0)
    except (anthropic.AnthropicError, ValueError, ImportError) as error:
        raise InputError(
            f"The Anthropic SDK cannot start: {error}", "Check the ANTHROPIC_ and proxy variables."
        ) from error
    service = {} if api.base_url.host == _HOSTED else {"base_url": str(api.base_url)}
    info = ClientInfo(
        name="anthropic",
        model=model or _newest_sonnet(),
        version=anthropic.__version__,
        evidence="api",
        options=dict(options),
        settings_hash=settings_hash(service, ["base_url"]),
        notes=(_NOTE,),
    )
    return AnthropicApi(api, info)


class AnthropicApi:
    login_hint = "Set ANTHROPIC_API_KEY to a valid key."

    def __init__(self, api: anthropic.Anthropic, info: ClientInfo) -> None:
        self.info = info
        self._max_tokens = int(number(info.options, "max_tokens") or _MAX_TOKENS)
        self._input_price = number(info.options, "input_price")
        self._output_price = number(info.options, "output_price")
        self._api = api

    def skills_folder(self, folder: Path, scratch: Path) -> Path:
        return folder / ".claude" / "skills"

    def events(self, task: Task, spawn: Spawn) -> Generator[Event, None, None]:
        if not (self._api.api_key or self._api.auth_token or self._api.credentials):
            yield Failed("auth", "No Anthropic API key is set.")
            return
        if task.invoke:
            yield Load(task.invoke, "activation_event")
        yield from self._converse(task)

    def _converse(self, task: Task) -> Iterator[Event]:
        messages, cut_off_turns = requests.opening(task), 0
        request = {"model": self.info.model, "max_tokens": self._max_tokens, "timeout": task.timeout}
        request |= requests.system_and_tools(task)
        usages: list[ReplyUsage] = []
        for turn in range(1, task.max_turns + 1):
            reply = yield from self._ask(task, request | {"messages": requests.with_cache_mark(messages)}, usages)
            if isinstance(reply, Failed):
                yield reply
                return
            if text := "".join(block.text for block in reply.content if block.type == "text"):
                yield Said(text)
            cut_off = reply.stop_reason in CUT_OFF
            cut_off_turns += cut_off
            may_go_on = turn < task.max_turns and cut_off_turns < _MOST_CUT_OFF and task.kind != "complete"
            if reply.stop_reason not in _HEALTHY_STOPS and not (cut_off and may_go_on):
                yield _stopped_early(reply.stop_reason)
                return
            following = yield from _follow_up(task, reply)
            yield TurnEnded(cut_off)
            if not (following or cut_off):
                break
            messages += following
        yield Finished()

    def _ask(
        self, task: Task, request: Mapping[str, Any], usages: list[ReplyUsage]
    ) -> Generator[Event, None, Message | Failed]:
        """One turn. Its usage is added to `usages`, also that of an attempt which broke off."""
        pauses = iter(RETRY_PAUSES if task.kind == "run" else ())
        while True:
            try:
                return (yield from self._stream(task, request, usages))
            except (TimeoutError, BrokenStream, anthropic.AnthropicError) as error:
                failure = _failure(error)
            pause = next(pauses, None) if failure.kind in ("rate_limit", "server") else None
            if pause is None or (failure.retry_after or 0) > LONGEST_PAUSE:
                return failure
            until = time.monotonic() + (pause if failure.retry_after is None else failure.retry_after)
            while time.monotonic() < until and not task.expired():
                time.sleep(_POLL_SECONDS)

    def _stream(
        self, task: Task, request: Mapping[str, Any], usages: list[ReplyUsage]
    ) -> Generator[Event, None, Message]:
        """Give the usage as the reply grows, which is also the sign of life, and a write as soon as it begins."""
        usage, calls, arguments = ReplyUsage(), list[str](), ""
        with contextlib.closing(stream_reply(self._api, request, task.expired)) as stream:
            for event in stream:
                if isinstance(event, Message) and event.stop_reason:
                    usage.update(event.usage.model_dump(), final=True)
                    yield self._used(usages)
                    return event
                if event.type == "message_start":
                    usages.append(usage)
                    usage.update(event.message.usage.model_dump())
                    yield Answering(event.message.model)
                elif event.type == "content_block_start" and event.content_block.type == "tool_use":
                    calls.append(event.content_block.name)
                elif event.type == "content_block_delta":
                    piece = next(filter(None, (getattr(event.delta, name, "") for name in _PIECES)), "")
                    usage.chars += len(piece)
                    arguments += piece if len(calls) == 1 else ""
                else:
                    continue
                yield self._used(usages)
                # Only the first call can be taken ahead of the rest, since an earlier one may be a load.
                is_writing = task.ends_at_write and len(calls) == 1 and calls[0] in tools.KINDS.write
                if is_writing and (path := path_in_unfinished(arguments)):
                    yield tools.KINDS.action(calls[0], {"file_path": path})
        raise BrokenStream("The reply has no end.")

    def _used(self, usages: list[ReplyUsage]) -> Used:
        used = used_by(usages)
        if self._input_price is None or self._output_price is None:
            return used
        cost = input_weight(used, self.info.model) * self._input_price + used.output_tokens * self._output_price
        return replace(used, usd=cost / 1e6)


def _follow_up(task: Task, reply: Message) -> Generator[Event, None, list[requests.Turn]]:
    """Run a reply's calls, and return the messages that go on from it. There are none after an answer."""
    blocks = list(reply.content)
    at_limit = reply.stop_reason == "max_tokens"
    if at_limit and blocks and blocks[-1].type != "text":
        blocks.pop()  # Half a call or half a thought cannot be sent back.
    answers: list[dict[str, Any]] = []
    for block in blocks:
        if block.type == "tool_use" and task.kind != "complete":
            done = tools.call(task, block.name, block.input)
            answers.append(
                {"type": "tool_result", "tool_use_id": block.id, "content": done.text, "is_error": done.failed}
            )
            yield done.event
    answers += [{"type": "text", "text": _GO_ON}] * at_limit
    if not answers and reply.stop_reason != "pause_turn":
        return []
    return [
        {"role": role, "content": content} for role, content in (("assistant", blocks), ("user", answers)) if content
    ]


def _stopped_early(reason: str | None) -> Failed:
    if reason == "refusal":
        return Failed("refusal", "The model declined to answer.")
    if reason == "max_tokens":
        return Failed("rejected", "The model's reply was cut off. Raise the client option max_tokens.")
    return Failed("unrecognised", f"The model's reply stopped early: {reason}.")


def _failure(error: Exception) -> Failed:
    if isinstance(error, TimeoutError | anthropic.APITimeoutError):
        return Failed("timeout", "The service did not answer in time.")
    if isinstance(error, anthropic.APIStatusError):
        wait = retry_after(error.response.headers.get("retry-after"))
        return Failed(failure_kind(error.status_code), error.message, wait)
    if isinstance(error, anthropic.APIError | BrokenStream):
        return Failed("server", f"{error} {error.__cause__ or ''}".strip())
    return Failed("auth", str(error))  # What is left comes from finding credentials.


def _newest_sonnet() -> str:
    """The SDK lists its models newest first."""
    return str(next(name for name in get_args(get_args(Model)[0]) if "sonnet" in name))
