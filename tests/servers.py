"""A project behind a real `agentsrv serve`."""

import http.client
import json
import os
import re
import signal
import subprocess
from dataclasses import dataclass

from agentsrv_client.client import Client
from tests.projects import AGENTSRV, Project, until

GATE = "-UNIX touch started; until test -e go; do sleep 0.02; done\n"
"""A procedure's line that waits until the test lets it go on."""


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def cause(self):
        return self.json["error"]["message"]


class Server(Project):
    """Its `client` and its commands go through the server. It keeps its port when it is started again."""

    def __init__(self, root):
        super().__init__(root)
        self.port = 0
        self.process = None
        self._log = root / ".agentsrv" / "server.log"

    def start(self, *arguments, env=None, **options):
        self._log.parent.mkdir(exist_ok=True)
        own = {name: value for name, value in os.environ.items() if not name.startswith("AGENTSRV_")}
        with self._log.open("wb") as log:
            command = [AGENTSRV, "serve", "--port", str(self.port), *arguments]
            self.process = subprocess.Popen(command, cwd=self.root, stderr=log, env=own | (env or {}), **options)

        def listening():
            assert self.process.poll() is None, self.log
            return re.search(r" on (https?://\S+:(\d+))\n", self.log)

        found = until(listening)
        self.url, self.port = found[1], int(found[2])
        if (self.root / ".agentsrv/token").exists():
            self.token = self.read(".agentsrv/token").strip()
        return self

    @property
    def log(self):
        return self._log.read_text()

    @property
    def client(self):
        self._client = self._client or Client.connect(self.url, self.token)
        return self._client

    @property
    def environment(self):
        return os.environ | {"AGENTSRV_URL": self.url, "AGENTSRV_TOKEN": self.token}

    def command(self, *arguments, env=None, **options):
        return super().command(*arguments, env=self.environment | (env or {}), **options)

    def spawn(self, *arguments):
        """The real command, while it runs."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([AGENTSRV, *arguments], cwd=self.root, env=self.environment, **pipes)

    def open(self, method, path, body=None, *, token=None, headers=None):
        """A response to read from. A dict is sent as JSON and a str as plain text; an empty token is not sent."""
        token = self.token if token is None else token
        sent = {"Authorization": f"Bearer {token}", "Connection": "close"} if token else {"Connection": "close"}
        if isinstance(body, dict):
            sent["Content-Type"], body = "application/json", json.dumps(body)
        elif isinstance(body, str):
            sent["Content-Type"], body = "text/plain", body.encode()
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request(method, path, body, sent | (headers or {}))
        return connection.getresponse()

    def http(self, *arguments, **options):
        with self.open(*arguments, **options) as response:
            return Answer(response.status, response.headers, response.read())

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        super().close()
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGINT)
            self.process.send_signal(signal.SIGTERM)  # the second signal ends the grace period
            self.process.wait(60)
