"""The gate on a skill's trigger set: whether each query still loads the skill, or leaves it alone, as it did."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from optimizer.base.digest import digest
from optimizer.base.documents import Notice
from optimizer.jobs.check.baseline import CONTENT_INPUTS, BaselineInputs, QueryBaseline, TriggerBaseline, hash_evals
from optimizer.jobs.check.gate import RERUNS, BaselineGate, GateTarget, Votes
from optimizer.jobs.check.results import Difference
from optimizer.queries.grouping import group_queries
from optimizer.queries.load import READER_REVISION, load_trigger_set
from optimizer.queries.model import Message, Query, caption
from optimizer.trials.measurements import Cell, Measurements, Question
from optimizer.trials.plan import Workload
from optimizer.trials.preflight import check_listing
from optimizer.trials.settings import Schedule
from optimizer.trials.setup import Setup
from optimizer.trials.triggers import (
    QueryResult,
    Scores,
    query_results,
    question_for,
    trigger_measurements,
    trigger_workload,
)

QueryKey = tuple[str, bool, tuple[Message, ...]]
"""A query's text, label and earlier turns. A query in which any of them changes is a new one."""


def open_trigger_gate(target: GateTarget, inputs: BaselineInputs, old: TriggerBaseline | None) -> "TriggerGate":
    """Raises `NoTriggerSet` if the skill has none. Unchanged files are not parsed, which keeps a free check fast."""
    settings = target.settings
    # The hash comes first, so that a file that is edited during the run is parsed again in the next.
    files_hash = None if settings.queries else hash_evals(target.skill)
    evals_hash = files_hash and digest(files_hash, READER_REVISION)[:12]
    if old and evals_hash and old.evals_hash == evals_hash and not TriggerGate.is_outdated(old, inputs, settings):
        queries: Sequence[Query] = [
            Query(text=row.query, should_trigger=row.should_trigger, history=row.history or ()) for row in old.queries
        ]
    else:
        queries = load_trigger_set(target.skill, settings.queries, grouped=False).queries
    plain = not any(query.files or query.unreviewed for query in queries)
    return TriggerGate(target, inputs, old, queries, evals_hash if plain else None)


