import json
import shutil

from tests.support.harness import Harness

MODEL = "gemini-3.8-flash"
SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False},
}


def configure(url, home):
    (home / ".gemini").mkdir(parents=True, exist_ok=True)
    (home / ".gemini" / "settings.json").write_text(json.dumps(SETTINGS))
    return {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "dummy-key"}


def install_extension(plugin, home):
    shutil.copytree(plugin, home / ".gemini" / "extensions" / plugin.name)
    return ()


HARNESS = Harness(
    "gemini",
    "gemini",
    MODEL,
    configure,
    user_skills=".agents/skills",
    sandboxed=True,
    # Headless, the client drops each tool that needs consent. In daily use the skill tool is there.
    keeps_order=False,
    bare_command=("gemini", f"--model={MODEL}", "--allowed-tools=activate_skill"),
    bare_variables={"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_CLI_NO_RELAUNCH": "true"},
    project_skills=".gemini/skills",
    instruction_files=("GEMINI.md",),
    plugin_manifest="gemini-extension.json",
    install_plugin=install_extension,
)
