"""The routes that start a run from the app: the form, the plan in words, and the start that keeps to that plan."""

from typing import Annotated, Any

from fastapi import APIRouter, Query

from optimizer.base.documents import Record
from optimizer.base.errors import InputError
from optimizer.base.monitor import Plan
from optimizer.jobs.settings import StatusSettings
from optimizer.jobs.settings_file import file_settings
from optimizer.reports import words
from optimizer.reports.blocks import advice
from optimizer.reports.kinds.plan import plan_lines
from optimizer.server.forms import FormField, form_fields, form_value
from optimizer.server.records import Terms
from optimizer.server.requests import SERVED, SUBJECTS, AnyRequest, Body
from optimizer.server.service import Served, Service, SkillName
from optimizer.server.settings import ServeSettings
from optimizer.skills.discover import find_skill_paths
from optimizer.skills.read import is_folder_of_skills

router = APIRouter()


class StartForm(Record):
    skill: SkillName | None
    """Where one skill was asked for."""
    skills: tuple[str, ...]
    """Otherwise, the folder of each skill that can be chosen."""
    file: str | None
    """The settings file that the jobs will read."""
    is_file_faulty: bool
    """The plan then says what is wrong, and the form offers to ignore the file."""
    forms: dict[str, list[FormField]]


@router.get("/start")
def show_form(service: Served, path: Annotated[list[str], Query(min_length=1)]) -> StartForm:
    """The controls for each kind of job on these skills or folders."""
    root, forms, file, is_file_faulty = service.root, {}, None, False
    first, *others = map(root.skill_folder, path)
    for kind in SERVED:
        values: dict[str, Any] = {}
        try:
            found = file_settings(kind, {SUBJECTS[kind]: first}, root.folder)
            settings, file = found.with_flags(kind, {SUBJECTS[kind]: first}), found.file
            values = {name: form_value(getattr(settings, name), root) for name in found.values}
        except InputError:
            is_file_faulty = True
        forms[kind] = [
            each.model_copy(update={"help": advice(each.help), "from_file": values.get(name)})
            for name, each in form_fields(kind).items()
        ]
    is_one = not others and not is_folder_of_skills(first)
    return StartForm(
        skill=SkillName.of(service, service.open_skill(path[0])) if is_one else None,
        skills=() if is_one else _skills(service),
        file=form_value(file, root),
        is_file_faulty=is_file_faulty,
        forms=forms,
    )


def _skills(service: Service) -> tuple[str, ...]:
    root = service.root
    try:
        found = find_skill_paths([root.folder], service.settings_for(StatusSettings, root.folder).exclusion)
    except InputError:
        found = find_skill_paths([root.folder])
    return tuple(sorted(root.relative(file.parent) for file in found.files if root.holds(file)))


class Planned(Body):
    request: AnyRequest
    plan: Plan
    """What `POST /api/plan` gave for the request."""


class ShownPlan(Record):
    lines: tuple[str, ...]
    limits: str
    """Where the run stops. Empty for a free one."""
    terms: Terms
    equal_run: str | None
    """The id of a run that is queued or running, and that measures the same."""


@router.post("/plan/words")
async def show_plan(service: Served, given: Planned) -> ShownPlan:
    """A plan in the sentences that the terminal prints."""
    plan, job = given.plan, await service.new_job(given.request.given())
    assert job.terms
    own, caps = _limits(job.terms), _limits(service.settings)
    limits = f"Your limit is {own}." if own else "You have set no limit."
    limits += f" This server stops any run at {caps}."
    return ShownPlan(
        lines=tuple(plan_lines(plan)),
        limits=limits if plan.max_trials or plan.max_writer_calls else "",
        terms=job.terms,
        equal_run=service.queue.equal_to(job),
    )


def _limits(of: Terms | ServeSettings) -> str:
    trials = [] if of.max_trials is None else [words.count(of.max_trials, "trial")]
    return " or ".join(trials if of.max_cost is None else [*trials, words.dollars(of.max_cost)])


class Agreed(Planned):
    terms: Terms
    """What `POST /api/plan/words` gave."""


class StartedRun(Record):
    id: str
    is_new: bool
    """Otherwise an equal run was queued or running, and this is its id."""


@router.post("/start")
async def start_run(service: Served, given: Agreed) -> StartedRun:
    """Agree to a plan, and queue its job. The job spends nothing if it would by then exceed that plan or its terms."""
    job = await service.new_job(given.request.given())
    job = job.model_copy(update={"agreed": given.plan, "terms": given.terms})
    async with service.starting:
        if equal := service.queue.equal_to(job):
            return StartedRun(id=equal, is_new=False)
        return StartedRun(id=await service.queue.add(job), is_new=True)
