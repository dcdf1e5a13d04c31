"""Checks for ways of writing frontmatter that some client skips or misreads."""

import re
from collections.abc import Iterator

from optimizer.skills.frontmatter import BOM, SkillText
from optimizer.skills.lint.flaw import Flaw, Mend, shown
from optimizer.skills.quoting import quoted

_TEXT_FIELDS = ("description", "when_to_use")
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
        raw, line = source.text[value.start : value.end], source.line(value.start)
        mend = Mend(value.start, value.end, quoted(value.text))
        if raw[0] in "[]{}\"'`@%*&!|>,-?":
            message = (
                f"{value.key} starts with {raw[0]} but is not valid YAML. OpenCode and Copilot CLI skip the skill."
            )
            yield Flaw("unquoted-symbol", line, message, mend=mend)
        elif not re.search(r":(\s|$)", raw):
            message = f"{value.key} is not valid YAML without quotes. OpenCode and Copilot CLI skip the skill."
            yield Flaw("unquoted-symbol", line, message, mend=mend)
        elif "\n" in raw:
            message = (
                f"{value.key} holds an unquoted colon and runs over several lines. Copilot CLI skips the skill, "
                "and Claude Code shows the body's first line as its description."
            )
            yield Flaw("unquoted-colon", line, message, mend=mend)
        else:
            message = f"{value.key} holds an unquoted colon, which is not valid YAML. Copilot CLI skips the skill."
            yield Flaw("unquoted-colon", line, message, ("copilot",), mend=mend)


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
    if offset >= 0:
        entry = next((entry for entry in source.entries if entry.start <= offset < entry.end), None)
        mend = Mend(entry.start, entry.end, quoted(entry.value)) if entry and isinstance(entry.value, str) else None
        message = "Claude Code ends the frontmatter at this ---, and loses all that follows it."
        yield Flaw("dashes-in-frontmatter", source.line(offset), message, mend=mend)


def check_repeats(source: SkillText) -> Iterator[Flaw]:
    seen = set()
    for entry in source.entries:
        if entry.key in seen:
            message = f"{shown(entry.key)} is given twice. Codex, OpenCode and Copilot CLI skip the skill."
            yield Flaw("duplicate-key", source.line(entry.key_start), message)
        seen.add(entry.key)
