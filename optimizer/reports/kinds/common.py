"""What several kinds of result share: scores, queries and their outcomes, and changed texts."""

import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import Literal

from optimizer.base.documents import Notice
from optimizer.base.text import clip
from optimizer.queries.model import Message, Source
from optimizer.reports import words
from optimizer.reports.blocks import (
    Block,
    ConfusionMatrix,
    DataTable,
    Inline,
    IntervalBar,
    Items,
    Limit,
    Paragraph,
    Span,
    TableCell,
    TableColumn,
)
from optimizer.trials.diagnosis import SETUP_CAUSES
from optimizer.trials.triggers import QueryResult, Scores

Change = Literal["same", "del", "ins"]

REWORDING_HELPS = frozenset({"too_narrow", "too_broad"})
"""The codes of the diagnoses that a better description can cure."""

_SHOWN_TURNS = 4
_TURN_CHARS = 200
_SCORE_NAMES = {"precision": "Precision", "recall": "Recall", "f1": "F1", "balanced_accuracy": "Balanced accuracy"}
# Scripts that are written without spaces are compared a character at a time.
_DIFF_PIECE = re.compile(r"[\u2e80-\u9fff\u0e00-\u0e7f]|[^\s\u2e80-\u9fff\u0e00-\u0e7f]+ ?|\s")


def cure_before_a_search(diagnosis: Iterable[Notice]) -> str:
    """The next step for a cause that no search can cure, and that would mislead one. Empty where there is none."""
    return next((each.next_step for each in diagnosis if each.code in SETUP_CAUSES | {"other_language"}), "")


def confusion(scores: Scores) -> Iterator[Block]:
    yield ConfusionMatrix(scores.confusion, scores.trials)
    if scores.trials.unknown:
        trials, queries = words.count(scores.trials.unknown, "trial"), words.queries(scores.confusion.unknown)
        yield Paragraph(f"Unknown, and in no score: {trials}, leaving {queries} with no outcome.", "warn")


def errors(scores: Scores) -> str:
    cells = scores.confusion
    unknown = f", {words.count(scores.trials.unknown, 'unknown trial')}" if scores.trials.unknown else ""
    return f"missed {cells.fn} of {cells.tp + cells.fn}, falsely took {cells.fp} of {cells.fp + cells.tn}{unknown}"


def score_table(scores: Scores) -> DataTable:
    rows: list[Sequence[Inline | TableCell]] = []
    for key, name in _SCORE_NAMES.items():
        value, interval = getattr(scores, key), getattr(scores.intervals, key)
        span = " to ".join(map(words.percent, interval or ()))
        bar = [IntervalBar(value, *interval)] if interval and value is not None else []
        rows.append((name, Span(words.percent(value), "strong"), Span(span, "soft"), TableCell("", bar)))
    titles = "", "95% interval, over groups"
    columns = [TableColumn("Score"), *(TableColumn(title, "number") for title in titles), TableColumn("", detail=True)]
    return DataTable(columns, rows)


def query_text(text: str, history: Sequence[Message], *, unreviewed: bool = False) -> Inline:
    """A query, after its last few earlier turns. The terminal has room only for the start of the last."""
    said: Inline = text
    if history:
        turns = "".join(f"{each.role.title()}: {clip(each.content, _TURN_CHARS)}\n" for each in history[-_SHOWN_TURNS:])
        earlier = Span(f"After {words.count(len(history), 'earlier turn')}:\n{turns}", "soft", brief="")
        said = [earlier, Span(text, brief=f'[after "{clip(history[-1].content, 30)}"] {text}')]
    return [said, " ", Span("model-labelled, unreviewed", "warn", brief="")] if unreviewed else said


def yes_or_no(label: bool | None) -> str:
    return "" if label is None else "yes" if label else "no"


def outcome(query: QueryResult) -> Inline:
    """Whether the query passed, and in how many of its known trials the skill loaded."""
    if not query.triggered + query.not_triggered and query.unknown:
        return [Span("unknown", "warn"), f" in {words.count(query.unknown, 'trial')}"]
    if query.passed is None:
        tag = Span("unknown", "warn")
    else:
        tag = Span("pass", "good") if query.passed else Span("missed" if query.should_trigger else "false", "bad")
    unknown = f" +{query.unknown} unknown" if query.unknown else ""
    return [tag, f" {query.triggered}/{query.triggered + query.not_triggered}{unknown}"]


def outcome_with_evidence(query: QueryResult) -> TableCell:
    return TableCell(outcome(query), [Paragraph(line, "soft") for line in words.evidence_of(query)])


def sources_read(sources: Iterable[Source], *, detail: bool) -> Iterator[Block]:
    """Where the queries came from, and the rows that were skipped."""
    for source in sources:
        name = Span(source.path.name, brief=words.short_path(source.path))
        counts = f" ({source.shape}): {source.positives} should trigger and {source.negatives} should not."
        yield Paragraph(["Read ", name, counts], "soft" if detail else None, detail=detail)
        skipped = [Paragraph(f"Skipped {each.row}: {each.reason}", "warn") for each in source.skipped]
        if skipped:
            yield Items(skipped, bullets=True, detail=detail)


def bullets(texts: Iterable[str], most: int | None = None) -> Items:
    """A list that only the page shows."""
    return Items([Paragraph(text) for text in texts], Limit(page=most), bullets=True, detail=True)


def changed_words(before: str, after: str) -> Iterator[Block]:
    pieces = word_diff(before, after)
    yield Paragraph([Span(text, None if change == "same" else change) for change, text in pieces], detail=True)


def word_diff(before: str, after: str) -> list[tuple[Change, str]]:
    """Both texts in one, as the pieces that stay, go and come."""
    old, new = _DIFF_PIECE.findall(before), _DIFF_PIECE.findall(after)
    matcher = SequenceMatcher(None, [word.strip() for word in old], [word.strip() for word in new], autojunk=False)
    pieces: list[tuple[Change, str]] = []
    for change, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        removed, added = "".join(old[old_start:old_end]), "".join(new[new_start:new_end])
        if change == "equal":
            # Where the new text ends and the old one goes on, only the old one has the space between them.
            pieces.append(("same", added + " " if removed.endswith(" ") and new_end == len(new) else added))
        else:
            pieces += [("del", removed), ("ins", added)]
    return [piece for piece in pieces if piece[1]]
