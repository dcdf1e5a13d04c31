"""The baseline: the small file under a skill's `evals/` that says what passed, and what those results depend on."""

import contextlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import Literal

from filelock import SoftFileLock, Timeout
from pydantic import AwareDatetime

from optimizer.base.digest import digest
from optimizer.base.documents import Document, Notice, Record
from optimizer.base.errors import InputError
from optimizer.base.storage import DamagedFile, read_document, set_aside, write_atomic
from optimizer.clients.protocol import Client, ClientInfo, Evidence
from optimizer.queries.model import Message, Query
from optimizer.skills.model import EVALS_FOLDER, Skill
from optimizer.trials.setup import Setup

BASELINE_FILE = "optimize-description.baseline.json"

LISTING_INPUTS = frozenset({"description", "frontmatter", "neighbours"})
"""The inputs that decide which skills may compete with this one."""
CONTENT_INPUTS = frozenset({"body", "helper_files"})
"""The inputs that cannot change whether the skill loads, since a trial ends when it does."""

_MOST_NAMED_NEIGHBOURS = 30
_LISTING_CHARS = 8
_MOST_NAMED_PLUGINS = 5
_MOST_HASHED_BYTES = 2**20
_LOCK_SECONDS = 30

QueryKey = tuple[str, bool, tuple[Message, ...]]
"""A query's text, label and earlier turns. A query in which any of them changes is a new one."""


def query_key_of(query: Query) -> QueryKey:
    return query.text, query.should_trigger, query.history


class BaselineInputs(Record):
    """All that a result depends on. The file is committed, so what may hold an address or a key is only a hash."""

    description: str
    frontmatter: str
    body: str
    helper_files: str
    fixtures: str
    neighbours: str
    neighbour_count: int
    each_neighbour: dict[str, str] | None = None
    """Left out in a large catalog, to keep the file small."""
    neighbour_hashes: str | None = None
    """In its place there, the start of each neighbour's hash. An older baseline of a large catalog has neither."""
    siblings: bool | None = None
    """Whether its siblings, if it has any, were among the neighbours. None in a baseline from before they could be."""
    surroundings: dict[str, str] | None = None
    """A hash of each plugin, of the project and of the like, by the words for it. None where there are none."""
    surroundings_alone: str | None = None
    """One hash of those without the places of their skills, which adding or removing a skill leaves as it is."""
    model: str | None = None
    """The model that was asked for."""
    answering_model: str | None = None
    """The model that answered. It is known only once a trial has run, and only if the client reports it."""
    client_version: str | None = None
    client_options: str
    client_settings: str | None = None
    """The client's `settings_hash`. None in an older baseline, which did not record it."""
    method: str

    @classmethod
    def of(cls, skill: Skill, setup: Setup, client: Client, method: str, *, siblings: bool) -> "BaselineInputs":
        """The withheld paths of `setup` must be resolved."""
        neighbours = {other.name: other.listing_hash for other in setup.skills_for(client) if other.name != skill.name}
        is_large, around = len(neighbours) > _MOST_NAMED_NEIGHBOURS, setup.surroundings(client.info.name)
        return cls(
            description=_short_hash(skill.description),
            frontmatter=skill.frontmatter_hash,
            body=_short_hash(skill.body.splitlines()),
            helper_files=_helper_files_hash(skill, setup)[:12],
            fixtures=setup.fixtures_hash[:12],
            neighbours=_short_hash("".join(neighbours.values())),
            neighbour_count=len(neighbours),
            each_neighbour=None if is_large else neighbours,
            neighbour_hashes=" ".join(each[:_LISTING_CHARS] for each in neighbours.values()) if is_large else None,
            siblings=siblings,
            surroundings=_few(around) or None,
            surroundings_alone=_short_hash(replace(setup, skills=()).surroundings(client.info.name))
            if around
            else None,
            model=client.info.model,
            client_version=client.info.version,
            client_options=_short_hash(client.info.options),
            client_settings=client.info.settings_hash[:12],
            method=method,
        )

    def is_for(self, skill: Skill) -> bool:
        """Whether the results are for the description that the skill has now."""
        return self.description == _short_hash(skill.description)

    def has_same_rest(self, skill: Skill) -> bool:
        """Whether the skill's body and the rest of its frontmatter are as they were."""
        return (self.body, self.frontmatter) == (_short_hash(skill.body.splitlines()), skill.frontmatter_hash)

    def for_work(self, setup: Setup, client: Client, method: str) -> "BaselineInputs":
        """The inputs of output cases, whose sessions also get the plugins' scripts."""
        surroundings = _few(setup.surroundings(client.info.name, works=True)) or None
        return self.model_copy(update={"surroundings": surroundings, "method": method})

    def changes_since(self, old: "BaselineInputs") -> dict[str, str]:
        """The words for each input that differs, by its field. What one side does not know is not a change."""
        if self == old:
            return {}
        words = {
            "description": "description",
            "frontmatter": "frontmatter",
            "body": "body",
            "helper_files": "helper files",
            "fixtures": "fixtures",
            "neighbours": f"neighbours ({self._neighbour_changes(old)})",
            "surroundings": f"set-up ({_differences(old.surroundings or {}, self.surroundings or {})})",
            "model": f"model ({old.model or 'default'} → {self.model or 'default'})",
            "client_version": f"client version ({old.client_version} → {self.client_version})",
            "client_options": "client options",
            "method": f"method ({old.method} → {self.method})",
        }
        if old.client_settings is not None:
            words["client_settings"] = "client settings (its variables or settings files)"
        if old.answering_model and self.answering_model:
            words["answering_model"] = f"answering model ({old.answering_model} → {self.answering_model})"
        return {name: text for name, text in words.items() if getattr(self, name) != getattr(old, name)}

    def changed_by_neighbours(self, old: "BaselineInputs") -> frozenset[str]:
        """The inputs that differ only since a neighbour was edited, added or removed, where `old` can tell which."""
        if self.neighbours == old.neighbours or (old.each_neighbour is None and old.neighbour_hashes is None):
            return frozenset()
        is_only_skills = self.surroundings_alone and self.surroundings_alone == old.surroundings_alone
        return frozenset({"neighbours", "surroundings"} if is_only_skills else {"neighbours"})

    def strangers_among(self, neighbours: Iterable[Skill]) -> list[Skill]:
        """Those that were not installed for these inputs, or were listed otherwise."""
        hashes = [*(self.each_neighbour or {}).values(), *(self.neighbour_hashes or "").split()]
        known = {each[:_LISTING_CHARS] for each in hashes}
        return [skill for skill in neighbours if skill.listing_hash[:_LISTING_CHARS] not in known]

    def _neighbour_changes(self, old: "BaselineInputs") -> str:
        before, now = old.each_neighbour, self.each_neighbour
        if before is None or now is None:
            counts = old.neighbour_count, self.neighbour_count
            return "some were edited or replaced" if counts[0] == counts[1] else f"{counts[0]} → {counts[1]}"
        return _differences(before, now)


