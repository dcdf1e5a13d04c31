"""Trials of whether a skill loads: how a query becomes a trial, and how its sessions become a result."""

from collections import Counter
from collections.abc import Iterable, Sequence

from optimizer.base.documents import Record
from optimizer.base.text import clip
from optimizer.clients.protocol import Client
from optimizer.clients.registry import ESTIMATES
from optimizer.queries.model import Message, Query, query_key
from optimizer.scoring.confusion import Confusion, Vote, ratio, vote
from optimizer.scoring.intervals import Intervals, intervals
from optimizer.trials.measurements import Ask, Cell, Measurements, Question, fewest_to_decide
from optimizer.trials.plan import Workload
from optimizer.trials.runner import Runner
from optimizer.trials.session import Request, Session
from optimizer.trials.settings import Schedule, TrialSettings
from optimizer.trials.setup import Setup
from optimizer.trials.trial import Trial
from optimizer.trials.window import Window

ONE_STEP_CLIENTS = ESTIMATES | {"command"}
"""They have no turns for a window to count."""

_MOST_LINES = 3


def question_for(query: Query, skill: str) -> Question:
    """Ask whether one skill loads for a query, whatever the other skills do."""
    wanted, rivals = ({skill}, set[str]()) if query.should_trigger else (set[str](), {skill})
    files = tuple(query.files_by_path.items())
    group, label = query.group or query.key, query.should_trigger
    expected = frozenset(wanted), frozenset(rivals)
    return Question(query.text, group, label, *expected, skill, files, query.history, query.real)


def trigger_measurements(
    runner: Runner,
    settings: TrialSettings,
    *,
    runs: int | None = None,
    partial: bool = False,
    until_stopped: bool = False,
    recall: bool = False,
) -> Measurements[Setup]:
    """An empty table that pays for its trials through `runner`, on each of the runner's clients.

    With `partial`, a client's outage leaves its cells unknown and is in `runner.outages`. Otherwise it is raised.
    With `until_stopped`, a limit or an outage leaves them in the table's `unfinished`, and is in `runner.stops`.
    With `recall` nothing is paid, and a trial that the journal lacks is unknown.
    """
    clients = {client.info.label: client for client in runner.clients}

    def run_trials(asks: Sequence[Ask[Setup]], phase: str) -> Sequence[Session | None]:
        trials = [
            _trial(settings, clients[ask.client], ask.variant, ask.question, ask.repeat, ask.round) for ask in asks
        ]
        if recall:
            return list(map(runner.recall, trials))
        return runner.run_until_stopped(trials, phase) if until_stopped else runner.run(trials, phase, partial=partial)

    return Measurements(run_trials, list(clients), runs or settings.runs, settings.threshold)


def trigger_workload(
    settings: TrialSettings,
    client: Client,
    setup: Setup,
    questions: Sequence[Question],
    schedule: Schedule,
    round: str = "",
) -> Workload:
    """For the plan: these questions under one set-up, repeated in full or, with `lean`, until they are settled."""
    likely = settings.runs if schedule == "full" else fewest_to_decide(settings.runs, settings.threshold)
    repeats = range(settings.runs if client.info.paid else 0)
    known = [_trial(settings, client, setup, question, repeat, round) for repeat in repeats for question in questions]
    return Workload(client, "trigger", likely * len(questions), settings.runs * len(questions), known)


def query_results(
    table: Measurements[Setup], setup: Setup, client: str, skill: str, queries: Iterable[Query], schedule: Schedule
) -> list["QueryResult"]:
    """The result of each of these queries that was tried."""
    return [
        QueryResult.of(query, sessions, skill, table.threshold, runs=table.runs, stopped_early=schedule == "lean")
        for query in queries
        if (sessions := table.sessions(Cell(setup, question_for(query, skill), client)))
    ]


