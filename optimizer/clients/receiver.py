"""A server on loopback that takes in what a client posts, such as its first request or its telemetry."""

import contextlib
import socketserver
import threading
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler

_POLL_SECONDS = 0.02


@contextlib.contextmanager
def receiving(receive: Callable[[str, bytes], None], status: int = 200, reply: bytes = b"") -> Iterator[str]:
    """The address of a server that gives `receive` each POST's path and body, and answers with the JSON `reply`."""

    class Handler(BaseHTTPRequestHandler):
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            _answer(self, 404, reply)

        def do_POST(self) -> None:
            receive(self.path, _body(self))
            _answer(self, status, reply)

        def log_message(self, format: str, *args: object) -> None:
            pass

    with _Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(_POLL_SECONDS,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


class _Server(socketserver.ThreadingTCPServer):
    """Not `HTTPServer`, which looks up the machine's name and can wait long for DNS."""

    daemon_threads = True

    def handle_error(self, request: object, client_address: object) -> None:
        """Print nothing: a client is often killed in the middle of a request."""


def _body(request: BaseHTTPRequestHandler) -> bytes:
    if "chunked" not in request.headers.get("transfer-encoding", ""):
        return request.rfile.read(int(request.headers.get("content-length", 0)))
    chunks = []
    while size := int(request.rfile.readline(), 16):
        chunks.append(request.rfile.read(size + 2)[:size])
    request.rfile.readline()
    return b"".join(chunks)


def _answer(request: BaseHTTPRequestHandler, status: int, reply: bytes) -> None:
    request.send_response(status)
    if reply:
        request.send_header("content-type", "application/json")
    request.send_header("content-length", str(len(reply)))
    request.end_headers()
    request.wfile.write(reply)
