"""Simulate the search against the usual loop. Every figure is simulated; docs/optimizing.md gives the method.

usage: python scripts/bench_search.py [--runs 2000] [--first-seed 0] [--world NAME ...] [--method NAME ...]

It exits 1 where the lean schedule misses a figure that is required of it.
"""

import argparse
import random
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean, stdev

from search_worlds import TEXTS, WORLDS, World, session

from optimizer.queries.model import Side
from optimizer.search.loop import SCHEDULES, Search
from optimizer.search.pool import USUAL_DRAFTS, DraftPool
from optimizer.search.scores import Rules
from optimizer.trials.measurements import Ask, Measurements, Question
from optimizer.trials.session import Session
from optimizer.trials.settings import Schedule

RUNS = 3
WINDOW = 3
"""The requests of a session that loads nothing. One that loads the skill is stopped after its first."""
ORDER = 2
"""The candidate that is worded as an order, and so gets the most guards."""
HARM = -0.02


@dataclass(frozen=True)
class Run:
    trials: int
    requests: int
    gain: float = 0
    """The true one: 0 where the original is kept."""
    claimed: float = 0
    changed: bool = False
    confirmed: bool = False
    covered: bool | None = None
    """Whether the interval holds the true gain, where one is given."""


def usual_loop(world: World, rng: random.Random) -> Run:
    """Three runs of everything, each of one request. It stops when train is perfect, and takes the best on held-out."""
    scores, failed = [], 0
    for text in range(TEXTS):
        world.write(text, failed)
        passed = {
            each: 2 * sum(rng.random() < world.chance(text, each) for _ in range(RUNS)) > RUNS
            for each in (*world.train, *world.held_out)
        }
        scores.append(fmean(passed[each] for each in world.held_out))
        if not (failed := sum(not passed[each] for each in world.train)):
            break
    best, trials = scores.index(max(scores)), len(scores) * len(passed) * RUNS
    return Run(trials, trials, world.gain(best), scores[best] - scores[0], changed=best > 0)


@dataclass(frozen=True)
class _Drafts:
    """Drafts are like the user's queries, and no likelier to fail. Nobody reviews them."""

    world: World

    def draft(self, should: int, should_not: int, failures: Sequence[Question]) -> Mapping[Question, Side]:
        labels = [True] * should + [False] * should_not
        return {
            self.world.query(label, drafted=True): "held_out" if place % 5 in (1, 3) else "train"
            for place, label in enumerate(labels)
        }

    def resembles(self, question: Question, failures: Sequence[Question]) -> bool:
        return False

    def rejected(self, failures: Sequence[Question]) -> Collection[Question]:
        return ()


def product(world: World, rng: random.Random, schedule: Schedule, *, drafts: int = 0, by_user: bool = False) -> Run:
    """The product's search. Candidates come from a writer, or all together as from --candidates."""
    trials = requests = 1  # The control.

    def measure(asks: Sequence[Ask[int]], phase: str) -> list[Session]:
        nonlocal trials, requests
        sessions = [session(ask.question, rng.random() < world.chance(ask.variant, ask.question)) for ask in asks]
        trials += len(sessions)
        requests += sum(1 if each.loads else WINDOW for each in sessions)
        return sessions

    table = Measurements(measure, ["simulated"], RUNS, threshold=0.5)
    rules = Rules(world.lengths.__getitem__, by_user=lambda text: by_user, is_an_order=lambda text: text == ORDER)
    pool = DraftPool(_Drafts(world), drafts)
    search = Search(table, 0, world.train, world.held_out, SCHEDULES[schedule], rules, pool)
    search.start()
    search.find_failures()
    at_once = TEXTS if by_user else search.schedule.texts_at_once
    for first in range(1, TEXTS, at_once):
        if by_user or not search.train_is_solved:
            texts = range(first, min(first + at_once, TEXTS))
            for text in texts:
                world.write(text, len(search.train.failures))
            search.enter(texts)
    outcome = search.conclude()
    if outcome.gain is None:
        return Run(trials, requests)
    gain = world.gain(outcome.winner)
    covered = outcome.gain.low <= gain <= outcome.gain.high
    return Run(trials, requests, gain, outcome.gain.value, True, outcome.verdict == "confirmed", covered)


LOOP, LEAN = "usual loop", "lean"
METHODS: Mapping[str, Callable[[World, random.Random], Run]] = {
    LOOP: usual_loop,
    LEAN: partial(product, schedule="lean", drafts=USUAL_DRAFTS),
    "lean, --drafts 0": partial(product, schedule="lean"),
    "lean, --candidates": partial(product, schedule="lean", by_user=True),
    "full": partial(product, schedule="full"),
}


