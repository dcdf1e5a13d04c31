#!/usr/bin/env python3
"""The CPU that a further trial costs our own process: in an empty folder, a 200 MB project, and among 2,000 skills.

Each figure is from one `eval` job with one worker, from the end of its second trial to the end of its last. The
clients' own CPU is not counted. Claude Code runs against the scripted server, so run scripts/test.py once first.
"""

import argparse
import multiprocessing
import os
import random
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any
from unittest import mock

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from optimizer import api
from optimizer.base.monitor import Monitor, Progress
from tests.support.environment import bare_environment
from tests.support.harness import CLIENTS_BIN
from tests.support.harnesses.claude_code import HARNESS
from tests.support.ledger import NAME, write_skill
from tests.support.places import commit_all, write_files
from tests.support.scripted.script import loads_when
from tests.support.scripted.server import ScriptedServer

COMMAND = f"""#!/bin/sh
cat > /dev/null
echo '{{"loaded": ["{NAME}"]}}'
"""
QUERIES = [{"query": f"Sum up account {number}", "should_trigger": number % 2 == 0} for number in range(20)]


class Clock(Monitor):
    """Notes this process's CPU time as each trial ends."""

    def __init__(self) -> None:
        super().__init__()
        self.times: list[float] = []

    def progress(self, progress: Progress) -> None:
        if progress.done:
            self.times.append(time.process_time())


def further_trial(values: dict[str, Any], environment: dict[str, str], *, inotify: bool) -> float:
    """Runs in a process of its own, apart from the scripted server."""
    os.environ.clear()
    os.environ.update(environment)
    if not inotify:
        mock.patch("optimizer.trials.mirror.KernelWatcher", side_effect=OSError).start()
    clock = Clock()
    api.run(api.settings_for("eval", values), clock)
    return (clock.times[-1] - clock.times[1]) / (len(clock.times) - 2)


def write_project(root: Path) -> Path:
    """5,000 files of 40 kB in 500 folders, and one uncommitted edit."""
    chance = random.Random(0)
    for number in range(5000):
        write_files(
            root, {f"part{number // 100}/unit{number // 10}/file{number}.txt": chance.randbytes(100).hex() * 200}
        )
    write_files(commit_all(root), {"part0/unit0/file0.txt": "Edited."})
    return root


def write_catalog(root: Path) -> Path:
    for number in range(2000):
        write_skill(root, f"topic-{number}", f"Handles topic {number}. Use when the user asks about it.")
    return root


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--client", choices=["claude-code", "command"], action="append")
    parser.add_argument("--rounds", type=int, default=3, help="report the median of this many jobs")
    parser.add_argument("--no-inotify", action="store_true", help="look at every file, as on macOS")
    options = parser.parse_args()
    apart = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as name, ScriptedServer(loads_when(NAME, lambda _: False)) as server, apart:
        folder = Path(name)
        (home := folder / "home").mkdir()
        environment = bare_environment(home, folder)
        environment |= HARNESS.configure(server.url, home) | {"PATH": f"{CLIENTS_BIN}:{environment['PATH']}"}
        skill = write_files(write_skill(folder).folder, {"evals/triggers.json": QUERIES})
        (program := write_files(folder, {"agent": COMMAND}) / "agent").chmod(0o755)
        clients: dict[str, dict[str, Any]] = {
            # Within its usual budget, Claude Code would list the skill by name alone, and no trial would run.
            "claude-code": {"client": ["claude-code"], "client_option": ["listing_budget=200000"], "runs": 1},
            "command": {"client": [f"command:{program}"], "runs": 10},
        }
        places: dict[str, dict[str, Any]] = {
            "an empty folder": {},
            "a 200 MB project": {"project": write_project(folder / "project")},
            "2,000 skills": {"catalog": [write_catalog(folder / "catalog")]},
        }
        for client in options.client or clients:
            values = {"skill": skill, "schedule": "full", "jobs": 1, "fresh": True} | clients[client]
            costs: dict[str, list[float]] = {place: [] for place in places}
            for place in list(places) * options.rounds:
                job = apart.submit(further_trial, values | places[place], environment, inotify=not options.no_inotify)
                costs[place].append(job.result())
            for place, seconds in costs.items():
                ratio = median(seconds) / median(costs["an empty folder"])
                print(
                    f"{client}, {place}: {median(seconds) * 1000:.1f} ms a further trial; ratio {ratio:.2f}", flush=True
                )


if __name__ == "__main__":
    main()
