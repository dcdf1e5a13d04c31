"""The user's own Codex set-up: what a session keeps of it, its hash, and what is left out."""

import contextlib
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from optimizer.base.digest import hash_file
from optimizer.base.errors import InputError
from optimizer.clients.codex import FACTS
from optimizer.clients.codex.settings import option_value, read_toml
from optimizer.clients.environment import expand_home, link_to
from optimizer.clients.settings import (
    merged,
    nested,
    objects_at,
    read_settings,
    read_variables,
    settings_hash,
    table_at,
)

PRIVATE_HOME = "codex"
"""The name of a session's own CODEX_HOME, in its scratch folder."""

_SKILL_DEPTH = 7
_WORD_START = re.compile(r"(?<!^)(?=[A-Z])")
_BUILT_IN_PROVIDERS = ("openai", "amazon-bedrock", "ollama", "lmstudio")
_FILE_KEYS = ("model_catalog_json", "model_instructions_file", "experimental_compact_prompt_file")
_DECIDING = (
    *("model", "model_*", "*_base_url", "oss_provider", "service_tier", "personality", "profile", "profiles"),
    *("instructions", "developer_instructions", "project_doc_*", "features", "skills", "tools", "agents"),
    *("provider.base_url", "provider.wire_api", "files", "OPENAI_BASE_URL"),
)
"""These decide which model answers, or how. Codex's own bookkeeping, such as its list of trusted projects, does not."""


def users_folder(home: Path) -> Path:
    """The user's CODEX_HOME."""
    return Path(os.environ.get("CODEX_HOME") or home / ".codex").absolute()


