"""The HTTP server that plays a script."""

import contextlib
import importlib
import json
import pkgutil
import threading
from collections.abc import Sequence
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.scripted import protocols
from tests.support.scripted.script import CutStream, Hang, HttpError, Request, Say, Script, Slowly, WithHeaders
from tests.support.scripted.wire import Response, whole

PROTOCOLS = [
    importlib.import_module(f"{protocols.__name__}.{module.name}")
    for module in pkgutil.iter_modules(protocols.__path__)
]


class ScriptedServer(ThreadingHTTPServer):
    """`with ScriptedServer(script) as server`. `script` may be replaced. An error in it is raised on exit."""

    request_queue_size = 128

    def __init__(self, script: Script = lambda request: Say("Done.")):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script
        self.requests: list[Request] = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.stopping = threading.Event()
        self.errors: list[Exception] = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.stopping.set()
        self.shutdown()
        self.server_close()
        if self.errors:
            raise self.errors[0]

    def handle_error(self, request, client_address):
        """Clients are stopped in mid-request all the time."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: ScriptedServer

    def log_message(self, *args):
        pass

    def do_GET(self):
        self._side_route(None)

    def do_POST(self):
        body = json.loads(self._body() or b"{}")
        protocol = next((protocol for protocol in PROTOCOLS if protocol.handles(self.path)), None)
        if protocol is None:
            self._side_route(body)
            return
        try:
            with contextlib.suppress(ConnectionError):
                self._play(protocol, body)
        except Exception as error:
            self.server.errors.append(error)
            raise

    def _body(self) -> bytes:
        if "chunked" not in self.headers.get("transfer-encoding", ""):
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:size]
        self.rfile.readline()
        return body

    def _play(self, protocol, body):
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = replace(protocol.read(self.path, body), headers=headers)
        self.server.requests.append(request)
        match reply := self.server.script(request):
            case Hang():
                self.server.stopping.wait()
                self.close_connection = True
            case HttpError():
                self._send(whole(protocol.error_body(reply)), reply.status, reply.headers)
            case CutStream():
                self._send(protocol.respond(request, [Say("This reply never ends")]), cut=True)
            case WithHeaders():
                self._send(protocol.respond(request, reply.steps), headers=reply.headers)
            case Slowly():
                self._send(protocol.respond(request, reply.steps), pause=reply.pause)
            case _:
                self._send(protocol.respond(request, reply if isinstance(reply, Sequence) else [reply]))

    def _side_route(self, body):
        answers = (protocol.other(self.path, body) for protocol in PROTOCOLS if hasattr(protocol, "other"))
        if answer := next(filter(None, answers), None):
            self._send(answer)
        else:
            self._send(whole({"error": {"message": f"no route for {self.path}"}}), 404)

    def _send(self, response: Response, status=200, headers=None, cut=False, pause=0):
        data = b"".join(response.chunks)
        self.send_response(status)
        for name, value in {
            "content-type": response.content_type,
            "content-length": len(data),
            **(headers or {}),
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        first, *later = response.chunks if pause else [data[: len(data) // 2] if cut else data]
        self.wfile.write(first)
        for chunk in later:
            self.server.stopping.wait(pause)
            self.wfile.write(chunk)
        self.close_connection = self.close_connection or cut
