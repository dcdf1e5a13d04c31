"""What each job takes. A field that is added here gets its flag, and its other forms, from `base/settings.py`."""

import re
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, field_validator, model_validator

from optimizer.base.errors import InputError
from optimizer.base.limits import MAX_QUERY_CHARS
from optimizer.base.settings import CLIENT, INPUT, METHOD, OUTPUT, Many, Settings, argument, setting
from optimizer.base.text import encodable
from optimizer.queries.columns import checked_columns
from optimizer.skills.exclusion import Exclusion
from optimizer.skills.model import MAX_DESCRIPTION_CHARS
from optimizer.skills.read import is_folder_of_skills
from optimizer.trials.deadline import limits_in_words
from optimizer.trials.settings import (
    CATALOG,
    FIXTURES,
    PROJECT,
    RUNS,
    WORKSPACE,
    ClientSettings,
    Schedule,
    SetupSettings,
    SpendSettings,
    TrialSettings,
    time_limit,
)

SkillPath = Annotated[Path, argument("SKILL", "The skill's folder, or its SKILL.md.")]
SkillPaths = Annotated[Many[Path], argument("PATH...", "Skills, or folders that hold skills.", min_length=1)]
Columns = Annotated[tuple[str, ...], BeforeValidator(checked_columns)]

# Declarations that several jobs use without sharing a base class.
_QUERIES = setting(
    (),
    "A trigger set; or a folder or glob with those of any skills.",
    "PATH",
    INPUT,
    file=True,
    request=True,
    alias="eval_set",
    shown_default="found in evals/",
)
_COLUMN = setting(
    (),
    "The column or key that holds the query, label, skill, group and so on.",
    "ROLE=NAME",
    INPUT,
    file=True,
    request=True,
)
_WRITER = setting(
    None,
    "The model that writes and grades.",
    "NAME[:MODEL]",
    CLIENT,
    file=True,
    request=True,
    shown_default="the first client",
)
_WRITER_CONTEXT = setting(
    None,
    "The writer's context, which its prompts are cut to fit.",
    "TOKENS",
    CLIENT,
    file=True,
    request=True,
    shown_default="by the kind of writer",
    ge=2048,
    le=10_000_000,
)
_LANGUAGE = setting(
    None,
    "The language of drafted queries, such as German.",
    "NAME",
    INPUT,
    file=True,
    request=True,
    shown_default="the skill's",
    min_length=2,
    max_length=80,
)
_STRICT = setting(False, "Exit 1 on lint warnings too.", panel=METHOD, file=True, request=True)
_IGNORE = setting((), "A lint rule to leave out.", "RULE", METHOD, file=True, request=True)
_CHECKERS = setting(
    True, "Run the skill's checker scripts. Without them, their assertions go unscored.", panel=METHOD, request=True
)
_UNCONFINED = setting(False, "Let the agent work on output cases with no sandbox.", panel=METHOD, request=True)


def _schedule(default: Schedule) -> Any:
    return setting(
        default, "lean stops paying once an answer is decided.", "lean|full", METHOD, file=True, request=True
    )


class SampleSettings(Settings):
    """For a job that can measure a sample of each skill's queries. `queries/sample.py` draws it."""

    sample: int | None = setting(
        None, "At most N queries a skill, balanced between the labels.", "N", METHOD, file=True, request=True, ge=2
    )
    seed: int = setting(0, "Seeds the sample.", "N", METHOD, file=True, request=True, ge=0, lt=2**32)


class ExcludeSettings(Settings):
    """For a job that searches folders for skills. Pass `exclusion` to `find_skills`."""

    exclude: Many[str] = setting(
        (), "Skip the skills at these paths, written as in .gitignore.", "GLOB", INPUT, file=True, request=True
    )

    @property
    def exclusion(self) -> Exclusion:
        """Paths start at the settings file that gave them, at the served folder, or else at the current folder."""
        file = self.origins.get("exclude")
        return Exclusion(self.exclude, file.parent if file else getattr(self, "within", None) or Path())


