"""Runs output cases in arms. Arms differ only in which skill is installed, and in whether the agent is told to use it.

`quality` compares the arms. `check` uses the `with_skill` arm alone, through `measure_cases` and `case_workloads`.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from optimizer.base.documents import Notice
from optimizer.base.errors import InputError, MeasureError
from optimizer.base.text import encodable
from optimizer.clients.events import Event
from optimizer.clients.protocol import AgentCli, Client
from optimizer.clients.registry import AGENT_CLIS, frontmatter_traps
from optimizer.jobs.quality.checks import Checkers
from optimizer.jobs.quality.grading import grade
from optimizer.jobs.quality.outputs import AgentWork, CaseRun, Collected, OutputStore, collect
from optimizer.jobs.quality.results import Arm, CaseResult
from optimizer.jobs.quality.scores import case_results
from optimizer.jobs.settings import QualitySettings
from optimizer.queries.model import Case, CaseSet
from optimizer.skills.frontmatter import read_skill_text
from optimizer.skills.lint.traps import Traps
from optimizer.skills.model import SKILL_FILE, Skill
from optimizer.skills.read import name_of
from optimizer.trials.assembly import assemble
from optimizer.trials.measurements import Ask, Cell, Measurements, Question
from optimizer.trials.plan import Workload
from optimizer.trials.preflight import check_listing
from optimizer.trials.runner import Runner
from optimizer.trials.session import Request, Session
from optimizer.trials.setup import Setup, folder_name
from optimizer.trials.snapshot import Copy, Snapshot
from optimizer.trials.trial import Trial
from optimizer.trials.window import Window
from optimizer.writer.engine import MAX_TRIES
from optimizer.writer.grading import MAX_DRAFTS

_MOST_NAMED_INPUTS = 20
_ONLY_BY_NAME = "disable-model-invocation"


@dataclass(frozen=True)
class ArmSetup:
    arm: Arm
    setup: Setup
    skill: str | None = None
    """The name of the skill under test, where it is installed."""

    @classmethod
    def of(cls, arm: Arm, shared: Setup, skill: Skill) -> "ArmSetup":
        """The shared set-up, with this version of the skill unless the arm is `without_skill`."""
        if arm == "without_skill":
            return cls(arm, shared)
        skills = sorted((*shared.skills, skill), key=lambda each: each.name)
        return cls(arm, replace(shared, skills=tuple(skills)), skill.name)


def shared_setup(
    settings: QualitySettings, client: str, versions: Sequence[Skill], private: Sequence[Path], snapshot: Snapshot
) -> tuple[Setup, list[Notice]]:
    """What every arm has: the neighbours and fixtures, without any version of the skill or any `private` file.

    The first of the `versions` is the user's present one.
    """
    home = versions[0].folder.resolve()
    inside = [path.resolve().relative_to(home) for path in private if path.resolve().is_relative_to(home)]
    withheld = [*private, *(version.folder / name for version in versions for name in (Path(SKILL_FILE), *inside))]
    setup, notices = assemble(versions[0], settings, [client], withheld, snapshot)
    names = {version.name for version in versions}
    copies = [file for file in setup.fixture_files.values() if file.name == SKILL_FILE and _skill_name(file) in names]
    neighbours = tuple(other for other in setup.skills if other.name not in names)
    return replace(setup, skills=neighbours, withheld=(*withheld, *copies)), notices


class CaseRunner:
    """Runs cases on one client, and keeps what each run wrote."""

    def __init__(
        self, runner: Runner, client: Client, settings: QualitySettings, brief: str, snapshot: Snapshot
    ) -> None:
        self._runner = runner
        self._client = client
        self._settings = settings
        self._brief = brief
        self._snapshot = snapshot
        self._store = OutputStore.of(runner.workspace)

    def run(self, cases: Sequence[Case], arms: Sequence[ArmSetup], round: str = "") -> list[CaseRun]:
        """Run each case in each arm. The arms take turns, so that a stop or a change in the service hits all alike.

        In a named `round`, the runs of all these arms come from one run of the job.
        """

        def run_trials(asks: Sequence[Ask[ArmSetup]], phase: str) -> list[Session]:
            trials = [self._trial(ask.variant, ask.question, ask.repeat, ask.round) for ask in asks]
            return self._runner.run(trials, phase)

        label = self._client.info.label
        table = Measurements(run_trials, [label], self._settings.runs, threshold=0.5).round(round)
        questions = {self._question(case): case for case in cases}
        cells = [Cell(arm, question, label) for question in questions for arm in arms]
        table.repeat(cells, "Running cases")
        return [
            CaseRun(
                case=questions[cell.question],
                arm=cell.variant.arm,
                number=number,
                prompt=_with_earlier_turns(cell.question),
                session=session,
                loaded=bool(cell.variant.skill and session.load_of(cell.variant.skill)),
                work=self._work(cell.variant, cell.question, session),
            )
            for cell in cells
            for number, session in enumerate(table.sessions(cell), 1)
        ]

    def trials(self, cases: Sequence[Case], arms: Sequence[ArmSetup]) -> list[Trial]:
        """The trials that `run` asks for outside a named round. One that two arms or cases share is listed once."""
        questions, repeats = list(map(self._question, cases)), range(self._settings.runs)
        trials = (self._trial(arm, question, repeat) for question in questions for arm in arms for repeat in repeats)
        return list({(trial.key, trial.setup): trial for trial in trials}.values())

    def input_files(self, case: Case, setup: Setup) -> dict[str, Path]:
        """Copies of a case's own files, and of the fixtures and the project's files whose paths its prompt has."""
        words = sorted({word.rstrip(".").removeprefix("./") for word in re.findall(r"[\w./-]+", case.prompt)})
        project, fixtures = setup.project, setup.fixture_files
        named = {word: project.copy / word for word in words if project and word in project.files}
        named |= {word: fixtures[word] for word in words if word in fixtures}
        return {name: self._snapshot.file(file).path for name, file in (*named.items(), *self._question(case).files)}

    def _question(self, case: Case) -> Question:
        inline = {name: self._snapshot.file_with(content) for name, content in case.inline_files.items()}
        files = tuple({**case.files, **inline}.items())
        return Question(_full_prompt(case, self._brief), case.name, files=files, history=case.history)

    def _trial(self, arm: ArmSetup, question: Question, repeat: int, round: str = "") -> Trial:
        def keep_outputs(folder: Path, events: list[Event]) -> dict[str, Any]:
            inputs = {name: copy.hash for name, copy in self._inputs(arm, question).items()}
            given = {**(arm.setup.project.files if arm.setup.project else {}), **inputs}
            return collect(folder, events, given, self._staged_paths(arm.setup, folder), self._store).model_dump(
                mode="json"
            )

        request = Request(
            question.text,
            "run",
            files=dict(question.files),
            history=question.history,
            window=Window(self._settings.max_turns),
            timeout=self._settings.timeout,
            invoke=None if arm.arm == "automatic" else arm.skill,
            unconfined=self._settings.unconfined,
        )
        return Trial(self._client, arm.setup, request, repeat, round, arm.skill, keep_outputs, self._store.has_outputs)

    def _staged_paths(self, setup: Setup, folder: Path) -> set[Path]:
        """What was put in a trial's folder for the client, and so is no output."""
        # Only what lies inside the trial folder could be taken for an output, so the scratch path need not be real.
        client, layout, scratch = self._client, setup.layout(self._client), folder.with_name("scratch")
        paths = {client.skills_folder(folder, scratch) / folder_name(skill) for skill in setup.skills}
        places = (*layout.places.values(), *layout.staged_files(works=True))
        own = setup.project.files if setup.project else {}
        paths |= {folder / place.path for place in places if not place.plugin and place.path not in own}
        if setup.project:
            paths |= _unchanged_links(setup.project.copy, folder)
        if isinstance(client, AgentCli):
            paths |= {client.plugin_folder(name, folder, scratch) for name in layout.plugins}
        return paths

    def _inputs(self, arm: ArmSetup, question: Question) -> dict[str, Copy]:
        files = {**arm.setup.fixture_files, **dict(question.files)}
        return {name: self._snapshot.file(file) for name, file in files.items()}

    def _work(self, arm: ArmSetup, question: Question, session: Session) -> AgentWork | None:
        if not session.watched:
            return None
        inputs = {name: copy.path for name, copy in self._inputs(arm, question).items()}
        project = arm.setup.project
        around = {name: project.copy / name for name in project.files} if project else {}
        collected = Collected.model_validate(session.collected)
        return AgentWork(encodable(session.text), collected, inputs, self._store, around)


