"""How much a writer's prompt may hold, and the inputs that several prompts share, cut to fit it."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

from optimizer.base.text import clip_at_word
from optimizer.clients.protocol import Client
from optimizer.offline.estimate import Estimator
from optimizer.queries.model import Message
from optimizer.skills.model import Skill
from optimizer.trials.runner import Runner

LARGE_CONTEXT = 64_000
"""The tokens that a hosted model is taken to read. Most read more, but an agent CLI adds a prompt of its own."""
SERVER_CONTEXT = 4096
"""Ollama's default on a small machine. It cuts a longer prompt without an error, and a request cannot raise it."""
LOCAL_CONTEXT = 3072
"""A local model could read more, but on a CPU it takes minutes to read this much."""

ABRIDGED = "[Parts of this text are left out, as the whole does not fit here.]"

_BYTES_PER_TOKEN = 3
"""English prose has about four. Code and Chinese have about three."""
_INSTRUCTION_TOKENS = 300
_NEAREST_NEIGHBOURS = 5
_FEWEST_CHARS = 80
"""A shorter piece of a section, a description or a query says nothing."""

_CODE = re.compile(r"^[ \t]*(```|~~~).*?(?:^[ \t]*\1[^\n]*$|\Z)|<!--.*?(?:-->|\Z)", re.DOTALL | re.MULTILINE)
_CHECKLIST_ITEM = re.compile(r"^[ \t]*[-*] \[[ xX]\] .*\n?", re.MULTILINE)
_SECTION_START = re.compile(r"^(?=#{1,6} )", re.MULTILINE)
_SCOPE_HEADING = re.compile(r"#.*\b(?:when|overview|purpose|scope|trigger|use cases?|about)", re.IGNORECASE)


