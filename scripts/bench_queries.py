"""Time and memory to load, group, split and audit 2,000 and 20,000 synthetic queries.

Usage: python scripts/bench_queries.py
Exits 1 where the larger set costs over 12 times the smaller. Imports are left out of both figures.
"""

import gc
import json
import random
import sys
import tempfile
import time
import tracemalloc
from itertools import accumulate
from pathlib import Path
from typing import Any

from optimizer.queries.audit import audit
from optimizer.queries.load import load_trigger_set
from optimizer.queries.split import split_queries
from optimizer.skills.model import Skill

SIZES = (2_000, 20_000)
MOST = 12
REPEATS = 3


def synthetic_rows(count: int) -> list[dict[str, Any]]:
    """Words of Zipf frequency. Every fourth query rewords an earlier one, which `source` records."""
    rng = random.Random(count)
    vocabulary = ["".join(rng.choices("abcdfhijklmnopqrtuvwxyz", k=6)) for _ in range(8_000)]
    weights = list(accumulate(1 / (rank + 10) for rank in range(len(vocabulary))))
    rows: list[dict[str, Any]] = []
    for number in range(count):
        source = 4 * rng.randrange(number // 4 + 1) if number % 4 == 3 else number
        if source == number:
            words, label = rng.choices(vocabulary, cum_weights=weights, k=rng.randint(8, 20)), rng.random() < 0.5
        else:
            words, label = [*rows[source]["query"].split()[1:], rng.choice(vocabulary)], rows[source]["should_trigger"]
        rows.append({"query": " ".join(words), "should_trigger": label, "source": source})
    return rows


def work(file: Path) -> dict[str, str]:
    skill = Skill(file.parent, "bench", "Measures the reader.", "", {}, "")
    queries = load_trigger_set(skill, [file]).queries
    split_queries(queries)
    audit(skill, queries)
    return {query.text: query.group for query in queries}


def measure(count: int, file: Path) -> tuple[float, float]:
    rows = synthetic_rows(count)
    file.write_text(json.dumps(rows))
    times = []
    for _ in range(REPEATS):
        gc.collect()
        start = time.process_time()
        work(file)
        times.append(time.process_time() - start)
    tracemalloc.start()
    groups = work(file)
    peak = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    found = [groups[row["query"]] == groups[rows[row["source"]]["query"]] for row in rows[3::4]]
    share = sum(found) / len(found)
    print(f"{count:7,} queries {min(times):6.2f} s {peak:6.1f} MiB, {share:.1%} of rewordings grouped")
    return min(times), peak


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        small, large = (measure(count, Path(folder, "set.json")) for count in SIZES)
    time_ratio, memory_ratio = large[0] / small[0], large[1] / small[1]
    print(f"time x{time_ratio:.1f}, memory x{memory_ratio:.1f}")
    return int(max(time_ratio, memory_ratio) > MOST)


if __name__ == "__main__":
    sys.exit(main())
