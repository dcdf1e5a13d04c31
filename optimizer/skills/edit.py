"""Changes one part of a SKILL.md and no other byte, and writes several such changes together.

Each change is parsed again, and is refused unless it changed only what was asked.
"""

import os
import re
import shlex
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from optimizer.base.documents import Notice
from optimizer.base.errors import InputError
from optimizer.base.safe_yaml import YamlEntry
from optimizer.base.storage import write_atomic
from optimizer.skills.frontmatter import SkillText, parse_skill_text, with_lf
from optimizer.skills.trees import APPLY_MARKER

_BLOCK = re.compile(r"[^|>]*[|>][-+0-9]*(?P<comment>[^\r\n]*)\s*?(?P<indent> *)(?=\S|\Z)")


_FOLD_WIDTH = 100

# Some clients end the frontmatter at any `---`, and YAML 1.1 takes U+0085, U+2028 and U+2029 for line ends.
_SPECIAL = r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]|(?<=--)-"
_NEEDS_ESCAPE = re.compile(rf'{_SPECIAL}|["\\]')
_NOT_FOLDABLE = re.compile(rf"{_SPECIAL}|\s\s|[^\S ]|^\s|\s$")
_NOT_PLAIN = re.compile(r"[:#\[\]{}*&!|>%@`\\]")
_ESCAPES = {"\n": r"\n", "\t": r"\t", '"': r"\"", "\\": "\\\\"}


_DRAFT = re.compile(r"\.[0-9a-f]{12}\.tmp")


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


@dataclass(frozen=True)
class FileRewrite:
    """A file's whole text, as it is and as it shall be."""

    path: Path
    before: str
    after: str

    def is_written(self) -> bool:
        return self.path.is_file() and self.path.read_bytes() == self.after.encode()


def rewrite_all(rewrites: Sequence[FileRewrite]) -> None:
    """Replace each file atomically. If one fails, or on Ctrl-C, the files before it are put back."""
    try:
        for rewrite in rewrites:
            if rewrite.path.read_bytes() != rewrite.before.encode():
                raise InputError(f"{rewrite.path} changed just now, so nothing was written.", "Run the command again.")
            write_atomic(rewrite.path, rewrite.after)
    except BaseException:
        for rewrite in rewrites:
            if rewrite.is_written():
                write_atomic(rewrite.path, rewrite.before)
        raise


def sweep_drafts(rewrite: FileRewrite) -> None:
    """Remove the temporary file that a kill left while this change was being made or undone."""
    texts = (rewrite.before.encode(), rewrite.after.encode())
    for draft in rewrite.path.resolve().parent.glob(".*.tmp"):
        if _DRAFT.fullmatch(draft.name) and any(text.startswith(draft.read_bytes()) for text in texts):
            draft.unlink()


@dataclass(frozen=True)
class UnfinishedApply:
    """An `apply` or undo of several files that was killed, so that only some of them may have been written."""

    marker: Path
    run_dir: Path

    @property
    def message(self) -> str:
        return f"An apply or undo of {self.run_dir} was stopped part-way, so only some of its skills may be changed."

    @property
    def next_step(self) -> str:
        if not self.run_dir.is_dir():
            return f"That run's folder is gone, so check the skills by hand and delete {self.marker}."
        command = f"optimize-description apply {shlex.quote(str(self.run_dir))}"
        return f"Run `{command}` to write all its changes, or add --undo to take them all back."


def apply_marker(file: Path) -> Path:
    """The file that lies beside a SKILL.md while `apply` writes it along with others.

    It holds the path of the run folder, relative to itself so that the project can be moved.
    """
    return (file.resolve() if file.is_symlink() else file).with_name(APPLY_MARKER)


def unfinished_apply(file: Path) -> UnfinishedApply | None:
    """The killed `apply` that left its marker beside this SKILL.md, if there is one."""
    marker = apply_marker(file)
    # An empty marker was cut off by the kill, and no skill is written before all the markers are.
    run_dir = os.fsdecode(marker.read_bytes()) if marker.is_file() else ""
    return UnfinishedApply(marker, Path(os.path.realpath(marker.parent / run_dir))) if run_dir else None


def unfinished_apply_notices(files: Iterable[Path]) -> list[Notice]:
    """One notice for each killed `apply` among these SKILL.md files."""
    by_run = {found.run_dir: found for found in map(unfinished_apply, files) if found}
    return [Notice(code="unfinished-apply", message=each.message, next_step=each.next_step) for each in by_run.values()]
