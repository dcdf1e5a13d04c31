"""Simulate the search against the usual loop. Every figure is simulated; docs/optimizing.md gives the method.

usage: python scripts/bench_search.py [--runs 2000] [--first-seed 0] [--case NAME ...]

It exits 1 where the lean schedule misses a required figure in the case `standard`.
"""

import argparse
import random
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean, stdev

import numpy as np
from numpy.typing import NDArray

from optimizer.clients.events import Load
from optimizer.queries.model import Query
from optimizer.search.loop import SCHEDULES, Search
from optimizer.trials.measurements import Ask, Measurements, Question
from optimizer.trials.session import Session
from optimizer.trials.settings import Schedule
from optimizer.trials.triggers import question_for

TEXTS = 5  # The original is text 0.
UNSEEN = 2000
RUNS = 3

Array = NDArray[np.float64]


_SKILL = "skill"
_SESSIONS = {True: Session(loads=(Load(_SKILL, "reported"),), watched=True), False: Session(watched=True)}


def question(text: str, group: str, should_trigger: bool) -> Question:
    return question_for(Query(text=text, group=group, should_trigger=should_trigger), _SKILL)


def session(asked: Question, right: bool) -> Session:
    """A simulated trial that goes right or wrong."""
    return _SESSIONS[asked.should_trigger == right]


@dataclass(frozen=True)
class World:
    train: Sequence[Question]
    held_out: Sequence[Question]
    chances: Sequence[Mapping[Question, float]]
    """For each text and query, the chance that a trial is right."""
    truth: Sequence[float]
    """Each text's expected balanced accuracy over votes, on unseen queries."""
    lengths: Sequence[int]


def standard_world(rng: np.random.Generator, spread: float, size: int) -> World:
    """Logit = q + c + i, with q ~ N(1.5, 3), c ~ N(0, spread) and i ~ N(0, 1.5). Each query is its own group."""
    total = size + UNSEEN
    quality = np.append(0, rng.normal(0, spread, TEXTS - 1))[:, None]
    logits = rng.normal(1.5, 3, total) + quality + rng.normal(0, 1.5, (TEXTS, total))
    return _world(rng, logits, size, paraphrases=1)


