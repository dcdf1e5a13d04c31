"""Works out which clients find a skill where it lies, and why the others pass it over."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from optimizer.base.errors import InputError
from optimizer.base.limits import MAX_SKILL_FILE_BYTES, read_limited
from optimizer.skills.frontmatter import BOM
from optimizer.skills.lint.rules import Flaw
from optimizer.skills.lint.traps import Traps, they
from optimizer.skills.model import SKILL_FILE
from optimizer.skills.plugins import Plugin, PluginFinder

_USUAL_SKILLS = "skills"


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


class Places:
    """Finds the `Placement` of skills, and reads each plugin's manifests only once for all of them."""

    def __init__(self, clients: Sequence[Traps]) -> None:
        self._clients = clients
        self._owners = {path: traps for traps in clients for path in traps.own_manifests}
        self._finder = PluginFinder(list(self._owners))
        self._broken: dict[Path, list[_Route]] = {}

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
                routes += self._through_broken_manifests(path.parent)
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
                    root = Path(text[:start], end) if start else Path("/", end)
                    yield _Route(traps, _out_of_reach(file, root, traps) or _link_in(file, file.parent, traps))

    def _through_plugin(self, file: Path, plugin: Plugin) -> Iterator[_Route]:
        for path, manifest in plugin.manifests.items():
            traps = self._owners[path]
            if any(route.traps is traps for route in self._broken_manifests_in(plugin.root)):
                continue
            search = traps.search
            declared = plugin.declared("skills", manifest) if manifest and search.declared != "ignored" else []
            usual = [] if declared and search.declared == "replaces" else [plugin.root / _USUAL_SKILLS]
            roots = [root for root in (*declared, *usual) if file.is_relative_to(root)]
            top = plugin.root if search.skips_links_in_plugins else file.parent
            editable = "" if search.declared == "ignored" else path
            for root in roots:
                yield _Route(traps, _out_of_reach(file, root, traps, editable) or _link_in(file, top, traps))
            if not roots:
                fix = _how_to_reach((*usual, *declared)[0], editable)
                yield _Route(traps, _Obstacle("folder-not-searched", f"{path} does not lead to this folder", fix))

    def _through_broken_manifests(self, folder: Path) -> list[_Route]:
        """The manifests above a skill that their client refuses, as far up as the root of its repository."""
        if folder not in self._broken:
            at_top = folder == folder.parent or (folder / ".git").exists()
            above = [] if at_top else self._through_broken_manifests(folder.parent)
            self._broken[folder] = [*self._broken_manifests_in(folder), *above]
        return self._broken[folder]

    def _broken_manifests_in(self, folder: Path) -> Iterator[_Route]:
        for path, traps in self._owners.items():
            file = os.path.join(folder, path)  # noqa: PTH118 (pathlib is slow, and this runs for every folder)
            if os.path.isfile(file) and (fault := _manifest_fault(Path(file), traps)):  # noqa: PTH113
                yield _Route(traps, _Obstacle("plugin-manifest", f"The manifest {file} {fault}"))


def _out_of_reach(file: Path, root: Path, traps: Traps, manifest: str = "") -> _Obstacle | None:
    """What stops a client's search of `root` short of the skill. `manifest` is one that could name the skill."""
    search, names = traps.search, file.parent.parts[len(root.parts) :]
    between = [root.joinpath(*names[:level]) for level in range(1, len(names))]
    if search.depth and len(names) > search.depth:
        cause = f"The folder is {len(names)} levels below {root.parent.name}/{root.name}, which is too deep"
    elif closed := next((name for name in names if search.skips_folder(name)), None):
        cause = f"The folder {closed} is hidden"
    elif search.stops_at_skills and any((folder / SKILL_FILE).exists() for folder in between):
        cause = "The folder is inside another skill"
    else:
        return None
    if any(os.path.realpath(near) == os.path.realpath(file) for near in root.glob(f"[!.]*/{SKILL_FILE}")):
        return None  # A link brings it within reach.
    return _Obstacle("folder-not-searched", cause, _how_to_reach(root, manifest))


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


def _manifest_fault(file: Path, traps: Traps) -> str:
    """Why a client refuses a manifest, in words that follow its path. Else ""."""
    rules = traps.manifest_rules
    if rules is None:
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