class QueryBaseline(Record):
    query: str
    should_trigger: bool
    passed: bool
    triggered: int
    not_triggered: int
    files: str = ""
    """A hash of its own fixtures, where it has any."""
    history: tuple[Message, ...] | None = None
    """None where it has no earlier turns, which keeps them out of the file."""
    others: tuple[str, ...] | None = None
    """The skills that loaded in the trials where this one did not."""
    last_tried: int | None = None
    """Set where a neighbour has changed since it was measured: the count of `edits` when it last had a trial."""
    due: bool | None = None
    """A sample left it out when it should have been measured, so the next check that includes it measures it."""

    @property
    def key(self) -> QueryKey:
        return self.query, self.should_trigger, self.history or ()


class CaseBaseline(Record):
    name: str
    hash: str
    pass_rate: float
    passed: tuple[str, ...]
    """The assertions that passed in most runs."""


class BaselinePart(Record):
    """One client's results for the trigger set, or for the output cases."""

    measured: AwareDatetime
    """When its oldest trials ran. A query or case that was added or measured later shares this time."""
    inputs: BaselineInputs

    def is_older_than(self, days: float | None) -> bool:
        return days is not None and (datetime.now(UTC) - self.measured).total_seconds() >= days * 86_400


class TriggerBaseline(BaselinePart):
    description: str | None = None
    """The text that was measured, which shows the words that an edit has changed. None in an older baseline."""
    shown: str | None = None
    """Where the client cut the description, a hash of what it showed."""
    lists_others: bool | None = None
    """Whether every query has its `others`. None where some results are from before those were recorded."""
    edits: int | None = None
    """How many changes of its neighbours were accepted since all of its queries were last measured."""
    evals_hash: str | None = None
    """While the files under `evals/` have this hash, `queries` is their trigger set and they need no parsing."""
    queries: tuple[QueryBaseline, ...]


class OutputBaseline(BaselinePart):
    cases: tuple[CaseBaseline, ...]


class ClientBaseline(Record):
    client: str
    evidence: Evidence
    triggers: TriggerBaseline | None = None
    outputs: OutputBaseline | None = None


class Baseline(Document):
    kind: Literal["baseline"] = "baseline"
    skill: str
    collisions: tuple[str, ...] = ()
    """The neighbours that are already suspected of competing with the skill."""
    clients: tuple[ClientBaseline, ...] = ()

    def of_client(self, client: ClientInfo, run_beside: Sequence[ClientInfo] = ()) -> ClientBaseline | None:
        """This client's own results, else those of the same client on a model that is not `run_beside` it."""
        taken = {other.label for other in run_beside}
        own = [each for each in self.clients if each.client == client.label]
        same_name = [each for each in self.clients if each.client.partition(":")[0] == client.name]
        return next(iter(own or [each for each in reversed(same_name) if each.client not in taken]), None)

    def merged_with(self, results: Sequence[ClientBaseline], collisions: tuple[str, ...] | None) -> "Baseline":
        """This baseline with the parts that `results` have, and with these `collisions` unless they are None."""
        clients = {each.client: each for each in self.clients}
        for new in results:
            parts = {name: value for name, value in new if value is not None}
            clients[new.client] = clients.get(new.client, new).model_copy(update=parts)
        kept = self.collisions if collisions is None else collisions
        return self.model_copy(update={"collisions": kept, "clients": tuple(clients.values())})


