"""The `queries` job: audit a skill's trigger set, and draft, add, review or export its queries on request."""

from pathlib import Path
from typing import Literal

from optimizer.base.documents import Document, Notice, Record
from optimizer.base.errors import InputError, from_os_error
from optimizer.base.monitor import Monitor, Plan, PreparedJob
from optimizer.base.workspace import Workspace
from optimizer.jobs.drafting import draft_confirmation, keep_queries, write_starter
from optimizer.jobs.reviewing import Reviewed, review
from optimizer.jobs.settings import QueriesSettings, UsageSettings
from optimizer.jobs.usage.results import FromUsage
from optimizer.queries.audit import audit
from optimizer.queries.edit import queries_in
from optimizer.queries.export import export
from optimizer.queries.load import NoTriggerSet, is_central, label_files, load_files, load_trigger_set
from optimizer.queries.model import Query, Source, TriggerSet
from optimizer.skills.model import Skill, SkillSummary
from optimizer.skills.read import load_skill
from optimizer.trials.assembly import assemble
from optimizer.trials.budget import Spend
from optimizer.trials.preflight import announce
from optimizer.trials.runner import Runner
from optimizer.trials.settings import SetupSettings
from optimizer.writer.query_drafts import Drafter, draft_workload

_NO_QUERIES = TriggerSet(queries=(), sources=())


class Drafted(Record):
    """The queries that `--draft` added, and the file that holds them."""

    path: Path
    writer: str
    asked: int
    queries: tuple[Query, ...]
    for_confirm: bool
    dropped: int = 0
    """How many more were drafted, and dropped because a second labelling disagreed."""


class Added(Record):
    """How many of another file's queries `--add` put in the set, and the file that holds them."""

    path: Path
    offered: int
    added: int


class QueriesResult(Document):
    kind: Literal["queries"] = "queries"
    skill: SkillSummary
    named_files: tuple[Path, ...]
    """The files to pass to `--queries` to read this set again. Empty where the default search finds it."""
    sources: tuple[Source, ...]
    queries: tuple[Query, ...]
    findings: tuple[Notice, ...]
    drafted: Drafted | None = None
    added: Added | None = None
    from_usage: FromUsage | None = None
    reviewed: Reviewed | None = None
    exported: Path | None = None
    spend: Spend | None = None


def prepare(settings: QueriesSettings, monitor: Monitor) -> PreparedJob:
    """Read the skill and make the plan. Only `--draft` opens a client or spends."""
    skill = load_skill(settings.skill)
    if settings.export and settings.export.exists():
        raise InputError(f"{settings.export} exists, and --export never overwrites.", "Name a new file.")
    if not settings.draft:
        return PreparedJob(lambda: _audit(skill, settings, monitor), Plan.free("queries"))
    draft = _Draft(skill, settings.draft, settings, monitor)
    return PreparedJob(lambda: _audit(skill, settings, monitor, draft.run(), draft.runner.spend), draft.plan())


def _audit(
    skill: Skill,
    settings: QueriesSettings,
    monitor: Monitor,
    drafted: Drafted | None = None,
    spend: Spend | None = None,
) -> QueriesResult:
    """Add to the set, review it and export it if that was asked for, and then audit it."""
    added = _add(skill, settings.add, settings, monitor) if settings.add else None
    from_usage = _from_usage(skill, settings, monitor) if settings.from_usage else None
    files, reviewed = settings.queries, None
    written = next((each.path for each in (drafted, added, from_usage) if each), None)
    if written and (settings.for_confirm or not is_central(skill, files)):
        files = (written,) if settings.for_confirm else _files_with(written, files)
    is_empty = from_usage and not written and not known_queries(skill, settings)
    trigger_set = _NO_QUERIES if is_empty else load_trigger_set(skill, files, keep_conflicts=True)
    if settings.review:
        reviewed = review(skill, [source.path for source in trigger_set.sources], monitor)
        left = reviewed.dropped < len(trigger_set.queries)
        trigger_set = load_trigger_set(skill, files, keep_conflicts=True) if left else _NO_QUERIES
    if settings.export:
        export(trigger_set, settings.export)
    return QueriesResult(
        skill=skill.summary(),
        named_files=tuple(file.absolute() for file in files),
        sources=trigger_set.sources,
        queries=trigger_set.queries,
        findings=(*trigger_set.notices, *audit(skill, trigger_set.queries)),
        drafted=drafted,
        added=added,
        from_usage=from_usage,
        reviewed=reviewed,
        exported=settings.export and settings.export.absolute(),
        spend=spend,
    )


