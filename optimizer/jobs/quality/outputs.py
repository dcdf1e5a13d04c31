"""The files that runs write. They are stored by content, so a run in the journal can be graded again at no cost."""

import hashlib
import os
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path, PurePosixPath, PureWindowsPath

from optimizer.base.decoding import decode
from optimizer.base.digest import digest, hash_file
from optimizer.base.documents import Record
from optimizer.base.limits import MIB
from optimizer.base.storage import write_atomic
from optimizer.base.text import encodable
from optimizer.base.workspace import Workspace
from optimizer.clients.events import Action, Event, Load, Said
from optimizer.jobs.quality.results import Arm, Grade, arm_folder, case_folder
from optimizer.queries.model import Case
from optimizer.skills.model import SKILL_FILE
from optimizer.skills.trees import GENERATED
from optimizer.trials.session import Session

MAX_OUTPUT_FILES = 1000
MAX_OUTPUT_BYTES = 50 * MIB
MAX_RUN_BYTES = 200 * MIB
MAX_NAME_BYTES = 600


@dataclass(frozen=True)
class OutputStore:
    """A folder of files, each named by its key: the hash of its content."""

    folder: Path

    @classmethod
    def of(cls, workspace: Workspace) -> "OutputStore":
        return cls(workspace.folder / "store")

    def put(self, content: bytes) -> str:
        key = hashlib.sha256(content).hexdigest()
        if not self.has(key):
            write_atomic(self.path(key), content)
        return key

    def path(self, key: str) -> Path:
        return self.folder / Path(key).name

    def has(self, key: str) -> bool:
        """Whether the file is there and undamaged."""
        return file_key(self.path(key)) == key

    def has_outputs(self, session: Session) -> bool:
        """Whether every file that was kept from a session is still here."""
        return all(
            self.has(left.key) for left in Collected.model_validate(session.collected).outputs.values() if left.key
        )


def file_key(path: Path) -> str | None:
    """The key that this file's content has, or None where it cannot be read."""
    try:
        return hash_file(path)
    except OSError:
        return None


class LeftFile(Record):
    """A file that the agent made or changed. With no `key` it was not kept, and `note` says why."""

    size: int
    key: str | None = None
    note: str = ""
    executable: bool = False


class Collected(Record):
    """What the journal holds of a run, beside its session."""

    outputs: dict[str, LeftFile] = {}  # noqa: RUF012
    changed_inputs: tuple[str, ...] = ()
    """The input files that the agent edited or removed."""
    overflow: bool = False
    """There were more files than `outputs` lists."""
    transcript: str = ""
    """The transcript's key in the store."""


def collect(
    folder: Path, events: list[Event], inputs: Mapping[str, str], staged: Collection[Path], store: OutputStore
) -> Collected:
    """Store what an agent made or changed in its folder.

    `inputs` has the key of each input file that it was given, and `staged` the paths of its skills and the like.
    """
    outputs: dict[str, LeftFile] = {}
    intact = {name for name, key in inputs.items() if _is_intact(folder, name, key)}
    room, overflow = MAX_RUN_BYTES, False
    for path in _files(folder, staged):
        name = encodable(path.relative_to(folder).as_posix())
        if name in intact:
            continue
        if overflow := len(outputs) >= MAX_OUTPUT_FILES:
            break
        outputs[name] = left = _keep(path, folder, room, store)
        room -= left.size if left.key else 0
    return Collected(
        outputs=dict(sorted(outputs.items())),
        changed_inputs=tuple(sorted(inputs.keys() - intact)),
        overflow=overflow,
        transcript=store.put(transcript(events).encode(errors="replace")),
    )


def transcript(events: list[Event]) -> str:
    lines = []
    for event in events:
        if isinstance(event, Load):
            lines.append(f"[loaded the skill {event.skill}]")
        elif isinstance(event, Action):
            lines.append(f"[{event.tool}] {event.detail}")
        elif isinstance(event, Said):
            lines.append(event.text)
    return "\n\n".join(lines)


def _is_intact(folder: Path, name: str, key: str) -> bool:
    return _is_file_inside(folder / name, folder) and file_key(folder / name) == key


def _is_file_inside(path: Path, folder: Path) -> bool:
    return os.path.isfile(path) and Path(os.path.realpath(path)).is_relative_to(folder.resolve())  # noqa: PTH113


def _files(folder: Path, staged: Collection[Path]) -> Iterator[Path]:
    """Every file, the shallowest first, so that a huge tree cannot crowd out the main output. No link is followed."""
    pending = [folder]
    for parent in pending:
        try:
            entries = sorted(os.scandir(parent), key=lambda entry: entry.name)
        except OSError:
            continue
        for entry in entries:
            if entry.name in GENERATED or Path(entry.path) in staged:
                continue
            if entry.is_dir(follow_symlinks=False):
                pending.append(Path(entry.path))
            else:
                yield Path(entry.path)


