import shutil
import subprocess

from tests.support.harness import Harness
from tests.support.places import write_files


def configure(url, home):
    (home / ".codex").mkdir(exist_ok=True)
    (home / ".codex/config.toml").write_text(
        'model_provider = "scripted"\n'
        "[model_providers.scripted]\n"
        'name = "scripted"\n'
        f'base_url = "{url}/v1"\n'
        'env_key = "SCRIPTED_KEY"\n'
    )
    # With plugins on, a bare Codex fetches a marketplace as it starts. As a proxy, the scripted server refuses that.
    return {"SCRIPTED_KEY": "dummy-key", "HTTPS_PROXY": url, "NO_PROXY": "127.0.0.1"}


def install_plugin(plugin, home):
    """Add a marketplace that offers the plugin, and install it from there."""
    listing = {"name": f"{plugin.name}-market", "plugins": [{"name": plugin.name, "source": f"./{plugin.name}"}]}
    market = write_files(home / listing["name"], {".agents/plugins/marketplace.json": listing})
    shutil.copytree(plugin, market / plugin.name, symlinks=True)
    for arguments in (["marketplace", "add", market], ["add", f"{plugin.name}@{market.name}"]):
        subprocess.run(["codex", "plugin", *arguments], capture_output=True, check=True)
    return ()


HARNESS = Harness(
    "codex",
    "codex",
    "gpt-5.5",
    configure,
    user_skills=".agents/skills",
    options={"features.omit_skill_descriptions": "false"},
    sandboxed=True,
    bare_command=(
        *("codex", "exec", "--model=gpt-5.5", "--disable=omit_skill_descriptions"),
        "--config=analytics.enabled=false",
    ),
    plugin_manifest=".claude-plugin/plugin.json",
    install_plugin=install_plugin,
    listing_slack=8,
)