class _Draft:
    def __init__(self, skill: Skill, count: int, settings: QueriesSettings, monitor: Monitor) -> None:
        self.skill, self.count, self.settings = skill, count, settings
        self.known = known_queries(skill, settings)
        workspace = Workspace.beside(skill.folder, settings.workspace)
        around = SetupSettings(catalog=settings.catalog, fixtures=settings.fixtures, project=settings.project)
        self.setup, notices = assemble(
            skill, around, withheld=(*label_files(skill, settings.queries), workspace.folder)
        )
        announce(monitor, (), notices)
        if settings.writer and not settings.client:
            # No trial runs, so the writer is the only client, and there is no need to pick another.
            settings = settings.model_copy(update={"client": (settings.writer,), "writer": None})
        self.runner = Runner("queries", settings, workspace, monitor, subject=skill.hash)
        self.writer = self.runner.writer_client(settings.writer)

    def plan(self) -> Plan:
        return self.runner.plan([draft_workload(self.writer, self.count)])

    def run(self) -> Drafted:
        skill, count, settings, writer, known = self.skill, self.count, self.settings, self.writer, self.known
        if not writer.info.has_model:
            raise _no_model() if known or settings.queries else write_starter(skill)
        with self.runner as runner:
            drafter = Drafter(skill, writer, runner, self.setup, settings.language)
            if settings.for_confirm:
                path, drafts = draft_confirmation(drafter, known, count)
            else:
                drafts = drafter.for_set(count, known)
                path = keep_queries(skill, drafts.queries, settings.queries)
        new = {query.key for query in drafts.queries}
        return Drafted(
            path=path,
            writer=writer.info.label,
            asked=count,
            queries=tuple(query for query in queries_in(skill, path) if query.key in new),
            for_confirm=settings.for_confirm,
            dropped=drafts.dropped,
        )


def known_queries(skill: Skill, settings: QueriesSettings) -> tuple[Query, ...]:
    """The queries that a draft adds to. The last named file may not exist yet, if it is meant for the drafts."""
    files = settings.queries
    if files and not files[-1].exists() and not settings.for_confirm and not is_central(skill, files):
        files = files[:-1]
        if not files:
            return ()
    try:
        return load_trigger_set(skill, files, keep_conflicts=True).queries
    except NoTriggerSet:
        return ()


def _add(skill: Skill, file: Path, settings: QueriesSettings, monitor: Monitor) -> Added:
    offered = load_files(skill, [file])
    announce(monitor, offered.sources, offered.notices)
    known = {query.wording for query in known_queries(skill, settings)}
    new = {query.wording for query in offered.queries} - known
    path = keep_queries(skill, offered.queries, settings.queries)
    return Added(path=path, offered=len(offered.queries), added=len(new))


def _from_usage(skill: Skill, settings: QueriesSettings, monitor: Monitor) -> FromUsage:
    from optimizer.jobs.usage.job import Usage  # These take a while to import.
    from optimizer.jobs.usage.offers import offered_requests
    from optimizer.jobs.usage.review import review_requests

    # A settings file names a client and a project for trials, and not to narrow what is read.
    given = settings.model_dump(include={"since", "client", "project", "yes"} - settings.origins.keys())
    usage = Usage(UsageSettings(skills=(skill.file,), **given), monitor)
    workspace = Workspace.beside(skill.folder, settings.workspace)
    offers = offered_requests(usage, known_queries(skill, settings), workspace)

    def keep(query: Query) -> Path:
        try:
            return keep_queries(skill, [query], settings.queries)
        except OSError as error:
            elsewhere = "To keep requests somewhere else, name a new file with --queries FILE."
            raise InputError(f"The request was not kept. {from_os_error(error).message}", elsewhere) from error

    done = review_requests(offers, skill.name, keep, workspace, monitor)
    return done.model_copy(update={"notices": tuple(usage.notices())})


def _files_with(written: Path, named: tuple[Path, ...]) -> tuple[Path, ...]:
    """The files to audit after queries were added to one. An empty result stands for the default search."""
    if not named or not written.exists():
        return named
    return (*(file for file in named if file.exists() and not file.samefile(written)), written)


def _no_model() -> InputError:
    return InputError(
        "Drafting needs a model, and the offline estimate is not one.",
        "Add --writer claude-code, or another model client, or write the queries yourself.",
    )
