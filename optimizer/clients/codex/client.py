"""Starts Codex on the user's own settings and login."""

import sys
from collections.abc import Generator, Mapping, Sequence
from pathlib import Path
from typing import Any

from optimizer.clients.codex import FACTS
from optimizer.clients.codex.history import write_history
from optimizer.clients.codex.listing import read_listing
from optimizer.clients.codex.parts import instruction_names
from optimizer.clients.codex.plugins import link_skills, listed_name, plugin_hooks
from optimizer.clients.codex.settings import option_flags, overrides
from optimizer.clients.codex.telemetry import Telemetry
from optimizer.clients.codex.trace import TRACE_VARIABLES, read_trace, sandbox_for
from optimizer.clients.codex.user import PRIVATE_HOME, CodexUser, users_folder
from optimizer.clients.environment import (
    DUMMY_KEY,
    child_environment,
    find_executable,
    keep_keychain,
    private_home,
    private_temp,
    read_version,
    run_apart,
    skip_proxy_for_loopback,
    version_numbers,
    write_system_prompt,
)
from optimizer.clients.events import Event, Failed
from optimizer.clients.instructions import present
from optimizer.clients.protocol import ClientInfo, Launch, Listing, Spawn, StagedSkill, Task
from optimizer.clients.traces import ended_early, json_lines

_ADMIN_SKILLS = Path("/etc/codex/skills")
_LOGIN_VARIABLES = ("CODEX_API_KEY", "CODEX_ACCESS_TOKEN", "OPENAI_*", "AWS_*")
_CAPTURE_KEY = "CAPTURE_API_KEY"
_FIRST_WITH_INHERITED_KEY = (0, 177)
"""The oldest version in which a fork is known to keep the cache key of the session that it came from."""
_SAID_CHARS = 300
_EXEC = ("exec", "--json", "--skip-git-repo-check", "--ignore-rules")

# Each of these acts outside the sandbox, brings other skills or tools, or leaves files in the user's CODEX_HOME.
_FEATURES_OFF = (
    *("apps", "plugins", "remote_plugin", "hooks", "memories", "tool_suggest", "skill_mcp_dependency_install"),
    *("browser_use", "computer_use", "image_generation", "network_proxy"),
    *("shell_snapshot", "unbounded_connection_retries"),
)
_OLD_FEATURE_NAMES = ("connectors", "codex_hooks", "memory_tool")
_ISOLATED: Mapping[str, object] = {
    **{f"features.{name}": False for name in _FEATURES_OFF},
    "approval_policy": "never",
    "web_search": "disabled",
    "notify": [],
    "analytics.enabled": False,
    "shell_environment_policy.inherit": "core",
    "sandbox_workspace_write": {"network_access": False, "writable_roots": [], "exclude_slash_tmp": True},
}
_NO_TOOLS: Mapping[str, object] = {
    **{f"features.{name}": False for name in ("shell_tool", "view_image", "multi_agent", "goals", "sleep_tool")},
    "agents.enabled": False,
    "skills.include_instructions": False,
}
_LOCKED = (*_ISOLATED, *(f"features.{name}" for name in _OLD_FEATURE_NAMES), "sandbox_mode", "mcp_servers", "otel")
_NOTES = ("Codex runs without web search, image generation, the browser, apps, MCP servers and its advice on plugins.",)


def create(model: str | None, options: Mapping[str, str]) -> "Codex":
    return Codex(model, options)


