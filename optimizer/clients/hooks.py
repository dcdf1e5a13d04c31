"""Cuts hooks down to those that `--run-hooks` lets run. Several clients write hooks as Claude Code does.

A table of hooks has a list for each event. An item of that list is a hook, or a group with its hooks under `hooks`.
"""

import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from optimizer.clients.parts import files_in, files_named
from optimizer.clients.settings import read_each, strings_in
from optimizer.skills.plugins import Manifest, Plugin

OPENING_EVENTS = ("SessionStart", "UserPromptSubmit")
"""Hooks for these add to what the model gets before its first turn."""

_WORD = re.compile(r"(?:\$\w+)?([\w.@/-]{1,200})")
"""A word of a command, without a variable in front of it."""
_NO_SCRIPT = re.compile(r"\.\.|\.(?:md|jsonc?|toml|rules)$|(?:^|/)\.[^/]*$", re.IGNORECASE)
"""A path that leads up, or to a prompt, to settings or to a hidden file such as `.env`."""


@dataclass(frozen=True)
class Hooks:
    kept: Mapping[str, list[Any]]
    """The hooks that may run, as one table."""
    left_out: Sequence[str]
    """Phrases for `Parts.left_out`, if any hook is not kept."""

    def as_file(self, name: str, **header: object) -> dict[str, bytes]:
        """For `Parts.files`: a file of this name with the `header` and the kept hooks, if any hook is kept."""
        return {name: json.dumps({**header, "hooks": self.kept}).encode()} if self.kept else {}

    def scripts(self, root: Path) -> dict[str, Path]:
        """The files under `root` that the kept hooks name. One may lie in a skill, whose scripts a trial lacks."""
        words = (word.lstrip("/") for text in strings_in(self.kept) for word in _WORD.findall(text))
        return files_named(root, (word for word in words if not _NO_SCRIPT.search(word)))


@dataclass(frozen=True)
class _Unread:
    """Stands in for the table of a file that cannot be read."""

    phrase: str


def opening_hooks(tables: Sequence[object], events: Collection[str] = OPENING_EVENTS, *, run_hooks: bool) -> Hooks:
    """With `run_hooks`, the hooks for these events that run a command. One that calls a URL or a model is not kept."""
    kept: dict[str, list[Any]] = {}
    dropped = set()
    for table in tables:
        for event, items in table.items() if isinstance(table, dict) else ():
            for item in items if isinstance(items, list) else ():
                harmless = _commands_only(item) if run_hooks and event in events else None
                if harmless and (applied := _at_start(harmless) if event == "SessionStart" else harmless):
                    kept.setdefault(event, []).append(applied)
                if harmless != item:
                    dropped.add(event)
    advice = "" if run_hooks or dropped.isdisjoint(events) else " (see --run-hooks)"
    unread = [table.phrase for table in tables if isinstance(table, _Unread)]
    return Hooks(kept, [*unread, *([f"hooks for {', '.join(sorted(dropped))}{advice}"] if dropped else [])])


def hook_tables(root: Path, files: Iterable[Path]) -> list[object]:
    """The table under `hooks` in each of these JSON files, for `opening_hooks`."""
    readable, unread = read_each(files_in(root, filter(Path.is_file, files)))
    return [*(settings.get("hooks") for settings in readable.values()), *map(_Unread, unread)]


def plugin_hook_tables(plugin: Plugin, manifest: Manifest, usual: Iterable[str]) -> list[object]:
    """The tables that a manifest holds or names or, if it has no `hooks`, those in the plugin's `usual` files."""
    if (declared := manifest.get("hooks")) is None:
        return hook_tables(plugin.root, (plugin.root / name for name in usual))
    inline = (each for each in (declared if isinstance(declared, list) else [declared]) if isinstance(each, dict))
    return [
        *hook_tables(plugin.root, plugin.declared("hooks", manifest)),
        *(each.get("hooks", each) for each in inline),
    ]


def _at_start(item: dict[str, Any]) -> dict[str, Any] | None:
    """A trial with earlier turns is resumed, but it stands for a fresh start. So a hook for that loses its matcher."""
    matcher = str(item.get("matcher") or "*")
    applies = "startup" in matcher or matcher in ("*", ".*")
    return {key: value for key, value in item.items() if key != "matcher"} if applies else None


def _commands_only(item: object) -> dict[str, Any] | None:
    if not isinstance(item, dict):
        return None
    if not isinstance(item.get("hooks"), list):
        return item if item.get("type", "command") == "command" else None
    hooks = list(filter(None, map(_commands_only, item["hooks"])))
    return item | {"hooks": hooks} if hooks else None
