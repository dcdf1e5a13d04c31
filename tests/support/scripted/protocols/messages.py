"""Anthropic Messages, as Claude Code and the `anthropic` client speak it."""

import json
import re
import uuid
from itertools import takewhile

from tests.support.scripted.script import (
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    CallTool,
    ListFiles,
    LoadSkill,
    ReadFile,
    Request,
    RunCommand,
    Say,
    StoppedSay,
    WriteFile,
)
from tests.support.scripted.wire import stream, whole

LISTING = re.compile(
    r"skills are available for use with the Skill tool:\n\n(.*?)(?:\n</system-reminder>|\n\n|\Z)", re.S
)
ENTRY = re.compile(
    r"^- ([\w.:-]+?)(?: \([\w.-]+\))?(?:: (.*?))?(?=\n- [\w.:-]+(?: \([\w.-]+\))?(?:: |$)|\Z)", re.S | re.M
)
ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}
USAGE = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
STOP_REASONS = {"length": "max_tokens", "refusal": "refusal", "pause": "pause_turn"}


def handles(path):
    return path.partition("?")[0].endswith("/v1/messages")


def other(path, body):
    return whole({"input_tokens": INPUT_TOKENS}) if "/messages/count_tokens" in path else None


def read(path, body):
    messages = body["messages"]
    system = _texts(body.get("system", []))
    everything = system + [text for message in messages for text in _texts(message["content"])]
    opening = takewhile(lambda message: message["role"] != "assistant", messages)
    typed = [text for message in opening if message["role"] == "user" for text in _texts(message["content"])]
    return Request(
        protocol="messages",
        path=path,
        body=body,
        model=body["model"],
        query="\n".join(text for text in typed if not text.startswith("<system-reminder>")),
        system="\n".join(system),
        listing=listing_in(everything),
        tools=tuple(tool["name"] for tool in body.get("tools", [])),
        turn=1 + sum(message["role"] == "assistant" for message in messages),
        results=tuple(
            "\n".join(_texts(block.get("content", "")))
            for message in messages
            for block in _blocks(message["content"])
            if block["type"] == "tool_result"
        ),
    )


def respond(request, steps):
    content = [_block(request, step) for step in steps]
    message = {
        "id": f"msg_{uuid.uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": content,
        "stop_reason": _stop_reason(steps),
        "stop_sequence": None,
        "usage": dict(USAGE),
    }
    return stream(_events(message), named=True) if request.body.get("stream") else whole(message)


def error_body(error):
    return {"type": "error", "error": {"type": ERROR_TYPES.get(error.status, "api_error"), "message": error.message}}


def listing_in(texts):
    listing = next(filter(None, map(LISTING.search, texts)), None)
    return dict(ENTRY.findall(listing[1].strip())) if listing else {}


def tool_call(request, step):
    match step:
        case LoadSkill(name):
            return CallTool("Skill", {"skill": name})
        case ListFiles() if "Bash" in request.tools:
            return CallTool("Bash", {"command": "ls"})
        case ListFiles():
            return CallTool("Glob", {"pattern": "*"})
        case ReadFile(path):
            return CallTool("Read", {"file_path": path})
        case WriteFile(path, content):
            return CallTool("Write", {"file_path": path, "content": content})
        case RunCommand(command):
            return CallTool("Bash", {"command": command})
    return step


def _stop_reason(steps):
    stopped = [STOP_REASONS[step.reason] for step in steps if isinstance(step, StoppedSay)]
    return stopped[0] if stopped else "end_turn" if all(isinstance(step, Say) for step in steps) else "tool_use"


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _texts(content):
    return [block["text"] for block in _blocks(content) if block["type"] == "text"]


def _block(request, step):
    if isinstance(step, Say):
        return {"type": "text", "text": step.text}
    call = tool_call(request, step)
    return {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": call.name, "input": dict(call.arguments)}


def _events(message):
    opening = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": message | opening}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    closing = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": closing, "usage": {"output_tokens": message["usage"]["output_tokens"]}}
    yield {"type": "message_stop"}
