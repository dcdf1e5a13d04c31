"""The gate on a skill's trigger set: whether each query still loads the skill, or leaves it alone, as it did."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from optimizer.base.digest import digest
from optimizer.base.documents import Notice
from optimizer.base.errors import MeasureError
from optimizer.clients.protocol import AgentCli
from optimizer.jobs.check.at_risk import TreeBaselines
from optimizer.jobs.check.baseline import (
    CONTENT_INPUTS,
    BaselineInputs,
    QueryBaseline,
    QueryKey,
    TriggerBaseline,
    query_key_of,
)
from optimizer.jobs.check.gate import NOT_FINISHED, RERUNS, BaselineGate, GateTarget, Votes
from optimizer.jobs.check.results import Coverage, Difference
from optimizer.jobs.check.shared_trials import SharedQuery, SharedTrials
from optimizer.queries.grouping import group_queries
from optimizer.queries.model import Query, caption
from optimizer.queries.sample import in_turn, sample_queries
from optimizer.scoring.confusion import vote
from optimizer.trials.listing import describe
from optimizer.trials.measurements import Measurements, Question, too_many_unknown
from optimizer.trials.preflight import check_listing, listing_of
from optimizer.trials.session import Session
from optimizer.trials.setup import Setup
from optimizer.trials.triggers import QueryResult, Scores, question_for


class TriggerGate(BaselineGate[QueryKey]):
    """One skill's queries on one client. `measure_first_round` runs the first round of all gates before their `run`.

    After a neighbour's edit most queries keep their results. A few are spot-checked, with one trial each, and are
    measured only if it disagrees with the baseline. `tree` gives the baselines from which those are chosen.
    """

    part = "triggers"
    noun = "queries"
    harmless_inputs = CONTENT_INPUTS

    def __init__(
        self,
        target: GateTarget,
        inputs: BaselineInputs,
        old: TriggerBaseline | None,
        queries: Sequence[Query],
        trials: SharedTrials,
        tree: Callable[[], TreeBaselines],
        evals_hash: str | None = None,
    ) -> None:
        self._old, self._trials, self._evals_hash = old, trials, evals_hash
        self._queries = {query_key_of(query): query for query in queries}
        self._sample = set(map(query_key_of, sample_queries(queries, target.settings.sample, target.settings.seed)))
        self._rows = {row.key: row for row in old.queries} if old else {}
        self._files = {
            key: target.setup.snapshot.hash(query.files_by_path)[:12] if query.files else ""
            for key, query in self._queries.items()
        }
        self.shared = {key: trials.share(target, query, self._files[key]) for key, query in self._queries.items()}
        self._questions: dict[QueryKey, Question] = {}
        self._client = target.client.info.label
        self._shown = old.shown if old else None
        self.listed_in_full: bool | None = None
        """None until the listing has been looked at."""
        self._spot_checks: set[QueryKey] = set()
        self._rivals: set[str] = set()
        """The neighbours that were edited or added."""
        is_free = target.client.info.name == "offline"  # It spares no query, since none costs anything.
        spared = inputs.changed_by_neighbours(old.inputs) if old and not is_free else frozenset()
        unchanged = {key for key, row in self._rows.items() if row.files == self._files.get(key) and not row.due}
        passed = {key: [row.query] if row.passed else [] for key, row in self._rows.items()}
        super().__init__(target, inputs, old, self._queries, unchanged, passed, spared)
        if old and self._follows_an_edit:
            self._choose_at_risk(old, tree())
        if unreviewed := sum(query.unreviewed for query in queries):
            message = f"{unreviewed} of its queries are model-labelled drafts, and unreviewed."
            self.notices.append(Notice(code="unreviewed_queries", message=message))

    @property
    def spot_checks(self) -> list[QueryKey]:
        """The queries that get a single trial."""
        kept = self._kept if self._follows_an_edit else ()
        return [key for key in kept if key in self._spot_checks and key in self._sample]

    def in_order(self, keys: Sequence[QueryKey]) -> list[SharedQuery]:
        """These queries in an order of which any beginning has both labels."""
        return in_turn([self.shared[key] for key in keys if key[1] == label] for label in (True, False))

    def may_follow(self, *, client_is_used: bool) -> list[QueryKey]:
        keys = self._kept if self._follows_an_edit else super().may_follow(client_is_used=client_is_used)
        return [key for key in keys if key in self._sample]

    def widen(self) -> None:
        """Add to `pending` what the listing and the trials so far show to be at risk."""
        self._note_answering_model()
        if self.listed_in_full is None and not self.error and (self.pending or self._follows_an_edit):
            self._look_at_listing()
        if not self._follows_an_edit:
            return
        tried = [key for key in self._spot_checks if key in self._sample and self._sessions(key)]
        lost = [key for key in self.pending if key in tried and self._rows[key].passed and self._vote(key) is False]
        if any(map(self._is_taken, lost)) or len(lost) > max(len(tried) / 2, 1):
            self._outdated = True
        is_one_run = self.target.settings.runs == 1  # Then a spot check is all the measurement that there is.
        self._measure_too(key for key in tried if is_one_run or self._vote(key) != self._rows[key].passed)

    def run(self) -> None:
        """A skill that the run did not finish gets no verdict, only a list of the queries that are failing so far."""
        self.widen()  # Another skill's output cases may have shown a new model since the first round.
        if not self.error and not self._unfinished:
            super().run()
        if self._unfinished:
            failing = [key for key in self.pending if self._vote(key) is False and self._passed.get(key, True)]
            self.differences.clear()
            self.differences["unconfirmed"] = list(map(self._difference, failing))
            self.scores, self.error = None, NOT_FINISHED

    def coverage(self) -> Coverage:
        unfinished, spot_checks = set(self._unfinished), set(self.spot_checks)
        holding = set() if self._follows_an_edit else {key for key in self._kept if self._rows[key].last_tried is None}
        return Coverage(
            measured=len(set(self.pending) - unfinished) if self.listed_in_full is not None else 0,
            reused=len(holding),
            spot_checked=len(spot_checks - unfinished) if self.listed_in_full is not None else 0,
            not_measured=len({*self._kept, *self._left_out} - holding - spot_checks),
            unfinished=len(unfinished),
        )

    def passes_in(self, table: Measurements[Setup], key: QueryKey) -> bool | None:
        return self._question(key).vote(table.sessions(self.shared[key].cell), table.runs, table.threshold)

    def baseline(self) -> TriggerBaseline:
        old, is_whole = self._old, len(self.pending) == len(self._queries)
        edits = 0 if is_whole or not old else (old.edits or 0) + self._follows_an_edit
        rows = {key: self._carried_over(key, edits) for key in self._rows if key in self._queries}
        rows |= {key: self._row(key) for key in self.pending}
        return TriggerBaseline(
            **self._part_fields(),
            description=self.target.skill.description,
            shown=self._shown,
            lists_others=not old or not self._kept or old.lists_others or None,
            edits=edits or None,
            evals_hash=None if self._left_out else self._evals_hash,
            queries=tuple(rows[key] for key in self._queries if key in rows),
        )

    @property
    def _follows_an_edit(self) -> bool:
        """Whether a neighbour has changed, and only the queries at risk are tried."""
        return bool(self._spared) and not self._outdated

    @property
    def _kept(self) -> list[QueryKey]:
        """The queries whose results are taken from the baseline."""
        return [] if self._outdated else [key for key in self._queries if key in self._unchanged]

    @property
    def _unfinished(self) -> list[QueryKey]:
        keys = (*self.pending, *self.spot_checks) if self.target.runner.stops else ()
        return [key for key in keys if self._trials.is_unfinished(self.shared[key])]

    def _choose_pending(self, inputs: BaselineInputs) -> None:
        is_cut = bool(self._spared and self._old and self._shown != self._old.shown)
        self._outdated |= is_cut
        super()._choose_pending(inputs)
        if is_cut:
            self.changes["listing"] = "how much of its description the client shows"
        self._left_out = {key for key in self.pending if key not in self._sample}
        """The queries that would be measured, but for the sample."""
        self.pending = [key for key in self.pending if key in self._sample]

    def _choose_at_risk(self, old: TriggerBaseline, tree: TreeBaselines) -> None:
        target = self.target
        neighbours = {each.name: each for each in target.setup.skills_for(target.client)}
        neighbours.pop(target.skill.name, None)
        edited = old.inputs.strangers_among(neighbours.values())
        self._rivals = {each.name for each in edited}
        removed = len(neighbours) < old.inputs.neighbour_count or set(old.inputs.each_neighbour or ()) - set(neighbours)
        at_risk = tree.at_risk(target.skill, old, edited, self._sample, removed=bool(removed))
        self._spot_checks = set(at_risk.spot_checked)
        self._spot_check_near_misses(lambda name: name in self._rivals or name not in neighbours)
        self._measure_too(at_risk.measured)
        if self._spot_checks.issuperset(self._kept):  # It costs little more to bring the whole skill up to date.
            self._measure_too(self._kept)

    def _spot_check_near_misses(self, has_changed: Callable[[str], bool]) -> None:
        """A neighbour that loaded for a query in the baseline may now take it, or give it up."""
        self._spot_checks |= {key for key in self._kept if any(map(has_changed, self._rows[key].others or ()))}

    def _measure_too(self, keys: Iterable[QueryKey]) -> None:
        self._unchanged = set(self._unchanged).difference(keys)
        self._choose_pending(self.inputs)

    def _is_taken(self, key: QueryKey) -> bool:
        """Whether an edited neighbour loads for this query."""
        loads, known, _ = self._question(key).count_loads(self._sessions(key))
        return any(vote(loads[name], known - loads[name], self.target.settings.threshold) for name in self._rivals)

    def _look_at_listing(self) -> None:
        """A skill that the client shows otherwise than for its baseline is measured, even if only its name is left."""
        runner, client, setup, skill = self.target.runner, self.target.client, self.target.setup, self.target.skill
        try:
            seen, notices = check_listing(runner, client, setup, skill, name_will_do=self.old is not None)
        except MeasureError as error:
            self.error = str(error)
            return
        self.notices += notices
        self.listed_in_full = seen is None or seen.status == "full"
        if seen and isinstance(client, AgentCli):
            self._shown = None if self.listed_in_full else digest(seen.shown)[:12]
            self._choose_pending(self.inputs)
            listing, skills = listing_of(runner, client, setup), setup.by_name
            self._spot_check_near_misses(
                lambda name: name in skills and describe(listing, skills[name]).status != "full"
            )

    def _carried_over(self, key: QueryKey, edits: int) -> QueryBaseline:
        """A row that was not measured says when it was last tried, or that a sample kept it from being measured."""
        row, is_spot_check = self._rows[key], self._follows_an_edit and key in self._spot_checks
        if key in self._left_out or (is_spot_check and key not in self._sample):
            return row.model_copy(update={"due": True})
        if is_spot_check or (self._follows_an_edit and row.last_tried is None):
            return row.model_copy(update={"last_tried": edits if is_spot_check else edits - 1})
        return row

    def _row(self, key: QueryKey) -> QueryBaseline:
        result = self._result(self._queries[key])
        counts = result.model_dump(include=set(QueryBaseline.model_fields) - {"history"})
        others = tuple(sorted(result.neighbours)) or None
        return QueryBaseline(**counts, files=self._files[key], history=result.history or None, others=others)

    def _measure(self, keys: Sequence[QueryKey], round: str) -> Mapping[QueryKey, Votes]:
        self._trials.measure([self.shared[key] for key in keys], round)
        if not round and len(keys) == len(self._queries):
            self.scores = Scores.of([self._result(query) for query in group_queries(list(self._queries.values()))])
        return {key: {self._question(key): self._vote(key, round)} for key in keys}

    def _require_known(self) -> None:
        keys = (*self.pending, *self.spot_checks)
        causes = {
            self._question(key): next((each.failure.cause for each in self._sessions(key) if each.failure), "")
            for key in keys
            if self._vote(key) is None
        }
        if error := too_many_unknown(self._client, list(map(self._question, keys)), causes):
            raise error

    def _runs_disagree(self, key: QueryKey) -> bool:
        return {True, False} <= set(map(self._question(key).is_served_by, self._sessions(key)))

    def _difference(self, key: QueryKey) -> Difference:
        row, query = self._rows.get(key), self._queries.get(key)
        results = [self._result(query, round) for round in ("", *RERUNS)] if query else []
        own_changes = ["the query's files"] if row and query and row.files != self._files[key] else []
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
        if key not in self._questions:
            self._questions[key] = question_for(self._queries[key], self.target.skill.name)
        return self._questions[key]

    def _sessions(self, key: QueryKey, round: str = "") -> Sequence[Session]:
        return self._trials.table(round).sessions(self.shared[key].cell)

    def _vote(self, key: QueryKey, round: str = "") -> bool | None:
        return self.passes_in(self._trials.table(round), key)

    def _result(self, query: Query, round: str = "") -> QueryResult:
        table, sessions = self._trials.table(round), self._sessions(query_key_of(query), round)
        is_lean = self._trials.schedule == "lean"
        return QueryResult.of(
            query, sessions, self.target.skill.name, table.threshold, runs=table.runs, stopped_early=is_lean
        )


def _loads(results: Sequence[QueryResult | QueryBaseline]) -> str:
    triggered, known = sum(r.triggered for r in results), sum(r.triggered + r.not_triggered for r in results)
    return f"loaded in {triggered} of {known}" if known else ""
