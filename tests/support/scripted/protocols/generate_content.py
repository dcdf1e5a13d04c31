"""Google's generateContent, as Gemini CLI speaks it."""

import json
import re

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

ROUTE = re.compile(r"/models/(?P<model>[^/:]+):(?:(?P<stream>streamG)|g)enerateContent")
ENTRY = re.compile(r"<skill>\s*<name>(.*?)</name>\s*<description>(.*?)</description>", re.S)
STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}
FINISH_REASONS = {"length": "MAX_TOKENS", "refusal": "SAFETY"}
USAGE = {
    "promptTokenCount": INPUT_TOKENS,
    "candidatesTokenCount": OUTPUT_TOKENS,
    "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS,
}


def handles(path):
    return bool(ROUTE.search(path))


def other(path, body):
    return whole({"totalTokens": INPUT_TOKENS}) if ":countTokens" in path else None


def read(path, body):
    contents = body["contents"]
    parts = [part for content in contents if content["role"] == "user" for part in content["parts"]]
    typed = (part["text"] for part in parts if "text" in part and not part["text"].startswith("<session_context>"))
    system = "\n".join(part["text"] for part in body.get("systemInstruction", {}).get("parts", []))
    return Request(
        protocol="generate_content",
        path=path,
        body=body,
        model=ROUTE.search(path)["model"],
        query=next(typed, "").strip(),
        system=system,
        listing=dict(ENTRY.findall(system)),
        tools=tuple(tool["name"] for group in body.get("tools", []) for tool in group.get("functionDeclarations", [])),
        turn=1 + sum(content["role"] == "model" for content in contents),
        results=tuple(_result(part["functionResponse"]["response"]) for part in parts if "functionResponse" in part),
    )


def respond(request, steps):
    content = {"role": "model", "parts": [_part(step) for step in steps]}
    stopped = (FINISH_REASONS[step.reason] for step in steps if isinstance(step, StoppedSay))
    reply = {
        "candidates": [{"index": 0, "content": content, "finishReason": next(stopped, "STOP")}],
        "usageMetadata": USAGE,
        "modelVersion": request.model,
    }
    return stream([reply]) if ROUTE.search(request.path)["stream"] else whole(reply)


def error_body(error):
    body = {"code": error.status, "message": error.message, "status": STATUSES.get(error.status, "INTERNAL")}
    headers = {name.lower(): value for name, value in error.headers.items()}
    if error.status == 429 and "retry-after" in headers:  # Google gives the wait in the body.
        wait = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": f"{headers['retry-after']}s"}
        body["details"] = [wait]
    return {"error": body}


def _result(response):
    return response.get("output") or response.get("error") or json.dumps(response)


def _part(step):
    match step:
        case Say(text):
            return {"text": text}
        case LoadSkill(name):
            call = CallTool("activate_skill", {"name": name})
        case ListFiles():
            call = CallTool("list_directory", {"dir_path": "."})
        case ReadFile(path):
            call = CallTool("read_file", {"file_path": path})
        case WriteFile(path, content):
            call = CallTool("write_file", {"file_path": path, "content": content})
        case RunCommand(command):
            call = CallTool("run_shell_command", {"command": command})
        case _:
            call = step
    return {"functionCall": {"name": call.name, "args": dict(call.arguments)}}
