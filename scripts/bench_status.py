#!/usr/bin/env python3
"""The CPU time of `status --no-listing` on a tree of skills, against that of `lint`."""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from statistics import median

PROGRAM = str(Path(sys.executable).with_name("optimize-description"))


def cpu_seconds(*arguments: str) -> float:
    """Of the whole command, from starting Python to the last line of its output."""
    before = os.times()
    ran = subprocess.run([PROGRAM, *arguments, "--isolated"], capture_output=True, text=True, check=False)
    if ran.returncode not in (0, 1) or not ran.stdout:  # With 1, lint has found an error.
        raise SystemExit(ran.stderr)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", help="A folder that holds skills.")
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    # The two take turns, so that other work on the machine slows both alike.
    pairs = [
        (cpu_seconds("lint", args.tree), cpu_seconds("status", args.tree, "--no-listing")) for _ in range(args.repeats)
    ]
    lint, status = map(median, zip(*pairs, strict=True))
    print(f"Median CPU time of {args.repeats}: lint {lint:.2f} s, status {status:.2f} s, {status / lint:.1f} times.")


if __name__ == "__main__":
    main()
