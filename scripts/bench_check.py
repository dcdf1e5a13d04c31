#!/usr/bin/env python3
"""The regression gate, on scripted clients: how often it fails an edit, at what cost, and a free check's time."""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from statistics import fmean, median

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from optimizer.base.monitor import Monitor
from optimizer.base.workspace import Workspace
from optimizer.clients.events import Event, Finished, Load
from optimizer.clients.protocol import ClientInfo, Spawn, Task
from optimizer.jobs.check.at_risk import TreeBaselines
from optimizer.jobs.check.baseline import BaselineInputs, TriggerBaseline
from optimizer.jobs.check.first_round import measure_first_round
from optimizer.jobs.check.gate import GateTarget
from optimizer.jobs.check.shared_trials import SharedTrials
from optimizer.jobs.check.trigger_gate import TriggerGate
from optimizer.jobs.settings import CheckSettings
from optimizer.offline.estimate import shipped_weights
from optimizer.offline.features import Features
from optimizer.offline.sentences import read_scope
from optimizer.queries.load import load_trigger_sets
from optimizer.queries.model import Query
from optimizer.skills.discover import find_skills
from optimizer.skills.model import Skill
from optimizer.trials.runner import Runner
from optimizer.trials.setup import Setup
from tests.support.repository import Repository, RepositoryClient, build_repository

USUAL_RATE = 0.9
QUERIES = [Query(text=f"query {number}", should_trigger=number % 2 == 0, group=str(number)) for number in range(20)]
SKILL = Skill(Path("skill"), "skill", "The original.", "", {}, "")
EDITS = {
    "harmless": {},
    "three queries fall to 10% right": dict.fromkeys(range(3), 0.1),
    "three queries fall to 30% right": dict.fromkeys(range(3), 0.3),
    "one query falls to 10% right": {0: 0.1},
}
PROGRAM = str(Path(sys.executable).with_name("optimize-description"))
EXAMPLES = Path(__file__).resolve().parents[1] / "trigger_sets"

NOISE = 0.1
FEWEST_SETS = 8
DRAWS = 6
"""Few added sentences make the offline estimate lose a query, so it gets this many times the edits."""

Decide = Callable[[str], Sequence[str]]
"""The skills that load for a query."""


class ScriptedClient:
    """As a free client, it is neither staged nor journaled."""

    info = ClientInfo(name="simulated", model=None, version="1", evidence="offline")
    login_hint = ""

    def __init__(self, decide: Decide) -> None:
        self._decide = decide
        self.trials = 0

    def skills_folder(self, folder: Path, scratch: Path) -> Path:
        return folder

    def events(self, task: Task, spawn: Spawn) -> Generator[Event, None, None]:
        self.trials += 1
        yield from (Load(name, "reported") for name in self._decide(task.prompt))
        yield Finished()


@dataclass
class Tree:
    """Skills with their queries and baselines, by folder, and the trials that the baselines took."""

    skills: Sequence[Skill]
    queries: Mapping[Path, Sequence[Query]]
    baselines: dict[Path, TriggerBaseline] = field(default_factory=dict)
    baseline_trials: int = 0

    def measure_baselines(self, decide: Decide) -> "Tree":
        gates, self.baseline_trials = self.run_gates(decide, {}, updating=True)
        self.baselines = {gate.target.skill.folder: gate.baseline() for gate in gates}
        return self

    def run_gates(
        self, decide: Decide, descriptions: Mapping[str, str], *, updating: bool = False
    ) -> tuple[list[TriggerGate], int]:
        """The steps of `check` on the skills with these descriptions, with no file. Also gives the trials run."""
        client, setup = ScriptedClient(decide), Setup(tuple(self.skills)).with_descriptions(descriptions)
        settings = CheckSettings(paths=(Path("skills"),), update_baseline=updating)
        tree = TreeBaselines({skill.folder: skill for skill in setup.skills}, self.baselines, settings.runs)
        with Runner("check", settings, Workspace(Path("unused")), Monitor(), [client]) as runner:
            trials, gates = SharedTrials(runner, settings), []
            for skill in (skill for skill in setup.skills if skill.folder in self.queries):
                target = GateTarget(skill, client, setup, runner, settings)
                inputs, old = (
                    BaselineInputs.of(skill, setup, client, "", siblings=True),
                    self.baselines.get(skill.folder),
                )
                gates.append(TriggerGate(target, inputs, old, self.queries[skill.folder], trials, lambda: tree))
            measure_first_round(gates, trials)
            for gate in gates:
                gate.run()
        return gates, client.trials


