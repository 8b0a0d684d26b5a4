"""A proxy on the loopback address for PostgreSQL and MariaDB, which can lose a COMMIT or its answer."""

import re
import select
import socket
import socketserver
import threading
import time
from contextlib import suppress

_COMMIT = re.compile(rb"Q\0\0\0.COMMIT\0$|\0\0\0\x03COMMIT$", re.DOTALL)
_LATE_SECONDS = 0.2


class Proxy(socketserver.ThreadingTCPServer):
    """At each COMMIT it asks `choose(client's port)`, which gives None to pass it on, or a moment and a function.

    The function is called at that moment, and then the client's connection is cut:
    `before commit`, so that the database never gets it; `after commit`, when it has answered;
    or `late commit`, where the database gets it a little after the cut.
    """

    daemon_threads = True

    def __init__(self, address):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.database_address = address
        self.port = self.server_address[1]
        self.choose = lambda port: None
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        client = self.request
        with suppress(ConnectionError), socket.create_connection(self.server.database_address) as database:
            for each in (client, database):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                for sender in select.select([client, database], [], [])[0]:
                    if not (data := sender.recv(65536)):
                        return
                    if (
                        sender is client
                        and _COMMIT.search(data)
                        and (cut := self.server.choose(self.client_address[1]))
                    ):
                        self._cut(database, data, *cut)
                        return
                    (database if sender is client else client).sendall(data)

    def _cut(self, database, commit, moment, act):
        if moment == "after commit":
            database.sendall(commit)
            database.recv(65536)
        act()
        with suppress(OSError):  # a client that was killed has gone already
            self.request.shutdown(socket.SHUT_RDWR)
        if moment == "late commit":
            time.sleep(_LATE_SECONDS)
            database.sendall(commit)
            database.recv(65536)
