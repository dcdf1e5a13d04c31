#!/usr/bin/env python3
"""Run the real-client tests, at full size, on the newest version of each agent CLI. Arguments go to pytest."""

import json
import os
import shutil
import sys

from provision import BIN, CLIENTS, ROOT, python_packages, run, system_programs

NEWEST = CLIENTS / "newest"


def install_newest() -> None:
    if not (npm := shutil.which("npm")):
        raise SystemExit("This needs Node.js 20 or later, with npm.")
    manifest = json.loads((ROOT / "scripts" / "clients" / "package.json").read_text())
    NEWEST.mkdir(parents=True, exist_ok=True)
    (NEWEST / "package.json").write_text(json.dumps(manifest))
    packages = [f"{name}@latest" for name in manifest["dependencies"]]
    run(npm, "install", "--no-package-lock", "--no-audit", "--no-fund", "--loglevel=error", *packages, cwd=NEWEST)
    run(npm, "ls", cwd=NEWEST)


if __name__ == "__main__":
    python_packages(tests=True)
    system_programs()
    install_newest()
    os.environ.update(REAL_CLIENTS_DIR=str(NEWEST), REQUIRE_REAL_CLIENTS="1", FULL_CONFORMANCE="1")
    run(BIN / "pytest", "--quiet", "-m", "real_client", "tests/clients", *sys.argv[1:])
