"""Readies the hooks that `--run-hooks` allows for a session of Claude Code."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from optimizer.clients.hooks import Hooks, opening_hooks
from optimizer.clients.listings import strings_in

_WORD = re.compile(r"[\w.@/-]{1,200}")


def staged_hooks(tables: Iterable[object], *, run_hooks: bool) -> Hooks:
    """A trial with earlier turns is resumed, but it stands for a fresh start. So a hook for that loses its matcher."""
    hooks = opening_hooks(tables, run_hooks=run_hooks)
    at_start = [{"hooks": group.get("hooks")} for group in hooks.kept.get("SessionStart", ()) if _at_startup(group)]
    kept = {**hooks.kept, "SessionStart": at_start}
    return replace(hooks, kept={event: groups for event, groups in kept.items() if groups})


def scripts_of(hooks: Hooks, root: Path) -> list[Path]:
    """The files under `root` that the kept hooks name. One may lie in a skill, whose scripts a trial does not have."""
    words = (word.lstrip("/") for text in strings_in(hooks.kept) for word in _WORD.findall(text))
    files = (root / word for word in words if ".." not in word and not word.endswith((".md", ".json")))
    return [file for file in files if file.is_file()]


def _at_startup(group: dict[str, Any]) -> bool:
    matcher = str(group.get("matcher") or "*")
    return "hooks" in group and ("startup" in matcher or matcher in ("*", ".*"))
