"""The skill in `skills/`, and the background runs that it starts."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import psutil
import pytest
import typer.main

from optimizer.cli.app import build_app
from tests.support.agent import loads_when as command_loads_when
from tests.support.harnesses.claude_code import HARNESS
from tests.support.program import gone, wait_for
from tests.support.scripted.script import CallTool, LoadSkill, RunCommand, Say, WriteFile, loads_when
from tests.support.scripted.server import ScriptedServer
from tests.support.topics import covering, on_topic, rows

ROOT = Path(__file__).resolve().parents[1]
TEXT = (ROOT / "skills/optimize-description/SKILL.md").read_text(encoding="utf-8")
PLUGIN = (".claude-plugin", "skills/optimize-description")
PLUGIN_SKILL = "optimize-description:optimize-description"
QUERIES = rows(["apple"], ["onyx"], "train") + rows(["daisy"], ["ruby"], "held_out")


def commands_in(text):
    return re.findall(r"^optimize-description .*", text, re.MULTILINE)


def runs_under(folder):
    """The detached processes whose own folders are in this one."""
    own = ["optimizer.cli.background", str(folder)]
    return [
        process
        for process in psutil.process_iter(["cmdline"])
        if (words := process.info["cmdline"] or [])[3:] and [words[3], str(Path(words[-1]).parent)] == own
    ]


@pytest.fixture
def temporary(tmp_path_factory, monkeypatch):
    """The folder for temporary files. No run that was started with it outlives the test."""
    folder = tmp_path_factory.mktemp("tmp")
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", None)
    yield folder
    for process in runs_under(folder):
        process.kill()


def test_every_command_and_flag_in_the_skill_exists():
    known = typer.main.get_command(build_app()).commands
    flags = {name: {flag for each in command.params for flag in each.opts} for name, command in known.items()}
    quoted = [span.removeprefix("optimize-description ").split() for span in re.findall(r"`([^`\n]+)`", TEXT)]
    named = [line.split()[1:] for line in commands_in(TEXT)] + [
        words for words in quoted if words and words[0] in known
    ]
    assert {"status", "usage", "queries", "optimize", "follow", "apply"} <= {words[0] for words in named}
    for name, *words in named:
        assert {word for word in words if word.startswith("--")} <= flags[name], (name, words)
    assert set(re.findall(r"--[a-z-]{2,}\b", TEXT)) <= set().union(*flags.values())


def test_the_skill_has_the_agent_run_nothing_that_prints_stored_requests():
    assert [line for line in commands_in(TEXT) if "usage" in line] == ["optimize-description usage --misses 0"]


def test_the_skills_example_queries_are_added_as_unreviewed_and_only_one_as_real(cli, make_skill, tmp_path):
    (tmp_path / "drafts.json").write_text(re.search(r"```json\n(.*?)```", TEXT, re.DOTALL)[1])
    added = cli("queries", make_skill(), "--add", tmp_path / "drafts.json", "--json").json["queries"]
    assert [(query["unreviewed"], query["real"]) for query in added] == [(True, True), (True, False)]


def test_the_skills_gate_fails_once_its_description_says_nothing(cli, tmp_path):
    for part in PLUGIN:
        shutil.copytree(ROOT / part, tmp_path / part)
    vague = re.sub("(?m)^description: .*", "description: Use when needed.", TEXT)
    (tmp_path / "skills/optimize-description/SKILL.md").write_text(vague, encoding="utf-8")
    assert cli("check", tmp_path / "skills", "--client", "offline").code == 1


@pytest.mark.slow
def test_a_background_run_is_followed_through_a_stop_a_kill_and_a_limit(cli, make_skill, agent, temporary):
    released = threading.Event()
    answer = command_loads_when(lambda query, skill: "apple" in query)
    agent.script = lambda request: (request["control"] or released.wait(60)) and answer(request)
    command = "eval", make_skill(queries=QUERIES), "--client", agent.spec, "--runs", 1, "--jobs", 1, "--background"

    folder = cli(*command).out.split()[-1]
    wait_for(lambda: agent.trials)
    going = cli("follow", folder, "--seconds", 0)
    assert (going.code, going.out, "Plan: " in going.err, "still going" in going.err) == (5, "", True, True)
    stopped = cli("follow", folder, "--stop")
    assert (stopped.code, stopped.err.count("Finished trials are saved")) == (130, 1)
    wait_for(lambda: not runs_under(temporary))

    folder = cli(*command).out.split()[-1]
    [process] = runs_under(temporary)
    process.kill()
    killed = cli("follow", folder)
    assert (killed.code, "was killed" in killed.err, gone(process.pid)) == (3, True, True)

    released.set()
    folder = cli(*command, "--max-trials", 3, "--json").json["folder"]
    limited = cli("follow", folder, "--seconds", 60)
    assert (limited.code, "--max-trials" in limited.err) == (4, True), limited.err
    assert limited.json["kind"] == "eval"
    assert cli("follow", folder) == limited


@pytest.mark.slow
def test_a_run_that_is_slow_to_take_its_lock_is_not_taken_for_killed(cli, make_skill, monkeypatch, tmp_path, temporary):
    # On a busy machine, time can pass between making the lock's file and locking it.
    (tmp_path / "sitecustomize.py").write_text(
        "import fcntl, time\nflock = fcntl.flock\nfcntl.flock = lambda *given: (time.sleep(0.5), flock(*given))\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    started = cli("eval", make_skill(queries=QUERIES), "--client", "offline", "--dry-run", "--background", "--json")
    followed = cli("follow", started.json["folder"], "--seconds", 60)
    assert followed.code == 0, (followed.out, followed.err)
    assert followed.json["kind"] == "plan"


def test_following_another_folder_is_refused_and_writes_nothing(cli, tmp_path):
    ran = cli("follow", tmp_path, "--stop")
    assert (ran.code, "holds no background run" in ran.err, list(tmp_path.iterdir())) == (2, True, [])


def skill_user(skill, drafts, released, printed):
    """Plays the model of the user's own session. It yields each step, and is sent the request that follows it."""
    request = yield
    assert request.listing[PLUGIN_SKILL] == re.search("^description: (.*)", TEXT, re.MULTILINE)[1]
    request = yield LoadSkill(PLUGIN_SKILL)
    sent = commands_in(request.text.replace("\\n", "\n"))
    values = {"SKILL": skill, "CLIENT": "claude-code", "DRAFTS": drafts, "LIMIT": 40}

    def command(word):
        line = next(line for line in sent if word in line)
        return " ".join(shlex.quote(str(values.get(each, each))) for each in line.split())

    yield WriteFile(str(drafts), json.dumps([row | {"labelled_by": "model", "reviewed": False} for row in QUERIES]))
    for word in ("status", "--add", "--dry-run"):
        printed[word] = (yield RunCommand(command(word))).results[-1]
    # The call never ends by itself, so that the client ends it, with all that it can find of its processes.
    started = yield CallTool("Bash", {"command": f"{command('--background')}; tail -f /dev/null", "timeout": 6000})
    printed["--background"] = started.results[-1]
    values["FOLDER"] = re.search(r"follow (\S+)", printed["--background"])[1]
    printed["waiting"] = (yield RunCommand(f"{command('follow')} --seconds 0")).results[-1]
    released.set()
    while (result := (yield RunCommand(command("follow"))).results[-1]).startswith("Exit code 5"):
        pass
    printed["follow"], printed["SKILL.md"] = result, (skill / "SKILL.md").read_text()
    values["RUN_DIR"] = re.search(r"apply (\S+)", result)[1]
    yield RunCommand(command("apply"))
    yield Say("Applied.")


