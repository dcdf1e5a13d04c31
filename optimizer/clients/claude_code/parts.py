"""What Claude Code takes from the user's home, a project and a plugin."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from optimizer.clients.claude_code.plugins import LISTED, MANIFEST, hook_settings, plugin_parts, plugins_of
from optimizer.clients.claude_code.settings import (
    PROJECT_ROOT,
    PROJECT_SETTINGS,
    SettingsFile,
    read_settings_file,
    users_folder,
)
from optimizer.clients.hooks import opening_hooks
from optimizer.clients.instructions import name_in, with_imports
from optimizer.clients.parts import (
    Content,
    Parts,
    defused_prompts,
    files_in,
    files_named,
    links_out,
    own_files,
    skills_in,
)
from optimizer.clients.settings import SettingsTable, merged, table_at
from optimizer.skills.plugins import Plugin, PluginFinder

_INHERITED = ("CLAUDE.md", "CLAUDE.local.md")
"""Claude Code reads these in every folder above the one where it starts."""
_INSTRUCTIONS = (*_INHERITED, "AGENTS.md", ".claude/CLAUDE.md", ".claude/rules", ".claude/output-styles")
_SCRIPT_FOLDERS = ("hooks", "scripts", "helpers", "lib", "bin")
"""The folders in `.claude` where projects keep what their hooks and skills run."""

_FRONTMATTER = re.compile(r"\A\ufeff?---[ \t]*\r?\n(.*?)^---[ \t]*\r?\n?", re.DOTALL | re.MULTILINE)
_LONGEST_FIRST_LINE = 100


def of_user(home: Path, finder: PluginFinder) -> Parts:
    folder = users_folder(home)
    listed = (own_files(folder, f"{kind}/**/*{ending}", ".claude") for kind, ending in LISTED.items())
    commands, unread = _defused({name: file for found in listed for name, file in found.items()})
    switched = plugins_of(read_settings_file(folder / "settings.json").content, home, None, finder)
    return Parts(
        skills=skills_in([folder / "skills"]),
        plugins=[*switched.plugins, *filter(None, map(finder.plugin_at, _plugins_among_skills(folder)))],
        commands=commands,
        left_out=[*unread, *switched.left_out],
        winning={name for name in commands if name.startswith(".claude/commands/")},
    )


def of_project(root: Path, finder: PluginFinder, *, run_hooks: bool) -> Parts:
    own = root / ".claude"
    instructions, elsewhere = _instructions(root)
    settings = _of_settings(root, finder, run_hooks=run_hooks)
    listed = (files_in(root, [own / kind], ending) for kind, ending in LISTED.items())
    commands, unread = _defused({name: file for found in listed for name, file in found.items()})
    read = (*_INSTRUCTIONS, *PROJECT_SETTINGS, *(f".claude/{kind}" for kind in LISTED))
    links = links_out(root, (root / name for name in read))
    return Parts(
        skills=skills_in([own / "skills"]),
        plugins=settings.plugins,
        plugins_off=settings.plugins_off,
        files={**instructions, **settings.files},
        commands=commands,
        work_files={**files_in(root, (own / name for name in _SCRIPT_FOLDERS)), **settings.work_files},
        left_out=[*elsewhere, *settings.left_out, *unread, *links, *_never_staged(root)],
    )


def of_plugin(plugin: Plugin, *, run_hooks: bool) -> Parts | None:
    manifest = plugin.manifests.get(MANIFEST)
    return None if manifest is None else plugin_parts(plugin, manifest, run_hooks=run_hooks)


def _of_settings(root: Path, finder: PluginFinder, *, run_hooks: bool) -> Parts:
    """A project's settings files as they are staged, with the plugins and the hooks' scripts that they name."""
    present = files_named(root, PROJECT_SETTINGS)
    settings = {name: read_settings_file(file) for name, file in present.items()}
    whole = merged(*(file.content for file in settings.values()))
    switched = plugins_of(whole, Path.home(), root, finder)
    left_out = list(switched.left_out)
    files: dict[str, Content] = {}
    scripts: dict[str, Path] = {}
    for name, file in settings.items():
        tables = [] if whole.get("disableAllHooks") is True else [table_at(file.content, "hooks")]
        hooks = opening_hooks(tables, run_hooks=run_hooks)
        if kept := _in_copy(file.preferences, root) | hook_settings(hooks):
            files[name] = json.dumps(kept, indent=2).encode()
        scripts |= hooks.scripts(root)
        left_out += [f"{phrase} in {name}" for phrase in hooks.left_out] + _not_kept(name, file)
    return replace(switched, files=files, work_files=scripts, left_out=left_out)


def _instructions(root: Path) -> tuple[dict[str, Path], list[str]]:
    files, others = with_imports(root, files_in(root, (root / name for name in _INSTRUCTIONS), ".md"))
    outside = ((file, target) for file, target in others if name_in(root, target) is None)
    above = (parent / name for parent in root.parents for name in _INHERITED)
    return files, [
        *(f"{file}, which lies above the project" for file in above if file.is_file()),
        *(f"{target}, which {file.name} imports from outside the project" for file, target in outside),
    ]


def _defused(files: Mapping[str, Path]) -> tuple[dict[str, Content], list[str]]:
    """A workflow stays as it is, since it needs a tool that is always refused."""
    of_kind = {kind: {n: f for n, f in files.items() if n.startswith(f".claude/{kind}/")} for kind in LISTED}
    commands, unread_commands = _defused_commands(of_kind["commands"])
    agents, unread_agents = defused_prompts(of_kind["agents"])
    return {**commands, **agents, **of_kind["workflows"]}, unread_commands + unread_agents


def _defused_commands(files: Mapping[str, Path]) -> tuple[dict[str, bytes], list[str]]:
    """As `defused_prompts`, for a project's or a user's commands, which are listed by their first line if need be."""
    texts, unread = defused_prompts(files)
    for name, text in texts.items():
        original = _first_line(files[name].read_text(encoding="utf-8", errors="replace"))
        if original and original != _first_line(text.decode()):
            texts[name] = _with_description(text.decode(), original).encode()
    return texts, unread


def _first_line(text: str) -> str:
    """What stands in for a missing description. Empty where there is a description."""
    front = _FRONTMATTER.match(text)
    if front and re.search(r"^description *:", front[1], re.MULTILINE):
        return ""
    line = text[front.end() if front else 0 :].strip().partition("\n")[0].strip()
    line = re.sub(r"^#+\s+", "", line)
    return line if len(line) <= _LONGEST_FIRST_LINE else f"{line[: _LONGEST_FIRST_LINE - 3]}..."


def _with_description(text: str, description: str) -> str:
    # An escaped dash cannot end the frontmatter early, which would make the rest of the line a command again.
    field = "description: " + json.dumps(description, ensure_ascii=False).replace("-", r"\u002d") + "\n"
    front = _FRONTMATTER.match(text)
    return f"{text[: front.start(1)]}{field}{text[front.start(1) :]}" if front else f"---\n{field}---\n{text}"


def _in_copy(preferences: SettingsTable, root: Path) -> SettingsTable:
    """The preferences without the path of the user's own folder."""
    patterns = [pattern.replace(root.as_posix(), PROJECT_ROOT) for pattern in preferences.get("claudeMdExcludes", ())]
    return preferences | ({"claudeMdExcludes": patterns} if patterns else {})


def _not_kept(name: str, file: SettingsFile) -> list[str]:
    if file.fault:
        return [f"{name}, which Claude Code ignores too, since {file.fault}"]
    parts = [words for key, words in file.left_out.items() if key != "hooks"]
    if file.variables.keys() - file.preferences.get("env", {}).keys():
        parts.append("variables")
    return [f"the {words} in {name}" for words in parts]


def _never_staged(root: Path) -> list[str]:
    """Claude Code takes up a `.claude` folder further down once the agent has worked on a file beside it."""
    nested = sorted(folder for pattern in ("*/.claude", "*/*/.claude") for folder in root.glob(pattern))
    names = [folder.relative_to(root).as_posix() for folder in nested]
    return [
        *(["the MCP servers in .mcp.json"] if (root / ".mcp.json").exists() else []),
        *(f"the folder {name}" for name in names if not name.startswith(("node_modules/", "."))),
        *(f"the plugin in .claude/skills/{folder.name}" for folder in _plugins_among_skills(root / ".claude")),
    ]


def _plugins_among_skills(config: Path) -> list[Path]:
    return [file.parents[1] for file in sorted(config.glob(f"skills/*/{MANIFEST}"))]
