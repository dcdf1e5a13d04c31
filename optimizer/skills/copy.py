"""Writes the copy of a skill that a client is given.

For a trigger trial the copy is defused: it loses all that could act when it loads, and keeps all that decides how a
client lists it.
"""

import json
import re
from collections.abc import Collection
from pathlib import Path

from optimizer.base.errors import InputError
from optimizer.base.limits import MAX_SKILL_FILE_BYTES, read_limited
from optimizer.base.safe_yaml import YamlEntry
from optimizer.skills.edit import CannotSplice, quoted, respell, with_body, with_description
from optimizer.skills.frontmatter import SkillText, parse_skill_text
from optimizer.skills.model import EVALS_FOLDER, SKILL_FILE, Skill
from optimizer.skills.read import NOT_HELPERS
from optimizer.skills.trees import copy_files, scan_tree

ACTING_FIELDS = frozenset({"allowed-tools", "allowed_tools", "allowedTools", "hooks", "context", "agent", "model"})
"""These fields grant tools, run commands, start a subagent or switch the model."""

_ACTING_IN_PROMPTS = ACTING_FIELDS | {"mcpServers", "mcp-servers", "mcp_servers", "permission", "permissionMode"}

_SCRIPT_FOLDERS = frozenset({"scripts", "bin", "hooks"})
_SCRIPT_SUFFIXES = frozenset(
    {".sh", ".bash", ".zsh", ".fish", ".bat", ".cmd", ".ps1", ".exe"}
    | {".py", ".js", ".cjs", ".mjs", ".ts", ".php", ".pl", ".rb"}
)
_STAND_IN = "defused-"
"""The start of a stand-in field's key. It has no digit, since Claude Code's fallback for broken YAML skips those."""
_MAY_ACT = re.compile("|".join(["!`", "```!", *(f"{key}\\W?\\s*:" for key in sorted(_ACTING_IN_PROMPTS))]))
_INLINE_SHELL = re.compile(r"```!.*?(?:```|\Z)|(?<!\S)!`[^`]+`", re.DOTALL)


def copy_skill(skill: Skill, destination: Path, *, defuse: bool, withheld: Collection[Path] = ()) -> None:
    """Write the skill as the folder `destination`, without `withheld` files or the `evals/` of any skill in it.

    `defuse` also leaves out all that could act.
    """
    destination.mkdir(parents=True, exist_ok=True)
    if skill.folder.is_dir():
        labels = {path.resolve() for path in withheld}
        names = scan_tree(skill.folder, NOT_HELPERS).files
        inner = tuple(f"{n.removesuffix(SKILL_FILE)}{EVALS_FOLDER}/" for n in names if n.endswith(f"/{SKILL_FILE}"))
        names = [n for n in names if not n.startswith(inner) and (skill.folder / n).resolve() not in labels]
        copy_files(skill.folder, destination, [n for n in names if not defuse or _is_harmless(skill.folder, n)])
    (destination / SKILL_FILE).write_bytes(staged_text(skill, defuse=defuse).encode())


def staged_text(skill: Skill, *, defuse: bool) -> str:
    """The user's own SKILL.md, with just the change that `apply` would make for a candidate.

    Its flaws are kept on purpose. A fixed copy would load in a client that skips the real file, and score well there.
    """
    source = _edited(skill, defuse=defuse) or _written_afresh(skill, defuse=defuse)
    return with_body(source, _without_shell(skill.body) if defuse else skill.body).text


def defused_prompt(file: Path) -> str | None:
    """A command's or a subagent's Markdown file, without what could act. None where that cannot be made sure of."""
    try:
        content = read_limited(file, MAX_SKILL_FILE_BYTES)
    except (InputError, OSError):
        return None
    return defused_text(content.decode(errors="replace"), file)


def defused_text(text: str, file: Path) -> str | None:
    """The same for the text of such a file."""
    if not text.lstrip("\ufeff \t\r\n").startswith("---"):
        return _without_shell(text)
    try:
        source = _without_acting_fields(parse_skill_text(text, file), _ACTING_IN_PROMPTS)
    except InputError:
        return None
    return with_body(source, _without_shell(source.body)).text if source else None


def _edited(skill: Skill, *, defuse: bool) -> SkillText | None:
    """The author's file with the skill's description. None if it cannot be edited to match the skill."""
    if skill.source is None:
        return None
    try:
        source = with_description(skill.source, skill.description)
    except CannotSplice:
        return None
    if source.fields != skill.fields:
        return None
    return _without_acting_fields(source) if defuse else source


def _written_afresh(skill: Skill, *, defuse: bool) -> SkillText:
    fields = {"name": skill.name, "description": skill.description, **skill.fields}
    lines = [
        f"{key if key.replace('-', '_').isidentifier() else quoted(key)}: {_flow(value)}"
        for key, value in fields.items()
        if not (defuse and key in ACTING_FIELDS)
    ]
    return parse_skill_text("\n".join(["---", *lines, "---", ""]), skill.file)


def _flow(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{quoted(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_flow, value)) + "]"
    return quoted(value) if isinstance(value, str) else json.dumps(value)


def _is_harmless(folder: Path, name: str) -> bool:
    """Whether a file may be in a trigger trial.

    Scripts and hidden settings such as `.mcp.json` may not. Nor may a nested skill, which has not been defused.
    """
    path = folder / name
    if name.split("/")[0] in _SCRIPT_FOLDERS or "/." in f"/{name}":
        return False
    if path.suffix.lower() in _SCRIPT_SUFFIXES or path.name.lower() == SKILL_FILE.lower():
        return False
    with path.open("rb") as stream:
        return not stream.read(4).startswith((b"#!", b"\x7fELF"))


def _without_shell(body: str) -> str:
    """The body without !`command` and ```! blocks, which Claude Code runs as it loads a skill."""
    return _INLINE_SHELL.sub("(command left out)", body).replace("!`", "! `").replace("```!", "``` !")


def _without_acting_fields(source: SkillText, acting: Collection[str] = ACTING_FIELDS) -> SkillText | None:
    """The file without the `acting` fields. None if they cannot be cut out alone, as when another refers to one."""
    wanted = {key: value for key, value in source.values.items() if key not in acting}
    changed: SkillText | None = source
    for index, entry in reversed(list(enumerate(source.entries))):
        if changed and entry.key in acting:
            changed = respell(changed, entry.key_start, entry.end, _stand_in(source, entry, _STAND_IN + "x" * index))
    if changed is None or {k: v for k, v in changed.values.items() if not k.startswith(_STAND_IN)} != wanted:
        return None
    # Claude Code ends the frontmatter at any `---`, so it can find a field or a command in what YAML takes for text.
    front = changed.text[changed.front_start : changed.front_end]
    return None if "---" in front and _MAY_ACT.search(front) else changed


def _stand_in(source: SkillText, entry: YamlEntry, key: str) -> str:
    """What takes the place of a field that is cut out.

    Broken YAML hides a skill from some clients, so a broken field leaves a harmless one that is broken in the same way.
    """
    value = next((value for value in source.loose if entry.start <= value.start < entry.end), None)
    if value is None:
        return ""
    lines = [f"{key}:", "  note: a: b"] if value.nested else [f"{key}: a: b"]
    is_wrapped = "\n" in source.text[value.start : value.end]
    return source.newline.join([*lines, "    c"] if is_wrapped else lines)
