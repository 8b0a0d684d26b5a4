"""How supervisors on different hosts know which of them are alive.

Each holds a session's advisory lock. That alone would not do: the server frees it the moment a connection breaks, while
the supervisor's workers go on. So each also renews a lease, and is dead only when both are gone. One that has been
unable to renew for half of `lease_seconds` is told to kill its work, and has the other half to do it in. Until then it
connects again and again, so that a short restart of the server costs no run. One that is frozen can do neither, so its
template is told of each renewal, and stops the workers for it (`worker/lease_guard.py`).

On its own host a killed supervisor is recognised at once, by its file lock.
"""

import os
import queue
import socket
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any

import psycopg
from sqlalchemy import Connection, literal_column, select, text

from agentsrv.processes import Renewal
from agentsrv.project.folder import Project
from agentsrv.store import liveness
from agentsrv.store.database import Lease, Transaction
from agentsrv.store.schema import supervisors

if TYPE_CHECKING:
    from agentsrv.store.postgresql.database import PostgreSQL

LOCK_CLASS = int.from_bytes(b"agsv")
"""The first key of the writers' lock. The supervisors' locks have the next number, and the log's the third."""

_PAUSE_SHARE = 0.7
"""Of the lease. A supervisor that is not frozen has killed its work by then."""

_NOW = "date_part('epoch', clock_timestamp())"
_HOLDS_LOCK = (
    "EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' "
    f"AND classid = {LOCK_CLASS + 1} AND objid = hashtext(owner)::oid AND objsubid = 2)"
)
IN_TIME = f"expires > {_NOW}"
IS_ALIVE = f"({IN_TIME} OR {_HOLDS_LOCK})"
_LIVING = select(supervisors.c.owner, supervisors.c.host).where(text(IS_ALIVE))
# Shared, since the server may not have noticed yet that our last connection broke.
_LOCK = f"SELECT pg_advisory_lock_shared({LOCK_CLASS + 1}, hashtext(%s))"
_RENEW = f"UPDATE supervisors SET expires = {_NOW} + %s WHERE owner = %s"
_RENEW_IN_TIME = f"{_RENEW} AND {IN_TIME}"
_LEAVE = "DELETE FROM supervisors WHERE owner = %s"


def dead(project: Project, connection: Connection, owners: set[str]) -> set[str]:
    living = connection.execute(_LIVING.where(supervisors.c.owner.in_(owners))).all() if owners else []
    here = socket.gethostname()
    return owners - {owner for owner, host in living if host != here or liveness.is_locked(project, owner) is not False}


def connected(connection: Connection) -> list[tuple[str, str]]:
    """The supervisors that are in touch with the store now, each with its host."""
    return [(owner, host) for owner, host in connection.execute(_LIVING.where(text(_HOLDS_LOCK)))]


class RenewedLease(Lease):
    lost = True

    def __init__(
        self, database: "PostgreSQL", owner: str, on_lost: Callable[[], None], on_renewed: Callable[[Renewal], None]
    ) -> None:
        self.owner = owner
        self.commits = 0
        self._database = database
        self._seconds = database.project.config.store.lease_seconds
        self._on_lost = on_lost
        self._on_renewed = on_renewed
        self._changing = threading.Lock()
        self._over = threading.Event()
        self._renewals: queue.SimpleQueue[bool] = queue.SimpleQueue()
        """True for each renewal, and False when there will be no more."""
        self._threads: list[threading.Thread] = []

    def regain(self, settle: Callable[[Transaction], None]) -> None:
        def enter(transaction: Transaction) -> None:
            settle(transaction)
            known = set(transaction.connection.scalars(select(supervisors.c.owner)))
            gone = dead(transaction.project, transaction.connection, known) | {self.owner}
            transaction.execute(supervisors.delete().where(supervisors.c.owner.in_(gone)))
            row = {"owner": self.owner, "host": socket.gethostname(), "commits": 0}
            transaction.execute(supervisors.insert().values(**row, expires=literal_column(_NOW) + self._seconds))

        self._wait_for_threads()
        began = time.monotonic()
        self._database.write(enter)
        self._renewed(began, None)
        self.commits, self.lost = 0, False
        self._over.clear()
        self._threads = [threading.Thread(target=work, name="lease", daemon=True) for work in (self._keep, self._watch)]
        for thread in self._threads:
            thread.start()

    def lose(self) -> None:
        with self._changing:
            if self.lost:
                return
            self.lost = True
            self._on_lost()
            self._over.set()
            self._database.connections.cut()

    def close(self) -> None:
        self._on_lost = lambda: None
        self._over.set()
        self._wait_for_threads()

    def _wait_for_threads(self) -> None:
        for thread in self._threads:
            thread.join()

    def _keep(self) -> None:
        while True:
            with suppress(psycopg.Error), closing(self._database.connections.connect()) as connection:
                self._keep_on(connection)
            if self._over.wait(self._seconds / 100):
                break
        self._renewals.put(False)

    def _keep_on(self, connection: psycopg.Connection[Any]) -> None:
        connection.execute(_LOCK, [self.owner])
        renew = _RENEW_IN_TIME  # without the lock, only the lease has kept us alive
        while not self._over.is_set():
            began = time.monotonic()
            if connection.execute(renew, [self._seconds, self.owner]).rowcount:
                self._renewed(began, os.dup(connection.fileno()))
            else:
                self.lose()
            self._renewals.put(True)
            renew = _RENEW
            self._over.wait(self._seconds / 10)
        if not self.lost:
            connection.execute(_LEAVE, [self.owner])

    def _renewed(self, began: float, connection: int | None) -> None:
        self._on_renewed(Renewal(began + self._seconds * _PAUSE_SHARE, began + self._seconds, connection))

    def _watch(self) -> None:
        tenths = 0
        while True:
            try:
                if not self._renewals.get(timeout=self._seconds / 10):
                    return
                tenths = 0
            except queue.Empty:
                # Counted in steps, so that a process that was itself stopped for a while has time to renew.
                tenths += 1
                if tenths == 5:
                    self.lose()
