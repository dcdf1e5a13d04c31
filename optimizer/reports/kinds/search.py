"""What the reports of `optimize` and `catalog --fix` share: the verdict, and how each candidate fared."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from optimizer.base.text import clip
from optimizer.reports import words
from optimizer.reports.blocks import Block, Inline, Paragraph, Span, TableCell, TableColumn, Tone
from optimizer.search.results import Gain, Scored, SplitTexts, Verdict

FATES: Mapping[str, str] = {
    "original": "the original",
    "winner": "winner",
    "refused": "refused before any trial",
    "worse_on_train": "worse on train",
    "beaten": "not the best on held-out",
    "within_noise": "ahead by less than the noise",
    "hurts_client": "worse on one client",
    "takes_neighbour": "costs a skill its queries",
    "loses_own": "makes a skill miss its own queries",
    "not_repeated": "not ahead in fresh trials",
    "undecided": "undecided: too many unknown",
}
"""Each status of a candidate, in the words of its row."""

AFTER_UNDECIDED = "Fix what made those trials fail, and run the same command again."

_TONES: Mapping[str, Tone] = {"confirmed": "good", "draft": "warn"}
_WHY_THE_BEST_LOST = {
    "undecided": "the best candidate looked better, but its trials with no known outcome could overturn the gain",
    "not_repeated": "the best candidate did not hold up in fresh trials",
    "within_noise": "the best candidate led by less than this client's repeats differ",
}


def verdict_title(verdict: Verdict, headline: str) -> Inline:
    return [Span(verdict, _TONES.get(verdict, "info"), brief=f"Verdict: {verdict}."), " ", headline]


def why_none_won(candidates: Iterable[Scored]) -> str | None:
    """The reason for keeping the original, or None where the candidates were tried and simply did no better."""
    statuses = {candidate.status for candidate in candidates} - {"original", "refused"}
    if not statuses:
        return "there was no candidate to try"
    return next((reason for status, reason in _WHY_THE_BEST_LOST.items() if status in statuses), None)


def is_undecided(candidates: Iterable[Scored]) -> bool:
    return "undecided" in {str(candidate.status) for candidate in candidates}


def gain_with_interval(gain: Gain) -> str:
    return f"{words.points(gain.value)} points (95% interval {words.points(gain.low)} to {words.points(gain.high)})"


def paired_test(gain: Gain) -> str:
    corrected = f", corrected for {gain.compared} candidates" if gain.compared > 1 else ""
    p = "p < 0.001" if gain.p_value < 0.001 else f"p = {gain.p_value:.3f}"
    groups = words.count(gain.groups, "group")
    return f"A paired test over {groups} gives {p}{corrected}. To confirm the gain, it must be 0.05 or less."


def standing_columns(split: SplitTexts) -> list[TableColumn]:
    """The columns of `standing_cells`."""
    sides = f"Train ({len(split.train)})", f"Held-out ({len(split.held_out)})"
    return [*(TableColumn(side, "number") for side in sides), TableColumn("Result", "prose")]


def standing_cells(candidate: Scored) -> list[Inline | TableCell]:
    fate = Span(FATES[candidate.status], "good" if candidate.status == "winner" else None)
    return [
        score(candidate.train_score, candidate.train_at_most),
        score(candidate.held_out_score, candidate.held_out_at_most),
        TableCell(fate, [Paragraph(candidate.refusal, "soft")] if candidate.refusal else []),
    ]


def score(value: float | None, at_most: float | None = None) -> str:
    """A score, or the most that it could have been where the trials stopped before it was known."""
    if value is not None:
        return words.percent(value)
    return "–" if at_most is None or at_most >= 1 else f"≤ {words.percent(at_most)}"


def footnotes(candidates: Sequence[Scored]) -> Iterator[Block]:
    """What the page says inside the table of candidates, for the terminal to say under it."""
    for number, each in enumerate(candidates, 1):
        if each.refusal or each.taken:
            why = each.refusal or f"It sends these to the wrong skill: {clip('; '.join(each.taken), 200)}"
            yield Paragraph(f"#{number}: {why}", "soft", brief=True)
