"""A small skill, and the folder around it, for tests of clients."""

import json
from pathlib import Path

from optimizer.clients.protocol import StagedSkill, Task
from optimizer.skills.read import load_skill

NAME = "ledger-report"
DESCRIPTION = "Turn a CSV ledger into a quarterly report. Use when the user asks to summarise accounts."
BODY = "Add up each account, then write the totals."


def write_skill(parent: Path, name=NAME, description=DESCRIPTION, *, fields="", body=BODY):
    (parent / name).mkdir(parents=True, exist_ok=True)
    text = f"---\nname: {name}\ndescription: {json.dumps(description)}\n{fields}---\n\n{body}\n"
    (parent / name / "SKILL.md").write_text(text, encoding="utf-8")
    return load_skill(parent / name)


def staged_task(root: Path, kind="trigger", prompt="Sum up the accounts", **fields) -> Task:
    """A task whose folder holds the skill, for calling a client's parts with no session."""
    folder, scratch = root / "project", root / "scratch"
    scratch.mkdir(exist_ok=True)
    skill = write_skill(folder / ".claude/skills")
    return Task(kind, prompt, folder, scratch, (StagedSkill(NAME, DESCRIPTION, skill.file),), **fields)
