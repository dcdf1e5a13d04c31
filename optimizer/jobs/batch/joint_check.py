"""Checks that a batch's winners hold together. Each was measured only beside its neighbours' original descriptions."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from optimizer.base.documents import Notice
from optimizer.base.errors import MeasureError
from optimizer.clients.protocol import AgentCli
from optimizer.jobs.apply import listing_state, listing_states_beside
from optimizer.jobs.batch.inputs import SharedInputs
from optimizer.jobs.batch.results import LeftOut
from optimizer.jobs.optimize.results import OptimizeResult
from optimizer.jobs.settings import OptimizeSettings
from optimizer.queries.load import load_files
from optimizer.queries.model import Query, caption
from optimizer.search.guards import MOST_GUARDS, most_at_risk
from optimizer.search.verdict import Guard
from optimizer.skills.model import Skill
from optimizer.trials.listing import describe
from optimizer.trials.matching import with_matching_files
from optimizer.trials.measurements import Question
from optimizer.trials.plan import Workload
from optimizer.trials.preflight import listing_of
from optimizer.trials.setup import Setup
from optimizer.trials.triggers import question_for, trigger_measurements

MOST_ROUNDS = 3
"""The winners that remain are measured again after some are left out, up to this many times in all."""

_NAMESAKE = LeftOut(reason="Another of these skills has its name, so the two cannot be installed together.")
_UNSETTLED = LeftOut(reason=f"The winners around it still did not hold together after {MOST_ROUNDS} rounds.")


@dataclass
class JointResult:
    left_out: dict[Path, LeftOut] = field(default_factory=dict)
    """By the skill's folder."""
    checked: dict[Path, str] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)


@dataclass(frozen=True)
class _Winner:
    skill: Skill
    run: OptimizeResult


class JointCheck:
    """Skills are checked together where one is another's neighbour, or where they lie in the same folder."""

    def __init__(self, skills: Sequence[Skill], settings: OptimizeSettings, inputs: SharedInputs) -> None:
        self._settings, self._inputs = settings, inputs
        self._groups = _groups(skills, inputs, by_folder=settings.siblings)

    def workloads(self, own: Mapping[Path, Sequence[str]], drafts: int) -> Iterator[Workload]:
        """For the plan, as if every skill had a winner. `own` has the keys of each one's queries, by its folder."""
        likely = most = 0
        for group in self._groups:
            sets = [own[skill.folder] for skill in group if skill.folder in own]
            if group[1:] and sets:
                likely += len({key for keys in sets for key in keys})
                guards_of_own = 2 if self._inputs.are_apart(group) else 1
                asked = sum(guards_of_own * len(keys) + drafts + MOST_GUARDS for keys in sets)
                most += MOST_ROUNDS * Guard.most_trials(asked, 1, self._settings.runs)
        return (Workload(client, "trigger", likely, most) for client in self._inputs.runner.clients)

    def run(self, winners: Mapping[Path, OptimizeResult]) -> JointResult:
        """`winners` has the runs whose descriptions are on offer, by the skill's folder."""
        outcome = JointResult()
        for group in self._groups:
            if entered := [_Winner(skill, winners[skill.folder]) for skill in group if skill.folder in winners]:
                original, _ = with_matching_files(self._inputs.together(group)[0], group)
                outcome.checked = listing_states_beside(each.skill.file for each in entered) | outcome.checked
                outcome.checked |= {skill.file: listing_state(skill) for skill in original.skills}
                _GroupCheck(original, entered, self._settings, self._inputs, outcome).run()
        return outcome