class Codex:
    """Codex reads the user's own config.toml and login where they are. Flags switch off what a trial must not have."""

    login_hint = "Run `codex login`, or set CODEX_API_KEY or the key that your config.toml's provider names."

    def __init__(self, model: str | None, options: Mapping[str, str]) -> None:
        self._option_flags = option_flags(options, _LOCKED)
        self._executable = find_executable(FACTS)
        self._user = CodexUser.read(options)
        self.info = ClientInfo(
            name="codex",
            model=model or self._user.get("model"),
            version=read_version(self._executable),
            evidence="client",
            options=dict(options),
            settings_hash=self._user.hash([*_LOCKED, *options, *(["model"] if model else [])]),
            notes=self._notes(),
        )

    def skills_folder(self, folder: Path, scratch: Path) -> Path:
        return folder / ".agents" / "skills"

    def events(self, task: Task, spawn: Spawn) -> Generator[Event, None, None]:
        home = self._user.home_for(task.scratch, login=task.endpoint is None)
        telemetry = Telemetry()
        with telemetry.listening() as url:
            if self._forks(task) and (failure := self._store_history(task, home, spawn, url)):
                yield failure
                return
            try:
                link_skills(task, task.scratch / FACTS.personal_skills)
            except OSError as error:
                yield Failed("rejected", f"A plugin's skill cannot be linked: {error}. On Windows, use Developer Mode.")
                return
            process = spawn(self._launch(task, home, url))
            yield from read_trace(telemetry.merged_with(process), task, process)

    def read_listing(self, request: Mapping[str, Any], skills: Sequence[StagedSkill]) -> Listing | None:
        return read_listing(request, skills)

    def plugin_folder(self, name: str, folder: Path, scratch: Path) -> Path:
        return scratch / "plugins" / name

    def usual_folders(self, home: Path, project: Path) -> Sequence[Path]:
        """Codex lists every copy of a name, in this order, and leaves the choice to the model."""
        own = users_folder(home)
        return [project / ".codex/skills", project / ".agents/skills", own / "skills", home / ".agents/skills"]

    def instruction_files(self, folder: Path) -> Sequence[str]:
        """Codex reads only the first that exists."""
        return present(folder, instruction_names(folder, self._user.values)) or ["AGENTS.md"]

    def missing_sandbox(self) -> str | None:
        probe = run_apart([self._executable, "sandbox", "--", sys.executable, "-S", "-c", "pass"], {})
        if probe.returncode == 0:
            return None
        return (
            f"Codex's sandbox does not start here ({' '.join(probe.stderr.split())[-_SAID_CHARS:]}). On Linux, install "
            "bubblewrap and allow unprivileged user namespaces; `codex doctor` says more."
        )

    def _notes(self) -> tuple[str, ...]:
        notes = [*_NOTES, *FACTS.left_out_notes(self._user.left_out)]
        if self._user.needs_stored_login and self._user.has_instructions:
            notes.append("Codex's login is stored beside your global AGENTS.md, so trials read that file too.")
        if not self._user.can_export_events:
            notes.append(
                "Your config.toml exports Codex's events over gRPC, so they cannot be read here. Each session runs "
                "to its end, and a skill named as $skill leaves no evidence."
            )
        return tuple(notes)

    def _forks(self, task: Task) -> bool:
        """Whether the session goes on from a stored one, whose id is then its key to OpenAI's prompt cache.

        So a trial does that even with no earlier turns. Not where hooks run, which would be told of a fork.
        """
        is_trial = task.kind == "trigger" and not (task.endpoint or task.run_hooks)
        return bool(task.history) or (is_trial and version_numbers(self.info.version) >= _FIRST_WITH_INHERITED_KEY)

    def _store_history(self, task: Task, home: Path, spawn: Spawn, telemetry_url: str) -> Failed | None:
        """Put the earlier turns where the session will find them, which is never in the user's own folder."""
        private = task.scratch / PRIVATE_HOME
        write_history(task, private)
        if home == private:
            return None
        # Codex finds a session outside its home only through an index. A fork with no prompt makes one, and no request.
        env = _environment(task, private) | {_CAPTURE_KEY: DUMMY_KEY}
        flags = overrides({**_ISOLATED, **_dummy_provider(telemetry_url)})
        process = spawn(Launch([self._executable, *_EXEC, *flags, "fork", task.session_id], env))
        started = any(line.get("type") == "thread.started" for line in list(json_lines(process.lines())))
        return None if started else ended_early(process)

    def _launch(self, task: Task, home: Path, telemetry_url: str) -> Launch:
        login = () if task.endpoint else (*_LOGIN_VARIABLES, *self._user.provider_variables)
        env = _environment(task, home, *login) | ({_CAPTURE_KEY: DUMMY_KEY} if task.endpoint else {})
        keep_keychain(task.scratch)

        settings = self._settings(task, home)
        if self._user.can_export_events:
            settings["otel.exporter"] = {"otlp-http": {"endpoint": telemetry_url, "protocol": "json"}}
        argv = [self._executable, *_EXEC, "--ephemeral", "--sandbox", sandbox_for(task)]
        argv += [*self._option_flags, *overrides(settings)]
        argv += [f"--model={self.info.model}"] if self.info.model else []
        argv += ["--dangerously-bypass-hook-trust"] if task.run_hooks else []
        argv += ["fork", task.session_id] if self._forks(task) else []
        return Launch([*argv, "-"], env, stdin=_prompt(task))

    def _settings(self, task: Task, home: Path) -> dict[str, object]:
        """What a session lays over the user's config.toml."""
        settings = dict(_ISOLATED) | self._user.hiding([home / "skills", _ADMIN_SKILLS], _OLD_FEATURE_NAMES)
        if (task.folder / ".codex").is_dir():
            # Codex reads this folder only in a trusted project. It holds nothing but what parts.py has kept.
            settings["projects"] = {str(task.folder): {"trust_level": "trusted"}}
        if task.run_hooks:
            settings |= {key: True for key in ("features.hooks", "features.codex_hooks") if key in settings}
            settings["hooks"] = {**plugin_hooks(task), "state": self._user.hooks_off(home)}
        if self._forks(task) or home != self._user.folder:
            settings["sqlite_home"] = str(task.scratch / PRIVATE_HOME)
        if task.kind != "run":
            settings |= self._user.few_retries()
        if task.kind == "complete":
            settings |= _NO_TOOLS
        if task.system:
            settings["model_instructions_file"] = str(write_system_prompt(task, "instructions.md"))
        return settings | (_dummy_provider(task.endpoint) if task.endpoint else {})


def _environment(task: Task, home: Path, *login_variables: str) -> dict[str, str]:
    env = child_environment("CODEX_CA_CERTIFICATE", *login_variables)
    env |= private_home(task.scratch) | private_temp(task.scratch) | skip_proxy_for_loopback()
    return env | {"CODEX_HOME": str(home), **TRACE_VARIABLES}


def _dummy_provider(url: str) -> dict[str, object]:
    provider = {"name": "capture", "base_url": f"{url}/v1", "env_key": _CAPTURE_KEY}
    return {"model_provider": "capture", "model_providers.capture": provider}


def _prompt(task: Task) -> str:
    if (skill := task.invoked) is None:
        return task.prompt
    # A project may give its skills a prefix, and a link finds the skill under any name.
    mention = f"${listed_name(skill)}"
    return f"[{mention}]({skill.path}) {task.prompt}" if task.in_project else f"{mention} {task.prompt}"
