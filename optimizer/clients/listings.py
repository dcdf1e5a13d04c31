"""Reads the list of skills that a client shows its model, and says what in a skill would spoil its entry."""

import html
import re
from collections.abc import Callable, Sequence

from optimizer.clients.protocol import Listing, ListingStatus, StagedSkill
from optimizer.clients.registry import AGENT_CLIS, frontmatter_traps
from optimizer.skills.lint.rules import Finding
from optimizer.skills.lint.run import listing_findings
from optimizer.skills.model import Skill

_BULLET = re.compile(r"- (?P<name>[^\s:()]+(?::[^\s:()]+)*)(?: \([^\s()]+\))?(?::(?: (?P<text>.*))?)?")
_SKILL_ELEMENT = re.compile(r"<skill>(.*?)</skill>", re.DOTALL)
_SAME_START = 8


Cause = tuple[str, str]
"""Why a skill is not shown in full, and what to do about it."""


_LISTING = re.compile(r"^<available_skills>$.*^</available_skills>$", re.DOTALL | re.MULTILINE)

_LINT = "Run `optimize-description lint` on the skill."

_UNREADABLE = ("The client could not read the skill's frontmatter, or found no name in it.", _LINT)

_MISREAD = ("The client sets no length limit, but it reads this frontmatter differently.", _LINT)

_UNSEEN_BY_TRIALS = ("needs-approval", "inline-shell", "folder-not-searched", "link-skipped", "plugin-manifest")
_UNSEEN = "Trials use a copy of the skill, which may load all the same."


def spoiling_findings(skill: Skill, clients: Sequence[str]) -> list[Finding]:
    """The lint findings that would make a measurement of this description on these clients misleading.

    A client that is not an agent CLI reads any skill, so with one of those, a finding that hurts any CLI counts. A
    value that is not valid YAML always counts, and so does an `apply` that was left unfinished.
    """
    named = {client.partition(":")[0] for client in clients}
    measured = named if named.issubset(AGENT_CLIS) else set(AGENT_CLIS)
    return [
        each.model_copy(update={"message": f"{each.message} {_UNSEEN}"}) if each.rule in _UNSEEN_BY_TRIALS else each
        for each in listing_findings(skill, frontmatter_traps())
        if each.rule != "manual-only-ignored"  # A trial on such a client shows what really happens there.
        and (measured.intersection(each.clients) or each.rule.startswith(("unquoted-", "unfinished-")))
    ]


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


def listing_in(prompt: str, skills: Sequence[StagedSkill], why_hidden: Callable[[str], Cause | None]) -> Listing:
    """The `<available_skills>` listing in a prompt. `why_hidden` names the setting, if any, that hides a skill."""
    found = _LISTING.search(prompt)
    text = found[0] if found else ""
    entries = xml_entries(text)
    statuses = {skill.name: status_of(entries.get(skill.name), skill.description) for skill in skills}
    causes = {
        name: why_hidden(name) or _UNREADABLE if status == "absent" else _MISREAD
        for name, status in statuses.items()
        if status != "full"
    }
    return Listing(entries, len(text), causes)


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