def measure_cases(
    runner: Runner,
    client: Client,
    settings: QualitySettings,
    skill: Skill,
    case_set: CaseSet,
    cases: Sequence[Case],
    round: str = "",
) -> tuple[CaseResult, ...]:
    """Run and grade some of a set's cases in the `with_skill` arm. A named `round` has runs of its own."""
    case_runner, arm, writer = _one_arm(runner, client, settings, skill, case_set)
    if runner.supervisor(client).control_subject is None:
        check_loading(runner, client, arm.setup, skill)
    checkers = Checkers(settings.checkers, settings.checker_timeout, runner.monitor.cancelled)
    return case_results(cases, grade(case_runner.run(cases, [arm], round), runner, writer, checkers), {})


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
    if not cases:
        return []
    case_runner, arm, writer = _one_arm(runner, client, settings, skill, case_set)
    trials, calls = case_runner.trials(cases, [arm]), writer_calls(cases, settings, arms=1)
    if round:
        return [Workload(client, "run", 0, len(trials)), Workload(writer, "complete", 0, calls)]
    return [
        Workload(client, "run", len(trials), len(trials), trials),
        Workload(writer, "complete", writer_calls(cases, settings, arms=1, retries=False), calls),
    ]


def writer_calls(
    cases: Sequence[Case], settings: QualitySettings, arms: int, comparisons: int = 0, *, retries: bool = True
) -> int:
    """The most calls that grading, drafting, judging and revising need. Without `retries`, each first reply will do."""
    tries = MAX_TRIES if retries else 1
    undrafted = sum(not case.assertions for case in cases) if settings.draft_assertions else 0
    sentences = [MAX_DRAFTS] * undrafted + [sum(each.check is None for each in case.assertions) for case in cases]
    # A writer that gives one verdict for several assertions is asked again about each.
    grading = sum(tries + (count if retries and count > 1 else 0) for count in sentences if count)
    judging = comparisons * len(cases) * (2 * settings.runs + 1)
    return grading * arms * settings.runs + tries * (undrafted + judging + settings.revise)


