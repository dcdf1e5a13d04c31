"""Runs a small agent on the Messages API. The model gets the user's real task, and is never asked which skill fits."""

import contextlib
import threading
import time
from collections.abc import Generator, Iterator, Mapping
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any, get_args

import anthropic
from anthropic.types import Message, Model, Usage

from optimizer.base.errors import InputError
from optimizer.clients.anthropic import tools
from optimizer.clients.claude_code import LISTING_HEADING
from optimizer.clients.events import Answering, Event, Failed, Finished, Load, Said, TurnEnded, Used
from optimizer.clients.protocol import ClientInfo, Spawn, Task
from optimizer.clients.settings import number, refuse_unknown, settings_hash
from optimizer.clients.traces import failure_kind

_SYSTEM = (
    "You are an assistant working in the user's project folder. Carry out their request, using your tools where they "
    "help. Nobody can answer questions, so make reasonable assumptions."
)
_NOTE = "These are the API's answers in a small agent with file tools, not an agent product's behaviour."
_CACHED = {"cache_control": {"type": "ephemeral"}}
_HOSTED = "api.anthropic.com"
_MAX_TOKENS = 16_000
_POLL_SECONDS = 0.1
_HEALTHY_STOPS = ("end_turn", "tool_use", "stop_sequence")
# Anthropic's usual multiples of the input price, for the five-minute cache.
_CACHE_WRITE, _CACHE_READ = 1.25, 0.1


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
        try:
            yield from self._converse(task)
        except (TimeoutError, anthropic.APITimeoutError):
            yield Failed("timeout", f"No answer within {task.timeout:g} s.")
        except anthropic.APIStatusError as error:
            yield Failed(failure_kind(error.status_code), error.message, _retry_after(error.response.headers))
        except anthropic.APIError as error:
            yield Failed("server", f"{error.message} {error.__cause__ or ''}".strip())
        except anthropic.AnthropicError as error:  # What is left comes from finding credentials.
            yield Failed("auth", str(error))

    def _converse(self, task: Task) -> Iterator[Event]:
        deadline = time.monotonic() + task.timeout
        prompt = task.prompt
        if task.invoke:
            prompt = f"Follow this skill.\n\n{tools.skill_text(task, task.invoke)}\n\nThe task:\n\n{prompt}"
            yield Load(task.invoke, "activation_event")
        messages: list[dict[str, Any]] = [{"role": "user", "content": prompt}]
        usages: list[Usage] = []
        for _ in range(task.max_turns):
            reply = self._send(task, messages, deadline)
            usages.append(reply.usage)
            yield self._used(usages)
            yield Answering(reply.model)
            if text := "".join(block.text for block in reply.content if block.type == "text"):
                yield Said(text)
            if reply.stop_reason not in _HEALTHY_STOPS:
                yield Failed("unrecognised", f"The model's reply stopped early: {reply.stop_reason}.")
                return
            results = []
            for block in reply.content:
                if block.type == "tool_use" and task.kind != "complete":
                    done = tools.call(task, block.name, block.input)
                    results.append(
                        {"type": "tool_result", "tool_use_id": block.id, "content": done.text, "is_error": done.failed}
                    )
                    yield done.event
            yield TurnEnded()
            if not results:
                break
            messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
        yield Finished()

    def _send(self, task: Task, messages: list[dict[str, Any]], deadline: float) -> Message:
        """Send one request, in a thread that is abandoned at the deadline. The SDK's time-out covers only each read."""
        request = {
            "model": self.info.model,
            "max_tokens": self._max_tokens,
            "messages": messages,
            **_system_and_tools(task),
        }
        reply: Future[Message] = Future()

        def send() -> None:
            try:
                reply.set_result(self._api.messages.create(**request, timeout=deadline - time.monotonic()))
            except Exception as error:
                reply.set_exception(error)

        if time.monotonic() < deadline and not task.expired():
            threading.Thread(target=send, daemon=True).start()
        while not wait([reply], _POLL_SECONDS).done:
            if time.monotonic() > deadline or task.expired():
                raise TimeoutError
        return reply.result()

    def _used(self, usages: list[Usage]) -> Used:
        fresh = sum(usage.input_tokens for usage in usages)
        written = sum(usage.cache_creation_input_tokens or 0 for usage in usages)
        read = sum(usage.cache_read_input_tokens or 0 for usage in usages)
        output = sum(usage.output_tokens for usage in usages)
        usd = None
        if self._input_price is not None and self._output_price is not None:
            weighted = fresh + written * _CACHE_WRITE + read * _CACHE_READ
            usd = (weighted * self._input_price + output * self._output_price) / 1e6
        return Used(fresh + written + read, output, read, usd)


def _newest_sonnet() -> str:
    """The SDK lists its models newest first."""
    return str(next(name for name in get_args(get_args(Model)[0]) if "sonnet" in name))


def _system_and_tools(task: Task) -> dict[str, Any]:
    """The system prompt and tools. They name no trial folder, so all trials of a candidate share one cached prefix."""
    if task.kind == "complete":
        return {"system": [{"type": "text", "text": task.system, **_CACHED}]} if task.system else {}
    listing = "\n".join(f"- {skill.name}: {skill.description}" for skill in task.skills)
    system = f"{_SYSTEM}\n\n{LISTING_HEADING}\n\n{listing}" if listing else _SYSTEM
    setting = {"system": [{"type": "text", "text": system, **_CACHED}], "tools": tools.definitions(task)}
    return setting | (_CACHED if task.kind == "run" else {})


def _retry_after(headers: Mapping[str, str]) -> float | None:
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    return None
