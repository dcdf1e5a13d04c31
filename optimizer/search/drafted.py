"""The drafts of a search on real skills: which side each is on, and which of them the user rejects."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from optimizer.clients.protocol import Client
from optimizer.queries.model import Query, Side
from optimizer.queries.split import Split, extend_split
from optimizer.search.pool import USUAL_DRAFTS, round_sizes
from optimizer.trials.measurements import Question
from optimizer.trials.plan import Workload
from optimizer.trials.runner import WriterFailed
from optimizer.writer.engine import MAX_TRIES
from optimizer.writer.query_drafts import CALLS_A_BATCH, DraftRound

_RESEMBLES = 0.5
"""Looser than a paraphrase, which is never drafted at all."""
_LOCAL_DRAFTS = 20
"""A local model takes minutes to write these."""


@dataclass(frozen=True)
class DraftsWanted:
    """What a search asks of one round of drafting, as `Drafter.round` takes it."""

    number: int
    should: int
    should_not: int
    failures: Sequence[Query]
    train: Sequence[Query]
    known: Sequence[Query]
    """Every query of the run. A model must never see these."""


def most_drafts(asked: int | None, writer: Client) -> int:
    """The value of `--drafts`, whose default depends on the writer."""
    return asked if asked is not None else USUAL_DRAFTS if writer.info.paid else _LOCAL_DRAFTS


def rounds_workload(writer: Client, most: int) -> Workload:
    """For the plan: the writer calls of a search that may draft this many queries."""
    rounds = len(list(filter(None, round_sizes(most))))
    return Workload(writer, "complete", min(rounds, 2) * CALLS_A_BATCH, rounds * CALLS_A_BATCH * MAX_TRIES)


@dataclass(frozen=True)
class Drafting:
    """How a job has queries drafted for its search."""

    write: Callable[[DraftsWanted], DraftRound]
    most: int
    """With 0, `write` is never called."""
    holdout: float
    seed: int
    review: Callable[[Sequence[Query]], Sequence[Query]]
    """Given drafts that the original failed, it returns those that the user keeps, with any new label."""


class DraftedQueries:
    """The `DraftSource` of a `DescriptionSearch`. It knows the query behind each question, the user's own too."""

    def __init__(
        self, drafting: Drafting, split: Split, question_for: Callable[[Query], Question], others: Sequence[Query]
    ) -> None:
        """`others` are the rest of the run's queries, which no draft may repeat."""
        self.queries = {question_for(query): query for query in (*split.train, *split.held_out)}
        self.rounds: list[DraftRound] = []
        self.failure: WriterFailed | None = None
        """Why drafting stopped, where the writer failed. The search goes on with the queries that it has."""
        self._drafting = drafting
        self._split = split
        self._question_for = question_for
        self._others = others

    def draft(self, should: int, should_not: int, failures: Sequence[Question]) -> Mapping[Question, Side]:
        """The new queries join the split by the usual rule, and every earlier one keeps its side."""
        if self.failure:
            return {}
        drafting, old = self._drafting, (*self._split.train, *self._split.held_out)
        steering, train, known = [self.queries[each] for each in failures], self._split.train, (*old, *self._others)
        try:
            drafts = drafting.write(DraftsWanted(len(self.rounds) + 1, should, should_not, steering, train, known))
        except WriterFailed as error:
            self.failure = error
            return {}
        self.rounds.append(drafts)
        self._split = extend_split(self._split, drafts.queries, holdout=drafting.holdout, seed=drafting.seed)
        new = {self._question_for(query): query for query in drafts.queries}
        self.queries |= new
        sides = self._split.sides
        return {question: sides[query.key] for question, query in new.items()}

    def resembles(self, question: Question, failures: Sequence[Question]) -> bool:
        from optimizer.queries.similarity import similarity, terms

        own = terms(*self.queries[question].turns)
        return any(similarity(own, terms(*self.queries[each].turns)) >= _RESEMBLES for each in failures)

    def rejected(self, failures: Sequence[Question]) -> Collection[Question]:
        """One whose label the user flips is no failure, and goes too."""
        asked = [self.queries[each] for each in failures]
        kept = {(query.key, query.should_trigger): query for query in self._drafting.review(asked)}
        answers = {each: kept.get((q.key, q.should_trigger)) for each, q in zip(failures, asked, strict=True)}
        self.queries |= {question: query for question, query in answers.items() if query}
        return [question for question, query in answers.items() if not query]
