"""What Copilot CLI takes from the user's home, a project and a plugin."""

from pathlib import Path

from optimizer.clients.parts import Parts, skills_in
from optimizer.skills.plugins import Plugin, PluginFinder


def of_user(home: Path, finder: PluginFinder) -> Parts:
    return Parts(skills=skills_in(home / folder for folder in (".copilot/skills", ".agents/skills")))


def of_project(root: Path, finder: PluginFinder, *, run_hooks: bool) -> Parts:
    return Parts(skills=skills_in(root / folder for folder in (".github/skills", ".agents/skills", ".claude/skills")))


def of_plugin(plugin: Plugin, *, run_hooks: bool) -> Parts | None:
    return None
