#!/usr/bin/env python3
"""The service under a burst: 50 offline `optimize` jobs at once, a kill and a restart, and status latency meanwhile.

Arguments go to `serve`. It exits with 1 if a job is lost, or if the median or 95th percentile passes 5 times its idle
value. Linux or macOS.
"""

import shutil
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import quantiles

import httpx2
import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.support.environment import bare_environment
from tests.support.served import ENDED, Served, alive, until

EXAMPLES = sorted(file.parent for file in Path(__file__).resolve().parents[1].glob("trigger_sets/*/SKILL.md"))
JOBS = 50
MOST_SLOWDOWN = 5
PAUSE = 0.02
IDLE_SECONDS = 5


def latencies(server: Served, run_id: str, enough: Callable[[], bool]) -> list[float]:
    """Of status requests for one run, in milliseconds."""
    times = []
    while not enough():
        started = time.perf_counter()
        server.http.get(f"/api/runs/{run_id}").raise_for_status()
        times.append((time.perf_counter() - started) * 1000)
        time.sleep(PAUSE)
    return times


def ended(server: Served, ids: Sequence[str], count: int) -> Callable[[], bool]:
    """Whether `count` jobs have ended. Each call asks about one, and they end nearly in order."""
    waiting = list(ids)

    def enough() -> bool:
        if server.run(waiting[0])["status"] in ENDED:
            waiting.pop(0)
        return len(ids) - len(waiting) >= count

    return enough


def in_order(server: Served, ids: Sequence[str]) -> list[str]:
    return sorted(ids, key=lambda run_id: server.run(run_id)["created"])


def main(folder: Path) -> int:
    root, environment = folder / "root", bare_environment(folder, folder)
    skills = [f"{number}/{EXAMPLES[number % len(EXAMPLES)].name}" for number in range(JOBS + 1)]
    for skill in skills:
        shutil.copytree(EXAMPLES[0].with_name(Path(skill).name), root / skill)
    requests = [{"kind": "optimize", "skill": skill, "client": "offline"} for skill in skills]

    with Served(root, *sys.argv[1:], environment=environment) as server, ThreadPoolExecutor(JOBS) as senders:
        probe = server.wait(server.submit(**requests.pop()))["id"]
        deadline = time.monotonic() + IDLE_SECONDS
        idle = latencies(server, probe, lambda: time.monotonic() > deadline)
        limits = httpx2.Limits(max_connections=JOBS)
        with httpx2.Client(base_url=server.url, headers=server.http.headers, limits=limits, timeout=120) as http:
            sent = [senders.submit(http.post, "/api/runs", json=request) for request in requests]
            busy = latencies(server, probe, lambda: all(each.done() for each in sent))
        replies = [each.result() for each in sent]
        ids = in_order(server, [reply.json()["id"] for reply in replies if reply.is_success])
        busy += latencies(server, probe, ended(server, ids, len(ids) // 3))
        workers = psutil.Process(server.process.pid).children(recursive=True)
        at_kill = Counter(server.run(run_id)["status"] for run_id in ids)
        server.process.kill()
        killed = time.monotonic()
        until(lambda: not any(map(alive, workers)))
        lingered = time.monotonic() - killed

    with Served(root, *sys.argv[1:], environment=environment) as server:
        server.run(probe)  # The first reply waits for the server to start.
        busy += latencies(server, probe, ended(server, ids, len(ids)))
        runs = [server.run(run_id) for run_id in ids]
        final = Counter(run["error"]["message"] if run["error"] else run["status"] for run in runs)
        print(*server.log.splitlines()[2:], sep="\n", end="")

    answers = Counter(reply.status_code for reply in replies)
    print(f"Replies to {JOBS} jobs: {dict(answers)}. At the kill: {dict(at_kill)}. At the end: {dict(final)}.")
    print(f"The workers ended {lingered:.1f} s after the kill. Load average: {psutil.getloadavg()[0]:.1f}.")
    ratios = {}
    for percent in (50, 95, 99):
        calm, loaded = (quantiles(times, n=100)[percent - 1] for times in (idle, busy))
        ratios[percent] = loaded / calm
        print(f"Status, p{percent}: {calm:.1f} ms idle, {loaded:.1f} ms busy ({ratios[percent]:.1f} times)")
    print(f"Slowest: {max(idle):.0f} ms of {len(idle)} idle requests, {max(busy):.0f} ms of {len(busy)} busy ones")
    whole = answers.keys() <= {200, 429} and final.keys() == {"done"}
    return 0 if whole and max(ratios[50], ratios[95]) <= MOST_SLOWDOWN else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(main(Path(temporary)))