def simulate(rates: Mapping[int, float], runs: int) -> tuple[float, float]:
    """The share of runs in which the gate fails, and the mean trials of one. Each run measures its own baseline."""

    def right_at(rates: Mapping[int, float], chance: random.Random) -> Decide:
        def decide(text: str) -> list[str]:
            number = int(text.split()[1])
            return [SKILL.name] * ((chance.random() < rates.get(number, USUAL_RATE)) == QUERIES[number].should_trigger)

        return decide

    failed, trials = [], []
    for chance in map(random.Random, range(runs)):
        tree = Tree([SKILL], {SKILL.folder: QUERIES}).measure_baselines(right_at({}, chance))
        [gate], paid = tree.run_gates(right_at(rates, chance), {SKILL.name: "Edited."})
        failed.append(bool(gate.differences["regressions"]))
        trials.append(paid)
    return fmean(failed), fmean(trials)


class GeneratedTree:
    """The generated repository, on a client that loads nothing in a tenth of its trials.

    An edit is the words that are added to one skill, and the queries of another that it then takes.
    """

    def __init__(self, folder: Path, seed: int = 0) -> None:
        self.repository: Repository = build_repository(folder)
        skills = find_skills([self.repository.skills]).skills
        sets = load_trigger_sets(skills, [self.repository.queries], grouped=False).sets
        self.descriptions = {skill.name: skill.description for skill in skills}
        self._route = cache(partial(RepositoryClient().route, descriptions=self.descriptions))
        self.tree = Tree(skills, {folder: found.queries for folder, found in sets.items()})
        self.tree.measure_baselines(self._client(random.Random(f"baseline {seed}"), "", ()))

    def try_edit(self, edit: str, seed: int) -> tuple[bool, float]:
        """Whether the gate fails, and its trials as a share of the baseline's."""
        chance = random.Random(seed)
        name, victim = chance.sample(self.repository.names, 2)
        word, taken = TREE_EDITS[edit](self.repository.subjects[victim], self.repository.positives[victim], chance)
        description = self.descriptions[name].replace("routine", word)
        gates, trials = self.tree.run_gates(self._client(chance, name, taken), {name: description})
        return any(gate.differences["regressions"] for gate in gates), trials / self.tree.baseline_trials

    def _client(self, chance: random.Random, taker: str, taken: Sequence[str]) -> Decide:
        return lambda text: [] if chance.random() < NOISE else [taker] if text in taken else self._route(text)


def _on(subject: str, queries: Sequence[str]) -> list[str]:
    return [text for text in queries if subject in text.split()]


TREE_EDITS: Mapping[str, Callable[[Sequence[str], Sequence[str], random.Random], tuple[str, Sequence[str]]]] = {
    "one word, which takes nothing": lambda subjects, queries, chance: ("everyday", []),
    "takes the 10 queries that have its new word": lambda subjects, queries, chance: (
        subjects[0],
        _on(subjects[0], queries),
    ),
    "takes 10 that lack it, of a skill that has it": lambda subjects, queries, chance: (
        subjects[0],
        _on(subjects[1], queries),
    ),
    "takes 25 with no word in common": lambda subjects, queries, chance: ("everyday", chance.sample(queries, 25)),
    "takes 10 with no word in common": lambda subjects, queries, chance: ("everyday", chance.sample(queries, 10)),
}
"""Given a neighbour's subjects and queries, each gives the edit's one new word and the queries that it takes."""


def report_generated(folder: Path, runs: int) -> None:
    trees = [GeneratedTree(folder / str(seed), seed) for seed in range(2)]
    print(f"Scripted, {trees[0].repository.distinct_queries} distinct queries: {trees[0].tree.baseline_trials} trials")
    for edit in TREE_EDITS:
        failed, shares = zip(*(trees[seed % 2].try_edit(edit, seed) for seed in range(runs)), strict=True)
        cost = f"{fmean(shares):.1%} of the baseline's trials, and at most {max(shares):.1%}"
        print(f"Scripted, {edit}: the gate fails in {sum(failed)} of {runs} runs, at {cost}")


def report_corpus(corpus: Path, runs: int) -> None:
    """Add a sentence of one public skill's description to another's, with the offline estimate as the client.

    It compares words, as the choice of queries does. So each edit is also tried where it takes three of that skill's
    queries that are drawn by their labels, whatever their wording.
    """
    skills = {skill.folder: skill for skill in find_skills([corpus]).skills}
    repositories: dict[str, dict[Path, list[Query]]] = defaultdict(dict)
    for entry in json.loads((corpus / "index.json").read_bytes()):
        if entry.get("normalized") and (folder := (corpus / entry["skill_dir"]).resolve()) in skills:
            rows = json.loads((corpus / entry["normalized"]).read_bytes())
            queries = [Query(text=row["query"], should_trigger=row["should_trigger"]) for row in rows]
            repositories[entry["repo"]][folder] = queries
    found: dict[str, list[tuple[bool, float]]] = defaultdict(list)
    for sets in (sets for sets in repositories.values() if len(sets) >= FEWEST_SETS):
        tree = Tree([skills[folder] for folder in sets], sets)
        before = _estimated_loads(tree, {})
        tree.measure_baselines(before.__getitem__)
        for seed in range(runs * DRAWS):
            chance = random.Random(seed)
            taker, victim = chance.sample(tree.skills, 2)
            edit = {taker.name: f"{taker.description} {chance.choice(read_scope(victim.description).offered)}"}
            found["the offline estimate"] += _try_harmful(tree, edit, _estimated_loads(tree, edit))
            passing = [row.query for row in tree.baselines[victim.folder].queries if row.should_trigger and row.passed]
            if seed < runs:
                drawn = dict.fromkeys(chance.sample(passing, min(len(passing), 3)), (taker.name,))
                found["labels"] += _try_harmful(tree, edit, {**before, **drawn})
    for kind, results in found.items():
        caught, shares = zip(*results, strict=True)
        print(
            f"Public skills, by {kind}: a neighbour's loss is found for {sum(caught)} of the {len(caught)} edits that "
            f"cause one, at {fmean(shares):.1%} of the baseline's trials"
        )


