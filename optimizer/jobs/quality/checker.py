"""Runs an author's checker on a copy of one run's work."""

import os
import re
import shutil
import sys
import threading
import time
from collections import deque
from dataclasses import dataclass
from pathlib import Path

from optimizer.base.errors import Interrupted
from optimizer.clients.environment import child_environment, private_home, private_temp
from optimizer.clients.protocol import Launch
from optimizer.jobs.quality.work import Work, copy_out, read_text
from optimizer.trials.process import Child, guarded_folder

_INTERPRETERS = {".sh": "bash", ".js": "node", ".mjs": "node", ".cjs": "node", ".rb": "ruby"}
_KEPT_LINES = 20
_KEPT_CHARS = 1000
# Python and Node exit 1 on an uncaught error, as a checker does to fail the work.
_CRASH = re.compile(
    r"^Traceback \(most recent call last\)|^(Syntax|Indentation|Tab)Error: |^Node\.js v\d", re.MULTILINE
)
_FAILED_ASSERT = re.compile(r"^AssertionError\b.*", re.MULTILINE)


@dataclass(frozen=True)
class Checkers:
    allowed: bool
    timeout: float
    cancelled: threading.Event

    def run(self, script: Path, work: Work, name: str | None) -> tuple[bool | None, str]:
        """Exit 0 passes and 1 fails. Anything else is the checker's own failure. It reads the file `name`, if given."""
        if not self.allowed:
            return None, "Checkers are switched off."
        with guarded_folder() as guard:
            launch = _prepare(script, work, name, guard)
            deadline = time.monotonic() + self.timeout

            def expired() -> bool:
                return self.cancelled.is_set() or time.monotonic() > deadline

            try:
                child = Child(launch, guard / "work", guard, expired)
            except OSError as error:
                return None, f"{script.name} could not start: {error.strerror}."
            try:
                printed = "\n".join(deque((line[:_KEPT_CHARS] for line in child.lines()), _KEPT_LINES)).strip()
                code, cut_short = child.wait(), expired()
            finally:
                child.close()
            if self.cancelled.is_set():
                raise Interrupted
            if cut_short:
                return None, f"{script.name} took over {self.timeout:g} s. Mend it, or raise --checker-timeout."
            passed, evidence = _verdict(code, printed, child.stderr)
            return passed, f"{script.name}: {evidence.replace(str(guard) + os.sep, '')[-_KEPT_CHARS:]}"


def _prepare(script: Path, work: Work, name: str | None, guard: Path) -> Launch:
    work.restore(guard / "work")
    (guard / "inputs").mkdir()
    copy_out(work.inputs, guard / "inputs")
    answer = guard / "answer.txt"
    answer.write_bytes(work.answer.encode(errors="replace"))
    subject = guard / "work" / name if name else answer
    environment = child_environment() | private_home(guard) | private_temp(guard)
    # A proxy's address may hold a password, and the session bus leads to the keychain.
    environment = {key: value for key, value in environment.items() if not re.search("(?i)_proxy$|^dbus_", key)}
    environment |= {"ANSWER_FILE": str(answer), "INPUTS_DIR": str(guard / "inputs"), "OUTPUTS_DIR": str(guard / "work")}
    environment |= {"PYTHONUTF8": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    return Launch([*_command(script), str(subject)], environment, read_text(subject) or "")


def _command(script: Path) -> list[str]:
    if sys.platform != "win32" and os.access(script, os.X_OK) and (read_text(script, 2) or "") == "#!":
        return [str(script)]
    if script.suffix == ".py":
        return [sys.executable, str(script)]
    interpreter = _INTERPRETERS.get(script.suffix)
    return [shutil.which(interpreter) or interpreter, str(script)] if interpreter else [str(script)]


def _verdict(code: int, printed: str, errors: str) -> tuple[bool | None, str]:
    if code == 1 and (failed := _FAILED_ASSERT.search(errors)):
        return False, f"{printed}\n{failed[0]}".strip()
    if code not in (0, 1) or (code == 1 and _CRASH.search(errors)):
        last_lines = "\n".join((errors or printed).splitlines()[-3:])
        return None, f"it broke, with exit code {code}. {last_lines}".strip()
    return code == 0, printed or errors or f"exit code {code}"
