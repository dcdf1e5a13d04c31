"""The routes of the Skills page, which is `status`, and of one skill's page, which adds its `history`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import urlencode

from fastapi import APIRouter

from optimizer import api
from optimizer.base.documents import Notice, Record
from optimizer.base.errors import InputError, from_os_error
from optimizer.clients.protocol import ClientInfo
from optimizer.jobs.history import HistoryResult, Series, read_history
from optimizer.jobs.settings import HistorySettings, LintSettings, StatusSettings
from optimizer.jobs.status.ranking import Ranking
from optimizer.jobs.status.results import WORST_FIRST, ProblemCode, SkillProblem, SkillStatus
from optimizer.jobs.status.stored import Stored
from optimizer.jobs.stored_scores import Measures, Staleness, latest_of
from optimizer.queries.columns import using_columns
from optimizer.reports.blocks import Block, Heading, Tone
from optimizer.reports.html import HtmlElement, drawn
from optimizer.reports.kinds.history import changed_since, figures, history_parts, pass_figure
from optimizer.reports.kinds.status import PROBLEM_KINDS
from optimizer.scoring.confusion import ratio
from optimizer.server.pages.trying import NamedSkill
from optimizer.server.service import Served, Service, SkillName
from optimizer.skills.discover import FoundSkills, find_skill_paths
from optimizer.skills.lint.rules import Finding
from optimizer.skills.model import Skill
from optimizer.skills.read import load_skill_file

router = APIRouter()
_TRIES = "tries-workspace"
"""The workspace for single queries that were tried. The app's lists recognise such a run by this name."""


class Latest(Record):
    """One client's newest result on queries, or on output cases."""

    client: ClientInfo
    measures: Measures
    recall: float | None
    precision: float | None
    pass_rate: float | None
    figures: dict[str, str]
    """Each score as the reports write it, by its name."""
    created: str
    outdated: bool
    changed: str
    """Why it is out of date, in a few words."""


class PageLink(Record):
    """A button that leads to a page of the app."""

    label: str
    page: str
    params: dict[str, str]


class ShownProblem(Record):
    code: ProblemCode
    message: str
    action: PageLink


class ListedSkill(Record):
    skill: SkillName
    latest: tuple[Latest, ...]
    findings: tuple[Finding, ...]
    problems: tuple[ShownProblem, ...]
    """Worst first."""
    queries: int
    manual_only: bool


class Unusable(Record):
    path: str
    message: str


class SkillList(Record):
    root: Path
    skills: tuple[ListedSkill, ...]
    """Worst first."""
    unusable: tuple[Unusable, ...]
    notices: tuple[Notice, ...]
    kinds: dict[ProblemCode, tuple[str, Tone]] = {code: PROBLEM_KINDS[code] for code in WORST_FIRST}  # noqa: RUF012
    """The title and the tone of each kind of problem, worst first."""


class SkillDetail(ListedSkill):
    try_workspace: str
    """The workspace for trying single queries, which keeps those runs out of the history."""
    history: HtmlElement | None
    series: tuple[Series, ...]
    run_ids: dict[Path, str]
    """By the `run_dir` of each point in the history."""
    notices: tuple[Notice, ...]


@router.get("/skills")
def list_skills(service: Served) -> SkillList:
    """Rank the skills under ROOT. One that is broken, or has a link that leads out, is listed under `unusable`."""
    root = service.root
    settings = service.settings_for(StatusSettings, root.folder)
    paths = find_skill_paths([root.folder], settings.exclusion)
    unusable = [
        Unusable(path=root.relative(each.path), message=each.message) for each in paths.closed if root.holds(each.path)
    ]
    skills = []
    for file in paths.files:
        try:
            root.workspace(root.skill(file))
            skills.append(load_skill_file(file))
        except (InputError, OSError) as error:
            cause = from_os_error(error) if isinstance(error, OSError) else error
            # A link to a whole tree elsewhere is one entry, and what that tree holds is not told.
            named = next((folder for folder in file.parents[::-1] if _leaves(service, folder)), file.parent)
            message = str(cause) if named == file.parent else "This link leads out of the served folder."
            unusable.append(Unusable(path=root.relative(named), message=message))
    listed, notices = _ranked(service, skills, settings) if skills else ((), [])
    return SkillList(root=root.folder, skills=listed, unusable=tuple(dict.fromkeys(unusable)), notices=tuple(notices))


@router.get("/skill")
def show_skill(service: Served, path: str) -> SkillDetail:
    """The skill alone, and so without the problem of competing with others."""
    skill = service.open_skill(path)
    service.root.workspace(skill.folder)
    [listed], _ = _ranked(service, [skill], service.settings_for(StatusSettings, skill.folder))
    settings = service.settings_for(HistorySettings, skill.folder)
    with using_columns(settings.column):
        history = read_history(skill, service.root.workspaces([skill.folder], settings.workspace), settings)
    points = (*(point for series in history.series for point in series.points), *history.others)
    run_ids = {each.run_dir: service.runs.id_of(each.run_dir) for each in points}
    return SkillDetail(
        **dict(listed),
        try_workspace=service.root.relative(service.root.state / _TRIES),
        history=drawn(_history(history, run_ids)) if points else None,
        series=history.series,
        run_ids=run_ids,
        notices=history.notices,
    )


