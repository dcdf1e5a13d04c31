"""Choosing a client by name, or by what is installed."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from optimizer.base.errors import InputError, MeasureError
from optimizer.clients.registry import AGENT_CLIS, default_client, is_client_setting, open_client
from optimizer.jobs.settings import EvalSettings
from optimizer.trials.choice import open_clients

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="stands in for clients with shell scripts")


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    def write(name, text="#!/bin/sh\necho '3.1.4 (A client)'\n"):
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)

    return write


def test_the_default_is_the_first_agent_cli_then_the_api_then_offline(install, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://gateway.example/v1")
    assert default_client() == "offline"
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    assert default_client() == "anthropic"
    install("gemini")
    assert default_client() == "gemini"
    install("claude")
    assert default_client() == "claude-code"


@pytest.mark.parametrize(("typed", "meant"), [("claude", "claude-code"), ("Codex", "codex"), ("gemni:pro", "gemini")])
def test_an_unknown_name_gets_a_suggestion(typed, meant):
    with pytest.raises(InputError, match=f"Did you mean {meant}"):
        open_client(typed, None, {})


@pytest.mark.parametrize(
    ("typed", "told"),
    [
        ("ollama:qwen3:8b", "openai:qwen3:8b .* usually http://localhost:11434/v1"),
        ("vLLM", "openai:MODEL .*:8000/v1"),
        ("lm-studio", "openai:MODEL .*:1234/v1"),
        ("llama.cpp", "openai:MODEL .*:8080/v1"),
        ("groq", "openai:MODEL .* OPENAI_BASE_URL"),
    ],
)
def test_a_model_servers_name_points_to_the_openai_client(typed, told):
    with pytest.raises(InputError, match=told):
        open_client(typed, None, {})


@pytest.mark.parametrize("name", AGENT_CLIS)
def test_a_missing_client_gets_its_install_command(name):
    with pytest.raises(MeasureError, match="npm install -g"):
        open_client(name, None, {})


def test_a_broken_install_is_reported(install):
    install("claude", "#!/no/such/interpreter\n")
    with pytest.raises(MeasureError, match="does not start"):
        open_client("claude-code", None, {})


def test_a_model_may_hold_colons_and_the_version_is_asked_for(install):
    install("claude")
    info = open_client("claude-code:us.claude-v1:0", "other", {}).info
    assert (info.model, info.version) == ("us.claude-v1:0", "3.1.4")


@pytest.mark.parametrize("options", [{"colour": "red"}, {"effort": "some"}, {"listing_budget": "lots"}])
def test_a_bad_claude_code_option_is_refused_by_name(options):
    with pytest.raises(InputError, match=next(iter(options))):
        open_client("claude-code", None, options)


@pytest.mark.parametrize("content", [b"", b"{", b"[]", b"\xff\xfe\x00", b'{"model": 3, "env": [], "apiKeyHelper": {}}'])
def test_damaged_claude_code_settings_are_passed_over_as_it_does(install, content):
    install("claude")
    (Path.home() / ".claude").mkdir()
    (Path.home() / ".claude/settings.json").write_bytes(content)
    assert open_client("claude-code", None, {}).info.model is None


def test_the_users_listing_budget_is_recorded_since_it_changes_the_answer(install, monkeypatch):
    install("claude")
    monkeypatch.setenv("SLASH_COMMAND_TOOL_CHAR_BUDGET", "20000")
    assert open_client("claude-code", None, {}).info.options == {"listing_budget": "20000"}


def test_an_option_goes_to_the_clients_that_have_it(install, tmp_path):
    install("claude")
    install("gemini")

    def options(key):
        specs = ("claude-code", "gemini", "offline")
        clients = open_clients(EvalSettings(skill=tmp_path, client=specs, client_option={key: "high"}))
        return [client.info.options for client in clients]

    assert options("effort") == [{"effort": "high"}, {}, {}]
    with pytest.raises(InputError, match="None of these clients has the option 'efort'"):
        options("efort")
    with pytest.raises(InputError, match="gemini client has no option 'effort'"):
        options("gemini:effort")


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        *((path, True) for path in ("app/.Claude/settings.json", "opencode.jsonc", ".git/config", ".github/mcp.json")),
        *((path, False) for path in (".github/workflows/ci.yml", ".github/skills.md", "docs/.github/skills/a.md")),
    ],
)
def test_the_files_that_any_client_takes_settings_from_are_known(path, expected):
    assert is_client_setting(Path(path)) is expected


def test_reading_the_clients_facts_imports_no_client_and_no_slow_library():
    code = "import sys, optimizer.clients.registry; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert [
        name for name in imported if name in ("pydantic", "yaml", "anthropic", "openai") or name.endswith(".client")
    ] == []
