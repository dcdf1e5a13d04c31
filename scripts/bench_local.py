"""Score the local model's estimate, and time it. These are a local model's figures, and not an agent's behaviour.

    python scripts/bench_local.py corpus CORPUS   against authors' labels, with whole repositories left out
    python scripts/bench_local.py examples        against the labels of trigger_sets/
    python scripts/bench_local.py hosted RUNS     against what hosted models did
    python scripts/bench_local.py speed           time and memory of 20 queries

CORPUS is as for bench_offline.py. RUNS holds JSON files of {skill, descriptions: [{text, results: [{query,
should_trigger, triggers, runs}]}]}. Judgements are kept in --workspace, so a run that is stopped goes on.
"""

import argparse
import json
import random
import resource
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from bench_offline import ROOT, Array, Case, choose, folds, read_corpus
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from optimizer.cli.monitor import TerminalMonitor
from optimizer.clients.local import DEFAULT_MODEL, judge
from optimizer.clients.local.files import ModelFiles, weights_size
from optimizer.clients.local.judge import Calibration, Pair
from optimizer.clients.local.model import ChatModel, choose_device
from optimizer.offline.estimate import THRESHOLD, estimate, shipped_weights
from optimizer.queries.load import load_trigger_set
from optimizer.skills.discover import find_skills
from optimizer.skills.read import load_skill
from optimizer.trials.local_work import RIVALS

MOST_OF_A_KIND = 4
"""The most hits, and the most misses, that `hosted` takes from one file."""


class Scorer:
    """The model's preference for Yes, before any calibration, by way of a file."""

    def __init__(self, model: ChatModel, file: Path) -> None:
        self.model, self._file = model, file
        file.parent.mkdir(parents=True, exist_ok=True)
        self._known = dict(map(json.loads, file.read_text().splitlines())) if file.exists() else {}

    def __call__(self, name: str, description: str, queries: Sequence[str]) -> Array:
        pairs = [Pair(name, description, query) for query in queries]
        for batch in judge.preferences(self.model, [pair for pair in pairs if self._key(pair) not in self._known]):
            new = {self._key(pair): value for pair, value in batch.items()}
            self._known |= new
            with self._file.open("a") as stream:
                stream.writelines(json.dumps(item) + "\n" for item in new.items())
        return np.array([self._known[self._key(pair)] for pair in pairs])

    def _key(self, pair: Pair) -> str:
        return self.model.tokenizer.decode(judge.encode(self.model, pair))


def fit(scored: Sequence[tuple[Case, Array]]) -> Calibration:
    values = np.concatenate([each for _, each in scored])[:, None]
    labels, shares = (np.concatenate([getattr(case, name) for case, _ in scored]) for name in ("labels", "shares"))
    fitted = LogisticRegression(C=100).fit(values, labels, sample_weight=shares)
    scale = fitted.coef_[0, 0]
    return Calibration(round(float(-fitted.intercept_[0] / scale), 2), round(float(scale), 2))


def report(title: str, odds: Sequence[tuple[Case, Array]]) -> None:
    groups = [
        [case.accuracy(each >= 0) for case, each in odds if case.repository == name]
        for name in sorted({case.repository for case, _ in odds})
    ]
    draws = np.random.default_rng(0).integers(len(groups), size=(2000, len(groups)))
    low, high = np.quantile([np.concatenate([groups[at] for at in draw]).mean() for draw in draws], [0.025, 0.975])
    print(f"{title}\n  balanced accuracy: {np.concatenate(groups).mean():.3f} (95%: {low:.3f} to {high:.3f})")
    print(f"  in the worst repository: {min(map(np.mean, groups)):.3f}")
    print(f"  recall: {np.mean([(each >= 0)[case.labels].mean() for case, each in odds]):.3f}")
    print(f"  false activations: {np.mean([(each >= 0)[~case.labels].mean() for case, each in odds]):.3f}")
    print(f"  AUC: {np.mean([roc_auc_score(case.labels, each) for case, each in odds]):.3f}")


