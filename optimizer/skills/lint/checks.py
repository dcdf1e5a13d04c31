"""Checks for ways of writing frontmatter that some client skips or misreads."""

import difflib
import os
import re
import unicodedata
from collections.abc import Iterator
from urllib.parse import unquote

from optimizer.base.errors import InputError
from optimizer.base.limits import MAX_SKILL_FILE_BYTES, OverLimit, read_limited
from optimizer.base.safe_yaml import load_yaml
from optimizer.skills.edit import quoted, respell
from optimizer.skills.frontmatter import BOM, Loose, SkillText
from optimizer.skills.lint.rules import Flaw, Mend, shown, skipped_by
from optimizer.skills.model import MAX_DESCRIPTION_CHARS
from optimizer.skills.read import NOT_HELPERS, no_description
from optimizer.skills.trees import scan_tree

_TEXT_FIELDS = ("description", "when_to_use")
_STRICT_TYPES = {
    "argument-hint": (str, "text", "copilot"),
    "user-invocable": (bool, "a bare true or false", "copilot"),
    "disable-model-invocation": (bool, "a bare true or false", "copilot"),
    "metadata": (dict, "key: value lines", "codex"),
}
_HASH_TAIL = re.compile(r"(?P<gap>[ \t]+|[ \t]*\r?\n[ \t]+)(?P<tail>#[^\r\n]*(?:\r?\n[ \t]+#\S[^\r\n]*)*)")


def check_opening(source: SkillText) -> Iterator[Flaw]:
    start = int(source.text.startswith(BOM))
    if start:
        message = "The file starts with a byte order mark, so Codex skips the skill."
        yield Flaw("byte-order-mark", 1, message, mend=Mend(0, 1, ""))
    if source.lead:
        message = (
            "There is blank space before the opening ---. Claude Code shows --- as the description, "
            "and Codex, Gemini CLI, OpenCode and Copilot CLI skip the skill."
        )
        yield Flaw("blank-before-frontmatter", 1, message, mend=Mend(start, start + len(source.lead), ""))


def check_unquoted(source: SkillText) -> Iterator[Flaw]:
    for value in source.loose:
        raw = source.text[value.start : value.end]
        clients = _hurt_by(value, source.text[source.text.index(":", value.key_start) + 1 : value.end])
        if raw[0] not in "[]{}\"'`@%*&!|>,-?" and re.search(r":(\s|$)", raw):
            rule, cause = "unquoted-colon", f"{value.key} holds an unquoted colon, which is not valid YAML."
        else:
            rule, cause = "unquoted-symbol", f"{value.key} is not valid YAML as it is written: {shown(raw)}."
        effect = skipped_by([client for client in clients if client != "claude-code"])
        if "claude-code" in clients:
            effect += " Claude Code shows the body's first line as its description."
        mend = Mend(value.start, value.end, quoted(value.text))
        yield Flaw(rule, source.line(value.start), f"{cause} {effect}", clients, mend=mend)


def _hurt_by(value: Loose, after_key: str) -> tuple[str, ...]:
    """Each client but Copilot CLI has a fallback for broken YAML, and only Gemini CLI's takes everything."""
    first_line, wrapped, _ = after_key.lstrip(" \t").partition("\n")
    in_quotes = first_line.startswith(("'", '"'))
    only_escapes = in_quotes and "\\ud" in first_line.lower()
    simple_key = value.key.isidentifier() and not value.nested
    hurt = {
        "claude-code": wrapped or value.nested or re.search(r"[\d.]", value.key) or (in_quotes and not only_escapes),
        "codex": wrapped or in_quotes or first_line.startswith("*"),
        "opencode": not only_escapes and not (simple_key and re.match(r"[^'\"\[].*:", first_line)),
        "copilot": True,
    }
    return tuple(client for client, fails in hurt.items() if fails)


def check_types(source: SkillText) -> Iterator[Flaw]:
    for key, (kind, wording, client) in _STRICT_TYPES.items():
        entry = source.entry(key)
        if entry and entry.value is not None and not isinstance(entry.value, kind):
            raw = source.text[entry.start : entry.end]
            mend = Mend(entry.start, entry.end, quoted(raw)) if kind is str and re.fullmatch(r"[^*&-].*", raw) else None
            message = f"YAML does not read {key} as {wording}. {skipped_by([client])}"
            fix = "Put the value in double quotes." if kind is str else f"Write it as {wording}."
            yield Flaw("wrong-type", source.line(entry.key_start), message, (client,), fix, mend)


