"""Output cases, as read from an author's files."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from optimizer.base.digest import digest
from optimizer.base.documents import Notice
from optimizer.jobs.quality.results import Arm, CaseKind
from optimizer.trials.setup import hash_files

Check = Literal["contains", "not_contains", "regex", "file_exists", "json_schema", "script", "not_loaded"]


@dataclass(frozen=True)
class Assertion:
    text: str
    check: Check | None = None
    """None where the writer grades it."""
    value: Any = None
    """What the check needs: text, a pattern, a path in the trial folder, a schema, or the checker's `Path`."""
    file: str | None = None
    """The output to read, in place of the final answer."""
    ignore_case: bool = False
    unreviewed: bool = False

    def applies_to(self, arm: Arm) -> bool:
        """Whether the skill loads is the agent's choice in one arm only."""
        return self.check != "not_loaded" or arm == "automatic"

    @property
    def hash(self) -> str:
        value = hash_files({"": self.value}) if self.check == "script" else self.value
        return digest(self.text, self.check, value, self.file, self.ignore_case)


@dataclass(frozen=True)
class Case:
    id: int | str
    name: str
    prompt: str
    expected_output: str = ""
    kind: CaseKind = "ordinary"
    files: Mapping[str, Path] = field(default_factory=dict)
    """The inputs, by their path in the trial folder."""
    inline_files: Mapping[str, bytes] = field(default_factory=dict)
    """The inputs whose content the case itself gives."""
    assertions: tuple[Assertion, ...] = ()
    dimensions: tuple[str, ...] = ()

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(sorted({*self.files, *self.inline_files}))

    @cached_property
    def hash(self) -> str:
        inline = {name: hashlib.sha256(content).hexdigest() for name, content in self.inline_files.items()}
        assertions = sorted(assertion.hash for assertion in self.assertions)
        return digest(self.prompt, self.kind, hash_files(self.files), inline, assertions)


@dataclass(frozen=True)
class CaseSet:
    cases: tuple[Case, ...]
    sources: tuple[Path, ...]
    withheld: tuple[Path, ...]
    """The case files, checkers and schemas, which no agent may see."""
    notices: tuple[Notice, ...] = ()

    @cached_property
    def hash(self) -> str:
        return digest(sorted(case.hash for case in self.cases))
