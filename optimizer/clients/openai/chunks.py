"""Puts a streamed reply together. The SDK's own helper fails on the many servers that depart from OpenAI's format."""

import contextlib
import json
import re
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from optimizer.clients.api_agent.wire import ApiMessage, Call, Piece, Reply
from optimizer.clients.settings import objects_at, table_at, value_at
from optimizer.clients.traces import Json

_STOP_REASONS = {
    **dict.fromkeys(("stop", "eos", "eos_token"), "end_turn"),
    **dict.fromkeys(("length", "model_length"), "max_tokens"),
    "tool_calls": "tool_use",
    "content_filter": "refusal",
}
_REASONING_FIELDS = ("reasoning_content", "reasoning")
_INLINE_REASONING = re.compile(r"\A(?:\s*<think>.*?(?:</think>|\Z)|(?:(?!<think>).)*?^</think>$)\s*", re.S | re.M)
"""Reasoning that the server left in the text. Some chat templates put the opening tag in the prompt."""
_ID_CHARS = 9
"""Mistral's chat templates take no other length."""


@dataclass
class _GrowingCall:
    index: int | None
    id: str = ""
    tool: str = ""
    arguments: str = ""
    extra: dict[str, Any] = field(default_factory=dict)
    """Gemini signs a call, and wants the signature back."""


class GrowingReply:
    def __init__(self) -> None:
        self._text = ""
        self._refused = False
        self._reasoning: dict[str, str] = {}
        self._reasoning_details: dict[tuple[Any, Any], dict[str, Any]] = {}
        self._calls: list[_GrowingCall] = []
        self._finish_reason = ""
        self._usage: Json = {}

    def add(self, chunk: Json) -> Iterator[Piece]:
        """Take in one chunk, and give what is new in it."""
        self._usage = table_at(chunk, "usage") or self._usage
        for choice in objects_at(chunk, "choices")[:1]:
            self._finish_reason = choice.get("finish_reason") or self._finish_reason
            delta = table_at(choice, "delta")
            text = _text_of(delta) + (delta.get("refusal") or "")
            self._text += text
            self._refused = self._refused or bool(delta.get("refusal"))
            yield Piece(self._add_reasoning(delta) + text)
            yield from map(self._add_to_call, objects_at(delta, "tool_calls"))

    def whole(self) -> Reply | None:
        """None where the stream broke off before the server said why the reply ended."""
        if not self._finish_reason:
            return None
        stop_reason = "refusal" if self._refused else _STOP_REASONS.get(self._finish_reason, self._finish_reason)
        text = _INLINE_REASONING.sub("", self._text) if "think>" in self._text else self._text
        kept = [call for call in self._calls if stop_reason != "max_tokens" or _object_in(call.arguments)]
        calls = [Call(call.id or uuid.uuid4().hex[:_ID_CHARS], call.tool, _object_in(call.arguments)) for call in kept]
        turn: ApiMessage = {"role": "assistant", "content": text}
        if calls:
            turn["tool_calls"] = [_repeated(call) | grown.extra for call, grown in zip(calls, kept, strict=True)]
            # Some services refuse a call that comes back without the reasoning that led to it.
            turn |= self._reasoning
            turn |= {"reasoning_details": [*self._reasoning_details.values()]} if self._reasoning_details else {}
        return Reply(text, calls, stop_reason, self._counts(), turn)

    def _add_reasoning(self, delta: Json) -> str:
        thoughts = {name: text for name in _REASONING_FIELDS if (text := delta.get(name)) and isinstance(text, str)}
        for name, text in thoughts.items():
            self._reasoning[name] = self._reasoning.get(name, "") + text
        for piece in objects_at(delta, "reasoning_details"):
            detail = self._reasoning_details.setdefault((piece.get("type"), piece.get("index")), {})
            grown = {name: detail.get(name, "") + piece[name] for name in ("text", "summary") if piece.get(name)}
            detail |= {name: value for name, value in piece.items() if value or name not in detail} | grown
        return next(iter(thoughts.values()), "")

    def _add_to_call(self, delta: Json) -> Piece:
        index, given_id, tool = delta.get("index"), delta.get("id") or "", value_at(delta, "function.name") or ""
        arguments = value_at(delta, "function.arguments") or ""
        arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
        call = next((call for call in reversed(self._calls) if index in (None, call.index)), None)
        # Some servers give every call the same index, or none. A name then begins a new call, unless it is a repeat.
        if call is None or (tool and call.tool and (given_id != call.id if given_id else _object_in(call.arguments))):
            call = _GrowingCall(index)
            self._calls.append(call)
        new_call = "" if call.tool else tool
        call.id, call.tool, call.arguments = call.id or given_id, call.tool or tool, call.arguments + arguments
        call.extra |= {"extra_content": delta["extra_content"]} if delta.get("extra_content") else {}
        return Piece(arguments, new_call)

    def _counts(self) -> dict[str, int] | None:
        prompt, output = self._usage.get("prompt_tokens"), self._usage.get("completion_tokens") or 0
        if not prompt:
            return None
        cached = value_at(self._usage, "prompt_tokens_details.cached_tokens") or 0
        return {
            "input_tokens": max(prompt - cached, 0),
            "cache_read_input_tokens": cached,
            # Some services count reasoning only in the total, and charge for it as output.
            "output_tokens": max(output, (self._usage.get("total_tokens") or 0) - prompt),
        }


def _text_of(delta: Json) -> str:
    """Mistral's reasoning models give a list of parts in place of a text."""
    content = delta.get("content")
    if isinstance(content, str):
        return content
    return "".join(part.get("text") or "" for part in objects_at(delta, "content") if part.get("type") == "text")


def _object_in(arguments: str) -> Mapping[str, object]:
    """Empty for arguments that are no JSON object, so that the tool tells the model what it needs."""
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(arguments, strict=False), dict):
            return value
    return {}


def _repeated(call: Call) -> dict[str, Any]:
    """The arguments are written anew, because servers refuse a conversation in which they are not valid JSON."""
    function = {"name": call.tool, "arguments": json.dumps(call.arguments, ensure_ascii=False)}
    return {"id": call.id, "type": "function", "function": function}
