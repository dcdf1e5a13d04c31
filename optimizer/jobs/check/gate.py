"""The rules by which a skill is compared with its baseline. They are the same for queries and for output cases."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, ClassVar, Generic, TypeVar

from optimizer.base.documents import Notice
from optimizer.base.errors import MeasureError
from optimizer.clients.protocol import Client
from optimizer.jobs.check.baseline import BaselineInputs, BaselinePart
from optimizer.jobs.check.results import Coverage, Difference, DifferenceKind
from optimizer.jobs.settings import CheckSettings
from optimizer.skills.model import Skill
from optimizer.trials.compare import Comparison, Measured, compare
from optimizer.trials.measurements import Question
from optimizer.trials.runner import Runner
from optimizer.trials.setup import Setup
from optimizer.trials.triggers import Scores

RERUNS = ("rerun 1", "rerun 2")
"""What passed in the baseline and now fails is a regression only if it fails in each of these rounds too."""
_FEWEST_RERUN_TRIALS = 3

NOT_FINISHED = "The run was stopped before this skill was finished."

K = TypeVar("K", bound=Hashable)
"""The key of an item, which is a query or an output case."""

Votes = Mapping[Question, bool | None]
"""Whether each question of an item passes. A query is one question, and a case has one for each assertion."""


def runs_in(round: str, settings: CheckSettings) -> int:
    return max(settings.runs, _FEWEST_RERUN_TRIALS) if round else settings.runs


@dataclass(frozen=True)
class GateTarget:
    """One skill on one client, with the run that checks it."""

    skill: Skill
    client: Client
    setup: Setup
    runner: Runner
    settings: CheckSettings


class BaselineGate(ABC, Generic[K]):
    """Measures the items that a change can affect, and compares them with one part of the baseline.

    `items` are those that the skill has now, and `unchanged` those of them that the baseline has in the same form.
    `passed` gives, for each item of the baseline, the text of its questions that passed. A change to the `spared`
    inputs does not outdate every item.
    """

    part: ClassVar[str]
    """The field of a `ClientBaseline` that this gate fills."""
    noun: ClassVar[str]
    harmless_inputs: ClassVar[frozenset[str]] = frozenset()
    """The inputs whose change cannot alter a result."""

    def __init__(
        self,
        target: GateTarget,
        inputs: BaselineInputs,
        old: BaselinePart | None,
        items: Collection[K],
        unchanged: Collection[K],
        passed: Mapping[K, Collection[str]],
        spared: frozenset[str] = frozenset(),
    ) -> None:
        self.target = target
        self.old = old
        self.items = items
        self._unchanged = unchanged
        self._passed = passed
        self._spared = spared
        self._updating = target.settings.update_baseline
        self.differences: dict[DifferenceKind, list[Difference]] = defaultdict(list)
        self.scores: Scores | None = None
        self.notices: list[Notice] = []
        self.error: str | None = None
        self._outdated = False
        self._choose_pending(inputs)

    @classmethod
    def is_outdated(
        cls,
        old: BaselinePart | None,
        inputs: BaselineInputs,
        settings: CheckSettings,
        spared: frozenset[str] = frozenset(),
    ) -> bool:
        """Whether none of the baseline's results can be used."""
        if old is None or settings.fresh or old.is_older_than(settings.max_age):
            return True
        return bool(inputs.changes_since(old.inputs).keys() - cls.harmless_inputs - spared)

    def may_follow(self, *, client_is_used: bool) -> list[K]:
        """For the plan, the items that may yet be measured. A client that is used at all may show a new model."""
        may_all_run = client_is_used and self.old is not None and self.old.inputs.answering_model is not None
        return [key for key in self.items if key in self._unchanged] if may_all_run and not self._outdated else []

    def may_regress(self, key: K) -> bool:
        """Whether an item would be run again if it failed."""
        return bool(self._passed.get(key)) and not self._updating

    def run(self) -> None:
        """Fill `differences`, or `error` if the client gave too few outcomes to decide."""
        self.differences["removed"] = [self._difference(key) for key in self._passed if key not in self.items]
        try:
            self._note_answering_model()
            votes: Mapping[K, Votes] = {}
            while len(votes) < len(self.pending):  # It runs a second time if the first shows a new model.
                votes = self._measure(self.pending, "")
                self._note_answering_model()
            if votes:
                self._require_known()
                self._judge(votes)
        except MeasureError as error:
            self.error = str(error)

    @abstractmethod
    def baseline(self) -> BaselinePart:
        """The results to store, after a `run` that had no error."""

    @abstractmethod
    def coverage(self) -> Coverage:
        """How many of the items the `run` measured, and how many it did not."""

    @abstractmethod
    def _measure(self, keys: Sequence[K], round: str) -> Mapping[K, Votes]:
        """Measure these items in a round. The first round has no name."""

    @abstractmethod
    def _require_known(self) -> None:
        """Raise `MeasureError` if the first round left too many items with no known outcome."""

    @abstractmethod
    def _runs_disagree(self, key: K) -> bool:
        """Whether some runs of an item's first round passed and others failed."""

    @abstractmethod
    def _difference(self, key: K) -> Difference:
        """An item's result in the baseline, beside its result in all rounds of this run."""

    def _part_fields(self) -> dict[str, Any]:
        """The fields of a new `BaselinePart`. While any of the old results are kept, so are their time and model."""
        if self.old and not self._outdated and len(self.pending) < len(self.items):
            inputs = self.inputs.model_copy(update={"answering_model": self.old.inputs.answering_model})
            return {"measured": self.old.measured, "inputs": inputs}
        return {"measured": datetime.fromtimestamp(int(self.target.runner.oldest_trial), UTC), "inputs": self.inputs}

    def _choose_pending(self, inputs: BaselineInputs) -> None:
        self.inputs = inputs
        self.changes = inputs.changes_since(self.old.inputs) if self.old else {}
        self._outdated |= self.is_outdated(self.old, inputs, self.target.settings, self._spared)
        wanted = self.items if self.old or self._updating else ()
        self.pending = [key for key in wanted if self._outdated or key not in self._unchanged]
        """The items to measure. A skill with no baseline has none until `--update-baseline`."""

    def _note_answering_model(self) -> None:
        if model := self.target.runner.answering_model(self.target.client):
            self._choose_pending(self.inputs.model_copy(update={"answering_model": model}))

    def _judge(self, votes: Mapping[K, Votes]) -> None:
        """Put each item under its heading. An item with no outcome is an error if it could hide a regression."""
        first = self._compare(votes)
        unknown = {question for each in votes.values() for question, passed in each.items() if passed is None}
        broken, fixed = set(first.broken), set(first.fixed)
        regressed = set() if self._updating else broken
        for round in RERUNS:
            if suspects := [key for key, each in votes.items() if not regressed.isdisjoint(each)]:
                again = self._compare(self._measure(suspects, round))
                unknown |= regressed.intersection(again.unknown)
                regressed = regressed.intersection(again.broken)

        for key, questions in votes.items():
            headings: list[tuple[DifferenceKind, bool]] = [
                ("regressions", not regressed.isdisjoint(questions)),
                ("unknown", not unknown.isdisjoint(questions)),
                ("added", self.old is not None and key not in self._passed),
                ("accepted" if self._updating else "flaky", not broken.isdisjoint(questions)),
                ("flaky", self._runs_disagree(key)),
                ("fixed", not fixed.isdisjoint(questions)),
            ]
            if heading := next((heading for heading, holds in headings if holds), None):
                self.differences[heading].append(self._difference(key))

        # A baseline that left an item out would neither guard it nor make the next check free.
        needed = [key for key in votes if self._updating or self._passed.get(key)]
        undecided = [key for key in needed if not unknown.isdisjoint(votes[key])]
        if undecided and not regressed:
            raise self._no_outcome(undecided)

    def _compare(self, votes: Mapping[K, Votes]) -> Comparison:
        client = self.target.client.info.label
        known = [(key, question) for key in votes if key in self._passed for question in votes[key]]
        before = {(question, client): Measured.of([question.text in self._passed[key]]) for key, question in known}
        return compare(before, {(question, client): Measured.of([votes[key][question]]) for key, question in known})

    def _no_outcome(self, keys: Sequence[K]) -> MeasureError:
        cause = "".join(self._difference(keys[0]).evidence[-1:])
        message = f"No outcome is known for {len(keys)} of the {self.noun}"
        if self._updating:
            return MeasureError(
                f"{message} ({cause}), so the baseline was not written.",
                f"Fix the cause or remove those {self.noun}, and run the same command again.",
            )
        return MeasureError(f"{message} that passed ({cause}).", "Run the same command again.")
