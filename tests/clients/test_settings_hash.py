"""`settings_hash` follows the user's settings that decide which model answers, and nothing else of theirs."""

import json
import os
import sys
from pathlib import Path

import pytest

from optimizer.clients.registry import AGENT_CLIS, open_client
from tests.support.harnesses.claude_code import HARNESS
from tests.support.scripted.script import loads_when

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="stands in for clients with shell scripts")

CLAUDE, CODEX = ".claude/settings.json", ".codex/config.toml"
GEMINI, COPILOT, OPENCODE = ".gemini/settings.json", ".copilot/settings.json", ".config/opencode/opencode.json"
PROVIDER = 'model_provider = "own"\n[model_providers.own]\n'

# Each row is a client, a variable or a file in HOME, and its content. The tests put two values in place of VALUE.
DECIDING = [
    ("claude-code", "ANTHROPIC_DEFAULT_SONNET_MODEL", "VALUE"),
    ("claude-code", "ANTHROPIC_MODEL", "VALUE"),
    ("claude-code", "ANTHROPIC_BASE_URL", "http://127.0.0.1:VALUE"),
    ("claude-code", "CLAUDE_CODE_USE_BEDROCK", "VALUE"),
    ("claude-code", "CLAUDE_CODE_DISABLE_1M_CONTEXT", "VALUE"),
    ("claude-code", CLAUDE, {"model": "VALUE"}),
    ("claude-code", CLAUDE, {"env": {"ANTHROPIC_DEFAULT_OPUS_MODEL": "VALUE"}}),
    ("codex", "OPENAI_BASE_URL", "https://VALUE.example"),
    ("codex", ".codex/.env", "export OPENAI_BASE_URL=https://VALUE.example"),
    ("codex", CODEX, 'model_reasoning_effort = "VALUE"'),
    ("codex", CODEX, "[skills]\nmax_context_tokens = VALUE"),
    ("codex", CODEX, PROVIDER + 'base_url = "https://VALUE.example"'),
    ("codex", ".codex/AGENTS.md", "Use VALUE skills."),
    ("gemini", "GEMINI_MODEL", "VALUE"),
    ("gemini", "GOOGLE_GEMINI_BASE_URL", "https://VALUE.example"),
    ("gemini", ".gemini/.env", "GEMINI_MODEL=VALUE"),
    ("gemini", GEMINI, {"modelConfigs": {"overrides": [{"maxOutputTokens": "VALUE"}]}}),
    ("gemini", GEMINI, {"security": {"auth": {"selectedType": "VALUE"}}}),
    ("opencode", OPENCODE, {"agent": {"build": {"variant": "VALUE"}}}),
    ("opencode", OPENCODE, {"provider": {"own": {"options": {"baseURL": "https://VALUE.example"}}}}),
    ("opencode", OPENCODE, {"provider": {"portkey": {"options": {"baseURL": "https://VALUE.example"}}}}),
    ("opencode", OPENCODE, {"permission": {"skill": {"VALUE": "deny"}}}),
    ("opencode:openai/gpt", "OPENAI_BASE_URL", "https://VALUE.example"),
    ("copilot", "SKILL_CHAR_BUDGET", "VALUE"),
    ("copilot", "COPILOT_PROVIDER_BASE_URL", "https://VALUE.example"),
    ("copilot", "COPILOT_PROVIDER_MAX_PROMPT_TOKENS", "VALUE"),
    ("copilot", COPILOT, {"effortLevel": "VALUE"}),
    ("copilot", ".copilot/providers.json", {"providers": [{"baseUrl": "https://VALUE.example"}]}),
    ("anthropic", "ANTHROPIC_BASE_URL", "https://VALUE.example"),
    ("openai:qwen", "OPENAI_BASE_URL", "http://127.0.0.1:VALUE/v1"),
]
CREDENTIALS = [
    ("claude-code", "ANTHROPIC_API_KEY", "VALUE"),
    ("claude-code", "ANTHROPIC_CUSTOM_HEADERS", "Authorization: VALUE"),
    ("claude-code", "ANTHROPIC_BASE_URL", "https://me:VALUE@gateway.example/v1?key=VALUE"),
    ("claude-code", CLAUDE, {"apiKeyHelper": "echo VALUE", "env": {"ANTHROPIC_AUTH_TOKEN": "VALUE"}}),
    ("codex", ".codex/.env", "OPENAI_API_KEY=VALUE"),
    ("codex", CODEX, PROVIDER + 'experimental_bearer_token = "VALUE"\nhttp_headers = {X-Login = "VALUE"}'),
    ("gemini", "GEMINI_API_KEY", "VALUE"),
    ("gemini", ".gemini/.env", "GOOGLE_API_KEY=VALUE"),
    ("opencode:own/big", OPENCODE, {"provider": {"own": {"options": {"apiKey": "VALUE"}}}}),
    ("opencode:own/big", OPENCODE, {"provider": {"own": {"models": {"big": {"headers": {"X-Login": "VALUE"}}}}}}),
    ("opencode:own/big", OPENCODE, {"provider": {"own": {"models": {"big": {"apiKeys": ["VALUE"]}}}}}),
    ("opencode:own/big", OPENCODE, {"provider": {"own": {"models": {"big": {"apikeys": {"a": "VALUE"}}}}}}),
    ("opencode:own/big", OPENCODE, {"provider": {"own": {"models": {"big": {"licensekey": "VALUE"}}}}}),
    ("copilot", "COPILOT_PROVIDER_API_KEY", "VALUE"),
    ("copilot", "COPILOT_PROVIDER_BEARER_TOKEN", "VALUE"),
    ("copilot", "COPILOT_PROVIDER_HEADERS", "VALUE"),
    ("copilot", ".copilot/providers.json", {"providers": [{"apiKey": "VALUE"}]}),
    ("openai:qwen", "OPENAI_API_KEY", "VALUE"),
    ("openai:qwen", "OPENAI_BASE_URL", "https://me:VALUE@gateway.example/v1?key=VALUE"),
    ("anthropic", "ANTHROPIC_API_KEY", "VALUE"),
    ("anthropic", "ANTHROPIC_BASE_URL", "https://me:VALUE@gateway.example"),
]
WITHOUT_EFFECT = [
    ("claude-code:opus", "ANTHROPIC_MODEL", "VALUE"),
    ("claude-code", CLAUDE, {"theme": "VALUE"}),
    ("claude-code", CLAUDE, {"skillOverrides": {}, "claudeMdExcludes": [], "disableBundledSkills": False}),
    ("claude-code", CLAUDE, {"includeGitInstructions": True, "outputStyle": "default"}),
    ("copilot", COPILOT, {"disabledSkills": []}),
    ("codex:gpt", CODEX, 'model = "VALUE"'),
    ("codex", CODEX, '[projects."/VALUE"]\ntrust_level = "trusted"\n[features]\napps = "VALUE"'),
    ("codex", CODEX, '[model_providers.unused]\nbase_url = "https://VALUE.example"'),
    ("gemini:pro", "GEMINI_MODEL", "VALUE"),
    ("gemini", GEMINI, {"ui": {"theme": "VALUE"}}),
    ("opencode:own/big", OPENCODE, {"model": "a/VALUE", "provider": {"a": {"options": {"baseURL": "VALUE"}}}}),
    ("copilot:gpt", COPILOT, {"model": "VALUE", "theme": "VALUE"}),
    ("offline", "ANTHROPIC_BASE_URL", "https://VALUE.example"),
    (f"command:{sys.executable}", "ANTHROPIC_MODEL", "VALUE"),
]


