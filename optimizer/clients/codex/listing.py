"""Reads the list of skills that Codex shows its model, in a request or in a stored conversation."""

import re

_ENTRY = re.compile(r"^- (.+?): (?:(.*) )?\(file: .*\)$", re.MULTILINE)


def split_listing(text: str) -> tuple[str, str] | None:
    """The text before the list, and the list, if this text holds one."""
    before, heading, rest = text.partition("### Available skills\n")
    listing = f"\n{rest}".partition("\n### ")[0].partition("</skills_instructions>")[0]
    return (before, listing) if heading else None


def listed_entries(listing: str) -> dict[str, str]:
    return dict(_ENTRY.findall(listing))
