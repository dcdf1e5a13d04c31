"""Turns a plugin's commands into skills, as Codex does when it installs the plugin."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from optimizer.base.errors import InputError
from optimizer.base.limits import MAX_SKILL_FILE_BYTES, read_limited
from optimizer.clients.codex.plugins import COMMAND_SKILLS
from optimizer.clients.parts import files_in
from optimizer.skills.edit import quoted
from optimizer.skills.frontmatter import parse_skill_text
from optimizer.skills.model import SKILL_FILE

_NEEDS_FILLING_IN = re.compile(r"\$ARGUMENTS|\$\d|\{\{.*\}\}|! ?`|(?<!\S)@\S", re.DOTALL)
_LONGEST_NAME = 64
_MOST_BYTES = 4000
_OWN_BYTES = 134
"""How much Codex adds around a command's name, description and text. It counts towards the limit."""


def command_skills(root: Path, sources: Sequence[Path]) -> dict[str, bytes]:
    """Each skill's file, by its path from the plugin's root. `sources` are the commands' files and folders."""
    commands = list(_commands(root, sources))
    uses = Counter(name for name, _ in commands)
    return {f"{COMMAND_SKILLS}/{name}/{SKILL_FILE}": text.encode() for name, text in commands if uses[name] == 1}


def _commands(root: Path, sources: Sequence[Path]) -> Iterator[tuple[str, str]]:
    for source in sources:
        for file in files_in(root, [source], ".md").values():
            own_name = file.stem if file == source else "-".join(file.relative_to(source).with_suffix("").parts)
            name = re.sub(r"[^a-z0-9]+", "-", f"source-command-{own_name}".lower()).strip("-")
            if file.stem != "README" and len(name) <= _LONGEST_NAME and (text := _as_skill(file, name, own_name)):
                yield name, text


def _as_skill(file: Path, name: str, own_name: str) -> str | None:
    """None for a command that Codex passes over: one that is long, takes arguments or has no valid description."""
    try:
        command = parse_skill_text(read_limited(file, MAX_SKILL_FILE_BYTES).decode(errors="replace"), file)
    except InputError:
        return None
    description, body = str(command.values.get("description") or "").strip(), command.body.strip()
    size = _OWN_BYTES + len(f"{name}{name}{own_name}{description}{body}".encode())
    if not description or command.loose or size > _MOST_BYTES or _NEEDS_FILLING_IN.search(body):
        return None
    return f"---\nname: {name}\ndescription: {quoted(description)}\n---\n\n{body}\n"
