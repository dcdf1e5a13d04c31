"""What stored runs measured of each skill, and which of those scores are the skill's own.

`history`, `status` and the app all read runs through this module, so they agree. Nothing is written.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal, cast

from optimizer.base.digest import digest
from optimizer.base.documents import RunDocument
from optimizer.base.errors import InputError, from_os_error
from optimizer.base.storage import read_document, read_json_object
from optimizer.base.workspace import RESULT_FILE, Workspace, moved_with_run
from optimizer.clients.protocol import ClientInfo
from optimizer.clients.registry import is_client_setting
from optimizer.jobs.apply import description_changes, times_applied
from optimizer.jobs.table import result_model
from optimizer.queries.model import TriggerSet, caption
from optimizer.scoring.confusion import ratio
from optimizer.skills.model import EVALS_FOLDER, Skill, SkillSummary

if TYPE_CHECKING:  # Most trees have no stored run, and `status` need not wait for these.
    from optimizer.jobs.check.results import CheckResult
    from optimizer.jobs.evaluate import EvalResult
    from optimizer.jobs.optimize.results import OptimizeResult
    from optimizer.jobs.quality.results import QualityResult
    from optimizer.trials.triggers import QueryResult, Scores

Measures = Literal["queries", "cases"]
Aside = Literal["tried", "unapplied", "sample", "other_set", "stopped"]
"""Why a score is not the skill's own."""
Staleness = Literal["description", "body", "queries", "cases"]
"""What has changed since a score was measured. `body` stands for all of the skill but its description."""

_NOW = "now"
"""Sorts after every stored time."""


@dataclass(frozen=True)
class Asked:
    """A set of queries or of output cases."""

    content: frozenset[object] = frozenset()
    """Each query's key with its label, or the one hash of all the cases."""
    files: frozenset[Path] = frozenset()
    """Those in the skill's folder are given from there, so that the skill may move."""
    by_name: bool = False
    """A run was given these files in place of the skill's own set."""

    @classmethod
    def of(cls, content: Iterable[object], files: Iterable[Path], folder: Path, *, by_name: bool = False) -> "Asked":
        places = (file.relative_to(folder) if file.is_relative_to(folder) else file for file in files)
        return cls(frozenset(content), frozenset(places), by_name)

    def covers(self, other: "Asked") -> bool:
        return self.content >= other.content or (bool(other.files) and self.files >= other.files)


@dataclass(frozen=True)
class StoredScores:
    """What one stored run measured of one skill on one client, in the same form for every job."""

    run: "EvalResult | OptimizeResult | CheckResult | QualityResult"
    skill: SkillSummary
    client: ClientInfo
    measures: Measures
    size: int
    set_hash: str
    asked: Asked
    neighbours: Mapping[str, str]
    pass_rate: float | None
    recall: float | None = None
    precision: float | None = None
    unknown: int = 0
    queries: "Sequence[QueryResult]" = ()
    proposed: bool | None = False
    """It measured a text that was not in SKILL.md. None for an `eval` of the first release, which does not say."""
    aside: Aside | None = None
    stale: tuple[Staleness, ...] = ()

    @property
    def run_dir(self) -> Path:
        assert self.run.run_dir
        return self.run.run_dir


