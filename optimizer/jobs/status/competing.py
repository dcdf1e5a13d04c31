"""Which skills compete: the screen's pairs, set against what stored routing showed of them."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from optimizer.base.commands import command
from optimizer.jobs.catalog.results import Collision
from optimizer.jobs.catalog.screen import screen
from optimizer.jobs.status.next_steps import NextSteps
from optimizer.jobs.status.results import SkillProblem
from optimizer.offline.sentences import split_sentences
from optimizer.queries.model import Query
from optimizer.skills.model import Skill

_WEIGHTS = {"observed": 2, "estimated": 1}
"""What is added to a pair's score, so that stronger evidence always comes first."""


def open_pairs(
    skills: Sequence[Skill],
    queries: Mapping[Path, Sequence[Query]],
    routed: Mapping[frozenset[Path], Collision],
    accept: Collection[tuple[str, str]],
) -> list[Collision]:
    """The pairs that are neither cleared nor accepted, worst first.

    Skills with the same name and description are one skill, copied into several clients' folders, and count once.
    """
    distinct = {(skill.name, skill.description): skill for skill in reversed(skills)}.values()
    names = {skill.folder: skill.name for skill in distinct}
    pairs = {frozenset(pair.paths): pair for pair in screen(list(distinct), queries)}
    for folders, pair in routed.items():
        if len(folders) == 2 and folders <= names.keys():
            paths = tuple(sorted(folders, key=names.__getitem__))  # The skills may have moved since the run.
            pairs[folders] = pair.model_copy(update={"paths": paths, "skills": tuple(map(names.get, paths))})
    found = (pair for pair in pairs.values() if pair.is_open and pair.skills not in accept)
    return sorted(found, key=_weight, reverse=True)


def competing_problems(pairs: Sequence[Collision], steps: NextSteps) -> dict[Path, SkillProblem]:
    """One problem for each skill, by folder. It explains the skill's worst pair, and counts the others."""
    rivalries: dict[Path, list[tuple[str, Collision]]] = defaultdict(list)
    for pair in pairs:
        for folder, rival in zip(pair.paths, reversed(pair.skills), strict=True):
            rivalries[folder].append((rival, pair))
    return {folder: _problem(own, steps) for folder, own in rivalries.items()}


def _problem(rivalries: Sequence[tuple[str, Collision]], steps: NextSteps) -> SkillProblem:
    rival, pair = rivalries[0]
    others = f" and {len(rivalries) - 1:,} more" if rivalries[1:] else ""
    if pair.kind == "same_name":
        message, next_step = pair.reason, command("lint", *pair.paths)
    else:
        lead = "It competes" if pair.status == "observed" else "It may compete"
        message = f"{lead} with {rival}{others}. {split_sentences(pair.reason)[0]}"
        next_step = steps.on_tree("catalog", "--pair", ",".join(pair.skills), *["--fix"] * (pair.status != "suspected"))
    return SkillProblem(
        code="competes",
        message=message,
        next_step=next_step,
        weight=_weight(pair),
        estimate=pair.status != "observed" and pair.kind != "same_name",
        rivals=tuple(name for name, _ in rivalries),
    )


def _weight(pair: Collision) -> float:
    return round(_WEIGHTS.get(pair.status, 0) + pair.score, 3)