def baseline_file(skill: Skill) -> Path:
    return skill.folder / EVALS_FOLDER / BASELINE_FILE


def read_baseline(skill: Skill, *, replacing: bool) -> Baseline | None:
    """None where the skill has no baseline. A damaged file is an error, unless this run is `replacing` it."""
    file = baseline_file(skill)
    try:
        return read_document(file, Baseline) if file.exists() else None
    except DamagedFile as error:
        if replacing:
            return None
        next_step = "Restore it from version control, or pass --update-baseline, which sets it aside."
        raise InputError(error.message, next_step) from error


def update_baseline(
    skill: Skill, results: Sequence[ClientBaseline], collisions: tuple[str, ...] | None
) -> list[Notice]:
    """Merge new results into the file as it is now, since another run may have written to it in the meantime."""
    file, notices = baseline_file(skill), []
    with _locked(file):
        latest = read_baseline(skill, replacing=True)
        if latest is None and file.exists():
            notices.append(Notice(code="baseline_damaged", message=f"The damaged baseline is now {set_aside(file)}."))
        merged = (latest or Baseline(skill=skill.name)).merged_with(results, collisions)
        write_atomic(file, _laid_out(merged.model_dump(mode="json", exclude_none=True) | {"skill": skill.name}) + "\n")
    return notices


def hash_evals(skill: Skill) -> str | None:
    """A hash of the files that may hold the trigger set. None where they are too large for this to save time."""
    folder = skill.folder / EVALS_FOLDER
    files = sorted(file for file in folder.rglob("*") if not _is_written_here(file) and not file.is_dir())
    if not all(file.is_file() for file in files) or sum(file.stat().st_size for file in files) > _MOST_HASHED_BYTES:
        return None
    contents = [sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest() for file in files]
    return _short_hash([file.relative_to(folder).as_posix() for file in files], contents)


def _differences(before: Mapping[str, str], now: Mapping[str, str]) -> str:
    return ", ".join(
        f"{name} {'added' if name not in before else 'removed' if name not in now else 'edited'}"
        for name in sorted({*before, *now})
        if before.get(name) != now.get(name)
    )


def _few(surroundings: Mapping[str, str]) -> dict[str, str]:
    """Many plugins get one hash together, to keep the file small."""
    plugins = {words: hashed for words, hashed in surroundings.items() if words.startswith("plugin ")}
    if len(plugins) <= _MOST_NAMED_PLUGINS:
        return dict(surroundings)
    others = {words: hashed for words, hashed in surroundings.items() if words not in plugins}
    return others | {"plugins": _short_hash(plugins)}


def _is_written_here(file: Path) -> bool:
    """Whether this is the baseline, its lock, or the draft of one that another run is writing."""
    return file.name.startswith(BASELINE_FILE) or (file.name.startswith(".") and file.suffix == ".tmp")


def _helper_files_hash(skill: Skill, setup: Setup) -> str:
    """The skill's own hash will do, and needs no copy, unless its folder holds something that is withheld."""
    inside = os.path.realpath(skill.folder) + os.sep
    if any(str(path).startswith(inside) for path in setup.withheld):
        return setup.snapshot.helper_files(skill, setup.withheld, defuse=False).hash
    return skill.files_hash


def _short_hash(*parts: object) -> str:
    return digest(*parts)[:12]


@contextlib.contextmanager
def _locked(file: Path) -> Iterator[None]:
    """This kind of lock removes its file afterwards, which matters in a folder that is committed."""
    lock = file.with_name(f"{file.name}.lock")
    try:
        with SoftFileLock(lock, timeout=_LOCK_SECONDS):
            yield
    except Timeout as error:
        raise InputError(
            f"Another run has held {lock} for {_LOCK_SECONDS} s, so the baseline was not written.",
            "If no other check is running, delete that file. Then run the same command again.",
        ) from error


def _laid_out(value: object, indent: str = "") -> str:
    """JSON with one line for each query or case, so that a change of result is one line of a diff."""
    inner = indent + "  "
    if isinstance(value, dict) and value and not value.keys() & {"query", "pass_rate"}:
        lines = [f"{inner}{json.dumps(key)}: {_laid_out(each, inner)}" for key, each in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and value:
        return "[\n" + ",\n".join(inner + _laid_out(each, inner) for each in value) + f"\n{indent}]"
    if isinstance(value, dict):
        value = {key: each for key, each in value.items() if each != ""}
    return json.dumps(value, ensure_ascii=False)
