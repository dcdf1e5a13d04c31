"""The settings that every job with a client shares."""

from pathlib import Path
from typing import Any, Literal

from pydantic import field_validator

from optimizer.base.settings import CLIENT, INPUT, LIMITS, METHOD, OUTPUT, Many, Settings, setting
from optimizer.clients.registry import NAMES
from optimizer.trials.deadline import limits_in_words

Schedule = Literal["lean", "full"]

VERBOSE_HELP = "Show each client command and its outcome on standard error, with no credential."

# Declarations that several jobs use without sharing a base class.
CATALOG = setting((), "Other skills to install as neighbours.", "DIR", INPUT, file=True, request=True)
FIXTURES = setting(None, "Files to put in the folder where the agent works.", "DIR", INPUT, file=True, request=True)
PROJECT = setting(
    None,
    "Run in a copy of this project, with its instructions, skills and git state.",
    "DIR",
    INPUT,
    file=True,
    request=True,
    form="Project folder",
)
RUNS = setting(3, "Repeats of each query or case.", "N", METHOD, file=True, request=True, form="Repeats", ge=1, le=100)
WORKSPACE = setting(
    None, "Where results go.", "DIR", OUTPUT, file=True, request=True, shown_default="NAME-workspace, beside the input"
)


def time_limit(seconds: float | None = None, *, shown_default: str = "") -> Any:
    """The declaration of `timeout`, whose default depends on the job. With None, a session times out on silence."""
    return setting(
        seconds,
        "The time limit of one session.",
        "SECONDS",
        LIMITS,
        file=True,
        request=True,
        shown_default=shown_default,
        gt=0,
        le=86_400,
    )


class SetupSettings(Settings):
    """What a session finds around the skill."""

    catalog: Many[Path] = CATALOG
    fixtures: Path | None = FIXTURES
    project: Path | None = PROJECT
    siblings: bool = setting(
        True,
        "Install the skills that are installed with this one.",
        panel=INPUT,
        file=True,
        request=True,
        form="Install the siblings too",
    )
    installed: bool = setting(False, "Add your own installed skills and plugins as neighbours.", panel=INPUT)
    run_hooks: bool = setting(False, "Let the project's and plugins' session-start and prompt hooks run.", panel=INPUT)
    within: Path | None = setting(None, "Take no sibling or plugin from outside this folder.", flag=False)


class ClientSettings(Settings):
    client: Many[str] = setting(
        (),
        f"One of {', '.join(NAMES)}:EXECUTABLE. Naming one is consent to spend.",
        "NAME[:MODEL]",
        CLIENT,
        file=True,
        request=True,
        form="Client",
    )
    model: str | None = setting(
        None, "The model, where there is one client.", "MODEL", CLIENT, file=True, request=True, form="Model"
    )
    client_option: dict[str, str] = setting(
        {}, "An option for the clients. CLIENT:KEY=VALUE gives it to one of them.", "KEY=VALUE", CLIENT, file=True
    )

    @field_validator("client_option", mode="before")
    @classmethod
    def _from_pairs(cls, value: Any) -> Any:
        if not isinstance(value, list | tuple):
            return value
        if not all(isinstance(pair, str) and "=" in pair[1:] for pair in value):
            raise ValueError("write each as KEY=VALUE")
        return dict(pair.split("=", 1) for pair in value)


class SpendSettings(ClientSettings):
    """For a job that can spend. `max_trials` and `max_cost` hold for each client, in one invocation."""

    jobs: int = setting(4, "Sessions at once, for each client.", "N", LIMITS, file=True, request=True, ge=1, le=64)
    timeout: float | None = time_limit(shown_default=limits_in_words("trigger"))
    max_trials: int | None = setting(
        None, "Stop a client after this many paid trials.", "N", LIMITS, file=True, request=True, ge=0
    )
    max_cost: float | None = setting(
        None,
        "Stop a client before it costs more than this.",
        "USD",
        LIMITS,
        file=True,
        request=True,
        form="Limit in USD",
        ge=0,
    )
    wait: bool = setting(False, "Sleep through a usage limit, and go on.", panel=LIMITS)
    allow_overage: bool = setting(False, "Go on past a subscription's usage limit, as paid overage.", panel=LIMITS)
    workspace: Path | None = WORKSPACE
    fresh: bool = setting(False, "Measure again, whatever the journal already has.", panel=METHOD, request=True)
    yes: bool = setting(
        False, "Agree to spend, and to download a local model, without being asked.", panel=LIMITS, request=True
    )


class TrialSettings(SetupSettings, SpendSettings):
    """For a job that measures whether a skill loads."""

    runs: int = RUNS
    threshold: float = setting(
        0.5,
        "The share of runs at which a query counts as loading.",
        "RATE",
        METHOD,
        file=True,
        request=True,
        gt=0,
        le=1,
    )
    window: int | None = setting(
        None,
        "Watch this many model turns, of any kind.",
        "N",
        METHOD,
        file=True,
        request=True,
        shown_default="4 working turns, or until a write",
        ge=1,
        le=50,
    )
