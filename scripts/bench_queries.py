"""Time and memory to load, group, split and audit 2,000 and 20,000 synthetic queries.

Usage: python scripts/bench_queries.py
Exits 1 where the larger set costs over 12 times the smaller. Imports are left out of both figures.
"""

import json
import random
import resource
import sys
import tempfile
import time
from itertools import accumulate
from pathlib import Path
from typing import Any

from optimizer.queries.audit import audit
from optimizer.queries.load import load_trigger_set
from optimizer.queries.split import split_queries
from optimizer.skills.model import Skill

SIZES = (2_000, 20_000)
MOST = 12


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


def peak_mib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def measure(count: int, file: Path, idle_mib: float) -> tuple[float, float]:
    """The peak never falls, so call this for the smaller set first."""
    rows = synthetic_rows(count)
    file.write_text(json.dumps(rows))
    start = time.process_time()
    groups = work(file)
    seconds, mib = time.process_time() - start, peak_mib() - idle_mib
    found = [groups[row["query"]] == groups[rows[row["source"]]["query"]] for row in rows[3::4]]
    print(f"{count:7,} queries {seconds:6.2f} s {mib:6.1f} MiB, {sum(found) / len(found):.1%} of rewordings grouped")
    return seconds, mib


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "set.json")
        file.write_text(json.dumps(synthetic_rows(40)))
        work(file)  # Pays for the imports.
        idle_mib = peak_mib()
        small, large = (measure(count, file, idle_mib) for count in SIZES)
    time_ratio, memory_ratio = large[0] / small[0], large[1] / small[1]
    print(f"time x{time_ratio:.1f}, memory x{memory_ratio:.1f}")
    return int(max(time_ratio, memory_ratio) > MOST)


if __name__ == "__main__":
    sys.exit(main())
