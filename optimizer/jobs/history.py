"""The `history` job: a skill's scores over time, read from its stored runs, with what changed between them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal, get_args

from optimizer.base.documents import NOT_EMPTY, Notice, Record, RunDocument
from optimizer.base.errors import InputError
from optimizer.base.monitor import Monitor, PreparedJob
from optimizer.base.workspace import Workspace
from optimizer.clients.protocol import ClientInfo
from optimizer.jobs.catalog.workspace import workspaces_of
from optimizer.jobs.settings import HistorySettings
from optimizer.jobs.stored_scores import Aside, Measures, Staleness, StoredRuns, StoredScores, latest_of
from optimizer.queries.load import NoTriggerSet, load_trigger_sets
from optimizer.queries.model import Message
from optimizer.skills.model import Skill
from optimizer.skills.read import load_skill
from optimizer.trials.compare import Measured, VariantScores, compare
from optimizer.trials.measurements import Question
from optimizer.trials.triggers import ONE_STEP_CLIENTS, QueryResult
from optimizer.trials.window import Window

QueryChangeKind = Literal["broke", "fixed", "relabelled", "new", "removed", "unknown", "same"]
"""In the order in which a comparison lists them."""


class QueryChange(Record):
    query: str
    change: QueryChangeKind
    before: QueryResult | None
    after: QueryResult | None
    history: tuple[Message, ...] = ()


class HistoryPoint(Record):
    """One client's result in one run."""

    number: int
    """The run's place in the history, from 1."""
    run_dir: Path
    kind: str
    created: str
    client: ClientInfo
    recall: float | None
    precision: float | None
    pass_rate: float | None
    """The share of queries that passed or, for `quality`, of assertions with the skill."""
    unknown: int
    tokens: int | None
    seconds: float
    changes: tuple[str, ...]
    """What differs from the run that `since` names."""
    since: int | None = None
    """The run before it in its series. For a first point, the client's run before it, or else any client's."""
    flipped: tuple[QueryChange, ...] = ()
    """The queries that broke or were fixed since that run, if it was on the same client."""
    description: str = ""
    measures: Measures = "queries"
    size: int = 0
    stale: tuple[Staleness, ...] = ()
    aside: Aside | None = None


class Series(Record):
    """The points that can be drawn as one line: one client, on one set of queries or cases."""

    client: str
    measures: Measures
    size: int
    set_hash: str
    points: Annotated[tuple[HistoryPoint, ...], NOT_EMPTY]


class RunComparison(Record):
    before: HistoryPoint
    after: HistoryPoint
    changes: tuple[str, ...]
    queries: tuple[QueryChange, ...]


class HistoryResult(RunDocument):
    kind: Literal["history"] = "history"
    skill: str
    path: Path
    description: str = ""
    """As it is now."""
    series: tuple[Series, ...]
    latest: tuple[HistoryPoint, ...] = ()
    """Each client's score on queries, and on cases."""
    others: tuple[HistoryPoint, ...] = ()
    """The runs that are no score of the skill. Each has its reason in `aside`."""
    comparisons: tuple[RunComparison, ...]
    """One for each client of the two runs that `compare` names."""
    notices: tuple[Notice, ...]


def prepare(settings: HistorySettings, monitor: Monitor) -> PreparedJob:
    return PreparedJob(lambda: _store_history(settings))


def _store_history(settings: HistorySettings) -> HistoryResult:
    """Read the history, and store it in the workspace's `history` folder in place of the one before."""
    skill = load_skill(settings.skill)
    result = read_history(skill, workspaces_of(skill.folder, settings.workspace), settings)
    workspace = Workspace.beside(skill.folder, settings.workspace)
    return workspace.store(result, workspace.folder / "history") if result.series or result.others else result


def read_history(skill: Skill, workspaces: Iterable[Workspace], settings: HistorySettings) -> HistoryResult:
    """Read the history, and write nothing."""
    runs, found = StoredRuns([skill], workspaces), load_trigger_sets([skill], settings.queries, grouped=False)
    scores = runs.scores_of(skill, found.sets.get(skill.folder) or found.errors[skill.folder])
    history = _History(scores)
    faults = [("run_unreadable", error) for error in runs.faults]
    faults += [("queries_unusable", error) for error in found.errors.values() if not isinstance(error, NoTriggerSet)]
    return HistoryResult(
        skill=skill.name,
        path=skill.folder,
        description=skill.description,
        series=history.series(),
        latest=tuple(map(history.point, latest_of(scores))),
        others=tuple(history.point(each) for each in scores if each.aside),
        comparisons=history.compare(*settings.compare) if settings.compare else (),
        notices=tuple(Notice(code=code, message=error.message, next_step=error.next_step) for code, error in faults),
    )


