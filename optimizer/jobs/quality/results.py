"""The result of the `quality` job. Paths in it are relative to its run folder, with forward slashes."""

import re
from pathlib import Path
from typing import Annotated, Literal, cast

from optimizer.base.documents import NOT_EMPTY, Notice, Record, RunDocument
from optimizer.clients.protocol import ClientInfo
from optimizer.jobs.setups import SetupUsed
from optimizer.queries.model import CaseKind, Message
from optimizer.scoring.intervals import Interval
from optimizer.skills.model import Edit, SkillSummary
from optimizer.trials.budget import Spend

Arm = Literal["with_skill", "without_skill", "automatic", "old_skill"]
Winner = Arm | Literal["tie"]
Layer = Literal["description", "procedure", "task"]

_RUN_ENDING = re.compile(r"-(?:x_)?(with_skill|without_skill|old_skill|automatic(?=-run-))(?:-run-(\d+))?$")
"""skill-creator's ids may lack the repeat. `automatic` needs one, since a case's own name may end in that word."""
_ITERATION = re.compile(r"^iteration-\d+-(?=eval-)")
"""skill-creator's viewer begins a run's id with this when it is given the whole workspace."""


def case_folder(name: object) -> str:
    return f"eval-{name}"


def arm_folder(arm: Arm) -> str:
    """skill-creator's aggregator subtracts the second folder by name from the first, so the extra arms sort last."""
    return arm if arm in ("with_skill", "without_skill") else f"x_{arm}"


def run_named(subject: str) -> tuple[Arm, int | None]:
    """The arm and the repeat that feedback on `subject` is for. Feedback on a whole case is on the skill's work."""
    found = _RUN_ENDING.search(subject)
    return (cast("Arm", found[1]), int(found[2]) if found[2] else None) if found else ("with_skill", None)


def names_case(subject: str, name: str, case_id: int | str) -> bool:
    """Whether feedback on `subject` is for this case: it may give its name, its id, its folder or one of its runs."""
    bare = _RUN_ENDING.sub("", _ITERATION.sub("", subject))
    return bare in (name, str(case_id), case_folder(name), case_folder(case_id))


class Grade(Record):
    text: str
    passed: bool | None
    """None where the checker or grader failed. `evidence` then says why."""
    evidence: str
    by: Literal["code", "writer"]
    unreviewed: bool = False


class OutputFile(Record):
    """A file that the agent made or changed."""

    name: str
    """Its path in the trial folder."""
    size: int
    path: str | None
    """The kept copy. None for a file that was not kept, and `note` says why."""
    preview: str | None = None
    """The start of a text file."""
    note: str = ""


class RunResult(Record):
    """One fresh session on one case."""

    id: str
    """The name that feedback.json uses for this run."""
    arm: Arm
    number: int
    folder: str
    error: str | None = None
    """Why the session failed. It then has no outputs or grades."""
    pass_rate: float | None = None
    """The share of its scored assertions that passed. None for an unscored run."""
    grades: tuple[Grade, ...] = ()
    answer: str = ""
    """The start of the final answer. All of it is in the run's outputs/ folder."""
    outputs: tuple[OutputFile, ...] = ()
    changed_inputs: tuple[str, ...] = ()
    loaded: bool = False
    seconds: float | None = None
    turns: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None

    @property
    def tokens(self) -> int | None:
        return None if self.input_tokens is None else self.input_tokens + (self.output_tokens or 0)


class Judgement(Record):
    """One pair of runs, judged blind in both orders."""

    number: int
    winner: Winner | None
    """None where the judge failed."""
    reasons: tuple[str, ...] = ()


class BlindComparison(Record):
    """A model's judgement of one case's `with_skill` runs against those of another arm."""

    against: Arm
    dimensions: tuple[str, ...]
    judgements: tuple[Judgement, ...]
    winner: Winner | None
    explanation: str = ""