class SearchSettings(SampleSettings, TrialSettings):
    """For a job that searches for better descriptions."""

    column: Columns = _COLUMN
    writer: str | None = _WRITER
    writer_context: int | None = _WRITER_CONTEXT
    language: str | None = _LANGUAGE
    schedule: Schedule = _schedule("lean")
    iterations: int = setting(
        5,
        "Descriptions to measure. The first is the original.",
        "N",
        METHOD,
        file=True,
        request=True,
        form="Iterations",
        ge=1,
        le=100,
    )
    drafts: int | None = setting(
        None,
        "The most queries that the lean search may draft, to find failures. 0 for none.",
        "N",
        METHOD,
        file=True,
        request=True,
        shown_default="50; 20 for a local writer",
        ge=0,
        le=500,
    )
    holdout: float = setting(
        0.4, "The share of queries that the writer never sees.", "SHARE", METHOD, file=True, request=True, gt=0, lt=1
    )
    seed: int = setting(
        0, "Seeds the split, the sample and the offline writer.", "N", METHOD, file=True, request=True, ge=0, lt=2**32
    )


class CiSettings(Settings):
    """For a job whose result can also be written in the formats that CI systems read."""

    junit: Path | None = setting(None, "Write JUnit XML.", "FILE", OUTPUT)
    sarif: Path | None = setting(None, "Write the lint findings as SARIF.", "FILE", OUTPUT)
    markdown: Path | None = setting(None, "Write a summary for a pull request.", "FILE", OUTPUT)
    annotations: bool = setting(False, "Print GitHub annotations.", panel=OUTPUT)

    @property
    def ci_files(self) -> dict[str, Path]:
        """The files that were asked for, by format."""
        files = {"junit": self.junit, "sarif": self.sarif, "markdown": self.markdown}
        return {name: file for name, file in files.items() if file}

    @property
    def output_files(self) -> tuple[Path, ...]:
        return tuple(self.ci_files.values())


class SkillsSettings(ExcludeSettings, TrialSettings):
    """For a job on one skill, which runs as a batch where several are named."""

    skill: Annotated[Path, argument("PATH", "A skill's folder or its SKILL.md, or a folder that holds skills.")]
    more: Annotated[Many[Path], argument("[PATH]...", "More skills, or folders of them.")] = ()
    batch_workspace: Path | None = setting(None, "Where a batch's own result goes. Its skills' do not.", flag=False)

    @property
    def paths(self) -> tuple[Path, ...]:
        return self.skill, *self.more

    @property
    def names_many(self) -> bool:
        """A folder of skills counts as many, however few it holds."""
        return bool(self.more) or is_folder_of_skills(self.skill)

    @property
    def job_module(self) -> str | None:
        return "batch.job" if self.names_many else None

    def refuse_flags_for_one_skill(self) -> None:
        for flag in ("candidates", "confirm", "description"):
            if getattr(self, flag, None) not in (None, ()):
                raise InputError(
                    f"--{flag} is for one skill, and this command names several skills or a folder of them.",
                    f"Give the folder of that one skill, or leave --{flag} out.",
                )


class OptimizeSettings(SkillsSettings, SearchSettings):
    queries: Many[Path] = _QUERIES
    candidates: Path | None = setting(
        None, "A JSON list of your own descriptions. No writer is called without --writer.", "FILE", request=True
    )
    confirm: Many[Path] = setting((), "Fresh queries, used only for the verdict.", "FILE", request=True)
    max_chars: int = setting(
        MAX_DESCRIPTION_CHARS, "The length limit.", "N", file=True, request=True, ge=1, le=MAX_DESCRIPTION_CHARS
    )
    shorten: bool = setting(False, "Seek the shortest text that is no worse.", request=True, form="Shorten")
    apply: bool = setting(False, "Write a confirmed or likely result into SKILL.md.", request=True)


class EvalSettings(SampleSettings, SkillsSettings):
    queries: Many[Path] = _QUERIES
    query: Many[str] = setting((), "Try this request, with no trigger set, and show what loads.", "TEXT")
    column: Columns = _COLUMN
    description: str | None = setting(None, "Measure this text, not the skill's own.", "TEXT", request=True)
    schedule: Schedule = _schedule("full")
    one_label: bool = setting(
        False, "Accept queries that all have one label. Some scores then have no value.", request=True, flag=False
    )
    min_recall: float | None = setting(None, "Exit 1 if recall is lower.", "RATE", file=True, request=True, ge=0, le=1)
    min_precision: float | None = setting(
        None, "Exit 1 if precision is lower.", "RATE", file=True, request=True, ge=0, le=1
    )

    @property
    def job_module(self) -> str | None:
        return "trying" if self.query else super().job_module

    @field_validator("query")
    @classmethod
    def _are_requests(cls, texts: tuple[str, ...]) -> tuple[str, ...]:
        if not all(0 < len(text.strip()) <= MAX_QUERY_CHARS for text in texts):
            raise ValueError(f"give the request's text, of at most {MAX_QUERY_CHARS:,} characters")
        if any(encodable(text) != text for text in texts):
            raise ValueError("it has bytes that are not text in this terminal's encoding")
        return tuple(text.strip() for text in texts)


