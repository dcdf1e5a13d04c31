"""The `queries` job: audit a skill's trigger set, and draft, review or export its queries on request."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from optimizer.base.documents import Document, Notice, Record
from optimizer.base.errors import InputError
from optimizer.base.monitor import Monitor, Plan, PreparedJob
from optimizer.base.workspace import Workspace
from optimizer.jobs.drafting import draft_confirmation, write_starter
from optimizer.jobs.settings import QueriesSettings
from optimizer.queries.audit import audit
from optimizer.queries.edit import add_drafts, read_for_editing, save_edits
from optimizer.queries.export import export
from optimizer.queries.load import NoTriggerSet, load_trigger_set
from optimizer.queries.model import EditRow, Query, Source, TriggerSet
from optimizer.skills.model import Skill, SkillSummary
from optimizer.skills.read import load_skill
from optimizer.trials.assembly import assemble
from optimizer.trials.budget import Spend
from optimizer.trials.runner import Runner
from optimizer.trials.settings import SetupSettings
from optimizer.writer.query_drafts import draft_queries, draft_workload


class Drafted(Record):
    """The queries that `--draft` added, and the file that holds them."""

    path: Path
    writer: str
    asked: int
    queries: tuple[Query, ...]
    for_confirm: bool


class Reviewed(Record):
    """How many drafts the user accepted, relabelled and dropped under `--review`."""

    accepted: int = 0
    flipped: int = 0
    """Accepted with the other label."""
    dropped: int = 0


class QueriesResult(Document):
    kind: Literal["queries"] = "queries"
    skill: SkillSummary
    named_files: tuple[Path, ...]
    """The files to pass to `--queries` to read this set again. Empty where the default search finds it."""
    sources: tuple[Source, ...]
    queries: tuple[Query, ...]
    findings: tuple[Notice, ...]
    drafted: Drafted | None = None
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
    """Review and export the set if that was asked for, and then audit it."""
    files, reviewed = _files_with(drafted, settings.queries) if drafted else settings.queries, None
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


class _Draft:
    def __init__(self, skill: Skill, count: int, settings: QueriesSettings, monitor: Monitor) -> None:
        self.skill, self.count, self.settings = skill, count, settings
        self.known = _known_queries(skill, settings)
        self.setup, notices = assemble(skill, SetupSettings(catalog=settings.catalog))
        for notice in notices:
            monitor.note(notice.message)
        if settings.writer and not settings.client:
            # No trial runs, so the writer is the only client, and there is no need to pick another.
            settings = settings.model_copy(update={"client": (settings.writer,), "writer": None})
        workspace = Workspace.beside(skill.folder, settings.workspace)
        self.runner = Runner("queries", settings, workspace, monitor, subject=skill.hash)
        self.writer = self.runner.writer_client(settings.writer)

    def plan(self) -> Plan:
        return self.runner.plan([draft_workload(self.writer, self.count)])

    def run(self) -> Drafted:
        skill, count, settings, writer, known = self.skill, self.count, self.settings, self.writer, self.known
        if not writer.info.has_model:
            raise _no_model() if known or settings.queries else write_starter(skill)
        with self.runner as runner:
            if settings.for_confirm:
                path = draft_confirmation(skill, known, writer, runner, neighbours=self.setup.skills, count=count)
                new = load_trigger_set(skill, [path]).queries
            else:
                new = draft_queries(skill, count, writer, runner, neighbours=self.setup.skills, known=known)
                path = add_drafts(skill, new, _file_to_extend(skill, settings)).path
        return Drafted(path=path, writer=writer.info.label, asked=count, queries=new, for_confirm=settings.for_confirm)


def _known_queries(skill: Skill, settings: QueriesSettings) -> tuple[Query, ...]:
    """The queries that a draft adds to. The last named file may not exist yet, if it is meant for the drafts."""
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
    """The files to audit after a draft. An empty result stands for the default search."""
    if drafted.for_confirm:
        return (drafted.path,)
    kept = tuple(file for file in named if file.exists() and not file.samefile(drafted.path))
    return (*kept, drafted.path) if named else ()


def _no_model() -> InputError:
    return InputError(
        "Drafting needs a model, and the offline estimate is not one.",
        "Add --writer claude-code, or another model client, or write the queries yourself.",
    )


_CHOICES = ("accept", "flip label", "drop", "skip", "quit")


def review(skill: Skill, files: Sequence[Path], monitor: Monitor) -> Reviewed:
    """Ask about each unreviewed query. Every answer is saved at once, and where nobody answers nothing is accepted."""
    waiting = [(file, row) for file in files for row in read_for_editing(skill, file).rows if row.unreviewed]
    answers: Counter[str] = Counter()
    moved: dict[Path, Path] = {}
    for number, (file, row) in enumerate(waiting, 1):
        label = "should" if row.should_trigger else "should NOT"
        said = "".join(f"\n  (earlier, {each.role}) {each.content}" for each in row.history) + f"\n  {row.text}"
        answer = monitor.choose(f"\n{number} of {len(waiting)}: {label} load {skill.name}{said}", _CHOICES)
        if answer in (None, "quit"):
            break
        if answer != "skip":
            moved[file] = _save(skill, moved.get(file, file), row, answer)
            answers[answer] += 1
    return Reviewed(accepted=answers["accept"], flipped=answers["flip label"], dropped=answers["drop"])


def _save(skill: Skill, file: Path, asked: EditRow, answer: str) -> Path:
    """Save one answer. The file is read again, so that an edit made while the question was open is kept."""
    editable = read_for_editing(skill, file)
    label = asked.should_trigger != (answer == "flip label")
    rows = []
    for row in editable.rows:
        if not (row.unreviewed and (row.text, row.history) == (asked.text, asked.history)):
            rows.append(row)
        elif answer != "drop":
            rows.append(row.model_copy(update={"should_trigger": label, "unreviewed": False}))
    return save_edits(skill, editable.path, editable.hash, rows).path