def _keep(path: Path, folder: Path, room: int, store: OutputStore) -> LeftFile:
    try:
        if not _is_file_inside(path, folder):
            is_link = stat.S_ISLNK(path.lstat().st_mode)
            return LeftFile(
                size=0, note="a link, and not to a file in the folder" if is_link else "not an ordinary file"
            )
        size, executable = path.stat().st_size, bool(path.stat().st_mode & stat.S_IXUSR)
        if size > min(room, MAX_OUTPUT_BYTES):
            return LeftFile(size=size, note="too large to keep")
        if len(os.fsencode(path.relative_to(folder))) > MAX_NAME_BYTES:
            return LeftFile(size=size, note="its path is too long to keep")
        content = path.read_bytes()
    except OSError:
        return LeftFile(size=0, note="unreadable")
    return LeftFile(size=size, key=store.put(content), executable=executable)


@dataclass(frozen=True)
class AgentWork:
    """What one run produced, with the inputs that it was given."""

    answer: str
    collected: Collected
    inputs: Mapping[str, Path]
    """Copies of the input files, as the agent first saw them."""
    store: OutputStore
    project_files: Mapping[str, Path] = field(default_factory=dict)
    """The same for the project's files. Checks see them, but they are too many to show to a grader."""

    @cached_property
    def key(self) -> str:
        """A hash of the answer and the outputs."""
        return digest(self.answer, self.collected.model_dump(mode="json", exclude={"transcript"}))

    @cached_property
    def outputs(self) -> Mapping[str, Path | None]:
        """The stored copy of each output. None for one that was not kept."""
        return {name: self.store.path(left.key) if left.key else None for name, left in self.collected.outputs.items()}

    @cached_property
    def files(self) -> Mapping[str, Path | None]:
        """The trial folder as the agent left it, outputs first."""
        given, changed = {**self.project_files, **self.inputs}, set(self.collected.changed_inputs)
        intact = {name: file for name, file in given.items() if name not in changed}
        return {**self.outputs, **intact}

    def find(self, stated: str) -> str | None:
        """The file that an assertion names, by path or pattern. Authors write paths with and without `outputs/`."""
        path = PureWindowsPath(stated).as_posix()
        spellings = (path, f"outputs/{path}", path.removeprefix("outputs/"))
        exact = (name for name in spellings if name in self.files)
        matching = (name for pattern in spellings for name in self.outputs if fnmatchcase(name, pattern))
        return next(exact, None) or next(matching, None)

    def saved_names(self) -> dict[str, str]:
        """Each output's path in a run's outputs/ folder. A SKILL.md is renamed, so that no client loads it."""
        return {
            name: free_name(f"{name}.txt", self.outputs)
            if PurePosixPath(name).name.lower() == SKILL_FILE.lower()
            else name
            for name in self.outputs
        }

    def restore(self, folder: Path) -> None:
        """Make a new folder that is as the agent left its own."""
        folder.mkdir()
        copy_out(self.files, folder)
        for name, left in self.collected.outputs.items():
            if left.executable:
                (folder / name).chmod(0o755)


@dataclass(frozen=True)
class CaseRun:
    """One session on one case, in one arm."""

    case: Case
    arm: Arm
    number: int
    prompt: str
    session: Session
    loaded: bool
    work: AgentWork | None
    """None where the session failed."""
    grades: tuple[Grade, ...] = ()

    @property
    def folder(self) -> str:
        """Its path in an iteration's folder."""
        return f"{case_folder(self.case.name)}/{arm_folder(self.arm)}/run-{self.number}"

    @property
    def transcript(self) -> str:
        if self.work and self.work.store.has(self.work.collected.transcript):
            return self.work.store.path(self.work.collected.transcript).read_text(encoding="utf-8")
        steps = [f"[{action.tool}] {action.detail}" for action in self.session.actions]
        return encodable("\n\n".join([*steps, self.session.text]))


def free_name(name: str, outputs: Iterable[str]) -> str:
    """This path, with underscores before its name until no output has it."""
    taken = {each.as_posix().lower() for output in map(PurePosixPath, outputs) for each in (output, *output.parents)}
    path = PurePosixPath(name)
    while path.as_posix().lower() in taken:
        path = path.with_name(f"_{path.name}")
    return path.as_posix()


def copy_out(files: Mapping[str, Path | None], folder: Path) -> None:
    for name, source in files.items():
        if source:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, folder / name)


def read_text(file: Path, most_chars: int | None = None) -> str | None:
    """A file's text or its start, with `\\n` line ends. None for a binary file."""
    with file.open("rb") as stream:
        data = stream.read(-1 if most_chars is None else 4 * most_chars + 4)
    text = decode(data, errors="replace").text.replace("\r\n", "\n")[:most_chars]
    is_binary = "\0" in text or text.startswith("%PDF-") or text.count("\ufffd") > 2 + len(text) / 5
    return None if is_binary else text
