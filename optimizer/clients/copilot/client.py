"""Starts Copilot CLI on the user's own login, and explains what its skill listing leaves out."""

import os
import shutil
import sys
from collections.abc import Generator, Mapping, Sequence
from pathlib import Path
from typing import Any

from optimizer.clients.copilot import BUDGET_VARIABLE, FACTS
from optimizer.clients.copilot.confinement import confined, missing_sandbox
from optimizer.clients.copilot.history import write_history
from optimizer.clients.copilot.listing import listed_entries, listing_text
from optimizer.clients.copilot.logs import Logs
from optimizer.clients.copilot.parts import INSTRUCTIONS
from optimizer.clients.copilot.trace import read_trace
from optimizer.clients.copilot.user import PROJECT_HOOKS, CopilotUser, own_folder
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
from optimizer.clients.listings import status_of
from optimizer.clients.protocol import Cause, ClientInfo, Launch, Listing, Spawn, StagedSkill, Task, names_by_spelling
from optimizer.clients.settings import strings_in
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

# The tag is also mentioned in running text, so it must start a line.
_CROWDED = (
    "The catalog is over Copilot CLI's listing budget. The project's skills come first, then the others, each by "
    "name. They keep their descriptions until it is spent.",
    f"Install fewer skills, shorten the others' descriptions, or pass --client-option {BUDGET_VARIABLE}=30000. For "
    "daily use, set that as an environment variable.",
)
_TOO_LONG = (
    f"Copilot CLI skips a skill whose description is over {MAX_DESCRIPTION_CHARS:,} characters.",
    "Shorten the description.",
)
_HIDDEN = ("The skill sets disable-model-invocation: true, which hides it from the model.", "Remove that field.")
_DISABLED = ("disabledSkills in Copilot CLI's settings.json hides the skill.", "Take its name off that list.")
_SKIPPED = (
    "Copilot CLI did not load the skill.",
    "Run `optimize-description lint` on it, and fix what that finds. A plugin's manifest that has `skills` must name "
    "the skill's folder there.",
)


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
        return _read_listing(request, skills, list(strings_in(self._user.settings.get("disabledSkills"))))

    def plugin_folder(self, name: str, folder: Path, scratch: Path) -> Path:
        return scratch / "plugins" / name

    def usual_folders(self, home: Path, project: Path) -> Sequence[Path]:
        in_project = [project / name / "skills" for name in (".github", ".agents", ".claude")]
        return [*in_project, own_folder(home) / "skills", home / ".agents" / "skills"]

    def instruction_files(self, folder: Path) -> Sequence[str]:
        """Copilot CLI reads them all."""
        return present(folder, INSTRUCTIONS) or ["AGENTS.md"]

    def missing_sandbox(self) -> str | None:
        return missing_sandbox()

    def _launch(self, task: Task, logs: Logs) -> Launch:
        env = child_environment(*_LISTING_VARIABLES, *(() if task.endpoint else _LOGIN_VARIABLES))
        env |= private_home(task.scratch) | private_temp(task.scratch) | self._unpacked | logs.variables
        mode = "unconfined" if task.kind == "run" and task.unconfined else task.kind
        settings = {"disableAllHooks": not task.run_hooks, **(confined(self._cache) if mode == "run" else {})}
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
        if mode == "run":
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
    if _is_hidden(skill):  # The skill tool would not find it.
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


def _read_listing(request: Mapping[str, Any], skills: Sequence[StagedSkill], disabled: Sequence[str]) -> Listing | None:
    if not request.get("tools"):
        return None
    block = next(filter(None, map(listing_text, strings_in(dict(request)))), "")
    names = names_by_spelling(skills)
    entries = {names.get(name, name): shown for name, shown in listed_entries(block).items()}
    causes = {
        skill.name: _CROWDED if skill.name in entries else _why_absent(skill, disabled)
        for skill in skills
        if status_of(entries.get(skill.name), skill.description) != "full"
    }
    return Listing(entries, len(block.strip()), causes)


def _why_absent(skill: StagedSkill, disabled: Sequence[str]) -> Cause:
    if any(spelling in disabled for spelling in skill.spellings):
        return _DISABLED
    if len(skill.description) > MAX_DESCRIPTION_CHARS:
        return _TOO_LONG
    return _HIDDEN if _is_hidden(skill) else _SKIPPED


def _is_hidden(skill: StagedSkill) -> bool:
    return skill.path.is_file() and FACTS.traps.hiding_flag(load_skill(skill.path).fields) is not None
