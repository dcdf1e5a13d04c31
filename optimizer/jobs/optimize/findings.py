"""Reads a finished search's trials into the parts of its result."""

from collections.abc import Sequence
from dataclasses import dataclass

from optimizer.base.documents import Notice
from optimizer.clients.protocol import Client, ClientInfo
from optimizer.jobs.optimize.queries import QuerySets
from optimizer.jobs.optimize.results import Candidate, ClientComparison, DraftedPair, FreshPair, SideScores
from optimizer.queries.model import Query, caption
from optimizer.search.candidates import DescriptionSearch, Proposal
from optimizer.search.loop import Conclusion
from optimizer.search.results import Scored
from optimizer.search.verdict import FRESH_ROUND
from optimizer.skills.model import Skill
from optimizer.trials.compare import by_vote, compare
from optimizer.trials.diagnosis import diagnose
from optimizer.trials.preflight import Seen
from optimizer.trials.setup import Setup
from optimizer.trials.triggers import QueryResult, Scores, query_results, question_for
from optimizer.trials.window import Window


@dataclass(frozen=True)
class Findings:
    skill: Skill
    search: DescriptionSearch
    conclusion: Conclusion[Setup]
    queries: QuerySets

    def candidates(self) -> tuple[Candidate, ...]:
        return tuple(self._candidate(each, scored) for each, scored in self.search.scored())

    def comparison(self, client: Client, answered: ClientInfo, listing: Seen | None) -> ClientComparison:
        """`answered` is the client with the model that answered, which its trials are not filed under."""
        search, conclusion, label = self.search, self.conclusion, client.info.label
        table, changed = search.method.table, conclusion.verdict != "kept"
        before, after = (
            query_results(table.round(FRESH_ROUND), setup, label, self.skill.name, search.judges, "full")
            for setup in (search.original, conclusion.finalist or search.original)
        )

        def result_of(setup: Setup, query: Query) -> QueryResult | None:
            return next(iter(self._results(setup, label, [query])), None)

        drafted = (
            DraftedPair(
                before=result_of(search.original, each), after=result_of(conclusion.winner, each) if changed else None
            )
            for each in (*search.drafted.train, *search.drafted.held_out)
        )
        return ClientComparison(
            client=answered,
            listing=listing,
            before=Scores.of(self._results(search.original, label, self.queries.own)),
            after=Scores.of(self._results(conclusion.winner, label, self.queries.own)) if changed else None,
            fresh=tuple(FreshPair(before=old, after=new) for old, new in zip(before, after, strict=True)),
            drafted=tuple(pair for pair in drafted if pair.before or pair.after),
        )

    def diagnosis(self, client: Client, window: Window) -> list[Notice]:
        """Why the original fails the user's queries, in the light of how the candidates did on them."""
        search, own, label = self.search, self.queries.own, client.info.label
        original, *others = (self._results(each, label, own) for each in (search.original, *search.loop.candidates))
        by_user = any(each.origin == "user" for each in search.proposals)
        unseen = set() if by_user else {query.key for query in search.split.held_out}
        prefix = f"{label}: " if len(search.method.table.clients) > 1 else ""
        notices = diagnose(self.skill, search.original, client.info, own, original, others, unseen, window)
        return [notice.model_copy(update={"message": prefix + notice.message}) for notice in notices]

    def _candidate(self, proposal: Proposal, scored: Scored) -> Candidate:
        search, name = self.search, self.skill.name
        setup, table, loop = search.setup_of(proposal), search.method.table, search.loop
        row = Candidate(**dict(scored), description=setup.by_name[name].description, origin=proposal.origin)
        if proposal.refusal:
            return row
        questions = [question_for(query, name) for query in self.queries.own]
        change = compare(by_vote(table, search.original, questions), by_vote(table, setup, questions))
        train, held_out = loop.own(loop.train), loop.own(loop.held_out)
        scores = {
            client: SideScores(train=train.score(setup, client), held_out=held_out.score(setup, client))
            for client in table.clients
        }
        fixed, broke = (tuple(caption(q.text, q.history) for q in each) for each in (change.fixed, change.broken))
        return row.model_copy(update={"clients": scores, "fixed": fixed, "broke": broke})

    def _results(self, setup: Setup, client: str, queries: Sequence[Query]) -> list[QueryResult]:
        method = self.search.method
        return query_results(method.table, setup, client, self.skill.name, queries, method.schedule)
