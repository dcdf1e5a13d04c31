from pathlib import Path

from tests.support.harness import Harness
from tests.support.places import write_files


def configure(url, home):
    return {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy-key"}


def store_login(monkeypatch):
    """Put a made-up subscription login in the test's HOME, in place of the key."""
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    login = {"accessToken": "dummy-token", "expiresAt": 4 * 10**12, "scopes": ["user:inference"]}
    write_files(Path.home(), {".claude/.credentials.json": {"claudeAiOauth": login | {"subscriptionType": "max"}}})


HARNESS = Harness(
    "claude-code",
    "claude",
    None,
    configure,
    user_skills=".claude/skills",
    cheap=True,
    sandboxed=True,
    bare_command=("claude", "-p"),
    bare_variables={"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"},
    project_skills=".claude/skills",
    instruction_files=("CLAUDE.md", ".claude/rules/totals.md"),
    plugin_manifest=".claude-plugin/plugin.json",
    install_plugin=lambda plugin, home: ("--plugin-dir", str(plugin)),
    least_shared=0.78,  # It puts the listing after the query.
)
