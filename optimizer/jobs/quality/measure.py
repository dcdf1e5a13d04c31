"""The arms of the ablation. They differ in the skill that is installed and whether it is asked for, and no more."""

import itertools
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from optimizer.base.documents import Notice, notice
from optimizer.base.errors import InputError, MeasureError
from optimizer.base.text import encodable
from optimizer.clients.events import Event
from optimizer.clients.protocol import AgentCli, Client
from optimizer.jobs.quality.checks import Checkers
from optimizer.jobs.quality.grading import grade
from optimizer.jobs.quality.outputs import AgentWork, CaseRun, Collected, OutputStore, collect, file_key
from optimizer.jobs.quality.results import Arm, CaseResult
from optimizer.jobs.quality.scores import tally
from optimizer.jobs.settings import QualitySettings
from optimizer.queries.model import Case, CaseSet
from optimizer.skills.frontmatter import read_skill_text
from optimizer.skills.model import SKILL_FILE, Skill
from optimizer.skills.read import name_of
from optimizer.trials.plan import Workload
from optimizer.trials.preflight import check_listing
from optimizer.trials.runner import Runner
from optimizer.trials.session import Request, Session
from optimizer.trials.setup import Setup, folder_name, set_up_skill
from optimizer.trials.trial import Trial
from optimizer.writer.engine import MAX_TRIES
from optimizer.writer.grading import MAX_DRAFTS


@dataclass(frozen=True)
class ArmSetup:
    arm: Arm
    stage: Setup
    skill: Skill | None
    invoke: bool = False


def bare_stage(
    settings: QualitySettings, skill: Skill, old: Skill | None, private: Sequence[Path]
) -> tuple[Setup, list[Notice]]:
    """What every arm has: the neighbours and fixtures, with no version of the skill and no private file."""
    versions = [skill, *([old] if old else [])]
    own = [path.resolve().relative_to(skill.folder.resolve()) for path in private if _is_in(path, skill.folder)]
    withheld = [*private, *(version.folder / name for version in versions for name in (Path(SKILL_FILE), *own))]
    stage, notices = set_up_skill(skill, settings.catalog, settings.fixtures, withheld)
    names = {version.name for version in versions}
    copies = [file for file in stage.fixture_files.values() if file.name == SKILL_FILE and _skill_name(file) in names]
    neighbours = tuple(other for other in stage.skills if other.name not in names)
    return replace(stage, skills=neighbours, withheld=(*withheld, *copies)), notices


def setups(bare: Setup, skill: Skill, old: Skill | None) -> list[ArmSetup]:
    return [
        ArmSetup("with_skill", installed(bare, skill), skill, invoke=True),
        ArmSetup("without_skill", bare, None),
        ArmSetup("automatic", installed(bare, skill), skill),
        *([ArmSetup("old_skill", installed(bare, old), old, invoke=True)] if old else []),
    ]


def installed(bare: Setup, skill: Skill) -> Setup:
    return replace(bare, skills=tuple(sorted((*bare.skills, skill), key=lambda each: each.name)))


def _is_in(path: Path, folder: Path) -> bool:
    return path.resolve().is_relative_to(folder.resolve())


def _skill_name(file: Path) -> str | None:
    with suppress(InputError):
        return name_of(read_skill_text(file))
    return None


_REDO = 1_000_003
"""Added to the repeat number of a run whose outputs have left the store, so that the journal does not answer it."""
_MOST_NAMED_INPUTS = 20


def full_prompt(case: Case, brief: str) -> str:
    """The same in every arm. It names the inputs that the author's prompt does not."""
    unnamed = [name for name in case.inputs if Path(name).name not in case.prompt]
    if len(unnamed) > _MOST_NAMED_INPUTS:
        unnamed = sorted({name.split("/")[0] for name in unnamed})[:_MOST_NAMED_INPUTS]
    inputs = f"Input files: {', '.join(unnamed)}" if unnamed else ""
    return "\n\n".join(part for part in (case.prompt, inputs, brief) if part)


