"""The skills under ROOT, with their latest scores, lint findings and history."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from fastapi import APIRouter

from optimizer.base.documents import Notice, Record
from optimizer.base.errors import InputError, from_os_error
from optimizer.base.monitor import Monitor
from optimizer.clients.protocol import ClientInfo
from optimizer.jobs.history import Series, read_history, read_measurements
from optimizer.jobs.lint import lint
from optimizer.jobs.settings import HistorySettings, LintSettings
from optimizer.server.context import Served, Service
from optimizer.server.review.subjects import SkillName, open_skill
from optimizer.skills.discover import find_skill_files
from optimizer.skills.lint.rules import Finding
from optimizer.skills.model import Skill
from optimizer.skills.read import load_skill_file

router = APIRouter()

TRIES = "tries-workspace"
"""The app's lists know a try by this name."""


class Latest(Record):
    """One client's newest result on queries, or on output cases."""

    client: ClientInfo
    measures: str
    recall: float | None
    precision: float | None
    pass_rate: float | None
    created: str
    outdated: bool
    """The skill has changed since."""


class ListedSkill(Record):
    skill: SkillName
    latest: tuple[Latest, ...]
    findings: tuple[Finding, ...]


class Unusable(Record):
    path: str
    message: str


class SkillList(Record):
    root: Path
    skills: tuple[ListedSkill, ...]
    unusable: tuple[Unusable, ...]


class SkillDetail(ListedSkill):
    try_workspace: str
    """For trying single queries, so that those runs stay out of the history."""
    series: tuple[Series, ...]
    run_ids: dict[Path, str]
    """By each point's `run_dir`."""
    notices: tuple[Notice, ...]


@router.get("/skills")
def list_skills(service: Served) -> SkillList:
    """A skill that is broken, or that has a link out of ROOT, is listed under `unusable`."""
    root = service.root
    files, closed = find_skill_files([root.folder])
    unusable = [
        Unusable(path=root.relative(each.path), message=each.message) for each in closed if root.holds(each.path)
    ]
    found = []
    for file in files:
        try:
            root.skill(file)
            skill = load_skill_file(file)
            found.append((skill, _latest(service, skill)))
        except (InputError, OSError) as error:
            cause = from_os_error(error) if isinstance(error, OSError) else error
            # A link to a whole tree elsewhere is one entry, and what that tree holds is not told.
            named = next((folder for folder in file.parents[::-1] if _leaves(service, folder)), file.parent)
            message = str(cause) if named == file.parent else "This link leads out of the served folder."
            unusable.append(Unusable(path=root.relative(named), message=message))
    findings = _findings([skill for skill, _ in found])
    listed = (
        ListedSkill(skill=SkillName.of(service, skill), latest=latest, findings=tuple(findings[skill.file]))
        for skill, latest in found
    )
    return SkillList(root=root.folder, skills=tuple(listed), unusable=tuple(dict.fromkeys(unusable)))


@router.get("/skill")
def show_skill(service: Served, path: str) -> SkillDetail:
    skill = open_skill(service, path)
    history = read_history(HistorySettings(skill=skill.folder, workspace=service.root.workspace(skill.folder).folder))
    folders = {point.run_dir for series in history.series for point in series.points}
    return SkillDetail(
        skill=SkillName.of(service, skill),
        latest=_latest(service, skill),
        findings=tuple(_findings([skill])[skill.file]),
        try_workspace=service.root.relative(service.root.state / TRIES),
        series=history.series,
        run_ids={folder: service.runs.id_of(folder) for folder in folders},
        notices=history.notices,
    )


def _leaves(service: Service, folder: Path) -> bool:
    return folder.is_relative_to(service.root.folder) and not service.root.holds(folder)


def _latest(service: Service, skill: Skill) -> tuple[Latest, ...]:
    measurements, _ = read_measurements([service.root.workspace(skill.folder)], skill.name)
    # A run on the skill as it is outranks a later one on other text, such as a description that was only tried.
    ranked = sorted(measurements, key=lambda each: each.skill.hash == skill.hash)
    return tuple(
        Latest(
            client=each.client,
            measures=each.measures,
            recall=each.recall,
            precision=each.precision,
            pass_rate=each.pass_rate,
            created=each.run.created,
            outdated=each.skill.hash != skill.hash,
        )
        for each in {(each.client.label, each.measures): each for each in ranked}.values()
    )


def _findings(skills: Sequence[Skill]) -> dict[Path, list[Finding]]:
    by_file = defaultdict(list)
    if skills:
        for finding in lint(LintSettings(paths=tuple(skill.file for skill in skills)), Monitor()).findings:
            by_file[finding.path].append(finding)
    return by_file