def corpus(score: Scorer, folder: Path, *, half: bool) -> None:
    cases = sorted(read_corpus(folder), key=lambda case: case.skill.folder.as_posix())
    chosen = random.Random(0).sample(cases, (len(cases) + 1) // 2) if half else cases
    repositories = {case.repository for case in chosen}
    print(
        f"{len(chosen)} skills, {sum(len(case.queries) for case in chosen)} queries, {len(repositories)} repositories"
    )
    scored = [(case, score(case.skill.name, case.skill.description, case.queries)) for case in chosen]
    without = {name: fit([each for each in scored if each[0].repository != name]) for name in repositories}
    report("The local model", [(case, without[case.repository].log_odds(each)) for case, each in scored])
    print(f"Fitted on all of these: {fit(scored)}")
    report(f"With the shipped {judge.FITTED}", [(case, judge.FITTED.log_odds(each)) for case, each in scored])
    by_samples, right = judge.calibrate(score.model)
    report(f"With {by_samples}, from {right} right samples", [(c, by_samples.log_odds(each)) for c, each in scored])

    features = [name for name in cases[0].tables if name not in ("plain_cosine", "quoted_phrase")]
    offline = {own[0].repository: choose(others, features) for others, own in folds(cases)}
    report("The offline estimate", [(case, case.own_odds(offline[case.repository])) for case in chosen])
    tables = [(case, shipped_weights().log_odds(case.tables)[case.labels]) for case in cases]
    kept = [((odds > odds[:, [case.column]]).sum(axis=1) < RIVALS).mean() for case, odds in tables]
    print(
        f"Among its repository's skills, a query's own is one of the {RIVALS} nearest by wording: {np.mean(kept):.1%}"
    )


def examples(score: Scorer, calibration: Calibration) -> None:
    rows = []
    for skill in find_skills([ROOT / "trigger_sets"]).skills:
        queries = load_trigger_set(skill).queries
        texts, labels = [query.text for query in queries], [query.should_trigger for query in queries]
        odds = calibration.log_odds(score(skill.name, skill.description, texts))
        offline = np.array(estimate(skill.name, skill.description, texts)) >= THRESHOLD
        accuracies = [balanced_accuracy_score(labels, each) for each in (odds >= 0, offline)]
        rows.append((skill.name, *accuracies, roc_auc_score(labels, odds)))
    for name, local, offline, auc in [*rows, ("mean", *np.mean([row[1:] for row in rows], axis=0))]:
        print(f"{name}: balanced accuracy {local:.2f} (offline {offline:.2f}), AUC {auc:.2f}")


def hosted(score: Scorer, folder: Path) -> None:
    """Only should-trigger queries count. Each file gives its first description that had both hits and misses.

    Of those it takes a seeded sample, so that no skill weighs much more than another.
    """
    rows = []
    for file in sorted(folder.glob("*.json")):
        run = json.loads(file.read_text(encoding="utf-8"))
        for tried in run["descriptions"]:
            wanted = [each for each in tried["results"] if each["should_trigger"] and each["runs"]]
            random.Random(0).shuffle(wanted)
            hit, missed = (
                [each["query"] for each in wanted if (2 * each["triggers"] >= each["runs"]) == is_hit][:MOST_OF_A_KIND]
                for is_hit in (True, False)
            )
            if hit and missed:
                asked, hits = (run["skill"], tried["text"], hit + missed), [True] * len(hit) + [False] * len(missed)
                rows.append((hits, score(*asked), estimate(*asked)))
                break
    hits = np.concatenate([row[0] for row in rows])
    print(f"{len(rows)} descriptions, {hits.sum()} hits and {(~hits).sum()} misses")
    for column, name in enumerate(("The local model", "The offline estimate"), 1):
        within = np.mean([roc_auc_score(row[0], row[column]) for row in rows])
        pooled = roc_auc_score(hits, np.concatenate([row[column] for row in rows]))
        print(f"{name}: AUC {within:.2f} as a mean over descriptions, and {pooled:.2f} pooled")


def speed(model: ChatModel, weights: int) -> None:
    skill = load_skill(ROOT / "trigger_sets" / "csv-cleanup")
    pairs = [Pair(skill.name, skill.description, query.text) for query in load_trigger_set(skill).queries[:20]]

    yes, no = (model.tokenizer.encode(word, add_special_tokens=False)[0] for word in ("Yes", "No"))

    @torch.inference_mode()
    def plain_pass(tokens: list[int]) -> float:
        logits = model.network(torch.tensor([tokens], device=model.device), use_cache=False, logits_to_keep=1).logits
        return float(logits[0, -1, yes] - logits[0, -1, no])

    plain_pass([0])  # The first pass reads the weights from the disk.
    started = time.perf_counter()
    found = {pair: value for batch in judge.preferences(model, pairs) for pair, value in batch.items()}
    ours = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    difference = max(abs(found[pair] - plain_pass(judge.encode(model, pair))) for pair in pairs)
    plain = time.perf_counter() - started - ours
    print(f"The largest difference from a plain pass is {difference:.4f} in log-odds")
    print(f"{len(pairs)} queries: {ours:.1f} s. As many plain forward passes: {plain:.1f} s. Ratio {ours / plain:.2f}")
    print(f"Peak memory: {peak / 1e9:.2f} GB, which is {peak / weights:.2f} times the weights")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["corpus", "examples", "hosted", "speed"])
    parser.add_argument("data", type=Path, nargs="?", default=Path())
    parser.add_argument("--half", action="store_true", help="score a seeded half of the corpus")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--workspace", type=Path, default=Path("bench-workspace"))
    options = parser.parse_args()
    files = ModelFiles(options.model)
    folder = files.folder or files.download(TerminalMonitor(), agreed=False)
    model = ChatModel(folder, choose_device(None))
    score = Scorer(model, options.workspace / f"{Path(options.model).name}.jsonl")
    if options.what == "corpus":
        corpus(score, options.data, half=options.half)
    elif options.what == "examples":
        examples(score, judge.FITTED if options.model == DEFAULT_MODEL else judge.calibrate(model)[0])
    elif options.what == "hosted":
        hosted(score, options.data)
    else:
        speed(model, weights_size(folder))


if __name__ == "__main__":
    main()
