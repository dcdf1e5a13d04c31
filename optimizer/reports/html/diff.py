"""The difference between two texts, word by word."""

import re
from difflib import SequenceMatcher
from typing import Literal

Change = Literal["same", "del", "ins"]

# Scripts that are written without spaces are compared a character at a time.
_TOKEN = re.compile(r"[\u2e80-\u9fff\u0e00-\u0e7f]|[^\s\u2e80-\u9fff\u0e00-\u0e7f]+ ?|\s")


def word_diff(before: str, after: str) -> list[tuple[Change, str]]:
    old, new = _TOKEN.findall(before), _TOKEN.findall(after)
    matcher = SequenceMatcher(None, [word.strip() for word in old], [word.strip() for word in new], autojunk=False)
    pieces: list[tuple[Change, str]] = []
    for change, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        removed, added = "".join(old[old_start:old_end]), "".join(new[new_start:new_end])
        if change == "equal":
            pieces.append(("same", added))
        else:
            pieces += [("del", removed), ("ins", added)]
    return [piece for piece in pieces if piece[1]]
