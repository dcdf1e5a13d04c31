from tests.support.harness import Harness


def configure(url, home):
    (home / ".codex").mkdir(exist_ok=True)
    (home / ".codex/config.toml").write_text(
        'model_provider = "scripted"\n'
        "[model_providers.scripted]\n"
        'name = "scripted"\n'
        f'base_url = "{url}/v1"\n'
        'env_key = "SCRIPTED_KEY"\n'
    )
    return {"SCRIPTED_KEY": "dummy-key"}


HARNESS = Harness(
    "codex",
    "codex",
    "gpt-5.5",
    configure,
    user_skills=".agents/skills",
    options={"features.omit_skill_descriptions": "false"},
    sandboxed=True,
)