def check_client(client: Client, settings: QualitySettings) -> list[Notice]:
    """Refuse a client that does no work, or that cannot be confined unless the user allows that."""
    if not client.info.paid:
        raise InputError(
            f"The {client.info.estimate} only guesses whether a skill loads. It does no work, so there is nothing to "
            "grade.",
            "Pass --client with an agent CLI, anthropic, openai:MODEL or command:EXECUTABLE.",
        )
    if not isinstance(client, AgentCli):
        return []
    if settings.unconfined:
        message = "The agent runs with no sandbox: it can change your files and reach the network."
        return [Notice(code="unconfined", message=message)]
    if reason := client.missing_sandbox():
        raise InputError(
            f"{client.info.label} has no working sandbox here, so nothing was run. {reason}",
            "Use another client, or pass --unconfined to let the agent run commands with your own rights.",
        )
    return []


def check_writer(writer: Client) -> None:
    if not writer.info.has_model:
        raise InputError(
            "This run needs a model to grade, judge or revise, and the offline writer has none.",
            "Leave --writer out, or name a model client.",
        )


def check_loading(runner: Runner, client: Client, setup: Setup, skill: Skill) -> list[Notice]:
    """Check that the client shows its model the skill, which is in `setup`, and make it the subject of the control.

    A description that is not shown spoils only the automatic arm, so it gives a warning and does not stop the run.
    """
    notices = []
    read = {name for traps in _traps_of(client) for name in traps.own_fields}
    if own := [name for name in ("model", "effort") if name in skill.fields and name in read]:
        message = f"In daily use the skill sets its own {' and '.join(own)}. Here every arm has the client's."
        notices.append(Notice(code="own_model_left_out", message=message, next_step="Pass --model to try that one."))
    if any(traps.hiding_flag(skill.fields) for traps in _traps_of(client)):
        message = f"The skill sets {_ONLY_BY_NAME}, so the automatic arm cannot load it."
        notices.append(Notice(code="not_listed", message=message))
        # The control asks for the skill in plain words, which works only without that field.
        skill = replace(skill, fields={name: value for name, value in skill.fields.items() if name != _ONLY_BY_NAME})
        setup = replace(setup, skills=tuple({**setup.by_name, skill.name: skill}.values()))
    try:
        return notices + check_listing(runner, client, setup, skill)[1]
    except MeasureError as error:
        cause = error.message.replace(" No trial was paid for.", "")
        message = f"The automatic arm does not test the description. {cause}"
        runner.monitor.note(f"Warning: {message}")
        return [*notices, Notice(code="not_listed", message=message, next_step=error.next_step)]


