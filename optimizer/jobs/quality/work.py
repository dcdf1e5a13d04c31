"""One run's work, as graders see it. It does not hold its arm, so no grader can depend on that."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path, PureWindowsPath

from optimizer.base.digest import digest
from optimizer.base.text import decode
from optimizer.jobs.quality.collecting import Collected
from optimizer.jobs.quality.store import Store


@dataclass(frozen=True)
class Work:
    answer: str
    collected: Collected
    inputs: Mapping[str, Path]
    """As they were staged."""
    store: Store

    @cached_property
    def key(self) -> str:
        """The same for the same work."""
        return digest(self.answer, self.collected.model_dump(mode="json", exclude={"transcript"}))

    @cached_property
    def outputs(self) -> Mapping[str, Path | None]:
        """None for a file that was not kept."""
        return {name: self.store.path(left.key) if left.key else None for name, left in self.collected.outputs.items()}

    @cached_property
    def files(self) -> Mapping[str, Path | None]:
        """The trial folder as the agent left it, outputs first."""
        intact = {name: file for name, file in self.inputs.items() if name not in self.collected.changed_inputs}
        return {**self.outputs, **intact}

    def find(self, stated: str) -> str | None:
        """The file that an assertion names, by path or pattern. Authors write paths with and without `outputs/`."""
        path = PureWindowsPath(stated).as_posix()
        spellings = (path, f"outputs/{path}", path.removeprefix("outputs/"))
        exact = (name for name in spellings if name in self.files)
        matching = (name for pattern in spellings for name in self.outputs if fnmatchcase(name, pattern))
        return next(exact, None) or next(matching, None)

    def restore(self, folder: Path) -> None:
        folder.mkdir()
        copy_out(self.files, folder)
        for name, left in self.collected.outputs.items():
            if left.executable:
                (folder / name).chmod(0o755)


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
