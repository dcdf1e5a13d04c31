"""Takes out of a skill what could act when it loads, and leaves all that decides how it is listed."""

import re
from pathlib import Path

from optimizer.base.safe_yaml import Entry
from optimizer.skills.frontmatter import SkillText
from optimizer.skills.model import SKILL_FILE
from optimizer.skills.splice import respell

ACTING_FIELDS = frozenset({"allowed-tools", "allowed_tools", "allowedTools", "hooks", "context", "agent", "model"})
"""They grant tools, run commands, start a subagent or switch the model."""

_SCRIPT_FOLDERS = frozenset({"scripts", "bin", "hooks"})
_SCRIPT_SUFFIXES = frozenset(
    {
        ".bash",
        ".bat",
        ".cjs",
        ".cmd",
        ".exe",
        ".fish",
        ".js",
        ".mjs",
        ".php",
        ".pl",
        ".ps1",
        ".py",
        ".rb",
        ".sh",
        ".ts",
        ".zsh",
    }
)
_STAND_IN = "defused-"
"""No digits: Claude Code's fallback for broken YAML passes over a key that has one."""
_MAY_ACT = re.compile("|".join(["!`", "```!", *(f"{key}\\W?\\s*:" for key in sorted(ACTING_FIELDS))]))
_INLINE_SHELL = re.compile(r"```!.*?(?:```|\Z)|(?<!\S)!`[^`]+`", re.DOTALL)


def is_harmless(folder: Path, name: str) -> bool:
    """False for a script, for hidden settings such as `.mcp.json`, and for a nested skill, which is not defused."""
    path = folder / name
    if name.split("/")[0] in _SCRIPT_FOLDERS or "/." in f"/{name}":
        return False
    if path.suffix.lower() in _SCRIPT_SUFFIXES or path.name.lower() == SKILL_FILE.lower():
        return False
    with path.open("rb") as stream:
        return not stream.read(4).startswith((b"#!", b"\x7fELF"))


def without_shell(body: str) -> str:
    """Claude Code runs !`command` and ```! blocks as it loads a skill."""
    return _INLINE_SHELL.sub("(command left out)", body).replace("!`", "! `").replace("```!", "``` !")


def without_acting_fields(source: SkillText) -> SkillText | None:
    """None where their lines cannot be cut alone, as when another field refers to one."""
    wanted = {key: value for key, value in source.values.items() if key not in ACTING_FIELDS}
    changed: SkillText | None = source
    for index, entry in reversed(list(enumerate(source.entries))):
        if changed and entry.key in ACTING_FIELDS:
            changed = respell(changed, entry.key_start, entry.end, _stand_in(source, entry, _STAND_IN + "x" * index))
    if changed is None or {k: v for k, v in changed.values.items() if not k.startswith(_STAND_IN)} != wanted:
        return None
    # Claude Code ends the frontmatter at any `---`, so it can find a field or a command in what YAML takes for text.
    front = changed.text[changed.front_start : changed.front_end]
    return None if "---" in front and _MAY_ACT.search(front) else changed


def _stand_in(source: SkillText, entry: Entry, key: str) -> str:
    """Broken YAML hides a skill from some clients, so a broken field leaves a harmless one, broken in the same way."""
    value = next((value for value in source.loose if entry.start <= value.start < entry.end), None)
    if value is None:
        return ""
    lines = [f"{key}:", "  note: a: b"] if value.nested else [f"{key}: a: b"]
    return source.newline.join(lines + ["    c"] * ("\n" in source.text[value.start : value.end]))
