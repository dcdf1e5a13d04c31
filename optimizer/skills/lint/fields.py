"""Checks of the fields: the Agent Skills specification, and the settings that hide a skill."""

import difflib
import re
import unicodedata
from collections.abc import Iterator

from optimizer.skills.frontmatter import SkillText
from optimizer.skills.lint.flaw import Flaw, Mend, shown
from optimizer.skills.load import no_description
from optimizer.skills.model import MAX_DESCRIPTION_CHARS
from optimizer.skills.quoting import quoted

_MAX_NAME_CHARS = 64
_MAX_COMPATIBILITY_CHARS = 500
_CLAUDE_ENTRY_CHARS = 1536

_KNOWN_FIELDS = (
    *("name", "description", "license", "compatibility", "metadata", "allowed-tools"),
    *("when_to_use", "argument-hint", "arguments", "disable-model-invocation", "user-invocable", "disallowed-tools"),
    *("model", "effort", "context", "agent", "hooks", "paths", "shell", "version"),
)
_SAYS_WHEN = re.compile(
    r"\b(when(ever)?|if|trigger\w*|activat\w+|invoke[ds]?|before|after|during|while|any ?time"
    r"|use[ds]? ([\w-]+ ){0,4}(for|to|on|in|at|with|once)|(useful|ideal|perfect|best|designed|intended|suitable) for"
    r"|(users?|someone) (asks?|wants?|needs?|says?|mentions?|requests?)"
    r"|cuando|quando|quand|lorsqu\w*|wenn|falls|wanneer|gdy|kiedy|när|når|khi|ketika|saat)\b",
    re.IGNORECASE,
)


def check_name(source: SkillText) -> Iterator[Flaw]:
    folder, entry, line = source.path.parent.name, source.entry("name"), source.line_of("name")
    value = source.values.get("name")
    if value is None or not str(value).strip():
        spelling = folder if re.fullmatch(r"[a-z]+(-[a-z0-9]+)+", folder) else quoted(folder)
        added = Mend(source.front_start, source.front_start, f"name: {spelling}{source.newline}")
        message = "The skill has no name, so Gemini CLI and OpenCode skip it."
        yield Flaw("name-missing", line, message, mend=added if not entry and _well_formed(folder) else None)
        return
    if not isinstance(value, str):
        yield Flaw("name-format", line, "YAML does not read the name as text.", fix="Put it in double quotes.")
        return
    name = unicodedata.normalize("NFKC", value.strip())
    if not _well_formed(name):
        message = f"The name {shown(name)} is not lower-case letters and digits joined by single hyphens."
        yield Flaw("name-format", line, message)
    if len(name) > _MAX_NAME_CHARS:
        yield Flaw("name-too-long", line, f"The name has {len(name)} characters; the most is {_MAX_NAME_CHARS}.")
    if name != unicodedata.normalize("NFKC", folder):
        message = (
            f"The name is {shown(name)} but the folder is {shown(folder)}. "
            "Claude Code lists the skill by its folder, and other clients by its name."
        )
        yield Flaw("name-folder-mismatch", line, message)


def check_description(source: SkillText) -> Iterator[Flaw]:
    text, line = source.description, source.line_of("description")
    if not text:
        broken = no_description(source)
        yield Flaw("description-missing", line, broken.problem, fix=broken.next_step)
        return
    when = str(source.values.get("when_to_use") or "")
    if len(text) > MAX_DESCRIPTION_CHARS:
        clients = ("claude-code",) * (len(text) > _CLAUDE_ENTRY_CHARS) + ("codex", "copilot")
        cutters = "Claude Code and Codex cut" if "claude-code" in clients else "Codex cuts"
        message = (
            f"The description has {len(text):,} characters; the most is {MAX_DESCRIPTION_CHARS:,}. "
            f"{cutters} it, and Copilot CLI skips the skill."
        )
        yield Flaw("description-too-long", line, message, clients)
    if when and len(text) + len(when) > _CLAUDE_ENTRY_CHARS:
        message = f"Claude Code cuts the description and when_to_use at {_CLAUDE_ENTRY_CHARS:,} characters together."
        yield Flaw("when-to-use-cut", source.line_of("when_to_use"), message)
    if _mostly_latin(text) and not _SAYS_WHEN.search(text):
        also = " Only Claude Code shows when_to_use." if when else ""
        yield Flaw("no-when-to-use", line, f"The description does not say when to use the skill.{also}")


def check_optional_fields(source: SkillText) -> Iterator[Flaw]:
    values = source.values
    compatibility, metadata = values.get("compatibility"), values.get("metadata")
    if isinstance(compatibility, str) and len(compatibility.strip()) > _MAX_COMPATIBILITY_CHARS:
        message = f"compatibility has {len(compatibility):,} characters; the most is {_MAX_COMPATIBILITY_CHARS}."
        yield Flaw("compatibility-too-long", source.line_of("compatibility"), message)
    for key in ("license", "compatibility"):
        if not isinstance(values.get(key, ""), str):
            yield Flaw("field-type", source.line_of(key), f"{key} should be text.", fix="Write it as one text.")
    nested = [k for k, v in metadata.items() if isinstance(v, dict | list)] if isinstance(metadata, dict) else []
    if nested:
        message = f"The values of metadata should be text, but {shown(nested[0])} holds several values."
        yield Flaw("field-type", source.line_of("metadata"), message, fix="Write each value as one text.")


def check_unknown_fields(source: SkillText) -> Iterator[Flaw]:
    others = []
    for key in (key for key in source.values if key not in _KNOWN_FIELDS):
        if close := difflib.get_close_matches(key.lower()[:40], _KNOWN_FIELDS, n=1, cutoff=0.85):
            yield Flaw("unknown-field", source.line_of(key), f"{shown(key)} is not a field.", fix=f"Write {close[0]}.")
        elif " " in key:
            message = f"YAML takes {shown(key)} for a field of its own, so this line is no part of the one above."
            yield Flaw("unknown-field", source.line_of(key), message, fix="Indent the line, and quote the whole value.")
        else:
            others.append(key)
    if others:
        message = f"Not in the specification: {shown(', '.join(others))}."
        yield Flaw("unknown-field", source.line_of(others[0]), message, fix="Move such fields under metadata:.")


def check_hiding(source: SkillText) -> Iterator[Flaw]:
    key = "disable-model-invocation"
    if str(source.values.get(key)).lower() in ("true", "yes"):
        message = f"{key} hides the skill from the model in Claude Code and Copilot CLI, so it never loads unasked."
        yield Flaw("hidden-from-model", source.line_of(key), message, ("claude-code", "copilot"))
    if source.values.get("paths"):
        message = "paths hides the skill in Claude Code until the agent reads a file that matches."
        yield Flaw("hidden-from-model", source.line_of("paths"), message, ("claude-code",))


def _well_formed(name: str) -> bool:
    return name == name.lower() and all(word.isalnum() for word in name.split("-"))


def _mostly_latin(text: str) -> bool:
    """The words for "when" are known for languages in Latin script alone."""
    return sum(char > "\u024f" and char.isalpha() for char in text) < len(text) / 10