def _try_harmful(tree: Tree, edit: Mapping[str, str], loads: Mapping[str, Sequence[str]]) -> list[tuple[bool, float]]:
    """Whether the gate finds a neighbour's loss, and at what share of the trials. Empty if the edit causes none."""
    others = [skill for skill in tree.skills if skill.name not in edit]
    passed = ((skill, row) for skill in others for row in tree.baselines[skill.folder].queries if row.passed)
    if all((skill.name in loads[row.query]) == row.should_trigger for skill, row in passed):
        return []
    gates, trials = tree.run_gates(loads.__getitem__, edit)
    is_found = any(gate.differences["regressions"] for gate in gates if gate.target.skill in others)
    return [(is_found, trials / tree.baseline_trials)]


def _estimated_loads(tree: Tree, descriptions: Mapping[str, str]) -> Mapping[str, Sequence[str]]:
    texts, weights = sorted({query.text for queries in tree.queries.values() for query in queries}), shipped_weights()
    listed = [(skill.name, descriptions.get(skill.name, skill.description)) for skill in tree.skills]
    loading = weights.loading(weights.log_odds(Features(listed).of(texts)))
    return {text: [listed[at][0] for at in row.nonzero()[0]] for text, row in zip(texts, loading, strict=True)}


def time_free_check(folder: Path) -> None:
    examples = sorted(file.parent for file in EXAMPLES.glob("*/SKILL.md"))
    for number in range(200):
        example = examples[number % len(examples)]
        skill = folder / "skills" / f"{example.name}-{number}"
        (skill / "evals").mkdir(parents=True)
        text = (example / "SKILL.md").read_text(encoding="utf-8")
        (skill / "SKILL.md").write_text(text.replace(example.name, skill.name, 1), encoding="utf-8")
        rows = json.loads((example / "evals/triggers.json").read_bytes())["queries"]
        (skill / "evals/triggers.json").write_text(
            json.dumps([{key: row[key] for key in ("query", "should_trigger")} for row in rows])
        )

    def seconds(*arguments: str) -> tuple[float, str]:
        started = time.perf_counter()
        ran = subprocess.run([PROGRAM, *arguments], cwd=folder, capture_output=True, text=True, check=True)
        return time.perf_counter() - started, ran.stdout

    check = ("check", "skills", "--client", "offline")
    seconds(*check, "--update-baseline")
    pairs = [(seconds("lint", "skills")[0], seconds(*check)[0]) for _ in range(9)]
    lint, checked = (median(times) for times in zip(*pairs, strict=True))
    measured = sum(
        each["measured"] for skill in json.loads(seconds(*check, "--json")[1])["skills"] for each in skill["clients"]
    )
    print(
        f"200 unchanged skills: check {checked:.2f} s, lint {lint:.2f} s, ratio {checked / lint:.2f}; {measured} trials"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="seeded runs for each edit of one skill")
    parser.add_argument("--tree-runs", type=int, default=30, help="seeded runs for each edit in a tree")
    parser.add_argument("--corpus", type=Path, help="a folder of public skills, with an index.json")
    parser.add_argument("--corpus-runs", type=int, default=15, help="seeded edits in each of its repositories")
    parser.add_argument("--no-timing", action="store_true", help="leave out the time of a free check")
    arguments = parser.parse_args()
    for name, rates in EDITS.items() if arguments.runs else ():
        share, trials = simulate(rates, arguments.runs)
        print(f"Simulated, {name}: the gate fails in {share:.1%} of {arguments.runs} runs, at {trials:.0f} trials each")
    with tempfile.TemporaryDirectory() as temporary:
        if arguments.tree_runs:
            report_generated(Path(temporary), arguments.tree_runs)
        if arguments.corpus:
            report_corpus(arguments.corpus, arguments.corpus_runs)
        if not arguments.no_timing:
            time_free_check(Path(temporary))
