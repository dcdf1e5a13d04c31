"""A workspace's stored runs, as measurements of one shape."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from optimizer.base.digest import digest
from optimizer.base.documents import Notice, RunDocument
from optimizer.base.errors import InputError
from optimizer.base.storage import read_document, read_json_object
from optimizer.base.workspace import RESULT_FILE, Workspace
from optimizer.clients.protocol import ClientInfo
from optimizer.quality.results import QualityResult
from optimizer.regression.results import CheckResult
from optimizer.scoring.confusion import ratio
from optimizer.search.results import OptimizeResult
from optimizer.skills.model import SkillSummary
from optimizer.trials.ledger import Spend
from optimizer.trials.results import EvalResult, QueryResult, Scores


@dataclass(frozen=True)
class Measurement:
    run: RunDocument
    skill: SkillSummary
    client: ClientInfo
    measures: Literal["queries", "cases"]
    size: int
    set_hash: str
    context: Mapping[str, object]
    """What else can move a result, by the word that names a change of it."""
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

    def changes_since(self, earlier: "Measurement") -> tuple[str, ...]:
        old, new = earlier.client, self.client
        same_text, same_client = self.skill.description == earlier.skill.description, old.name == new.name
        differences = {
            "description": not same_text,
            "skill's body or files": same_text and self.skill.hash != earlier.skill.hash,
            f"client {old.name} → {new.name}": not same_client,
            f"client version {old.version} → {new.version}": same_client and old.version != new.version,
            f"model {old.model or 'default'} → {new.model or 'default'}": same_client and old.model != new.model,
            "client options": same_client and old.options != new.options,
            self.measures: self.measures == earlier.measures and self.set_hash != earlier.set_hash,
        }
        differences |= {word: value != earlier.context.get(word, value) for word, value in self.context.items()}
        return tuple(word for word, differs in differences.items() if differs)


def read_measurements(workspaces: Sequence[Workspace], skill: str) -> tuple[list[Measurement], list[Notice]]:
    """The skill's measurements, oldest first, and a notice for each run that cannot be opened."""
    found: list[Measurement] = []
    notices = []
    for run_dir in dict.fromkeys(folder for workspace in workspaces for folder in workspace.run_dirs()):
        try:
            if reader := _READERS.get(str(read_json_object(run_dir / RESULT_FILE).get("kind"))):
                model, measurements = reader
                found += measurements(
                    read_document(run_dir / RESULT_FILE, model).model_copy(update={"run_dir": run_dir})
                )
        except InputError as error:
            notices.append(Notice(code="run_unreadable", message=error.message, next_step=error.next_step))
    return sorted((each for each in found if each.skill.name == skill), key=lambda each: each.run.created), notices


def _of_queries(
    run: EvalResult | OptimizeResult | CheckResult,
    skill: SkillSummary,
    neighbours: Mapping[str, str],
    client: ClientInfo,
    scores: Scores,
) -> Measurement:
    cells = scores.confusion
    return Measurement(
        run=run,
        skill=skill,
        client=client,
        measures="queries",
        size=len(scores.queries),
        set_hash=digest(sorted((query.query, query.should_trigger) for query in scores.queries)),
        context={
            "catalog": neighbours,
            "fixtures": run.fixtures_hash,
            "runs, threshold or window": (run.runs, run.threshold, run.window),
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


def _of_eval(run: EvalResult) -> Iterator[Measurement]:
    return (_of_queries(run, run.skill, run.neighbours, each.client, each) for each in run.results)


def _of_optimize(run: OptimizeResult) -> Iterator[Measurement]:
    """Only the original: the winner's scores chose it, and so flatter it."""
    return (_of_queries(run, run.skill, run.neighbours, each.client, each.before) for each in run.results)


def _of_check(run: CheckResult) -> Iterator[Measurement]:
    for checked in run.skills:
        for each in checked.clients:
            if checked.skill and each.scores:
                neighbours = {name: hashed for name, hashed in run.catalog.items() if name != checked.name}
                yield _of_queries(run, checked.skill, neighbours, each.client, each.scores)


def _of_quality(run: QualityResult) -> Iterator[Measurement]:
    summary = run.run_summary["with_skill"]
    yield Measurement(
        run=run,
        skill=run.skill,
        client=run.client,
        measures="cases",
        size=len(run.cases),
        set_hash=run.cases_hash,
        context={"catalog": run.neighbours, "fixtures": run.fixtures_hash, "brief": run.brief},
        pass_rate=summary.pass_rate.mean,
        tokens=_tokens(run.spend, run.client),
        seconds=run.seconds,
        unknown=summary.unscored,
    )


_READERS: Mapping[str, tuple[type[RunDocument], Callable[[Any], Iterator[Measurement]]]] = {
    "eval": (EvalResult, _of_eval),
    "optimize": (OptimizeResult, _of_optimize),
    "check": (CheckResult, _of_check),
    "quality": (QualityResult, _of_quality),
}