class ApplySettings(Settings):
    run_dir: Annotated[Path, argument("RUN_DIR", "The folder that a run printed.")]
    undo: bool = setting(False, "Restore what this run replaced.")


class ReportSettings(CiSettings):
    run_dirs: Annotated[
        Many[Path], argument("RUN_DIR...", "A run's folder; or the shards of a check, or their folder.", min_length=1)
    ]
    workspace: Path | None = setting(None, "Where merged shards go.", "DIR", OUTPUT, shown_default="beside the first")


class SinceSettings(Settings):
    """For a job that reads the user's stored conversations."""

    since: datetime | None = setting(
        None, "Read only conversations from then on: a date, `yesterday`, or an age such as 12h, 7d or 4w.", "WHEN"
    )

    @field_validator("since", mode="before")
    @classmethod
    def _as_time(cls, value: Any) -> Any:
        if value is None:
            return None
        text, now = str(value).strip().lower(), datetime.now()
        if age := re.fullmatch(r"(\d{1,4}) ?(h|d|w)(?:ours?|ays?|eeks?)?", text):
            return (now - timedelta(hours=int(age[1]) * {"h": 1, "d": 24, "w": 168}[age[2]])).astimezone()
        days = {"today": now.date(), "yesterday": now.date() - timedelta(days=1)}
        try:
            return datetime.fromisoformat(str(days.get(text, text)).upper()).astimezone()
        except (ValueError, OverflowError, OSError):
            raise ValueError("write a date such as 2026-12-01, `yesterday`, or an age such as 7d") from None


class UsageSettings(SinceSettings):
    skills: Annotated[
        Many[Path], argument("[SKILL]...", "Names of installed skills, or folders. By default, all that are installed.")
    ] = ()
    client: Many[str] = setting(
        (), "Read only this agent CLI's conversations. `local` has a local model rank the suspected misses.", "NAME"
    )
    project: Path | None = setting(None, "Only the conversations held in this folder, and its skills.", "DIR")
    misses: int = setting(10, "The most misses to give for a skill. With 0, no request is shown.", "N", ge=0)
    workspace: Path | None = WORKSPACE
    yes: bool = setting(False, "Download a local model without being asked.")


class QueriesSettings(SinceSettings, SpendSettings):
    skill: SkillPath
    queries: Many[Path] = _QUERIES
    column: Columns = _COLUMN
    catalog: Many[Path] = CATALOG
    fixtures: Path | None = FIXTURES
    project: Path | None = PROJECT
    writer: str | None = _WRITER
    writer_context: int | None = _WRITER_CONTEXT
    language: str | None = _LANGUAGE
    draft: int | None = setting(None, "Have the writer draft N more queries.", "N", ge=1, le=200)
    for_confirm: bool = setting(False, "Draft fresh queries for --confirm, into a file of their own.")
    add: Path | None = setting(None, "Add this file's queries to the set, such as the failures of a search.", "FILE")
    from_usage: bool = setting(
        False, "Review real requests from your stored conversations. --since, --client and --project narrow them."
    )
    review: bool = setting(False, "Accept, relabel or drop each drafted query.")
    export: Path | None = setting(None, "Write the whole set to a new file.", "FILE")
    # This job runs no trials, so these two have no flags.
    jobs: int = setting(4, "It has no effect here.", file=True, flag=False, ge=1, le=64)
    max_trials: int | None = setting(None, "It has no effect here.", file=True, flag=False, ge=0)

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.for_confirm and not self.draft:
            raise ValueError("--for-confirm says where drafts go, so it needs --draft N")
        if sum(map(bool, (self.add, self.draft, self.from_usage))) > 1:
            raise ValueError("--add, --draft and --from-usage each extend the set, so run one and then another")
        if self.since and not self.from_usage:
            raise ValueError("--since is read only by --from-usage")
        return self


class LintSettings(ExcludeSettings, CiSettings):
    paths: SkillPaths
    strict: bool = _STRICT
    ignore: Many[str] = _IGNORE
    fix: bool = setting(False, "Fix quoting and the like, in place.")


