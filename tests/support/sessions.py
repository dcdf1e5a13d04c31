"""Writes conversations as Claude Code stores them. tests/usage/test_real_stores.py holds this to the real thing."""

import json
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

START = datetime(2026, 3, 2, 9, tzinfo=UTC)


class StoredSession:
    """Each method adds rows a minute after the last, and returns the session."""

    def __init__(self, cwd="/code/shop", start=START, parent=None):
        self.id, self.cwd, self.time, self.parent, self.rows = str(uuid.uuid4()), str(cwd), start, parent, []

    def add(self, kind, content=None, **more):
        self.time += timedelta(minutes=1)
        row = {"type": kind, "uuid": str(uuid.uuid4()), "timestamp": self.time.isoformat(), "cwd": self.cwd}
        row |= {"parentUuid": self.rows[-1]["uuid"] if self.rows else None}
        row |= {"sessionId": self.parent or self.id, "isSidechain": bool(self.parent)}
        self.rows.append(row | ({} if content is None else {"message": {"role": kind, "content": content}}) | more)
        return self

    def asks(self, text):
        return self.add("user", text)

    def queues(self, text, **more):
        """A prompt that came while the agent was at work."""
        return self.add("attachment", attachment={"type": "queued_command", "prompt": text, **more})

    def calls(self, tool, **arguments):
        return self.add("assistant", [{"type": "tool_use", "id": uuid.uuid4().hex, "name": tool, "input": arguments}])

    def rewinds(self, request):
        """Go back to just before this request."""
        [row] = [row for row in self.rows if row.get("message", {}).get("content") == request]
        return self.add("system", parentUuid=row["parentUuid"])

    def lists(self, **descriptions):
        lines = (f"- {name}: {text}" if text else f"- {name}" for name, text in descriptions.items())
        return self.add(
            "attachment", attachment={"type": "skill_listing", "content": "\n".join(lines), "isInitial": True}
        )

    def says(self, text="Done."):
        return self.add("assistant", [{"type": "text", "text": text}])

    def loads(self, name, folder="/elsewhere", *, fails=False):
        call = f"toolu_{uuid.uuid4().hex}"
        self.add("assistant", [{"type": "tool_use", "id": call, "name": "Skill", "input": {"skill": name}}])
        self.add("user", [{"type": "tool_result", "tool_use_id": call, "content": "Launching", "is_error": fails}])
        return self if fails else self._body(folder, sourceToolUseID=call)

    def runs(self, name, arguments=""):
        """A command that is no skill."""
        return self.asks(f"<command-name>/{name}</command-name>\n<command-args>{arguments}</command-args>")

    def invokes(self, name, arguments="", folder="/elsewhere"):
        return self.runs(name, arguments)._body(folder)

    def _body(self, folder, **more):
        text = f"Base directory for this skill: {folder}\n\nFollow these steps."
        return self.add("user", [{"type": "text", "text": text}], isMeta=True, **more)

    def fork(self):
        copy = StoredSession(self.cwd, self.time)
        copy.rows = [row | {"sessionId": copy.id} for row in self.rows]
        return copy

    def subagent(self):
        return StoredSession(self.cwd, self.time, parent=self.id)

    def save(self, home=None):
        folder = (home or Path.home()) / ".claude/projects" / self.cwd.replace("/", "-")
        name = f"{self.parent}/subagents/agent-{self.id}" if self.parent else self.id
        self.file = folder / f"{name}.jsonl"
        self.file.parent.mkdir(parents=True, exist_ok=True)
        self.file.write_text("".join(f"{json.dumps(row)}\n" for row in self.rows))
        return self
