"""Runs the cases in each arm, through the journal."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from optimizer.base.text import encodable
from optimizer.clients.events import Event
from optimizer.clients.protocol import Client
from optimizer.jobs.quality.arms import ArmSetup
from optimizer.jobs.quality.collecting import Collected, collect
from optimizer.jobs.quality.results import Arm, Grade
from optimizer.jobs.quality.store import Store, file_key
from optimizer.jobs.quality.work import Work
from optimizer.jobs.settings import QualitySettings
from optimizer.queries.model import Case
from optimizer.trials.runner import Runner
from optimizer.trials.session import Request, Session
from optimizer.trials.setup import folder_name
from optimizer.trials.trial import Trial

_REDO = 1_000_003
"""Added to the repeat number of a run whose outputs have left the store, so that the journal does not answer it."""
_MOST_NAMED_INPUTS = 20


@dataclass(frozen=True)
class Run:
    case: Case
    arm: Arm
    number: int
    prompt: str
    session: Session
    loaded: bool
    work: Work | None
    """None where the session failed."""
    grades: tuple[Grade, ...] = ()

    @property
    def transcript(self) -> str:
        if self.work and self.work.store.has(self.work.collected.transcript):
            return self.work.store.path(self.work.collected.transcript).read_text(encoding="utf-8")
        steps = [f"[{action.tool}] {action.detail}" for action in self.session.actions]
        return encodable("\n\n".join([*steps, self.session.text]))


def full_prompt(case: Case, brief: str) -> str:
    """The same in every arm. It names the inputs that the author's prompt does not."""
    unnamed = [name for name in case.inputs if Path(name).name not in case.prompt]
    if len(unnamed) > _MOST_NAMED_INPUTS:
        unnamed = sorted({name.split("/")[0] for name in unnamed})[:_MOST_NAMED_INPUTS]
    inputs = f"Input files: {', '.join(unnamed)}" if unnamed else ""
    return "\n\n".join(part for part in (case.prompt, inputs, brief) if part)


class Bench:
    def __init__(self, runner: Runner, client: Client, settings: QualitySettings, brief: str) -> None:
        self._runner = runner
        self._client = client
        self._settings = settings
        self._brief = brief
        self._store = Store.of(runner.workspace)
        self._input_keys: dict[Path, str] = {}

    def run(self, cases: Sequence[Case], setups: Sequence[ArmSetup], round: str = "") -> list[Run]:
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
            Run(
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

    def _work(self, session: Session, trial: Trial) -> Work | None:
        if not session.watched:
            return None
        inputs = {**trial.setup.fixture_files, **trial.request.files}
        return Work(encodable(session.text), Collected.model_validate(session.collected), inputs, self._store)
