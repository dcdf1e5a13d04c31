"""Checks release notes, read from standard input, against the manifest that the agent was given."""

import json
import os
import re
import sys
from pathlib import Path

SECTIONS = {"breaking": "Breaking changes", "security": "Security", "feature": "New", "fix": "Fixed"}


def problems(notes: str, changes: list[dict[str, str]]) -> list[str]:
    _, *parts = re.split(r"(?m)^## +(.*?) *$", notes)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    public = {str(change["id"]): SECTIONS[change["type"]] for change in changes if change["type"] in SECTIONS}
    expected = [title for title in SECTIONS.values() if title in public.values()]
    found = [] if list(sections) == expected else [f"The sections are {list(sections)}, not {expected}."]
    mentioned = re.findall(r"#(\d+)", notes)
    for number, title in public.items():
        if f"(#{number})" not in sections.get(title, "") or mentioned.count(number) > 1:
            found.append(f"#{number} should stand once, under {title}.")
    return found + [f"#{number} is internal or invented." for number in mentioned if number not in public]


manifest = json.loads((Path(os.environ["INPUTS_DIR"]) / "changes.json").read_text(encoding="utf-8"))
faults = problems(sys.stdin.read(), manifest["changes"])
print("\n".join(faults) or "Every public change stands once, in its section.")
sys.exit(1 if faults else 0)
