"""The `openai` client: requests to a Chat Completions server, in the form that this one takes."""

import json
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import Any, cast

import openai
from openai.types.chat import ChatCompletionChunk

from optimizer.base.errors import InputError
from optimizer.clients.api_agent.agent import ApiAgent, check_options
from optimizer.clients.api_agent.tools import ToolResult
from optimizer.clients.api_agent.wire import ApiMessage, Arrival, Call, ModelRequest, Reply, Started
from optimizer.clients.events import Failed, Used
from optimizer.clients.openai.chunks import GrowingReply
from optimizer.clients.openai.failures import failure_of
from optimizer.clients.openai.server import CHECK_ADDRESS, Server
from optimizer.clients.settings import number
from optimizer.clients.tokens import CHARS_PER_TOKEN

_SMALLEST_CONTEXT = 1000
"""No server cuts a prompt to fewer tokens than this, so a lower count is no sign of a cut."""

Stream = openai.Stream[ChatCompletionChunk]


def create(model: str | None, options: Mapping[str, str]) -> ApiAgent:
    check_options("openai", options, own=("cached_price", "effort"))
    server = Server()
    if not model:
        raise InputError(
            "The openai client needs a model's name.", f"Give the model, as in openai:MODEL. {server.offer()}"
        )
    return ApiAgent("openai", ChatCompletions(server, model, options), options)


class ChatCompletions:
    login_hint = (
        "Set OPENAI_API_KEY to a valid key. For a server other than OpenAI's, set OPENAI_BASE_URL to its address; "
        "a local one usually needs no key."
    )
    sdk_version = openai.__version__

    def __init__(self, server: Server, model: str, options: Mapping[str, str]) -> None:
        self._server = server
        self.own_server = "" if server.is_hosted else server.address
        self.model = model
        self._cached_price = number(options, "cached_price")
        self._parameters: dict[str, Any] = {"stream_options": {"include_usage": True}}
        """The parameters that servers differ on, as this one is known to take them."""
        # There is no default limit, because vLLM refuses one that does not fit in its context beside the prompt.
        if limit := int(number(options, "max_tokens") or 0):
            self._parameters["max_tokens"] = limit
        if effort := options.get("effort"):
            self._parameters["reasoning_effort"] = effort

    def send(self, conversation: ModelRequest, timeout: float) -> Generator[Arrival, None, None]:
        if self._server.lacks_key:
            yield Failed("auth", "No OpenAI API key is set, and no other server is named.")
            return
        request = _request(conversation)
        try:
            with self._open(request, timeout) as stream:
                yield from self._read(stream, request)
        except openai.APIError as error:
            yield failure_of(error, self._server, self.model)

    def answers(self, results: Sequence[tuple[Call, ToolResult]], remark: str) -> list[ApiMessage]:
        turns = [{"role": "tool", "tool_call_id": call.id, "content": done.text} for call, done in results]
        return [*turns, {"role": "user", "content": remark}] if remark else turns

    def input_cost(self, used: Used, price: float) -> float:
        cached_price = price if self._cached_price is None else self._cached_price
        return (used.input_tokens - used.cached_tokens) * price + used.cached_tokens * cached_price

    def _open(self, request: Mapping[str, Any], timeout: float) -> Stream:
        """Start a reply. Where the server refuses a parameter that can be mended, ask again, and remember that."""
        parameters = self._parameters
        while True:
            try:
                stream = self._server.api.chat.completions.create(
                    model=self.model, stream=True, timeout=timeout, **request, **parameters
                )
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                if (mended := _mended(parameters, f"{error.body}")) == parameters:
                    raise
                parameters = mended
            else:
                self._parameters = parameters
                return cast("Stream", stream)

    def _read(self, stream: Stream, request: Mapping[str, Any]) -> Iterator[Arrival]:
        growing, started = GrowingReply(), False
        for chunk in stream:
            if not started:
                # The true counts come last, if at all, and a reply that is left early has to be priced too.
                estimate = len(json.dumps(request, ensure_ascii=False)) // CHARS_PER_TOKEN
                yield Started(chunk.model or self.model, {"input_tokens": estimate})
                started = True
            yield from growing.add(chunk.to_dict(warnings=False))
        if not started:
            yield Failed("unrecognised", f"{self._server.address} streamed no chat completion. {CHECK_ADDRESS}")
        elif reply := growing.whole():
            yield _cut_prompt(request["messages"], reply) or reply


def _request(conversation: ModelRequest) -> dict[str, Any]:
    """The system prompt is one plain text, which is all that many chat templates take."""
    system = [{"role": "system", "content": "\n\n".join(conversation.system)}] if conversation.system else []
    request: dict[str, Any] = {"messages": [*system, *conversation.messages]}
    for tool in conversation.tools:
        function = {"name": tool["name"], "description": tool["description"], "parameters": tool["input_schema"]}
        request.setdefault("tools", []).append({"type": "function", "function": function})
    return request


def _mended(parameters: Mapping[str, Any], complaint: str) -> dict[str, Any]:
    """Many servers know only `max_tokens`, which OpenAI's reasoning models refuse. A few refuse `stream_options`."""
    mended = dict(parameters)
    if "max_tokens" in mended and "max_completion_tokens" in complaint:
        mended["max_completion_tokens"] = mended.pop("max_tokens")
    if "stream_options" in complaint:
        mended.pop("stream_options", None)
    return mended


def _cut_prompt(messages: Sequence[ApiMessage], reply: Reply) -> Failed | None:
    """Ollama cuts a prompt to its context without an error. That shows where it counts fewer tokens than words."""
    counts = reply.counts or {}
    tokens = counts.get("input_tokens", 0) + counts.get("cache_read_input_tokens", 0)
    words = sum(len(message["content"].split()) for message in messages)
    if _SMALLEST_CONTEXT <= tokens < words:
        return Failed("too_long", f"The server read only {tokens:,} tokens of a prompt of {words:,} words.")
    return None
