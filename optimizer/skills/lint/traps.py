"""Checks for ways of writing frontmatter that some client skips or misreads."""

import re
from collections.abc import Iterator

from optimizer.skills.frontmatter import BOM, SkillText
from optimizer.skills.lint.flaw import Flaw, Mend, shown, skipped_by
from optimizer.skills.loose import Loose
from optimizer.skills.quoting import quoted
from optimizer.skills.splice import respell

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
