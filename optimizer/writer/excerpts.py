"""Skills cut down to what a prompt needs. All of a prompt fits a context of 4,096 tokens."""

import re
from collections.abc import Sequence

from optimizer.offline.estimate import Estimator
from optimizer.skills.model import Skill

BODY_CHARS = 2400
MAX_NEIGHBOURS = 5
NEIGHBOUR_CHARS = 260

_CODE = re.compile(r"^[ \t]*(```|~~~).*?(?:^[ \t]*\1[^\n]*$|\Z)|<!--.*?(?:-->|\Z)", re.DOTALL | re.MULTILINE)
_CHECKLIST_ITEM = re.compile(r"^[ \t]*[-*] \[[ xX]\] .*\n?", re.MULTILINE)
_SECTION_START = re.compile(r"^(?=#{1,6} )", re.MULTILINE)
_SCOPE_HEADING = re.compile(r"#.*\b(?:when|overview|purpose|scope|trigger|use cases?|about)", re.IGNORECASE)


def clip(text: str, chars: int) -> str:
    """On one line, and cut at a word where it is over `chars`."""
    line = " ".join(text.split())
    return line if len(line) <= chars else line[: chars - 1].rsplit(" ", 1)[0] + "…"


def body_excerpt(body: str, chars: int = BODY_CHARS) -> str:
    """A short body's prose. Of a long one: the opening, the sections on its scope, and the start of each other one.

    It is one line with no code or checklist, since a small model that is shown a Markdown document copies it out.
    """
    prose = _CHECKLIST_ITEM.sub("", _CODE.sub("", body))
    sections = [part.strip() for part in _SECTION_START.split(prose) if part.strip()]
    if len(prose) <= chars:
        return " ".join(_on_one_line(section, chars) for section in sections)
    on_scope = [place for place, section in enumerate(sections) if place == 0 or _SCOPE_HEADING.match(section)]
    others = [place for place in range(len(sections)) if place not in on_scope]
    kept, left = {}, chars
    for places, reserve in ((on_scope, chars // 3 if others else 0), (others, 0)):
        for done, place in enumerate(places):
            share = max((left - reserve) // (len(places) - done), 80)
            if share <= left:
                kept[place] = _on_one_line(sections[place], share)
                left -= len(kept[place]) + 1
    return " ".join(kept[place] for place in sorted(kept))


def _on_one_line(section: str, chars: int) -> str:
    heading, _, rest = section.partition("\n")
    return clip(f"{heading.lstrip('# ')}: {rest}" if heading[0] == "#" else section, chars)


def neighbour_lines(skill: Skill, neighbours: Sequence[Skill], named_in: str = "") -> str:
    """The closest few neighbours, one a line. Those that `named_in` mentions come first."""
    others = sorted((other for other in neighbours if other.name != skill.name), key=lambda other: other.name)
    if len(others) > MAX_NEIGHBOURS:
        estimator = Estimator([(other.name, other.description) for other in others])
        likeness = estimator.scores([f"{skill.name} {skill.description}"])[0]
        named = set(re.findall(r"[\w-]+", named_in))
        ranked = sorted(zip(others, likeness, strict=True), key=lambda pair: (pair[0].name not in named, -pair[1]))
        others = [other for other, _ in ranked[:MAX_NEIGHBOURS]]
    return "\n".join(f"- {other.name}: {clip(other.description, NEIGHBOUR_CHARS)}" for other in others) or "None."
