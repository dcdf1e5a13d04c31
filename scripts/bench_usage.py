#!/usr/bin/env python3
"""The CPU time and memory of `usage` on a large store, against the time of parsing its lines as JSON.

The store is made up, in Claude Code's format, in a temporary home. Half of each session's bytes are in a few long tool
results, and half in many small rows. With --talk, nearly all are requests and replies, which is the hardest case.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from datetime import timedelta
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.support.environment import bare_environment
from tests.support.sessions import START, StoredSession

EXAMPLES = Path(__file__).resolve().parents[1] / "trigger_sets"
PARSE = "import json, pathlib\nfor f in pathlib.Path.home().rglob('*.jsonl'):\n for l in f.open('rb'): json.loads(l)"


def install_skills(home: Path, count: int) -> dict[str, str]:
    """Copies of the examples' descriptions, under names of their own."""
    texts = [file.read_text().split("description:")[1].splitlines()[0] for file in sorted(EXAMPLES.glob("*/SKILL.md"))]
    skills = {f"skill-{number}": texts[number % len(texts)].strip() for number in range(count)}
    for name, text in skills.items():
        (folder := home / ".claude/skills" / name).mkdir(parents=True)
        (folder / "SKILL.md").write_text(f"---\nname: {name}\ndescription: {text}\n---\nSteps for {name}.\n")
    return skills


def write_store(home: Path, size: int, skills: dict[str, str], *, talk: bool) -> None:
    rng, written = random.Random(0), 0
    sets = (json.loads(file.read_text())["queries"] for file in sorted(EXAMPLES.glob("*/evals/triggers.json")))
    requests, source = [row["query"] for rows in sets for row in rows], Path(json.__file__).read_text()
    while written < size:
        session = StoredSession(f"/code/project-{rng.randrange(20)}", START + timedelta(minutes=rng.randrange(10**5)))
        for turn in range(12):
            session.asks(f"{rng.choice(requests)} (ticket {rng.randrange(10**6)})")
            if not turn:
                session.lists(**skills)
            if rng.random() < 0.1:
                session.loads(rng.choice(list(skills)))
            for step in range(0 if talk else 12):
                call = {"type": "tool_use", "id": f"call-{turn}-{step}", "name": "Read", "input": {"file_path": "a.py"}}
                result = source[: 6000 if step % 6 == 0 else 150]
                session.add("assistant", [call], usage={"input_tokens": 9, "output_tokens": 9})
                session.add("user", [{"type": "tool_result", "tool_use_id": call["id"], "content": result}])
            session.says(source[: rng.randrange(200, 3000)])
            if rng.random() < 0.02:
                session.invokes(rng.choice(list(skills))).says()
        written += session.save(home).file.stat().st_size


def measured(command: list[str], environment: dict[str, str]) -> tuple[float, float, str]:
    """The CPU seconds, the peak memory in MB and the output of a whole command."""
    process = subprocess.Popen(command, env=environment, cwd=environment["HOME"], stdout=subprocess.PIPE, text=True)
    assert process.stdout
    output = process.stdout.read()
    _, status, used = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command[:3]} failed.")
    return used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6, output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=1)
    parser.add_argument("--skills", type=int, default=50)
    parser.add_argument("--talk", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch, "home")
        write_store(home, int(args.gigabytes * 1e9), install_skills(home, args.skills), talk=args.talk)
        environment = bare_environment(home, Path(scratch))
        parsing, _, _ = measured([sys.executable, "-c", PARSE], environment)
        seconds, megabytes, output = measured([sys.executable, "-m", "optimizer", "usage", "--json"], environment)
    result = json.loads(output)
    print(f"{result['requests']:,} requests in {sum(result['conversations'].values()):,} made-up conversations.")
    print(f"Parsing: {parsing:.1f} s. usage: {seconds:.1f} s, {seconds / parsing:.2f} times, in {megabytes:.0f} MB.")


if __name__ == "__main__":
    main()