class InspectSettings(SetupSettings, ClientSettings):
    run_hooks: ClassVar[bool] = False  # type: ignore[misc]
    """This is not a setting here, since no hook runs while a listing is read."""
    skill: SkillPath
    timeout: float = time_limit(90)


def as_pairs(value: Any) -> list[tuple[str, ...]]:
    """Each pair's two names in order, from `NAME,NAME` or from a list of the two."""
    pairs = []
    for pair in value if isinstance(value, list | tuple) else [value]:
        names = pair.split(",") if isinstance(pair, str) else pair
        if not isinstance(names, list | tuple) or len(names) != 2 or not all(str(name).strip() for name in names):
            raise ValueError("write each pair as two skill names with a comma between them")
        pairs.append(tuple(sorted(str(name).strip() for name in names)))
    return pairs


Pairs = Annotated[tuple[tuple[str, str], ...], BeforeValidator(as_pairs)]
_ACCEPT = setting((), "A known pair, which fails no gate.", "NAME,NAME", file=True, request=True)


class StatusSettings(ExcludeSettings, SetupSettings, ClientSettings):
    run_hooks: ClassVar[bool] = False  # type: ignore[misc]
    """This is not a setting here, since no hook runs while a listing is read."""
    paths: Annotated[
        Many[Path], argument("PATH...", "Skills, or folders that hold skills. By default, those that are installed.")
    ] = ()
    queries: Many[Path] = _QUERIES
    column: Columns = _COLUMN
    listing: bool = setting(True, "Start each agent CLI once, to see what it lists. This needs no login.")
    top: int = setting(4, "Rows to show for each kind of problem. --json has them all.", "N", ge=1)
    ignore: Many[str] = _IGNORE
    accept: Pairs = setting((), "A known pair, which is not listed.", "NAME,NAME", file=True)
    workspace: Path | None = WORKSPACE
    timeout: float = time_limit(90)


class CatalogSettings(ExcludeSettings, SearchSettings):
    catalog: ClassVar[tuple[Path, ...]] = ()  # type: ignore[misc]
    """This is not a setting here, since `dirs` is the catalog."""
    dirs: Annotated[
        Many[Path],
        argument("[DIR...]", "Folders that hold the skills. With none, those installed for you and this folder."),
    ] = ()
    queries: Many[Path] = _QUERIES
    pairs: int | None = setting(
        None, "Spend only on the N most suspect pairs. 0 is the screen alone.", "N", request=True, ge=0
    )
    pair: Pairs = setting((), "Test or fix only this pair.", "NAME,NAME", request=True)
    alone: bool = setting(False, "Also measure each affected skill by itself.", request=True)
    add: Path | None = setting(None, "Show what breaks if this skill is installed.", "SKILL", request=True)
    fix: bool = setting(False, "Rewrite colliding descriptions together.", request=True, form="Fix collisions")
    fit: bool = setting(False, "Shorten descriptions until the listing shows them all.", request=True)
    budget: int | None = setting(
        None,
        "Room for the catalog's entries.",
        "CHARS",
        file=True,
        request=True,
        shown_default="what the client shows",
        ge=1,
    )
    fail_on_collision: bool = setting(
        False, "Exit 1 if a collision is neither accepted nor cleared.", file=True, request=True
    )
    accept: Pairs = _ACCEPT
    apply: bool = setting(False, "Write a confirmed or likely --fix or --fit.", request=True)

    @property
    def needs_client(self) -> bool:
        """Whether the run needs trials. It does not if only the free screen was asked for."""
        return bool(self.client or self.asks_for_routing or self.fix or self.fit) and self.pairs != 0

    @property
    def asks_for_routing(self) -> bool:
        """A settings file says where the queries are and how many to take, and not that they should be run."""
        flags = ("queries", "sample", "pair", "pairs", "alone", "add")
        return any(getattr(self, name) for name in flags if name not in self.origins)

    @model_validator(mode="after")
    def _flags_agree(self) -> Self:
        if self.fix and self.fit:
            raise ValueError("--fix and --fit both rewrite descriptions. Run --fit and apply it, then run --fix")
        if self.apply and not (self.fix or self.fit):
            raise ValueError("--apply needs --fix or --fit")
        if self.fix and self.iterations < 2:
            raise ValueError("--fix needs --iterations 2 or more, as the first measures the originals")
        if self.pair and self.pairs is not None:
            raise ValueError("--pair names the pairs and --pairs counts them, so give only one of the two")
        if self.pairs == 0 and (self.fix or self.fit or self.alone):
            raise ValueError("--pairs 0 is the screen alone, which leaves nothing for --fix, --fit or --alone")
        return self


