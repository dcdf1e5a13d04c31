"""What a workspace remembers of its queries: the side of each, and every run that selected on them or showed them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from filelock import FileLock

from optimizer.base.digest import digest
from optimizer.base.documents import Document, Record, RunDocument
from optimizer.base.errors import InputError
from optimizer.base.monitor import Monitor
from optimizer.base.storage import DamagedFile, read_document, set_aside, write_document
from optimizer.base.text import count
from optimizer.base.workspace import RESULT_FILE, Workspace
from optimizer.queries.model import Query, Side
from optimizer.queries.split import Split, split_queries
from optimizer.skills.model import SkillSummary
from optimizer.trials.triggers import Scores

HELD_OUT_FILE = "held-out.json"


class Use(Record):
    """One run whose results the user saw."""

    time: str
    original: str
    """A hash of the description that it started from."""
    search: str
    """A hash of that and the candidates. Empty for an `eval`."""
    shown: tuple[str, ...]
    """Queries, by `Query.key`."""
    selected_on: tuple[str, ...] = ()
    """Those by which a client's trials judged candidates."""

    def trained_on(self, keys: set[str]) -> bool:
        return bool(self.selected_on) and not keys.intersection(self.shown).issubset(self.selected_on)


class _StoredEval(RunDocument):
    """The part of a stored `eval` that says which queries the user has seen."""

    skill: SkillSummary
    results: tuple[Scores, ...]


class HeldOutRecord(Document):
    kind: Literal["held_out"] = "held_out"
    sides: dict[str, dict[str, Side]] = {}  # noqa: RUF012
    """Each query's side, for each `SEED/HOLDOUT` that was asked for."""
    uses: tuple[Use, ...] = ()


@dataclass(frozen=True)
class ComparedTexts:
    """What a search compares. Two runs with the same texts are one use, whatever their other settings."""

    original: str
    candidates: Sequence[str]
    by_user: bool
    """The user wrote candidates, and may have done so with earlier results in view."""

    @property
    def hash(self) -> str:
        return digest(self.original, sorted(self.candidates))


@dataclass(frozen=True)
class Wear:
    """How earlier runs have used some queries."""

    queries: int
    """How many of them were shown."""
    selections: int
    """The runs that chose among candidates by them."""
    showings: int
    """The runs that showed them."""

    def describe(self, name: str, total: int) -> str:
        runs = count(self.showings, "earlier run")
        selections = f", and {self.selections} chose among candidates by them" if self.selections else ""
        return (
            f"The {name} set is worn: {runs} showed {self.queries} of its {total} queries{selections}. "
            "They may have guided edits, so they cannot confirm a result."
        )


@dataclass(frozen=True)
class HeldOutLog:
    """Reads and writes a workspace's `held-out.json`."""

    workspace: Workspace
    monitor: Monitor

    def split(self, queries: Sequence[Query], holdout: float, seed: int) -> Split:
        """Divide the queries, each on the side that it had before. Nothing is written."""
        previous = self._read().sides.get(f"{seed}/{holdout:g}", {})
        return split_queries(queries, holdout=holdout, seed=seed, previous=previous)

    def keep_sides(self, split: Split, holdout: float, seed: int) -> None:
        """Remember each query's side, so that it stays there as the set grows."""
        name = f"{seed}/{holdout:g}"
        self._update(lambda old: {"sides": old.sides | {name: {**old.sides.get(name, {}), **split.sides}}})

    def wear(self, queries: Sequence[Query], texts: ComparedTexts) -> Wear | None:
        """How these queries may have guided the texts, if they may have.

        Only what came before the texts were first tried counts, so a repeated run ends as it did the first time.
        A run that had any of these queries on its train side is not repeated by this one.
        """
        uses = [*self._read().uses, *self._evals()]
        keys = {query.key for query in queries}
        first = min((use.time for use in uses if use.search == texts.hash and not use.trained_on(keys)), default=None)
        guides = [
            use
            for use in uses
            if (first is None or use.time < first)
            and not keys.isdisjoint(use.shown)
            and (use.selected_on or texts.by_user or use.original != digest(texts.original))
        ]
        if not guides:
            return None
        seen = keys & {key for use in guides for key in use.shown}
        return Wear(len(seen), sum(not keys.isdisjoint(use.selected_on) for use in guides), len(guides))

    def record(self, texts: ComparedTexts, shown: Sequence[Query], selected_on: Sequence[Query]) -> None:
        """Note that a search has shown these queries, and has chosen among its candidates by some of them."""
        use = Use(
            time=datetime.now(UTC).isoformat(timespec="milliseconds"),
            original=digest(texts.original),
            search=texts.hash,
            shown=tuple(sorted(query.key for query in shown)),
            selected_on=tuple(sorted(query.key for query in selected_on)),
        )

        def added(old: HeldOutRecord) -> dict[str, object]:
            known = any(each.model_copy(update={"time": use.time}) == use for each in old.uses)
            return {} if known else {"uses": (*old.uses, use)}

        self._update(added)

    def _evals(self) -> Iterator[Use]:
        for run_dir in self.workspace.run_dirs():
            if "-eval-" not in run_dir.name:
                continue
            try:
                result = read_document(run_dir / RESULT_FILE, _StoredEval)
            except InputError:
                continue
            keys = tuple(each.key for each in result.results[0].queries)
            yield Use(time=result.created, original=digest(result.skill.description), search="", shown=keys)

    def _read(self, *, to_write: bool = False) -> HeldOutRecord:
        """A damaged file reads as empty. It is set aside only when it is about to be written over."""
        file = self.workspace.folder / HELD_OUT_FILE
        try:
            return read_document(file, HeldOutRecord) if file.exists() else HeldOutRecord()
        except DamagedFile:
            if to_write:
                self.monitor.note(
                    f"Warning: {HELD_OUT_FILE} was damaged, and is kept as {set_aside(file).name}. "
                    "Earlier sides, and earlier uses of the held-out queries, are no longer known."
                )
            return HeldOutRecord()

    def _update(self, changes: Callable[[HeldOutRecord], dict[str, object]]) -> None:
        file = self.workspace.folder / HELD_OUT_FILE
        self.workspace.create()
        with FileLock(file.with_suffix(".lock")):
            old = self._read(to_write=True)
            if (new := old.model_copy(update=changes(old))) != old:
                write_document(file, new)
