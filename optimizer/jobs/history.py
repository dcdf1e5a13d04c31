"""The `history` job: a skill's scores over time, read from its stored runs, with what changed between them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from optimizer.base.digest import digest
from optimizer.base.documents import NOT_EMPTY, Notice, Record, RunDocument
from optimizer.base.errors import InputError
from optimizer.base.monitor import Monitor, PreparedJob
from optimizer.base.storage import read_document, read_json_object
from optimizer.base.workspace import RESULT_FILE, Workspace
from optimizer.clients.protocol import ClientInfo
from optimizer.jobs.catalog.workspace import workspaces_of
from optimizer.jobs.check.results import CheckResult
from optimizer.jobs.evaluate import EvalResult
from optimizer.jobs.optimize.results import OptimizeResult
from optimizer.jobs.quality.results import QualityResult
from optimizer.jobs.settings import HistorySettings
from optimizer.queries.model import Message, caption
from optimizer.scoring.confusion import ratio
from optimizer.skills.model import Skill, SkillSummary
from optimizer.skills.read import load_skill
from optimizer.trials.budget import Spend
from optimizer.trials.compare import Measured, VariantScores, compare
from optimizer.trials.measurements import Question
from optimizer.trials.triggers import ONE_STEP_CLIENTS, QueryResult, Scores
from optimizer.trials.window import Window

QueryChangeKind = Literal["broke", "fixed", "relabelled", "new", "removed", "unknown", "same"]
"""In the order in which a comparison lists them."""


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
    """What differs from the previous point of its series. A first point is compared with the last run before it."""


class Series(Record):
    """The points that can be drawn as one line: one client, on one set of queries or cases."""

    client: str
    measures: Literal["queries", "cases"]
    size: int
    set_hash: str
    points: Annotated[tuple[HistoryPoint, ...], NOT_EMPTY]


class QueryChange(Record):
    query: str
    change: QueryChangeKind
    before: QueryResult | None
    after: QueryResult | None
    history: tuple[Message, ...] = ()


class RunComparison(Record):
    before: HistoryPoint
    after: HistoryPoint
    changes: tuple[str, ...]
    queries: tuple[QueryChange, ...]


class HistoryResult(RunDocument):
    kind: Literal["history"] = "history"
    skill: str
    path: Path
    series: tuple[Series, ...]
    comparisons: tuple[RunComparison, ...]
    """One for each client of the two runs that `compare` names."""
    notices: tuple[Notice, ...]


@dataclass(frozen=True)
class StoredScores:
    """What one stored run measured of one skill on one client, in the same form for every job."""

    run: RunDocument
    skill: SkillSummary
    client: ClientInfo
    measures: Literal["queries", "cases"]
    size: int
    set_hash: str
    context: Mapping[str, object]
    """The other inputs that can change a result. Each key is the word that a report uses for it."""
    pass_rate: float | None
    tokens: int | None
    seconds: float
    recall: float | None = None
    precision: float | None = None
    unknown: int = 0
    queries: Sequence[QueryResult] = ()

    @property
    def run_dir(self) -> Path:
        assert self.run.run_dir
        return self.run.run_dir

    def changes_since(self, earlier: "StoredScores") -> tuple[str, ...]:
        old, new = earlier.client, self.client
        same_text, same_client = self.skill.description == earlier.skill.description, old.name == new.name
        both_have_settings = "settings_hash" in old.model_fields_set & new.model_fields_set  # An older run has none.
        differences = {
            "description": not same_text,
            "skill's body or files": same_text and self.skill.hash != earlier.skill.hash,
            f"client {old.name} → {new.name}": not same_client,
            f"client version {old.version} → {new.version}": same_client and old.version != new.version,
            f"model {old.model or 'default'} → {new.model or 'default'}": same_client and old.model != new.model,
            "client options": same_client and old.options != new.options,
            "client settings": same_client and both_have_settings and old.settings_hash != new.settings_hash,
            self.measures: self.measures == earlier.measures and self.set_hash != earlier.set_hash,
        }
        differences |= {word: value != earlier.context.get(word, value) for word, value in self.context.items()}
        return tuple(word for word, differs in differences.items() if differs)


def read_stored_scores(workspaces: Sequence[Workspace], skill: Skill) -> tuple[list[StoredScores], list[Notice]]:
    """The skill's scores in these workspaces, oldest first, and a notice for each run that cannot be opened."""
    found: list[StoredScores] = []
    notices = []
    for run_dir in dict.fromkeys(folder for workspace in workspaces for folder in workspace.run_dirs()):
        try:
            if reader := _READERS.get(str(read_json_object(run_dir / RESULT_FILE).get("kind"))):
                model, scores_of = reader
                found += scores_of(read_document(run_dir / RESULT_FILE, model).model_copy(update={"run_dir": run_dir}))
        except InputError as error:
            notices.append(Notice(code="run_unreadable", message=error.message, next_step=error.next_step))
    named = [each for each in found if each.skill.name == skill.name]
    # A tree may have several skills of one name. A skill that has moved since a run is still known by its name.
    in_place = {each.run_dir for each in named if each.skill.path == skill.folder}
    own = (each for each in named if each.skill.path == skill.folder or each.run_dir not in in_place)
    return sorted(own, key=lambda each: each.run.created), notices


