"""Starts Copilot CLI on the user's own login."""

import os
import shutil
import sys
from collections.abc import Generator, Mapping, Sequence
from pathlib import Path
from typing import Any

from optimizer.clients.copilot import BUDGET_VARIABLE, FACTS
from optimizer.clients.copilot.confinement import confined, missing_sandbox
from optimizer.clients.copilot.history import write_history
from optimizer.clients.copilot.listing import is_hidden, read_listing
from optimizer.clients.copilot.logs import Logs
from optimizer.clients.copilot.parts import INSTRUCTIONS
from optimizer.clients.copilot.trace import read_trace
from optimizer.clients.copilot.user import PROJECT_HOOKS, CopilotUser, users_folder
from optimizer.clients.environment import (
    DUMMY_KEY,
    child_environment,
    direct_to_loopback,
    find_executable,
    keep_keychain,
    private_home,
    private_temp,
    read_version,
)
from optimizer.clients.events import Event
from optimizer.clients.instructions import present
from optimizer.clients.protocol import ClientInfo, Launch, Listing, Spawn, StagedSkill, Task
from optimizer.clients.settings import strings_in
from optimizer.clients.traces import json_lines

_SECRETS = (
    *("COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN"),
    *("COPILOT_PROVIDER_API_KEY", "COPILOT_PROVIDER_BEARER_TOKEN", "COPILOT_PROVIDER_HEADERS"),
)
_LOGIN_VARIABLES = (
    *_SECRETS,
    *("GH_HOST", "COPILOT_GH_HOST", "CODESPACES"),
    *("COPILOT_PROVIDER_*", "COPILOT_OFFLINE", "COPILOT_AUTO_TIER", "COPILOT_PROXY_KERBEROS_SPN"),
)
_LISTING_VARIABLES = (BUDGET_VARIABLE, "COPILOT_PROVIDER_MODEL_ID")
_CAPTURE_MODEL = "gpt-4.1"
"""A custom provider needs some model, and the listing is the same for all."""

_FLAGS = (
    *("--output-format=json", "--no-ask-user", "--no-auto-update", "--no-remote-export"),
    *("--disable-builtin-mcps", "--disallow-temp-dir", f"--secret-env-vars={','.join(_SECRETS)}"),
)
# With nobody to ask, Copilot refuses whatever needs consent, and that is all but reading.
_PERMISSIONS = {
    "trigger": ("--deny-tool=write", "--deny-tool=url"),
    "complete": ("--available-tools=none",),  # An empty list would mean all.
    "run": ("--allow-all-tools", "--deny-tool=url"),
    "unconfined": ("--allow-all",),
}

_NOTES = ("Copilot CLI runs without MCP servers, its built-in GitHub one included, and without ask_user.",)


def create(model: str | None, options: Mapping[str, str]) -> "Copilot":
    return Copilot(model, options)


