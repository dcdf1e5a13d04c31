"""The service on loopback: as a real `serve` process, or in a thread of the test's own."""

import os
import re
import secrets
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from unittest import mock

import httpx2
import psutil

from optimizer.cli.app import main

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
        return self._connected()

    def _connected(self):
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


class ServedHere(Served):
    """The same in a thread, which saves starting Python. It has no `process` or `log`. Jobs still have workers."""

    def __enter__(self):
        import uvicorn

        from optimizer.server.app import _ClosingServer, _listen, create_app

        with mock.patch("optimizer.server.app.serve") as serve, suppress(SystemExit):
            main(["serve", str(self.root), *self.flags])
        self.token, listener = secrets.token_urlsafe(), _listen("127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        app = create_app(serve.call_args.args[0], self.token)
        self.service = app.state.service
        self._server = _ClosingServer(uvicorn.Config(app, log_config=None, ws="none"), self.service)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()
        return self._connected()

    def __exit__(self, *_):
        self.http.close()
        self.stop()

    def stop(self):
        self._server.should_exit = True
        self._thread.join(60)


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
