"""Which of a skill's queries an edit to one of its neighbours could change.

The choice is made from the tree's baselines and the skills as they are now. It does not depend on which skills a run
checks, so every shard makes the same one.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path

from optimizer.base.words import stems
from optimizer.jobs.check.baseline import QueryBaseline, QueryKey, TriggerBaseline
from optimizer.offline.estimate import judged_text
from optimizer.skills.model import Skill

_NEAREST_SHARE = 1 / 60
_IN_TURN_SHARE = 1 / 25
"""What the two kinds of spot check cost, as a share of the trials in the neighbours' baselines."""
_FEWEST_NEAREST = 20
_LESSER_RISK = 1 / 3
"""The weight of a query that no neighbour can take, since it should not trigger or already fails."""


@dataclass(frozen=True)
class AtRisk:
    """The queries of one skill that are measured after a neighbour's edit, and those that get a single trial."""

    measured: Collection[QueryKey] = ()
    spot_checked: Collection[QueryKey] = ()


class TreeBaselines:
    """One client's trigger baselines for a whole tree, each by its skill's folder."""

    def __init__(self, skills: Mapping[Path, Skill], baselines: Mapping[Path, TriggerBaseline], runs: int) -> None:
        self._skills, self._baselines, self._runs = skills, baselines, runs
        self._nearest: dict[str, set[tuple[Path, QueryKey]]] = {}

    def at_risk(
        self,
        skill: Skill,
        old: TriggerBaseline,
        edited: Collection[Skill],
        sample: Collection[QueryKey],
        *,
        removed: bool,
    ) -> AtRisk:
        """`edited` has the neighbours that are new or changed since `old`, and `removed` says that one has gone.

        Only the queries in `sample` take turns.
        """
        theirs = {(row.query, row.history) for each in edited for row in self._rows_of(each)}
        measured = {
            row.key for row in old.queries if (row.query, row.history) in theirs or row.key in self._shared_negatives
        }
        rest = [row for row in old.queries if row.key not in measured]
        nearest = set().union(*map(self._nearest_to, edited))
        spot_checked = {row.key for row in rest if (skill.folder, row.key) in nearest}
        if removed and not old.lists_others:  # Nothing says which of its near misses that neighbour used to take.
            spot_checked |= {row.key for row in rest if not row.should_trigger}

        seed = [each.listing_hash for each in edited]

        def place_in_turn(row: QueryBaseline) -> tuple[float, bytes]:
            waited = 0 if row.last_tried is None else (old.edits or 0) - row.last_tried
            return -(waited + 1) * _weight(row), sha256(f"{seed} {row.query}".encode(errors="replace")).digest()

        waiting = sorted((row for row in rest if row.key in sample and row.key not in spot_checked), key=place_in_turn)
        turns = max(round(_IN_TURN_SHARE * self._runs * len(rest)), self._runs)
        return AtRisk(measured, spot_checked | {row.key for row in waiting[:turns]})

    @cached_property
    def _shared_negatives(self) -> set[QueryKey]:
        """The queries that should not trigger in most of the baselines."""
        counts = Counter(row.key for old in self._baselines.values() for row in old.queries if not row.should_trigger)
        return {key for key, count in counts.items() if count > max(len(self._baselines) / 2, 1)}

    def _rows_of(self, skill: Skill) -> Collection[QueryBaseline]:
        return self._baselines[skill.folder].queries if skill.folder in self._baselines else ()

    def _nearest_to(self, edited: Skill) -> set[tuple[Path, QueryKey]]:
        if edited.listing_hash not in self._nearest:
            measured = {(row.query, row.history) for row in self._rows_of(edited)}
            rows = [
                (folder, row)
                for folder, old in self._baselines.items()
                for row in old.queries
                if (row.query, row.history) not in measured and row.key not in self._shared_negatives
            ]
            count = max(round(_NEAREST_SHARE * self._runs * len(rows)), _FEWEST_NEAREST)
            if len(rows) > count:
                rows = self._by_nearness(edited, rows)[:count]
            self._nearest[edited.listing_hash] = {(folder, row.key) for folder, row in rows}
        return self._nearest[edited.listing_hash]

    def _by_nearness(self, edited: Skill, rows: list[tuple[Path, QueryBaseline]]) -> list[tuple[Path, QueryBaseline]]:
        """A query is near if it shares rare words with the edited skill, above all with those that came or went.

        A request need not use its skill's words, so one that should trigger is near too if that skill is.
        """
        from sklearn.feature_extraction.text import TfidfVectorizer  # It is slow to import.

        old = self._baselines.get(edited.folder)
        changed = sorted(set(stems(edited.description)) ^ set(stems((old and old.description) or "")))
        queries = [stems(judged_text(row.query, row.history or ())) for _, row in rows]
        # The vectorizer refuses an empty vocabulary, so the first text has a term that no other can hold.
        texts = [[""], changed, _listed_stems(edited), *map(_listed_stems, self._skills.values()), *queries]
        vectors = TfidfVectorizer(analyzer=list, binary=True).fit_transform(texts)
        likeness = iter((vectors[3:] @ (vectors[1] + vectors[2]).T).toarray().ravel().tolist())
        of_skill = dict(zip(self._skills, likeness, strict=False))
        scores = [
            (own + of_skill[folder] * row.should_trigger) * _weight(row)
            for (folder, row), own in zip(rows, likeness, strict=True)
        ]
        return [each for _, each in sorted(zip(scores, rows, strict=True), key=lambda pair: -pair[0])]


def _listed_stems(skill: Skill) -> list[str]:
    return stems(f"{skill.name} {skill.description} {skill.fields.get('when_to_use') or ''}")


def _weight(row: QueryBaseline) -> float:
    return 1 if row.should_trigger and row.passed else _LESSER_RISK
