"""A scripted `command:` client. Its executable hands each request to the test's own process."""

import json
import socketserver
import threading
from pathlib import Path

_EXECUTABLE = """#!/usr/bin/env bash
exec 3<>/dev/tcp/127.0.0.1/{port}
printf '%s\\n%s\\0' "$PWD" "$(cat)" >&3
read -r code <&3
cat <&3
exit "$code"
"""


def loads_when(decide, **extra):
    """A script that passes the control, and loads each skill for which `decide(query, skill)` holds."""

    def script(request):
        loaded = [skill for skill in request["skills"] if request["control"] or decide(request["query"], skill)]
        return {"loaded": [skill["name"] for skill in loaded], **extra}

    return script


class Agent:
    """`script(request)` gives the reply: a dict, raw text, or an int to exit with.

    Each request also has `cwd`, the trial folder.
    """

    def __init__(self, folder):
        self.requests = []
        self.script = loads_when(lambda query, skill: False)
        agent = self

        class Handler(socketserver.StreamRequestHandler):
            def handle(self):
                cwd, body = self.rfile.readline().decode().rstrip("\n"), b""
                while not body.endswith(b"\0"):
                    if not (chunk := self.rfile.read1()):
                        return
                    body += chunk
                request = {**json.loads(body[:-1]), "cwd": Path(cwd)}
                agent.requests.append(request)
                reply = agent.script(request)
                text = reply if isinstance(reply, str) else json.dumps(reply)
                self.wfile.write(f"{reply}\n".encode() if isinstance(reply, int) else f"0\n{text}\n".encode())

        class Server(socketserver.ThreadingTCPServer):
            daemon_threads = True
            request_queue_size = 128

        self._server = Server(("127.0.0.1", 0), Handler)
        self.path = folder / "agent"
        self.path.write_text(_EXECUTABLE.format(port=self._server.server_address[1]))
        self.path.chmod(0o755)
        self.spec = f"command:{self.path}"

    @property
    def trials(self):
        """The trigger requests, without the controls."""
        return [request for request in self.requests if request["task"] == "trigger" and not request["control"]]

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
