"""Reads the list of skills that a client shows its model."""

import html
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from optimizer.clients.protocol import Cause, Listing, ListingStatus, StagedSkill

_BULLET = re.compile(r"- (?P<name>[^\s:()]+(?::[^\s:()]+)*)(?: \([^\s()]+\))?(?::(?: (?P<text>.*))?)?")
_LISTING = re.compile(r"^<available_skills>$.*^</available_skills>$", re.DOTALL | re.MULTILINE)
_SKILL_ELEMENT = re.compile(r"<skill>(.*?)</skill>", re.DOTALL)
_ENTRY = re.compile(r"<name>[^<]*(?P<rest></name>.*?<location>(?P<path>[^<]*)</location>)", re.DOTALL)
_SAME_START = 8

_LINT = "Run `optimize-description lint` on the skill."
_UNREADABLE = ("The client could not read the skill's frontmatter, or found no name in it.", _LINT)
_MISREAD = ("The client sets no length limit, but it reads this frontmatter differently.", _LINT)
_DISPLACED = (
    "Another installed skill has the same name, and the client lists only one of them.",
    "Rename one of the two skills.",
)


def status_of(shown: str | None, description: str) -> ListingStatus:
    """How much of a description is in its entry. Spacing, escaping and text that the client adds do not count.

    An entry that holds other text in place of the description is `name_only`: no rewording would reach the model.
    """
    if shown is None:
        return "absent"
    whole, seen = _bare(description), _bare(shown)
    if seen and whole in seen:
        return "full"
    start = seen.rstrip(".…")[:_SAME_START]
    return "truncated" if start and (whole.startswith(start) or whole[:_SAME_START] in seen) else "name_only"


def explained_listing(
    entries: Mapping[str, str], chars: int, skills: Sequence[StagedSkill], cause_of: Callable[[StagedSkill], Cause]
) -> Listing:
    """A listing with these entries, and a cause for each staged skill that it does not show in full."""
    lacking = (skill for skill in skills if status_of(entries.get(skill.name), skill.description) != "full")
    return Listing(entries, chars, {skill.name: cause_of(skill) for skill in lacking})


def listing_by_place(
    prompt: str, skills: Sequence[StagedSkill], why_hidden: Callable[[StagedSkill], Cause | None]
) -> Listing:
    """The `<available_skills>` listing in a prompt. `why_hidden` names the setting, if any, that hides a skill.

    The client puts no plugin's name in front, and keeps only one of the skills that have the same name. It says where
    that one lies, and so each entry gets the name that its skill has in the set-up.
    """
    by_path = {str(skill.path): skill for skill in skills}
    stated = Counter(skill.stated_name for skill in skills)

    def renamed(entry: re.Match[str]) -> str:
        skill = by_path.get(html.unescape(entry["path"]))
        return f"<name>{skill.name}{entry['rest']}" if skill and skill.name != skill.stated_name else entry[0]

    def cause_of(skill: StagedSkill) -> Cause:
        if skill.name in entries:
            return _MISREAD
        return why_hidden(skill) or (_DISPLACED if stated[skill.stated_name] > 1 else _UNREADABLE)

    found = _LISTING.search(_ENTRY.sub(renamed, prompt))
    text = found[0] if found else ""
    entries = xml_entries(text)
    return explained_listing(entries, len(text), skills, cause_of)


def bullet_entries(text: str, skills: Sequence[StagedSkill]) -> dict[str, str]:
    """Entries written as `- name: description` or `- name`. A description may run over several lines.

    A line of a staged description that looks like an entry stays part of that description.
    """
    own_lines = {skill.name: skill.description.splitlines()[1:] for skill in skills}
    entries: dict[str, list[str]] = {}
    name = None
    for line in text.splitlines():
        entry = _BULLET.fullmatch(line)
        if name is not None and (entry is None or _continues(line, entries[name], own_lines.get(name, []))):
            entries[name].append(line)
        elif entry:
            name = entry["name"]
            entries[name] = [entry["text"] or ""]
    return {name: "\n".join(lines).strip() for name, lines in entries.items()}


def xml_entries(text: str) -> dict[str, str]:
    """Entries written as `<skill><name>…</name><description>…</description></skill>`, with entities decoded."""
    elements = _SKILL_ELEMENT.findall(text)
    return {name: _child(element, "description") for element in elements if (name := _child(element, "name"))}


def _bare(text: str) -> str:
    return "".join(html.unescape(html.unescape(text)).split())  # Twice, for an escaped text that held an entity.


def _continues(line: str, so_far: Sequence[str], own_lines: Sequence[str]) -> bool:
    expected = own_lines[len(so_far) - 1 : len(so_far)]
    return bool(so_far[0] and expected) and expected[0].startswith(line.rstrip("…"))


def _child(element: str, tag: str) -> str:
    found = re.search(f"<{tag}>(.*)</{tag}>" if tag == "description" else f"<{tag}>(.*?)</{tag}>", element, re.DOTALL)
    return html.unescape(found[1].strip()) if found else ""
