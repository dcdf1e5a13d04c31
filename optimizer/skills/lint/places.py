"""Works out which clients find a skill where it lies, and why the others pass it over."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from optimizer.base.errors import InputError
from optimizer.base.limits import MAX_SKILL_FILE_BYTES, read_limited
from optimizer.skills.frontmatter import BOM
from optimizer.skills.lint.rules import Flaw
from optimizer.skills.lint.traps import Traps, they
from optimizer.skills.model import SKILL_FILE
from optimizer.skills.plugins import USUAL_SKILLS, Plugin, PluginFinder


@dataclass(frozen=True)
class Placement:
    readers: Sequence[Traps]
    """The clients in whose skills folder or plugin the skill lies. For a skill that lies in none, all of them."""
    in_plugin: bool
    flaws: Sequence[Flaw]


@dataclass(frozen=True)
class _Obstacle:
    """Why a client does not find a skill."""

    rule: str
    cause: str
    fix: str = ""


@dataclass(frozen=True)
class _Route:
    """A way in which a client may come to a skill."""

    traps: Traps
    obstacle: _Obstacle | None


@dataclass(frozen=True)
class _PluginSearch:
    """The folders of a plugin in which one client looks for skills."""

    traps: Traps
    manifest: str
    roots: Sequence[Path]


class Places:
    """Finds the `Placement` of skills, and reads each plugin's manifests only once for all of them."""

    def __init__(self, clients: Sequence[Traps]) -> None:
        self._clients = clients
        self._owners = {path: traps for traps in clients for path in traps.own_manifests}
        self._finder = PluginFinder(list(self._owners))
        self._broken_above = cache(self._find_broken_above)
        self._broken_in = cache(self._find_broken_in)
        self._searches_of = cache(self._find_searches)
        self._in_reach_of = cache(_real_files_in)

    def of(self, file: Path, other_paths: Sequence[Path] = ()) -> Placement:
        """`other_paths` lead to the same SKILL.md through links. A client needs only one path that it follows."""
        routes, in_plugin = [], False
        for path in (file, *other_paths):
            in_folders = list(self._through_skills_folders(path))
            routes += in_folders
            if plugin := self._finder.plugin_of(path.parent):
                in_plugin = True
                routes += self._through_plugin(path, plugin)
            if not in_folders:
                routes += self._broken_above(path.parent)
        routes = routes or [_Route(traps, _link_in(file, file.parent, traps)) for traps in self._clients]
        readers, hurt = [], dict[_Obstacle, list[Traps]]()
        for traps in self._clients:
            obstacles = [route.obstacle for route in routes if route.traps is traps]
            readers += [traps] if obstacles else []
            if obstacles and all(obstacles) and obstacles[0]:
                hurt.setdefault(obstacles[0], []).append(traps)
        flaws = [
            Flaw(obstacle.rule, 1, f"{obstacle.cause}, so {they(clients, 'skip')} the skill.", clients, obstacle.fix)
            for obstacle, clients in hurt.items()
        ]
        return Placement(readers, in_plugin, flaws)

    def _through_skills_folders(self, file: Path) -> Iterator[_Route]:
        text = file.parent.as_posix()
        for traps in self._clients:
            for end in traps.skill_folders:
                if (start := text.rfind(f"/{end}/")) >= 0:
                    root = Path(f"{text[:start]}/{end}")
                    yield _Route(traps, self._out_of_reach(file, root, traps) or _link_in(file, file.parent, traps))

    def _through_plugin(self, file: Path, plugin: Plugin) -> Iterator[_Route]:
        for search in self._searches_of(plugin):
            traps = search.traps
            editable = "" if traps.search.declared == "ignored" else search.manifest
            top = plugin.root if traps.search.skips_links_in_plugins else file.parent
            roots = [root for root in search.roots if file.parts[: len(root.parts)] == root.parts]
            for root in roots:
                yield _Route(traps, self._out_of_reach(file, root, traps, editable) or _link_in(file, top, traps))
            if not roots and file.parent == plugin.root:  # A plugin may be a single skill.
                yield _Route(traps, _link_in(file, top, traps))
            elif not roots:
                cause, fix = f"{search.manifest} does not lead to this folder", _how_to_reach(search.roots[0], editable)
                yield _Route(traps, _Obstacle("folder-not-searched", cause, fix))

    def _out_of_reach(self, file: Path, root: Path, traps: Traps, manifest: str = "") -> _Obstacle | None:
        """What stops a client's search of `root` short of the skill. `manifest` is one that could name the skill."""
        search, names = traps.search, file.parts[len(root.parts) : -1]
        between = (root.joinpath(*names[:level]) for level in range(1, len(names)))
        if search.depth and len(names) > search.depth:
            cause = f"The folder is {len(names)} levels below {root.parent.name}/{root.name}, which is too deep"
        elif closed := next(filter(search.skips_folder, names), None):
            cause = f"The folder {closed} is hidden"
        elif search.stops_at_skills and any((folder / SKILL_FILE).exists() for folder in between):
            cause = "The folder is inside another skill"
        else:
            return None
        if os.path.realpath(file) in self._in_reach_of(root):
            return None  # A link brings it within reach.
        return _Obstacle("folder-not-searched", cause, _how_to_reach(root, manifest))

    def _find_searches(self, plugin: Plugin) -> list[_PluginSearch]:
        searches, refusing = [], [route.traps for route in self._broken_in(plugin.root)]
        for path, manifest in plugin.manifests.items():
            traps = self._owners[path]
            declared = plugin.declared("skills", manifest) if manifest and traps.search.declared != "ignored" else []
            usual = [] if declared and traps.search.declared == "replaces" else [plugin.root / USUAL_SKILLS]
            if traps not in refusing:
                searches.append(_PluginSearch(traps, path, [*usual, *declared]))
        return searches

    def _find_broken_above(self, folder: Path) -> list[_Route]:
        """The manifests above a skill that their client refuses, as far up as the root of its repository."""
        at_top = folder == folder.parent or (folder / ".git").exists()
        return [*self._broken_in(folder), *([] if at_top else self._broken_above(folder.parent))]

    def _find_broken_in(self, folder: Path) -> list[_Route]:
        return [
            _Route(traps, _Obstacle("plugin-manifest", f"The manifest {folder / path} {fault}"))
            for path, traps in self._owners.items()
            if (fault := _manifest_fault(folder, path, traps))
        ]


