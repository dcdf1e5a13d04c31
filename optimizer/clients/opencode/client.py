"""Starts OpenCode on the user's own providers and login, and explains what its skill listing leaves out."""

import json
import os
from collections.abc import Generator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from optimizer.base.errors import InputError
from optimizer.clients.environment import (
    child_environment,
    direct_to_loopback,
    find_executable,
    private_home,
    read_version,
)
from optimizer.clients.events import Event, Failed
from optimizer.clients.instructions import present
from optimizer.clients.listings import listing_by_place
from optimizer.clients.opencode import FACTS
from optimizer.clients.opencode.history import SESSION, write_history
from optimizer.clients.opencode.settings import capture_settings, config_folder, session_config
from optimizer.clients.opencode.trace import TOOLS, RetryWatch, logged_failure, read_trace
from optimizer.clients.opencode.user import (
    AGENT,
    OWN_SWITCHES,
    instruction_names,
    is_switched_off,
    provider_variables,
    skill_rules,
    users_hash,
    users_left_out,
    users_settings,
    usual_model,
    xdg_folder,
)
from optimizer.clients.protocol import Cause, ClientInfo, Launch, Listing, Spawn, StagedSkill, Task
from optimizer.clients.settings import SettingsTable, strings_in

# With a title given, OpenCode sends no request to make one up. Its log has the causes that the trace leaves out.
_ARGUMENTS = (
    "run",
    "--pure",
    "--format=json",
    "--title=trial",
    f"--agent={AGENT}",
    "--print-logs",
    "--log-level=ERROR",
)
# The default plugins stay on: the ChatGPT and Copilot logins are among them.
_SWITCHED_OFF = ("AUTOUPDATE", "LSP_DOWNLOAD", "PROJECT_CONFIG", "EXTERNAL_SKILLS", "CLAUDE_CODE")
_VARIABLES = {f"OPENCODE_DISABLE_{feature}": "1" for feature in _SWITCHED_OFF} | {"OPENCODE_DB": ":memory:"}
_OWN_VARIABLES = ("OPENCODE_DISABLE_*", "OPENCODE_MODELS_*", "NPM_CONFIG_REGISTRY", "NPM_CONFIG_OFFLINE")
_NO_SANDBOX = "OpenCode has no sandbox, so its commands can reach your files and the network."
_NEEDS_MODEL = "OpenCode needs a model for a query with earlier turns. Pass --client opencode:PROVIDER/MODEL."
_NOTES = (
    "OpenCode leaves its question tool out of a headless session.",
    *(["On Windows its bash tool is left out too, since it cannot be made harmless."] if os.name != "posix" else []),
)


def create(model: str | None, options: Mapping[str, str]) -> "OpenCode":
    if model and not all(model.partition("/")):
        raise InputError(
            f"OpenCode names a model as PROVIDER/MODEL, and {model!r} is not that.", "`opencode models` lists them."
        )
    settings = users_settings(options)
    executable = find_executable(FACTS)
    overridden = [*options, *(["model", f"agent.{AGENT}.model"] if model else [])]
    model = model or usual_model(settings)
    info = ClientInfo(
        name="opencode",
        model=model,
        version=read_version(executable, _VARIABLES),
        evidence="client",
        options=dict(options),
        settings_hash=users_hash(model, overridden),
        notes=(*_NOTES, *FACTS.left_out_notes(users_left_out())),
    )
    return OpenCode(executable, info, settings)


