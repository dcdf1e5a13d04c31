#!/usr/bin/env python3
"""The regression gate: how often it fails a harmless and a harmful edit (simulated), and what a free check takes."""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Generator, Mapping
from pathlib import Path
from statistics import fmean, median

from optimizer.base.monitor import Monitor
from optimizer.base.workspace import Workspace
from optimizer.clients.events import Event, Finished, Load
from optimizer.clients.protocol import ClientInfo, Spawn, Task
from optimizer.jobs.check.baseline import BaselineInputs, TriggerBaseline
from optimizer.jobs.check.gate import GateTarget
from optimizer.jobs.check.trigger_gate import TriggerGate
from optimizer.jobs.settings import CheckSettings
from optimizer.queries.model import Query
from optimizer.skills.model import Skill
from optimizer.trials.runner import Runner
from optimizer.trials.setup import Setup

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


class NoisyClient:
    """Right on each trial with its query's probability. As a free client, it is neither staged nor journaled."""

    info = ClientInfo(name="simulated", model=None, version="1", evidence="offline")
    login_hint = ""

    def __init__(self, chance: random.Random, rates: Mapping[int, float]) -> None:
        self._chance, self._rates = chance, rates
        self.trials = 0

    def skills_folder(self, folder: Path, scratch: Path) -> Path:
        return folder

    def events(self, task: Task, spawn: Spawn) -> Generator[Event, None, None]:
        number = int(task.prompt.split()[1])
        self.trials += 1
        if (self._chance.random() < self._rates.get(number, USUAL_RATE)) == QUERIES[number].should_trigger:
            yield Load(SKILL.name, "reported")
        yield Finished()


def run_gate(client: NoisyClient, skill: Skill, old: TriggerBaseline | None) -> TriggerGate:
    settings = CheckSettings(paths=(skill.folder,), update_baseline=old is None)
    setup = Setup((skill,))
    inputs = BaselineInputs.of(skill, setup, client, "", siblings=True)
    with Runner("check", settings, Workspace(Path("unused")), Monitor(), [client]) as runner:
        gate = TriggerGate(GateTarget(skill, client, setup, runner, settings), inputs, old, QUERIES)
        gate.run()
        return gate


def simulate(rates: Mapping[int, float], runs: int) -> tuple[float, float]:
    """The share of runs in which the gate fails, and the mean trials of one. Each run measures its own baseline."""
    failed, trials = [], []
    for seed in range(runs):
        chance = random.Random(seed)
        baseline = run_gate(NoisyClient(chance, {}), SKILL, None).baseline()
        client = NoisyClient(chance, rates)
        failed.append(bool(run_gate(client, SKILL.with_description("Edited."), baseline).differences["regressions"]))
        trials.append(client.trials)
    return fmean(failed), fmean(trials)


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
    parser.add_argument("--runs", type=int, default=2000, help="seeded runs for each edit; 0 leaves the simulation out")
    runs = parser.parse_args().runs
    for name, rates in EDITS.items() if runs else ():
        share, trials = simulate(rates, runs)
        print(f"Simulated, {name}: the gate fails in {share:.1%} of {runs} runs, at {trials:.0f} trials each")
    with tempfile.TemporaryDirectory() as temporary:
        time_free_check(Path(temporary))
