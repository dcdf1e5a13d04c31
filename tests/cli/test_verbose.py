"""`--verbose` shows each client command and its outcome, and no credential."""

import os
import re

import pytest

from tests.support.cases import QUERIES, ideal
from tests.support.harnesses.claude_code import HARNESS
from tests.support.scripted.script import loads_when
from tests.support.scripted.server import ScriptedServer

SECRET = "open-sesame-123"


@pytest.fixture
def logged(cli, make_skill):
    """Run `eval --verbose`, and return the lines about its sessions without their numbers."""

    def run(*flags, queries=QUERIES):
        ran = cli("eval", make_skill(queries=queries), "--runs", 1, "--json", "--verbose", *flags)
        assert "kind" in ran.json, "standard output must still be one JSON document"
        return re.findall(r"(?m)^#\d+ (.*)", ran.err)

    return run


def test_each_session_has_its_command_and_its_outcome(logged, agent):
    agent.script = ideal
    lines = logged("--client", agent.spec)
    assert lines.count(f"{agent.spec} runs: {agent.path}") == len(agent.requests) == len(lines) / 2
    for query, should_load in QUERIES.items():
        [line] = [line for line in lines if query in line]
        assert ("loaded ledger-report" if should_load else "loaded no skill") in line


def test_nothing_is_shown_without_the_flag(cli, logged, make_skill, agent):
    agent.script = ideal
    assert logged("--client", agent.spec)
    assert " runs: " not in cli("eval", make_skill(), "--client", agent.spec, "--runs", 1, "--fresh").err


def test_a_query_is_shown_as_plain_text(logged, agent):
    lines = "\n".join(logged("--client", agent.spec, queries={"[bold]sum[/bold] it \x1b[2J": True, "sing": False}))
    assert "[bold]sum[/bold] it" in lines and "\x1b" not in lines


def test_a_key_that_a_failing_client_prints_is_hidden(logged, monkeypatch, tmp_path):
    monkeypatch.setenv("SERVICE_API_KEY", SECRET)
    program = tmp_path / "failing"
    program.write_text('#!/bin/sh\necho "It failed." >&2\necho "$SERVICE_API_KEY was refused" >&2\nexit 1\n')
    program.chmod(0o755)
    lines = "\n".join(logged("--client", f"command:{program}"))
    assert "It failed. *** was refused" in lines and SECRET not in lines


def test_a_credential_in_a_command_is_hidden(logged, monkeypatch, tmp_path):
    (tmp_path / "codex").write_text("#!/bin/sh\necho 3.1.4\n")
    (tmp_path / "codex").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    options = [f"experimental_bearer_token={SECRET}", f"base_url=http://me:{SECRET}@127.0.0.1/v1"]
    flags = [word for option in options for word in ("--client-option", f"model_providers.own.{option}")]
    lines = "\n".join(logged("--client", "codex", *flags))
    assert "experimental_bearer_token=***" in lines and SECRET not in lines


@pytest.mark.real_client
def test_a_real_client_is_shown_without_its_key(logged, monkeypatch):
    with ScriptedServer(loads_when("ledger-report", lambda request: "sum" in request.query)) as server:
        HARNESS.connect(server.url, monkeypatch)
        lines = "\n".join(logged(*HARNESS.flags, queries={"sum it": True, "sing": False}))
    assert re.search(r"runs: \S*claude\S* .*stream-json", lines)
    assert re.search(r'loaded ledger-report .* for "sum it"', lines)
    assert "dummy-key" not in lines
