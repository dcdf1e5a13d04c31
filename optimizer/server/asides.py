"""Makes the list of runs agree with `history` on which runs are no score of their skill."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from optimizer.base.errors import Error
from optimizer.jobs.settings import HistorySettings
from optimizer.jobs.stored_scores import StoredRuns, StoredScores
from optimizer.queries.columns import using_columns
from optimizer.queries.load import load_trigger_sets
from optimizer.server.runs import Run
from optimizer.server.service import Service
from optimizer.skills.model import Skill


def as_in_history(service: Service, runs: Sequence[Run]) -> list[Run]:
    """The list is asked for often, so only the skills that matter are read. A run in no history keeps its own word."""
    skills = {run.skill for run in runs if run.skill and run.depends_on_skill}
    asides = {service.root.relative(each.run_dir): each.aside for each in _scores(service, skills)}
    return [
        run.model_copy(update={"aside": asides[run.run_dir]}) if run.depends_on_skill and run.run_dir in asides else run
        for run in runs
    ]


def _scores(service: Service, paths: Iterable[str]) -> list[StoredScores]:
    """Skills with the same settings are read together. A skill's own page says what is wrong with its files."""
    alike: dict[tuple[tuple[Path, ...], tuple[str, ...], Path | None], list[Skill]] = defaultdict(list)
    for path in paths:
        with suppress(Error, OSError):
            skill = service.open_skill(path)
            settings = service.settings_for(HistorySettings, skill.folder)
            alike[settings.queries, settings.column, settings.workspace].append(skill)
    scores = []
    for (queries, column, workspace), skills in alike.items():
        with suppress(Error, OSError), using_columns(column):
            stored = StoredRuns(skills, service.root.workspaces([skill.folder for skill in skills], workspace))
            found = load_trigger_sets(skills, queries, grouped=False)
            for skill in skills:
                scores += stored.scores_of(skill, found.sets.get(skill.folder) or found.errors[skill.folder])
    return scores
