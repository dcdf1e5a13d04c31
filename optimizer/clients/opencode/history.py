"""Writes a query's earlier turns as a session that `opencode import` takes."""

from pathlib import Path

from optimizer.clients.opencode.user import AGENT
from optimizer.clients.protocol import Task
from optimizer.clients.settings import SettingsTable
from optimizer.clients.traces import write_json_lines

SESSION = "ses_earlier"

# `opencode run` sets these on a session that it starts, but not on one that it goes on with.
_HEADLESS = [{"permission": name, "pattern": "*", "action": "deny"} for name in ("question", "plan_enter", "plan_exit")]
_NO_TOKENS = {"input": 0, "output": 0, "reasoning": 0, "cache": {"read": 0, "write": 0}}


def write_history(task: Task, model: str, version: str) -> Path:
    """The file to import, in the shape that `opencode export` prints."""
    provider, _, model_id = model.partition("/")
    answered_by = {"providerID": provider, "modelID": model_id}
    folder = str(task.folder)
    messages = []
    for at, message in enumerate(task.history, start=1):
        info: SettingsTable = {"id": _id("msg", at), "sessionID": SESSION, "role": message.role, "agent": AGENT}
        if message.role == "user":
            info |= {"time": {"created": at}, "model": answered_by}
        else:
            info |= {"time": {"created": at, "completed": at}, "parentID": _id("msg", at - 1), "finish": "stop"}
            info |= {**answered_by, "mode": AGENT, "path": {"cwd": folder, "root": folder}}
            info |= {"cost": 0, "tokens": _NO_TOKENS}
        part = {"id": _id("prt", at), "sessionID": SESSION, "messageID": info["id"], "type": "text"}
        messages.append({"info": info, "parts": [part | {"text": message.content}]})
    session = {"id": SESSION, "slug": "trial", "title": "trial", "version": version, "permission": _HEADLESS}
    export = {"info": session | {"time": {"created": 1, "updated": 1}}, "messages": messages}
    return write_json_lines(task.scratch / "history.json", [export])


def _id(kind: str, number: int) -> str:
    """OpenCode sorts by id, and its own ids come after these."""
    return f"{kind}_{number:026}"
