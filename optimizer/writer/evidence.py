"""Word what a search has found on train for a prompt: the queries with their results, and the earlier attempts."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from optimizer.base.text import clip_at_word
from optimizer.queries.model import Message, query_key
from optimizer.writer.excerpts import PromptSize, query_excerpt, rows_within
from optimizer.writer.protocol import EarlierCandidate

_FEWEST_QUERY_CHARS = 200
_FAILURE_WEIGHT = 3
"""A section of failures gets this many times the room of a section of passes."""


class ResultRow(NamedTuple):
    query: str
    history: Sequence[Message]
    remark: str = ""


class ResultGroup(NamedTuple):
    heading: str
    rows: Sequence[ResultRow]
    failed: bool


class Results(NamedTuple):
    text: str
    numbers: Mapping[str, int]
    """The number that each query is shown under, by its key. A compact prompt has none."""


def result_lines(sections: Sequence[ResultGroup], size: PromptSize) -> Results:
    """Each section that has rows, with a count of the rows that there was no room for. Give the failures first."""
    filled = [section for section in sections if section.rows]
    weights = [_FAILURE_WEIGHT if section.failed else 1 for section in filled]
    lines: list[str] = []
    numbers: dict[str, int] = {}
    for place, (heading, rows, _) in enumerate(filled):
        room = size.less(*lines, heading).part(weights[place] / sum(weights[place:]))
        marks = ["-" if size.compact else f"{len(numbers) + number}." for number in range(1, len(rows) + 1)]
        whole = [_line(mark, row, room.room) for mark, row in zip(marks, rows, strict=True)]
        chars = max(room.chars_of("".join(whole)) // len(rows) // 2, _FEWEST_QUERY_CHARS)
        cut = whole if room.holds(*whole) else [_line(mark, row, chars) for mark, row in zip(marks, rows, strict=True)]
        shown = rows_within(cut, room) or cut[:1]
        lines += [heading, *shown, *([f"(and {len(rows) - len(shown)} more)"] if len(shown) < len(rows) else [])]
        numbers |= {query_key(row.query, row.history): n for n, row in enumerate(rows[: len(shown)], len(numbers) + 1)}
    return Results("\n".join(lines) or "None.", {} if size.compact else numbers)


def _line(mark: str, row: ResultRow, chars: int) -> str:
    chars = max(chars, _FEWEST_QUERY_CHARS)
    remark = f" [{clip_at_word(row.remark, chars // 2)}]" if row.remark else ""
    return f"{mark} {query_excerpt(row.query, row.history, chars)}{remark}"


def attempt_lines(attempts: Sequence[EarlierCandidate], numbers: Mapping[str, int], size: PromptSize) -> str:
    """The latest attempts that fit, each whole. All are counted, so that no two rounds ask the same thing."""
    lines = [
        f"Attempt {number} ({_outcome(attempt, numbers)}): {' '.join(attempt.description.split())}"
        for number, attempt in enumerate(attempts, 1)
    ]
    shown = rows_within(lines[::-1], size)[::-1]
    left_out = [f"({len(lines) - len(shown)} earlier ones are left out.)"] if len(shown) < len(lines) else []
    return "\n".join([*left_out, *shown]) or "None."


def _outcome(attempt: EarlierCandidate, numbers: Mapping[str, int]) -> str:
    parts = [f"strategy: {attempt.strategy}"] if attempt.strategy else []
    parts += [] if attempt.train_score is None else [f"scored {attempt.train_score:.0%}"]
    for verb, keys in (("fixed", attempt.fixed), ("still fails", attempt.still_fails), ("broke", attempt.broke)):
        named = [f"request {number}" for number in sorted(numbers[key] for key in keys if key in numbers)]
        if unnamed := len(keys) - len(named):
            named.append(f"{unnamed} more" if named else f"{unnamed} of the requests")
        if named:
            parts.append(f"{verb} {', '.join(named)}")
    return "; ".join(filter(None, [*parts, attempt.refusal])) or "not scored"
