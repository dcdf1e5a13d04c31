"""What the reports of `optimize` and `catalog --fix` share: the verdict, and how each candidate fared."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from optimizer.base.documents import Notice
from optimizer.base.text import clip
from optimizer.reports import words
from optimizer.reports.blocks import Block, Inline, Notices, Paragraph, Span, TableCell, TableColumn, Tone
from optimizer.search.results import DraftsUsed, Gain, Scored, SplitTexts, Verdict

FATES: Mapping[str, str] = {
    "original": "the original",
    "winner": "winner",
    "refused": "refused before any trial",
    "worse_on_train": "behind on train",
    "beaten": "not the best on held-out",
    "within_noise": "ahead by too little to tell from chance",
    "breaks_passes": "breaks too much for what it fixes",
    "hurts_client": "worse on one client",
    "takes_neighbour": "costs a skill its queries",
    "loses_own": "makes a skill miss its own queries",
    "not_repeated": "not ahead in fresh trials",
    "undecided": "undecided: too many unknown",
}
"""Each status of a candidate, in the words of its row."""

AFTER_UNDECIDED = "Fix what made those trials fail, and run the same command again."

SCOPE_CODES = ("scope_dropped", "claim_unsupported")

_SCOPE_LINES = 6
_TONES: Mapping[str, Tone] = {"confirmed": "good", "draft": "warn"}
_WHY_THE_BEST_LOST = {
    "undecided": "the best candidate looked better, but its trials with no known outcome could overturn the gain",
    "not_repeated": "the best candidate did not hold up in fresh trials",
    "within_noise": "the best candidate led by so few queries that it could be chance",
    "breaks_passes": "the best candidate broke too many queries for those that it fixed",
}


def verdict_title(verdict: Verdict, headline: str, name: str = "Verdict") -> Inline:
    return [Span(verdict, _TONES.get(verdict, "info"), brief=f"{name}: {verdict}."), " ", headline]


def why_none_won(candidates: Iterable[Scored]) -> str | None:
    """The reason for keeping the original, or None where the candidates were tried and simply did no better."""
    statuses = {candidate.status for candidate in candidates} - {"original", "refused"}
    if not statuses:
        return "there was no candidate to try"
    return next((reason for status, reason in _WHY_THE_BEST_LOST.items() if status in statuses), None)


def scope_notices(notices: Iterable[Notice]) -> Notices:
    """What a winner dropped or made up. It goes beside the new text, and the terminal quotes it too."""
    return Notices([each for each in notices if each.code in SCOPE_CODES], evidence=_SCOPE_LINES)


def is_undecided(candidates: Iterable[Scored]) -> bool:
    return "undecided" in {str(candidate.status) for candidate in candidates}


def gain_with_interval(gain: Gain) -> str:
    return f"{words.points(gain.value)} points (95% interval {words.points(gain.low)} to {words.points(gain.high)})"


def paired_test(gain: Gain) -> str:
    corrected = f", corrected for {gain.compared} candidates" if gain.compared > 1 else ""
    p = "p < 0.001" if gain.p_value < 0.001 else f"p = {gain.p_value:.3f}"
    groups = words.count(gain.groups, "group")
    return f"A paired test over {groups} gives {p}{corrected}. To confirm the gain, it must be 0.05 or less."


def own_and_drafted(gain: Gain) -> Iterator[str]:
    """The user's queries apart from the search's drafts, where the gain rests on both."""
    if gain.own and gain.drafted:
        own, drafted = (f"{x.fixed or 'none'} and breaks {x.broken or 'none'}" for x in (gain.own, gain.drafted))
        yield (
            f"Of your own {gain.own.queries} held-out queries, it fixes {own}. Of {gain.drafted.queries} that a model "
            f"drafted and labelled, it fixes {drafted}. Drafts seek failures, so everyday requests may gain less."
        )


def drafts_line(drafts: DraftsUsed) -> str:
    train, held_out = len(drafts.split.train), len(drafts.split.held_out)
    doubted = f" A second labelling had dropped {drafts.doubted} more." if drafts.doubted else ""
    return (
        f"The search drafted {words.count(drafts.written, 'model-labelled query', 'model-labelled queries')}, and used "
        f"{train} on train and {held_out} on held-out.{doubted}"
    )


def standing_columns(split: SplitTexts, candidates: Sequence[Scored]) -> list[TableColumn]:
    """The columns of `standing_cells`. Where few scores are known, the terminal shows the failures in their place."""
    sides = f"Train ({len(split.train)})", f"Held-out ({len(split.held_out)})"
    raced = is_race(candidates)
    fixes = [TableColumn(f"{side} fixes", "number") for side in ("Train", "Held-out") if raced]
    return [*fixes, *(TableColumn(side, "number", detail=raced) for side in sides), TableColumn("Result", "prose")]


def standing_cells(candidate: Scored, candidates: Sequence[Scored]) -> list[Inline | TableCell]:
    fate = Span(FATES[candidate.status], "good" if candidate.status == "winner" else None)
    tallies = (candidate.train_failures, candidate.held_out_failures) if is_race(candidates) else ()
    return [
        *(f"{each.fixed} of {each.queries}" if each and each.queries else "–" for each in tallies),
        score(candidate.train_score, candidate.train_at_most),
        score(candidate.held_out_score, candidate.held_out_at_most),
        TableCell(fate, [Paragraph(note, "soft") for note in (candidate.refusal, candidate.altered) if note]),
    ]


def legend(candidates: Sequence[Scored], scores: str) -> Iterator[Block]:
    """What the columns mean. `scores` is the sentence for the scores."""
    if raced := is_race(candidates):
        yield Paragraph("Fixes count the original's failures that a text was tried on, drafted ones too.", "soft")
    cut = any(each.status != "refused" and None in (each.train_score, each.held_out_score) for each in candidates)
    ceiling = " Trials stop once a candidate cannot win, and ≤ gives the most that it could have scored." if cut else ""
    yield Paragraph(scores + ceiling, "soft", detail=raced)


def is_race(candidates: Sequence[Scored]) -> bool:
    """Whether some text met the original's failures and not all of train, so that its score says little."""
    return any(each.train_failures and each.train_failures.queries and each.train_score is None for each in candidates)


def score(value: float | None, at_most: float | None = None) -> str:
    """A score, or the most that it could have been where the trials stopped before it was known."""
    if value is not None:
        return words.percent(value)
    return "–" if at_most is None or at_most >= 1 else f"≤ {words.percent(at_most)}"


def footnotes(candidates: Sequence[Scored]) -> Iterator[Block]:
    """What the page says inside the table of candidates, for the terminal to say under it."""
    for number, each in enumerate(candidates, 1):
        if each.altered:
            yield Paragraph(f"#{number}: {each.altered}", "soft", brief=True)
        if each.drafts_broken:
            yield Paragraph(
                f"#{number}: It breaks these drafted queries: {clip('; '.join(each.drafts_broken), 300)}",
                "soft",
                brief=True,
            )
        if each.refusal or each.taken:
            why = each.refusal or f"It sends these to the wrong skill: {clip('; '.join(each.taken), 200)}"
            yield Paragraph(f"#{number}: {why}", "soft", brief=True)
