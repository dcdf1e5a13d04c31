"""Where a job on one skill gets its runner, its set-up, and its own and its neighbours' queries."""

from collections.abc import Sequence
from pathlib import Path

from optimizer.base.documents import Notice
from optimizer.base.monitor import Monitor
from optimizer.base.workspace import Workspace
from optimizer.jobs.drafting import find_trigger_set
from optimizer.jobs.settings import EvalSettings, OptimizeSettings
from optimizer.queries.load import label_files, load_trigger_set
from optimizer.queries.model import TriggerSet
from optimizer.search.guards import Claims, claims_of
from optimizer.skills.model import Skill
from optimizer.trials.assembly import assemble
from optimizer.trials.choice import client_names
from optimizer.trials.runner import Runner
from optimizer.trials.setup import Setup


class JobContext:
    """This one makes each of them anew. A batch has a subclass, through which its skills share them."""

    def __init__(self, settings: EvalSettings | OptimizeSettings, monitor: Monitor) -> None:
        self.settings = settings
        self.monitor = monitor

    def runner(self, job: str, workspace: Workspace, subject: object, *, decides: bool = False) -> Runner:
        return Runner(job, self.settings, workspace, self.monitor, subject=subject, decides=decides)

    def assemble(self, skill: Skill, withheld: Sequence[Path]) -> tuple[Setup, list[Notice]]:
        withheld = (*withheld, *label_files(skill, self.settings.queries))
        return assemble(skill, self.settings, client_names(self.settings), withheld)

    def trigger_set(self, skill: Skill) -> TriggerSet:
        return load_trigger_set(skill, self.settings.queries)

    def find_trigger_set(self, skill: Skill, exclude: Sequence[Path]) -> TriggerSet | None:
        return find_trigger_set(skill, self.settings.queries, self.monitor, exclude=exclude)

    def claims(self, skill: Skill, neighbours: Sequence[Skill]) -> Claims:
        return claims_of(skill, neighbours, self.settings.queries)
