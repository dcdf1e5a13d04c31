"""Folders that tools made, which are no part of a skill, a catalog or a set of fixtures."""

from pathlib import Path

from optimizer.base.workspace import RESULT_FILE, WORKSPACE_SUFFIX

SERVICE_FOLDER = ".optimize-description"

GENERATED = frozenset(
    {
        SERVICE_FOLDER,
        *(".git", ".hg", ".svn", ".DS_Store"),
        *("node_modules", "site-packages", ".venv", ".tox", ".nox"),
        *("__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache"),
    }
)

_RUN_RESULTS = f"runs/{'[0-9]' * 8}-{'[0-9]' * 6}-*/{RESULT_FILE}"
_JOURNAL_START = b'{"format_version":'


def is_workspace(folder: Path) -> bool:
    """The name is not enough: `google-workspace` may be a skill or a plugin, and --workspace takes any name."""
    if (folder / "SKILL.md").exists():
        return False
    if folder.name.endswith(WORKSPACE_SUFFIX):
        owner = folder.parent / folder.name.removesuffix(WORKSPACE_SUFFIX)
        marks = ("runs", "iteration-*", "skill-snapshot")
        if (owner / "SKILL.md").exists() or any(any(folder.glob(mark)) for mark in marks):
            return True
    return _is_journal(folder / "journal.jsonl") or ((folder / "runs").is_dir() and any(folder.glob(_RUN_RESULTS)))


def _is_journal(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(len(_JOURNAL_START)) == _JOURNAL_START
