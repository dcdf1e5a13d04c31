"""Measure when an agent loads a skill, and find a description that loads it at the right times.

The names in `__all__` are the Python API. The modules under this package are not part of it.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from optimizer.api import apply, batch, evaluate, optimize, plan
    from optimizer.base.errors import Error, InputError, Interrupted, LimitReached, MeasureError
    from optimizer.base.monitor import Monitor
    from optimizer.jobs.batch.results import BatchResult
    from optimizer.jobs.evaluate import EvalResult
    from optimizer.jobs.optimize.results import OptimizeResult
    from optimizer.jobs.settings import EvalSettings, OptimizeSettings

__all__ = [
    "BatchResult",
    "Error",
    "EvalResult",
    "EvalSettings",
    "InputError",
    "Interrupted",
    "LimitReached",
    "MeasureError",
    "Monitor",
    "OptimizeResult",
    "OptimizeSettings",
    "apply",
    "batch",
    "evaluate",
    "optimize",
    "plan",
]

_HOMES = (
    "base.errors",
    "base.monitor",
    "api",
    "jobs.settings",
    "jobs.evaluate",
    "jobs.optimize.results",
    "jobs.batch.results",
)


def __getattr__(name: str) -> object:
    """Names are imported on first use, so that the command line starts quickly."""
    for home in _HOMES if name in __all__ else ():
        if found := getattr(import_module(f"optimizer.{home}"), name, None):
            return found
    raise AttributeError(f"module 'optimizer' has no attribute {name!r}")
