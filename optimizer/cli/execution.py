"""Runs a job for a command, and turns its result or error into output and an exit code."""

import contextlib
import json
import os
import signal
import sys
import threading
from collections.abc import Iterator
from typing import Any, NoReturn

from rich.text import Text

from optimizer import api
from optimizer.base.documents import Document, Settings
from optimizer.base.errors import Error, Interrupted, from_os_error
from optimizer.cli.ci_files import CiFiles
from optimizer.cli.monitor import TerminalMonitor
from optimizer.cli.project import project_settings
from optimizer.reports.render import failure_document, to_terminal
from optimizer.reports.terminal import open_console


def run_command(kind: str, flags: dict[str, Any]) -> NoReturn:
    as_json, dry_run = flags.pop("json", False), flags.pop("dry_run", False)
    try:
        with _stopping_cleanly(), contextlib.closing(TerminalMonitor()) as monitor:
            settings = _settings(kind, flags, monitor)
            result = api.plan(settings, monitor) if dry_run else _run(settings, monitor, as_json=as_json)
    except KeyboardInterrupt:
        fail(Interrupted(), as_json=as_json)
    except Error as error:
        fail(error, as_json=as_json)
    show(result, as_json=as_json)
    # Rendering an old run again is no gate, except for a check, whose shards are judged only once they are merged.
    raise SystemExit(0 if kind == "report" and result.kind != "check" else result.exit_code)


def _run(settings: Settings, monitor: TerminalMonitor, *, as_json: bool) -> Document:
    ci_files = CiFiles.of(settings)
    try:
        result = api.run(settings, monitor)
    except Error as error:
        if error.result:
            ci_files.write(error.result, as_json=as_json)
        raise
    ci_files.write(result, as_json=as_json)
    return result


def _settings(kind: str, flags: dict[str, Any], monitor: TerminalMonitor) -> Settings:
    """The flags, over the project's settings."""
    try:
        project = None if flags.pop("isolated", False) else project_settings(kind, flags)
    except OSError as error:
        raise from_os_error(error) from error
    if project is None or not project.values:
        return api.settings_for(kind, flags)
    monitor.note(f"Using {', '.join(key.replace('_', '-') for key in project.values)} from {project.file}.")
    if "yes" not in flags and project.values.keys() & {"client", "writer"}:
        monitor.unagreed = project.file
    return api.settings_for(kind, project.values | flags, dict.fromkeys(project.values, project.file))


def show(result: Document, *, as_json: bool) -> None:
    with _writing_output():
        if as_json:
            print(json.dumps(result.model_dump(mode="json"), indent=2))
        else:
            to_terminal(result, open_console())


def fail(error: Error, *, as_json: bool) -> NoReturn:
    if as_json:
        with _writing_output():
            print(json.dumps(failure_document(error), indent=2))
    elif error.result:
        show(error.result, as_json=False)
    console = open_console(stderr=True)
    console.print(Text.assemble(("Error: " if error.exit_code in (2, 3) else "", "bold red"), error.message))
    if error.next_step:
        console.print(Text.assemble(("Next: ", "bold"), error.next_step))
    raise SystemExit(error.exit_code)


@contextlib.contextmanager
def _writing_output() -> Iterator[None]:
    """A reader that has left, such as `head`, changes no exit code. Any other failure to print is an error."""
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or Python would fail on it again at exit.
        if not isinstance(error, BrokenPipeError):
            fail(from_os_error(OSError(error.errno, error.strerror, "standard output")), as_json=False)


@contextlib.contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """Treat a request to end, and a closed terminal, as Ctrl-C."""
    names = ("SIGTERM", "SIGHUP", "SIGBREAK") if threading.current_thread() is threading.main_thread() else ()
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    handled = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]  # Not under nohup.
    for number in handled:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in handled:
            signal.signal(number, signal.SIG_DFL)
