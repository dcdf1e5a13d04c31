"""The json5 package's grammar, with Python's spellings of its constants and comments.

Trigger sets that were pasted from Python code hold `True`, `None` and `#` comments, often beside JSON's own spellings.
Neither `json5.loads` nor `ast.literal_eval` reads such a mixture. The package has no public way to add a spelling, so
this uses its parser class, and pyproject.toml pins its version. Import this module late: most files are plain JSON.
"""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from json5.lib import _convert
from json5.parser import Parser

_SPELLINGS = {"true": ("True", "TRUE"), "false": ("False", "FALSE"), "null": ("None",), "//": ("#",)}


class _Grammar(Parser):
    def _str(self, s: str) -> None:
        match = super()._str
        self._choose([partial(match, spelling) for spelling in (s, *_SPELLINGS.get(s, ()))])


def raw_decode(text: str, start: int, object_pairs_hook: Callable[[Any], Any]) -> tuple[Any, int]:
    """The value at `start` and the place after it, as `json.JSONDecoder.raw_decode` gives them."""
    tree, failure, end = _Grammar(text, "", start).parse({"_strict": False, "_consume_trailing": False})
    if failure:
        raise json.JSONDecodeError(f"Unexpected {text[end]!r}" if text[end:] else "Unexpected end", text, end)
    return _convert(tree, None, None, None, None, object_pairs_hook, allow_duplicate_keys=True), end
