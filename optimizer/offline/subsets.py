"""Choose among changes to a text with Optuna, on the offline estimate."""

import math
from collections.abc import Callable, Mapping, Sequence

from optimizer.offline.estimate import THRESHOLD, Estimator

Subset = frozenset[int]

_POPULATION = 12
_GENERATIONS = 4
_SOFTNESS = THRESHOLD / 4


def search_subsets(
    size: int,
    compose: Callable[[Subset], str],
    costs: Callable[[Sequence[str]], Sequence[float]],
    *,
    seed: int,
) -> dict[str, float]:
    """Look for texts that have both a low cost and few characters, and return each text tried with its cost.

    `compose` makes the text for a subset of the `size` changes. The search first tries each change alone, and then adds
    them one by one, best first, since a few dozen random subsets would rarely come near those.
    """
    import optuna

    tried: dict[str, float] = {}

    def judge(subsets: Sequence[Subset]) -> list[tuple[float, int]]:
        texts = [compose(subset) for subset in subsets]
        if new := [text for text in dict.fromkeys(texts) if text not in tried]:
            tried.update(zip(new, costs(new), strict=True))
        return [(tried[text], len(text)) for text in texts]

    (cost, chars), *singles = judge([frozenset(), *(frozenset({change}) for change in range(size))])
    order = sorted(range(size), key=lambda change: (singles[change][0] - cost) / (abs(singles[change][1] - chars) + 1))
    piles = [frozenset(order[:count]) for count in range(size + 1)]
    values = judge(piles)
    if size < 2:
        return tried

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.NSGAIISampler(population_size=_POPULATION, seed=seed % 2**32)
    study = optuna.create_study(directions=["minimize", "minimize"], sampler=sampler)
    space: dict[str, optuna.distributions.BaseDistribution] = {
        str(change): optuna.distributions.CategoricalDistribution([False, True]) for change in range(size)
    }
    for place in sorted({round(step * size / (_POPULATION - 1)) for step in range(_POPULATION)}):
        study.enqueue_trial({str(change): change in piles[place] for change in range(size)})
        study.tell(study.ask(space), values[place])
    for _ in range(_GENERATIONS):
        # A generation is scored at once, because the estimate's cost is mostly in reading the queries.
        trials = [study.ask(space) for _ in range(_POPULATION)]
        subsets = [frozenset(int(name) for name, chosen in trial.params.items() if chosen) for trial in trials]
        for trial, value in zip(trials, judge(subsets), strict=True):
            study.tell(trial, value)
    return tried


def front_of(tried: Mapping[str, float]) -> dict[str, float]:
    """The texts that cost less than every shorter one, shortest first, each with its cost."""
    front, least = {}, math.inf
    for text in sorted(tried, key=lambda text: (len(text), tried[text])):
        if tried[text] < least:
            front[text] = least = tried[text]
    return front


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
