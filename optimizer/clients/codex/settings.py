"""The user's Codex settings, and the flags that override them for one session."""

import hashlib
import json
import os
import tomllib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from optimizer.base.errors import InputError
from optimizer.clients.environment import link_to
from optimizer.clients.settings import merged, nested, read_variables, settings_hash

_SKILL_DEPTH = 7
_BUILT_IN_PROVIDERS = ("openai", "amazon-bedrock", "ollama", "lmstudio")
_FILE_KEYS = ("model_catalog_json", "model_instructions_file", "experimental_compact_prompt_file")
_INSTRUCTION_FILES = ("AGENTS.md", "AGENTS.override.md")
_DECIDING = (
    *("model", "model_*", "*_base_url", "oss_provider", "service_tier", "personality", "profile", "profiles"),
    *("instructions", "developer_instructions", "features", "skills", "tools", "agents"),
    *("provider.base_url", "provider.wire_api", "files", "OPENAI_BASE_URL"),
)
"""These decide which model answers, or how. Codex's own bookkeeping, such as its list of trusted projects, does not."""


@dataclass(frozen=True)
class CodexUser:
    folder: Path
    """The user's CODEX_HOME."""
    values: Mapping[str, Any]
    """config.toml, with the chosen profile and then the client options laid over it."""

    @staticmethod
    def folder_for(home: Path) -> Path:
        return Path(os.environ.get("CODEX_HOME") or home / ".codex").absolute()

    @classmethod
    def read(cls, options: Mapping[str, str]) -> "CodexUser":
        folder = cls.folder_for(Path.home())
        values = _read_toml(folder / "config.toml")
        if "profile" in options:
            file = folder / f"{options['profile']}.config.toml"
            if not file.is_file():
                raise InputError(f"Codex has no profile at {file}.", "Check --client-option profile=NAME.")
            values = merged(values, _read_toml(file))
        return cls(folder, merged(values, nested({key: _parsed(text) for key, text in options.items()})))

    def get(self, key: str) -> str | None:
        return str(self.values[key]) if key in self.values else None

    def hash(self, overridden: Collection[str]) -> str:
        """The client's `settings_hash`. Only the chosen provider counts, and an instructions file counts by content."""
        files = {key: self.folder / path for key in _FILE_KEYS if (path := self.get(key))}
        if self.needs_stored_login:
            files |= {name: self.folder / name for name in _INSTRUCTION_FILES}
        contents = {key: hashlib.sha256(file.read_bytes()).hexdigest() for key, file in files.items() if file.is_file()}
        variables = {**os.environ, **read_variables(self.folder / ".env")}
        own = {**self.values, "provider": self._provider, "files": contents}
        own["OPENAI_BASE_URL"] = variables.get("OPENAI_BASE_URL", "")
        return settings_hash(own, _DECIDING, ("model_providers", *_FILE_KEYS, *overridden))

    @property
    def provider_variables(self) -> list[str]:
        """The names of the variables that hold the provider's key and headers."""
        names = [self._provider.get("env_key"), *_table(self._provider, "env_http_headers").values()]
        return [name for name in names if isinstance(name, str)]

    @property
    def needs_stored_login(self) -> bool:
        if self._provider_id not in _BUILT_IN_PROVIDERS:
            return bool(self._provider.get("requires_openai_auth")) and self.folder.is_dir()
        return self.folder.is_dir() and not os.environ.get("CODEX_API_KEY")

    @property
    def has_instructions(self) -> bool:
        return any((self.folder / name).is_file() for name in _INSTRUCTION_FILES)

    @property
    def can_export_events(self) -> bool:
        """False if the user exports events over gRPC, because Codex refuses to start with two kinds of exporter."""
        return "otlp-grpc" not in _table(self.values, "otel", "exporter")

    def home_for(self, scratch: Path, *, login: bool) -> Path:
        """The CODEX_HOME of one session: a private one that links to the user's settings, where that will do.

        A stored login needs the user's own folder. Its tokens rotate, and the keychain files them under that path.
        """
        if login and self.needs_stored_login:
            return self.folder
        home = scratch / "codex"
        home.mkdir()
        named = [Path(path) for key in _FILE_KEYS if (path := self.get(key))]
        beside = {path.parts[0] for path in named if path.parts and not path.is_absolute()}
        for name in {file.name for file in self.folder.glob("*config.toml")} | beside | ({".env"} if login else set()):
            link_to(self.folder / name, home / name)
        return home

    def hiding(self, skill_roots: Sequence[Path], features: Collection[str]) -> dict[str, object]:
        """Settings that switch off the user's MCP servers, the skills under these roots, and these features if set."""
        # They are hidden by path, because the staged copy may have the same name.
        hidden = [{"path": str(file), "enabled": False} for root in skill_roots for file in _skill_files(root)]
        own_rules = _table(self.values, "skills").get("config")
        return {
            "mcp_servers": {name: {"enabled": False} for name in _table(self.values, "mcp_servers")},
            "skills.config": [*(own_rules if isinstance(own_rules, list) else ()), *hidden],
            **{f"features.{name}": False for name in features if name in _table(self.values, "features")},
        }

    def few_retries(self) -> dict[str, object]:
        """Settings that leave retrying to the trial runner. Codex lets only a custom provider's limits be set."""
        if self._provider_id in _BUILT_IN_PROVIDERS or not self._provider:
            return {}
        return {"model_providers": {self._provider_id: {"request_max_retries": 0, "stream_max_retries": 1}}}

    @property
    def _provider_id(self) -> str:
        return self.get("model_provider") or "openai"

    @property
    def _provider(self) -> Mapping[str, Any]:
        return _table(self.values, "model_providers", self._provider_id)


