"""The `anthropic` client: Anthropic's Messages API, for the small agent in `api_agent`."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import Any, get_args

import anthropic
from anthropic.types import Message, Model

from optimizer.base.errors import InputError
from optimizer.clients.api_agent.agent import ApiAgent, check_options
from optimizer.clients.api_agent.tools import ToolResult
from optimizer.clients.api_agent.wire import TIMED_OUT, ApiMessage, Arrival, Call, ModelRequest, Piece, Reply, Started
from optimizer.clients.events import Failed, Used
from optimizer.clients.settings import number
from optimizer.clients.tokens import input_weight
from optimizer.clients.traces import failure_kind, retry_after

_MAX_TOKENS = 16_000
_CACHED = {"cache_control": {"type": "ephemeral"}}
_PIECES = ("text", "thinking", "partial_json")
_HOSTED = "api.anthropic.com"


def create(model: str | None, options: Mapping[str, str]) -> ApiAgent:
    check_options("anthropic", options)
    try:
        api = anthropic.Anthropic(max_retries=0)
    except (anthropic.AnthropicError, ValueError, ImportError) as error:
        raise InputError(
            f"The Anthropic SDK cannot start: {error}", "Check the ANTHROPIC_ and proxy variables."
        ) from error
    return ApiAgent("anthropic", Messages(api, model or _newest_sonnet(), options), options)


def _newest_sonnet() -> str:
    """The SDK lists its models newest first."""
    return str(next(name for name in get_args(get_args(Model)[0]) if "sonnet" in name))


class Messages:
    login_hint = "Set ANTHROPIC_API_KEY to a valid key."
    sdk_version = anthropic.__version__

    def __init__(self, api: anthropic.Anthropic, model: str, options: Mapping[str, str]) -> None:
        self._api = api
        self.own_server = "" if api.base_url.host == _HOSTED else str(api.base_url)
        self.model = model
        self._max_tokens = int(number(options, "max_tokens") or _MAX_TOKENS)

    def send(self, conversation: ModelRequest, timeout: float) -> Generator[Arrival, None, None]:
        if not (self._api.api_key or self._api.auth_token or self._api.credentials):
            yield Failed("auth", "No Anthropic API key is set.")
            return
        try:
            with self._api.messages.stream(**self._request(conversation), timeout=timeout) as stream:
                for event in stream:
                    yield from _arrivals(event)
                message = stream.get_final_message()
        except AssertionError:  # This is how the SDK says that no message came.
            yield Failed("unrecognised", "The answer is no message.")
        except anthropic.AnthropicError as error:
            yield _failure(error)
        else:
            if message.stop_reason:
                yield _reply(message, message.stop_reason)

    def answers(self, results: Sequence[tuple[Call, ToolResult]], remark: str) -> list[ApiMessage]:
        blocks = [
            {"type": "tool_result", "tool_use_id": call.id, "content": done.text, "is_error": done.failed}
            for call, done in results
        ]
        blocks += [{"type": "text", "text": remark}] if remark else []
        return [{"role": "user", "content": blocks}] if blocks else []

    def input_cost(self, used: Used, price: float) -> float:
        return input_weight(used, self.model) * price

    def _request(self, conversation: ModelRequest) -> dict[str, Any]:
        given = {"system": [_cached(text) for text in conversation.system], "tools": conversation.tools}
        return {
            "model": self.model,
            "max_tokens": self._max_tokens,
            "messages": _with_cache_mark(conversation.messages),
            **{key: value for key, value in given.items() if value},
        }


def _with_cache_mark(messages: Sequence[ApiMessage]) -> list[ApiMessage]:
    """Ask for a conversation to be cached up to its end. A lone query is too short to gain by it."""
    *earlier, last = messages
    if not earlier or last["role"] != "user":
        return list(messages)
    content = last["content"]
    blocks = [_cached(content)] if isinstance(content, str) else [*content[:-1], content[-1] | _CACHED]
    return [*earlier, last | {"content": blocks}]


def _cached(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text, **_CACHED}


def _arrivals(event: Any) -> Iterator[Started | Piece]:
    if event.type == "message_start":
        yield Started(event.message.model, event.message.usage.model_dump())
    elif event.type == "content_block_start" and event.content_block.type == "tool_use":
        yield Piece(new_call=event.content_block.name)
    elif event.type == "content_block_delta":
        yield Piece(next(filter(None, (getattr(event.delta, name, "") for name in _PIECES)), ""))


def _reply(message: Message, stop_reason: str) -> Reply:
    blocks = list(message.content)
    if stop_reason == "max_tokens" and blocks and blocks[-1].type != "text":
        blocks.pop()  # Half a call or half a thought cannot be sent back.
    return Reply(
        text="".join(block.text for block in blocks if block.type == "text"),
        calls=[Call(block.id, block.name, block.input) for block in blocks if block.type == "tool_use"],
        stop_reason=stop_reason,
        counts=message.usage.model_dump(),
        turn={"role": "assistant", "content": blocks} if blocks else None,
    )


def _failure(error: anthropic.AnthropicError) -> Failed:
    if isinstance(error, anthropic.APITimeoutError):
        return TIMED_OUT
    if isinstance(error, anthropic.APIStatusError):
        wait = retry_after(error.response.headers.get("retry-after"))
        kind = "too_long" if "prompt is too long" in error.message else failure_kind(error.status_code)
        return Failed(kind, error.message, wait)
    if isinstance(error, anthropic.APIError):
        return Failed("server", f"{error} {error.__cause__ or ''}".strip())
    return Failed("auth", str(error))  # What is left comes from finding credentials.
