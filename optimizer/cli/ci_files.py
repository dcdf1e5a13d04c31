"""Writes the CI formats that the flags ask for."""

import sys
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from optimizer.base.documents import Document, Settings
from optimizer.base.errors import InputError, from_os_error
from optimizer.jobs.settings import CiSettings


@dataclass(frozen=True)
class CiFiles:
    files: dict[str, Path]
    """By format."""
    annotations: bool

    @classmethod
    def of(cls, settings: Settings) -> "CiFiles":
        return cls(settings.ci_files, settings.annotations) if isinstance(settings, CiSettings) else cls({}, False)

    def write(self, result: Document, *, as_json: bool) -> None:
        if (self.files or self.annotations) and result.kind not in ("lint", "check"):
            raise InputError(f"CI formats are for the result of a check, not of {result.kind}.", "Leave the flag out.")
        for name, file in self.files.items():
            try:
                file.parent.mkdir(parents=True, exist_ok=True)
                # Written in place, since it may be a file that the CI runner has made and watches.
                file.write_text(_render(name, result), encoding="utf-8", errors="replace")
            except OSError as error:
                raise from_os_error(error) from error
        if self.annotations:
            print(_render("annotations", result), end="", file=sys.stderr if as_json else sys.stdout)


def _render(name: str, result: Document) -> str:
    return str(import_module(f"optimizer.reports.ci.{name}").render(result))
