"""Time finding and loading a large catalog, written out as folders.

python scripts/bench_discovery.py BIG_CATALOG.jsonl
"""

import json
import sys
import tempfile
import time
from pathlib import Path

from optimizer.skills.discover import find_skills
from optimizer.skills.edit import quoted


def main(catalog: Path) -> None:
    rows = [json.loads(line) for line in catalog.read_bytes().splitlines()]
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as root:
            for number, row in enumerate(rows * copies):
                file = Path(root, f"plugin-{number // 100}", "skills", f"skill-{number}", "SKILL.md")
                file.parent.mkdir(parents=True)
                front = f"name: {quoted(row['name'])}\ndescription: {quoted(row['description'])}"
                file.write_bytes(f"---\n{front}\n---\nBody.\n".encode())
            start = time.process_time()
            found = find_skills([Path(root)])
            print(
                f"{len(found.skills):,} skills, {len(found.broken)} broken: {time.process_time() - start:.2f} s of CPU"
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
