"""The part of the report of `optimize` that shows what a description loses at each length."""

from collections.abc import Iterator, Sequence

from optimizer.jobs.optimize.results import OptimizeResult
from optimizer.reports import words
from optimizer.reports.blocks import Block, ChartPoint, Details, Paragraph, ScatterChart, Section
from optimizer.reports.kinds import common
from optimizer.writer.shorter import Front, Shorter

_TITLE = "Score against length"
_SHARES_OF_THE_LENGTH = (0.75, 0.5, 0.25)
_SCORE = (
    "This score is how well a text still matches the original's phrases and the train queries, with the original at "
    "100%. It is an offline estimate from the wording, and not an agent's behaviour."
)


def section(result: OptimizeResult) -> Iterator[Block]:
    """Nothing where the goal was no shorter text, or where there is no such text to show."""
    if result.front and (result.front.cuts or result.front.candidates):
        yield Section(_TITLE, _blocks(result, result.front), detail=not result.front.cuts)


def _blocks(result: OptimizeResult, front: Front) -> Iterator[Block]:
    if front.cuts:
        yield Paragraph(_summary(result.original, front.cuts))
    yield Paragraph(_SCORE, "soft")
    yield from _chart(result, front)
    if front.cuts:
        rows = [_row(result.original, each) for each in reversed(front.cuts)]
        yield Details(f"The text of each cut ({len(rows)})", rows, detail=True)


def _summary(original: str, cuts: Sequence[Shorter]) -> str:
    """The best cut within each of a few lengths, or the shortest where none is that short."""
    rooms = (share * len(original) for share in _SHARES_OF_THE_LENGTH)
    best = dict.fromkeys(next((c for c in reversed(cuts) if len(c.description) <= room), cuts[0]) for room in rooms)
    return f"The original has {len(original):,} characters. The best cuts score {', '.join(map(_standing, best))}."


def _chart(result: OptimizeResult, front: Front) -> Iterator[Block]:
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
    limit = {result.max_chars: "The limit"} if result.max_chars < len(result.original) else {}
    yield ScatterChart(f"{_TITLE}, by the offline estimate", "Length in characters", series, limit, detail=True)
    won = f", and {winner.label} won" if winner else ""
    line = f" The dashed line is the limit of {result.max_chars:,} characters." if limit else ""
    yield Paragraph(f"Candidates have their numbers{won}. Point at a dot to read its text.{line}", "soft", detail=True)


def _point(version: Shorter, label: str = "") -> ChartPoint:
    text = version.description
    return ChartPoint(len(text), 1 - version.loss, f"{_standing(version)}: {text}", label)


def _row(original: str, cut: Shorter) -> Details:
    changes = common.changed_words(original, cut.description)
    return Details(
        _standing(cut), [Paragraph(cut.description), Paragraph("What was cut", "soft"), *changes], look="row"
    )


def _standing(version: Shorter) -> str:
    return f"{words.percent(1 - version.loss)} at {words.count(len(version.description), 'character')}"
