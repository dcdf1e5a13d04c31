"""`inspect`, and the same check before a paid run, on the real Claude Code. Each status is compared with a request."""

import os
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from optimizer.jobs.inspect import shadowing_copies
from optimizer.trials.assembly import assemble
from optimizer.trials.session import Request, run_session
from optimizer.trials.settings import SetupSettings
from tests.support.harnesses.claude_code import HARNESS
from tests.support.ledger import DESCRIPTION, NAME, write_skill

SMALL_CONTEXT = "claude-haiku-4-5"
real_client = pytest.mark.real_client


@pytest.fixture
def connected(server, monkeypatch):
    HARNESS.connect(server.url, monkeypatch)


@pytest.fixture
def crowd(tmp_path):
    for number in range(50):
        write_skill(tmp_path / "crowd", f"aa-skill-{number}", f"Handles task {number}. " * 18)
    return tmp_path / "crowd"


@pytest.fixture
def fake_claude(tmp_path, monkeypatch):
    """A `claude` that knows its version, and fails at all else."""
    if sys.platform == "win32":
        pytest.skip("needs a shell script")
    program = tmp_path / "bin" / "claude"
    program.parent.mkdir()
    program.write_text('#!/bin/sh\n[ "$1" = --version ] && echo 9.9.9 && exit\necho "unknown option" >&2\nexit 1\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")


def listed_in_a_trial(server, skill, catalog=(), model=None):
    client = replace(HARNESS, model=model).open()
    setup, _ = assemble(skill, SetupSettings(catalog=catalog), [client.info.name])
    run_session(client, setup, Request("hello"))
    return server.requests[-1].listing.get(NAME)


@real_client
@pytest.mark.parametrize(
    ("description", "fields", "status", "cause"),
    [
        (DESCRIPTION, "", "full", ""),
        ("Use for: <ledgers> & “books”.\n\n- sums: totals\n- checks", "", "full", ""),
        ("Sums a ledger. " * 120, "", "truncated", "1,536 characters"),
        (DESCRIPTION, "disable-model-invocation: true\n", "absent", "disable-model-invocation"),
        (DESCRIPTION, "paths: ['*.csv']\n", "full", ""),
    ],
    ids=["plain", "several-lines", "too-long", "hidden", "paths"],
)
def test_it_shows_what_a_trial_sends(cli, connected, server, tmp_path, description, fields, status, cause):
    skill = write_skill(tmp_path, description=description, fields=fields)
    ran = cli("inspect", skill.folder, *HARNESS.flags, "--json")
    (result,) = ran.json["results"]
    assert (ran.code, ran.json["kind"], result["client"], result["status"]) == (0, "inspect", "claude-code", status)
    assert cause in result["cause"]
    assert ("paths_matched" in [notice["code"] for notice in ran.json["notices"]]) == ("paths" in fields)
    assert server.requests == []
    assert result["shown"] == (listed_in_a_trial(server, skill) or "")
    assert not (tmp_path / f"{NAME}-workspace").exists()


@real_client
def test_a_crowded_listing_gives_the_name_only_and_its_cure_works(cli, connected, server, tmp_path, crowd):
    skill = write_skill(tmp_path, description=DESCRIPTION * 5)
    command = ("inspect", skill.folder, *HARNESS.flags, "--model", SMALL_CONTEXT, "--catalog", crowd, "--json")

    (crowded,) = cli(*command).json["results"]
    assert (crowded["status"], crowded["shown"]) == ("name_only", "")
    assert crowded["listing"]["skills"] > 50 > crowded["listing"]["name_only"] > 40
    assert listed_in_a_trial(server, skill, [crowd], SMALL_CONTEXT) == ""

    option = crowded["cure"].split("--client-option ")[1].split()[0]
    (cured,) = cli(*command, "--client-option", option).json["results"]
    assert (cured["status"], cured["listing"]["name_only"]) == ("full", 0)
    assert "=".join(*cured["info"]["options"].items()) == option


@real_client
def test_a_run_whose_description_is_not_shown_exits_3_and_spends_nothing(cli, connected, server, make_skill, crowd):
    skill = make_skill(description=DESCRIPTION * 5, queries={"Sum my accounts": True, "Tell me a joke": False})
    ran = cli("eval", skill, "--client", f"claude-code:{SMALL_CONTEXT}", "--catalog", crowd)
    assert (ran.code, server.requests) == (3, [])
    assert "listing_budget=" in ran.err


@real_client
def test_a_description_that_the_client_misreads_is_not_called_cut(cli, connected, tmp_path):
    skill = write_skill(tmp_path)
    skill.file.write_text("\n" + skill.file.read_text())
    (result,) = cli("inspect", skill.folder, *HARNESS.flags, "--json").json["results"]
    assert (result["status"], result["shown"]) == ("name_only", "---")
    assert "first line" in result["cure"]


@real_client
def test_it_needs_no_login_and_warns_of_a_copy_in_home(cli, connected, tmp_path, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    monkeypatch.setattr("optimizer.jobs.inspect.installed_clis", lambda: ["claude-code"])
    old = write_skill(Path.home() / ".claude/skills", description="An older text.")
    ran = cli("inspect", write_skill(tmp_path, description="[bold]Sums[/bold] a ledger.").folder)
    assert ran.code == 0
    assert "shown in full" in ran.out
    assert "[bold]Sums[/bold] a ledger." in ran.out
    assert f"the copy at {old.folder} loads, not this one. It has another description." in ran.out


def test_only_a_copy_that_wins_shadows_the_skill(fake_claude, tmp_path):
    client = HARNESS.open()
    in_project = write_skill(tmp_path / "project/.claude/skills")
    assert list(shadowing_copies(client, in_project)) == []

    in_home = write_skill(Path.home() / ".claude/skills")
    write_skill(Path.cwd() / ".claude/skills")
    assert [(copy.path, copy.same_description) for copy in shadowing_copies(client, in_project)] == [
        (in_home.folder, True)
    ]
    assert list(shadowing_copies(client, in_home)) == []


def test_a_link_to_the_skill_is_no_other_copy(fake_claude, tmp_path):
    skill = write_skill(tmp_path)
    (Path.home() / ".claude/skills").mkdir(parents=True)
    (Path.home() / ".claude/skills" / NAME).symlink_to(skill.folder)
    assert list(shadowing_copies(HARNESS.open(), skill)) == []


def test_a_client_that_sends_no_request_exits_3_with_what_it_said(cli, fake_claude, tmp_path):
    ran = cli("inspect", write_skill(tmp_path).folder, "--json")
    assert ran.code == 3
    assert "unknown option" in ran.json["error"]["message"]


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        ((), 3, "npm install -g"),
        (("--client", "codex"), 3, "npm install -g @openai/codex"),
        (("--client", "offline"), 2, "no listing to inspect"),
    ],
)
def test_with_no_agent_cli_it_says_what_to_do(cli, tmp_path, flags, code, words):
    ran = cli("inspect", write_skill(tmp_path).folder, *flags)
    assert ran.code == code
    assert words in ran.err


@real_client
def test_a_skill_that_is_shown_and_would_not_load_gets_a_notice(cli, connected, tmp_path):
    skill = write_skill(tmp_path, fields="allowed-tools: Read\n")
    result = cli("inspect", skill.folder, *HARNESS.flags, "--json").json
    assert result["results"][0]["status"] == "full"
    assert "needs-approval" in [notice["code"] for notice in result["notices"]]


@real_client
def test_a_skills_paths_are_explained_once(cli, connected, tmp_path):
    skill = write_skill(tmp_path, fields='paths: "*.eml"\n')
    notices = cli("inspect", skill.folder, *HARNESS.flags, "--json").json["notices"]
    assert [each["code"] for each in notices] == ["paths_matched"]