class QueryResult(Record):
    """One query's trials on one client."""

    query: str
    should_trigger: bool
    group: str
    triggered: int
    not_triggered: int
    unknown: int
    passed: bool | None
    """None where too many of its trials are unknown to give a vote."""
    rate: float | None
    """None too where repeats stopped at a decided vote, which biases a rate."""
    evidence: dict[str, int]
    """The triggered trials, by kind of evidence."""
    neighbours: dict[str, int]
    """The other skills that loaded in trials where this one did not."""
    instead: tuple[str, ...]
    """What the agent did in those trials, the most common first."""
    failures: tuple[str, ...]
    unreviewed: bool = False
    history: tuple[Message, ...] = ()
    load_turns: tuple[int, ...] = ()
    """The turn of the load in each triggered trial, where it is known."""
    subagents: dict[str, int] = {}  # noqa: RUF012
    """The subagents that got the task in trials where this skill did not load."""
    probability: float | None = None
    """From a local model: how likely it is that the query calls for this skill, whatever its neighbours are."""

    @property
    def key(self) -> str:
        return query_key(self.query, self.history)

    @property
    def vote(self) -> Vote:
        return Vote(
            self.group, self.should_trigger, None if self.passed is None else self.passed == self.should_trigger
        )

    @classmethod
    def of(
        cls,
        query: Query,
        sessions: Sequence[Session],
        skill: str,
        threshold: float,
        *,
        runs: int = 0,
        stopped_early: bool = False,
    ) -> "QueryResult":
        loads = [load for session in sessions if (load := session.load_of(skill))]
        missed = [session for session in sessions if session.outcome(skill) == "not_triggered"]
        failures = [session.failure for session in sessions if session.outcome(skill) == "unknown"]
        triggers = vote(len(loads), len(missed), threshold, len(failures), runs)
        return cls(
            query=query.text,
            should_trigger=query.should_trigger,
            group=query.group,
            triggered=len(loads),
            not_triggered=len(missed),
            unknown=len(failures),
            passed=None if triggers is None else triggers == query.should_trigger,
            rate=None if stopped_early or triggers is None else ratio(len(loads), len(loads) + len(missed)),
            evidence=Counter(load.evidence for load in loads),
            neighbours=Counter(load.skill for session in missed for load in session.loads),
            instead=most_common(map(what_it_did, missed)),
            failures=most_common(failure.cause for failure in failures if failure),
            unreviewed=query.unreviewed,
            history=query.history,
            load_turns=tuple(session.load_turns[skill] for session in sessions if skill in session.load_turns),
            subagents=Counter(name for session in missed for name in _subagents(session)),
            probability=sessions[0].probabilities.get(skill) if sessions else None,
        )


class Scores(Record):
    """The scores of a list of queries. `confusion` counts queries, and `trials` the raw trials behind them."""

    confusion: Confusion
    precision: float | None
    recall: float | None
    f1: float | None
    balanced_accuracy: float | None
    intervals: Intervals
    trials: Confusion
    queries: tuple[QueryResult, ...]

    @classmethod
    def of(cls, queries: Sequence[QueryResult]) -> "Scores":
        votes = [query.vote for query in queries]
        confusion = Confusion.of(votes)
        # With outcomes of one label only, precision is 0% or 100% whatever the description says.
        unscored = dict.fromkeys(("precision", "f1") if confusion.balanced_accuracy is None else ())
        return cls(
            confusion=confusion,
            precision=None if unscored else confusion.precision,
            recall=confusion.recall,
            f1=None if unscored else confusion.f1,
            balanced_accuracy=confusion.balanced_accuracy,
            intervals=intervals(votes).model_copy(update=unscored),
            trials=Confusion(
                tp=sum(query.triggered for query in queries if query.should_trigger),
                fn=sum(query.not_triggered for query in queries if query.should_trigger),
                fp=sum(query.triggered for query in queries if not query.should_trigger),
                tn=sum(query.not_triggered for query in queries if not query.should_trigger),
                unknown=sum(query.unknown for query in queries),
            ),
            queries=tuple(queries),
        )


def _trial(
    settings: TrialSettings, client: Client, setup: Setup, question: Question, repeat: int, round: str = ""
) -> Trial:
    request = Request(
        question.text,
        until=question.skill,
        files=dict(question.files),
        history=question.history,
        window=Window.of(settings.window, client),
        timeout=settings.timeout,
    )
    return Trial(client, setup, request, repeat, round, question.skill, wanted=question.wanted)


def _subagents(session: Session) -> set[str]:
    return {action.detail for action in session.actions if action.kind == "delegate"}


def what_it_did(session: Session) -> str:
    steps = [f"loaded {load.skill}" for load in session.loads]
    steps += [f"{action.tool} {clip(action.detail, 60)}".strip() for action in session.actions[:_MOST_LINES]]
    if session.text.strip():
        steps.append(f'said "{clip(session.text, 100)}"')
    return ", then ".join(steps) or "loaded no skill"


def most_common(lines: Iterable[str]) -> tuple[str, ...]:
    return tuple(line for line, _ in Counter(lines).most_common(_MOST_LINES))
