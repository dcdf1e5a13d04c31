"""Installs what the demo and the tests need into ignored folders. A step whose inputs are unchanged is skipped."""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
CLIENTS = ROOT / ".clients"
TOOLS = ROOT / ".tools"

# The lock file leaves torch out, since the packages that it needs differ between its builds for CPUs and for GPUs.
TORCH = "torch==2.13.0"

# The clients' sandboxes, OpenCode's search, and the browser for the app's tests, each with its Debian package.
SYSTEM_PROGRAMS = {
    "bwrap": "bubblewrap",
    "socat": "socat",
    "rg": "ripgrep",
    "git": "git",
    "slirp4netns": "slirp4netns",
    "iptables": "iptables",
    "chromium": "chromium",
}


def run(*argv: str | Path, cwd: Path = ROOT) -> None:
    if code := subprocess.run(argv, cwd=cwd, check=False).returncode:
        print(f"Failed with exit code {code}: {' '.join(map(str, argv))}", file=sys.stderr)
        raise SystemExit(code)


def python_packages(*, tests: bool) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        raise SystemExit("optimize-description needs Python 3.11 or later. Run this with a newer Python.")
    lock = ROOT / "requirements.lock"
    with _step(VENV / ("tests.stamp" if tests else "demo.stamp"), lock, ROOT / "pyproject.toml") as needed:
        if needed:
            print("Installing Python packages into .venv ...", flush=True)
            if not shutil.which("pip", path=BIN):
                venv.create(VENV, with_pip=True)
            pins = "--requirement" if tests else "--constraint"
            run(BIN / "python", "-m", "pip", "install", "--quiet", pins, lock, "--editable", ROOT)


def local_extra() -> None:
    """Install what `--client local` needs."""
    lock = ROOT / "requirements.lock"
    with _step(VENV / "local.stamp", lock, ROOT / "pyproject.toml") as needed:
        if needed:
            print("Installing torch and transformers into .venv ...", flush=True)
            packages = TORCH, "--editable", f"{ROOT}[local]"
            run(BIN / "python", "-m", "pip", "install", "--quiet", "--constraint", lock, *packages)


def agent_clis() -> None:
    manifest = ROOT / "scripts" / "clients" / "package.json"
    with _step(CLIENTS / "clients.stamp", manifest) as needed:
        if needed:
            print("Installing the pinned agent CLIs into .clients ...", flush=True)
            if not (npm := shutil.which("npm")):
                raise SystemExit("The tests need Node.js 20 or later, with npm. Install it, or pass --quick.")
            CLIENTS.mkdir(exist_ok=True)
            shutil.copy(manifest, CLIENTS)
            run(npm, "install", "--no-audit", "--no-fund", "--loglevel=error", cwd=CLIENTS)


def system_programs() -> None:
    """Tests that need a missing program skip, except in CI."""
    missing = [package for program, package in SYSTEM_PROGRAMS.items() if not shutil.which(program)]
    if missing and (as_root := _as_root()) is not None and shutil.which("apt-get"):
        run(*as_root, "apt-get", "update", "-qq")
        run(*as_root, "apt-get", "install", "-qq", "--yes", *missing)
    elif missing:
        print(f"Some tests will skip until you install: {' '.join(missing)}", flush=True)
    if not shutil.which("actionlint") and not (TOOLS / "bin" / "actionlint").exists() and shutil.which("micromamba"):
        run("micromamba", "create", "--quiet", "--yes", "--prefix", TOOLS, "--channel", "conda-forge", "actionlint")


def _as_root() -> list[str] | None:
    """The words that make a command root's, where that takes no password. Only CI uses sudo unasked."""
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        return []
    return ["sudo", "--non-interactive"] if os.environ.get("CI") and shutil.which("sudo") else None


@contextmanager
def _step(stamp: Path, *inputs: Path) -> Iterator[bool]:
    state = hashlib.sha256(b"".join(path.read_bytes() for path in inputs) + bytes(ROOT)).hexdigest()
    yield not stamp.exists() or stamp.read_text() != state
    stamp.write_text(state)