def overfit_world(rng: np.random.Generator, spread: float, size: int) -> World:
    """A steadier client, paraphrases, and a writer that flatters itself on train.

    Queries come in pairs that share their effects. Misses are commoner than false activations, and a candidate moves
    only the queries that should trigger, by 2c. It also gains 2 on each train query that the original tends to fail.
    Logits are then doubled, so fewer queries are flaky.
    """
    total = size + UNSEEN
    should = np.arange(total) // 2 % 2 == 0
    quality = np.append(0, rng.normal(0, spread, TEXTS - 1))[:, None]
    shared = rng.normal(0, 2.5, total // 2) + rng.normal(0, 1, (TEXTS, total // 2))
    logits = np.repeat(shared, 2, axis=1) + np.where(should, 2 * quality, 2.5) + rng.normal(0, 0.5, (TEXTS, total))
    train = _train_size(size)
    logits[1:, :train] += 2 * (logits[0, :train] < 0)
    return _world(rng, 2 * logits, size, paraphrases=2)


def _train_size(size: int) -> int:
    return size * 6 // 10


def _world(rng: np.random.Generator, logits: Array, size: int, paraphrases: int) -> World:
    chances = 1 / (1 + np.exp(-logits))
    unseen = chances[:, size:]
    questions = [question(str(n), str(n // paraphrases), n // paraphrases % 2 == 0) for n in range(size)]
    return World(
        train=questions[: _train_size(size)],
        held_out=questions[_train_size(size) :],
        chances=[dict(zip(questions, row, strict=True)) for row in chances[:, :size].tolist()],
        truth=(unseen**2 * (3 - 2 * unseen)).mean(axis=1).tolist(),
        lengths=rng.permutation(TEXTS).tolist(),
    )


@dataclass(frozen=True)
class Run:
    trials: int
    gain: float
    """The true one: 0 where the original is kept."""
    claimed: float = 0
    changed: bool = False
    confirmed: bool = False
    covered: bool | None = None
    """Whether the interval holds the true gain, where one is given."""


def usual_loop(world: World, rng: random.Random) -> Run:
    """Three runs of everything, a stop when train is perfect, the best held-out score wins, and no re-run."""
    scores = []
    for chances in world.chances:
        passed = {case: 2 * sum(rng.random() < chance for _ in range(RUNS)) > RUNS for case, chance in chances.items()}
        scores.append(fmean(passed[case] for case in world.held_out))
        if all(passed[case] for case in world.train):
            break
    best = scores.index(max(scores))
    trials = len(scores) * len(world.chances[0]) * RUNS
    return Run(trials, world.truth[best] - world.truth[0], scores[best] - scores[0], changed=best > 0)


def product(world: World, rng: random.Random, schedule: Schedule, *, together: bool = False) -> Run:
    """The product's search. Candidates come one by one, as from a writer, or `together`, as from --candidates."""
    trials = 1  # The control.

    def measure(asks: Sequence[Ask[int]], phase: str) -> list[Session]:
        nonlocal trials
        trials += len(asks)
        return [session(ask.question, rng.random() < world.chances[ask.variant][ask.question]) for ask in asks]

    table = Measurements(measure, ["simulated"], RUNS, threshold=0.5)
    search = Search(table, 0, world.train, world.held_out, SCHEDULES[schedule], world.lengths.__getitem__)
    search.start()
    if together:
        search.enter(range(1, TEXTS))
    for text in range(1, TEXTS):
        if not search.train_is_solved:
            search.enter([text])
    outcome = search.conclude()
    if outcome.gain is None:
        return Run(trials, 0)
    gain = world.truth[outcome.winner] - world.truth[0]
    covered = outcome.gain.low <= gain <= outcome.gain.high
    return Run(trials, gain, outcome.gain.value, True, outcome.verdict == "confirmed", covered)


Method = Callable[[World, random.Random], Run]
MakeWorld = Callable[[np.random.Generator, float], World]

METHODS: Mapping[str, Method] = {
    "usual loop": usual_loop,
    "lean": partial(product, schedule="lean"),
    "lean, --candidates": partial(product, schedule="lean", together=True),
    "full": partial(product, schedule="full"),
}
CASES: Mapping[str, tuple[MakeWorld, Sequence[str]]] = {
    "standard": (partial(standard_world, size=20), list(METHODS)),
    "10-queries": (partial(standard_world, size=10), ["usual loop", "lean"]),
    "60-queries": (partial(standard_world, size=60), ["usual loop", "lean"]),
    "overfit": (partial(overfit_world, size=20), ["usual loop", "lean"]),
}


@dataclass(frozen=True)
class Figures:
    trials: float
    gain: float
    gain_error: float
    overclaim: float
    covered: float | None
    false_changes: float
    false_confirmed: float

    @classmethod
    def of(cls, equal: Sequence[Run], unequal: Sequence[Run]) -> "Figures":
        """From the runs at spread 0, and those at spread 1."""
        covered = [run.covered for run in unequal if run.covered is not None]
        return cls(
            trials=fmean(run.trials for run in (*equal, *unequal)),
            gain=fmean(run.gain for run in unequal),
            gain_error=stdev(run.gain for run in unequal) / len(unequal) ** 0.5,
            overclaim=fmean(run.claimed - run.gain for run in unequal),
            covered=fmean(covered) if covered else None,
            false_changes=fmean(run.changed for run in equal),
            false_confirmed=fmean(run.confirmed for run in equal),
        )


def simulate(make: MakeWorld, methods: Sequence[str], seeds: range) -> dict[str, Figures]:
    """Every method meets the same worlds."""
    runs: dict[str, tuple[list[Run], list[Run]]] = {name: ([], []) for name in methods}
    for spread in (0, 1):
        for seed in seeds:
            world = make(np.random.default_rng([seed, spread]), spread)
            for name in methods:
                runs[name][spread].append(METHODS[name](world, random.Random(f"{seed}/{spread}")))
    return {name: Figures.of(*both) for name, both in runs.items()}


def misses(lean: Figures, loop: Figures) -> list[str]:
    required = {
        "at most 40% of the loop's trials": lean.trials <= 0.4 * loop.trials,
        "at least 75% of the loop's gain": lean.gain >= 0.75 * loop.gain,
        "a change in at most 25% of runs at spread 0": lean.false_changes <= 0.25,
        "confirmed in at most 5% of runs at spread 0": lean.false_confirmed <= 0.05,
        "a claim at most 0.03 over the true gain": lean.overclaim <= 0.03,
    }
    return [name for name, met in required.items() if not met]


def _row(case: str, method: str, figures: Figures, loop: Figures) -> str:
    ours = figures is not loop
    cells = [
        case,
        method,
        f"{figures.trials:.0f}" + f" ({figures.trials / loop.trials:.0%})" * ours,
        f"{figures.gain:.3f} ± {figures.gain_error:.3f}" + f" ({figures.gain / loop.gain:.0%})" * ours,
        f"{figures.false_changes:.1%}",
        f"{figures.false_confirmed:.1%}" if ours else "",
        f"{figures.overclaim:+.3f}",
        "" if figures.covered is None else f"{figures.covered:.0%}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description="Simulate the search against the usual loop.")
    parser.add_argument("--runs", type=int, default=2000, help="seeded runs for each case and spread")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--case", action="append", choices=list(CASES))
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + max(options.runs, 2))
    print(f"Simulated: seeds {seeds[0]} to {seeds[-1]}, at each spread.\n")
    print(
        "| Case | Method | Trials | True gain | Change, spread 0 | `confirmed`, spread 0 | Claimed − true | Covered |"
    )
    print("|---" * 8 + "|")
    missed = []
    for case in options.case or CASES:
        figures = simulate(*CASES[case], seeds)
        for method, each in figures.items():
            print(_row(case, method, each, figures["usual loop"]), flush=True)
        if case == "standard":
            missed = misses(figures["lean"], figures["usual loop"])
    print(f"\n{time.process_time():.0f} s of CPU.")
    if missed:
        raise SystemExit(f"Missed: {'; '.join(missed)}.")


if __name__ == "__main__":
    main()
