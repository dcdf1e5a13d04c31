"""What earlier runs and committed baselines say of the skills as they are now. Nothing is written."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from optimizer.base.documents import Notice, RunDocument, notice
from optimizer.base.errors import InputError, from_os_error
from optimizer.base.workspace import Workspace
from optimizer.clients.protocol import ClientInfo
from optimizer.jobs.apply import LEFT_OUT, UNDO_FILE, can_apply
from optimizer.jobs.catalog.results import CatalogResult, Collision, Routing
from optimizer.jobs.check.baseline import read_baseline
from optimizer.jobs.stored_scores import Staleness, StoredRuns, StoredScores
from optimizer.queries.load import TriggerSets
from optimizer.queries.model import query_key
from optimizer.skills.model import Skill, SkillSummary

if TYPE_CHECKING:  # Most trees have no stored run, and need not wait for these.
    from optimizer.jobs.batch.results import BatchResult
    from optimizer.jobs.check.results import CheckResult, SkillCheck
    from optimizer.jobs.evaluate import EvalResult
    from optimizer.jobs.optimize.results import OptimizeResult
    from optimizer.trials.triggers import QueryResult

Votes = Mapping[tuple[str, bool], bool]
"""Whether each query passed, by its key and its label. A query with no known outcome is left out."""


@dataclass(frozen=True)
class Measurement:
    """One client's votes on one skill's description, in one run or baseline."""

    client: ClientInfo
    created: str
    votes: Votes
    files: tuple[Path, ...] = ()
    """The trigger set, where the run names it."""
    in_tree: bool = False
    """The whole tree was installed, as `check` and `catalog` do, and as `--catalog` can."""
    stale: tuple[Staleness, ...] = ()


@dataclass(frozen=True)
class StoredSearch:
    """A run that looked for a better description than the present one."""

    run_dir: Path
    verdict: str
    has_winner: bool
    """It found one, which was neither left out of its batch, nor applied and taken back."""
    clients: frozenset[str]


@dataclass
class Stored:
    """All that is stored of one skill. Only `scores` and `outdated` speak of other descriptions than its own."""

    scores: Sequence[StoredScores] = ()
    """As `history` has them."""
    measurements: list[Measurement] = field(default_factory=list)
    check: "SkillCheck | None" = None
    """The latest that measured, unless the baseline is newer."""
    checked: str = ""
    tree_has_changed: bool = False
    """Since `check`, some skill has changed, which may have mended what it found."""
    search: StoredSearch | None = None
    """The latest."""
    outdated: str = ""
    """When another description was last measured."""
    has_baseline: bool = False


class StoredResults:
    """Takes the runs oldest first, so that a later result takes the place of an earlier one."""

    def __init__(self, skills: Sequence[Skill], workspaces: Iterable[Workspace], queries: TriggerSets) -> None:
        self.of: dict[Path, Stored] = {skill.folder: Stored() for skill in skills}
        self.collisions: dict[frozenset[Path], Collision] = {}
        """The pairs that were routed or accepted under their present descriptions, by their folders."""
        self._skills, self._queries, self._runs = skills, queries, StoredRuns(skills, workspaces)
        self._faults = [error.message for error in self._runs.faults]
        for skill in skills:
            self._read_scores(skill)
        for run in self._runs.runs:
            if run.kind in ("optimize", "batch", "check", "catalog"):
                getattr(self, f"_read_{run.kind}")(run)
        for skill in skills:
            self._read_baseline(skill)

    @property
    def notices(self) -> list[Notice]:
        if not self._faults:
            return []
        some = "A stored result" if len(self._faults) == 1 else f"{len(self._faults):,} stored results"
        message = f"{some} could not be read, and did not count. {self._faults[0]}"
        return [notice("run_unreadable", message, evidence=self._faults[1:])]

    def _present(self, measured: SkillSummary, run: RunDocument) -> Stored | None:
        """The skill's record, if the run measured the description that it has now."""
        if not (skill := self._runs.find(measured.name, measured.path, run)):
            return None
        stored = self.of[skill.folder]
        if skill.description == measured.description:
            return stored
        stored.outdated = max(stored.outdated, run.created)
        return None

    def _read_scores(self, skill: Skill) -> None:
        folder, stored = skill.folder, self.of[skill.folder]
        stored.scores = self._runs.scores_of(skill, self._queries.sets.get(folder) or self._queries.errors[folder])
        for each in stored.scores:
            run, votes, stale = each.run, _votes(each.queries), each.stale
            if each.aside or run.kind == "quality":
                continue
            if "description" in stale:
                if run.kind != "optimize" or run.description != skill.description:
                    stored.outdated = max(stored.outdated, run.created)
                    continue
                votes = _votes_of_winner(run, each.client)
                stale = (
                    stale[1:] if skill.with_description(run.original).hash == run.skill.hash else ("body", *stale[1:])
                )
            if run.kind == "check":
                files, in_tree = tuple[Path, ...](), len(run.catalog) > 1
            else:
                files, in_tree = tuple(source.path for source in run.sources), self._needs_the_tree(run)
            stored.measurements.append(Measurement(each.client, run.created, votes, files, in_tree, stale))

    def _read_optimize(self, run: "OptimizeResult") -> None:
        if stored := self._present(run.skill, run):
            stored.search = _search(run, (each.client for each in run.results))

    def _needs_the_tree(self, run: "EvalResult | OptimizeResult") -> bool:
        """Whether `--catalog` put others of these skills beside this one, or its winner did not hold beside them."""
        return _is_left_out(run) or bool(run.setup.catalog and self._runs.includes_any(run.neighbours))

    def _read_batch(self, run: "BatchResult") -> None:
        """Its skills' runs have been read. Their winners are applied together for as long as they can be."""
        assert run.run_dir
        was_applied = (run.run_dir / UNDO_FILE).exists()
        if not (run.edits and (was_applied or can_apply(run.run_dir))):
            return
        winners = {row.run_dir.name for row in run.skills if row.run_dir and not row.left_out}
        for stored in self.of.values():
            search = stored.search
            if search and search.run_dir.name in winners and search.has_winner and search.verdict != "draft":
                stored.search = replace(search, run_dir=run.run_dir, has_winner=not was_applied)

    def _read_check(self, run: "CheckResult") -> None:
        has_changed = any(run.catalog.get(skill.name, skill.hash) != skill.hash for skill in self._skills)
        for check in run.skills:
            stored = self._present(check.skill, run) if check.skill and check.clients else None
            if not stored or any(each.run is run and each.aside for each in stored.scores):
                continue
            if check.regressions or check.status != "unmeasured":
                stored.check, stored.checked, stored.tree_has_changed = check, run.created, has_changed

    def _read_catalog(self, run: CatalogResult) -> None:
        found = ((entry, self._runs.find(entry.name, entry.path, run)) for entry in run.entries)
        same = {entry.path: skill for entry, skill in found if skill and skill.description == entry.description}
        for routing in run.routing:
            votes = _votes_by_skill(routing)
            for entry in (entry for entry in run.entries if entry.installed and entry.name in votes):
                measured = SkillSummary(name=entry.name, description=entry.description, hash="", path=entry.path)
                if stored := self._present(measured, run):
                    stored.measurements.append(Measurement(routing.client, run.created, votes[entry.name], (), True))
        for pair in run.accepting(()).collisions:  # What a settings file accepts now is left out later.
            if same.keys() >= set(pair.paths) and (pair.accepted or pair.status != "suspected"):
                folders = frozenset(same[path].folder for path in pair.paths)
                earlier = self.collisions.get(folders, pair)
                is_overruled = pair.status == "estimated" and earlier.status in ("observed", "cleared")
                self.collisions[folders] = earlier if is_overruled and not pair.accepted else pair
        edited = [same.get(edit.path.parent) or same.get(edit.path) for edit in run.edits]
        for skill in filter(None, edited if all(edited) else ()):  # `apply` makes all of a run's edits or none.
            self.of[skill.folder].search = _search(run, (routing.client for routing in run.routing))

    def _read_baseline(self, skill: Skill) -> None:
        stored = self.of[skill.folder]
        try:
            baseline = read_baseline(skill, replacing=False)
        except (InputError, OSError) as error:
            self._faults.append((from_os_error(error) if isinstance(error, OSError) else error).message)
            return
        for each in baseline.clients if baseline else ():
            if not (part := each.triggers):
                continue
            stored.has_baseline, created = True, part.measured.isoformat(timespec="milliseconds")
            if not part.inputs.is_for(skill):
                stored.outdated = max(stored.outdated, created)
                continue
            name, _, model = each.client.partition(":")
            client = ClientInfo(name=name, model=model or None, version=None, evidence=each.evidence)
            votes = {
                (query_key(q.query, q.history or ()), q.should_trigger): q.passed for q in part.queries if not q.due
            }
            asked = {(query_key(q.query, q.history or ()), q.should_trigger) for q in part.queries}
            present = self._queries.sets.get(skill.folder)
            is_same = not present or asked == {(query.key, query.should_trigger) for query in present.queries}
            unchanged: dict[Staleness, bool] = {"body": part.inputs.has_same_rest(skill), "queries": is_same}
            stale = tuple(name for name, holds in unchanged.items() if not holds)
            stored.measurements.append(Measurement(client, created, votes, (), part.inputs.neighbour_count > 0, stale))
            if created > stored.checked:  # Somebody has accepted later results, perhaps on another machine.
                stored.check = None


