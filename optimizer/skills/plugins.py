"""Finds the plugin that a skill belongs to, from the plugin's manifest or from its entry in a marketplace."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from optimizer.base.errors import InputError
from optimizer.base.limits import MAX_SKILL_FILE_BYTES, read_limited
from optimizer.skills.discover import find_skill_files
from optimizer.skills.model import SKILL_FILE

Manifest = Mapping[str, Any]

MARKETPLACE_FILE = ".claude-plugin/marketplace.json"
_MARKETPLACE_FILES = (
    MARKETPLACE_FILE,
    ".github/plugin/marketplace.json",
    ".plugin/marketplace.json",
    "marketplace.json",
)
MARKETPLACE_MANIFEST = ".claude-plugin/plugin.json"
"""The manifest that an entry in a marketplace stands in for."""

USUAL_SKILLS = "skills"


@dataclass(frozen=True)
class Plugin:
    """Skills, commands and subagents that are installed as one. Several plugins may share a root."""

    name: str
    root: Path
    manifests: Mapping[str, Manifest] = field(compare=False)
    """Each client's manifest, by its path from the root."""
    only_declared: bool = False
    """It holds only the skills that its manifest names, and not all that are in the usual folder."""

    def declared(self, key: str, manifest: Manifest | None = None) -> list[Path]:
        """The paths that one manifest, or else any, gives under a key such as `skills`. None lies outside the root."""
        values = [each.get(key) for each in ([manifest] if manifest else self.manifests.values())]
        paths = (path for value in values for path in _listed(value))
        found = (self.root / path for path in paths if isinstance(path, str) and ".." not in Path(path).parts)
        return list(dict.fromkeys(path for path in found if path.is_relative_to(self.root) and _exists(path)))

    @cached_property
    def skill_folders(self) -> tuple[Path, ...]:
        """The folder of each of its skills, at any depth. With no folder for skills, the root may be one itself."""
        usual = [] if self.only_declared else [self.root / USUAL_SKILLS]
        roots = [root for root in (*usual, *self.declared("skills")) if root.is_dir()]
        single = [root for root in roots or [self.root] if (root / SKILL_FILE).is_file()]
        files, _ = find_skill_files([root for root in roots if root not in single])
        return tuple(dict.fromkeys([*(file.parent for file in files), *single]))


class PluginFinder:
    """Reads each folder's manifests once. `manifest_paths` are those of all clients, from a plugin's root.

    With `within`, nothing is read that lies outside that folder, which must be resolved.
    """

    def __init__(self, manifest_paths: Sequence[str], within: Path | None = None) -> None:
        self._within = within
        self.faults: list[str] = []
        """Why each manifest that was passed over could not be read."""
        self._manifest_paths = manifest_paths
        self._first_names = {path.partition("/")[0] for path in (*manifest_paths, *_MARKETPLACE_FILES)}
        self._defined: dict[Path, dict[Path, Plugin]] = {}

    def may_read(self, path: Path) -> bool:
        return self._within is None or path.resolve().is_relative_to(self._within)

    def plugin_of(self, skill_folder: Path) -> Plugin | None:
        """The plugin that holds a skill. The search goes up as far as the root of the skill's repository."""
        for folder in (skill_folder, *skill_folder.parents):
            if plugin := self._defined_in(folder).get(skill_folder):
                return plugin
            if folder != skill_folder and (folder / ".git").exists():
                break
        return None

    def plugin_at(self, root: Path, entry: Manifest | None = None, *, only_declared: bool = False) -> Plugin | None:
        """The plugin in a folder. `entry` is what a marketplace says of it, which fills in for its manifest."""
        manifests = {path: found for path in self._manifest_paths if (found := self._read(root / path)) is not None}
        if entry is not None:
            own = manifests.pop(MARKETPLACE_MANIFEST, {})
            skills = [*_listed(entry.get("skills")), *([] if only_declared else _listed(own.get("skills")))]
            manifests = {MARKETPLACE_MANIFEST: {**entry, **own, **({"skills": skills} if skills else {})}, **manifests}
        names = (manifest.get("name") for manifest in manifests.values())
        name = next((name for name in names if isinstance(name, str) and name.strip()), None)
        return Plugin(name, root, manifests, only_declared) if name else None

    def listed_in(self, marketplace: Path) -> Iterator[Plugin]:
        """The plugins of a marketplace that lie in its own folder."""
        listing = next(filter(None, (self._read(marketplace / name) for name in _MARKETPLACE_FILES)), {})
        metadata, entries = listing.get("metadata"), listing.get("plugins")
        base = metadata.get("pluginRoot", "") if isinstance(metadata, dict) else ""
        for entry in entries if isinstance(entries, list) else ():
            source = entry.get("source") if isinstance(entry, dict) else None
            if isinstance(source, str) and ".." not in Path(source).parts and not Path(source).anchor:
                roots = (marketplace / source, marketplace / str(base) / source)
                root = next((root for root in roots if _is_folder_in(root, marketplace)), None)
                divided = root == marketplace and "skills" in entry  # Several entries may share that root.
                if root and (plugin := self.plugin_at(root, entry, only_declared=divided)):
                    yield plugin

    def _defined_in(self, folder: Path) -> dict[Path, Plugin]:
        """The plugins that a folder's manifest or marketplace defines, by the folder of each of their skills."""
        if folder not in self._defined:
            # Most folders have no manifest, which one listing shows.
            may_define = not self._first_names.isdisjoint(_names_in(folder))
            plugins = [*self.listed_in(folder), *filter(None, [self.plugin_at(folder)])] if may_define else []
            self._defined[folder] = {skill: plugin for plugin in reversed(plugins) for skill in plugin.skill_folders}
        return self._defined[folder]

    def _read(self, file: Path) -> Manifest | None:
        try:
            if not file.is_file() or not self.may_read(file):
                return None
            manifest = json.loads(read_limited(file, MAX_SKILL_FILE_BYTES))
            if isinstance(manifest, dict):
                return manifest
            fault = f"{file} does not hold a JSON object."
        except (OSError, ValueError, RecursionError, InputError) as error:
            fault = f"{file} cannot be read: {str(error).rstrip('.')}."
        if fault not in self.faults:
            self.faults.append(fault)
        return None


def _exists(path: Path) -> bool:
    """`Path.exists` raises where a manifest gives a name that is too long."""
    return os.path.exists(path)  # noqa: PTH110


def _is_folder_in(folder: Path, top: Path) -> bool:
    return _exists(folder) and folder.is_dir() and folder.resolve().is_relative_to(top.resolve())


def _names_in(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208
    except OSError:
        return []


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [] if value is None else [value]
