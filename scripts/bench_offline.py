"""Fit the offline estimate, and score it against authors' labels with whole repositories left out.

    python scripts/bench_offline.py CORPUS [--write]

CORPUS holds skill folders and index.json: a list of {repo, skill_dir, normalized?}, where `normalized` is the path of a
JSON list of {query, should_trigger}. --write stores the fitted weights in the package. Exits 1 where the balanced
accuracy is under the floor.
"""

import argparse
import json
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from optimizer.offline.estimate import THRESHOLD, WEIGHTS_FILE, Estimator, Weights, estimate, shipped_weights
from optimizer.offline.features import Features
from optimizer.offline.sentences import read_scope
from optimizer.queries.load import load_trigger_set
from optimizer.skills.discover import find_skills
from optimizer.skills.model import Skill

ROOT = Path(__file__).resolve().parent.parent
FLOOR = 0.74
LEADS = (0.25, 0.5, 1.0, 1.5, 2.0, 3.0)
BASELINE = "plain_cosine"

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Case:
    """One skill's queries. Each table has a row a query, and a column for each skill of the repository."""

    repository: str
    skill: Skill
    queries: list[str]
    labels: NDArray[np.bool_]
    tables: dict[str, Array]
    column: int

    def alone(self, names: Sequence[str]) -> Array:
        return np.column_stack([self.tables[name][:, self.column] for name in names])

    def own_odds(self, weights: Weights) -> Array:
        return weights.log_odds({name: table[:, self.column] for name, table in self.tables.items()})

    def loads_in_catalog(self, weights: Weights) -> NDArray[np.bool_]:
        return weights.loading(weights.log_odds(self.tables))[:, self.column]

    @property
    def shares(self) -> Array:
        """Each label gets half of the skill's weight, as in balanced accuracy."""
        return 0.5 / np.where(self.labels, self.labels.sum(), (~self.labels).sum())

    def accuracy(self, loaded: NDArray[np.bool_]) -> float:
        return float(self.shares @ (loaded == self.labels))


def read_corpus(corpus: Path) -> list[Case]:
    skills = {skill.folder: skill for skill in find_skills([corpus]).skills}
    by_repository = defaultdict(list)
    for entry in json.loads((corpus / "index.json").read_text(encoding="utf-8")):
        if skill := skills.get((corpus / entry["skill_dir"]).resolve()):
            by_repository[entry["repo"]].append((skill, entry.get("normalized")))
    plain = HashingVectorizer(analyzer="char_wb", ngram_range=(3, 5), alternate_sign=False)
    cases = []
    for repository, members in by_repository.items():
        features = Features([(skill.name, skill.description) for skill, _ in members])
        texts = plain.transform(
            " ".join([skill.name.replace("-", " "), *read_scope(skill.description).offered]) for skill, _ in members
        )
        for column, (skill, file) in enumerate(members):
            if file:
                rows = json.loads((corpus / file).read_text(encoding="utf-8"))
                queries, labels = [row["query"] for row in rows], np.array([row["should_trigger"] for row in rows])
                tables = features.of(queries) | {BASELINE: (texts @ plain.transform(queries).T).T.toarray()}
                cases.append(Case(repository, skill, queries, labels, tables, column))
    return cases


def folds(cases: Sequence[Case]) -> list[tuple[list[Case], list[Case]]]:
    """For each repository: the cases of the others, and its own."""
    return [
        ([case for case in cases if case.repository != name], [case for case in cases if case.repository == name])
        for name in sorted({case.repository for case in cases})
    ]


def fit(cases: Sequence[Case], names: Sequence[str]) -> Weights:
    table = np.vstack([case.alone(names) for case in cases])
    scale = table.std(axis=0)
    model = LogisticRegression(solver="newton-cholesky").fit(
        table / scale,
        np.concatenate([case.labels for case in cases]),
        sample_weight=np.concatenate([case.shares for case in cases]),
    )
    features = dict(zip(names, (model.coef_[0] / scale).round(3).tolist(), strict=True))
    return Weights(features=features, bias=round(model.intercept_[0], 3), lead=0)


def left_out_loss(cases: Sequence[Case], names: Sequence[str]) -> float:
    loss = 0.0
    for others, own in folds(cases):
        weights = fit(others, names)
        loss += sum(c.shares @ np.logaddexp(0, np.where(c.labels, -1, 1) * c.own_odds(weights)) for c in own)
    return loss


