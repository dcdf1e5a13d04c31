"""A scripted agent of known effect, and skills with output cases."""

import json
import re
from pathlib import Path


def contains(value, **fields):
    return {"type": "contains", "text": f"has {value}", "value": value, **fields}


def with_cases(skill: Path, *cases, files=None) -> Path:
    for name, content in {"evals.json": json.dumps({"evals": cases}), **(files or {})}.items():
        (skill / "evals" / name).parent.mkdir(parents=True, exist_ok=True)
        (skill / "evals" / name).write_text(content, encoding="utf-8")
    return skill


def worker(work, *, loads=lambda prompt: False, write=None):
    """A script for the `agent` fixture.

    `work(request, body)` gives the answer, a whole reply or an exit code. `body` is the loaded skill's text, or "".
    `loads(prompt)` says whether an installed skill loads unasked. `write(request)` answers as the writer.
    """

    def script(request):
        names = [skill["name"] for skill in request.get("skills", ())]
        if request["task"] == "trigger":
            return {"loaded": names}
        if request["task"] == "complete":
            reply = write(request)
            return reply if isinstance(reply, int) else {"text": reply}
        loaded = [request["invoke"]] if request["invoke"] else names[:1] if loads(request["prompt"]) else []
        body = "".join(Path(each["path"]).read_text() for each in request["skills"] if each["name"] in loaded)
        reply = work(request, body)
        if isinstance(reply, int):
            return reply
        return {"loaded": loaded, **(reply if isinstance(reply, dict) else {"text": reply})}

    return script


def field(request, name):
    """One input of a writer's prompt."""
    return re.search(rf"<{name}>\n(.*?)\n</{name}>", request["prompt"], re.DOTALL)[1]


def tasks(agent, kind):
    return [request for request in agent.requests if request["task"] == kind]


def codes(notices):
    return [notice["code"] for notice in notices]