class QualitySettings(SetupSettings, SpendSettings):
    skill: SkillPath
    cases: Many[Path] = setting(
        (), "Output cases, or their folder.", "PATH", request=True, alias="evals", shown_default="evals/evals.json"
    )
    column: Columns = _COLUMN
    brief: str = setting("", "What the output must be like. It is added to every prompt.", "TEXT_OR_FILE", request=True)
    brief_file: Path | None = setting(None, "A file that holds the brief.", request=True, flag=False)
    baseline: str | None = setting(
        None,
        "An older version, or an iteration's folder, to run as the old_skill arm.",
        "PATH_OR_GIT_REF",
        request=True,
    )
    writer: str | None = _WRITER
    writer_context: int | None = _WRITER_CONTEXT
    runs: int = RUNS
    timeout: float | None = time_limit(shown_default=limits_in_words("run"))
    max_turns: int = setting(50, "Model turns for one run.", "N", file=True, request=True, ge=1, le=1000)
    checker_timeout: float = setting(
        60, "The time limit of one checker.", "SECONDS", file=True, request=True, gt=0, le=3600
    )
    checkers: bool = _CHECKERS
    unconfined: bool = _UNCONFINED
    draft_assertions: bool = setting(False, "Draft assertions for the cases that have none.", request=True)
    compare: bool = setting(False, "Add a blind A/B judgement, in both orders.", request=True, form="Compare blind")
    dimension: Many[str] = setting((), "What --compare judges.", "TEXT", request=True)
    revise: bool = setting(False, "Propose a better body, and measure it.", request=True, form="Revise")
    feedback: Path | None = setting(
        None, "Remarks for --revise.", "FILE", request=True, shown_default="the last feedback.json"
    )

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        conflicts = (
            (len(set(self.client)) > 1, "quality measures one client at a time, so give --client once"),
            (self.revise and self.baseline, "--revise compares with the present version, so leave --baseline out"),
            (self.feedback and not self.revise, "--feedback is read only by --revise"),
            (self.dimension and not self.compare, "--dimension is read only by --compare"),
        )
        for found, problem in conflicts:
            if found:
                raise ValueError(problem)
        return self


class CheckSettings(ExcludeSettings, SampleSettings, CiSettings, TrialSettings):
    paths: SkillPaths
    queries: Many[Path] = _QUERIES
    column: Columns = _COLUMN
    update_baseline: bool = setting(
        False, "Accept the results as they are, and write them under evals/.", request=True, form="Update the baseline"
    )
    max_age: float | None = setting(
        None, "Measure again where a baseline is older.", "DAYS", file=True, request=True, ge=0
    )
    strict: bool = _STRICT
    ignore: Many[str] = _IGNORE
    fail_on_collision: bool = setting(False, "Exit 1 on a new collision.", file=True, request=True)
    accept: Pairs = _ACCEPT
    changed_since: str | None = setting(
        None, "Only the skills that the changes since a git ref can affect.", "REF", request=True
    )
    shard: str | None = setting(None, "Only one of N shares. `report` merges them.", "I/N", request=True)
    quality: bool = setting(False, "Include the output cases.", request=True)
    writer: str | None = _WRITER
    writer_context: int | None = _WRITER_CONTEXT
    checkers: bool = _CHECKERS
    unconfined: bool = _UNCONFINED

    @field_validator("shard")
    @classmethod
    def _is_a_share(cls, shard: str | None) -> str | None:
        match = re.fullmatch(r"([1-9][0-9]{0,3})/([1-9][0-9]{0,3})", shard or "")
        if shard is not None and (not match or int(match[1]) > int(match[2])):
            raise ValueError("write it as I/N with I from 1 to N, such as 2/3")
        return shard

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.unconfined and not self.quality:
            raise ValueError("--unconfined is read only by --quality")
        return self


class HistorySettings(Settings):
    skill: SkillPath
    queries: Many[Path] = _QUERIES
    column: Columns = _COLUMN
    workspace: Path | None = WORKSPACE
    compare: tuple[str, str] | None = setting(
        None, "Compare two runs query by query. Name each by its number, its name or its folder.", "RUN RUN"
    )
