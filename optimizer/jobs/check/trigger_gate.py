"""One skill's queries on one client, against its baseline."""

from collections.abc import Sequence

from optimizer.base.digest import hash_files
from optimizer.clients.protocol import Client
from optimizer.jobs.check.baseline import QueryBaseline, Triggers, hash_evals
from optimizer.jobs.check.gate import Findings, Heading, Standing, now
from optimizer.jobs.check.inputs import Inputs
from optimizer.jobs.check.results import Difference
from optimizer.jobs.check.suspects import FEWEST_RERUN_TRIALS, RERUN_REPEATS, RERUNS, rerun_suspects
from optimizer.jobs.settings import CheckSettings
from optimizer.queries.grouping import group_queries
from optimizer.queries.model import Query
from optimizer.scoring.confusion import MAX_UNKNOWN_SHARE
from optimizer.skills.model import Skill
from optimizer.trials.measure import measure, too_many_unknown
from optimizer.trials.preflight import check_listing
from optimizer.trials.runner import Runner
from optimizer.trials.settings import Schedule
from optimizer.trials.setup import Setup, files_of
from optimizer.trials.triggers import QueryResult, Scores


class TriggerGate:
    part = "triggers"
    most_writer_calls = 0

    def __init__(
        self,
        settings: CheckSettings,
        client: Client,
        skill: Skill,
        queries: Sequence[Query],
        inputs: Inputs,
        old: Triggers | None,
    ) -> None:
        self._settings, self._client, self._skill, self._queries = settings, client, skill, queries
        self._inputs, self._old = inputs, old
        self._known = {(each.query, each.should_trigger): each for each in old.queries} if old else {}
        self._results: dict[str, QueryResult] = {}
        self._rerun_runs = max(settings.runs, FEWEST_RERUN_TRIALS)
        self.has_baseline = old is not None
        self.standing = Standing.of(old, inputs, settings)
        self._all_stale = self.standing.loading_may_differ
        wanted = old is not None or settings.update_baseline
        self._pending = [query for query in queries if wanted and (self._all_stale or not self._still_known(query))]

    @property
    def most_trials(self) -> int:
        suspects = 0 if self._settings.update_baseline else sum(map(self._passed_before, self._pending))
        return len(self._pending) * self._settings.runs + suspects * RERUNS * self._rerun_runs

    def run(self, runner: Runner, stage: Setup) -> Findings:
        found = Findings(
            measured=len(self._pending), reused=(len(self._queries) - len(self._pending)) * self.has_baseline
        )
        present = {(query.text, query.should_trigger) for query in self._queries}
        found.differences["removed"] = [self._difference(*key, []) for key in self._known if key not in present]
        if not self._pending:
            return found
        found.notices += check_listing(runner, self._client, stage, self._skill)[1]
        complete = len(self._pending) == len(self._queries)
        pending = group_queries(self._pending) if complete else self._pending
        schedule: Schedule = "full" if self._settings.update_baseline else "lean"
        [results] = measure(runner, [self._client], stage, self._skill.name, pending, self._settings, schedule)
        self._results = {result.query: result for result in results}
        found.scores = Scores.of(results) if complete else None
        if outage := runner.outages.get(self._client.info.label):
            found.error = str(outage)
        elif sum(result.passed is None for result in results) > MAX_UNKNOWN_SHARE * len(results):
            found.error = str(too_many_unknown(self._client.info.label, results))
        else:
            self._compare(runner, stage, found)
            found.error = self._undecided(found)
        return found

    def baseline(self) -> Triggers:
        """A query with no known outcome, which cannot be one that passed, is left out and measured again next time."""
        rows = []
        for query in self._queries:
            if (result := self._results.get(query.text)) is None:
                rows.append(self._known[query.text, query.should_trigger])
            elif result.passed is not None:
                counts = result.model_dump(include=set(QueryBaseline.model_fields))
                rows.append(QueryBaseline(**counts, files=_files_hash(query)))
        measured = self._old.measured if self._old and not self._all_stale else now()
        plain = not self._settings.queries and not any(query.files or query.unreviewed for query in self._queries)
        evals_hash = hash_evals(self._skill) if plain and len(rows) == len(self._queries) else None
        return Triggers(measured=measured, evals_hash=evals_hash, inputs=self._inputs, queries=tuple(rows))

    def _compare(self, runner: Runner, stage: Setup, found: Findings) -> None:
        suspects = []
        for query in self._pending:
            result = self._results[query.text]
            heading = self._heading(query, result)
            if heading == "accepted" and not self._settings.update_baseline:
                suspects.append(query)
            elif heading:
                found.differences[heading].append(self._difference(query.text, query.should_trigger, [result]))
        rerun_settings = self._settings.model_copy(update={"runs": self._rerun_runs})

        def again(numbers: Sequence[int], attempt: int) -> list[QueryResult]:
            queries, first = [suspects[number] for number in numbers], attempt * RERUN_REPEATS
            return measure(runner, [self._client], stage, self._skill.name, queries, rerun_settings, "lean", first)[0]

        for query, rerun in zip(suspects, rerun_suspects(len(suspects), again, lambda _, r: r.passed), strict=True):
            difference = self._difference(query.text, query.should_trigger, [self._results[query.text], *rerun.results])
            found.differences[rerun.finding].append(difference)

    def _undecided(self, found: Findings) -> str | None:
        """A query that passed, and has no outcome now, may be a regression. Where one is certain, that decides."""
        guarded = {query.text for query in self._pending if self._passed_before(query)}
        lost = [each for each in found.differences["unknown"] if each.query in guarded]
        if not lost or found.differences["regressions"]:
            return None
        cause = "".join(lost[0].evidence[-1:])
        return f"No outcome is known for {len(lost)} of the queries that passed ({cause}). Run the same command again."

    def _heading(self, query: Query, result: QueryResult) -> Heading | None:
        """A query that passed and now fails is `accepted` by an update, and is otherwise a suspect."""
        known = self._known.get((query.text, query.should_trigger))
        if result.passed is None:
            return "unknown"
        if known is None and self.has_baseline:
            return "added"
        if known and known.passed and not result.passed:
            return "accepted"
        if result.triggered and result.not_triggered:
            return "flaky"
        return "fixed" if known and result.passed and not known.passed else None

    def _difference(self, text: str, label: bool, results: Sequence[QueryResult]) -> Difference:
        known = self._known.get((text, label))
        own_files = next((_files_hash(query) for query in self._pending if query.text == text), None)
        files_changed = known is not None and own_files not in (None, known.files)
        return Difference(
            query=text,
            client=self._client.info.label,
            should_trigger=label,
            before=_loads([known] if known else []),
            after=_loads(results),
            changes=self.standing.words + ("the query's files",) * files_changed,
            evidence=tuple(dict.fromkeys(line for each in results for line in (*each.instead, *each.failures))),
        )

    def _still_known(self, query: Query) -> bool:
        known = self._known.get((query.text, query.should_trigger))
        return known is not None and known.files == _files_hash(query)

    def _passed_before(self, query: Query) -> bool:
        known = self._known.get((query.text, query.should_trigger))
        return known is not None and known.passed


def _files_hash(query: Query) -> str:
    return hash_files(files_of(query))[:12] if query.files else ""


def _loads(results: Sequence[QueryResult | QueryBaseline]) -> str:
    triggered, known = sum(r.triggered for r in results), sum(r.triggered + r.not_triggered for r in results)
    return f"loaded in {triggered} of {known}" if known else ""