@pytest.mark.real_client
def test_in_claude_code_the_installed_skills_commands_start_a_run_that_outlives_its_call_and_gives_a_verdict(
    cli, make_skill, monkeypatch, tmp_path, temporary
):
    skill, released, printed = make_skill(parent=Path.cwd()), threading.Event(), {}
    session = skill_user(skill, tmp_path / "drafts.json", released, printed)
    next(session)
    trial = loads_when(skill.name, lambda request: on_topic(request.query, request.listing[skill.name]))

    def script(request):
        if "never fires" in request.query:
            return session.send(request)
        released.wait(120)
        return Say(covering("apple", "daisy")) if "Write a better description" in request.text else trial(request)

    for part in PLUGIN:
        shutil.copytree(ROOT / part, tmp_path / "clone" / part)
    Path("optimize-description.toml").write_text("runs = 1\ndrafts = 0\niterations = 2\n")
    with ScriptedServer(script) as server:
        HARNESS.connect(server.url, monkeypatch)
        monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        # With its background tasks on, Claude Code would keep a call that times out, and not end it.
        variables = os.environ | HARNESS.bare_variables | {"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1"}
        for arguments in (
            ["plugin", "marketplace", "add", tmp_path / "clone"],
            ["plugin", "install", "optimize-description@optimize-description"],
            ["-p", "my ledger skill never fires", "--allowed-tools", "Bash,Skill,Write"],
        ):
            subprocess.run(["claude", *arguments], env=variables, stdin=subprocess.DEVNULL, check=True, timeout=240)
        outside = cli("eval", skill, "--client", "claude-code", "--dry-run", "--json").json

    assert "ledger-report" in printed["status"]
    assert "on claude-code with" in printed["--dry-run"]
    assert "timed out" in printed["--background"]
    assert "still going" in printed["waiting"]
    assert "Verdict: likely" in printed["follow"]
    assert "model-labelled" in printed["follow"]
    assert covering("apple", "daisy") not in printed["SKILL.md"]
    assert covering("apple", "daisy") in (skill / "SKILL.md").read_text()
    # The variables of the agent's shell changed no trial, so those that were paid for inside count outside.
    assert outside["cached_trials"] >= len(QUERIES)
