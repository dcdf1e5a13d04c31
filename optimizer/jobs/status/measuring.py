"""The problems that a skill's queries and stored results show."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from optimizer.base.commands import command
from optimizer.base.errors import InputError
from optimizer.base.text import clip
from optimizer.jobs.status.next_steps import NextSteps
from optimizer.jobs.status.results import LatestScore, SkillProblem
from optimizer.jobs.status.stored import Measurement, Stored, Votes
from optimizer.queries.load import NoTriggerSet, require_both_labels
from optimizer.queries.model import TriggerSet
from optimizer.skills.model import Skill

_FIRST_DRAFTS = "20"
_MORE_DRAFTS = "10"
_WINNERS = {
    "confirmed": "A search confirmed a better description",
    "likely": "A search found a description that is likely to be better",
    "draft": "A search drafted a description that only an estimate has seen",
}


@dataclass(frozen=True)
class SkillEvidence:
    """What is known of how well one skill's description works."""

    skill: Skill
    trigger_set: TriggerSet | InputError
    stored: Stored
    steps: NextSteps
    has_agent: bool
    """Whether the next command would use a real client."""
    in_tree: bool
    """Whether other skills were given with this one."""

    def measured(self) -> tuple[LatestScore, ...]:
        """One summary for each client. An estimate has no say beside a real client."""
        by_client: dict[str, list[Measurement]] = defaultdict(list)
        for each in sorted(self.stored.measurements, key=lambda each: each.created):
            if each.votes:
                by_client[each.client.label].append(each)
        # As in `history`, a run on the skill and the queries as they are outranks a later one that is stale.
        ranked = (sorted(runs, key=lambda each: not each.stale) for runs in by_client.values())
        summaries = [_summary(runs[-1], votes) for runs in ranked if (votes := self._latest_votes(runs))]
        return tuple([each for each in summaries if not each.estimate] or summaries)

    def problems(self, measured: Sequence[LatestScore]) -> list[SkillProblem]:
        return [*self._regressed(), *self._winner(), *self._misses(measured), *self._unmeasured(measured)]

    def _latest_votes(self, runs: Sequence[Measurement]) -> Votes:
        """Queries that have left the set, or been relabelled, no longer count. With no set, the latest run does."""
        if not isinstance(self.trigger_set, TriggerSet):
            return runs[-1].votes
        present = {(query.key, query.should_trigger) for query in self.trigger_set.queries}
        return {key: passed for run in runs for key, passed in run.votes.items() if key in present}

    def _regressed(self) -> Iterator[SkillProblem]:
        if not (check := self.stored.check) or not check.regressions:
            return
        first, lost = check.regressions[0], len({each.query for each in check.regressions})
        client = next((each.client for each in check.clients if each.client.label == first.client), None)
        estimate = client.estimate if client and not client.paid else ""
        is_case = first.should_trigger is None
        one, many = ("case", "cases") if is_case else ("query", "queries")
        fail = f"1 {one} that passed now fails:" if lost == 1 else f"{lost:,} {many} that passed now fail, such as"
        changed = f" Changed: {clip(', '.join(first.changes))}." if first.changes else ""
        message = f'{_source(first.client, estimate)}, {fail} "{clip(first.query, 60)}".{changed}'
        mend = self.steps.on_skill("quality", self.skill.folder) if is_case else self._optimize(in_tree=True)
        if self.stored.tree_has_changed:
            message, mend = f"{message} A skill has been edited since.", self._check()
        yield SkillProblem(
            code="regressed",
            message=message,
            next_step=self._apply() or mend,
            weight=(not estimate) + lost / (lost + 1),
            estimate=bool(estimate),
        )

    def _winner(self) -> Iterator[SkillProblem]:
        if (search := self.stored.search) and search.has_winner and search.verdict in _WINNERS:
            yield SkillProblem(
                code="winner_unapplied",
                message=f"{_WINNERS[search.verdict]}, and it has not been applied.",
                next_step=self._apply(),
                weight=-list(_WINNERS).index(search.verdict),
                estimate=search.verdict == "draft",
            )

    def _misses(self, measured: Sequence[LatestScore]) -> Iterator[SkillProblem]:
        worst = max(measured, key=_failing_share, default=None)
        if not worst or not (share := _failing_share(worst)):
            return
        failures = [f"missed {worst.missed} of {worst.positives}"] * bool(worst.missed)
        failures += [f"falsely took {worst.falsely_taken} of {worst.negatives}"] * bool(worst.falsely_taken)
        message = f"{_source(worst.client, worst.estimate)}, it {' and '.join(failures)} queries."
        message += " The skill or its queries have changed since." if worst.stale else ""
        latest = max((m for m in self.stored.measurements if m.client.label == worst.client), key=lambda m: m.created)
        next_step = self._apply() or self._optimize(in_tree=latest.in_tree, files=latest.files)
        search = self.stored.search
        if search and search.verdict == "kept" and worst.client in search.clients:
            # The same search would only end the same way, and its report has the diagnosis.
            message, share = f"{message} A search found no better wording.", share / 2
            next_step = command("report", search.run_dir)
        weight = (not worst.estimate) + share
        yield SkillProblem(
            code="misses", message=message, next_step=next_step, weight=weight, estimate=bool(worst.estimate)
        )

    def _unmeasured(self, measured: Sequence[LatestScore]) -> Iterator[SkillProblem]:
        folder, steps, found = self.skill.folder, self.steps, self.trigger_set
        if isinstance(found, NoTriggerSet):
            if not measured:
                draft = steps.on_skill("queries", folder, "--draft", _FIRST_DRAFTS, without=["queries"])
                yield SkillProblem(code="no_queries", message="It has no trigger set.", next_step=draft)
        elif isinstance(found, InputError):
            yield SkillProblem(
                code="queries_unusable", message=found.message, next_step=steps.on_skill("queries", folder)
            )
        elif lacking := _lacking_label(found):
            draft = self._with_queries("queries", "--draft", _MORE_DRAFTS)
            yield SkillProblem(code="queries_unusable", message=lacking, next_step=draft)
        elif message := self._why_unmeasured(len(found.queries), measured):
            measure = self._check() if self.stored.has_baseline else self._with_queries("eval")
            was_measured = bool(self.stored.outdated or self.stored.measurements)
            yield SkillProblem(code="never_measured", message=message, next_step=measure, weight=was_measured)
        elif measured and measured[0].estimate and self.has_agent:
            message = f"Only the {measured[0].estimate} has measured this description."
            yield SkillProblem(
                code="only_estimated", message=message, next_step=self._with_queries("eval"), estimate=True
            )

    def _why_unmeasured(self, queries: int, measured: Sequence[LatestScore]) -> str:
        """Empty where at least half of the queries have a vote, or a `check` let the description pass."""
        if measured:
            known = max(each.positives + each.negatives for each in measured)
            return f"Only {known:,} of its {queries:,} queries have been measured." if 2 * known < queries else ""
        if self.stored.check and self.stored.check.status != "new":
            return ""
        if any(each.votes and "queries" in each.stale for each in self.stored.measurements):
            return "All its queries have changed since it was measured."
        if self.stored.outdated:
            return f"Its description has changed since it was measured on {self.stored.outdated[:10]}."
        if any(each.measures == "queries" for each in self.stored.scores):
            return f"It has {queries:,} queries, and no run has measured its own description on them all."
        return f"It has {queries:,} queries, and no stored result."

    def _apply(self) -> str:
        search = self.stored.search
        return command("apply", search.run_dir) if search and search.has_winner else ""

    def _optimize(self, *, in_tree: bool, files: Sequence[Path] = ()) -> str:
        """The search must meet the same failures, so it gets the neighbours and the queries that the run had."""
        if isinstance(found := self.trigger_set, TriggerSet):
            labels = [query.should_trigger for query in found.queries]
            if min(labels.count(True), labels.count(False)) < 2:  # It needs one of each on both sides of its split.
                return self._with_queries("queries", "--draft", _MORE_DRAFTS)
        flags = [word for path in self.steps.paths if in_tree and self.in_tree for word in ("--catalog", path)]
        return self._with_queries("optimize", *flags, otherwise=[file for file in files if file.exists()])

    def _check(self) -> str:
        return self.steps.on_tree("check") if self.steps.paths else self._with_queries("check")

    def _with_queries(self, job: str, *flags: str | Path, otherwise: Sequence[Path] = ()) -> str:
        """A command that reads the skill's present set or, where it has none, the files of `otherwise`.

        Files that are named for a tree add to each skill's own, but for one skill they are its whole set.
        """
        files = otherwise
        if isinstance(self.trigger_set, TriggerSet):
            files = [source.path for source in self.trigger_set.sources if self.steps.names_query_files]
        named = [word for file in files for word in ("--queries", file)]
        return self.steps.on_skill(job, self.skill.folder, *flags, *named, without=["queries"] * bool(files))


def _summary(latest: Measurement, votes: Votes) -> LatestScore:
    positives = [passed for (_, label), passed in votes.items() if label]
    negatives = [passed for (_, label), passed in votes.items() if not label]
    return LatestScore(
        client=latest.client.label,
        estimate="" if latest.client.paid else latest.client.estimate,
        created=latest.created,
        positives=len(positives),
        missed=positives.count(False),
        negatives=len(negatives),
        falsely_taken=negatives.count(False),
        stale=latest.stale,
    )


def _failing_share(measured: LatestScore) -> float:
    """One minus the balanced accuracy, so that many easy negatives cannot hide the misses."""
    return (measured.missed / (measured.positives or 1) + measured.falsely_taken / (measured.negatives or 1)) / 2


def _source(client: str, estimate: str) -> str:
    return f"By the {estimate}" if estimate else f"On {client}"


def _lacking_label(trigger_set: TriggerSet) -> str:
    try:
        require_both_labels(trigger_set)
    except InputError as error:
        return error.message
    return ""