class _History:
    """Numbers a skill's runs, and arranges their scores in series or in pairs."""

    def __init__(self, stored: Sequence[StoredScores]) -> None:
        self._all = stored
        in_order = dict.fromkeys(each.run_dir for each in sorted(stored, key=lambda each: each.run.created))
        self._numbers = {folder: number for number, folder in enumerate(in_order, 1)}
        together = Counter((each.run_dir, each.client.name) for each in stored)
        # A client's models share one series, unless two of them were measured in the same run.
        self._by_model = {"command"} | {name for (_, name), count in together.items() if count > 1}

    def series(self) -> tuple[Series, ...]:
        own = [each for each in self._all if not each.aside]
        last: dict[tuple[str, str], StoredScores] = {}
        lines: dict[tuple[str, str], list[HistoryPoint]] = {}
        for index, each in enumerate(own):
            key = self._client(each), each.set_hash
            alike = [m for m in own[:index] if m.measures == each.measures and m.run_dir != each.run_dir]
            earlier = [m for m in alike if self._client(m) == key[0]] or alike
            lines.setdefault(key, []).append(self.point(each, last.get(key) or next(reversed(earlier), None)))
            last[key] = each
        return tuple(
            Series(client=client, set_hash=hashed, measures=line[0].measures, size=line[0].size, points=tuple(line))
            for (client, hashed), line in lines.items()
        )

    def compare(self, first: str, second: str) -> tuple[RunComparison, ...]:
        """Compare two runs on each client that they share. If they share none, compare every pair of clients."""
        every = [(before, after) for before in self._find(first) for after in self._find(second)]
        pairs = [(before, after) for before, after in every if self._client(before) == self._client(after)]
        return tuple(
            RunComparison(
                before=self.point(before),
                after=self.point(after),
                changes=_changes(before, after),
                queries=_query_changes(before.queries, after.queries),
            )
            for before, after in pairs or every
        )

    def _client(self, scores: StoredScores) -> str:
        return scores.client.label if scores.client.name in self._by_model else scores.client.name

    def _find(self, name: str) -> list[StoredScores]:
        found = [m for m in self._all if name == str(self._numbers[m.run_dir]) or Path(name).name == m.run_dir.name]
        if not found:
            raise InputError(f"The history has no run {name}.", "Run `history` without --compare to see their numbers.")
        if not found[0].queries:
            raise InputError(
                f"Run {name} has no queries to compare.", "Its own report compares it with the one before."
            )
        return found

    def point(self, scores: StoredScores, earlier: StoredScores | None = None) -> HistoryPoint:
        same_client = earlier and self._client(earlier) == self._client(scores)
        queries = _query_changes(earlier.queries, scores.queries) if earlier and same_client else ()
        return HistoryPoint(
            number=self._numbers[scores.run_dir],
            run_dir=scores.run_dir,
            kind=scores.run.kind,
            created=scores.run.created,
            client=scores.client,
            recall=scores.recall,
            precision=scores.precision,
            pass_rate=scores.pass_rate,
            unknown=scores.unknown,
            tokens=_tokens(scores),
            seconds=scores.run.seconds,
            changes=_changes(earlier, scores) if earlier else (),
            since=self._numbers[earlier.run_dir] if earlier else None,
            flipped=tuple(each for each in queries if each.change in ("broke", "fixed")),
            description=scores.skill.description,
            measures=scores.measures,
            size=scores.size,
            stale=scores.stale,
            aside=scores.aside,
        )


def _tokens(scores: StoredScores) -> int | None:
    """None for a check of several skills, which has one sum for them all."""
    run, client = scores.run, scores.client
    share = run.spend.clients.get(client.label) or run.spend.clients.get(client.name)
    return share.tokens if share and not (run.kind == "check" and run.skills[1:]) else None


def _changes(earlier: StoredScores, later: StoredScores) -> tuple[str, ...]:
    old, new = earlier.client, later.client
    same_text, same_client = later.skill.description == earlier.skill.description, old.name == new.name
    both_have_settings = "settings_hash" in old.model_fields_set & new.model_fields_set  # An older run has none.
    differences = {
        "description": not same_text,
        "skill's body or files": same_text and later.skill.hash != earlier.skill.hash,
        f"client {old.name} → {new.name}": not same_client,
        f"client version {old.version} → {new.version}": same_client and old.version != new.version,
        f"model {old.model or 'default'} → {new.model or 'default'}": same_client and old.model != new.model,
        "client options": same_client and old.options != new.options,
        "client settings": same_client and both_have_settings and old.settings_hash != new.settings_hash,
        later.measures: later.set_hash != earlier.set_hash,
    }
    before = _context(earlier)
    differences |= {word: value != before[word] for word, value in _context(later).items()}
    return tuple(word for word, differs in differences.items() if differs)


def _context(scores: StoredScores) -> Mapping[str, object]:
    """The other inputs that can change a result. Each key is the word that a report uses for it."""
    run = scores.run
    shared = {"catalog": scores.neighbours, "fixtures": run.fixtures_hash, "set-up": run.setup.hash}
    if run.kind == "quality":
        return {**shared, "brief": run.brief}
    is_one_step = run.working_turns and scores.client.name in ONE_STEP_CLIENTS
    window = Window() if is_one_step else Window(run.window, run.working_turns)
    return {**shared, "runs, threshold or window": (run.runs, run.threshold, window)}


def _query_changes(before: Sequence[QueryResult], after: Sequence[QueryResult]) -> tuple[QueryChange, ...]:
    old, new = ({query.key: query for query in queries} for queries in (before, after))
    found = compare(_by_vote(before), _by_vote(after))
    kinds: dict[QueryChangeKind, Iterable[Question]] = {
        "same": found.compared,
        "broke": found.broken,
        "fixed": found.fixed,
        "unknown": found.unknown,
    }
    shared = {question.group: kind for kind, questions in kinds.items() for question in questions}

    def kind_of(key: str) -> QueryChangeKind:
        return "new" if key not in old else "removed" if key not in new else shared.get(key, "relabelled")

    changes = (
        QueryChange(
            query=each.query, history=each.history, change=kind_of(key), before=old.get(key), after=new.get(key)
        )
        for key, each in (old | new).items()
    )
    return tuple(sorted(changes, key=lambda each: get_args(QueryChangeKind).index(each.change)))


def _by_vote(queries: Sequence[QueryResult]) -> VariantScores:
    """A query's key stands for its group, and its client is left out, since the two runs may differ in them."""
    return {(Question(q.query, q.key, q.should_trigger), ""): Measured.of([q.passed]) for q in queries}
