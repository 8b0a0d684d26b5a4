"""What a test may cut or restart: a relay in front of a shared database server, and a server of its own."""

import glob
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import suppress

import sqlalchemy

from tests.services import unavailable


class Relay:
    """`fault` is given each message to the server, and may answer "before" or "after" to cut the connection there.

    With "late", the server gets the message a while after the cut. Each round trip takes `delay` seconds longer.
    """

    def __init__(self, url, delay=0):
        self._delay = delay
        url = sqlalchemy.make_url(url)
        is_postgresql = url.get_backend_name() == "postgresql"
        self._server = url.host, url.port or (5432 if is_postgresql else 3306)
        self._listener = socket.create_server(("127.0.0.1", 0))
        own = url.set(host="127.0.0.1", port=self._listener.getsockname()[1])
        in_clear = {"sslmode": "disable", "gssencmode": "disable"} if is_postgresql else {"ssl_disabled": "true"}
        self.url = own.update_query_dict(in_clear).render_as_string(False)
        self.fault = lambda message: None
        self.flowing = threading.Event()
        """Cleared, the relay is a network that has gone silent."""
        self.flowing.set()
        self._sockets = []
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self, sockets=None):
        for each in sockets or list(self._sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.cut([self._listener, *self._sockets])
        self.flowing.set()
        for each in (self._listener, *self._sockets):
            each.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                server = socket.create_connection(self._server)
                self._sockets += [client, server]
                for each in (client, server):
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                for pair in ((client, server, True), (server, client, False)):
                    threading.Thread(target=self._pass_on, args=pair, daemon=True).start()

    def _pass_on(self, source, target, outward):
        with suppress(OSError):
            while (message := source.recv(1 << 16)) and self.flowing.wait():
                time.sleep(self._delay / 2)
                fault = outward and self.fault(message)
                if fault:
                    self.cut([source])
                if fault == "late":
                    time.sleep(1.5)
                if fault != "before":
                    target.sendall(message)
        self.flowing.wait()
        with suppress(OSError):
            target.shutdown(socket.SHUT_WR)


class OwnServer:
    """It listens on a socket in its own folder only."""

    def __init__(self):
        found = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
        if not found:
            unavailable("PostgreSQL's initdb is not installed")
        self._programs = os.path.dirname(found)
        self._folder = tempfile.mkdtemp()
        self._user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
        if self._user:
            shutil.chown(self._folder, self._user)
        self.url = f"postgresql://tester@/postgres?host={self._folder}"
        self._run("initdb", "--no-sync", "--auth=trust", "--username=tester", "--encoding=UTF8", "--locale=C")
        self.start()

    def start(self):
        options = f"-k {self._folder} -c listen_addresses= -c fsync=off -c wal_writer_delay=10s -c shared_buffers=16MB"
        self._run("pg_ctl", "start", "--wait", "--log=log", "-o", options)

    def stop(self, mode):
        self._run("pg_ctl", "stop", "--wait", f"--mode={mode}")

    def close(self):
        with suppress(subprocess.CalledProcessError):
            self.stop("immediate")
        shutil.rmtree(self._folder)

    def _run(self, program, *arguments):
        command = [f"{self._programs}/{program}", "-D", "data", *arguments]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True, capture_output=True)
