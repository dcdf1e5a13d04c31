"""The `inspect` job: show what each agent CLI tells its model about a skill."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from optimizer.base.documents import Document, Notice, Record
from optimizer.base.errors import InputError, MeasureError
from optimizer.base.monitor import Monitor, PreparedJob, Progress
from optimizer.clients.protocol import AgentCli, Client, ClientInfo, ListingStatus
from optimizer.clients.registry import AGENT_CLIS, installed_clis
from optimizer.jobs.settings import InspectSettings
from optimizer.jobs.setups import SetupUsed
from optimizer.skills.discover import find_skills
from optimizer.skills.model import Skill, SkillSummary
from optimizer.skills.read import load_skill
from optimizer.trials.assembly import assemble
from optimizer.trials.choice import open_among, require_options_taken
from optimizer.trials.listing import capture_listing, describe
from optimizer.trials.preflight import input_notices
from optimizer.trials.setup import Setup


class Fullness(Record):
    """The size of the whole listing, the client's bundled skills included."""

    chars: int
    skills: int
    name_only: int


class OtherCopy(Record):
    """A skill of the same name that the client would use in place of this one."""

    path: Path
    same_description: bool


class Inspection(Record):
    client: str
    info: ClientInfo
    status: ListingStatus
    shown: str
    """The description as the model gets it."""
    cause: str
    cure: str
    listing: Fullness
    shadowed_by: tuple[OtherCopy, ...]


class Unchecked(Record):
    client: str
    message: str
    next_step: str


class InspectResult(Document):
    kind: Literal["inspect"] = "inspect"
    skill: SkillSummary
    neighbours: int
    results: tuple[Inspection, ...]
    unchecked: tuple[Unchecked, ...] = ()
    notices: tuple[Notice, ...] = ()
    setup: SetupUsed = SetupUsed()


def prepare(settings: InspectSettings, monitor: Monitor) -> PreparedJob:
    return PreparedJob(lambda: inspect(settings, monitor))


def inspect(settings: InspectSettings, monitor: Monitor) -> InspectResult:
    """Capture each client's first request, and read the skill's entry in it. This needs no login and stores nothing.

    Raises `MeasureError` if a client that the user named, or every client, could not be checked.
    """
    skill = load_skill(settings.skill)
    specs = _specs(settings)
    setup, notices = assemble(skill, settings, [spec.partition(":")[0] for spec in specs])
    results, unchecked, opened = [], [], []
    for done, spec in enumerate(specs):
        monitor.progress(Progress(phase="Inspecting", done=done, total=len(specs)))
        try:
            opened.append(open_among(spec, settings.model, settings, several=len(specs) > 1))
            results.append(_inspect_one(opened[-1], skill, setup, settings, monitor))
        except MeasureError as error:
            unchecked.append(Unchecked(client=spec, message=error.message, next_step=error.next_step))
    if not unchecked:
        require_options_taken(opened, settings)
    monitor.progress(Progress(phase="Inspecting", done=len(specs), total=len(specs)))
    result = InspectResult(
        skill=skill.summary(),
        neighbours=len(setup.skills) - 1,
        results=tuple(results),
        unchecked=tuple(unchecked),
        notices=(*notices, *input_notices(skill, (), opened)),
        setup=SetupUsed.of(settings, setup),
    )
    if unchecked and (settings.client or not results):
        raise MeasureError(unchecked[0].message, unchecked[0].next_step, result=result if results else None)
    return result


def _specs(settings: InspectSettings) -> list[str]:
    specs = list(dict.fromkeys(settings.client)) or installed_clis()
    if not specs:
        raise MeasureError(
            "No agent CLI is on PATH, so there is no listing to inspect.",
            "Install one, as with `npm install -g @anthropic-ai/claude-code`. `optimize-description lint` needs none.",
        )
    if settings.model and len(specs) > 1:
        raise InputError("--model sets the model of a single client.", "Write each as --client NAME:MODEL.")
    return specs


def _inspect_one(client: Client, skill: Skill, setup: Setup, settings: InspectSettings, monitor: Monitor) -> Inspection:
    if not isinstance(client, AgentCli):
        raise InputError(
            f"The {client.info.name} client is handed each description in full, and has no listing to inspect.",
            f"Choose among {', '.join(AGENT_CLIS)}.",
        )
    listing = capture_listing(client, setup, timeout=settings.timeout, cancelled=monitor.cancelled)
    bare = sum(not shown for shown in listing.entries.values())
    return Inspection(
        client=client.info.label,
        info=client.info,
        **vars(describe(listing, skill)),
        listing=Fullness(chars=listing.chars, skills=len(listing.entries), name_only=bare),
        shadowed_by=tuple(shadowing_copies(client, skill)),
    )


def shadowing_copies(client: AgentCli, skill: Skill) -> Iterator[OtherCopy]:
    """The copies in the user's usual folders that win over this skill. If it is in none of them, every copy does."""
    folders = client.usual_folders(Path.home(), _project_of(skill, client))
    for folder in dict.fromkeys(folder.resolve() for folder in folders if folder.is_dir()):
        copies = [found for found in find_skills([folder]).skills if found.name == skill.name]
        if any(copy.folder.resolve() == skill.folder.resolve() for copy in copies):
            return
        for copy in copies:
            yield OtherCopy(path=copy.folder, same_description=copy.description == skill.description)


def _project_of(skill: Skill, client: AgentCli) -> Path:
    """The project that the skill is installed in, else the current folder."""
    home, here = Path.home(), Path.cwd()
    if skill.folder.parent not in client.usual_folders(home, here):
        for parent in skill.folder.parents:
            if skill.folder.parent in client.usual_folders(home, parent):
                return parent
    return here