@dataclass(frozen=True)
class Figures:
    trials: float
    requests: float
    gain: float
    gain_error: float
    harmed: float
    confirmed: float
    overclaim: float
    covered: float | None
    false_changes: float
    false_confirmed: float

    @classmethod
    def of(cls, runs: Sequence[Run], null: Sequence[Run]) -> "Figures":
        """From the ordinary runs, and those in which no candidate is better than the original."""
        covered = [run.covered for run in runs if run.covered is not None]
        return cls(
            trials=fmean(run.trials for run in runs),
            requests=fmean(run.requests for run in runs),
            gain=fmean(run.gain for run in runs),
            gain_error=stdev(run.gain for run in runs) / len(runs) ** 0.5,
            harmed=fmean(run.gain < HARM for run in runs),
            confirmed=fmean(run.confirmed for run in runs),
            overclaim=fmean(run.claimed - run.gain for run in runs),
            covered=fmean(covered) if covered else None,
            false_changes=fmean(run.changed for run in null),
            false_confirmed=fmean(run.confirmed for run in null),
        )


def simulate(world: str, method: str, seeds: range) -> Figures:
    """For one seed, every method meets the same skill, the same candidates and the same queries of the user's."""
    runs, null = (
        [
            METHODS[method](WORLDS[world](random.Random(f"world {seed} {null}"), null), random.Random(f"{seed} {null}"))
            for seed in seeds
        ]
        for null in (False, True)
    )
    return Figures.of(runs, null)


def misses(world: str, lean: Figures, loop: Figures) -> list[str]:
    """The figures that are required of `lean` in this world, and that it does not reach."""
    most = {
        "fitted": {"trials": 0.45, "requests": 0.85, "harmed": 0.015, "false_changes": 0.18, "overclaim": 0.02},
        "standard": {"trials": 0.4, "false_changes": 0.25, "overclaim": 0.03},
    }
    least_gain = {"fitted": 1.25, "standard": 0.7}
    found = vars(lean) | {"trials": lean.trials / loop.trials, "requests": lean.requests / loop.requests}
    limits = most[world] | {"false_confirmed": 0.05}
    missed = [f"{name} of at most {limit}" for name, limit in limits.items() if found[name] > limit]
    if lean.gain < least_gain[world] * loop.gain:
        missed.append(f"{least_gain[world]:.0%} of the loop's gain")
    return [f"{each} in the {world} world" for each in missed]


_HEADINGS = (
    "World",
    "Method",
    "Trials",
    "Requests",
    "True gain",
    "Worse off",
    "`confirmed`",
    "Claimed − true",
    "Covered",
    "None better: changed",
    "None better: `confirmed`",
)


def _row(world: str, method: str, figures: Figures, loop: Figures) -> str:
    def against_the_loop(name: str, text: str) -> str:
        return text if method == LOOP else f"{text} ({vars(figures)[name] / vars(loop)[name]:.0%})"

    cells = [
        world,
        method,
        against_the_loop("trials", f"{figures.trials:.0f}"),
        against_the_loop("requests", f"{figures.requests:.0f}"),
        against_the_loop("gain", f"{figures.gain:.3f} ± {figures.gain_error:.3f}"),
        f"{figures.harmed:.1%}",
        "" if method == LOOP else f"{figures.confirmed:.0%}",
        f"{figures.overclaim:+.3f}",
        "" if figures.covered is None else f"{figures.covered:.0%}",
        f"{figures.false_changes:.1%}",
        "" if method == LOOP else f"{figures.false_confirmed:.1%}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description="Simulate the search against the usual loop.")
    parser.add_argument("--runs", type=int, default=2000, help="seeded runs, and as many where no candidate is better")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--world", action="append", choices=list(WORLDS))
    parser.add_argument("--method", action="append", choices=list(METHODS), help="lean, unless you name others")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + max(options.runs, 2))
    print(f"Simulated: seeds {seeds[0]} to {seeds[-1]}.\n\n| {' | '.join(_HEADINGS)} |\n{'|---' * len(_HEADINGS)}|")
    missed = []
    for world in options.world or WORLDS:
        loop = simulate(world, LOOP, seeds)
        print(_row(world, LOOP, loop, loop))
        for method in options.method or [LEAN]:
            figures = simulate(world, method, seeds)
            print(_row(world, method, figures, loop), flush=True)
            missed += misses(world, figures, loop) if method == LEAN else []
    print(f"\n{time.process_time():.0f} s of CPU.")
    if missed:
        raise SystemExit(f"Missed: {'; '.join(missed)}.")


if __name__ == "__main__":
    main()
