"""GitHub Copilot CLI."""

import os
import sys
from collections.abc import Generator, Mapping, Sequence
from pathlib import Path
from typing import Any

from optimizer.clients import copilot_listing
from optimizer.clients.copilot_home import UserHome, own_folder
from optimizer.clients.copilot_sandbox import confined, missing_sandbox
from optimizer.clients.copilot_trace import read_trace
from optimizer.clients.copilot_usage import UsageLog
from optimizer.clients.environment import (
    DUMMY_KEY,
    child_environment,
    direct_to_loopback,
    keep_keychain,
    private_home,
    private_temp,
)
from optimizer.clients.events import Event
from optimizer.clients.executables import find_executable, read_version
from optimizer.clients.protocol import ClientInfo, Launch, Listing, Spawn, StagedSkill, Task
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
_LISTING_VARIABLES = (copilot_listing.BUDGET_VARIABLE, "COPILOT_PROVIDER_MODEL_ID")
_CAPTURE_MODEL = "gpt-4.1"
"""A custom provider needs some model, and the listing is the same for all."""

_FLAGS = (
    *("--output-format=json", "--no-ask-user", "--no-auto-update", "--no-remote-export", "--no-custom-instructions"),
    *("--disable-builtin-mcps", "--disallow-temp-dir", f"--secret-env-vars={','.join(_SECRETS)}"),
)
# With nobody to ask, Copilot refuses whatever needs consent, and that is all but reading.
_PERMISSIONS = {
    "trigger": ("--deny-tool=write", "--deny-tool=url"),
    "complete": ("--available-tools=none",),  # An empty list would mean all.
    "run": ("--allow-all-tools", "--deny-tool=url"),
    "unconfined": ("--allow-all",),
}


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
        self._home = UserHome.read(options)
        self._executable = find_executable("copilot", "@github/copilot")
        # Copilot unpacks 235 MB into its cache, so every session shares the user's.
        self._unpacked = {"COPILOT_PKG_CACHE_HOME": str(_package_cache())}
        self.info = ClientInfo(
            name="copilot",
            model=model or os.environ.get("COPILOT_MODEL") or self._home.model,
            version=read_version(self._executable, self._unpacked | {"COPILOT_AUTO_UPDATE": "false"}),
            evidence="client",
            options=dict(options),
            notes=("Copilot CLI runs without MCP servers, its built-in GitHub one included, and without ask_user.",),
        )

    def skills_folder(self, folder: Path, scratch: Path) -> Path:
        return folder / ".agents" / "skills"

    def events(self, task: Task, spawn: Spawn) -> Generator[Event, None, None]:
        usage = UsageLog(task.scratch / "spans.jsonl")
        process = spawn(self._launch(task, usage))
        yield from read_trace(json_lines(process.lines()), task, process, usage)

    def read_listing(self, request: Mapping[str, Any], skills: Sequence[StagedSkill]) -> Listing | None:
        return copilot_listing.read_listing(request, skills)

    def usual_folders(self, home: Path, project: Path) -> Sequence[Path]:
        in_project = [project / name / "skills" for name in (".github", ".agents", ".claude")]
        return [*in_project, own_folder(home) / "skills", home / ".agents" / "skills"]

    def missing_sandbox(self) -> str | None:
        return missing_sandbox()

    def _launch(self, task: Task, usage: UsageLog) -> Launch:
        env = child_environment(*_LISTING_VARIABLES, *(() if task.endpoint else _LOGIN_VARIABLES))
        env |= private_home(task.scratch) | private_temp(task.scratch) | self._unpacked | usage.variables
        mode = "unconfined" if task.kind == "run" and task.unconfined else task.kind
        env |= self._home.install(task.scratch, confined(_package_cache()) if mode == "run" else {})
        model = self.info.model
        if task.endpoint:
            model = _CAPTURE_MODEL if model in (None, "auto") else model
            env |= direct_to_loopback() | {
                "COPILOT_OFFLINE": "true",
                "COPILOT_PROVIDER_BASE_URL": f"{task.endpoint}/v1",
                "COPILOT_PROVIDER_API_KEY": DUMMY_KEY,
            }
        else:
            env = self._home.lend_login(task.scratch) | env
            keep_keychain(task.scratch)
        argv = [self._executable, *_FLAGS, *_PERMISSIONS[mode], *([f"--model={model}"] if model else [])]
        argv += [f"--add-dir={env['TMPDIR']}"] if mode == "run" else []
        return Launch(argv, env, stdin=_prompt(task))


def _prompt(task: Task) -> str:
    """Outside its terminal interface Copilot takes no system prompt, and leaves /name to the model."""
    asked = f"Use the /{task.invoke} skill for this task." if task.invoke else ""
    return "\n\n".join(filter(None, (task.system, asked, task.prompt)))


def _package_cache() -> Path:
    if chosen := os.environ.get("COPILOT_PKG_CACHE_HOME") or os.environ.get("COPILOT_CACHE_HOME"):
        return Path(chosen).absolute()
    if sys.platform == "darwin":
        return Path.home() / "Library" / "Caches" / "copilot"
    variable = "LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME"
    return Path(os.environ.get(variable) or Path.home() / ".cache") / "copilot"
