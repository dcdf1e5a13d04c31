"""The `queries` job: audit a trigger set, after drafting more of it or reviewing its drafts where asked."""

from pathlib import Path

from optimizer.base.errors import InputError
from optimizer.base.monitor import Monitor, Plan
from optimizer.base.workspace import Workspace
from optimizer.drafting.drafts import draft_calls, draft_queries
from optimizer.drafting.offer import draft_confirmation
from optimizer.drafting.result import Drafted, QueriesResult
from optimizer.drafting.review import review
from optimizer.drafting.settings import QueriesSettings
from optimizer.drafting.starter import write_starter
from optimizer.queries.audit import audit
from optimizer.queries.editing import add_drafts, read_for_editing
from optimizer.queries.load import NoTriggerSet, load_trigger_set
from optimizer.queries.model import Query, TriggerSet
from optimizer.queries.writing import export
from optimizer.skills.load import load_skill
from optimizer.skills.model import Skill
from optimizer.trials.ledger import Spend
from optimizer.trials.runner import Runner
from optimizer.trials.stage import stage_skill


def queries(settings: QueriesSettings, monitor: Monitor) -> QueriesResult:
    """Only `draft` opens a client or spends."""
    skill = load_skill(settings.skill)
    files, drafted, reviewed, spend = settings.queries, None, None, None
    if settings.export and settings.export.exists():
        raise InputError(f"{settings.export} exists, and --export never overwrites.", "Name a new file.")
    if settings.draft:
        drafted, spend = _draft(skill, settings.draft, settings, monitor)
        files = _files_with(drafted, files)
    else:
        monitor.plan(Plan(job="queries", clients=(), max_trials=0, max_writer_calls=0, max_usd=None))
    trigger_set = load_trigger_set(skill, files, keep_conflicts=True)
    if settings.review:
        reviewed = review(skill, [source.path for source in trigger_set.sources], monitor)
        left = reviewed.dropped < len(trigger_set.queries)
        trigger_set = (
            load_trigger_set(skill, files, keep_conflicts=True) if left else TriggerSet(queries=(), sources=())
        )
    if settings.export:
        export(trigger_set, settings.export)
    return QueriesResult(
        skill=skill.summary(),
        named_files=tuple(file.absolute() for file in files),
        sources=trigger_set.sources,
        queries=trigger_set.queries,
        findings=(*trigger_set.notices, *audit(skill, trigger_set.queries)),
        drafted=drafted,
        reviewed=reviewed,
        exported=settings.export and settings.export.absolute(),
        spend=spend,
    )


def _draft(skill: Skill, count: int, settings: QueriesSettings, monitor: Monitor) -> tuple[Drafted, Spend]:
    known = _known_queries(skill, settings)
    stage, notices = stage_skill(skill, settings.catalog, None)
    for notice in notices:
        monitor.note(notice.message)
    if settings.writer and not settings.client:
        # No trial runs, so the writer is the only client, and there is no need to pick another.
        settings = settings.model_copy(update={"client": (settings.writer,), "writer": None})
    with Runner("queries", settings, Workspace.beside(skill.folder, settings.workspace), monitor) as runner:
        writer = runner.writer_client(settings.writer)
        runner.approve(0, writer, draft_calls(count))
        if not writer.info.paid:
            raise _no_model() if known or settings.queries else write_starter(skill)
        if settings.for_confirm:
            path = draft_confirmation(skill, known, writer, runner, neighbours=stage.skills, count=count)
            new = load_trigger_set(skill, [path]).queries
        else:
            new = draft_queries(skill, count, writer, runner, neighbours=stage.skills, known=known)
            path = add_drafts(skill, new, _file_to_extend(skill, settings)).path
        label = writer.info.label
        return Drafted(
            path=path, writer=label, asked=count, queries=new, for_confirm=settings.for_confirm
        ), runner.spend


def _known_queries(skill: Skill, settings: QueriesSettings) -> tuple[Query, ...]:
    """What a draft adds to. The last named file may be a new one, for the drafts."""
    files = settings.queries
    if files and not files[-1].exists() and not settings.for_confirm:
        files = files[:-1]
        if not files:
            return ()
    try:
        return load_trigger_set(skill, files, keep_conflicts=True).queries
    except NoTriggerSet:
        return ()


def _file_to_extend(skill: Skill, settings: QueriesSettings) -> Path | None:
    """The last named file, if rows can be added to it in place. None stands for the usual file of drafts."""
    last = settings.queries[-1] if settings.queries else None
    return last if last and read_for_editing(skill, last).in_place else None


def _files_with(drafted: Drafted, named: tuple[Path, ...]) -> tuple[Path, ...]:
    if drafted.for_confirm:
        return (drafted.path,)
    kept = tuple(file for file in named if file.exists() and not file.samefile(drafted.path))
    return (*kept, drafted.path) if named else ()


def _no_model() -> InputError:
    return InputError(
        "Drafting needs a model, and the offline estimate is not one.",
        "Add --writer claude-code, or another model client, or write the queries yourself.",
    )