class StoredRuns:
    """The runs in some workspaces, each read once, and the scores that they hold of some skills."""

    def __init__(self, skills: Sequence[Skill], workspaces: Iterable[Workspace]) -> None:
        self.faults: list[InputError] = []
        """One for each run that cannot be opened."""
        self._by_folder = {skill.folder.resolve(): skill for skill in skills}
        self._by_name: dict[str, list[Skill]] = defaultdict(list)
        for skill in skills:
            self._by_name[_bare(skill.name)].append(skill)
        held = {workspace: folders for workspace in workspaces if (folders := workspace.run_dirs())}
        self._shared = held.keys() - {Workspace.beside(skill.folder) for skill in skills}
        self._first_place: dict[Path, Path] = {}
        runs = (self._open(folder) for folders in held.values() for folder in folders)
        self.runs = sorted(filter(None, runs), key=lambda run: run.created)
        self._scores: dict[Path, list[StoredScores]] = defaultdict(list)
        for each in (each for run in self.runs for each in _scores_in(run)):
            if found := self.find(each.skill.name, each.skill.path, each.run):
                self._scores[found.folder].append(each)

    def find(self, name: str, path: Path, run: RunDocument) -> Skill | None:
        """The skill that a run names. One that has moved is known by its name, unless another is in its place."""
        assert run.run_dir
        places = moved_with_run(path, self._first_place[run.run_dir], run.run_dir), path
        if skill := self._by_folder.get(places[0].resolve()) or self._by_folder.get(path.resolve()):
            return skill
        named = self._by_name.get(_bare(name), [])
        return named[0] if len(named) == 1 and not any(map(Path.exists, places)) else None

    def includes_any(self, names: Iterable[str]) -> bool:
        return not self._by_name.keys().isdisjoint(map(_bare, names))

    def scores_of(self, skill: Skill, trigger_set: TriggerSet | InputError) -> list[StoredScores]:
        """The skill's scores, each with its `aside` and `stale`, in the order in which the skill had their texts."""
        if not (scores := self._scores[skill.folder]):
            return []
        present: dict[Measures, Asked | None] = {"queries": None, "cases": None}
        if isinstance(trigger_set, TriggerSet):
            labels = ((query.key, query.should_trigger) for query in trigger_set.queries)
            present["queries"] = Asked.of(labels, (source.path for source in trigger_set.sources), skill.folder)
        if any(each.measures == "cases" for each in scores):
            present["cases"] = _present_cases(skill)
        own = {kind: _own_sets([each for each in scores if each.measures == kind], present[kind]) for kind in present}

        judged = []
        for each, since in zip(scores, self._held_since(skill, scores), strict=True):
            aside = each.aside
            if not since:
                aside = "tried" if each.measures == "queries" else "unapplied"
            elif not aside and each.asked.by_name and not any(map(each.asked.covers, own[each.measures])):
                aside = "other_set"
            stale = tuple(_changed_since(each, skill, present[each.measures]))
            judged.append((since or each.run.created, replace(each, aside=aside, stale=stale)))
        return [each for _, each in sorted(judged, key=lambda pair: pair[0])]

    def _open(self, run_dir: Path) -> RunDocument | None:
        file = run_dir / RESULT_FILE
        try:
            if model := result_model(read_json_object(file).get("kind")):
                run = read_document(file, model)
                self._first_place[run_dir] = run.run_dir or run_dir
                return run.model_copy(update={"run_dir": run_dir})
        except (InputError, OSError) as error:
            self.faults.append(from_os_error(error) if isinstance(error, OSError) else error)
        return None

    def _held_since(self, skill: Skill, scores: Sequence[StoredScores]) -> Iterator[str]:
        """For each score, the first time from its run on that the skill is known to have had its text. Else empty."""
        seen = [(each.run.created, each.skill.description) for each in scores if each.proposed is False]
        seen.append((_NOW, skill.description))
        if any(each.proposed is not False and each.skill.description != skill.description for each in scores):
            changes = description_changes(skill, [Workspace.beside(skill.folder), *self._shared])
            seen += [(_stamp(change.time), change.description) for change in changes]
        unsure = [(each.run.created, each.skill.description) for each in scores if each.proposed is None]
        versions = [(each.run.created, each.skill.hash) for each in scores if not each.proposed]
        for each in scores:
            created, text = each.run.created, each.skill.description
            if each.proposed is None and not _seems_tried(skill, created, text, seen, unsure):
                seen.append((created, text))
            if each.proposed is False:
                times = [created]
            elif each.measures == "queries":
                times = [time for time, held in seen if held == text]
            else:
                times = [time for time, held in (*versions, (_NOW, skill.hash)) if held == each.skill.hash]
                times += map(_stamp, times_applied(each.run_dir))
            yield min((time for time in times if time >= created), default="")


def latest_of(scores: Iterable[StoredScores]) -> list[StoredScores]:
    """Each client's latest score on queries, and on cases. One that still holds outranks a later one that is stale."""
    own = (each for each in scores if not each.aside)
    ranked = sorted(own, key=lambda each: ("description" not in each.stale, not each.stale))
    return list({(each.client.label, each.measures): each for each in ranked}.values())


def set_apart(run: RunDocument) -> Aside | None:
    """How a run on queries differs from a plain one, as far as it says so itself. `scores_of` also reads the skill."""
    scores = next(_scores_in(run), None) if run.kind in ("eval", "optimize") else None
    if scores is None:
        return None
    is_other = scores.asked.by_name and not any(file.parts[0] == EVALS_FOLDER for file in scores.asked.files)
    return "tried" if scores.proposed else scores.aside or ("other_set" if is_other else None)


def depends_on_skill(run: RunDocument) -> bool:
    """Whether `scores_of` may judge a run on one skill otherwise than `set_apart` does."""
    return run.kind != "check" and any(each.proposed is not False or each.asked.by_name for each in _scores_in(run))


def _seems_tried(
    skill: Skill, created: str, text: str, seen: Sequence[tuple[str, str]], unsure: Sequence[tuple[str, str]]
) -> bool:
    """For a run that does not say: SKILL.md has had another text all along, or had one both before and after it."""
    if text != skill.description:
        written = skill.file.stat()
        if _stamp(datetime.fromtimestamp(max(written.st_mtime, written.st_ctime), UTC)) < created:
            return True
    _, before = max((each for each in seen if each[0] < created), default=("", text))
    return before != text and any(time > created and held == before for time, held in (*seen, *unsure))


def _own_sets(scores: Sequence[StoredScores], present: Asked | None) -> list[Asked]:
    """The sets that the skill is known to have had. If it has had none, the largest that it was run on stands in."""
    whole = [each for each in scores if not each.aside]
    known = [*filter(None, [present]), *(each.asked for each in whole if not each.asked.by_name)]
    return known or [each.asked for each in sorted(whole, key=lambda each: each.size)[-1:]]


