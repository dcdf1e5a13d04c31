import json

from tests.support.harness import Harness


def configure(url, home):
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{url}/v1", "apiKey": "{env:SCRIPTED_KEY}"},
        "models": {"model": {}},
    }
    folder = home / ".config" / "opencode"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "opencode.json").write_text(json.dumps({"provider": {"scripted": provider}}))
    return {"SCRIPTED_KEY": "dummy-key", "OPENCODE_DISABLE_MODELS_FETCH": "1"}


HARNESS = Harness(
    "opencode",
    "opencode",
    "scripted/model",
    configure,
    user_skills=".agents/skills",
    bare_command=("opencode", "run", "--model=scripted/model", "--title=bare"),
    # Left alone, it downloads its plugin kit and looks for an update.
    bare_variables={"npm_config_offline": "true", "OPENCODE_DISABLE_AUTOUPDATE": "1"},
    project_skills=".opencode/skills",
    instruction_files=("AGENTS.md", "CLAUDE.md"),
)
