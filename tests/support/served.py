"""A real `serve` process on loopback."""

import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx2
import psutil

ENDED = ("done", "failed", "cancelled")


class Served:
    """`with Served(root, "--client", "offline") as server:`. It gets this process's environment, unless given one.

    `link` signs a browser in, `http` is a client that sends the token, and `log` is all that the server printed.
    """

    def __init__(self, root, *flags, environment=None):
        self.root = Path(root)
        self.flags = [str(flag) for flag in flags]
        self.environment = dict(environment or os.environ)

    def __enter__(self):
        self._log = tempfile.TemporaryFile()
        self.process = subprocess.Popen(
            [sys.executable, "-m", "optimizer", "serve", str(self.root), "--port", "0", *self.flags],
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=subprocess.STDOUT,
        )
        until(lambda: "?token=" in self.log or self.process.poll() is not None)
        printed = re.search(r"(http://\S+)/\?token=(\S*)", self.log)
        assert printed, self.log
        self.url, self.token = printed[1], printed[2] or self.environment["OPTIMIZE_DESCRIPTION_TOKEN"]
        self.link = f"{self.url}/?token={self.token}"
        self.http = httpx2.Client(
            base_url=self.url, headers={"Authorization": f"Bearer {self.token}"}, timeout=120, trust_env=False
        )
        return self

    def __exit__(self, *_):
        self.http.close()
        self.process.terminate()
        try:
            self.process.wait(60)
        finally:
            self.process.kill()
            self._log.close()

    @property
    def log(self):
        return os.pread(self._log.fileno(), 2**22, 0).decode()

    def submit(self, **request):
        """Queue a job, and return its id."""
        reply = self.http.post("/api/runs", json=request)
        assert reply.is_success, reply.text
        return reply.json()["id"]

    def run(self, run_id):
        return self.http.get(f"/api/runs/{run_id}").json()

    def wait(self, run_id):
        """The run, once it has ended."""
        return until(lambda: (run := self.run(run_id))["status"] in ENDED and run)


def until(condition, seconds=180):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return value


def alive(process):
    with suppress(psutil.Error):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
