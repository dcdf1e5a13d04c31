"""Who got a query that a skill missed, and whether the user can change that."""

from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from optimizer.clients.registry import plugin_manifests
from optimizer.skills.model import Skill
from optimizer.skills.plugins import PluginFinder
from optimizer.trials.setup import Layout, Setup
from optimizer.trials.triggers import QueryResult

TakerKind = Literal["own_skill", "own_command", "own_subagent", "other_plugin", "bundled_skill", "bundled_subagent"]


class Taker(NamedTuple):
    name: str
    kind: TakerKind


class Takers:
    """Finds the takers of one skill's queries on one client."""

    def __init__(self, skill: Skill, setup: Setup, client: str) -> None:
        self._skill = skill
        self._setup = setup
        self._layout = setup.layouts.get(client, Layout())
        self._finder = PluginFinder(plugin_manifests())

    def of(self, result: QueryResult) -> Taker | None:
        """What loaded, or else was given the task, in at least half of the trials that missed."""
        for counts, kind_of in ((result.neighbours, self._kind_of_load), (result.subagents, self._kind_of_subagent)):
            name = max(counts, key=counts.__getitem__, default="")
            if name and 2 * counts[name] >= result.not_triggered:
                return Taker(name, kind_of(name))
        return None

    def _kind_of_load(self, name: str) -> TakerKind:
        if name not in self._setup.by_name:
            return self._kind_of_file(name, "own_command") or "bundled_skill"
        return "own_skill" if self._is_kept_with_the_skill(self._setup.by_name[name]) else "other_plugin"

    def _kind_of_subagent(self, name: str) -> TakerKind:
        return self._kind_of_file(name, "own_subagent") or "bundled_subagent"

    def _kind_of_file(self, name: str, own: TakerKind) -> TakerKind | None:
        """The kind of a command or subagent that the set-up has. A client lists one under its file's name."""
        parts = name.casefold().split(":")
        plugins = {
            place.plugin
            for place in self._layout.commands
            if PurePosixPath(place.path.casefold()).name.partition(".")[0] == parts[-1]
        }
        # A subagent may have another name than its file, but it still has its plugin's prefix.
        plugins = {plugin for plugin in self._layout.plugins if plugin.casefold() in parts[:-1]} or plugins
        if not plugins:
            return None
        place = self._layout.places.get(self._skill.name)
        return own if plugins & {"", place.plugin if place else ""} else "other_plugin"

    def _is_kept_with_the_skill(self, neighbour: Skill) -> bool:
        """A loose skill is taken for the user's own, and so is one in the skill's plugin or in a plugin beside it."""
        own, theirs = (self._finder.plugin_of(each.folder) for each in (self._skill, neighbour))
        return theirs is None or (own is not None and own.root.parent == theirs.root.parent)
