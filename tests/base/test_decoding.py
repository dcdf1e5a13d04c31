from pathlib import Path

import pytest

from optimizer.base.decoding import decode_input
from optimizer.base.errors import InputError

FILE = Path("a.csv")
WESTERN = ["un café", "a £3 fee", "così è", "où ça", "what’s due – “now”", "Größe ändern", "½ × 2°", "plain"]


@pytest.mark.parametrize("text", WESTERN)
@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_a_short_file_is_read_in_each_encoding(text, codec):
    assert decode_input(f"query\r\n{text}\r\n".encode(codec), FILE).text == f"query\n{text}\n"


@pytest.mark.parametrize(
    "text", ["", "\x1b[31mred\x1b[0m é", "why Ã© here?", "# coding: latin-1\né", "+AGE-", "日本😀"]
)
def test_valid_utf_8_is_never_taken_for_something_else(text):
    assert decode_input(text.encode(), FILE) == (text, "UTF-8")


def test_an_accent_far_into_a_file_is_seen():
    text = "plain words\n" * 50_000 + "un café noir"
    assert decode_input(text.encode("cp1252"), FILE) == (text, "Windows-1252")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("query\nсчёт за месяц".encode("cp1251"), "line 2: this is not UTF-8"),
        ("query\nun café\n".encode() + "un thé noir".encode("cp1252"), "line 2: this is not UTF-8"),
        ("query\n請求書をまとめて".encode("shift_jis"), "line 2: this is not UTF-8"),
        (b"query\0\1\2", "not a text file"),
    ],
)
def test_what_would_be_garbled_is_refused(data, cause):
    with pytest.raises(InputError, match=cause):
        decode_input(data, FILE)
