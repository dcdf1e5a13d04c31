"""Turn the bytes of a file that the user wrote into text."""

import re
from pathlib import Path
from typing import NamedTuple

from optimizer.base.errors import InputError
from optimizer.base.limits import MAX_TRIGGER_FILE_BYTES, read_limited

UTF_8 = "UTF-8"
LINE_END = r"\r\r\n|\r\n?|\n"

_ENCODINGS = {
    "ascii": UTF_8,
    "utf-8": UTF_8,
    "utf-8-sig": UTF_8,
    "utf-16": "UTF-16",
    "utf-16-le": "UTF-16-LE",
    "utf-16-be": "UTF-16-BE",
    "utf-32": "UTF-32",
    "cp1252": "Windows-1252",
}
"""Each codec that is read, and its name for users. With more code pages to choose from, short files are misread."""

# Almost any bytes are valid Windows-1252. Another script, or UTF-8 with a stray byte, comes out like this.
_GARBLED = re.compile(r"[^\0-\x7f]{4}|[ÂÃ][^\0-\x7fÀ-ÿ]|â€")
_NO_BREAK_SPACE = re.compile(r"^[ -]*+(?:[\w-]++ *+[:=]? *+)?\xa0", re.MULTILINE)


class Decoded(NamedTuple):
    text: str
    encoding: str


def decode(data: bytes, errors: str = "strict") -> Decoded:
    """The text of a file as an editor or a spreadsheet saved it. `errors` is as for `bytes.decode`."""
    import chardet  # It takes a tenth of a second to load.

    found = chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS, no_match_encoding="utf-8", compat_names=False
    )
    codec = found["encoding"] or "utf-8"
    return Decoded(data.decode(codec, errors), _ENCODINGS[codec])


def decode_input(data: bytes, path: Path) -> Decoded:
    """The text of a file that the user wrote, with `\\n` line ends. Raises `InputError` if it is not sound text."""
    try:
        text, encoding = decode(data)
    except UnicodeDecodeError as error:
        raise _not_text(path, data.count(b"\n", 0, error.start), error.encoding.upper()) from error
    if "\0" in text:
        raise InputError(f"{path} is not a text file.", "Save it as UTF-8 text.")
    if encoding == "Windows-1252" and (garbled := _GARBLED.search(text)):
        raise _not_text(path, text.count("\n", 0, garbled.start()), UTF_8)
    # Files that were joined with `cat` keep a byte-order mark at the start of each part.
    return Decoded(re.sub(r"(?m)^\ufeff+", "", re.sub(LINE_END, "\n", text)), encoding)


def read_text(path: Path, max_bytes: int = MAX_TRIGGER_FILE_BYTES) -> str:
    return decode_input(read_limited(path, max_bytes), path).text


def _not_text(path: Path, lines_before: int, encoding: str) -> InputError:
    return InputError(f"{path}, line {lines_before + 1}: this is not {encoding} text.", "Save the file as UTF-8.")


def no_break_space_advice(text: str, first_line: int = 1) -> str:
    """The next step for YAML or TOML that does not parse and has a no-break space before a value. Otherwise "".

    Text that was copied from a web page often has one. It cannot be seen, and parsers do not name it.
    """
    found = _NO_BREAK_SPACE.search(text)
    line = first_line + text.count("\n", 0, found.start()) if found else 0
    return f"Line {line} has a no-break space. Type an ordinary space there." if found else ""
