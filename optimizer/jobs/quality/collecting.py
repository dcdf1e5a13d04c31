"""Takes a run's outputs and transcript from its trial folder, before the folder is removed."""

import os
import stat
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from optimizer.base.documents import Record
from optimizer.base.limits import MIB
from optimizer.base.text import encodable
from optimizer.clients.events import Action, Event, Load, Said
from optimizer.jobs.quality.store import Store, file_key
from optimizer.skills.trees import GENERATED

MAX_OUTPUT_FILES = 1000
MAX_OUTPUT_BYTES = 50 * MIB
MAX_RUN_BYTES = 200 * MIB
MAX_NAME_BYTES = 600


class Left(Record):
    """A file that the agent made or changed. With no `key` it was not kept, and `note` says why."""

    size: int
    key: str | None = None
    note: str = ""
    executable: bool = False


class Collected(Record):
    """What the journal holds of a run, beside its session."""

    outputs: dict[str, Left] = {}  # noqa: RUF012
    changed_inputs: tuple[str, ...] = ()
    """Those that were edited or removed."""
    overflow: bool = False
    """There were more files than `outputs` lists."""
    transcript: str = ""
    """Its key in the store."""


def collect(
    folder: Path, events: list[Event], inputs: Mapping[str, str], skills: Collection[Path], store: Store
) -> Collected:
    """`inputs` has the key of each staged input. `skills` has the folders of the staged skills."""
    outputs: dict[str, Left] = {}
    intact = {name for name, key in inputs.items() if _is_intact(folder, name, key)}
    room, overflow = MAX_RUN_BYTES, False
    for path in _files(folder, skills):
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


def _files(folder: Path, skills: Collection[Path]) -> Iterator[Path]:
    """The shallowest first, so that a huge tree cannot crowd out the main output. Links are not entered."""
    pending = [folder]
    for parent in pending:
        try:
            entries = sorted(os.scandir(parent), key=lambda entry: entry.name)
        except OSError:
            continue
        for entry in entries:
            if entry.name in GENERATED or Path(entry.path) in skills:
                continue
            if entry.is_dir(follow_symlinks=False):
                pending.append(Path(entry.path))
            else:
                yield Path(entry.path)


def _keep(path: Path, folder: Path, room: int, store: Store) -> Left:
    try:
        if not _is_file_inside(path, folder):
            is_link = stat.S_ISLNK(path.lstat().st_mode)
            return Left(size=0, note="a link, and not to a file in the folder" if is_link else "not an ordinary file")
        size, executable = path.stat().st_size, bool(path.stat().st_mode & stat.S_IXUSR)
        if size > min(room, MAX_OUTPUT_BYTES):
            return Left(size=size, note="too large to keep")
        if len(os.fsencode(path.relative_to(folder))) > MAX_NAME_BYTES:
            return Left(size=size, note="its path is too long to keep")
        content = path.read_bytes()
    except OSError:
        return Left(size=0, note="unreadable")
    return Left(size=size, key=store.put(content), executable=executable)
