"""A search's outcome and its sessions, as the parts of a stored result."""

from collections.abc import Sequence

from optimizer.base.documents import Notice
from optimizer.queries.model import Query
from optimizer.search.field import Entry
from optimizer.search.outcome import Outcome, Standing, worst
from optimizer.search.preparation import Setup
from optimizer.search.probe import Probe
from optimizer.search.results import Candidate, ClientComparison, FreshPair, SideScores
from optimizer.search.usage import Wear
from optimizer.trials.diagnosis import diagnose
from optimizer.trials.results import Scores
from optimizer.trials.runner import Runner


def candidates(
    outcome: Outcome[str], entries: Sequence[Entry], probe: Probe, queries: Sequence[Query]
) -> tuple[Candidate, ...]:
    original = outcome.standings[0].candidate
    standings = {standing.candidate: standing for standing in outcome.standings}
    before = {(client, r.query): r.passed for client in probe.clients for r in probe.results(original, client, queries)}

    def measured(entry: Entry, standing: Standing[str]) -> Candidate:
        changes = [
            (result.query, before[client, result.query], result.passed)
            for client in probe.clients
            for result in probe.results(entry.description, client, queries)
        ]
        return Candidate(
            description=entry.description,
            origin=entry.origin,
            status=standing.status,
            train_score=worst(standing.train),
            held_out_score=worst(standing.held_out),
            train_at_most=standing.train_at_most,
            held_out_at_most=standing.held_out_at_most,
            clients={c: SideScores(train=standing.train[c], held_out=standing.held_out[c]) for c in probe.clients},
            fixed=tuple(dict.fromkeys(query for query, was, now in changes if was is False and now)),
            broke=tuple(dict.fromkeys(query for query, was, now in changes if was and now is False)),
            taken=tuple(map(probe.text, standing.taken)),
        )

    return tuple(
        Candidate(description=entry.description, origin=entry.origin, status="refused", refusal=entry.refusal)
        if entry.refusal
        else measured(entry, standings[entry.description])
        for entry in (Entry(original, "original"), *entries)
    )


def comparisons(outcome: Outcome[str], runner: Runner, probe: Probe, setup: Setup) -> tuple[ClientComparison, ...]:
    original, queries = setup.skill.description, setup.queries

    def fresh(client: str) -> list[FreshPair]:
        before = {result.query: result for result in probe.results(original, client, setup.judges, fresh=True)}
        after = probe.results(outcome.finalist, client, setup.judges, fresh=True) if outcome.finalist else []
        return [FreshPair(before=before[result.query], after=result) for result in after]

    return tuple(
        ClientComparison(
            client=runner.info(client),
            listing=listing,
            before=Scores.of(probe.results(original, label, queries)),
            after=None if outcome.verdict == "kept" else Scores.of(probe.results(outcome.winner, label, queries)),
            fresh=tuple(fresh(label)),
        )
        for (label, client), listing in zip(probe.clients.items(), setup.listings, strict=True)
    )


def diagnosis(probe: Probe, setup: Setup, others: Sequence[str]) -> tuple[Notice, ...]:
    notices = []
    unseen = set() if setup.own else {query.text for query in setup.split.held_out}
    for label, client in probe.clients.items():
        original, *rest = (probe.results(text, label, setup.queries) for text in (setup.skill.description, *others))
        prefix = f"{label}: " if len(probe.clients) > 1 else ""
        for notice in diagnose(setup.skill, setup.stage, client.info, setup.queries, original, rest, unseen):
            notices.append(notice.model_copy(update={"message": prefix + notice.message}))
    return tuple(notices)


def wear_notice(wear: Wear, judges: int, *, fresh: bool) -> Notice:
    selections = f", and {wear.selections} chose among candidates by them" if wear.selections else ""
    return Notice(
        code="worn_held_out",
        message=f"The {'--confirm' if fresh else 'held-out'} set is worn: {wear.showings} earlier "
        f"{'run' if wear.showings == 1 else 'runs'} showed {wear.queries} of its {judges} queries{selections}. "
        "They may have guided edits, so they cannot confirm a result.",
        next_step="Draft fresh queries with `optimize-description queries SKILL --draft 20 --for-confirm`, "
        "and pass them as --confirm FILE.",
    )
