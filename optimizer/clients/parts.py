"""What a client takes from a project, a plugin or the user's home, in the form that a trial may have.

Each agent CLI's package has a `parts.py` that is a `PartsReader`. It needs no installed program.
"""

import glob
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from optimizer.clients.settings import SettingsTable, value_at
from optimizer.skills.copy import defused_prompt
from optimizer.skills.discover import find_skill_files
from optimizer.skills.model import EVALS_FOLDER, SKILL_FILE
from optimizer.skills.plugins import Manifest, Plugin, PluginFinder
from optimizer.skills.trees import scan_tree

Content = bytes | Path
"""A file's bytes, or the user's file, to be copied as it is."""


@dataclass(frozen=True)
class Parts:
    """Files are named by their path in the trial folder or, for a plugin, from its root."""

    skills: Sequence[Path] = ()
    """The folder of each skill that the client finds here, the winner of a name clash first. A plugin gives none."""
    plugins: Sequence[Plugin] = ()
    """The plugins that are switched on here."""
    files: Mapping[str, Content] = field(default_factory=dict)
    """Instructions, manifests and settings, with nothing left in them that could act."""
    commands: Mapping[str, Content] = field(default_factory=dict)
    """Commands and subagents, defused. They compete with skills, so `--no-siblings` leaves them out."""
    work_files: Mapping[str, Path] = field(default_factory=dict)
    """Scripts and the like. Only a session that does real work, or that runs hooks, gets them."""
    left_out: Sequence[str] = ()
    """What the client would use and a trial does not, each as a phrase such as "the MCP servers in .mcp.json"."""
    plugins_off: Sequence[Plugin] = ()
    """The user's plugins that a project switches off."""
    winning: Collection[str] = ()
    """Those of the user's `commands` that win over a project's of the same path. The project's win otherwise."""


class PartsReader(Protocol):
    def of_user(self, home: Path, finder: PluginFinder) -> Parts:
        """What the user has installed for every project."""

    def of_project(self, root: Path, finder: PluginFinder, *, run_hooks: bool) -> Parts:
        """What the client takes from its own folders in a project, and any instructions that git ignores."""

    def of_plugin(self, plugin: Plugin, *, run_hooks: bool) -> Parts | None:
        """None where the client cannot load this as a plugin. Its skills are then staged one by one."""


def skills_in(folders: Iterable[Path], *, nested: bool = False) -> list[Path]:
    """The folder of each skill that lies directly in these folders or, with `nested`, at any depth."""
    present = [folder for folder in folders if os.path.isdir(folder)]  # noqa: PTH112
    if nested:
        return [file.parent for folder in present for file in find_skill_files([folder])[0]]
    return [file.parent for folder in present for file in sorted(folder.glob(f"*/{SKILL_FILE}"))]


def files_in(root: Path, paths: Iterable[Path], suffix: str = "") -> dict[str, Path]:
    """The files at or under these paths, by their path from `root`. A link that leads out of it is not followed."""
    real_root = root.resolve()
    inside = (file for path in paths for file in _files_under(path) if file.resolve().is_relative_to(real_root))
    return {file.relative_to(root).as_posix(): file for file in inside if file.name.endswith(suffix)}


def files_named(root: Path, names: Iterable[str], suffix: str = "") -> dict[str, Path]:
    """As `files_in`, for those of these paths from `root` that are files."""
    return files_in(root, filter(os.path.isfile, (root / name for name in names)), suffix)


def own_files(folder: Path, pattern: str, staged_in: str) -> dict[str, Path]:
    """The user's files that match a pattern, by their path in the trial folder.

    Unlike a project's links, the user's own are followed: many keep these files in another repository.
    """
    names = sorted(glob.glob(pattern, root_dir=folder, recursive=True))  # noqa: PTH207
    return {f"{staged_in}/{Path(name).as_posix()}": folder / name for name in names if (folder / name).is_file()}


def switched_plugins(switches: Mapping[str, object], find: Callable[[str], Plugin | None]) -> Parts:
    """The plugins that some settings switch on and off, in their order. `find` is given the key of a switch."""
    on = {key: find(key) for key, is_on in switches.items() if is_on}
    return Parts(
        plugins=list(filter(None, on.values())),
        plugins_off=list(filter(None, map(find, switches.keys() - on.keys()))),
        left_out=[f"the plugin {key}, which is not installed" for key, plugin in on.items() if plugin is None],
    )


def settings_left_out(settings: SettingsTable, keys_by_words: Mapping[str, Sequence[str]], source: str) -> list[str]:
    """A phrase for each group of dotted keys of which the settings have one."""
    return [f"{words} in {source}" for words, keys in keys_by_words.items() if any(value_at(settings, k) for k in keys)]


def is_portable(plugin: Plugin) -> bool:
    """Whether the `plugin.json` at its root declares the Agent Plugins format, which several clients share."""
    return str(plugin.manifests.get("plugin.json", {}).get("$schema")).startswith("https://agent-plugins.org/")


def parts_left_out(folders: Sequence[Path], manifest: Manifest, parts: Mapping[str, Sequence[str]]) -> list[str]:
    """A phrase for each of these parts that a plugin has. Each has its manifest key, and then its usual paths."""
    return [
        f"the {words}"
        for words, (key, *paths) in parts.items()
        if manifest.get(key) or any((folder / path).exists() for folder in folders for path in paths)
    ]


def links_out(root: Path, paths: Iterable[Path]) -> list[str]:
    """A phrase for each link at or under these paths that `files_in` does not follow."""
    present = (each for path in paths if path.exists() for each in (path, *path.glob("**/*")))
    outside = {path for path in present if not path.resolve().is_relative_to(root.resolve())}
    tops = sorted(path.relative_to(root).as_posix() for path in outside if outside.isdisjoint(path.parents))
    return [f"{name}, which links to a place outside its folder" for name in tops]


def defused_prompts(files: Mapping[str, Path]) -> tuple[dict[str, bytes], list[str]]:
    """Commands or subagents with nothing that could act, and a phrase for each that had to be left out."""
    texts = {name: defused_prompt(file) for name, file in files.items()}
    unread = [f"{name}, whose frontmatter cannot be read" for name, text in texts.items() if text is None]
    return {name: text.encode() for name, text in texts.items() if text is not None}, unread


def helper_files(plugin: Plugin, loaded: Iterable[Path]) -> dict[str, Path]:
    """The files that a plugin's skills and hooks may use: all but its skills, hidden files and what is `loaded`.

    `loaded` is every file and folder that the client would act on by itself, such as its hooks and servers.
    """
    skipped = {*plugin.skill_folders, *loaded}
    hidden = [name for name in os.listdir(plugin.root) if name.startswith(".")]  # noqa: PTH208
    files = {name: plugin.root / name for name in scan_tree(plugin.root, [*hidden, EVALS_FOLDER]).files}
    skipped |= {file.parent for file in files.values() if file.name == SKILL_FILE}
    skipped = skipped - {plugin.root} | {plugin.root / SKILL_FILE}  # A skill at the root shares its files with it.
    return {name: file for name, file in files.items() if skipped.isdisjoint((file, *file.parents))}


def _files_under(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    elif path.is_dir():
        yield from (file for file in sorted(path.rglob("*")) if file.is_file())