def _of_queries(
    run: EvalResult | OptimizeResult | CheckResult,
    skill: SkillSummary,
    neighbours: Mapping[str, str],
    client: ClientInfo,
    scores: Scores,
) -> StoredScores:
    cells = scores.confusion
    window = (
        Window() if run.working_turns and client.name in ONE_STEP_CLIENTS else Window(run.window, run.working_turns)
    )
    return StoredScores(
        run=run,
        skill=skill,
        client=client,
        measures="queries",
        size=len(scores.queries),
        set_hash=digest(sorted((caption(each.query, each.history), each.should_trigger) for each in scores.queries)),
        context={
            "catalog": neighbours,
            "fixtures": run.fixtures_hash,
            "set-up": run.setup.hash,
            "runs, threshold or window": (run.runs, run.threshold, window),
        },
        pass_rate=ratio(cells.tp + cells.tn, len(scores.queries) - cells.unknown),
        tokens=None if isinstance(run, CheckResult) and run.skills[1:] else _tokens(run.spend, client),
        seconds=run.seconds,
        recall=scores.recall,
        precision=scores.precision,
        unknown=cells.unknown,
        queries=scores.queries,
    )


def _tokens(spend: Spend, client: ClientInfo) -> int | None:
    share = spend.clients.get(client.label) or spend.clients.get(client.name)
    return share.tokens if share else None


def _of_eval(run: EvalResult) -> Iterator[StoredScores]:
    """A partial result is no score."""
    return (_of_queries(run, run.skill, run.neighbours, each.client, each) for each in run.results if not run.partial)


def _of_optimize(run: OptimizeResult) -> Iterator[StoredScores]:
    """Only the original's scores count. The winner was chosen for its scores, so they are likely to be too high."""
    return (_of_queries(run, run.skill, run.neighbours, each.client, each.before) for each in run.results)


def _of_check(run: CheckResult) -> Iterator[StoredScores]:
    for checked in run.skills:
        for each in checked.clients:
            if checked.skill and each.scores:
                neighbours = {name: hashed for name, hashed in run.catalog.items() if name != checked.name}
                yield _of_queries(run, checked.skill, neighbours, each.client, each.scores)


def _of_quality(run: QualityResult) -> Iterator[StoredScores]:
    summary = run.run_summary["with_skill"]
    yield StoredScores(
        run=run,
        skill=run.skill,
        client=run.client,
        measures="cases",
        size=len(run.cases),
        set_hash=run.cases_hash,
        context={
            "catalog": run.neighbours,
            "fixtures": run.fixtures_hash,
            "set-up": run.setup.hash,
            "brief": run.brief,
        },
        pass_rate=summary.pass_rate.mean,
        tokens=_tokens(run.spend, run.client),
        seconds=run.seconds,
        unknown=summary.unscored,
    )


_READERS: Mapping[str, tuple[type[RunDocument], Callable[[Any], Iterator[StoredScores]]]] = {
    "eval": (EvalResult, _of_eval),
    "optimize": (OptimizeResult, _of_optimize),
    "check": (CheckResult, _of_check),
    "quality": (QualityResult, _of_quality),
}


def prepare(settings: HistorySettings, monitor: Monitor) -> PreparedJob:
    return PreparedJob(lambda: _store_history(settings))


def _store_history(settings: HistorySettings) -> HistoryResult:
    """Read the history, and store it in the workspace's `history` folder in place of the one before."""
    result = read_history(settings)
    workspace = Workspace.beside(result.path, settings.workspace)
    return workspace.store(result, workspace.folder / "history") if result.series else result


def read_history(settings: HistorySettings) -> HistoryResult:
    """Read the history, and write nothing."""
    skill = load_skill(settings.skill)
    stored, notices = read_stored_scores(workspaces_of(skill.folder, settings.workspace), skill)
    history = _History(stored)
    return HistoryResult(
        skill=skill.name,
        path=skill.folder,
        series=history.series(),
        comparisons=history.compare(*settings.compare) if settings.compare else (),
        notices=tuple(notices),
    )


class _History:
    """Numbers a skill's runs, and arranges their scores in series or in pairs."""

    def __init__(self, stored: Sequence[StoredScores]) -> None:
        self._all = stored
        self._numbers = {folder: n for n, folder in enumerate(dict.fromkeys(m.run_dir for m in stored), 1)}
        together = Counter((each.run_dir, each.client.name) for each in stored)
        # A client's models share one series, unless two of them were measured in the same run.
        self._by_model = {"command"} | {name for (_, name), count in together.items() if count > 1}

    def series(self) -> tuple[Series, ...]:
        lines: dict[tuple[str, str], list[StoredScores]] = {}
        points: dict[tuple[str, str], list[HistoryPoint]] = {}
        for index, each in enumerate(self._all):
            key = self._client(each), each.set_hash
            alike = (m for m in self._all[:index] if m.measures == each.measures and m.run_dir != each.run_dir)
            earlier = lines.get(key) or list(alike)
            points.setdefault(key, []).append(self._point(each, each.changes_since(earlier[-1]) if earlier else ()))
            lines.setdefault(key, []).append(each)
        return tuple(
            Series(client=key[0], set_hash=key[1], measures=first.measures, size=first.size, points=tuple(points[key]))
            for key, (first, *_) in lines.items()
        )

    def compare(self, first: str, second: str) -> tuple[RunComparison, ...]:
        """Compare two runs on each client that they share. If they share none, compare every pair of clients."""
        every = [(before, after) for before in self._find(first) for after in self._find(second)]
        pairs = [(before, after) for before, after in every if self._client(before) == self._client(after)]
        return tuple(
            RunComparison(
                before=self._point(before, ()),
                after=self._point(after, ()),
                changes=after.changes_since(before),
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

    def _point(self, scores: StoredScores, changes: tuple[str, ...]) -> HistoryPoint:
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
            tokens=scores.tokens,
            seconds=scores.seconds,
            changes=changes,
        )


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
