"""A console on which users' text stays text."""

import os
import re
from dataclasses import dataclass
from typing import Any

from rich.console import Console, ConsoleOptions, ConsoleRenderable, RenderHook, RenderResult
from rich.segment import Segment
from rich.text import Text

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_PATH_OR_COMMAND = re.compile(r"[/\\]|optimize-description ")
_WIDTH_IN_A_PIPE = 120


def open_console(*, stderr: bool = False) -> Console:
    """It reads no markup, drops escape codes, and leaves a line with a path or command whole, to be copied."""
    console = _Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = _WIDTH_IN_A_PIPE
    console.push_render_hook(_DropEscapeCodes())
    return console


class _Console(Console):
    def print(self, *objects: Any, **options: Any) -> None:
        """On a terminal, prose breaks between words."""
        prose = all(isinstance(each, str | Text) and not _PATH_OR_COMMAND.search(str(each)) for each in objects)
        if prose and self.is_terminal and "end" not in options:
            options.setdefault("soft_wrap", False)
        super().print(*objects, **options)

    def on_broken_pipe(self) -> None:
        """Go on in silence. Rich would exit 1, which says that a gate failed."""
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())
        self.quiet = True


class _DropEscapeCodes(RenderHook):
    def process_renderables(self, renderables: list[ConsoleRenderable]) -> list[ConsoleRenderable]:
        return [_Printable(renderable) for renderable in renderables]


@dataclass
class _Printable:
    renderable: ConsoleRenderable

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for segment in console.render(self.renderable, options):
            yield segment if segment.control else Segment(_UNPRINTABLE.sub("", segment.text), segment.style)