class _GroupCheck:
    """Leaves out winners until the rest hold together, in one set-up."""

    def __init__(
        self,
        original: Setup,
        winners: Sequence[_Winner],
        settings: OptimizeSettings,
        inputs: SharedInputs,
        outcome: JointResult,
    ) -> None:
        self._original, self._inputs, self._outcome = original, inputs, outcome
        self._table = trigger_measurements(inputs.runner, settings)
        names = {skill.folder: skill.name for skill in original.skills}
        outcome.left_out |= {each.skill.folder: _NAMESAKE for each in winners if each.skill.folder not in names}
        ranked = sorted(winners, key=lambda each: (-(each.run.gain.value if each.run.gain else 0), each.skill.folder))
        self._winners = {names[each.skill.folder]: each for each in ranked if each.skill.folder in names}
        """Those that are still in, the largest gain first, by their names in this set-up."""

    def run(self) -> None:
        runner = self._inputs.runner
        for name in list(self._winners)[:1]:  # A check that is resumed then finds its control in the journal.
            for supervisor in map(runner.supervisor, runner.clients):
                supervisor.control_subject = supervisor.control_subject or (self._original, name)
        for number in range(1, MOST_ROUNDS + 1):
            self._make_room_in_listings()
            before = len(self._winners)
            if not self._is_as_measured():
                self._measure(number)
            if len(self._winners) == before:
                return
        for name in [] if self._is_as_measured() else list(self._winners):
            self._leave_out(name, _UNSETTLED)

    def _with(self, *names: str) -> Setup:
        return self._original.with_descriptions({name: self._winners[name].run.description for name in names})

    def _leave_out(self, name: str, why: LeftOut) -> None:
        self._outcome.left_out[self._winners.pop(name).skill.folder] = why

    def _is_as_measured(self) -> bool:
        """Whether there is nothing new to measure: no winner, or a single one that has met all these neighbours."""
        return len(self._winners) <= 1 and all(map(self._has_met_all, self._winners.values()))

    def _has_met_all(self, winner: _Winner) -> bool:
        return self._original.by_name.keys() <= {winner.run.skill.name, *winner.run.neighbours}

    def _make_room_in_listings(self) -> None:
        """The winner that has grown most gives way, until each client shows as much of every skill as it did."""

        def growth(name: str) -> int:
            return len(self._winners[name].run.description) - len(self._original.by_name[name].description)

        for client in self._inputs.runner.clients:
            try:
                while isinstance(client, AgentCli) and self._winners and (cut := self._crowded_out(client)):
                    reason = f"With it, {client.info.label} has too little room to show the description of {cut}."
                    self._leave_out(max(self._winners, key=growth), LeftOut(reason=reason))
            except MeasureError as error:
                message = f"Could not check what {client.info.label} shows of the winners together. {error.message}"
                self._outcome.notices.append(Notice(code="listing_unchecked", message=message))

    def _crowded_out(self, client: AgentCli) -> str | None:
        """A skill of which less is shown than beside the originals."""

        def shown(setup: Setup, name: str) -> int:
            return len(describe(listing_of(self._inputs.runner, client, setup), setup.by_name[name]).shown)

        together = self._with(*self._winners)
        listing = listing_of(self._inputs.runner, client, together)
        for name in (skill.name for skill in together.skills if describe(listing, skill).status != "full"):
            if shown(together, name) < shown(self._with(name) if name in self._winners else self._original, name):
                return name
        return None

    def _measure(self, number: int) -> None:
        """Leave out a winner for each skill that loses queries. One that is left out is guarded in the next round."""
        together, entered = self._with(*self._winners), list(self._winners)
        for name, guard in list(self._guards(together)):
            if name in entered and name not in self._winners:
                continue
            if not (lost := guard.lost(self._table, f"together {number} {name}")):
                continue
            cells = self._table.cells([together], [question for question in lost if question.should_trigger])
            loads = (load.skill for cell in cells for session in self._table.sessions(cell) for load in session.loads)
            takers = Counter(skill for skill in loads if skill in entered and skill != name)
            if takers:
                culprit, reason = takers.most_common(1)[0][0], f"Beside the others, it takes queries from {name}."
            elif name in entered:
                culprit, reason = name, "Beside the others, it fails queries that it passed alone."
            else:
                culprit, reason = entered[-1], f"{name} loses queries beside the winners, and this one gains least."
            if culprit in self._winners:
                captions = tuple(caption(question.text, question.history) for question in lost)
                self._leave_out(culprit, LeftOut(reason=reason, queries=captions))

    def _guards(self, together: Setup) -> Iterator[tuple[str, Guard[Setup]]]:
        """A winner must pass all that it passes alone. Each other skill must keep its queries nearest to a winner.

        A winner that was found without some of these skills must also hold against its original beside them.
        """
        for name, winner in self._winners.items():
            if (alone := self._with(name)) != together:
                yield name, Guard(alone, together, [question_for(query, name) for query in self._queries_of(winner)])
            if not self._has_met_all(winner):
                # Its search has already weighed the queries that it fails whatever is beside it.
                results = (query for each in winner.run.results if each.after for query in each.after.queries)
                failed = {query.key for query in results if query.passed is False}
                kept = [question_for(query, name) for query in self._own_queries(winner) if query.key not in failed]
                yield name, Guard(self._original, together, kept)
        others = [skill for skill in self._original.skills if skill.name not in self._winners]
        claims = self._inputs.claims(others)
        theirs = list({key: query for claimed in claims.values() for key, query in claimed.items()}.values())
        nearest = (most_at_risk(theirs, name, [each.run.description]) for name, each in self._winners.items())
        at_risk = {query.key for queries in nearest for query in queries}
        for name, claimed in claims.items():
            if questions := [_wanting(name, query) for key, query in claimed.items() if key in at_risk]:
                yield name, Guard(self._original, together, questions)

    def _queries_of(self, winner: _Winner) -> list[Query]:
        """Its own queries that the search measured, and the drafts that its original failed."""
        file = winner.run.failures_file
        drafts = file and file.exists() and load_files(winner.skill, [file])
        return [*self._own_queries(winner), *(drafts.queries if drafts else ())]

    def _own_queries(self, winner: _Winner) -> list[Query]:
        measured = {query.key for each in winner.run.results for query in each.before.queries}
        own = [query for query in self._inputs.queries_of(winner.skill) if query.key in measured]
        if not own:
            raise MeasureError(
                f"The queries of {winner.skill.name} have changed since its search, so its winner cannot be checked.",
                "Run the same command again.",
            )
        return own


def _wanting(skill: str, claimed: Query) -> Question:
    return question_for(claimed.model_copy(update={"should_trigger": True}), skill)


def _groups(skills: Sequence[Skill], inputs: SharedInputs, *, by_folder: bool) -> list[list[Skill]]:
    real = cache(Path.resolve)
    named = {real(skill.folder) for skill in skills}
    groups: list[set[Path]] = []
    for skill in skills:
        linked = named & {real(each.folder) for each in inputs.setup_of(skill)[0].skills}
        linked |= {skill.folder.parent} if by_folder else set()
        joined = linked.union(*(group for group in groups if group & linked))
        groups = [*(group for group in groups if not group & linked), joined]
    return [[skill for skill in skills if real(skill.folder) in group] for group in groups]
