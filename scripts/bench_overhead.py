#!/usr/bin/env python3
"""What the product adds: CPU for each trial, time for --help, and its own memory in a 300-trial run.

The trials are real Claude Code sessions against the scripted server, so run scripts/test.py once first. Linux or macOS.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, median

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.support.environment import bare_environment
from tests.support.harness import CLIENTS_BIN
from tests.support.harnesses.claude_code import HARNESS
from tests.support.scripted.script import Request, Say, loads_when
from tests.support.scripted.server import ScriptedServer

PROGRAM = str(Path(sys.executable).with_name("optimize-description"))
EXAMPLE = Path(__file__).resolve().parents[1] / "trigger_sets" / "csv-cleanup"
BARE_CLAUDE = ["claude", "-p", "--output-format", "stream-json", "--verbose", "--no-session-persistence"]
BARE_TYPER = "import typer\n\ndef main(name: str = 'x'):\n    '''Greet.'''\n\ntyper.run(main)\n"
QUIET = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"}


def cpu_seconds(argv: Sequence[object], environment: dict[str, str], folder: Path) -> float:
    """Of a command and all the descendants that were waited for."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(list(map(str, argv)), env=environment, cwd=folder, input=b"", capture_output=True, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def trial_cpu(environment: dict[str, str], folder: Path) -> None:
    """Each session ends by itself after one turn on both sides, so none is cheaper for being stopped early."""

    def run(runs: int) -> float:
        flags = ["--client", "claude-code", "--runs", runs, "--fresh", "--jobs", 2, "--workspace", folder / "cpu"]
        return cpu_seconds([PROGRAM, "eval", EXAMPLE, *flags], environment, folder)

    def bare(place: Path) -> float:
        return fmean(cpu_seconds([*BARE_CLAUDE, "hello"], environment | QUIET, place) for _ in range(15))

    # A trial's folder is a repository, as a project is, and Claude Code runs git in one.
    cpu_seconds(["git", "init", "repository"], environment, folder)
    rounds = [((run(3) - run(1)) / 40, bare(folder / "repository"), bare(folder)) for _ in range(3)]
    ours, *baselines = (median(each) for each in zip(*rounds, strict=True))
    for place, theirs in zip(("a git repository", "a plain folder"), baselines, strict=True):
        print(
            f"CPU a further trial: {ours:.3f} s; a bare session in {place}: {theirs:.3f} s; ratio {ours / theirs:.2f}"
        )


def help_time(environment: dict[str, str], folder: Path) -> None:
    (folder / "bare.py").write_text(BARE_TYPER)
    times: dict[str, list[float]] = {"ours": [], "bare": []}
    for _ in range(21):
        for name, argv in (("ours", [PROGRAM]), ("bare", [sys.executable, "bare.py"])):
            started = time.perf_counter()
            cpu_seconds([*argv, "--help"], environment, folder)
            times[name].append(time.perf_counter() - started)
    ours, bare = median(times["ours"]), median(times["bare"])
    print(f"--help: {ours:.3f} s; a bare typer program's: {bare:.3f} s; ratio {ours / bare:.2f}")


def memory(environment: dict[str, str], folder: Path) -> None:
    flags = ["--client", "claude-code", "--schedule", "full", "--json", "--workspace", str(folder / "memory")]
    with (folder / "out.json").open("w") as out:
        program = psutil.Popen([PROGRAM, str(EXAMPLE), *flags], env=environment, stdout=out, stderr=subprocess.DEVNULL)
        peak = 0
        while program.poll() is None:
            peak = max(peak, program.memory_info().rss)
            time.sleep(0.05)
    trials = json.loads((folder / "out.json").read_text())["spend"]["trials"]
    print(f"Peak memory of the program's own process: {peak / 2**20:.0f} MB in an optimize run of {trials} trials")


def main() -> None:
    answer, drafts = loads_when(EXAMPLE.name, lambda request: False), iter(range(100))

    def script(request: Request) -> object:
        if request.tools:
            return answer(request)
        return Say(f"<description>Repairs spreadsheets in {next(drafts)} ways. Use for broken exports.</description>")

    with tempfile.TemporaryDirectory() as name, ScriptedServer(script) as server:
        folder = Path(name)
        (home := folder / "home").mkdir()
        environment = bare_environment(home, folder)
        environment |= HARNESS.configure(server.url, home) | {"PATH": f"{CLIENTS_BIN}:{environment['PATH']}"}
        for measure in (help_time, trial_cpu, memory):
            measure(environment, folder)


if __name__ == "__main__":
    main()
