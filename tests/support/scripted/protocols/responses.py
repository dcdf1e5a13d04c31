"""OpenAI Responses, as Codex speaks it. Codex has no file or skill tools, so most steps become shell commands."""

import json
import re
import shlex
import uuid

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
from tests.support.scripted.wire import stream

ROOT = re.compile(r"^- `(r\d+)` = `(.*)`$", re.M)
ENTRY = re.compile(r"^- (\S+?): (?:(.*) )?\(file: (.*)\)$", re.M)
ADDITIONS = ("<environment_context>", "# AGENTS.md", "<skill>")
FROM_MODEL = ("function_call", "custom_tool_call", "tool_search_call")
INCOMPLETE = {"length": "max_output_tokens", "refusal": "content_filter"}


def handles(path):
    return path.partition("?")[0].endswith("/responses")


def read(path, body):
    items = body["input"]
    system = "\n".join([body.get("instructions", ""), *_texts(items, "developer")]).strip()
    offered = [*body.get("tools", []), *(tool for item in items for tool in item.get("tools", []))]
    # Each reply's calls carry its id, which tells a turn of several calls from several turns.
    replies = {item["call_id"].partition("-")[0] for item in items if item.get("type") in FROM_MODEL}
    return Request(
        protocol="responses",
        path=path,
        body=body,
        model=body["model"],
        query="\n".join(text for text in _texts(items, "user") if not text.startswith(ADDITIONS)),
        system=system,
        listing={name: description for name, description, _ in ENTRY.findall(system)},
        tools=tuple(inner.get("name", inner["type"]) for tool in offered for inner in tool.get("tools", [tool])),
        turn=1 + len(replies),
        results=tuple(_text(item["output"]) for item in items if item.get("type", "").endswith("_call_output")),
    )


def respond(request, steps):
    reply = uuid.uuid4().hex
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS}
    items = [_item(request, step, f"{reply}-{at}") for at, step in enumerate(steps)]
    end = {"type": "response.completed", "response": {"id": reply, "usage": usage}}
    if stopped := next((step for step in steps if isinstance(step, StoppedSay)), None):
        end["type"] = "response.incomplete"
        end["response"] |= {"status": "incomplete", "incomplete_details": {"reason": INCOMPLETE[stopped.reason]}}
    events = [
        {"type": "response.created", "response": {"id": reply}},
        *({"type": "response.output_item.done", "item": item} for item in items),
        end,
    ]
    return stream(events, named=True)


def error_body(error):
    return {"error": {"message": error.message, "type": "scripted_error"}}


def _text(content):
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


def _texts(items, role):
    return [part.get("text", "") for item in items if item.get("role") == role for part in item.get("content", [])]


def _item(request, step, call_id):
    if isinstance(step, Say):
        return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": step.text}]}
    call = step if isinstance(step, CallTool) else CallTool("exec_command", {"cmd": _command(request, step)})
    if call.name == "tool_search":
        return {"type": "tool_search_call", "call_id": call_id, "execution": "client", "arguments": call.arguments}
    if call.name == "apply_patch":
        return {"type": "custom_tool_call", "call_id": call_id, "name": call.name, "input": call.arguments["input"]}
    arguments = json.dumps(dict(call.arguments))
    if call.name not in request.tools and "exec" in request.tools:
        # Newer models reach their tools from JavaScript.
        program = f"text((await tools.{call.name}({arguments})).output)"
        return {"type": "custom_tool_call", "call_id": call_id, "name": "exec", "input": program}
    return {"type": "function_call", "call_id": call_id, "name": call.name, "arguments": arguments}


def _command(request, step):
    match step:
        case LoadSkill(name):
            return shlex.join(["cat", _skill_file(request, name)])
        case ListFiles():
            return "ls"
        case ReadFile(path):
            return shlex.join(["cat", path])
        case WriteFile(path, content):
            return f"printf %s {shlex.quote(content)} > {shlex.quote(path)}"
        case RunCommand(command):
            return command


def _skill_file(request, name):
    entries = ENTRY.findall(request.system)
    listed = {entry.rpartition(":")[2]: path for entry, _, path in entries} | {
        entry: path for entry, _, path in entries
    }
    alias, _, rest = listed.get(name, f".agents/skills/{name}/SKILL.md").partition("/")
    return f"{dict(ROOT.findall(request.system)).get(alias, alias)}/{rest}"