class CaseRunner:
    def __init__(self, runner: Runner, client: Client, settings: QualitySettings, brief: str) -> None:
        self._runner = runner
        self._client = client
        self._settings = settings
        self._brief = brief
        self._store = OutputStore.of(runner.workspace)
        self._input_keys: dict[Path, str] = {}

    def run(self, cases: Sequence[Case], setups: Sequence[ArmSetup], round: str = "") -> list[CaseRun]:
        """The arms take turns, so that a drift in the service, or a stop at a limit, falls on all alike."""
        plan = list(itertools.product(range(self._settings.runs), cases, setups))
        files = {case.name: self._files(case) for case in cases}
        trials = [self._trial(case, files[case.name], setup, repeat) for repeat, case, setup in plan]
        trials = [replace(trial, round=round) for trial in trials]
        sessions = self._runner.run(trials, "Running cases")
        while lost := [place for place, session in enumerate(sessions) if not self._is_kept(session)]:
            self._runner.monitor.note(f"The outputs of {len(lost)} earlier run(s) are gone, so they run again.")
            for place in lost:
                trials[place] = replace(trials[place], repeat=trials[place].repeat + _REDO)
            again = self._runner.run([trials[place] for place in lost], "Running cases")
            for place, session in zip(lost, again, strict=True):
                sessions[place] = session
        return [
            CaseRun(
                case=case,
                arm=setup.arm,
                number=repeat + 1,
                prompt=trial.request.prompt,
                session=session,
                loaded=bool(setup.skill and session.load_of(setup.skill.name)),
                work=self._work(session, trial),
            )
            for (repeat, case, setup), trial, session in zip(plan, trials, sessions, strict=True)
        ]

    def changed_originals(self) -> list[Path]:
        """The user's own input files that differ from when the first run was staged."""
        return [file for file, key in self._input_keys.items() if (file_key(file) or "") != key]

    def _files(self, case: Case) -> dict[str, Path]:
        inline = {name: self._store.path(self._store.put(content)) for name, content in case.inline_files.items()}
        return {**case.files, **inline}

    def _trial(self, case: Case, files: Mapping[str, Path], setup: ArmSetup, repeat: int) -> Trial:
        inputs = {name: self._key(file) for name, file in {**setup.stage.fixture_files, **files}.items()}

        def gather(folder: Path, events: list[Event]) -> dict[str, Any]:
            # Skills that a client keeps in its scratch folder are out of the way, so that may be any other path.
            home = self._client.skills_folder(folder, folder.with_name("scratch"))
            skills = {home / folder_name(skill) for skill in setup.stage.skills}
            return collect(folder, events, inputs, skills, self._store).model_dump(mode="json")

        request = Request(
            full_prompt(case, self._brief),
            "run",
            files=files,
            max_turns=self._settings.max_turns,
            timeout=self._settings.timeout,
            invoke=setup.skill.name if setup.skill and setup.invoke else None,
            unconfined=self._settings.unconfined,
        )
        return Trial(
            self._client, setup.stage, request, repeat, skill=setup.skill.name if setup.skill else None, collect=gather
        )

    def _key(self, file: Path) -> str:
        if file not in self._input_keys:
            self._input_keys[file] = file_key(file) or ""
        return self._input_keys[file]

    def _is_kept(self, session: Session) -> bool:
        outputs = Collected.model_validate(session.collected).outputs
        return all(self._store.has(left.key) for left in outputs.values() if left.key)

    def _work(self, session: Session, trial: Trial) -> AgentWork | None:
        if not session.watched:
            return None
        inputs = {**trial.setup.fixture_files, **trial.request.files}
        return AgentWork(encodable(session.text), Collected.model_validate(session.collected), inputs, self._store)


def measure_cases(
    runner: Runner,
    client: Client,
    settings: QualitySettings,
    skill: Skill,
    case_set: CaseSet,
    cases: Sequence[Case],
    round: str = "",
) -> tuple[CaseResult, ...]:
    """The `with_skill` arm of `cases`, which are among `case_set`. A named `round` has runs of its own."""
    bare, _ = bare_stage(settings, skill, None, case_set.withheld)
    if runner.supervisor(client).control_subject is None:
        check_loading(runner, client, bare, skill)
    runs = CaseRunner(runner, client, settings, settings.brief).run(cases, setups(bare, skill, None)[:1], round)
    writer = runner.writer_client(settings.writer) if settings.writer else client
    checkers = Checkers(settings.checkers, settings.checker_timeout, runner.monitor.cancelled)
    return tally(cases, grade(runs, runner, writer, checkers), {})


