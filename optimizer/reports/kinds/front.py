"""The part of the report of `optimize` that shows what a description loses at each length."""

from collections.abc import Iterator, Sequence

from optimizer.jobs.optimize import OptimizeResult
from optimizer.reports import words
from optimizer.reports.blocks import (
    Block,
    ChartPoint,
    DataTable,
    Details,
    Paragraph,
    ScatterChart,
    Section,
    TableCell,
    TableColumn,
)
from optimizer.reports.kinds import common
from optimizer.writer.shorter import Front, Shorter

_TITLE = "Score against length"
_SHARES_OF_THE_LENGTH = (0.75, 0.5, 0.25)
_SCORE = (
    "The score is how much of the original's reach a text keeps. It is the offline estimate, which compares wording, "
    "and no agent's behaviour."
)


def section(result: OptimizeResult) -> Iterator[Block]:
    """Nothing where the goal was no shorter text, or where there is no such text to show."""
    if result.front and (result.front.cuts or result.front.candidates):
        yield Section(_TITLE, _blocks(result, result.front), detail=not result.front.cuts)


def _blocks(result: OptimizeResult, front: Front) -> Iterator[Block]:
    if front.cuts:
        yield Paragraph(_summary(result.original, front.cuts))
    yield Paragraph(_SCORE, "soft")
    yield _chart(result, front)
    limit = f" The dashed line is the limit of {result.max_chars:,} characters." if _limit(result) else ""
    yield Paragraph(
        f"Numbers are those of the candidates. Point at a dot to read its text.{limit}", "soft", detail=True
    )
    if front.cuts:
        columns = [TableColumn("Length", "number"), TableColumn("Score", "number"), TableColumn("Text", "prose")]
        rows = [
            (f"{len(each.description):,}", _score(each), TableCell(each.description, [_cut_out(result, each)]))
            for each in reversed(front.cuts)
        ]
        yield Details(f"The text of each cut ({len(rows)})", [DataTable(columns, rows)], detail=True)


def _summary(original: str, cuts: Sequence[Shorter]) -> str:
    """The best cut within each of a few lengths, or the shortest where none is that short."""
    rooms = (share * len(original) for share in _SHARES_OF_THE_LENGTH)
    best = dict.fromkeys(next((c for c in reversed(cuts) if len(c.description) <= room), cuts[0]) for room in rooms)
    scores = ", ".join(f"{_score(each)} at {len(each.description):,}" for each in best)
    return f"Cut from {words.count(len(original), 'character')}, the description scores {scores}."


def _chart(result: OptimizeResult, front: Front) -> ScatterChart:
    # A repeat of a text is refused, so the first row with a text is the one that got the trials.
    numbers = {each.description: number for number, each in reversed(list(enumerate(result.candidates, 1)))}
    tried = {each.description: _point(each, f"#{numbers.get(each.description, '')}") for each in front.candidates}
    winner = tried.pop(result.description, None)
    series = {
        "Best cuts found": [_point(each) for each in front.cuts],
        "Got trials": list(tried.values()),
        "Winner": [winner] if winner else [],
        "Original": [_point(Shorter(description=result.original, loss=0), "#1")],
    }
    return ScatterChart(
        f"{_TITLE}, by the offline estimate", "Length in characters", series, _limit(result), detail=True
    )


def _limit(result: OptimizeResult) -> dict[int, str]:
    return {result.max_chars: "The limit"} if result.max_chars < len(result.original) else {}


def _point(version: Shorter, label: str = "") -> ChartPoint:
    text = version.description
    title = f"{_score(version)} at {words.count(len(text), 'character')}: {text}"
    return ChartPoint(len(text), 1 - version.loss, title, label)


def _cut_out(result: OptimizeResult, version: Shorter) -> Details:
    return Details("What was cut", common.changed_words(result.original, version.description))


def _score(version: Shorter) -> str:
    return words.percent(1 - version.loss)
