"""The offline estimate, as a client. It needs no key, model or network."""

from collections.abc import Generator, Mapping
from functools import lru_cache
from pathlib import Path

from optimizer.base.errors import InputError
from optimizer.clients.events import Event, Failed, Finished, Load
from optimizer.clients.protocol import Client, ClientInfo, Spawn, Task
from optimizer.clients.settings import refuse_unknown
from optimizer.offline.estimate import Estimator, judged_text, version

_CANNOT = {
    "complete": "The offline estimate has no language model, so it cannot write. Choose a model client.",
    "run": "The offline estimate has no agent, so it cannot do a task. Choose a model client.",
}

estimator_for = lru_cache(maxsize=8)(Estimator)
"""Gives the estimator for a tuple of skills, each as its name and description."""


class OfflineClient:
    login_hint = ""

    def __init__(self) -> None:
        self.info = ClientInfo(name="offline", model=None, version=version(), evidence="offline")

    def skills_folder(self, folder: Path, scratch: Path) -> Path:
        return scratch / "skills"

    def events(self, task: Task, spawn: Spawn) -> Generator[Event, None, None]:
        if task.kind != "trigger":
            yield Failed("rejected", _CANNOT[task.kind])
            return
        if task.skills:
            estimator = estimator_for(tuple((skill.name, skill.description) for skill in task.skills))
            for position in estimator.loads(judged_text(task.prompt, task.history)):
                yield Load(task.skills[position].name, "estimate")
        yield Finished()


def create(model: str | None, options: Mapping[str, str]) -> Client:
    if model:
        raise InputError(f"The offline estimate has no model, but '{model}' was given.", "Use --client offline alone.")
    refuse_unknown("offline", options, ())
    return OfflineClient()