def check_hashes(source: SkillText) -> Iterator[Flaw]:
    for entry in filter(None, map(source.entry, _TEXT_FIELDS)):
        cut = _HASH_TAIL.match(source.text, entry.end, source.front_end)
        if not cut or entry.style or not isinstance(entry.value, str):
            continue
        tail, line = " ".join(cut["tail"].split()), source.line(cut.start("tail"))
        message = f"YAML takes {shown(tail)} for a comment, so every client cuts the {entry.key} there."
        if re.match(r"#[^\s#]", tail) and (cut["gap"] == " " or tail[1].isdigit()):
            mend = Mend(entry.start, cut.end(), quoted(f"{entry.value} {tail}"))
            yield Flaw("cut-at-hash", line, message, mend=mend)
        elif cut["gap"] == " " and not entry.value.endswith((".", "!", "?", "。")):
            yield Flaw("comment-in-description", line, message)


def check_dashes(source: SkillText) -> Iterator[Flaw]:
    offset = source.text.find("---", source.front_start, source.front_end)
    if offset >= 0 and _description_if_cut(source, offset) != source.description:
        entry = next((entry for entry in source.entries if entry.start <= offset < entry.end), None)
        mend = Mend(entry.start, entry.end, quoted(entry.value)) if entry and isinstance(entry.value, str) else None
        message = "Claude Code ends the frontmatter at this ---, and misreads the description."
        yield Flaw("dashes-in-frontmatter", source.line(offset), message, mend=mend)


def _description_if_cut(source: SkillText, offset: int) -> str | None:
    cut = respell(source, offset, source.front_end, source.newline)
    return cut.description if cut else None


def check_repeats(source: SkillText) -> Iterator[Flaw]:
    seen = set()
    for entry in source.entries:
        if entry.key in seen:
            clients = ("codex",) * (entry.key in ("name", "description", "metadata")) + ("opencode", "copilot")
            message = f"{shown(entry.key)} is given twice. {skipped_by(clients)}"
            yield Flaw("duplicate-key", source.line(entry.key_start), message, clients)
        seen.add(entry.key)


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


_CODEX_SETTINGS = "agents/openai.yaml"

_FENCE = re.compile(r"\s*(`{3,}|~{3,})")
_CODE = re.compile(r"`[^`]*`")
_LINK = re.compile(r"\]\((?:<([^<>]{1,300})>|([^()\s]{1,300}))(?: \"[^\"]{0,300}\")?\)|^ {0,3}\[[^\]^]+\]: (\S+)$")
_BUNDLED = re.compile(r"(?<![\w/.$}>-])(?:\./)?((?:scripts|references|assets)/[\w./-]{1,200}\.\w{1,6})(?![\w*<{/-])")
_NOT_A_FILE = re.compile(r"^[/~]|[:*<>{}$\[\]]|\.\.\.|path/to|^www\.")


def check_references(source: SkillText) -> Iterator[Flaw]:
    seen = set()
    for line, target in _references(source):
        if target not in seen and not os.path.exists(source.path.parent / target):  # noqa: PTH110
            yield Flaw("missing-file", line, f"{shown(target)} is referred to, but is not there.")
        seen.add(target)


def check_tree(source: SkillText) -> Iterator[Flaw]:
    try:
        links = scan_tree(source.path.parent, NOT_HELPERS).links_out
    except OverLimit as error:
        yield Flaw("over-limit", 1, error.message, fix=error.next_step)
        return
    for link in links:
        yield Flaw(
            "link-not-staged", 1, f"The link {shown(link)} leads to no file of the skill, so trials go without it."
        )


def check_codex_settings(source: SkillText) -> Iterator[Flaw]:
    file = source.path.parent / _CODEX_SETTINGS
    try:
        settings = load_yaml(read_limited(file, MAX_SKILL_FILE_BYTES).decode("utf-8-sig", "replace"), file)
    except (OSError, InputError):
        return
    match settings:
        case {"policy": {"allow_implicit_invocation": False}}:
            message = f"allow_implicit_invocation: false in {_CODEX_SETTINGS} hides the skill from the model in Codex."
            yield Flaw("hidden-from-model", 1, message, ("codex",))


def _references(source: SkillText) -> Iterator[tuple[int, str]]:
    """Links, and paths under the specification's three folders. Code blocks often speak of the user's own project."""
    fence = ""
    for number, line in enumerate(source.body.split("\n"), source.line(source.body_start)):
        marker = _FENCE.match(line)
        if marker and marker[1].startswith(fence):
            fence = "" if fence else marker[1]
        elif not fence:
            links = ("".join(groups) for groups in _LINK.findall(_CODE.sub("", line)))
            for target in (*links, *_BUNDLED.findall(line)):
                path = unquote(re.split(r"[#?]", target)[0]).removeprefix("./")
                if re.search(r"[./]", path) and not _NOT_A_FILE.search(path):
                    yield number, path