class TriggerGate(BaselineGate[QueryKey]):
    part = "triggers"
    noun = "queries"
    harmless_inputs = CONTENT_INPUTS

    def __init__(
        self,
        target: GateTarget,
        inputs: BaselineInputs,
        old: TriggerBaseline | None,
        queries: Sequence[Query],
        evals_hash: str | None = None,
    ) -> None:
        self._queries = {(query.text, query.should_trigger, query.history): query for query in queries}
        self._rows = {(row.query, row.should_trigger, row.history or ()): row for row in old.queries} if old else {}
        self._files = {
            key: target.setup.snapshot.hash(query.files_by_path)[:12] if query.files else ""
            for key, query in self._queries.items()
        }
        self._evals_hash = evals_hash
        self._client = target.client.info.label
        self._schedule: Schedule = "full" if target.settings.update_baseline else "lean"
        unchanged = {key for key, row in self._rows.items() if row.files == self._files.get(key)}
        passed = {key: [row.query] if row.passed else [] for key, row in self._rows.items()}
        super().__init__(target, inputs, old, self._queries, unchanged, passed)
        if unreviewed := sum(query.unreviewed for query in queries):
            message = f"{unreviewed} of its queries are model-labelled drafts, and unreviewed."
            self.notices.append(Notice(code="unreviewed_queries", message=message))

    def baseline(self) -> TriggerBaseline:
        rows = dict(self._rows)
        for key, result in zip(self.pending, self._results(self.pending), strict=True):
            counts = result.model_dump(include=set(QueryBaseline.model_fields) - {"history"})
            rows[key] = QueryBaseline(**counts, files=self._files[key], history=result.history or None)
        queries = tuple(rows[key] for key in self._queries)
        return TriggerBaseline(**self._part_fields(), evals_hash=self._evals_hash, queries=queries)

    def _workloads(self, keys: Sequence[QueryKey], round: str) -> list[Workload]:
        target = self.target
        settings = target.settings.model_copy(update={"runs": self._runs_in(round)})
        questions = [self._question(key) for key in keys]
        workload = trigger_workload(settings, target.client, target.setup, questions, self._schedule)
        return [replace(workload, known=()) if round else workload]

    def _measure(self, keys: Sequence[QueryKey], round: str) -> Mapping[QueryKey, Votes]:
        target, table = self.target, self._round(round)
        if not self._table.votes:
            self.notices += check_listing(target.runner, target.client, target.setup, target.skill)[1]
        cells = self._fill(table, keys)
        if not round and len(keys) == len(self._queries):
            self.scores = Scores.of(self._results(keys))
        return {key: {cell.question: table.passed(cell)} for key, cell in cells.items()}

    def _settled_by_journal(self, keys: Sequence[QueryKey]) -> Mapping[QueryKey, bool | None]:
        table = trigger_measurements(self.target.runner, self.target.settings, recall=True)
        cells = self._fill(table, keys)
        return {key: table.passed(cell) for key, cell in cells.items() if None not in table.outcomes(cell)}

    def _fill(self, table: Measurements[Setup], keys: Sequence[QueryKey]) -> dict[QueryKey, Cell[Setup]]:
        """A new baseline gets every run. A comparison stops repeating a query once its vote is decided."""
        cells = {key: Cell(self.target.setup, self._question(key), self._client) for key in keys}
        measure = table.repeat if self._schedule == "full" else table.settle
        measure(cells.values(), f"Measuring {self.target.skill.name}")
        return cells

    def _require_known(self) -> None:
        questions = [self._question(key) for key in self.pending]
        outage = self.target.runner.outages.get(self._client)
        if error := outage or self._table.too_many_unknown(self.target.setup, questions, self._client):
            raise error

    def _runs_disagree(self, key: QueryKey) -> bool:
        return len(set(self._table.known(Cell(self.target.setup, self._question(key), self._client)))) > 1

    def _difference(self, key: QueryKey) -> Difference:
        row, present = self._rows.get(key), key in self._queries
        results = [each for round in ("", *RERUNS) for each in self._results([key], round)] if present else []
        own_changes = ["the query's files"] if row and present and row.files != self._files[key] else []
        lines = [line for each in results for line in each.instead] + [
            line for each in results for line in each.failures
        ]
        return Difference(
            query=caption(key[0], key[2]),
            client=self._client,
            should_trigger=key[1],
            before=_loads([row] if row else []),
            after=_loads(results),
            changes=(*self.changes.values(), *own_changes),
            evidence=tuple(dict.fromkeys(lines)),
        )

    def _question(self, key: QueryKey) -> Question:
        return question_for(self._grouped[key], self.target.skill.name)

    def _results(self, keys: Sequence[QueryKey], round: str = "") -> list[QueryResult]:
        setup, skill, queries = self.target.setup, self.target.skill.name, (self._grouped[key] for key in keys)
        return query_results(self._round(round), setup, self._client, skill, queries, self._schedule)

    def _round(self, name: str) -> Measurements[Setup]:
        return self._table.round(name, self._runs_in(name)) if name else self._table

    @cached_property
    def _table(self) -> Measurements[Setup]:
        return trigger_measurements(self.target.runner, self.target.settings, partial=True)

    @cached_property
    def _grouped(self) -> dict[QueryKey, Query]:
        """Finding the paraphrases takes time, so it waits until a query is to be measured."""
        return dict(zip(self._queries, group_queries(list(self._queries.values())), strict=True))


def _loads(results: Sequence[QueryResult | QueryBaseline]) -> str:
    triggered, known = sum(r.triggered for r in results), sum(r.triggered + r.not_triggered for r in results)
    return f"loaded in {triggered} of {known}" if known else ""