@pytest.fixture(autouse=True)
def stand_ins(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    for name in ("claude", "codex", "gemini", "opencode", "copilot"):
        (tmp_path / name).write_text("#!/bin/sh\necho 3.1.4\n")
        (tmp_path / name).chmod(0o755)


@pytest.fixture
def hashes(monkeypatch):
    def with_each_value(spec, place, content):
        found = []
        for value in ("1111", "2222"):
            text = (content if isinstance(content, str) else json.dumps(content)).replace("VALUE", value)
            if place.startswith("."):
                (Path.home() / place).parent.mkdir(parents=True, exist_ok=True)
                (Path.home() / place).write_text(text)
            else:
                monkeypatch.setenv(place, text)
            found.append(open_client(spec, None, {}).info.settings_hash)
        return found

    return with_each_value


@pytest.mark.parametrize("spec", [*AGENT_CLIS, "anthropic", "openai:gpt"])
def test_it_is_empty_for_a_user_with_no_settings(spec):
    assert open_client(spec, None, {}).info.settings_hash == ""


@pytest.mark.parametrize(("spec", "place", "content"), DECIDING)
def test_it_changes_with_a_setting_that_decides_the_answer(hashes, spec, place, content):
    assert len({"", *hashes(spec, place, content)}) == 3


@pytest.mark.parametrize(("spec", "place", "content"), CREDENTIALS)
def test_it_holds_no_credential(hashes, spec, place, content):
    first, second = hashes(spec, place, content)
    assert first == second


@pytest.mark.parametrize(("spec", "place", "content"), WITHOUT_EFFECT)
def test_a_setting_with_no_effect_on_the_session_leaves_it_empty(hashes, spec, place, content):
    assert hashes(spec, place, content) == ["", ""]


@pytest.mark.parametrize(
    ("spec", "key"),
    [("codex", "model_verbosity"), ("gemini", "model.name"), ("opencode", "agent.build.variant"), ("copilot", "model")],
)
def test_a_client_option_is_not_one_of_the_users_settings(spec, key):
    assert open_client(spec, None, {key: "low"}).info.settings_hash == ""


def test_a_variable_that_an_opencode_setting_names_counts_by_its_value(hashes):
    hashes("opencode:own/big", OPENCODE, {"provider": {"own": {"options": {"baseURL": "{env:GATEWAY}"}}}})
    assert len(set(hashes("opencode:own/big", "GATEWAY", "https://VALUE.example"))) == 2


def test_a_codex_instructions_file_counts_by_its_content(hashes):
    hashes("codex", CODEX, 'model_instructions_file = "own.md"')
    assert len(set(hashes("codex", ".codex/own.md", "Use VALUE skills."))) == 2


@pytest.mark.parametrize("path", ["./own.md", "~/.config/opencode/own.md"])
def test_an_opencode_prompt_file_counts_by_its_content(hashes, path):
    hashes("opencode", OPENCODE, {"agent": {"build": {"prompt": f"{{file:{path}}}"}}})
    assert len(set(hashes("opencode", ".config/opencode/own.md", "Use VALUE skills."))) == 2


@pytest.mark.real_client
def test_another_model_behind_an_alias_is_paid_for_and_a_new_key_is_not(cli, make_skill, server, monkeypatch):
    HARNESS.connect(server.url, monkeypatch)
    server.script = loads_when("ledger-report", lambda request: False)
    skill = make_skill(queries={"sum the ledger": True, "write a haiku": False})

    def reused_trials(variable, value):
        monkeypatch.setenv(variable, value)
        return cli("eval", skill, "--client", "claude-code:sonnet", "--runs", 1, "--json").json["spend"]["cached"]

    assert reused_trials("ANTHROPIC_DEFAULT_SONNET_MODEL", "claude-sonnet-4-5") == 0
    assert reused_trials("ANTHROPIC_API_KEY", "another-dummy-key") >= 2
    assert reused_trials("ANTHROPIC_DEFAULT_SONNET_MODEL", "claude-sonnet-4-6") == 0
