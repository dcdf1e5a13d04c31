"""The routes of the Skills and Try pages: scores, lint findings, history, and the estimate of an edited text."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import urlencode

from fastapi import APIRouter
from pydantic import Field

from optimizer.base.documents import Notice, Record
from optimizer.base.errors import InputError, from_os_error
from optimizer.base.limits import MAX_FRONTMATTER_CHARS, MAX_QUERY_CHARS
from optimizer.base.monitor import Monitor
from optimizer.clients.protocol import ClientInfo
from optimizer.jobs.history import Series, read_history, read_stored_scores
from optimizer.jobs.lint import lint
from optimizer.jobs.settings import HistorySettings, LintSettings
from optimizer.offline.estimate import THRESHOLD, estimate, judged_text
from optimizer.queries.load import load_trigger_set
from optimizer.reports import words
from optimizer.reports.blocks import Block, Heading
from optimizer.reports.html import HtmlElement, drawn
from optimizer.reports.kinds.history import series_blocks, series_title
from optimizer.server.requests import Body
from optimizer.server.service import Served, Service, SkillName
from optimizer.skills.discover import find_skill_files
from optimizer.skills.lint.rules import Finding
from optimizer.skills.model import MAX_DESCRIPTION_CHARS, Skill
from optimizer.skills.read import load_skill_file

router = APIRouter()
_TRIES = "tries-workspace"
"""The workspace for single queries that were tried. The app's lists recognise such a run by this name."""
_MOST_QUERIES = 500
"""The most queries to estimate, since the Try page asks again at each pause in typing."""


class Latest(Record):
    """One client's newest result on queries, or on output cases."""

    client: ClientInfo
    figures: dict[str, str]
    """Each score as the reports write it, by its name."""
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
    """The workspace for trying single queries, which keeps those runs out of the history."""
    history: HtmlElement | None
    notices: tuple[Notice, ...]


@router.get("/skills")
def list_skills(service: Served) -> SkillList:
    """List the skills under ROOT. One that is broken, or has a link that leads out, is listed under `unusable`."""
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
    skill = service.open_skill(path)
    history = read_history(HistorySettings(skill=skill.folder, workspace=service.root.workspace(skill.folder).folder))
    return SkillDetail(
        skill=SkillName.of(service, skill),
        latest=_latest(service, skill),
        findings=tuple(_findings([skill])[skill.file]),
        try_workspace=service.root.relative(service.root.state / _TRIES),
        history=drawn(_history(service, history.series)) if history.series else None,
        notices=history.notices,
    )


def _history(service: Service, every_series: Sequence[Series]) -> Iterator[Block]:
    for series in reversed(every_series):
        links = {each.run_dir: f"/run?{urlencode({'id': service.runs.id_of(each.run_dir)})}" for each in series.points}
        yield Heading(f"On {series_title(series)}")
        yield from series_blocks(series, (), links)


def _leaves(service: Service, folder: Path) -> bool:
    return folder.is_relative_to(service.root.folder) and not service.root.holds(folder)


def _latest(service: Service, skill: Skill) -> tuple[Latest, ...]:
    measurements, _ = read_stored_scores([service.root.workspace(skill.folder)], skill)
    # A run on the skill as it is outranks a later one on other text, such as a description that was only tried.
    ranked = sorted(measurements, key=lambda each: each.skill.hash == skill.hash)
    return tuple(
        Latest(
            client=each.client,
            figures=(
                {"recall": words.percent(each.recall), "precision": words.percent(each.precision)}
                if each.measures == "queries"
                else {"of assertions pass": words.percent(each.pass_rate)}
            ),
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


class TriedDescription(Body):
    skill: str
    description: str = Field(max_length=MAX_FRONTMATTER_CHARS)
    query: str = Field("", max_length=MAX_QUERY_CHARS)


class Estimated(Record):
    """Scores from 0 to 1, under the description in SKILL.md and under the edited one."""

    query: str
    should_trigger: bool | None
    saved: float
    edited: float


class Estimates(Record):
    threshold: float = THRESHOLD
    max_chars: int = MAX_DESCRIPTION_CHARS
    tried: Estimated | None
    queries: tuple[Estimated, ...]
    left_out: int
    problem: str
    """Why the trigger set cannot be read, if it cannot."""


@router.post("/try")
def try_description(service: Served, attempt: TriedDescription) -> Estimates:
    """Estimate an edited description offline. This is not an agent's behaviour. It is free and writes nothing."""
    skill = service.open_skill(attempt.skill)
    known: list[tuple[str, bool | None]] = []
    problem = ""
    try:
        own = load_trigger_set(skill, grouped=False).queries
        known += [(judged_text(query.text, query.history), query.should_trigger) for query in own]
    except InputError as error:
        problem = error.message
    rows = [(attempt.query.strip(), None), *known[:_MOST_QUERIES]]
    texts = [text for text, _ in rows]
    saved, edited = (estimate(skill.name, text, texts) for text in (skill.description, attempt.description))
    tried, *queries = (
        Estimated(query=text, should_trigger=label, saved=before, edited=after)
        for (text, label), before, after in zip(rows, saved, edited, strict=True)
    )
    return Estimates(
        tried=tried if tried.query else None,
        queries=tuple(queries),
        left_out=len(known) - len(queries),
        problem=problem,
    )
