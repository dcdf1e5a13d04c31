"""Choose among changes to a text with Optuna, on the offline estimate."""

import math
from collections.abc import Callable, Sequence

from optimizer.offline.estimate import THRESHOLD, Estimator

Subset = frozenset[int]
Judge = Callable[[Sequence[Subset]], list[tuple[float, int]]]
"""Gives the cost and the length of each subset's text."""

MOST_CHILDREN = 20
"""In one generation."""
GENERATIONS = 10
_MUTATIONS = 4
"""How many of a child's choices are drawn again, on average. Half of those come out as they were."""
_SOFTNESS = THRESHOLD / 4


def search_subsets(
    size: int,
    compose: Callable[[Subset], str],
    costs: Callable[[Sequence[str]], Sequence[float]],
    *,
    seed: int,
) -> dict[str, float]:
    """Look for texts that have both a low cost and few characters, and return each text tried with its cost.

    `compose` makes the text for a subset of the `size` changes. A greedy pass comes first, and Optuna breeds from it.
    """
    tried: dict[str, float] = {}

    def judge(subsets: Sequence[Subset]) -> list[tuple[float, int]]:
        texts = [compose(subset) for subset in subsets]
        if new := [text for text in dict.fromkeys(texts) if text not in tried]:
            tried.update(zip(new, costs(new), strict=True))
        return [(tried[text], len(text)) for text in texts]

    parents = greedy_pass(size, judge)
    if size > 1:
        breed(size, parents, judge, seed)
    return tried


def greedy_pass(size: int, judge: Judge) -> list[Subset]:
    """Try each change alone, and then add them one by one, by least cost for each character. Returns every step.

    It cannot see that two changes overlap, or that a word is missed only once both of its mentions are gone.
    """
    (cost, chars), *singles = judge([frozenset(), *(frozenset({change}) for change in range(size))])
    order = sorted(range(size), key=lambda change: (singles[change][0] - cost) / (abs(singles[change][1] - chars) + 1))
    steps = [frozenset(order[:count]) for count in range(size + 1)]
    judge(steps)
    return steps


def breed(size: int, parents: Sequence[Subset], judge: Judge, seed: int) -> None:
    """Have NSGA-II cross and mutate two or more `parents`, and then the best so far, and judge every child."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    population = min(len(parents), MOST_CHILDREN)
    sampler = optuna.samplers.NSGAIISampler(
        population_size=population, mutation_prob=min(_MUTATIONS / size, 1), seed=seed % 2**32
    )
    study = optuna.create_study(directions=["minimize", "minimize"], sampler=sampler)
    space: dict[str, optuna.distributions.BaseDistribution] = {
        str(change): optuna.distributions.CategoricalDistribution([False, True]) for change in range(size)
    }
    for parent in parents:
        study.enqueue_trial({str(change): change in parent for change in range(size)})
    trials = [study.ask(space) for _ in parents]
    # Only a trial with a generation can be a parent, and the sampler never sees one whose choices are all fixed.
    for trial in study.get_trials(deepcopy=False):
        sampler.get_trial_generation(study, trial)

    def tell(generation: Sequence[optuna.Trial]) -> None:
        # A generation is scored at once, because much of the estimate's cost is in reading the queries.
        subsets = [frozenset(int(name) for name, chosen in each.params.items() if chosen) for each in generation]
        for each, values in zip(generation, judge(subsets), strict=True):
            study.tell(each, values)

    tell(trials)
    for _ in range(GENERATIONS):
        tell([study.ask(space) for _ in range(population)])


def estimated_fits(name: str, texts: Sequence[str], queries: Sequence[tuple[str, bool]]) -> list[float]:
    """Each text's balanced accuracy on (query, should_trigger) pairs, by the estimate. All 0 with no queries.

    The threshold is softened, so that a search is rewarded for moving a query towards its side before it gets there.
    """
    if not queries:
        return [0.0] * len(texts)
    scores = Estimator([(name, text) for text in texts]).scores([query for query, _ in queries])
    labels = [label for _, label in queries]
    weights = [(1 if label else -1) / labels.count(label) / len(set(labels)) for label in labels]
    return [
        0.5
        + sum(w * math.tanh((score - THRESHOLD) / _SOFTNESS / 2) for w, score in zip(weights, column, strict=True)) / 2
        for column in scores.T.tolist()
    ]
