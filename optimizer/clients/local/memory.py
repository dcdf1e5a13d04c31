"""Tell the user that a model will not fit in memory, before the machine starts to swap."""

from pathlib import Path

import psutil

from optimizer.base.errors import MeasureError

_OVERHEAD = 1.2
"""About how much memory a model needs for each byte of its weights."""
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")

TRY_SMALLER = (
    "Close other programs, or name a smaller model, such as --client local:HuggingFaceTB/SmolLM2-1.7B-Instruct."
)


def require_memory(name: str, weights: int, *, loading: bool) -> None:
    """Before a download it is enough that the machine has the memory. Before `loading`, it must be free."""
    memory, needed = psutil.virtual_memory(), weights * _OVERHEAD
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else ""
    there_is = min(memory.available if loading else memory.total, int(limit) if limit.isdigit() else memory.total)
    if there_is < needed:
        has = f"{gigabytes(there_is)} is free" if loading else f"this machine has {gigabytes(there_is)}"
        raise MeasureError(f"{name} needs about {gigabytes(needed)} of memory, and {has}.", TRY_SMALLER)


def gigabytes(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"
