"""Progress, notes and questions, on standard error."""

import re
import sys
import threading
import time
from collections.abc import Sequence

from rich import progress as bars

from optimizer.base.monitor import Monitor, Plan, Progress
from optimizer.reports.render import to_terminal
from optimizer.reports.terminal import open_console

PROGRESS_LINE = re.compile(r".+: \d+ of \d+\n")
"""What `progress` prints in a log."""
_SECONDS_BETWEEN_LINES = 10


class TerminalMonitor(Monitor):
    """Shows a progress bar on a terminal. In a log, it prints a line now and then."""

    def __init__(self) -> None:
        super().__init__()
        self.console = open_console(stderr=True)
        self._lock = threading.Lock()
        self._bar: bars.Progress | None = None
        self._last_line = time.monotonic()
        self._has_asked = False

    @property
    def is_attended(self) -> bool:
        return bool(sys.stdin) and sys.stdin.isatty()

    def note(self, message: str) -> None:
        self.console.print(message, style="dim")

    def plan(self, plan: Plan) -> None:
        if plan.max_trials or plan.max_writer_calls or plan.notices:
            to_terminal(plan, self.console)
            self.console.print()

    def progress(self, progress: Progress) -> None:
        with self._lock:
            if self.cancelled.is_set():
                return
            if self.console.is_terminal:
                bar = self._bar or self._open_bar()
                bar.update(bar.task_ids[0], description=progress.phase, completed=progress.done, total=progress.total)
            elif time.monotonic() - self._last_line >= _SECONDS_BETWEEN_LINES:
                self._last_line = time.monotonic()
                self.note(f"{progress.phase}: {progress.done} of {progress.total}")

    def ask(self, question: str) -> bool:
        if not self.is_attended:
            return False
        self.close()
        self.console.print(f"{question} [y/N] ", end="")
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    def choose(self, question: str, choices: Sequence[str]) -> str | None:
        """A question may hold private text. With no terminal, it is printed only once a piped answer has come."""
        self.close()
        prompt = ", ".join(f"[{choice[0]}]{choice[1:]}" for choice in choices) + "? "
        if self.is_attended:
            self.console.print(f"{question}\n{prompt}", end="")
        elif not self._has_asked:
            self.note("With no terminal, each question is shown only once it is answered on standard input.")
        self._has_asked = True
        for line in sys.stdin or ():
            if chosen := [choice for choice in choices if line.strip() and choice.startswith(line.strip().lower())]:
                if not self.is_attended:
                    self.console.print(f"{question}\n{prompt}{chosen[0]}")
                return chosen[0]
            if self.is_attended:
                self.console.print(prompt, end="")
        self.console.print()
        return None

    def close(self) -> None:
        """Take the bar off the screen."""
        with self._lock:
            if self._bar:
                self._bar.stop()
                self._bar = None

    def _open_bar(self) -> bars.Progress:
        self._bar = bars.Progress(
            bars.SpinnerColumn(),
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            console=self.console,
            transient=True,
            refresh_per_second=4,
        )
        self._bar.add_task("")
        self._bar.start()
        return self._bar
