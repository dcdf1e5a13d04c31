"""`--background` and `follow`: a run that outlives the shell call which started it, as an agent's must.

The run and its followers share only a temporary folder. They use no process id, since an agent may give each of its
calls a sandbox from which no other process can be seen.
"""

import contextlib
import json
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from pathlib import Path
from typing import Any, NoReturn

from filelock import FileLock, Timeout

from optimizer.base.commands import command
from optimizer.base.errors import Error, InputError, Interrupted, MeasureError
from optimizer.base.storage import write_atomic
from optimizer.cli.execution import reporting_errors, run_command
from optimizer.cli.monitor import PROGRESS_LINE

_OUTPUT, _MESSAGES, _EXIT_CODE = "output.txt", "messages.txt", "exit-code"
_LOCK, _STARTED, _STOP = "running.lock", "started", "stop"
_POLL_SECONDS = 0.1
_LINES_WHILE_RUNNING = 5

# Apart from the caller's terminal and process group, the run is not ended with them.
_DETACHED: dict[str, Any]
if sys.platform == "win32":
    _DETACHED = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW}
else:
    _DETACHED = {"start_new_session": True}


class StillRunning(Error):
    """The time to wait is over, and the run has not ended."""

    exit_code = 5


def start(kind: str, flags: dict[str, Any]) -> NoReturn:
    """Start the job in a process of its own, say how to follow it, and exit."""
    as_json = flags.get("json", False)
    with reporting_errors(as_json=as_json):
        if flags.get("from_usage"):  # Its first question would leave a private request in the run's folder.
            raise InputError("--from-usage asks about each request.", "Leave out --background.")
        folder = _launch(kind, flags)
    if as_json:
        print(json.dumps({"format_version": 1, "kind": "background", "folder": str(folder)}, indent=2))
    else:
        print(f"Started in the background. For its progress, its result or its error, run:\n{_following(folder)}")
    raise SystemExit(0)


def follow(folder: Path, seconds: float, *, stop: bool) -> NoReturn:
    """Wait for the run. Once it has ended, print what it printed, and exit with its code."""
    with reporting_errors():
        code = _follow(folder, seconds, stop=stop)
    raise SystemExit(code)


def _launch(kind: str, flags: dict[str, Any]) -> Path:
    folder = Path(tempfile.mkdtemp(prefix="optimize-description-"))
    with (folder / _OUTPUT).open("wb") as output, (folder / _MESSAGES).open("wb") as messages:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(folder)],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=messages,
            env=os.environ | {"PYTHONIOENCODING": "utf-8:replace", "TTY_COMPATIBLE": "0"},
            **_DETACHED,
        )
    assert process.stdin
    with process.stdin:
        pickle.dump((kind, flags), process.stdin)
    # Until the run holds its lock, a follower would take it for ended. The lock's own file is there before it is held.
    while not (folder / _STARTED).exists() and process.poll() is None:
        time.sleep(_POLL_SECONDS)
    return folder


def _follow(folder: Path, seconds: float, *, stop: bool) -> int:
    if not (folder / _MESSAGES).is_file():
        raise InputError(f"{folder} holds no background run.", "Give the folder that --background printed.")
    if stop:
        (folder / _STOP).touch()
    has_ended = False
    with contextlib.suppress(Timeout, KeyboardInterrupt), FileLock(folder / _LOCK, timeout=seconds):
        has_ended = True
    messages = _read(folder / _MESSAGES).splitlines(keepends=True)
    if not has_ended:
        sys.stderr.writelines(messages[-_LINES_WHILE_RUNNING:])
        if (folder / _STOP).exists():
            raise StillRunning("The run is stopping.", f"Run {_following(folder)} again.")
        raise StillRunning("The run is still going.", f"Run {_following(folder)} again, or add --stop to stop it.")
    sys.stderr.writelines(line for line in messages if not PROGRESS_LINE.fullmatch(line))
    print(_read(folder / _OUTPUT), end="", flush=True)
    if (folder / _EXIT_CODE).exists():
        return int(_read(folder / _EXIT_CODE))
    if (folder / _STOP).exists():
        raise Interrupted
    raise MeasureError(
        "The run was killed, or it crashed. Finished trials are saved.",
        "Start it again to go on. If it was started in a sandbox, which ends with its call, start it outside.",
    )


def _following(folder: Path) -> str:
    return command("follow", str(folder))


def _read(file: Path) -> str:
    return file.read_text(encoding="utf-8", errors="replace")


def _run(folder: Path) -> None:
    """The detached process. The system frees its lock however it ends."""
    with FileLock(folder / _LOCK):
        (folder / _STARTED).touch()
        threading.Thread(target=_stop_when_asked, args=(folder,), daemon=True).start()
        try:
            run_command(*pickle.load(sys.stdin.buffer))
        except SystemExit as end:
            write_atomic(folder / _EXIT_CODE, str(end.code))
        except Exception:
            traceback.print_exc()  # Before the lock is freed, so that a follower shows it.


def _stop_when_asked(folder: Path) -> None:
    while not (folder / _STOP).exists():
        time.sleep(_POLL_SECONDS)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    _run(Path(sys.argv[1]))
