"""The trigger trials of a check. A query that several skills have is run once, and answers for each of them."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from optimizer.clients.local.client import LocalClient
from optimizer.jobs.check.gate import RERUNS, GateTarget, runs_in
from optimizer.jobs.settings import CheckSettings
from optimizer.queries.model import Query
from optimizer.trials.measurements import Cell, Measurements, Question
from optimizer.trials.plan import Workload
from optimizer.trials.runner import Runner
from optimizer.trials.settings import Schedule
from optimizer.trials.setup import Setup
from optimizer.trials.triggers import question_for, trigger_measurements, trigger_workload


class SharedQuery:
    """One query under one set-up on one client, with the label that each skill gives it."""

    def __init__(self, target: GateTarget, query: Query) -> None:
        self.target, self._query = target, query
        self.labels: dict[str, bool] = {}

    @cached_property
    def cell(self) -> Cell[Setup]:
        """Read it once every skill has given its label.

        A trial that stops when one skill loads cannot answer for another, so only one skill's own query may stop.
        """
        question = question_for(self._query, self.target.skill.name)
        if len(self.labels) > 1:
            wanted = frozenset(name for name, label in self.labels.items() if label)
            question = question._replace(wanted=wanted, rivals=frozenset(self.labels), skill=None)
        return Cell(self.target.setup, question, self.target.client.info.label)


class SharedTrials:
    """A new baseline gets every run of a query. A comparison stops repeating it once its vote is decided."""

    def __init__(self, runner: Runner, settings: CheckSettings) -> None:
        self._runner, self._settings = runner, settings
        self._queries: dict[Hashable, SharedQuery] = {}
        self._asked: set[SharedQuery] = set()
        self._table = trigger_measurements(runner, settings, until_stopped=True)
        self.schedule: Schedule = "full" if settings.update_baseline else "lean"

    def share(self, target: GateTarget, query: Query, files_hash: str) -> SharedQuery:
        """Enter one skill's query. A local model judges a skill at a time, so there a query is not shared."""
        owner = target.skill.name if isinstance(target.client, LocalClient) else None
        key = target.setup, target.client.info.label, query.text, query.history, files_hash, owner
        shared = self._queries.setdefault(key, SharedQuery(target, query))
        shared.labels[target.skill.name] = query.should_trigger
        return shared

    def table(self, round: str = "") -> Measurements[Setup]:
        return self._table.round(round, runs_in(round, self._settings)) if round else self._table

    def try_once(self, queries: Sequence[SharedQuery]) -> None:
        self._asked.update(queries)
        self._table.repeat([query.cell for query in queries], "Measuring", times=1)

    def measure(self, queries: Sequence[SharedQuery], round: str = "") -> None:
        self._asked.update(queries)
        self._fill(self.table(round), queries, "Running the suspects again" if round else "Measuring")

    def is_unfinished(self, query: SharedQuery) -> bool:
        """Whether the run was stopped before a trial that this query needs."""
        return query in self._asked and any(query.cell in self.table(name).unfinished for name in ("", *RERUNS))

    def count(self) -> tuple[int, int]:
        """How many of the queries that were asked for are finished, and how many are not."""
        unfinished = sum(map(self.is_unfinished, self._asked))
        return len(self._asked) - unfinished, unfinished

    def in_journal(self, queries: Sequence[SharedQuery]) -> Measurements[Setup]:
        """What `measure` would find without paying. A trial that the journal lacks is unknown."""
        table = trigger_measurements(self._runner, self._settings, recall=True)
        self._fill(table, queries, "")
        return table

    def workloads(
        self, queries: Iterable[SharedQuery], round: str = "", *, likely: int | None = None, most: int | None = None
    ) -> list[Workload]:
        """For the plan. `likely` and `most` are the trials for each query, where they are not the schedule's."""
        settings = self._settings.model_copy(update={"runs": runs_in(round, self._settings)})
        clients = {client.info.label: client for client in self._runner.clients}
        questions: dict[tuple[str, Setup], list[Question]] = {}
        for query in queries:
            questions.setdefault((query.cell.client, query.cell.variant), []).append(query.cell.question)
        workloads = []
        for (label, setup), asked in questions.items():
            each = trigger_workload(settings, clients[label], setup, asked, self.schedule)
            each = each if likely is None else replace(each, likely=likely * len(asked))
            each = each if most is None else replace(each, most=most * len(asked))
            workloads.append(replace(each, known=()) if round else each)
        return workloads

    def _fill(self, table: Measurements[Setup], queries: Sequence[SharedQuery], phase: str) -> None:
        measure = table.repeat if self.schedule == "full" else table.settle
        measure([query.cell for query in queries], phase)