def _real_files_in(root: Path) -> set[str]:
    """Where the SKILL.md of each folder directly under `root` really is."""
    return {os.path.realpath(file) for file in root.glob(f"[!.]*/{SKILL_FILE}")}


def _how_to_reach(root: Path, manifest: str) -> str:
    declare = f', or add its folder to the "skills" list in {manifest}' if manifest else ""
    return f"Move it directly under {root.parent.name}/{root.name}{declare}."


def _link_in(file: Path, top: Path, traps: Traps) -> _Obstacle | None:
    """The symbolic link that a client does not follow, on the way from the folder `top` to the file."""
    if traps.search.skips_linked_files:
        for path in (file, *file.parents[: len(file.parts) - len(top.parts) - 1]):
            if path.is_symlink():
                return _Obstacle("link-skipped", f"{path} is a symbolic link")
    return None


def _manifest_fault(folder: Path, path: str, traps: Traps) -> str:
    """Why a client refuses a manifest, in words that follow its path. Else ""."""
    rules = traps.manifest_rules
    if rules is None or not (file := folder / path).is_file():
        return ""
    try:
        text = read_limited(file, MAX_SKILL_FILE_BYTES).decode(errors="replace")
        manifest = json.loads(text.removeprefix(BOM))
    except (OSError, ValueError, RecursionError, InputError) as error:
        return f"cannot be read as JSON ({str(error).rstrip('.')})"
    if rules.refuses_bom and text.startswith(BOM):
        return "starts with a byte order mark"
    if not isinstance(manifest, dict):
        return "holds no JSON object"
    return next((f'has no "{key}"' for key in rules.needs if not manifest.get(key)), "")
