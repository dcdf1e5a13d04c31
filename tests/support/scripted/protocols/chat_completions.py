"""OpenAI Chat Completions, as OpenCode, Copilot CLI and the `openai` client speak it."""

import html
import json
import re
import uuid

from tests.support.scripted.protocols.messages import listing_in, tool_call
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

ENTRY = re.compile(r"<skill>\s*<name>(.*?)</name>\s*(?:<description>(.*?)</description>)?", re.S)
NAMES_ALONE = re.compile(r"^Additional skills available[^:\n]*: (.*)$", re.M)
ADDED_TO_QUERY = re.compile(r"<(current_datetime|reminder|system[-_]reminder)>.*?</\1>", re.S)
FINISH_REASONS = {"length": "length", "refusal": "content_filter"}
MODELS = ("another:70b", "scripted:8b")
USAGE = {
    "prompt_tokens": INPUT_TOKENS,
    "completion_tokens": OUTPUT_TOKENS,
    "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
}


def handles(path):
    return path.partition("?")[0].endswith("/chat/completions")


def other(path, body):
    return whole({"object": "list", "data": [{"id": name} for name in MODELS]}) if path == "/v1/models" else None


def read(path, body):
    messages = body["messages"]
    tools = [tool.get("function") or tool[tool["type"]] for tool in body.get("tools", [])]
    system = "\n".join(_texts(messages, "system", "developer"))
    offered = "\n".join([system, *(tool.get("description", "") for tool in tools)])
    return Request(
        protocol="chat_completions",
        path=path,
        body=body,
        model=body["model"],
        query=ADDED_TO_QUERY.sub("", _texts(messages, "user")[0]).strip(),
        system=system,
        listing={name: html.unescape(description) for name, description in ENTRY.findall(offered)}
        | {name: "" for names in NAMES_ALONE.findall(offered) for name in names.split(", ")}
        | listing_in([system]),
        tools=tuple(tool["name"] for tool in tools),
        turn=1 + sum(message["role"] == "assistant" for message in messages),
        results=tuple(_texts(messages, "tool")),
    )


def respond(request, steps):
    calls = [_call(request, step) for step in steps if not isinstance(step, Say)]
    message = {"role": "assistant", "content": "".join(step.text for step in steps if isinstance(step, Say)) or None}
    if calls:
        message["tool_calls"] = [
            {
                "index": index,
                "id": f"call_{uuid.uuid4().hex}",
                "type": "function",
                "function": {"name": call.name, "arguments": json.dumps(dict(call.arguments))},
            }
            for index, call in enumerate(calls)
        ]
    head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": 0, "model": request.model}
    stopped = (FINISH_REASONS[step.reason] for step in steps if isinstance(step, StoppedSay))
    end = {"index": 0, "finish_reason": next(stopped, "tool_calls" if calls else "stop")}
    if not request.body.get("stream"):
        return whole(head | {"object": "chat.completion", "choices": [end | {"message": message}], "usage": USAGE})
    head["object"] = "chat.completion.chunk"
    return stream(
        [
            head | {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
            head | {"choices": [end | {"delta": {}}], "usage": USAGE},
            "[DONE]",
        ]
    )


def error_body(error):
    return {"error": {"message": error.message, "type": "api_error", "code": None}}


def _texts(messages, *roles):
    contents = (message["content"] for message in messages if message["role"] in roles)
    return [
        content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)
        for content in contents
    ]


def _call(request, step):
    if "Skill" in request.tools:  # The `openai` client has the tools of the `anthropic` client.
        return tool_call(request, step)
    opencode = "opencode" in request.headers.get("user-agent", "").lower()
    match step:
        case LoadSkill(name):
            return CallTool("skill", {"name" if opencode else "skill": name})
        case ListFiles():
            return CallTool("glob", {"pattern": "*"})
        case ReadFile(path):
            return CallTool("read", {"filePath": path}) if opencode else CallTool("view", {"path": path})
        case WriteFile(path, content) if opencode:
            return CallTool("write", {"filePath": path, "content": content})
        case WriteFile(path, content):
            return CallTool("create", {"path": path, "file_text": content})
        case RunCommand(command):
            return CallTool("bash", {"command": command, "description": "Run a command"})
    return step