def _votes(queries: Iterable["QueryResult"]) -> Votes:
    return {(query.key, query.should_trigger): query.passed for query in queries if query.passed is not None}


def _votes_of_winner(run: "OptimizeResult", client: ClientInfo) -> Votes:
    """The fresh trials come last, as those that chose the winner flatter it."""
    result = next(each for each in run.results if each.client == client)
    return _votes([*(result.after.queries if result.after else ()), *(pair.after for pair in result.fresh)])


def _votes_by_skill(routing: Routing) -> Mapping[str, Votes]:
    """A skill is scored on its own queries. Those that it takes from another are a matter of their pair."""
    votes: dict[str, dict[tuple[str, bool], bool]] = defaultdict(dict)
    for query in (query for query in routing.queries if query.got):
        key = query_key(query.query, query.history)
        for name, label in (query.labels | ({query.expected: True} if query.expected else {})).items():
            votes[name][key, label] = (name in query.loaded) == label
    return votes


def _search(run: "OptimizeResult | CatalogResult", clients: Iterable[ClientInfo]) -> StoredSearch:
    assert run.run_dir
    has_winner = any(edit.before != edit.after for edit in run.edits) and not (run.run_dir / UNDO_FILE).exists()
    labels = frozenset(client.label for client in clients)
    return StoredSearch(run.run_dir, run.verdict or "kept", has_winner and not _is_left_out(run), labels)


def _is_left_out(run: "EvalResult | OptimizeResult | CatalogResult") -> bool:
    return any(each.code == LEFT_OUT for each in run.notices)
