"""The commands that `status` suggests, each with those of the user's own flags that it needs."""

from collections.abc import Sequence
from pathlib import Path

from optimizer.base.commands import command
from optimizer.jobs.settings import StatusSettings
from optimizer.jobs.table import JOBS
from optimizer.queries.paths import are_named_files

_CARRIED = (
    "queries",
    "column",
    "exclude",
    "client",
    "model",
    "client_option",
    "catalog",
    "project",
    "fixtures",
    "workspace",
)
_FOR_TREES = frozenset({"exclude"})


class NextSteps:
    def __init__(self, settings: StatusSettings) -> None:
        self._settings = settings

    @property
    def paths(self) -> Sequence[Path]:
        return self._settings.paths

    @property
    def names_query_files(self) -> bool:
        """Whether `--queries` names files one by one."""
        return bool(self._settings.queries) and are_named_files(self._settings.queries)

    def on_skill(self, job: str, path: Path, *flags: str | Path, without: Sequence[str] = ()) -> str:
        """`without` names those of the user's settings to leave out."""
        return command(job, path, *flags, *self._carried(job, {*_FOR_TREES, *without}))

    def on_tree(self, job: str, *flags: str | Path, without: Sequence[str] = ()) -> str:
        return command(job, *self.paths, *flags, *self._carried(job, set(without)))

    def _carried(self, job: str, left_out: set[str]) -> list[str | Path]:
        """A value from a settings file is not carried, as the next command reads that file too."""
        settings, taken = self._settings, JOBS[job].settings_model.model_fields
        flags: list[str | Path] = []
        for name in _CARRIED:
            value = getattr(settings, name, None)
            if value and name in taken and name not in left_out and name not in settings.origins:
                values = ["=".join(pair) for pair in value.items()] if isinstance(value, dict) else value
                for each in values if isinstance(values, list | tuple) else [values]:
                    flags += [f"--{name.replace('_', '-')}", each]
        return flags
