"""Starts Gemini CLI on the user's own login, and explains what its skill listing leaves out."""

import os
from collections.abc import Generator, Mapping, Sequence
from pathlib import Path
from typing import Any

from optimizer.clients.environment import (
    DUMMY_KEY,
    child_environment,
    direct_to_loopback,
    find_executable,
    private_home,
    read_version,
    write_system_prompt,
)
from optimizer.clients.events import Event, Failed
from optimizer.clients.gemini import FACTS
from optimizer.clients.gemini.history import write_history
from optimizer.clients.gemini.parts import instruction_names
from optimizer.clients.gemini.settings import (
    TOOLS,
    confined_path,
    extensions_folder,
    make_home,
    missing_sandbox,
    policy_for,
    skills_folder,
    tidied,
)
from optimizer.clients.gemini.trace import read_trace
from optimizer.clients.gemini.user import SETTINGS_FILE, users_hash, users_home, users_left_out, users_settings
from optimizer.clients.instructions import present
from optimizer.clients.listings import listing_by_place
from optimizer.clients.protocol import Cause, ClientInfo, Launch, Listing, Spawn, StagedSkill, Task
from optimizer.clients.settings import SettingsTable, read_settings, strings_in, value_at

_LOGIN_VARIABLES = (
    *("GEMINI_API_*", "GEMINI_CLI_CUSTOM_HEADERS", "GEMINI_CLI_USE_COMPUTE_ADC", "GEMINI_FORCE_*"),
    *("GOOGLE_*", "GCLOUD_*", "CLOUDSDK_*", "CLOUD_SHELL", "CODE_ASSIST_*"),
)
_VARIABLES = {
    "GEMINI_CLI_NO_RELAUNCH": "true",
    "GEMINI_CLI_TRUST_WORKSPACE": "true",
    # The user's .env must not switch this on: a container would see neither the skills nor the policy.
    "GEMINI_SANDBOX": "false",
    "GEMINI_TELEMETRY_ENABLED": "false",
    "NO_BROWSER": "true",
    "NO_COLOR": "1",
}
_NOTES = ("Gemini CLI leaves its ask_user tool out of a headless session.",)


def create(model: str | None, options: Mapping[str, str]) -> "Gemini":
    settings = users_settings(options)
    executable = find_executable(FACTS)
    info = ClientInfo(
        name="gemini",
        model=model or os.environ.get("GEMINI_MODEL") or str(value_at(settings, "model.name") or "") or None,
        version=read_version(executable, _VARIABLES),
        evidence="client",
        options=dict(options),
        settings_hash=users_hash([*options, *(["model.name", "GEMINI_MODEL"] if model else [])]),
        notes=(*_NOTES, *FACTS.left_out_notes(users_left_out())),
    )
    return Gemini(executable, info, settings)


class Gemini:
    login_hint = "Run `gemini` and sign in, or set GEMINI_API_KEY."

    def __init__(self, executable: str, info: ClientInfo, settings: SettingsTable) -> None:
        self.info = info
        self._executable = executable
        self._settings = settings

    def skills_folder(self, folder: Path, scratch: Path) -> Path:
        return skills_folder(scratch)

    def plugin_folder(self, name: str, folder: Path, scratch: Path) -> Path:
        return extensions_folder(scratch) / name

    def usual_folders(self, home: Path, project: Path) -> Sequence[Path]:
        return [root / name / "skills" for root in (project, users_home(home)) for name in (".agents", ".gemini")]

    def instruction_files(self, folder: Path) -> Sequence[str]:
        names = instruction_names(folder, self._settings)
        return present(folder, reversed(names)) or names[:1]

    def missing_sandbox(self) -> str | None:
        return missing_sandbox()

    def read_listing(self, request: Mapping[str, Any], skills: Sequence[StagedSkill]) -> Listing | None:
        tools = [tool["name"] for group in request.get("tools", ()) for tool in group.get("functionDeclarations", ())]
        if not tools:
            return None  # The model router's question.
        # Without its tool, a skill is still named in the prompt but cannot be loaded.
        prompt = "\n".join(strings_in(request.get("systemInstruction"))) if TOOLS.skill in tools else ""
        return listing_by_place(prompt, skills, self._why_hidden)

    def events(self, task: Task, spawn: Spawn) -> Generator[Event, None, None]:
        if task.is_confined and (reason := self.missing_sandbox()):
            yield Failed("unsafe", reason)
            return
        with tidied(task.folder):
            yield from read_trace(spawn(self._launch(task)), task)

    def _why_hidden(self, skill: StagedSkill) -> Cause | None:
        def holds(key: str, item: str) -> bool:
            return item.lower() in map(str.lower, strings_in(value_at(self._settings, key)))

        core_lacks_it = value_at(self._settings, "tools.core") is not None and not holds("tools.core", TOOLS.skill)
        hiding = {
            ("skills.enabled", "true"): value_at(self._settings, "skills.enabled") is False,
            ("skills.disabled", "[]"): holds("skills.disabled", skill.stated_name),
            ("tools.exclude", "[]"): holds("tools.exclude", TOOLS.skill),
            ("tools.core", "null"): core_lacks_it,
        }
        for (key, cure), hides in hiding.items():
            if hides:
                return (
                    f"Your Gemini CLI setting {key} keeps the skill from the model.",
                    f"Change it in ~/.gemini/settings.json, or pass --client-option 'gemini:{key}={cure}'.",
                )
        return _hidden_by_project(skill)

    def _launch(self, task: Task) -> Launch:
        policy = task.scratch / "policy.toml"
        policy.write_text(policy_for(task), encoding="utf-8")
        argv = [self._executable, "--output-format", "stream-json", "--policy", str(policy)]
        if self.info.model:
            argv.append(f"--model={self.info.model}")
        if task.history:
            argv += ["--session-file", str(write_history(task))]
        prompt = TOOLS.prompt_for(task)
        # A built-in such as /init would act with no model turn. After a space it is plain text.
        return Launch(argv, self._environment(task), f" {prompt}" if prompt.startswith("/") else prompt)

    def _environment(self, task: Task) -> dict[str, str]:
        if task.endpoint:
            capture = {"GOOGLE_GEMINI_BASE_URL": task.endpoint, "GEMINI_API_KEY": DUMMY_KEY}
            variables = child_environment() | direct_to_loopback() | capture
        else:
            variables = child_environment(*_LOGIN_VARIABLES)
        home = make_home(task, self._settings)
        if task.is_confined:
            # The sandbox reads the user's standing exceptions from HOME, wherever GEMINI_CLI_HOME is.
            variables |= private_home(task.scratch)
            variables["PATH"] = confined_path(home, variables.get("PATH", os.defpath))
        else:
            # Error reports, which quote the conversation, are left in the temporary folder.
            variables["TMPDIR"] = str(task.scratch)
        if task.kind == "complete":
            variables["GEMINI_SYSTEM_MD"] = str(write_system_prompt(task, "system.md"))
        return variables | _VARIABLES | {"GEMINI_CLI_HOME": str(home)}


def _hidden_by_project(skill: StagedSkill) -> Cause | None:
    """Whether the settings of the project in which a skill is staged switch it off."""
    own = read_settings(skill.path.parents[3] / SETTINGS_FILE)
    disabled = map(str.lower, strings_in(value_at(own, "skills.disabled")))
    if skill.stated_name.lower() in disabled or value_at(own, "skills.enabled") is False:
        return f"The project's {SETTINGS_FILE} keeps the skill from the model.", "Change `skills` in that file."
    return None
