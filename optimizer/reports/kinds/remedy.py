"""The part of the `optimize` report on a line for the project's instructions."""

from collections.abc import Iterator

from optimizer.jobs.optimize.results import OptimizeResult, Remedy
from optimizer.reports import words
from optimizer.reports.blocks import Block, Details, Paragraph, Preformatted, Section
from optimizer.reports.kinds import common, search
from optimizer.search.results import Scored

_WHY_NOT = {
    "worse_on_train": "it did not help on train",
    "breaks_passes": "it breaks too many queries for those that it fixes",
    "takes_neighbour": "it takes a neighbour's queries",
    "hurts_client": "it makes one client worse",
    "not_repeated": "its lead did not hold in fresh trials",
    "within_noise": "its lead could be chance",
    "undecided": "too many of its trials have no known outcome",
}


def section(result: OptimizeResult) -> Iterator[Block]:
    if remedy := result.remedy:
        yield Section("A line for the project's instructions", _blocks(result, remedy))


def next_step(remedy: Remedy | None) -> str:
    """Empty unless the line helped."""
    return f"Add the line above to {_files(remedy)} in your project." if remedy and remedy.gain else ""


def _files(remedy: Remedy) -> str:
    return " and ".join(dict.fromkeys(remedy.files.values()))


def _blocks(result: OptimizeResult, remedy: Remedy) -> Iterator[Block]:
    beside = "the original description" if result.verdict == "kept" else "the new description"
    yield Paragraph(
        f"For {words.count(len(remedy.misses), 'train query', 'train queries')}, the agent worked unaided under every "
        f"description. So this line was tried in {_files(remedy)}, beside {beside}:"
    )
    yield Preformatted(remedy.line)
    if gain := remedy.gain:
        effect = f"Its gain in balanced accuracy is {search.gain_with_interval(gain)}."
        yield Paragraph(search.verdict_title(remedy.verdict, effect, "Result of the line"))
        yield from (Paragraph(line, "soft") for line in (*search.own_and_drafted(gain), search.paired_test(gain)))
        yield Paragraph(
            "Nothing writes this line for you, and it helps only in projects that have it. An agent that is told to "
            "load a skill may also work differently, so try a real task with it.",
            "soft",
        )
    else:
        yield Paragraph(f"It is not recommended, because {_why_not(remedy.scored)}. {_effect(remedy.scored)}")
    yield Details("The queries that called for it", [common.bullets(remedy.misses)], detail=True)


def _why_not(scored: Scored) -> str:
    return _WHY_NOT.get(scored.status, "no held-out query showed a gain")


def _effect(scored: Scored) -> str:
    sides = {"train": scored.train_failures, "held-out": scored.held_out_failures}
    fixes = [f"{each.fixed} of {each.queries} on {side}" for side, each in sides.items() if each and each.queries]
    return f"Of the failures that it was tried on, it fixed {' and '.join(fixes) or 'none'}."
