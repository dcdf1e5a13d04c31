"""What a result records of its set-up, of its method, and of the flags that chose its skills and queries."""

from pathlib import Path
from typing import Any, Self

from optimizer.base.documents import Record, RunDocument
from optimizer.base.settings import Settings
from optimizer.trials.budget import Spend
from optimizer.trials.settings import SetupSettings, TrialSettings
from optimizer.trials.setup import Setup, SetupSummary
from optimizer.trials.window import Window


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


class MeasuredRun(RunDocument):
    """A result of `eval`, `optimize` or `check`, with the method that its scores depend on and what it cost."""

    fixtures_hash: str
    runs: int
    threshold: float
    window: int
    working_turns: bool = False
    """Whether the window counted only working turns, and closed at a write."""
    setup: SetupUsed = SetupUsed()
    spend: Spend
    seconds: float


def method_fields(settings: TrialSettings, setup: Setup) -> dict[str, Any]:
    """The fields of a `MeasuredRun` that follow from its settings and its set-up."""
    return {
        "fixtures_hash": setup.fixtures_hash,
        "threshold": settings.threshold,
        "window": Window.of(settings.window).turns,
        "working_turns": settings.window is None,
        "setup": SetupUsed.of(settings, setup),
    }


class QueryChoice(Record):
    """The flags that chose the skills and queries of a run, as far as a later command must repeat them."""

    exclude: tuple[str, ...] = ()
    queries: tuple[Path, ...] = ()
    column: tuple[str, ...] = ()

    @classmethod
    def of(cls, settings: Settings, **others: object) -> Self:
        """What came from a settings file is left out, as it will come from there again."""
        given = {name: value for name, value in settings if name in cls.model_fields and name not in settings.origins}
        queries = [Path(path).absolute() for path in given.get("queries", ())]
        return cls.model_validate(given | {"queries": queries} | others)
