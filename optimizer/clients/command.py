"""The `command` client: a user's program that reads one JSON object and prints one."""

import json
import os
import shutil
import sys
from collections.abc import Generator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from optimizer.base.digest import hash_file
from optimizer.base.errors import InputError, MeasureError
from optimizer.clients.environment import expand_home
from optimizer.clients.events import Event, Failed, Finished, Load, Said, Used
from optimizer.clients.protocol import ClientInfo, Launch, Spawn, StagedSkill, Task
from optimizer.clients.traces import ended_early

_QUOTED_CHARS = 120
_REQUIRED = {"trigger": "loaded", "complete": "text", "run": "text"}


class _CommandUsage(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)

    input_tokens: int | None = Field(None, ge=0)
    output_tokens: int | None = Field(None, ge=0)
    usd: float | None = Field(None, ge=0)


class _CommandOutput(BaseModel):
    model_config = ConfigDict(strict=True)

    loaded: list[str] | None = None
    text: str | None = None
    usage: _CommandUsage | None = None


def create(executable: str, model: str | None, options: Mapping[str, str]) -> "CommandClient":
    """Open the user's program as a client. Results show it as the model, with a hash of its file as the version."""
    argv = _locate(executable)
    version = hash_file(Path(argv[-1]))[:12]
    passed = {**options, "model": model} if model else dict(options)
    return CommandClient(
        argv, ClientInfo(name="command", model=executable, version=version, evidence="client", options=passed)
    )


class CommandClient:
    login_hint = "Run the program by hand to see what it needs."

    def __init__(self, argv: list[str], info: ClientInfo) -> None:
        self._argv = argv
        self.info = info

    def skills_folder(self, folder: Path, scratch: Path) -> Path:
        return folder / ".agents" / "skills"

    def events(self, task: Task, spawn: Spawn) -> Generator[Event, None, None]:
        # It is the user's own program, so it gets their whole environment.
        process = spawn(Launch(self._argv, dict(os.environ), _input(task, self.info.options)))
        printed = "\n".join(process.lines()).removeprefix("\ufeff")
        if process.wait():
            yield ended_early(process)
            return
        try:
            output = _CommandOutput.model_validate_json(printed)
        except ValidationError as error:
            first = error.errors()[0]
            yield _unreadable(printed, ": ".join([*map(str, first["loc"]), first["msg"]]))
            return
        if getattr(output, _REQUIRED[task.kind]) is None:
            yield _unreadable(printed, f'a {task.kind} task needs "{_REQUIRED[task.kind]}"')
            return
        if usage := output.usage:
            yield Used(usage.input_tokens or 0, usage.output_tokens or 0, usd=usage.usd)
        if output.text is not None:
            yield Said(output.text)
        yield from (Load(name, "reported") for name in output.loaded or ())
        yield Finished()


def _locate(executable: str) -> list[str]:
    if not executable:
        raise InputError("The command client needs a program.", "Write --client command:PATH.")
    path = expand_home(executable)
    is_file = os.path.isfile(path)  # noqa: PTH113 (Path.is_file raises for an overlong name)
    if is_file and path.suffix == ".py" and (sys.platform == "win32" or not os.access(path, os.X_OK)):
        return [sys.executable, str(path.absolute())]
    if found := (is_file and shutil.which(path.absolute())) or shutil.which(path):
        return [str(Path(found).absolute())]
    if is_file:
        raise MeasureError(f"{executable} is not executable.", f"Run `chmod +x {executable}`.")
    raise MeasureError(
        f"The program {executable} was not found.",
        "Give its path, with no arguments. To pass arguments, wrap it in a script.",
    )


def _input(task: Task, options: Mapping[str, str]) -> str:
    history = {"history": [message.model_dump() for message in task.history]} if task.history else {}
    added = {"instruction": task.instruction} if task.instruction else {}
    fields: dict[str, dict[str, Any]] = {
        "trigger": {"query": task.prompt, "control": task.control} | history | added,
        "complete": {"system": task.system, "prompt": task.prompt},
        "run": {"prompt": task.prompt, "invoke": task.invoke} | history | added,
    }
    line = json.dumps({"task": task.kind, **fields[task.kind]} | ({"options": options} if options else {}))
    return f"{line}\n" if task.kind == "complete" else f'{line[:-1]}, "skills": {_as_json(task.skills)}}}\n'


@lru_cache(maxsize=32)
def _as_json(skills: tuple[StagedSkill, ...]) -> str:
    """A worker's trials have the same skills, and writing out thousands costs more than all the rest of a trial."""
    return json.dumps([{"name": each.name, "description": each.description, "path": str(each.path)} for each in skills])


def _unreadable(printed: str, reason: str) -> Failed:
    return Failed("unrecognised", f"The program's output cannot be used ({reason}): {printed[:_QUOTED_CHARS]!r}")
