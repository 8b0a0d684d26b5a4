"""A web server on the loopback that keeps what is posted to it."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Posted(NamedTuple):
    path: str
    headers: dict
    json: dict


class Receiver:
    """Set `status`, `answer` and `location` to change its answers. A status of None closes the connection."""

    def __init__(self, tls=None):
        self.status, self.answer, self.location = 200, b"", None
        self.tries = []
        self.taken = []
        """The tries that it has answered with a success."""
        self.gate = threading.Event()
        """While this is clear, requests get no answer."""
        self.gate.set()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.receiver = self
        self._server.handle_error = lambda *_: None  # the sender may have been killed
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.address = f"127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.gate.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def titles(self):
        return [each.json["title"] for each in self.taken]

    @property
    def messages(self):
        return [each.json["message"] for each in self.taken]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver = self.server.receiver
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        posted, status = Posted(self.path, dict(self.headers), json.loads(body or "null")), receiver.status
        receiver.tries.append(posted)
        receiver.gate.wait()
        if status is None:
            return
        if status < 300:
            receiver.taken.append(posted)
        self.send_response(status)
        if receiver.location:
            self.send_header("Location", receiver.location)
        self.send_header("Content-Length", str(len(receiver.answer)))
        self.end_headers()
        self.wfile.write(receiver.answer)

    do_GET = do_POST

    def log_message(self, *_):
        pass
