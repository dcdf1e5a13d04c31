"""`--compare`: a blind judgement of each pair of runs, and then why the winner won."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal

from optimizer.base.errors import MeasureError
from optimizer.clients.protocol import Client
from optimizer.jobs.quality.exhibits import OUTPUT_CHARS, show_inputs, show_output
from optimizer.jobs.quality.results import Arm, Comparison, Judgement
from optimizer.jobs.quality.running import Run
from optimizer.jobs.quality.work import Work
from optimizer.skills.model import Skill
from optimizer.trials.runner import Runner
from optimizer.writer.grading import RunAccount, explain_win, judge

USUAL_DIMENSIONS = ("correctness", "completeness", "how usable it is as it stands")

Winner = Arm | Literal["tie"] | None


class Comparer:
    def __init__(self, runner: Runner, writer: Client, dimensions: Sequence[str], skills: Mapping[Arm, Skill]) -> None:
        """`with_skill` is compared with `old_skill` where `skills` has one, and else with `without_skill`."""
        self._runner = runner
        self._writer = writer
        self._stated = tuple(dimensions)
        self._skills = skills
        self._against: Arm = "old_skill" if "old_skill" in skills else "without_skill"

    def compare(self, runs: Sequence[Run]) -> dict[str, Comparison]:
        """By case name."""
        rivals = {(run.case.name, run.number): run for run in runs if run.arm == self._against}
        pairs = [(run, rivals[run.case.name, run.number]) for run in runs if run.arm == "with_skill"]
        # The same two outputs get one judgement, which a resumed run then finds in the journal.
        distinct = {_identity(pair): pair for pair in pairs}
        judged = dict(zip(distinct, self._runner.map(self._judge, list(distinct.values()), "Comparing"), strict=True))
        by_case: dict[str, list[tuple[tuple[Run, Run], Judgement]]] = {}
        for pair in pairs:
            judgement = judged[_identity(pair)].model_copy(update={"number": pair[0].number})
            by_case.setdefault(pair[0].case.name, []).append((pair, judgement))
        return dict(zip(by_case, self._runner.map(self._conclude, list(by_case.values()), "Explaining"), strict=True))

    def _dimensions(self, run: Run) -> tuple[str, ...]:
        return self._stated or run.case.dimensions or USUAL_DIMENSIONS

    def _judge(self, pair: tuple[Run, Run]) -> Judgement:
        run, rival = pair
        if run.work is None or rival.work is None:
            return Judgement(number=run.number, winner=None, reasons=("A run of this pair failed.",))
        if run.work.key == rival.work.key:
            return Judgement(number=run.number, winner="tie", reasons=("The outputs are the same.",))
        try:
            votes = [self._vote(run, run.work, rival, rival.work), self._vote(rival, rival.work, run, run.work)]
        except MeasureError as error:
            return Judgement(number=run.number, winner=None, reasons=(str(error),))
        (first, _), (second, _) = votes
        return Judgement(
            number=run.number, winner=first if first == second else "tie", reasons=tuple(why for _, why in votes)
        )

    def _vote(self, a: Run, work_a: Work, b: Run, work_b: Work) -> tuple[Winner, str]:
        choice, reason = judge(
            self._writer,
            self._runner,
            task=a.prompt,
            inputs=show_inputs(work_a),
            dimensions=self._dimensions(a),
            output_a=show_output(work_a, OUTPUT_CHARS // 2),
            output_b=show_output(work_b, OUTPUT_CHARS // 2),
        )
        winners: Mapping[str, Winner] = {"A": a.arm, "B": b.arm, "tie": "tie"}
        return winners[choice], f"With {a.arm} as A: {reason}"

    def _conclude(self, judged: Sequence[tuple[tuple[Run, Run], Judgement]]) -> Comparison:
        votes = Counter(judgement.winner for _, judgement in judged if judgement.winner)
        lead = votes["with_skill"] - votes[self._against]
        winner: Winner = "with_skill" if lead > 0 else self._against if lead < 0 else "tie" if votes else None
        return Comparison(
            against=self._against,
            dimensions=self._dimensions(judged[0][0][0]),
            judgements=tuple(judgement for _, judgement in judged),
            winner=winner,
            explanation=self._explain(*next(each for each in judged if each[1].winner == winner)) if lead else "",
        )

    def _explain(self, pair: tuple[Run, Run], judgement: Judgement) -> str:
        winner, loser = (
            RunAccount(self._skills[run.arm].body if run.arm in self._skills else None, run.transcript)
            for run in sorted(pair, key=lambda run: run.arm != judgement.winner)
        )
        try:
            reasons = f"{judgement.winner} won.\n" + "\n".join(judgement.reasons)
            return explain_win(
                self._writer, self._runner, task=pair[0].prompt, reasons=reasons, winner=winner, loser=loser
            )
        except MeasureError as error:
            return f"Not explained: {error.message}"


def _identity(pair: tuple[Run, Run]) -> tuple[str | None, ...]:
    return (pair[0].case.name, *(run.work.key if run.work else None for run in pair))