def case_workloads(
    runner: Runner,
    client: Client,
    settings: QualitySettings,
    skill: Skill,
    case_set: CaseSet,
    cases: Sequence[Case],
    round: str = "",
) -> list[Workload]:
    """For the plan: the runs and the writer calls of `measure_cases`. A named round is possible, but not likely."""
    writer = runner.writer_client(settings.writer) if settings.writer else client
    runs, calls = len(cases) * settings.runs, writer_calls(cases, settings, arms=1)
    return [
        Workload(client, "run", 0 if round else runs, runs),
        Workload(writer, "complete", 0 if round else calls, calls),
    ]


_ONLY_BY_NAME = "disable-model-invocation"


def check_client(client: Client, settings: QualitySettings) -> list[Notice]:
    if not client.info.paid:
        raise InputError(
            "The offline estimate only guesses whether a skill loads. It does no work, so there is nothing to grade.",
            "Pass --client with an agent CLI, anthropic or command:EXECUTABLE.",
        )
    if not isinstance(client, AgentCli):
        return []
    if settings.unconfined:
        message = "The agent runs with no sandbox: it can change your files and reach the network."
        return [Notice(code="unconfined", message=message)]
    if reason := client.missing_sandbox():
        raise InputError(
            f"{client.info.label} cannot confine the work here, so nothing was run. {reason}",
            "Use another client, or pass --unconfined to let the agent run commands with your own rights.",
        )
    return []


def writer_calls(cases: Sequence[Case], settings: QualitySettings, arms: int) -> int:
    """The most that a run can need. With `--revise`, `old_skill` is graded before the revision, and only then."""
    undrafted = sum(not case.assertions for case in cases) if settings.draft_assertions else 0
    sentences = [MAX_DRAFTS] * undrafted + [sum(each.check is None for each in case.assertions) for case in cases]
    grading = sum(MAX_TRIES + (count if count > 1 else 0) for count in sentences if count)
    compared = len(cases) * (2 * settings.runs + 1) if settings.compare else 0
    return grading * arms * settings.runs + MAX_TRIES * (undrafted + compared + settings.revise)


def check_writer(writer: Client) -> None:
    if not writer.info.paid:
        raise InputError(
            "This run needs a model to grade, judge or revise, and the offline writer has none.",
            "Leave --writer out, or name a model client.",
        )


def case_notices(cases: Sequence[Case], *, drafting: bool) -> list[Notice]:
    bare = [case.name for case in cases if not case.assertions]
    if drafting or not bare:
        return []
    message = f"{len(bare)} of {len(cases)} cases have no assertions, so their outputs are kept but not scored."
    return [notice("no_assertions", message, "Write some, or pass --draft-assertions.", bare)]


def check_loading(runner: Runner, client: Client, bare: Setup, skill: Skill) -> list[Notice]:
    """Set the control up. A description that is not shown spoils only the automatic arm, so it stops nothing."""
    notices = []
    if skill.fields.get(_ONLY_BY_NAME):
        message = f"The skill sets {_ONLY_BY_NAME}, so the automatic arm cannot load it."
        notices.append(Notice(code="not_listed", message=message))
        # The control asks in plain words, which such a skill does not answer to.
        skill = replace(skill, fields={name: value for name, value in skill.fields.items() if name != _ONLY_BY_NAME})
    try:
        return notices + check_listing(runner, client, installed(bare, skill), skill)[1]
    except MeasureError as error:
        cause = error.message.replace(" No trial was paid for.", "")
        message = f"The automatic arm does not test the description. {cause}"
        runner.monitor.note(f"Warning: {message}")
        return [*notices, Notice(code="not_listed", message=message, next_step=error.next_step)]
