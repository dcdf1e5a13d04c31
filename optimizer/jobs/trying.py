"""`eval --query`: try requests that have no label, and show what loads for them.

Nothing is scored, so no run is stored, and neither `history` nor the record of held-out queries learns of it.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from optimizer.base.documents import Document, Notice, Record, notice
from optimizer.base.errors import InputError, MeasureError
from optimizer.base.monitor import Monitor, PreparedJob
from optimizer.base.workspace import Workspace
from optimizer.clients.protocol import ClientInfo
from optimizer.jobs.batch.skills import named_skills
from optimizer.jobs.catalog.workspace import workspace_for
from optimizer.jobs.evaluate import skill_under_test
from optimizer.jobs.settings import EvalSettings
from optimizer.jobs.setups import SetupUsed
from optimizer.queries.load import label_files
from optimizer.skills.model import SkillSummary
from optimizer.trials.assembly import Assembly
from optimizer.trials.budget import Spend
from optimizer.trials.choice import client_names
from optimizer.trials.matching import with_matching_files
from optimizer.trials.measurements import Cell, Question
from optimizer.trials.preflight import announce, check_listing
from optimizer.trials.runner import Runner
from optimizer.trials.session import Session
from optimizer.trials.triggers import most_common, trigger_measurements, trigger_workload, what_it_did

_NEED_LABELS = ("queries", "sample", "min_recall", "min_precision")


class TriedQuery(Record):
    query: str
    triggered: int
    not_triggered: int
    unknown: int
    """Counts of trials. One is `triggered` if it loaded a skill that the command named."""
    loaded: dict[str, int]
    """The trials that loaded each skill, a neighbour too, the most frequent first."""
    evidence: dict[str, int]
    instead: tuple[str, ...]
    """What the agent did in the trials that are `not_triggered`, the most common first."""
    failures: tuple[str, ...]

    @classmethod
    def of(cls, question: Question, sessions: Sequence[Session], named: set[str]) -> "TriedQuery":
        known = [session for session in sessions if session.settles(question.skill)]
        loads = [load for session in known for load in session.loads]
        missed = [session for session in known if named.isdisjoint(load.skill for load in session.loads)]
        return cls(
            query=question.text,
            triggered=len(known) - len(missed),
            not_triggered=len(missed),
            unknown=len(sessions) - len(known),
            loaded=dict(Counter(load.skill for load in loads).most_common()),
            evidence=Counter(load.evidence for load in loads if load.skill in named),
            instead=most_common(map(what_it_did, missed)),
            failures=most_common(each.failure.cause for each in sessions if each.failure and each not in known),
        )


class TriedOnClient(Record):
    client: ClientInfo
    queries: tuple[TriedQuery, ...]


class TriedResult(Document):
    kind: Literal["tried"] = "tried"
    skills: tuple[SkillSummary, ...]
    """Those that the command named."""
    results: tuple[TriedOnClient, ...]
    notices: tuple[Notice, ...]
    setup: SetupUsed
    spend: Spend


def prepare(settings: EvalSettings, monitor: Monitor) -> PreparedJob:
    job = _TryJob(settings, monitor)
    workloads = (trigger_workload(settings, each, job.setup, job.questions, settings.schedule) for each in job.clients)
    return PreparedJob(job.run, job.runner.plan(workloads))


class _TryJob:
    """Several skills are all installed together, so that one trial shows which of them takes a request."""

    def __init__(self, settings: EvalSettings, monitor: Monitor) -> None:
        self.settings = settings
        self.notices: list[Notice] = []
        given = [name for name in _NEED_LABELS if getattr(settings, name, None) and name not in settings.origins]
        if given:
            flag = f"--{given[0].replace('_', '-')}"
            raise InputError(
                f"--query tries requests that have no label, so {flag} has no use.", "Leave one of them out."
            )
        if settings.names_many:
            settings.refuse_flags_for_one_skill()
            found, workspace = named_skills(settings), workspace_for(settings.paths, settings.workspace)
            if not (skills := found.skills):
                raise InputError(found.broken[0].message)
            self.notices += found.notices
            self.notices += [notice("skill_skipped", f"Left out a skill: {each.message}") for each in found.broken]
        else:
            skills = (skill_under_test(settings),)
            workspace = Workspace.beside(skills[0].folder, settings.workspace)
        self.runner = Runner("eval", settings, workspace, monitor, subject=[skill.hash for skill in skills])
        self.clients = self.runner.clients

        assembly = Assembly(skills, settings, client_names(settings))
        self.skills = [member.skill for member in assembly.found.all if member.is_subject]
        if namesakes := {skill.folder for skill in skills} - {skill.folder for skill in self.skills}:
            message = f"Left out {len(namesakes)} of the skills, since others have their names."
            self.notices.append(notice("skill_skipped", message, evidence=sorted(map(str, namesakes))))
        setup, lacking = assembly.set_up((*label_files(skills[0], settings.queries), *self.runner.withheld))
        self.setup, matched = with_matching_files(setup, self.skills)
        self.notices += [*assembly.notices, *lacking, *matched]
        self.only = None if settings.names_many else self.skills[0]
        judged = self.only.name if self.only else None
        self.questions = [Question(text, text, skill=judged) for text in dict.fromkeys(settings.query)]
        announce(monitor, (), self.notices)

    def run(self) -> TriedResult:
        """Raises `MeasureError`, with the result, where some request has no known outcome."""
        runner, settings, named = self.runner, self.settings, {skill.name for skill in self.skills}
        table = trigger_measurements(runner, settings, partial=True)
        with runner:
            for client in self.clients:
                self.notices += check_listing(runner, client, self.setup, self.only)[1] if self.only else ()
            measure = table.repeat if settings.schedule == "full" else table.settle
            measure(table.cells([self.setup], self.questions), "Trying the requests")

            def tried(client: str) -> tuple[TriedQuery, ...]:
                return tuple(
                    TriedQuery.of(q, table.sessions(Cell(self.setup, q, client)), named) for q in self.questions
                )

            result = TriedResult(
                skills=tuple(skill.summary() for skill in self.skills),
                results=tuple(TriedOnClient(client=runner.info(c), queries=tried(c.info.label)) for c in self.clients),
                notices=tuple(self.notices),
                setup=SetupUsed.of(settings, self.setup),
                spend=runner.spend,
            )
            for label in table.clients:
                if error := runner.outages.get(label) or table.too_many_unknown(self.setup, self.questions, label):
                    raise MeasureError(error.message, error.next_step, result=result)
            return result
