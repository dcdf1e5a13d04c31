"""Decode text as editors and spreadsheets save it."""

import codecs
import re
from pathlib import Path

from optimizer.base.errors import InputError

UTF_8 = "UTF-8"

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "UTF-32"),
    (codecs.BOM_UTF32_BE, "UTF-32"),
    (codecs.BOM_UTF16_LE, "UTF-16"),
    (codecs.BOM_UTF16_BE, "UTF-16"),
    (codecs.BOM_UTF8, UTF_8),
)
# Almost any bytes are valid Windows-1252. Long runs of high bytes are another script, and these pairs are UTF-8.
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{4}|[\xc2\xc3][\x80-\xbf]|\xe2\x80|[\x81\x8d\x8f\x90\x9d]")


def decode(data: bytes, path: Path) -> tuple[str, str]:
    """The text, with `\\n` line ends and no byte-order mark, and the name of its encoding."""
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), None) or _unmarked(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not {encoding} text.", "Save the file as UTF-8.") from error
    if "\0" in text:
        raise InputError(f"{path} is not a text file.", "Save it as UTF-8 text.")
    # Files joined with `cat` keep a mark at the start of each part.
    return re.sub(r"(?m)^\ufeff+", "", re.sub(r"\r\r\n|\r\n?", "\n", text)), encoding


def unfenced(text: str) -> str:
    """Without the code fence round a file that was copied from a chat. Lines keep their numbers."""
    first, _, rest = text.partition("\n")
    return "\n" + rest.rstrip().removesuffix("```") if re.fullmatch(r"```\w*\s*", first) else text


def _unmarked(data: bytes) -> str:
    even, odd = data[:2000:2].count(0), data[1:2000:2].count(0)
    if max(even, odd) > len(data[:2000]) / 10:
        return "UTF-16-BE" if even > odd else "UTF-16-LE"
    try:
        data.decode()
    except UnicodeDecodeError:
        return UTF_8 if _NOT_WESTERN.search(data) else "Windows-1252"
    return UTF_8
