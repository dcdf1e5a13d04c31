#!/usr/bin/env python3
"""Set up, and optimize a shipped example on the offline estimate. It needs no key, and changes no skill."""

from provision import BIN, python_packages, run

if __name__ == "__main__":
    python_packages(tests=False)
    run(BIN / "optimize-description", "trigger_sets/csv-cleanup", "--client", "offline")
    print(f"\nThe program is installed as {BIN / 'optimize-description'}")