@dataclass(frozen=True)
class CodexUser:
    folder: Path
    values: Mapping[str, Any]
    """config.toml, with the chosen profile and then the client options laid over it."""

    @classmethod
    def read(cls, options: Mapping[str, str]) -> "CodexUser":
        folder = users_folder(Path.home())
        values = read_toml(folder / "config.toml")
        if "profile" in options:
            file = folder / f"{options['profile']}.config.toml"
            if not file.is_file():
                raise InputError(f"Codex has no profile at {file}.", "Check --client-option profile=NAME.")
            values = merged(values, read_toml(file))
        return cls(folder, merged(values, nested({key: option_value(text) for key, text in options.items()})))

    def get(self, key: str) -> str | None:
        return str(self.values[key]) if key in self.values else None

    def hash(self, overridden: Collection[str]) -> str:
        """The client's `settings_hash`. Only the chosen provider counts, and an instructions file counts by content."""
        files = {key: self.folder / path for key in _FILE_KEYS if (path := self.get(key))}
        if self.needs_stored_login:
            files |= {name: self.folder / name for name in FACTS.instruction_files}
        contents = {key: hash_file(file) for key, file in files.items() if file.is_file()}
        variables = {**os.environ, **read_variables(self.folder / ".env")}
        own = {**self.values, "provider": self._provider, "files": contents}
        own["OPENAI_BASE_URL"] = variables.get("OPENAI_BASE_URL", "")
        return settings_hash(own, _DECIDING, ("model_providers", *_FILE_KEYS, *overridden))

    @property
    def provider_variables(self) -> list[str]:
        """The names of the variables that hold the provider's key and headers."""
        names = [self._provider.get("env_key"), *table_at(self._provider, "env_http_headers").values()]
        return [name for name in names if isinstance(name, str)]

    @property
    def needs_stored_login(self) -> bool:
        if self._provider_id not in _BUILT_IN_PROVIDERS:
            return bool(self._provider.get("requires_openai_auth")) and self.folder.is_dir()
        return self.folder.is_dir() and not os.environ.get("CODEX_API_KEY")

    @property
    def has_instructions(self) -> bool:
        return any((self.folder / name).is_file() for name in FACTS.instruction_files)

    @property
    def left_out(self) -> list[str]:
        """What the user has set up for every session, and a trial does not get."""
        has = {
            "global AGENTS.md": self.has_instructions and not self.needs_stored_login,
            "hooks": self._hook_keys(self.folder),
            "MCP servers": table_at(self.values, "mcp_servers"),
            "command rules": any(self.folder.glob("rules/*.rules")),
            "[[skills.config]] entries that name a path": self.disabled_skills,
            "memories": table_at(self.values, "features").get("memories"),
        }
        return [name for name, found in has.items() if found]

    @property
    def disabled_skills(self) -> set[Path]:
        """Each SKILL.md that is switched off by its path. Such an entry does not reach a staged copy."""
        rules = (rule for rule in self._skill_rules if isinstance(rule, dict) and rule.get("enabled") is False)
        return {expand_home(str(rule["path"])).resolve() for rule in rules if "path" in rule}

    @property
    def can_export_events(self) -> bool:
        """False if the user exports events over gRPC, because Codex refuses to start with two kinds of exporter."""
        return "otlp-grpc" not in table_at(self.values, "otel", "exporter")

    def home_for(self, scratch: Path, *, login: bool) -> Path:
        """The CODEX_HOME of one session: a private one that links to the user's settings, where that will do.

        A stored login needs the user's own folder. Its tokens rotate, and the keychain files them under that path.
        """
        if login and self.needs_stored_login:
            return self.folder
        home = scratch / PRIVATE_HOME
        home.mkdir()
        named = [Path(path) for key in _FILE_KEYS if (path := self.get(key))]
        beside = {path.parts[0] for path in named if path.parts and not path.is_absolute()}
        for name in {file.name for file in self.folder.glob("*config.toml")} | beside | ({".env"} if login else set()):
            link_to(self.folder / name, home / name)
        return home

    def hiding(self, skill_roots: Sequence[Path], features: Collection[str]) -> dict[str, object]:
        """Settings that switch off the user's MCP servers, the skills under these roots, and these features if set."""
        # They are hidden by path, because the staged copy may have the same name.
        hidden = [{"path": str(file.resolve()), "enabled": False} for root in skill_roots for file in skill_files(root)]
        return {
            "mcp_servers": {name: {"enabled": False} for name in table_at(self.values, "mcp_servers")},
            "skills.config": [*self._skill_rules, *hidden],
            **{f"features.{name}": False for name in features if name in table_at(self.values, "features")},
        }

    def hooks_off(self, home: Path) -> dict[str, object]:
        """The table `hooks.state` that switches off each of the user's own hooks, for a session with this home."""
        return {key: {"enabled": False} for folder in (home, home.resolve()) for key in self._hook_keys(folder)}

    def _hook_keys(self, home: Path) -> list[str]:
        """Codex knows a hook by its file, its event and its place there."""
        files = {}
        for file in (*self.folder.glob("*config.toml"), self.folder / "hooks.json"):
            with contextlib.suppress(InputError):  # Codex runs no hook from such a file.
                files[file.name] = read_toml(file) if file.suffix == ".toml" else read_settings(file)
        return [
            f"{home / name}:{_WORD_START.sub('_', event).lower()}:{group_at}:{hook_at}"
            for name, values in files.items()
            for event, groups in table_at(values, "hooks").items()
            for group_at, group in enumerate(groups if isinstance(groups, list) else ())
            for hook_at, _ in enumerate(objects_at(group, "hooks") if isinstance(group, dict) else ())
        ]

    def few_retries(self) -> dict[str, object]:
        """Settings that leave retrying to the trial runner. Codex lets only a custom provider's limits be set."""
        if self._provider_id in _BUILT_IN_PROVIDERS or not self._provider:
            return {}
        return {"model_providers": {self._provider_id: {"request_max_retries": 0, "stream_max_retries": 1}}}

    @property
    def _skill_rules(self) -> list[Any]:
        rules = table_at(self.values, "skills").get("config")
        return rules if isinstance(rules, list) else []

    @property
    def _provider_id(self) -> str:
        return self.get("model_provider") or "openai"

    @property
    def _provider(self) -> Mapping[str, Any]:
        return table_at(self.values, "model_providers", self._provider_id)


def skill_files(root: Path) -> Iterator[Path]:
    """What Codex finds under a root. It follows links, and keeps its bundled skills in the hidden `.system`."""
    seen = set()
    for folder, children, files in os.walk(root, followlinks=True):
        real = Path(folder).resolve()
        deeper = real not in seen and len(Path(folder).relative_to(root).parts) < _SKILL_DEPTH
        children[:] = sorted(name for name in children if deeper and not name.startswith("."))
        if "SKILL.md" in files and real not in seen:
            yield Path(folder, "SKILL.md")
        seen.add(real)
