#!/usr/bin/env python3
"""Set up, then run ruff, mypy, import-linter, the skills' gates and pytest. Other arguments go to pytest."""

import argparse

from provision import BIN, agent_clis, local_extra, python_packages, run, system_programs

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="leave out mypy, torch, real clients and slow tests")
    options, for_pytest = parser.parse_known_args()

    python_packages(tests=True)
    if not options.quick:
        local_extra()
        agent_clis()
        system_programs()
    run(BIN / "ruff", "check")
    run(BIN / "ruff", "format", "--check")
    run(BIN / "lint-imports")
    run(BIN / "optimize-description", "lint", "skills", "--strict")
    if options.quick:
        for_pytest += ["-m", "not real_client and not slow"]
    else:
        run(BIN / "mypy")
        run(BIN / "optimize-description", "check", "trigger_sets", "--client", "offline")
        run(BIN / "optimize-description", "check", "skills", "--client", "offline")
    run(BIN / "pytest", "--quiet", "--numprocesses=auto", "--dist=worksteal", *for_pytest)
