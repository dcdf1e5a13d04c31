"""Changes one part of a SKILL.md and no other byte.

Each change is parsed again, and is refused unless it changed only what was asked.
"""

import re
import textwrap
from collections.abc import Iterator

from optimizer.base.errors import InputError
from optimizer.base.safe_yaml import YamlEntry
from optimizer.skills.frontmatter import SkillText, parse_skill_text, with_lf

_BLOCK = re.compile(r"[^|>]*[|>][-+0-9]*(?P<comment>[^\r\n]*)\s*?(?P<indent> *)(?=\S|\Z)")
_FOLD_WIDTH = 100

# Some clients end the frontmatter at any `---`, and YAML 1.1 takes U+0085, U+2028 and U+2029 for line ends.
_SPECIAL = r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]|(?<=--)-"
_NEEDS_ESCAPE = re.compile(rf'{_SPECIAL}|["\\]')
_NOT_FOLDABLE = re.compile(rf"{_SPECIAL}|\s\s|[^\S ]|^\s|\s$")
_NOT_PLAIN = re.compile(r"[:#\[\]{}*&!|>%@`\\]")
_ESCAPES = {"\n": r"\n", "\t": r"\t", '"': r"\"", "\\": "\\\\"}


class CannotSplice(InputError):
    """The file is written in a way that ties the description to other fields."""


def with_description(source: SkillText, description: str) -> SkillText:
    """The file under another description, in the author's own style of writing it where that is safe."""
    description = description.strip()
    if description == source.description:
        return source
    if re.search(r"[\ud800-\udfff]", description):
        raise InputError("The new description is not valid Unicode.", "Remove the broken character from it.")
    for start, end, spelling in _replacements(source, description):
        changed = respell(source, start, end, spelling)
        if changed and changed.values == source.values | {"description": description}:
            return changed
    raise CannotSplice(
        f"The description in {source.path} cannot be changed alone: it is repeated, or shared through a YAML anchor.",
        "Write it once, as description: followed by its text.",
    )


def with_description_of(source: SkillText, earlier: SkillText) -> SkillText:
    """The file with the description of an earlier version of it, spelled as it was there."""
    now, then = source.entry("description"), earlier.entry("description")
    if now:
        spelling = earlier.text[then.key_start : then.end].replace(earlier.newline, source.newline) if then else ""
        # A block's comment is inside its span, and was moved behind the value if that is now in quotes.
        block = _block(earlier, then) if then else None
        moved = block["comment"] if block and source.text.startswith(block["comment"], now.end) else ""
        changed = respell(source, now.key_start, now.end + len(moved), spelling)
        if changed and changed.description == earlier.description and changed.fields == source.fields:
            return changed
    return with_description(source, earlier.description)


def with_body(source: SkillText, body: str) -> SkillText:
    """The file with another body, in the file's own line ends."""
    body = with_lf(body)
    if body == source.body:
        return source
    head = source.text[: source.body_start]
    if not head.endswith("\n"):
        head = head.removesuffix("\r") + source.newline
    return parse_skill_text(head + body.replace("\n", source.newline), source.path)


def respell(source: SkillText, start: int, end: int, spelling: str) -> SkillText | None:
    """The file with a span of its frontmatter replaced, or None where that breaks it or moves its end."""
    try:
        changed = parse_skill_text(source.text[:start] + spelling + source.text[end:], source.path)
    except InputError:
        return None
    return changed if changed.body == source.body else None


def quoted(text: str) -> str:
    """Any text as one line in double quotes, which YAML 1.1, YAML 1.2 and the clients' fallbacks all read alike."""
    return '"' + _NEEDS_ESCAPE.sub(lambda match: _ESCAPES.get(match[0], f"\\u{ord(match[0]):04x}"), text) + '"'


def _replacements(source: SkillText, description: str) -> Iterator[tuple[int, int, str]]:
    entries = [entry for entry in source.entries if entry.key == "description"]
    if not entries:
        yield source.front_end, source.front_end, f"description: {quoted(description)}{source.newline}"
    elif len(entries) == 1:
        for spelling in _spellings(source, entries[0], description):
            yield entries[0].start, entries[0].end, spelling


def _spellings(source: SkillText, entry: YamlEntry, description: str) -> Iterator[str]:
    """Ways to write the value, best first."""
    if block := _block(source, entry):
        if lines := _folded_lines(description, block["indent"] or "  "):
            yield source.newline.join([">-" + block["comment"], *lines])
        yield quoted(description) + block["comment"]
        return
    gap = " " if entry.start == entry.end else ""
    commented = source.text[entry.end :].lstrip(" \t").startswith("#")
    if not entry.style and not commented and (bare := _plain(description)):
        yield gap + bare
    yield gap + quoted(description)


def _block(source: SkillText, entry: YamlEntry) -> re.Match[str] | None:
    return _BLOCK.match(source.text, entry.start, entry.end) if entry.style in (">", "|") else None


def _plain(text: str) -> str | None:
    """The text itself, if it is safe without quotes because no parser can take it for anything else."""
    safe = text[:1].isalpha() and " " in text and not _NOT_PLAIN.search(text) and not _NOT_FOLDABLE.search(text)
    return text if safe else None


def _folded_lines(text: str, indent: str) -> list[str] | None:
    """The lines of a `>-` block, or None if folding them would not give the text back."""
    if not text or _NOT_FOLDABLE.search(text):
        return None
    lines = textwrap.wrap(text, _FOLD_WIDTH, break_long_words=False, break_on_hyphens=False)
    return [indent + line for line in lines]
