"""Folders that tools made, which are no part of a skill, a catalog or a set of fixtures."""

from pathlib import Path

from optimizer.base.workspace import RESULT_FILE, WORKSPACE_SUFFIX

GENERATED = frozenset(
    {
        *(".git", ".hg", ".svn", ".DS_Store"),
        *("node_modules", "site-packages", ".venv", ".tox", ".nox"),
        *("__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache"),
    }
)

_OWN_MARKS = ("journal.jsonl", f"runs/*-*-*/{RESULT_FILE}")


def is_workspace(folder: Path) -> bool:
    """The name is not enough: `google-workspace` may be a skill or a plugin, and --workspace takes any name."""
    if (folder / "SKILL.md").exists():
        return False
    if folder.name.endswith(WORKSPACE_SUFFIX):
        owner = folder.parent / folder.name.removesuffix(WORKSPACE_SUFFIX)
        marks = ("journal*", "runs", "iteration-*", "skill-snapshot")
        return (owner / "SKILL.md").exists() or any(any(folder.glob(mark)) for mark in marks)
    return (folder / "runs").is_dir() and all(any(folder.glob(mark)) for mark in _OWN_MARKS)
