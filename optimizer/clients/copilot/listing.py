"""Reads the list of skills that Copilot CLI shows its model, in a request or in a stored conversation."""

import html
import re

from optimizer.clients.listings import xml_entries

_BLOCK = re.compile(r"^<available_skills>\n(.*?)</available_skills>", re.DOTALL | re.MULTILINE)
_NAMES_ALONE = re.compile(r"^Additional skills available[^:\n]*: (.*)\s*\Z", re.MULTILINE)


def listing_text(prompt: str) -> str:
    """The list in a prompt, which is empty where there is none."""
    start = prompt.find("<available_skills>\n")  # This is far quicker than the pattern's own search.
    block = _BLOCK.search(prompt, start) if start >= 0 else None
    return block[1] if block else ""


def listed_entries(listing: str) -> dict[str, str]:
    rest = _NAMES_ALONE.search(listing)
    return xml_entries(listing) | dict.fromkeys(html.unescape(rest[1]).split(", ") if rest else (), "")
