"""What OpenCode takes from the user's home and a project.

OpenCode runs the programs that it finds in a `.opencode` folder, so a trial gets only text from there: skills,
instructions, and agents that are written afresh from a few harmless fields.
"""

import glob
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from optimizer.base.errors import InputError
from optimizer.clients.instructions import plain_texts
from optimizer.clients.opencode.settings import AGENTS_FOLDER, PROJECT_CONFIGS
from optimizer.clients.opencode.user import AGENT, instruction_names, is_switched_off, users_config, users_folders
from optimizer.clients.parts import Content, Parts, files_in, files_named, own_files, settings_left_out, skills_in
from optimizer.clients.settings import SettingsTable, merged, picked, read_each, strings_in, value_at
from optimizer.skills.frontmatter import read_skill_text
from optimizer.skills.plugins import Plugin, PluginFinder

_AGENT_FOLDERS = ("agent", "agents")
_AGENT_FIELDS = ("description", "mode", "hidden", "disable")
_AGENT_NAME = re.compile(r"\w[\w -]*(?:/\w[\w -]*)*")

# Each of these would change a session in daily use, and is named where the project has it.
_KEYS_LEFT_OUT = {
    "the MCP servers": ("mcp",),
    "the plugins": ("plugin", "plugins"),
    "the permissions": ("permission", "tools", f"agent.{AGENT}.permission", f"agent.{AGENT}.tools"),
    "the model and providers": ("model", "provider", f"agent.{AGENT}.model"),
    "the formatters and language servers": ("formatter", "lsp"),
    "the default agent": ("default_agent",),
    "the references": ("references", "reference"),
    "the skills from URLs": ("skills.urls",),
    "the commands, which the model is never shown,": ("command",),
}
_FOLDERS_LEFT_OUT = {
    "the plugins in {}": ("plugin", "plugins"),
    "the tools in {}": ("tool", "tools"),
    "the commands in {}, which the model is never shown": ("command", "commands"),
}


def of_user(home: Path, finder: PluginFinder) -> Parts:
    config, folders = users_config(), users_folders(home)
    named = [home / path[2:] if path.startswith("~/") else Path(path) for path in _skill_paths(config)]
    # What the user's settings say of the main agent reaches every trial, with the rest of those settings.
    others = merged(config, {"agent": {AGENT: None}})
    own = (own_files(folder, f"{name}/**/*.md", ".opencode") for folder in folders for name in _AGENT_FOLDERS)
    agents, unread = _agents(others, (file for files in own for file in files.items()))
    return Parts(
        skills=_skills(home, [*filter(Path.is_absolute, named)], folders[::-1]),
        commands=agents,
        left_out=[*unread, *(["your skills from URLs"] if value_at(config, "skills.urls") else [])],
    )


def of_project(root: Path, finder: PluginFinder, *, run_hooks: bool) -> Parts:
    if is_switched_off("PROJECT_CONFIG"):
        return Parts(skills=_skills(root, [], []))
    own = root / ".opencode"
    configs, left_out = read_each(files_named(root, PROJECT_CONFIGS))
    config = merged(*configs.values())
    files: dict[str, Content] = {**plain_texts(root, files_named(root, instruction_names()))}
    for name, settings in configs.items():
        instructions, unusable = _instructions(root, list(strings_in(settings.get("instructions"))))
        if instructions:
            files |= plain_texts(root, instructions)
            files[name] = json.dumps({"instructions": list(instructions)}).encode()
        left_out += [f"the instructions from {source}, which is no file in the project" for source in unusable]
        left_out += settings_left_out(settings, _KEYS_LEFT_OUT, name)
    for words, names in _FOLDERS_LEFT_OUT.items():
        left_out += [words.format(f".opencode/{name}") for name in names if (own / name).is_dir()]
    named = _skill_paths(config)
    left_out += [f"the skills in {path}, outside the project" for path in named if not _stays_inside(path)]
    agents, unread = _agents(config, files_in(root, (own / name for name in _AGENT_FOLDERS), ".md").items())
    return Parts(
        skills=_skills(root, [root / path for path in named if _stays_inside(path)], [own]),
        files=files,
        commands=agents,
        left_out=[*left_out, *unread],
    )


def of_plugin(plugin: Plugin, *, run_hooks: bool) -> Parts | None:
    """OpenCode's own plugins are programs, not bundles of skills."""
    return None


def _skills(root: Path, named: Sequence[Path], own: Sequence[Path]) -> list[Path]:
    """The skills in the folders that the settings name, in OpenCode's `own` folders, and in those of other clients."""
    shared = [] if is_switched_off("EXTERNAL_SKILLS") else [".agents"]
    if shared and not is_switched_off("CLAUDE_CODE", "CLAUDE_CODE_SKILLS"):
        shared.append(".claude")
    folders = [*named, *(folder / name for folder in own for name in ("skills", "skill"))]
    return skills_in([*folders, *(root / name / "skills" for name in shared)], nested=True)


def _skill_paths(config: SettingsTable) -> list[str]:
    return list(strings_in(value_at(config, "skills.paths")))


def _stays_inside(path: str) -> bool:
    return not (Path(path).anchor or path.startswith("~") or "://" in path or ".." in PurePosixPath(path).parts)


def _instructions(root: Path, patterns: Sequence[str]) -> tuple[dict[str, Path], list[str]]:
    """The files that the patterns match inside the project, and the patterns that match none there."""
    found: dict[str, Path] = {}
    unusable = []
    for pattern in patterns:
        names = sorted(glob.glob(pattern, root_dir=root, recursive=True)) if _stays_inside(pattern) else []  # noqa: PTH207
        # OpenCode would expand a `{file:…}` in a name.
        files = {name: file for name, file in files_named(root, names).items() if "{" not in name}
        found |= files
        unusable += [] if files else [pattern]
    return found, unusable


def _agents(config: SettingsTable, files: Iterable[tuple[str, Path]]) -> tuple[dict[str, bytes], list[str]]:
    """A file for each agent in the settings or in one of the `files`, and a phrase for each that had to be left out.

    Each of those comes with its path from the trial folder, such as `.opencode/agent/clerk.md`.
    """
    agents = config["agent"] if isinstance(config.get("agent"), dict) else {}
    unread = []
    for name, file in files:
        try:
            text = read_skill_text(file)
        except InputError:
            unread.append(f"{name}, whose frontmatter cannot be read")
            continue
        agent = str(text.values.get("name") or name.split("/", 2)[2].removesuffix(".md"))
        agents = merged(agents, {agent: text.values | {"prompt": text.body}})
    unread += [f"the agent {name!r}, whose name no file can have" for name in agents if not _AGENT_NAME.fullmatch(name)]
    if "{file:" in str(value_at(agents, f"{AGENT}.prompt")):
        unread.append(f"the {AGENT} agent's prompt, which is in another file")
    usable = {name: _agent_file(fields) for name, fields in agents.items() if _AGENT_NAME.fullmatch(name)}
    return {f"{AGENTS_FOLDER}/{name}.md": text.encode() for name, text in usable.items() if text}, unread


def _agent_file(fields: Any) -> str:
    """The agent as Markdown. Empty where it changes nothing that the model is shown."""
    kept = picked(fields, _AGENT_FIELDS) if isinstance(fields, Mapping) else {}
    prompt = str(value_at(fields, "prompt") or "")
    prompt = "" if "{file:" in prompt else prompt
    return f"---\n{json.dumps(kept, default=str)}\n---\n{prompt}" if kept or prompt else ""
