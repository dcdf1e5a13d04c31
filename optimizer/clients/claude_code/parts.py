"""What Claude Code takes from the user's home, a project and a plugin."""

import json
from pathlib import Path

from optimizer.clients.parts import Parts, defused_prompts, files_in, skills_in
from optimizer.skills.plugins import Plugin, PluginFinder

_MANIFEST = ".claude-plugin/plugin.json"
_PROMPT_KEYS = ("commands", "agents")


def of_user(home: Path, finder: PluginFinder) -> Parts:
    return Parts(skills=skills_in(home / folder for folder in (".claude/skills",)))


def of_project(root: Path, finder: PluginFinder, *, run_hooks: bool) -> Parts:
    return Parts(skills=skills_in(root / folder for folder in (".claude/skills",)))


def of_plugin(plugin: Plugin, *, run_hooks: bool) -> Parts | None:
    manifest = plugin.manifests.get(_MANIFEST)
    if manifest is None:
        return None
    prompts = [path for key in _PROMPT_KEYS for path in (plugin.root / key, *plugin.declared(key, manifest))]
    commands, unread = defused_prompts(files_in(plugin.root, prompts, ".md"))
    kept = {key: manifest[key] for key in ("name", "skills", *_PROMPT_KEYS) if key in manifest}
    return Parts(files={_MANIFEST: json.dumps(kept).encode()}, commands=commands, left_out=unread)
