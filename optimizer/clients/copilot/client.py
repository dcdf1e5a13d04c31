"""Starts Copilot CLI on the user's own login, and explains what its skill listing leaves out."""

import html
import os
import re
import sys
from collections.abc import Generator, Mapping, Sequence
from pathlib import Path
from typing import Any

from optimizer.clients.copilot import BUDGET_VARIABLE, FACTS
from optimizer.clients.copilot.settings import CopilotUser, confined, missing_sandbox, own_folder
from optimizer.clients.copilot.trace import UsageLog, read_trace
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
from optimizer.clients.listings import Cause, status_of, strings_in, xml_entries
from optimizer.clients.protocol import ClientInfo, Launch, Listing, Spawn, StagedSkill, Task
from optimizer.clients.traces import json_lines
from optimizer.skills.model import MAX_DESCRIPTION_CHARS
from optimizer.skills.read import load_skill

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

# The tag is also mentioned in running text, so it must start a line.
_BLOCK = re.compile(r"^<available_skills>\n(.*?)</available_skills>", re.DOTALL | re.MULTILINE)
_NAMES_ALONE = re.compile(r"^Additional skills available[^:\n]*: (.*)\s*\Z", re.MULTILINE)

_CROWDED = (
    "The catalog is over Copilot CLI's listing budget. Skills keep their descriptions in the order of their names "
    "until it is spent.",
    f"Install fewer skills, shorten the others' descriptions, or pass --client-option {BUDGET_VARIABLE}=30000. For "
    "daily use, set that as an environment variable.",
)
_TOO_LONG = (
    f"Copilot CLI skips a skill whose description is over {MAX_DESCRIPTION_CHARS:,} characters.",
    "Shorten the description.",
)
_HIDDEN = ("The skill sets disable-model-invocation: true, which hides it from the model.", "Remove that field.")
_SKIPPED = ("Copilot CLI did not load the skill.", "Run `optimize-description lint` on it, and fix what that finds.")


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
        self._home = CopilotUser.read(options)
        self._executable = find_executable(FACTS)
        # Copilot unpacks 235 MB into its cache, so every session shares the user's.
        self._cache = _package_cache().resolve()  # Its sandbox does not follow a link to the cache.
        self._unpacked = {"COPILOT_PKG_CACHE_HOME": str(self._cache)}
        self.info = ClientInfo(
            name="copilot",
            model=model or os.environ.get("COPILOT_MODEL") or self._home.model,
            version=read_version(self._executable, self._unpacked | {"COPILOT_AUTO_UPDATE": "false"}),
            evidence="client",
            options=dict(options),
            settings_hash=self._home.hash([*options, *(["model", "COPILOT_MODEL"] if model else [])]),
            notes=("Copilot CLI runs without MCP servers, its built-in GitHub one included, and without ask_user.",),
        )

    def skills_folder(self, folder: Path, scratch: Path) -> Path:
        return folder / ".agents" / "skills"

    def events(self, task: Task, spawn: Spawn) -> Generator[Event, None, None]:
        usage = UsageLog(task.scratch / "spans.jsonl")
        process = spawn(self._launch(task, usage))
        yield from read_trace(json_lines(process.lines()), task, process, usage)

    def read_listing(self, request: Mapping[str, Any], skills: Sequence[StagedSkill]) -> Listing | None:
        return _read_listing(request, skills)

    def plugin_folder(self, name: str, folder: Path, scratch: Path) -> Path:
        return scratch / "plugins" / name

    def usual_folders(self, home: Path, project: Path) -> Sequence[Path]:
        in_project = [project / name / "skills" for name in (".github", ".agents", ".claude")]
        return [*in_project, own_folder(home) / "skills", home / ".agents" / "skills"]

    def missing_sandbox(self) -> str | None:
        return missing_sandbox()

    def _launch(self, task: Task, usage: UsageLog) -> Launch:
        env = child_environment(*_LISTING_VARIABLES, *(() if task.endpoint else _LOGIN_VARIABLES))
        env |= private_home(task.scratch) | private_temp(task.scratch) | self._unpacked | usage.variables
        mode = "unconfined" if task.kind == "run" and task.unconfined else task.kind
        env |= self._home.install(task.scratch, confined(self._cache) if mode == "run" else {})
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
    """The whole input. Outside its terminal interface, Copilot takes no system prompt and leaves /name to the model."""
    asked = f"Use the /{task.invoke} skill for this task." if task.invoke else ""
    return "\n\n".join(filter(None, (task.system, asked, task.prompt)))


def _package_cache() -> Path:
    if chosen := os.environ.get("COPILOT_PKG_CACHE_HOME") or os.environ.get("COPILOT_CACHE_HOME"):
        return Path(chosen)
    if sys.platform == "darwin":
        return Path.home() / "Library" / "Caches" / "copilot"
    variable = "LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME"
    return Path(os.environ.get(variable) or Path.home() / ".cache") / "copilot"


def _read_listing(request: Mapping[str, Any], skills: Sequence[StagedSkill]) -> Listing | None:
    if not request.get("tools"):
        return None
    block = next((found[1] for found in map(_BLOCK.search, strings_in(dict(request))) if found), "")
    rest = _NAMES_ALONE.search(block)
    entries = xml_entries(block) | dict.fromkeys(html.unescape(rest[1]).split(", ") if rest else (), "")
    causes = {
        skill.name: _CROWDED if skill.name in entries else _why_absent(skill)
        for skill in skills
        if status_of(entries.get(skill.name), skill.description) != "full"
    }
    return Listing(entries, len(block.strip()), causes)


def _why_absent(skill: StagedSkill) -> Cause:
    if len(skill.description) > MAX_DESCRIPTION_CHARS:
        return _TOO_LONG
    hidden = skill.path.is_file() and load_skill(skill.path).fields.get("disable-model-invocation") is True
    return _HIDDEN if hidden else _SKIPPED
