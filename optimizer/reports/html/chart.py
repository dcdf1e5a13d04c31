"""The geometry of a line chart, which the `line_chart` macro draws."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from optimizer.reports.words import percent

_WIDTH, _HEIGHT = 640, 240
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 16, 14, 30
_MOST_X_LABELS = 8
_Y_STEPS = 4


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    title: str


@dataclass(frozen=True)
class Line:
    name: str
    stretches: list[list[Point]]
    """A value that was not measured breaks the line."""


@dataclass(frozen=True)
class Chart:
    lines: list[Line]
    x_labels: list[Point]
    y_labels: list[Point]
    marks: list[Point]
    width: int = _WIDTH
    height: int = _HEIGHT
    left: int = _LEFT
    top: int = _TOP


def line_chart(
    labels: Sequence[str],
    series: Mapping[str, Sequence[float | None]],
    *,
    marks: Mapping[int, str] | None = None,
    highest: float = 1,
    word: Callable[[float], str] = percent,
) -> Chart:
    """Each series has a value for each label, from 0 to `highest`. `marks` are upright lines, by label number."""
    step = (_WIDTH - _LEFT - _RIGHT) / max(len(labels), 1)

    def at(index: float, value: float, title: str) -> Point:
        height = value / highest * (_HEIGHT - _TOP - _BOTTOM)
        return Point(round(_LEFT + (index + 0.5) * step, 1), round(_HEIGHT - _BOTTOM - height, 1), title)

    def line(name: str, values: Sequence[float | None]) -> Line:
        points = [None if v is None else at(i, v, f"{name}, {labels[i]}: {word(v)}") for i, v in enumerate(values)]
        stretches = ([point for point in run if point] for _, run in groupby(points, key=bool))
        return Line(name, [stretch for stretch in stretches if stretch])

    every = -(-len(labels) // _MOST_X_LABELS)
    levels = [highest * level / _Y_STEPS for level in range(_Y_STEPS + 1)]
    return Chart(
        lines=[line(name, values) for name, values in series.items()],
        x_labels=[at(index, 0, label) for index, label in enumerate(labels) if index % every == 0],
        y_labels=[at(0, level, word(level)) for level in levels],
        marks=[at(index, 0, title) for index, title in (marks or {}).items()],
    )
