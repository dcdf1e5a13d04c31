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
from optimizer.base.documents import Document
from optimizer.base.errors import Error, InputError, Interrupted, from_os_error
from optimizer.base.settings import Settings
from optimizer.base.verbose import showing_sessions
from optimizer.cli.monitor import TerminalMonitor
from optimizer.jobs.settings import CiSettings
from optimizer.jobs.settings_file import FileSettings, file_settings
from optimizer.reports.render import failure_document, to_ci_format, to_terminal
from optimizer.reports.terminal import open_console


def run_command(kind: str, flags: dict[str, Any]) -> NoReturn:
    """Run a job with the flags that were given, show its result, and exit with its code."""
    as_json, dry_run, verbose = (flags.pop(name, False) for name in ("json", "dry_run", "verbose"))
    with reporting_errors(as_json=as_json):
        settings = _settings(kind, flags)
        with (
            _stopping_cleanly(),
            contextlib.closing(TerminalMonitor()) as monitor,
            showing_sessions(monitor.console) if verbose else contextlib.nullcontext(),
        ):
            if origins := settings.origins:
                keys = ", ".join(key.replace("_", "-") for key in origins)
                monitor.note(f"Using {keys} from {next(iter(origins.values()))}.")
            result = api.plan(settings, monitor) if dry_run else _run(settings, monitor, as_json=as_json)
    show(result, as_json=as_json)
    # Rendering an old run again is no gate, except for a check, whose shards are judged only once they are merged.
    raise SystemExit(0 if kind == "report" and result.kind != "check" else result.exit_code)


def run_service(flags: dict[str, Any]) -> None:
    """Run the `serve` command until it is stopped."""
    from optimizer.server.app import serve
    from optimizer.server.settings import ServeSettings

    with reporting_errors(), contextlib.suppress(KeyboardInterrupt), contextlib.closing(TerminalMonitor()) as monitor:

        def say(line: str) -> None:
            monitor.close()
            print(line, flush=True)

        serve(ServeSettings.parse("serve", flags), say, monitor)


def _settings(kind: str, flags: dict[str, Any]) -> Settings:
    """The flags, and the settings file's values for those that were not given."""
    if os.path.isfile(flags.get("brief", "")):  # noqa: PTH113 (Path.is_file raises for a long text)
        flags["brief_file"] = flags.pop("brief")
    found = FileSettings() if flags.pop("isolated", False) else file_settings(kind, flags)
    return found.with_flags(kind, flags)


def _run(settings: Settings, monitor: TerminalMonitor, *, as_json: bool) -> Document:
    try:
        result = api.run(settings, monitor)
    except Error as error:
        if error.result:
            _write_ci_formats(settings, error.result, as_json=as_json)
        raise
    _write_ci_formats(settings, result, as_json=as_json)
    return result


def _write_ci_formats(settings: Settings, result: Document, *, as_json: bool) -> None:
    if not isinstance(settings, CiSettings) or not (settings.ci_files or settings.annotations):
        return
    if result.kind not in ("lint", "check"):
        raise InputError(f"CI formats are for the result of a check, not of {result.kind}.", "Leave the flag out.")
    for name, file in settings.ci_files.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        # Written in place, since it may be a file that the CI runner has made and watches.
        file.write_text(to_ci_format(result, name), encoding="utf-8", errors="replace")
    if settings.annotations:
        print(to_ci_format(result, "annotations"), end="", file=sys.stderr if as_json else sys.stdout)


def show(result: Document, *, as_json: bool, next_step: bool = True) -> None:
    with _writing_output():
        if as_json:
            print(json.dumps(result.model_dump(mode="json"), indent=2))
        else:
            to_terminal(result, open_console(), next_step=next_step)


@contextlib.contextmanager
def reporting_errors(*, as_json: bool = False) -> Iterator[None]:
    """End the program with the message and the exit code of any expected failure."""
    try:
        yield
    except KeyboardInterrupt:
        fail(Interrupted(), as_json=as_json)
    except Error as error:
        fail(error, as_json=as_json)
    except OSError as error:
        fail(from_os_error(error), as_json=as_json)


def fail(error: Error, *, as_json: bool) -> NoReturn:
    if as_json:
        with _writing_output():
            print(json.dumps(failure_document(error), indent=2))
    elif error.result:
        from optimizer.reports.partial import beside_error

        show(beside_error(error.result, error.message), as_json=False, next_step=not error.next_step)
    console = open_console(stderr=True)
    console.print(Text.assemble(("Error: " if error.exit_code in (2, 3) else "", "bold red"), error.message))
    if error.next_step:
        console.print(Text.assemble(("Next: ", "bold"), error.next_step))
    raise SystemExit(error.exit_code)


@contextlib.contextmanager
def _writing_output() -> Iterator[None]:
    """Turn a failure to print into an error, unless the reader has only left early, as `head` does."""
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