class OpenCode:
    login_hint = "Run `opencode auth login`. `opencode models` lists the models that your logins offer."

    def __init__(self, executable: str, info: ClientInfo, settings: SettingsTable) -> None:
        self.info = info
        self._executable = executable
        self._settings = settings

    def skills_folder(self, folder: Path, scratch: Path) -> Path:
        return config_folder(scratch) / "skills"

    def plugin_folder(self, name: str, folder: Path, scratch: Path) -> Path:
        return scratch / "plugins" / name

    def usual_folders(self, home: Path, project: Path) -> Sequence[Path]:
        own = (home / ".opencode", project / ".opencode", xdg_folder("CONFIG", home) / "opencode")
        shared = [root / name / "skills" for root in (project, home) for name in (".agents", ".claude")]
        return [*(root / name for root in own for name in ("skills", "skill")), *shared]

    def instruction_files(self, folder: Path) -> Sequence[str]:
        return [] if is_switched_off("PROJECT_CONFIG") else present(folder, instruction_names()) or ["AGENTS.md"]

    def missing_sandbox(self) -> str | None:
        return _NO_SANDBOX

    def read_listing(self, request: Mapping[str, Any], skills: Sequence[StagedSkill]) -> Listing | None:
        if not request.get("tools"):
            return None
        prompts = [message["content"] for message in request["messages"] if message["role"] != "user"]
        return listing_by_place("\n".join(strings_in(prompts)), skills, self._why_hidden)

    def events(self, task: Task, spawn: Spawn) -> Generator[Event, None, None]:
        if task.is_confined:
            yield Failed("unsafe", _NO_SANDBOX)
            return
        launch = self._launch(task)
        if task.history and (failure := self._import_history(task, launch, spawn)):
            yield failure
            return
        watch = RetryWatch()
        # Only real work is worth the client's own retries. The runner repeats any other session.
        process = spawn(launch if task.kind == "run" else replace(launch, is_stuck=watch.is_stuck))
        yield from read_trace(process, task, watch)

    def _import_history(self, task: Task, launch: Launch, spawn: Spawn) -> Failed | None:
        """Put the earlier turns into the session's own database, with a process that makes no request."""
        if self.info.model is None:
            return Failed("rejected", _NEEDS_MODEL)
        file = write_history(task, self.info.model, self.info.version or "")
        process = spawn(Launch([self._executable, "import", "--pure", str(file)], launch.env))
        said = "\n".join(process.lines())
        return None if process.wait() == 0 and SESSION in said else logged_failure(process)

    def _why_hidden(self, skill: StagedSkill) -> Cause | None:
        name = skill.stated_name
        actions = [action for pattern, action in skill_rules(self._settings).items() if fnmatchcase(name, pattern)]
        if actions[-1] != "deny":
            return None
        return (
            "Your OpenCode permissions deny the skill.",
            "Change permission.skill in opencode.json, or pass --client-option opencode:permission.skill=allow.",
        )

    def _launch(self, task: Task) -> Launch:
        settings, model = self._settings, self.info.model
        if task.endpoint:
            settings = capture_settings(settings, task.endpoint, model)
            model = settings["model"]
            variables = child_environment(*OWN_SWITCHES) | private_home(task.scratch) | direct_to_loopback()
            variables["OPENCODE_DISABLE_MODELS_FETCH"] = "1"
        else:
            # HOME and the data folder stay, so that OpenCode renews the login where it keeps it.
            variables = child_environment(*_OWN_VARIABLES, *OWN_SWITCHES, *provider_variables(settings, model))
        variables |= _VARIABLES | {
            "OPENCODE_CONFIG_CONTENT": json.dumps(session_config(task, settings)),
            "XDG_CONFIG_HOME": str(config_folder(task.scratch).parent),
            "XDG_STATE_HOME": str(task.scratch / "state"),
            "TMPDIR": str(task.scratch),
            # Where OpenCode looks for `~/.opencode`, which no other variable switches off.
            "OPENCODE_TEST_HOME": str(task.scratch),
        }
        argv = [self._executable, *_ARGUMENTS, *([f"--model={model}"] if model else [])]
        if task.in_project and "CLAUDE.md" in instruction_names():
            del variables["OPENCODE_DISABLE_CLAUDE_CODE"]  # It would also hide a CLAUDE.md in a subfolder.
        if task.history:
            # Never the user's own database, which holds their conversations and credentials.
            variables["OPENCODE_DB"] = str(task.scratch / "history.db")
            argv.append(f"--session={SESSION}")
        return Launch(argv, variables, TOOLS.prompt_for(task))
