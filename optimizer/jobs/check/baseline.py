"""The small file under a skill's `evals/` that says what passed, and under which inputs."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime

from optimizer.base.documents import Document, Notice, Record
from optimizer.base.errors import InputError
from optimizer.base.storage import DamagedFile, read_document, set_aside, write_atomic
from optimizer.clients.protocol import ClientInfo
from optimizer.jobs.check.inputs import Inputs, short_hash
from optimizer.skills.model import EVALS_FOLDER, Skill

BASELINE_FILE = "optimize-description.baseline.json"
_MOST_HASHED_BYTES = 2**20


class QueryBaseline(Record):
    query: str
    should_trigger: bool
    passed: bool
    triggered: int
    not_triggered: int
    files: str = ""
    """A hash of its own fixtures, where it has any."""


class CaseBaseline(Record):
    name: str
    hash: str
    pass_rate: float
    passed: tuple[str, ...]
    """The assertions that passed in most runs."""


class Part(Record):
    """Results that were measured together. Those that were added later share the time of the first."""

    measured: AwareDatetime
    inputs: Inputs

    def is_older_than(self, days: float | None) -> bool:
        return days is not None and (datetime.now(UTC) - self.measured).total_seconds() >= days * 86_400


class Triggers(Part):
    evals_hash: str | None = None
    """While the files under `evals/` have this hash, `queries` is their trigger set and they need no parsing."""
    queries: tuple[QueryBaseline, ...]


class Outputs(Part):
    cases: tuple[CaseBaseline, ...]


class ClientBaseline(Record):
    client: str
    evidence: Literal["client", "api", "offline"]
    triggers: Triggers | None = None
    outputs: Outputs | None = None


class Baseline(Document):
    kind: Literal["baseline"] = "baseline"
    skill: str
    collisions: tuple[str, ...] = ()
    """The neighbours that were already suspected."""
    clients: tuple[ClientBaseline, ...] = ()

    def of_client(self, client: ClientInfo, run_beside: Sequence[ClientInfo] = ()) -> ClientBaseline | None:
        """This client's own results, else those of the same client on another model."""
        taken = {other.label for other in run_beside}
        own = [each for each in self.clients if each.client == client.label]
        kin = [each for each in self.clients if each.client.partition(":")[0] == client.name]
        return next(iter(own or [each for each in reversed(kin) if each.client not in taken]), None)


def baseline_file(skill: Skill) -> Path:
    return skill.folder / EVALS_FOLDER / BASELINE_FILE


def hash_evals(skill: Skill) -> str | None:
    """Of the files that a trigger set is looked for in. None where they are too large for that to save time."""
    folder = skill.folder / EVALS_FOLDER
    files = sorted(file for file in folder.rglob("*") if file.name != BASELINE_FILE and not file.is_dir())
    if not all(file.is_file() for file in files) or sum(file.stat().st_size for file in files) > _MOST_HASHED_BYTES:
        return None
    contents = [sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest() for file in files]
    return short_hash([file.relative_to(folder).as_posix() for file in files], contents)


def read_baseline(skill: Skill, *, replacing: bool) -> Baseline | None:
    """A damaged file counts as none only where it is about to be replaced."""
    file = baseline_file(skill)
    try:
        return read_document(file, Baseline) if file.exists() else None
    except DamagedFile as error:
        if replacing:
            return None
        next_step = "Restore it from version control, or pass --update-baseline, which sets it aside."
        raise InputError(error.message, next_step) from error


def write_baseline(skill: Skill, baseline: Baseline) -> list[Notice]:
    """Each query gets one line, so that a change of result is one line of a diff."""
    file, notices = baseline_file(skill), []
    try:
        if file.exists():
            read_document(file, Baseline)
    except DamagedFile:
        notices.append(Notice(code="baseline_damaged", message=f"The damaged baseline is now {set_aside(file)}."))
    write_atomic(file, _laid_out(baseline.model_dump(mode="json", exclude_none=True)) + "\n")
    return notices


def _laid_out(value: object, indent: str = "") -> str:
    inner = indent + "  "
    if isinstance(value, dict) and value and not value.keys() & {"query", "pass_rate"}:
        lines = [f"{inner}{json.dumps(key)}: {_laid_out(each, inner)}" for key, each in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and value:
        return "[\n" + ",\n".join(inner + _laid_out(each, inner) for each in value) + f"\n{indent}]"
    if isinstance(value, dict):
        value = {key: each for key, each in value.items() if each != ""}
    return json.dumps(value, ensure_ascii=False)
