"""Each skill's queries for a check: from its files, from central data, or from its baseline if no file changed."""

from collections.abc import Sequence
from pathlib import Path

from optimizer.base.digest import digest
from optimizer.base.errors import InputError
from optimizer.jobs.check.baseline import BaselineInputs, TriggerBaseline, hash_evals
from optimizer.jobs.check.trigger_gate import TriggerGate
from optimizer.jobs.settings import CheckSettings
from optimizer.jobs.setups import QueryChoice
from optimizer.queries.load import READER_REVISION, NoTriggerSet, TriggerSets, load_trigger_set, load_trigger_sets
from optimizer.queries.model import Query
from optimizer.skills.model import Skill


class TreeQueries:
    """Central data is shared out among all the skills of a tree, whichever of them the run checks."""

    def __init__(self, skills: Sequence[Skill], settings: CheckSettings) -> None:
        self._skills, self._settings = skills, settings
        self.central = TriggerSets({}, {})
        if settings.queries:
            self.central = load_trigger_sets(skills, settings.queries, grouped=False)
        # The queries of a broken file would count as removed, and the gate would pass without them.
        for unread in (each for each in self.central.notices if each.code == "queries_unread"):
            raise InputError(unread.message, unread.next_step)

    def of(
        self, skill: Skill, inputs: BaselineInputs, old: TriggerBaseline | None
    ) -> tuple[Sequence[Query], str | None]:
        """A skill's queries, and the `evals_hash` for its baseline. Raises `NoTriggerSet` if it has none.

        Unchanged files are not parsed, which keeps a free check fast.
        """
        settings = self._settings
        # The hash comes first, so that a file that is edited during the run is parsed again in the next.
        files_hash = None if settings.queries else hash_evals(skill)
        evals_hash = files_hash and digest(files_hash, READER_REVISION, *settings.column)[:12]
        is_unchanged = old and evals_hash and old.evals_hash == evals_hash and not settings.sample
        if old and is_unchanged and not TriggerGate.is_outdated(old, inputs, settings):
            rows = (row.key for row in old.queries)
            return [
                Query(text=text, should_trigger=label, history=history) for text, label, history in rows
            ], evals_hash
        queries = self._read(skill)
        return queries, None if any(query.files or query.unreviewed for query in queries) else evals_hash

    def named_for(self, skill: Skill) -> tuple[Path, ...]:
        """The files of the skill's set, if a flag named every one. A folder or a glob only adds to the skill's own."""
        found = self.central.sets.get(skill.folder)
        files = tuple(source.path for source in found.sources) if found else ()
        return files if set(files) <= set(QueryChoice.of(self._settings).queries) else ()

    def exist(self) -> bool:
        """Whether any skill of the tree has a trigger set, be it a broken one."""
        for skill in self._skills:
            try:
                self._read(skill)
            except NoTriggerSet:
                continue
            except (InputError, OSError):
                pass
            return True
        return False

    def _read(self, skill: Skill) -> Sequence[Query]:
        if error := self.central.errors.get(skill.folder):
            raise error
        return (self.central.sets.get(skill.folder) or load_trigger_set(skill, grouped=False)).queries