def _traps_of(client: Client) -> list[Traps]:
    """How the client reads a skill. One that is no agent CLI stands for any of them."""
    return [
        traps for traps in frontmatter_traps() if client.info.name not in AGENT_CLIS or traps.client == client.info.name
    ]


def _one_arm(
    runner: Runner, client: Client, settings: QualitySettings, skill: Skill, case_set: CaseSet
) -> tuple[CaseRunner, ArmSetup, Client]:
    """What runs the `with_skill` arm, the arm, and its grader. All calls on one runner share its snapshot."""
    writer = runner.writer_client(settings.writer) if settings.writer else client
    private = (*case_set.withheld, *runner.withheld)
    shared, _ = shared_setup(settings, client.info.name, [skill], private, runner.snapshot)
    case_runner = CaseRunner(runner, client, settings, settings.brief, runner.snapshot)
    return case_runner, ArmSetup.of("with_skill", shared, skill), writer


def _with_earlier_turns(question: Question) -> str:
    """The task as a grader needs it, since the last message alone may say no more than "go ahead"."""
    earlier = (f"(Earlier, {each.role}) {each.content}" for each in question.history)
    return "\n\n".join([*earlier, question.text])


def _unchanged_links(project: Path, folder: Path) -> set[Path]:
    """The project's links that lead to no file, such as one to a folder, and that are as they were in `folder`."""
    links = (path for path in project.rglob("*") if path.is_symlink() and not path.is_file())
    pairs = ((link, folder / link.relative_to(project)) for link in links)
    return {now for link, now in pairs if now.is_symlink() and now.readlink() == link.readlink()}


def _full_prompt(case: Case, brief: str) -> str:
    """The case's prompt, then the input files that it does not name, then the brief. It is the same in every arm."""
    unnamed = [name for name in case.inputs if Path(name).name not in case.prompt]
    if len(unnamed) > _MOST_NAMED_INPUTS:
        unnamed = sorted({name.split("/")[0] for name in unnamed})[:_MOST_NAMED_INPUTS]
    inputs = f"Input files: {', '.join(unnamed)}" if unnamed else ""
    return "\n\n".join(part for part in (case.prompt, inputs, brief) if part)


def _skill_name(file: Path) -> str | None:
    with suppress(InputError):
        return name_of(read_skill_text(file))
    return None