def choose(cases: Sequence[Case], candidates: Sequence[str]) -> Weights:
    """Drop features while that helps on left-out repositories, then fit the weights, the bias and the lead."""
    names = list(candidates)
    loss = left_out_loss(cases, names)
    while len(names) > 1:
        lower, fewer = min((left_out_loss(cases, rest), rest) for rest in ([n for n in names if n != x] for x in names))
        if lower >= loss:
            break
        loss, names = lower, fewer
    weights = fit(cases, names)
    return max(
        (weights.model_copy(update={"lead": lead}) for lead in LEADS),
        key=lambda each: sum(case.accuracy(case.loads_in_catalog(each)) for case in cases),
    )


def report(title: str, cases: Sequence[Case], candidates: Sequence[str]) -> float:
    """Print nested figures: every choice for a repository is made without it."""
    scored = [
        (case, weights) for others, own in folds(cases) for weights in [choose(others, candidates)] for case in own
    ]
    odds = [(case, case.own_odds(weights)) for case, weights in scored]
    by_repository = defaultdict(list)
    for case, each in odds:
        by_repository[case.repository].append(case.accuracy(each >= 0))
    groups = list(by_repository.values())
    draws = np.random.default_rng(0).integers(len(groups), size=(2000, len(groups)))
    low, high = np.quantile([np.concatenate([groups[at] for at in draw]).mean() for draw in draws], [0.025, 0.975])
    accuracy = float(np.concatenate(groups).mean())
    figures = {
        "recall": [(each >= 0)[case.labels].mean() for case, each in odds],
        "false activations": [(each >= 0)[~case.labels].mean() for case, each in odds],
        "AUC": [roc_auc_score(case.labels, each) for case, each in odds],
        "balanced accuracy among neighbours": [case.accuracy(case.loads_in_catalog(w)) for case, w in scored],
    }
    print(f"{title}\n  balanced accuracy: {accuracy:.3f} (95% over repositories: {low:.3f} to {high:.3f})")
    for name, values in figures.items():
        print(f"  {name}: {np.mean(values):.3f}")
    print(f"  by repository: {min(map(np.mean, groups)):.2f} to {max(map(np.mean, groups)):.2f}")
    return accuracy


def report_unrelated(cases: Sequence[Case]) -> None:
    rates = []
    for others, own in folds(cases):
        estimator = Estimator([(case.skill.name, case.skill.description) for case in own])
        rates += (estimator.scores([query for case in others for query in case.queries]) >= THRESHOLD).mean(0).tolist()
    print(f"Shipped weights on the queries of other repositories: {np.mean(rates):.1%} load")


def report_examples() -> None:
    print("Shipped weights on trigger_sets/ (model-labelled, and no part of the fit), balanced accuracy")
    for skill in find_skills([ROOT / "trigger_sets"]).skills:
        queries = load_trigger_set(skill).queries
        loaded = np.array(estimate(skill.name, skill.description, [query.text for query in queries])) >= THRESHOLD
        labels = np.array([query.should_trigger for query in queries])
        print(f"  {skill.name}: {(loaded[labels].mean() + (~loaded[~labels]).mean()) / 2:.2f}")


def report_speed(cases: Sequence[Case]) -> None:
    queries = [query for case in cases for query in case.queries[:2]]
    start = time.process_time()
    estimator = Estimator([(case.skill.name, case.skill.description) for case in (list(cases) * 2000)[:2000]])
    ready = time.process_time()
    for query in queries:
        estimator.loads(query)
    each = 1000 * (time.process_time() - ready) / len(queries)
    print(f"2,000 skills: {ready - start:.1f} s of CPU to prepare, then {each:.1f} ms a query")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()
    cases = read_corpus(arguments.corpus)
    candidates = [name for name in cases[0].tables if name not in (BASELINE, "quoted_phrase")]
    print(f"{len(cases)} skills, {sum(len(case.queries) for case in cases)} queries, {len(folds(cases))} repositories")
    weights = choose(cases, candidates)
    if arguments.write:
        (ROOT / "optimizer/offline" / WEIGHTS_FILE).write_text(weights.model_dump_json(indent=2) + "\n")
    print(f"Fitted on all: {weights}\nThe shipped weights {'match' if weights == shipped_weights() else 'DIFFER'}.")
    no_rule = [replace(c, tables=c.tables | {"quoted_phrase": 0 * c.tables["quoted_phrase"]}) for c in cases]
    report("Plain character cosine, means over skills", no_rule, [BASELINE])
    accuracy = report("The estimate, means over skills", cases, candidates)
    report_unrelated(cases)
    report_examples()
    report_speed(cases)
    return int(accuracy < FLOOR)


if __name__ == "__main__":
    sys.exit(main())