class CaseResult(Record):
    id: int | str
    name: str
    """Unique in its result, and safe in a folder's name."""
    hash: str
    """A hash of the prompt, the inputs, the assertions and the checkers."""
    kind: CaseKind
    prompt: str
    history: tuple[Message, ...] = ()
    expected_output: str = ""
    inputs: tuple[str, ...] = ()
    assertions: tuple[str, ...] = ()
    pass_rates: dict[Arm, float | None]
    runs: tuple[RunResult, ...]
    layer: Layer | None = None
    """What is at fault, where the case fails."""
    comparison: BlindComparison | None = None

    def runs_of(self, arm: Arm) -> list[RunResult]:
        return [run for run in self.runs if run.arm == arm]


class Stat(Record):
    """Every field is None where nothing was measured."""

    mean: float | None = None
    stddev: float | None = None
    min: float | None = None
    max: float | None = None


class ArmSummary(Record):
    pass_rate: Stat
    """The mean gives each case the same weight. The deviation is over runs."""
    time_seconds: Stat
    turns: Stat
    tokens: Stat
    input_tokens: Stat
    output_tokens: Stat
    scored: int
    unscored: int
    loaded: int
    """The runs in which the skill loaded."""


class Previous(Record):
    """The iteration before this one. Its cases hold only their first `with_skill` run."""

    iteration: int
    skill_hash: str
    cases_hash: str
    client: ClientInfo
    run_summary: Annotated[dict[Arm, ArmSummary], NOT_EMPTY]
    lift: float | None
    cases: tuple[CaseResult, ...]
    feedback: dict[str, str] = {}  # noqa: RUF012


class Revision(Record):
    """A body that the writer proposed. It is this result's `with_skill`, and the user's own is `old_skill`."""

    explanation: str
    helpers: str = ""
    """Code that the runs kept rewriting, which the skill could bundle."""
    diff: str
    warnings: tuple[Notice, ...] = ()
    lost_cases: tuple[str, ...] = ()
    """The cases whose lost blind comparisons it was made for. With any, it must not lose its own comparison."""


class QualityResult(RunDocument):
    kind: Literal["quality"] = "quality"
    iteration: int = 0
    skill: SkillSummary
    client: ClientInfo
    writer: ClientInfo | None = None
    run_summary: Annotated[dict[Arm, ArmSummary], NOT_EMPTY]
    """Over the ordinary cases, or over all if none is ordinary."""
    lift: float | None
    """`with_skill` minus `without_skill`, over the cases that are scored in both.

    None where either arm has too few scores, or where the missing scores could wipe out a gain.
    """
    lift_interval: Interval | None
    lift_at_worst: float | None = None
    """The lift had every missing score gone against the skill. None where there is no case to compare."""
    automatic_lift: float | None
    """`automatic` minus `without_skill`, by the same rules as `lift`."""
    automatic_lift_interval: Interval | None
    automatic_lift_at_worst: float | None = None
    gain: float | None = None
    """`with_skill` minus `old_skill`, by the same rules. For a revision, `old_skill` is what the user has now."""
    gain_interval: Interval | None = None
    gain_at_worst: float | None = None
    apart: dict[CaseKind, dict[Arm, ArmSummary]] = {}  # noqa: RUF012
    """The negative and missing-input cases."""
    cases: tuple[CaseResult, ...]
    cases_hash: str
    setup: SetupUsed = SetupUsed()
    diagnosis: tuple[Notice, ...] = ()
    """Whether the description, the instructions or the task is at fault, in the cases that fail."""
    flags: tuple[Notice, ...] = ()
    notices: tuple[Notice, ...] = ()
    previous: Previous | None = None
    revision: Revision | None = None
    edits: tuple[Edit, ...] = ()
    """What `apply` writes. It is empty for a revision that is not offered, whose first warning says why."""
    sources: tuple[Path, ...] = ()
    baseline: str | None = None
    brief: str = ""
    neighbours: dict[str, str] = {}  # noqa: RUF012
    fixtures_hash: str = ""
    runs: int
    max_turns: int
    unconfined: bool = False
    spend: Spend
    seconds: float = 0

    @property
    def rival(self) -> Arm:
        """The arm that `with_skill` is set against first."""
        return "old_skill" if "old_skill" in self.run_summary else "without_skill"
