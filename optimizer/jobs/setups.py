"""What a result records of its set-up."""

from pathlib import Path

from optimizer.trials.settings import SetupSettings
from optimizer.trials.setup import Setup, SetupSummary


class SetupUsed(SetupSummary):
    """The set-up's summary, with the other settings that a later command needs to build the same one."""

    catalog: tuple[Path, ...] = ()
    fixtures: Path | None = None
    siblings: bool = True
    installed: bool = False

    @classmethod
    def of(cls, settings: SetupSettings, setup: Setup | None = None) -> "SetupUsed":
        """A job that ran no trial has no `setup`."""
        project = settings.project and settings.project.resolve()
        return cls(
            **dict(setup.summary() if setup else SetupSummary(project=project, run_hooks=settings.run_hooks)),
            catalog=tuple(folder.resolve() for folder in settings.catalog),
            fixtures=settings.fixtures and settings.fixtures.resolve(),
            siblings=settings.siblings,
            installed=settings.installed,
        )
