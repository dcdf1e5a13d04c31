"""OpenAI's Codex CLI."""

import sys
from collections.abc import Generator, Mapping, Sequence
from pathlib import Path
from typing import Any

from optimizer.clients import codex_listing
from optimizer.clients.codex_config import UserConfig, option_flags, overrides
from optimizer.clients.codex_telemetry import Telemetry
from optimizer.clients.codex_trace import read_trace, sandbox_for
from optimizer.clients.environment import (
    DUMMY_KEY,
    child_environment,
    keep_keychain,
    private_home,
    private_temp,
    skip_proxy_for_loopback,
)
from optimizer.clients.events import Event
from optimizer.clients.executables import find_executable, read_version, run_apart
from optimizer.clients.protocol import ClientInfo, Launch, Listing, Spawn, StagedSkill, Task

_ADMIN_SKILLS = Path("/etc/codex/skills")
_LOGIN_VARIABLES = ("CODEX_API_KEY", "CODEX_ACCESS_TOKEN", "OPENAI_*", "AWS_*")
_CAPTURE_KEY = "CAPTURE_API_KEY"
_SAID_CHARS = 300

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


def create(model: str | None, options: Mapping[str, str]) -> "Codex":
    return Codex(model, options)


class Codex:
    """Codex reads the user's own config.toml and login where they are. Flags switch off what a trial must not have."""

    login_hint = "Run `codex login`, or set CODEX_API_KEY or the key that your config.toml's provider names."

    def __init__(self, model: str | None, options: Mapping[str, str]) -> None:
        self._option_flags = option_flags(options, _LOCKED)
        self._executable = find_executable("codex", "@openai/codex")
        self._config = UserConfig.read(options)
        self.info = ClientInfo(
            name="codex",
            model=model or self._config.get("model"),
            version=read_version(self._executable),
            evidence="client",
            options=dict(options),
            notes=self._notes(),
        )

    def skills_folder(self, folder: Path, scratch: Path) -> Path:
        return folder / ".agents" / "skills"

    def events(self, task: Task, spawn: Spawn) -> Generator[Event, None, None]:
        with Telemetry() as telemetry:
            process = spawn(self._launch(task, telemetry.url))
            yield from read_trace(telemetry.merged_with(process), task, process)

    def read_listing(self, request: Mapping[str, Any], skills: Sequence[StagedSkill]) -> Listing | None:
        return codex_listing.read_listing(request, skills)

    def usual_folders(self, home: Path, project: Path) -> Sequence[Path]:
        """Codex lists every copy of a name, in this order, and leaves the choice to the model."""
        own = UserConfig.folder_for(home)
        return [project / ".codex/skills", project / ".agents/skills", own / "skills", home / ".agents/skills"]

    def missing_sandbox(self) -> str | None:
        probe = run_apart([self._executable, "sandbox", "--", sys.executable, "-S", "-c", "pass"], {})
        if probe.returncode == 0:
            return None
        return (
            f"Codex's sandbox does not start here ({' '.join(probe.stderr.split())[-_SAID_CHARS:]}). On Linux, install "
            "bubblewrap and allow unprivileged user namespaces; `codex doctor` says more."
        )

    def _notes(self) -> tuple[str, ...]:
        notes = ["Codex runs without web search, image generation, the browser, apps, plugins and MCP servers."]
        if self._config.needs_stored_login and self._config.has_instructions:
            notes.append("Codex's login is stored beside your global AGENTS.md, so trials read that file too.")
        if not self._config.can_export_events:
            notes.append(
                "Your config.toml exports Codex's events over gRPC, so they cannot be read here. Each session runs "
                "to its end, and a skill named as $skill leaves no evidence."
            )
        return tuple(notes)

    def _launch(self, task: Task, telemetry_url: str) -> Launch:
        home = self._config.home_for(task.scratch, login=task.endpoint is None)
        login = () if task.endpoint else (*_LOGIN_VARIABLES, *self._config.provider_variables)
        env = child_environment("CODEX_CA_CERTIFICATE", *login)
        env |= private_home(task.scratch) | private_temp(task.scratch) | skip_proxy_for_loopback()
        env |= {"CODEX_HOME": str(home), "OTEL_BLRP_SCHEDULE_DELAY": "5"}
        keep_keychain(task.scratch)

        settings = dict(_ISOLATED) | self._config.hiding([home / "skills", _ADMIN_SKILLS], _OLD_FEATURE_NAMES)
        if self._config.can_export_events:
            settings["otel.exporter"] = {"otlp-http": {"endpoint": telemetry_url, "protocol": "json"}}
        if task.kind != "run":
            settings |= self._config.few_retries()
        if task.kind == "complete":
            settings |= _NO_TOOLS
        if task.system and task.kind == "complete":
            file = task.scratch / "instructions.md"
            file.write_text(task.system, encoding="utf-8")
            settings["model_instructions_file"] = str(file)
        elif task.system:
            settings["developer_instructions"] = task.system
        if task.endpoint:
            env[_CAPTURE_KEY] = DUMMY_KEY
            provider = {"name": "capture", "base_url": f"{task.endpoint}/v1", "env_key": _CAPTURE_KEY}
            settings |= {"model_provider": "capture", "model_providers.capture": provider}

        argv = [self._executable, "exec", "--json", "--ephemeral", "--skip-git-repo-check", "--ignore-rules"]
        argv += ["--sandbox", sandbox_for(task), *self._option_flags, *overrides(settings)]
        argv += [f"--model={self.info.model}"] if self.info.model else []
        return Launch([*argv, "-"], env, stdin=f"${task.invoke} {task.prompt}" if task.invoke else task.prompt)
