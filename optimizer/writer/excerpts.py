"""The inputs that several prompts share, cut to size so that a whole prompt fits a context of 4,096 tokens."""

import re
from collections.abc import Sequence

from optimizer.base.text import clip_at_word
from optimizer.offline.estimate import Estimator
from optimizer.queries.model import Message
from optimizer.skills.model import Skill
from optimizer.writer.protocol import EarlierCandidate

BODY_CHARS = 2400
_MAX_NEIGHBOURS = 5
_NEIGHBOUR_CHARS = 260
_MAX_ATTEMPTS = 4
_ATTEMPT_CHARS = 400
_USUAL_CHARS = 560

_CODE = re.compile(r"^[ \t]*(```|~~~).*?(?:^[ \t]*\1[^\n]*$|\Z)|<!--.*?(?:-->|\Z)", re.DOTALL | re.MULTILINE)
_CHECKLIST_ITEM = re.compile(r"^[ \t]*[-*] \[[ xX]\] .*\n?", re.MULTILINE)
_SECTION_START = re.compile(r"^(?=#{1,6} )", re.MULTILINE)
_SCOPE_HEADING = re.compile(r"#.*\b(?:when|overview|purpose|scope|trigger|use cases?|about)", re.IGNORECASE)


def body_excerpt(body: str, chars: int = BODY_CHARS) -> str:
    """The prose of a skill's body, in about `chars` characters at most.

    Of a long body it keeps the opening, the sections on scope, and the start of each other section. The result is one
    line with no code or checklist, since a small model that is shown a Markdown document copies it out.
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
    return clip_at_word(f"{heading.lstrip('# ')}: {rest}" if heading[0] == "#" else section, chars)


def neighbour_lines(skill: Skill, neighbours: Sequence[Skill], named_in: str = "") -> str:
    """The closest few neighbours, one a line. Those that `named_in` mentions come first."""
    others = sorted((other for other in neighbours if other.name != skill.name), key=lambda other: other.name)
    if len(others) > _MAX_NEIGHBOURS:
        estimator = Estimator([(other.name, other.description) for other in others])
        likeness = estimator.scores([f"{skill.name} {skill.description}"])[0]
        named = set(re.findall(r"[\w-]+", named_in))
        ranked = sorted(zip(others, likeness, strict=True), key=lambda pair: (pair[0].name not in named, -pair[1]))
        others = [other for other, _ in ranked[:_MAX_NEIGHBOURS]]
    return (
        "\n".join(f"- {other.name}: {clip_at_word(other.description, _NEIGHBOUR_CHARS)}" for other in others) or "None."
    )


def attempt_lines(attempts: Sequence[EarlierCandidate]) -> str:
    """The latest attempts for a prompt. They are numbered, so that no two rounds of a search ask the same thing."""
    lines = []
    for number, attempt in list(enumerate(attempts, 1))[-_MAX_ATTEMPTS:]:
        score = "" if attempt.train_score is None else f"scored {attempt.train_score:.0%}"
        outcome = "; ".join(filter(None, [score, attempt.refusal])) or "not scored"
        lines.append(f"Attempt {number} ({outcome}): {clip_at_word(attempt.description, _ATTEMPT_CHARS)}")
    return "\n".join(lines) or "None."


def length_rule(max_chars: int, shown_chars: int | None = None) -> str:
    """The sentence that tells a model how long a description should be."""
    # Models count sentences and words better than characters. Told only a limit, a small one copies out the body.
    words = max(min(max_chars, shown_chars or max_chars, _USUAL_CHARS) // 8, 4)
    rule = f"At most {max_chars} characters. Aim for {words} words, in one to four sentences, with no steps or lists."
    if shown_chars and shown_chars < max_chars:
        rule += f" The agent is shown only the first {shown_chars} characters, so put what matters there."
    return rule


def rows_within(rows: Sequence[str], chars: int) -> list[str]:
    """The first rows, up to and including the one that fills `chars` characters."""
    return [row for place, row in enumerate(rows) if sum(map(len, rows[:place])) < chars]


def query_excerpt(query: str, history: Sequence[Message], chars: int) -> str:
    """A query within `chars`, and the exchange that it follows within as many again."""
    earlier = ", then ".join(f'{each.role}: "{clip_at_word(each.content, chars // 2)}"' for each in history[-2:])
    return clip_at_word(query, chars) + (f" [after {earlier}]" if earlier else "")
