"""Sessions, summed up by query and by client."""

from collections import Counter
from collections.abc import Iterable, Sequence

from optimizer.base.documents import Record
from optimizer.base.errors import MeasureError
from optimizer.base.text import clip
from optimizer.clients.protocol import ListingStatus
from optimizer.queries.model import Query
from optimizer.scoring.confusion import MAX_UNKNOWN_SHARE, Confusion, Vote, ratio, vote
from optimizer.scoring.intervals import Intervals, intervals
from optimizer.trials.session import Session

_MOST_LINES = 3


class QueryResult(Record):
    query: str
    should_trigger: bool
    group: str
    triggered: int
    not_triggered: int
    unknown: int
    passed: bool | None
    """None where no trial gave a known outcome."""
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

    @property
    def vote(self) -> Vote:
        return Vote(
            self.group, self.should_trigger, None if self.passed is None else self.passed == self.should_trigger
        )

    @classmethod
    def of(
        cls, query: Query, sessions: Sequence[Session], skill: str, threshold: float, *, stopped_early: bool = False
    ) -> "QueryResult":
        loads = [load for session in sessions if (load := session.load_of(skill))]
        missed = [session for session in sessions if session.outcome(skill) == "not_triggered"]
        failures = [session.failure for session in sessions if session.outcome(skill) == "unknown"]
        triggers = vote(len(loads), len(missed), threshold)
        return cls(
            query=query.text,
            should_trigger=query.should_trigger,
            group=query.group,
            triggered=len(loads),
            not_triggered=len(missed),
            unknown=len(failures),
            passed=None if triggers is None else triggers == query.should_trigger,
            rate=None if stopped_early else ratio(len(loads), len(loads) + len(missed)),
            evidence=Counter(load.evidence for load in loads),
            neighbours=Counter(load.skill for session in missed for load in session.loads),
            instead=_most_common(map(_instead, missed)),
            failures=_most_common(f"{failure.kind}: {failure.message}" for failure in failures if failure),
            unreviewed=query.unreviewed,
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
        return cls(
            confusion=confusion,
            precision=confusion.precision,
            recall=confusion.recall,
            f1=confusion.f1,
            balanced_accuracy=confusion.balanced_accuracy,
            intervals=intervals(votes),
            trials=Confusion(
                tp=sum(query.triggered for query in queries if query.should_trigger),
                fn=sum(query.not_triggered for query in queries if query.should_trigger),
                fp=sum(query.triggered for query in queries if not query.should_trigger),
                tn=sum(query.not_triggered for query in queries if not query.should_trigger),
                unknown=sum(query.unknown for query in queries),
            ),
            queries=tuple(queries),
        )


class Seen(Record):
    """A description as the client's model gets it."""

    status: ListingStatus
    shown: str


def too_many_unknown(client: str, queries: Sequence[QueryResult]) -> MeasureError | None:
    unknown = [query for query in queries if query.passed is None]
    if len(unknown) <= MAX_UNKNOWN_SHARE * len(queries):
        return None
    causes = _most_common(failure for query in unknown for failure in query.failures)
    return MeasureError(
        f"{client} gave no known outcome for {len(unknown)} of {len(queries)} queries ({'; '.join(causes[:1])}).",
        "Mend the cause and run the same command again. Only the missing trials are paid for.",
    )


def _instead(session: Session) -> str:
    steps = [f"loaded {load.skill}" for load in session.loads]
    steps += [f"{action.tool} {clip(action.detail, 60)}".strip() for action in session.actions[:_MOST_LINES]]
    if session.text.strip():
        steps.append(f'said "{clip(session.text, 100)}"')
    return ", then ".join(steps) or "loaded no skill"


def _most_common(lines: Iterable[str]) -> tuple[str, ...]:
    return tuple(line for line, _ in Counter(lines).most_common(_MOST_LINES))