@router.post("/skill/fix")
def fix_skill(service: Served, named: NamedSkill) -> SkillDetail:
    """As `lint --fix`, which mends what it can with no change of meaning."""
    skill = service.open_skill(named.skill)
    api.run(service.settings_for(LintSettings, skill.folder, paths=[skill.file], fix=True, exclude=()))
    return show_skill(service, named.skill)


def _leaves(service: Service, folder: Path) -> bool:
    return folder.is_relative_to(service.root.folder) and not service.root.holds(folder)


def _ranked(
    service: Service, skills: Sequence[Skill], settings: StatusSettings
) -> tuple[tuple[ListedSkill, ...], list[Notice]]:
    """With no `paths`, only these checked skills are read, and the folder is not searched again."""
    settings = settings.model_copy(update={"paths": (), "exclude": (), "client": service.settings.client})
    by_folder = {skill.folder: skill for skill in skills}
    with using_columns(settings.column):
        ranking = Ranking(
            FoundSkills(tuple(skills), ()), settings, None, service.root.workspaces(list(by_folder), settings.workspace)
        )

    def listed(row: SkillStatus) -> ListedSkill:
        stored = ranking.stored.of[row.path]
        return ListedSkill(
            skill=SkillName.of(service, by_folder[row.path]),
            latest=_latest(row, stored),
            findings=tuple(ranking.findings[row.path]),
            problems=tuple(
                ShownProblem(code=each.code, message=each.message, action=_action(service, row, each, stored))
                for each in row.problems
            ),
            queries=row.queries,
            manual_only=row.manual_only,
        )

    return tuple(map(listed, ranking.rows())), ranking.notices


def _action(service: Service, row: SkillStatus, problem: SkillProblem, stored: Stored) -> PageLink:
    """What the app has in place of the command that `status` gives."""
    job, path = problem.job, service.root.relative(row.path)
    if job in ("apply", "report") and stored.search:
        label = "Review and apply" if job == "apply" else "Read why"
        return PageLink(label=label, page="run", params={"id": service.runs.id_of(stored.search.run_dir)})
    if job == "catalog":
        fix = {"fix": "true"} if "--fix" in problem.next_step.split() else {}
        params = {"kind": job, "pair": f"{row.name},{problem.rivals[0]}", **fix}
        return PageLink(label="Fix the pair" if fix else "Test the pair", page="start", params=params)
    if job == "queries":
        label = "Add queries" if problem.code == "no_queries" else "Edit queries"
        return PageLink(label=label, page="queries", params={"path": path})
    if job == "lint":
        return PageLink(label="Mend it", page="skill", params={"path": path})
    if problem.code in ("will_not_load", "description_cut"):
        return PageLink(label="Shorten it", page="try", params={"path": path})
    label = {"eval": "Measure", "check": "Check", "quality": "Grade its outputs"}.get(job, "Optimize")
    return PageLink(label=label, page="start", params={"path": path, "kind": job})


def _latest(row: SkillStatus, stored: Stored) -> tuple[Latest, ...]:
    """The latest of `history`, unless `status` knows better from a baseline, from routing or of an applied winner."""

    def shown(
        client: ClientInfo, measures: Measures, rates: Sequence[float | None], created: str, stale: Sequence[Staleness]
    ) -> Latest:
        recall, precision, pass_rate = rates
        return Latest(
            client=client,
            measures=measures,
            recall=recall,
            precision=precision,
            pass_rate=pass_rate,
            figures=figures(recall, precision) if measures == "queries" else pass_figure(pass_rate),
            created=created,
            outdated=bool(stale),
            changed=changed_since(stale),
        )

    found, times = {}, {}
    for each in latest_of(stored.scores):
        key = each.client.label, each.measures
        rates = each.recall, each.precision, each.pass_rate
        found[key] = shown(each.client, each.measures, rates, each.run.created, each.stale)
        times[key] = "" if "description" in each.stale else each.run.created
    clients = {each.client.label: each.client for each in stored.measurements}
    for score in row.measured:
        if score.created > times.get((score.client, "queries"), ""):
            loaded = score.positives - score.missed
            passed = ratio(loaded + score.negatives - score.falsely_taken, score.positives + score.negatives)
            rates = ratio(loaded, score.positives), ratio(loaded, loaded + score.falsely_taken), passed
            found[score.client, "queries"] = shown(clients[score.client], "queries", rates, score.created, score.stale)
    return tuple(found.values())


def _history(history: HistoryResult, run_ids: dict[Path, str]) -> Iterator[Block]:
    links = {run_dir: f"/run?{urlencode({'id': run_id})}" for run_dir, run_id in run_ids.items()}
    newest_first = history.model_copy(update={"series": history.series[::-1]})
    for title, blocks in history_parts(newest_first, links):
        yield Heading(title)
        yield from blocks