def _changed_since(scores: StoredScores, skill: Skill, present: Asked | None) -> Iterator[Staleness]:
    if scores.skill.description != skill.description:
        yield "description"
    elif scores.skill.hash != skill.hash:
        yield "body"
    then, now = scores.asked, present or Asked()
    # Files that a flag added to the set are not read again, and assertions that a run drafted are in no file.
    added = any(file.parts[0] != EVALS_FOLDER for file in then.files - now.files)
    drafted = any(each.code == "unreviewed_assertions" for each in scores.run.notices)
    if not (then.content == now.content or drafted or (added and then.content >= now.content)):
        yield scores.measures


def _present_cases(skill: Skill) -> Asked | None:
    from optimizer.queries.cases import load_cases

    with suppress(InputError, OSError):
        cases = load_cases(skill, is_client_setting=is_client_setting)
        return Asked.of([cases.hash], cases.sources, skill.folder)
    return None


def _scores_in(run: RunDocument) -> Iterator[StoredScores]:
    if run.kind == "eval":
        run = cast("EvalResult", run)
        for result in run.results:
            scores = _of_queries(run, run.skill, run.neighbours, result.client, result)
            yield _as_chosen(run, replace(scores, proposed=run.only_tried))
    elif run.kind == "optimize":  # The winner was chosen for its scores, which run high. Only the original's count.
        run = cast("OptimizeResult", run)
        for pair in run.results:
            yield _as_chosen(run, _of_queries(run, run.skill, run.neighbours, pair.client, pair.before))
    elif run.kind == "check":
        run = cast("CheckResult", run)
        for checked in run.skills:
            for each in checked.clients:
                if checked.skill and each.scores:
                    neighbours = {name: hashed for name, hashed in run.catalog.items() if name != checked.name}
                    scores = _of_queries(run, checked.skill, neighbours, each.client, each.scores)
                    yield _on_files(scores, checked.named_files, by_name=bool(checked.named_files))
    elif run.kind == "quality":
        yield _of_cases(cast("QualityResult", run))


def _of_queries(
    run: "EvalResult | OptimizeResult | CheckResult",
    skill: SkillSummary,
    neighbours: Mapping[str, str],
    client: ClientInfo,
    scores: "Scores",
) -> StoredScores:
    cells = scores.confusion
    return StoredScores(
        run=run,
        skill=skill,
        client=client,
        measures="queries",
        size=len(scores.queries),
        set_hash=digest(sorted((caption(each.query, each.history), each.should_trigger) for each in scores.queries)),
        asked=Asked(frozenset((each.key, each.should_trigger) for each in scores.queries)),
        neighbours=neighbours,
        pass_rate=ratio(cells.tp + cells.tn, len(scores.queries) - cells.unknown),
        recall=scores.recall,
        precision=scores.precision,
        unknown=cells.unknown,
        queries=scores.queries,
    )


def _as_chosen(run: "EvalResult | OptimizeResult", scores: StoredScores) -> StoredScores:
    """The scores, with what the run says of how its queries were chosen. Of the first release only the files tell."""
    files, given = [source.path for source in run.sources], set(run.selection.queries)
    # A folder or a glob is not among the files that were read. It is central data, which adds to the skill's own.
    by_name = bool(given) and given <= set(files)
    if "selection" not in run.model_fields_set:
        by_name = _lie_elsewhere(files, run.skill)
    is_sample = any(each.code == "sampled" for each in run.notices)
    aside: Aside | None = "stopped" if run.partial and run.kind == "eval" else "sample" if is_sample else None
    return replace(_on_files(scores, files, by_name=by_name), aside=aside)


def _on_files(scores: StoredScores, files: Iterable[Path], *, by_name: bool) -> StoredScores:
    return replace(scores, asked=Asked.of(scores.asked.content, files, scores.skill.path, by_name=by_name))


def _of_cases(run: "QualityResult") -> StoredScores:
    summary = run.run_summary["with_skill"]
    return StoredScores(
        run=run,
        skill=run.skill,
        client=run.client,
        measures="cases",
        size=len(run.cases),
        set_hash=run.cases_hash,
        asked=Asked.of([run.cases_hash], run.sources, run.skill.path, by_name=_lie_elsewhere(run.sources, run.skill)),
        neighbours=run.neighbours,
        pass_rate=summary.pass_rate.mean,
        unknown=summary.unscored,
        proposed=run.revision is not None,
    )


def _lie_elsewhere(files: Iterable[Path], skill: SkillSummary) -> bool:
    return not any(file.is_relative_to(skill.path / EVALS_FOLDER) for file in files)


def _stamp(time: datetime) -> str:
    """A time as a run's `created` has it."""
    return time.astimezone(UTC).isoformat(timespec="milliseconds")


def _bare(name: str) -> str:
    return name.rpartition(":")[2]