class Copilot:
    """Each session gets a new COPILOT_HOME, with the user's model settings and account name, and nothing else."""

    login_hint = (
        "Run `copilot login`. Where it finds no system keychain and stores the token as plain text, trials cannot use "
        "that login: run `gh auth login`, or set COPILOT_GITHUB_TOKEN. For your own provider, check "
        "COPILOT_PROVIDER_API_KEY."
    )

    def __init__(self, model: str | None, options: Mapping[str, str]) -> None:
        self._user = CopilotUser.read(options)
        self._executable = find_executable(FACTS)
        # Copilot unpacks 235 MB into its cache, so every session shares the user's.
        self._cache = _package_cache().resolve()  # Its sandbox does not follow a link to the cache.
        self._unpacked = {"COPILOT_PKG_CACHE_HOME": str(self._cache)}
        self.info = ClientInfo(
            name="copilot",
            model=model or os.environ.get("COPILOT_MODEL") or self._user.model,
            version=read_version(self._executable, self._unpacked | {"COPILOT_AUTO_UPDATE": "false"}),
            evidence="client",
            options=dict(options),
            settings_hash=self._user.hash([*options, *(["model", "COPILOT_MODEL"] if model else [])]),
            notes=(*_NOTES, *FACTS.left_out_notes(self._user.left_out)),
        )

    def skills_folder(self, folder: Path, scratch: Path) -> Path:
        return folder / ".agents" / "skills"

    def events(self, task: Task, spawn: Spawn) -> Generator[Event, None, None]:
        logs = Logs(task.scratch)
        process = spawn(self._launch(task, logs))
        yield from read_trace(json_lines(process.lines()), task, process, logs)

    def read_listing(self, request: Mapping[str, Any], skills: Sequence[StagedSkill]) -> Listing | None:
        return read_listing(request, skills, list(strings_in(self._user.settings.get("disabledSkills"))))

    def plugin_folder(self, name: str, folder: Path, scratch: Path) -> Path:
        return scratch / "plugins" / name

    def usual_folders(self, home: Path, project: Path) -> Sequence[Path]:
        in_project = [project / name / "skills" for name in (".github", ".agents", ".claude")]
        return [*in_project, users_folder(home) / "skills", home / ".agents" / "skills"]

    def instruction_files(self, folder: Path) -> Sequence[str]:
        """Copilot CLI reads them all."""
        return present(folder, INSTRUCTIONS) or ["AGENTS.md"]

    def missing_sandbox(self) -> str | None:
        return missing_sandbox()

    def _launch(self, task: Task, logs: Logs) -> Launch:
        env = child_environment(*_LISTING_VARIABLES, *(() if task.endpoint else _LOGIN_VARIABLES))
        env |= private_home(task.scratch) | private_temp(task.scratch) | self._unpacked | logs.variables
        mode = "unconfined" if task.kind == "run" and task.unconfined else task.kind
        settings = {"disableAllHooks": not task.run_hooks, **(confined(self._cache) if task.is_confined else {})}
        env |= self._user.install(task.scratch, settings)
        home = Path(env["COPILOT_HOME"])
        if task.run_hooks and (task.folder / PROJECT_HOOKS).is_file():
            # As the user's own they run in a project that is not trusted, and so can start no server or extension.
            (home / "hooks").mkdir()
            shutil.copy(task.folder / PROJECT_HOOKS, home / "hooks")
        model = self.info.model
        if task.endpoint:
            model = _CAPTURE_MODEL if model in (None, "auto") else model
            env |= direct_to_loopback() | {
                "COPILOT_OFFLINE": "true",
                "COPILOT_PROVIDER_BASE_URL": f"{task.endpoint}/v1",
                "COPILOT_PROVIDER_API_KEY": DUMMY_KEY,
            }
        else:
            env = self._user.lend_login(task.scratch) | env
            keep_keychain(task.scratch)
        argv = [self._executable, *_FLAGS, logs.flag, *_PERMISSIONS[mode], *([f"--model={model}"] if model else [])]
        argv += [] if task.has_instructions else ["--no-custom-instructions"]
        argv += [f"--plugin-dir={plugin.root}" for plugin in task.plugins]
        if task.is_confined:
            argv += [f"--add-dir={path}" for path in (env["TMPDIR"], *(plugin.root for plugin in task.plugins))]
        if task.history:
            write_history(task, home)
        argv.append(f"--{'resume' if task.history else 'session-id'}={task.session_id}")
        return Launch(argv, env, stdin=_prompt(task))


def _prompt(task: Task) -> str:
    """The whole input. Outside its terminal interface, Copilot takes no system prompt and leaves /name to the model."""
    asked = _asking_for(task.invoked, task.skills) if task.invoked else ""
    return "\n\n".join(filter(None, (task.system, asked, task.prompt)))


def _asking_for(skill: StagedSkill, skills: Sequence[StagedSkill]) -> str:
    if is_hidden(skill):  # The skill tool would not find it.
        return f"First read the {skill.stated_name} skill in {skill.path}, and follow it for this task."
    # A plugin's skill has a prefix only beside another plugin's of that name.
    twins = [other for other in skills if other.plugin and other.stated_name == skill.stated_name]
    prefix = f"{skill.plugin}:" if skill.plugin and twins[1:] else ""
    return f"Use the /{prefix}{skill.stated_name} skill for this task."


def _package_cache() -> Path:
    if chosen := os.environ.get("COPILOT_PKG_CACHE_HOME") or os.environ.get("COPILOT_CACHE_HOME"):
        return Path(chosen)
    if sys.platform == "darwin":
        return Path.home() / "Library" / "Caches" / "copilot"
    variable = "LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME"
    return Path(os.environ.get(variable) or Path.home() / ".cache") / "copilot"
