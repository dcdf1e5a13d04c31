"""Writes text as a YAML value that every client reads alike, whether by YAML 1.1, YAML 1.2 or a lenient fallback."""

import re
import textwrap

_FOLD_WIDTH = 100

# Some clients end the frontmatter at any `---`, and YAML 1.1 takes U+0085, U+2028 and U+2029 for line ends.
_SPECIAL = r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]|(?<=--)-"
_NEEDS_ESCAPE = re.compile(rf'{_SPECIAL}|["\\]')
_NOT_FOLDABLE = re.compile(rf"{_SPECIAL}|\s\s|[^\S ]|^\s|\s$")
_NOT_PLAIN = re.compile(r"[:#\[\]{}*&!|>%@`\\]")
_ESCAPES = {"\n": r"\n", "\t": r"\t", '"': r"\"", "\\": "\\\\"}


def quoted(text: str) -> str:
    """One line in double quotes, which can hold any text."""
    return '"' + _NEEDS_ESCAPE.sub(lambda match: _ESCAPES.get(match[0], f"\\u{ord(match[0]):04x}"), text) + '"'


def plain(text: str) -> str | None:
    """The text itself, where it is words that no parser can take for anything else."""
    safe = text[:1].isalpha() and " " in text and not _NOT_PLAIN.search(text) and not _NOT_FOLDABLE.search(text)
    return text if safe else None


def folded_lines(text: str, indent: str) -> list[str] | None:
    """The lines of a `>-` block, where folding them gives the text back."""
    if not text or _NOT_FOLDABLE.search(text):
        return None
    lines = textwrap.wrap(text, _FOLD_WIDTH, break_long_words=False, break_on_hyphens=False)
    return [indent + line for line in lines]
