"""Reads the list of skills that Codex shows its model, in a request or in a stored conversation."""

import re

_BLOCK = re.compile(r"^(.*?)### Available skills\n(.*?)(?:^### |</skills_instructions>|\Z)", re.DOTALL | re.MULTILINE)
_ENTRY = re.compile(r"^- (.+?): (?:(.*) )?\(file: .*\)$", re.MULTILINE)


def split_listing(text: str) -> tuple[str, str] | None:
    """The text before the list, and the list, if this text holds one."""
    block = _BLOCK.search(text) if "### Available skills\n" in text else None
    return (block[1], block[2]) if block else None


def listed_entries(listing: str) -> dict[str, str]:
    return dict(_ENTRY.findall(listing))