def option_flags(options: Mapping[str, str], locked: Collection[str]) -> list[str]:
    """The flags for `--client-option`, whose keys are those of config.toml, and `profile`."""
    flags = []
    for key, text in options.items():
        if any(f"{key}.".startswith(f"{name}.") or name.startswith(f"{key}.") for name in locked):
            raise InputError(
                f"The codex option {key!r} cannot be set: trials fix it to stay isolated and harmless.", "Leave it out."
            )
        if key == "profile":
            flags.append(f"--profile={text}")
        elif key.startswith("features.") and key.count(".") == 1:
            if text not in ("true", "false"):
                raise InputError(f"The client option {key} is {text!r}.", "Give true or false.")
            # `-c` takes only the features that are older than these two flags.
            flags.append(f"{'--enable' if text == 'true' else '--disable'}={key.removeprefix('features.')}")
        else:
            flags.append(f"--config={key}={text}")
    return flags


def overrides(settings: Mapping[str, object]) -> list[str]:
    return [f"--config={key}={_inline(value)}" for key, value in settings.items()]


def _inline(value: object) -> str:
    """A value as inline TOML, which spells strings, numbers and booleans as JSON does."""
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{_inline(key)}={_inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_inline, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str).replace("\x7f", "\\u007f")


def _parsed(text: str) -> Any:
    """An option's value as Codex reads it: TOML, or else plain text."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def _read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (ValueError, RecursionError) as error:
        raise InputError(f"Codex's settings in {file} cannot be read: {error}.", "Correct that file.") from error


def _table(values: Mapping[str, Any], *path: str) -> Mapping[str, Any]:
    for key in path:
        values = values[key] if isinstance(values.get(key), Mapping) else {}
    return values


def _skill_files(root: Path) -> Iterator[Path]:
    """What Codex finds under a root. It follows links, and keeps its bundled skills in the hidden `.system`."""
    seen = set()
    for folder, children, files in os.walk(root, followlinks=True):
        real = Path(folder).resolve()
        deeper = real not in seen and len(Path(folder).relative_to(root).parts) < _SKILL_DEPTH
        children[:] = sorted(name for name in children if deeper and not name.startswith("."))
        if "SKILL.md" in files and real not in seen:
            yield (real / "SKILL.md").resolve()
        seen.add(real)