@dataclass(frozen=True)
class PromptSize:
    """How much the inputs of a prompt, or one of them, may hold. Divide it with `part` and `less`."""

    room: int
    """In bytes of UTF-8, which are characters for English, and which follow tokens more closely for other scripts."""
    compact: bool = False
    """The writer is a small model on this machine. It needs a form to follow, and copies out Markdown that it sees."""

    @classmethod
    def of(cls, client: Client, runner: Runner) -> Self:
        """The size for all of a prompt's inputs. It leaves room for the instructions, and a quarter for the reply."""
        stated = runner.writer_context
        tokens = stated or _assumed_context(client)
        compact = client.info.evidence == "local" and tokens <= SERVER_CONTEXT
        return cls((tokens * 3 // 4 - _INSTRUCTION_TOKENS) * _BYTES_PER_TOKEN, compact)

    def part(self, share: float) -> Self:
        return replace(self, room=int(self.room * share))

    def less(self, *texts: str) -> Self:
        """What is left beside these texts."""
        return replace(self, room=max(self.room - sum(map(_bytes, texts)), 0))

    def beside(self, *texts: str, least: float) -> Self:
        """As `less`, but at least this share of the room, for texts that can be cut in their turn."""
        return replace(self, room=max(self.less(*texts).room, self.part(least).room))

    def holds(self, *texts: str) -> bool:
        return sum(map(_bytes, texts)) <= self.room

    def chars_of(self, text: str) -> int:
        """About how many characters of this text would fit."""
        return self.room * len(text) // max(_bytes(text), 1)


def _assumed_context(client: Client) -> int:
    if client.info.evidence == "local":
        return LOCAL_CONTEXT
    # The only setting of `openai` that is hashed is the address of a server other than OpenAI's own.
    return SERVER_CONTEXT if client.info.name == "openai" and client.info.settings_hash else LARGE_CONTEXT


def _bytes(text: str) -> int:
    return len(text.encode(errors="replace"))


def text_excerpt(text: str, size: PromptSize) -> str:
    """The whole text if it fits. Otherwise its start, and `ABRIDGED`."""
    return text if size.holds(text) else f"{text[: size.less(ABRIDGED).chars_of(text)]}\n{ABRIDGED}"


def body_excerpt(body: str, size: PromptSize) -> str:
    """A skill's body: the whole Markdown if it fits, and otherwise a part that ends with `ABRIDGED`.

    Code goes first. Then it keeps the opening, the sections on scope, and the start of each other section. A compact
    prompt always gets prose alone, on one line and with no such ending, since a small model would copy either.
    """
    if size.holds(body) and not size.compact:
        return body.strip()
    prose = _CHECKLIST_ITEM.sub("", _CODE.sub("", body))
    sections = [part.strip() for part in _SECTION_START.split(prose) if part.strip()]
    if size.compact:
        return " ".join(_cut_sections(sections, size.chars_of(prose), _on_one_line))
    return "\n\n".join([*_cut_sections(sections, size.less(ABRIDGED).chars_of(prose), _start_of), ABRIDGED])


def note_if_abridged(shown: str, skill: Skill, runner: Runner) -> None:
    """Tell the user where the writer's context, which may have been guessed, cut a skill's body."""
    if shown.endswith(ABRIDGED):
        runner.monitor.note(
            f"The writer is shown only a part of the body of {skill.name}. "
            "If its context is large enough for the whole, give that as --writer-context TOKENS."
        )


def _cut_sections(sections: Sequence[str], chars: int, cut: Callable[[str, int], str]) -> list[str]:
    """The sections on scope share up to two thirds of the room, and the others what is left."""
    on_scope = {place for place, section in enumerate(sections) if place == 0 or _SCOPE_HEADING.match(section)}
    others = set(range(len(sections))) - on_scope
    reserve = min(chars // 3, sum(len(sections[place]) + 2 for place in others))
    kept: dict[int, str] = {}
    for places, held_back in ((sorted(on_scope), reserve), (sorted(others), 0)):
        most = _fair_share([sections[place] for place in places], chars - held_back)
        for place in places:
            if len(piece := cut(sections[place], most)) + 2 <= chars - held_back:
                kept[place] = piece
                chars -= len(piece) + 2
    return [kept[place] for place in sorted(kept)]


def _fair_share(texts: Sequence[str], chars: int) -> int:
    """The length to cut texts to, so that they fit with a gap after each. A short one leaves more for the others."""
    for done, length in enumerate(sorted(map(len, texts))):
        if length > (share := chars // (len(texts) - done) - 2):
            return max(share, _FEWEST_CHARS)
        chars -= length + 2
    return max(map(len, texts), default=0)


def _on_one_line(section: str, chars: int) -> str:
    heading, _, rest = section.partition("\n")
    return clip_at_word(f"{heading.lstrip('# ')}: {rest}" if heading[0] == "#" else section, chars)


def _start_of(section: str, chars: int) -> str:
    return section if len(section) <= chars else section[: chars - 1].rsplit(" ", 1)[0] + "…"


def neighbour_lines(skill: Skill, neighbours: Sequence[Skill], size: PromptSize, takers: Collection[str] = ()) -> str:
    """One line for each neighbour that `takers` names, and then for the few others that are most like the skill.

    The takers have the first claim on the room, so they are the last to be cut.
    """
    by_name = sorted((other for other in neighbours if other.name != skill.name), key=lambda other: other.name)
    others = [other for other in by_name if other.name not in takers]
    if len(others) > _NEAREST_NEIGHBOURS:
        estimator = Estimator([(other.name, other.description) for other in others])
        [likeness] = estimator.scores([f"{skill.name} {skill.description}"])
        others = [others[place] for place in (-likeness).argsort(kind="stable")[:_NEAREST_NEIGHBOURS]]
    lines: list[str] = []
    for group in ([other for other in by_name if other.name in takers], others):
        lines += clipped_rows([f"- {other.name}: {other.description}" for other in group], size.less(*lines))
    return "\n".join(lines) or "None."


def clipped_rows(rows: Sequence[str], size: PromptSize) -> list[str]:
    """The rows, each on one line, with the longest cut so that all fit. Of too many, the last are left out."""
    most = _fair_share(rows, size.chars_of("".join(rows)))
    return rows_within([clip_at_word(row, most) for row in rows], size)


def rows_within(rows: Sequence[str], size: PromptSize) -> list[str]:
    """The first rows, whole, as far as they fit."""
    for count, row in enumerate(rows):
        if not size.holds(row):
            return list(rows[:count])
        size = size.less(row)
    return list(rows)


def query_excerpt(query: str, history: Sequence[Message], chars: int) -> str:
    """A query within `chars`, and the exchange that it follows within as many again."""
    earlier = ", then ".join(f'{each.role}: "{clip_at_word(each.content, chars // 2)}"' for each in history[-2:])
    return clip_at_word(query, chars) + (f" [after {earlier}]" if earlier else "")
