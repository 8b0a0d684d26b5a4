"""Opening the store on PostgreSQL, and outlasting a lost connection."""

import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import psycopg
from sqlalchemy import Connection, create_engine

from agentsrv.processes import Renewal
from agentsrv.project.folder import Project
from agentsrv.store import liveness, schema
from agentsrv.store.database import BUSY_SECONDS, Database, Faults, Lease, Transaction
from agentsrv.store.postgresql import lease, sharing
from agentsrv.store.postgresql.connections import Connections, is_lost_connection
from agentsrv.store.postgresql.transaction import BatchedTransaction

T = TypeVar("T")

_CONNECTIONS = 4
_RETRY_SECONDS = 0.1


class PostgreSQL(Database):
    faults: Faults = (*Database.faults, psycopg.Error)
    is_local = False

    def __init__(self, project: Project) -> None:
        schema.adapt_to_postgresql()
        self.connections = Connections(project.config.store, project.root)
        self.lease: lease.RenewedLease | None = None
        engine = create_engine(
            "postgresql+psycopg://",
            creator=self.connections.connect,
            isolation_level="AUTOCOMMIT",
            pool_size=_CONNECTIONS,
            max_overflow=0,
            pool_use_lifo=True,
            pool_timeout=BUSY_SECONDS,
            use_native_hstore=False,
        )
        super().__init__(project, self.connections.name, engine)

    def transaction(self, *, leased: bool = False) -> Transaction:
        return BatchedTransaction(self, self.lease if leased else None)

    def dead(self, connection: Connection, owners: set[str]) -> set[str]:
        own = {self.lease.owner} if self.lease and not self.lease.lost else set()
        return lease.dead(self.project, connection, owners - own)

    def join(self, owner: str, on_lost: Callable[[], None], on_renewed: Callable[[Renewal], None]) -> Lease:
        sharing.check_folder(self, owner)
        new = lease.RenewedLease(self, owner, on_lost, on_renewed)
        new.regain(lambda _: None)
        self.lease = new
        liveness.sweep(self.project)
        return new

    def is_busy(self, error: Exception) -> bool:
        return isinstance(error, psycopg.errors.LockNotAvailable)

    def patiently(self, attempt: Callable[[], T]) -> T:
        """Try again after a lost connection: once, since it may be an old one, and then while the lease holds."""
        deadline = None
        while True:
            try:
                return attempt()
            except self.faults as error:
                if not is_lost_connection(error):
                    raise
                if deadline is None:
                    deadline = time.monotonic() + max(BUSY_SECONDS, self.project.config.store.lease_seconds)
                elif self.lease and not self.lease.lost and time.monotonic() < deadline:
                    time.sleep(_RETRY_SECONDS)
                else:
                    raise

    def _read(self, query: Callable[[Connection], T]) -> T:
        return self.patiently(partial(super()._read, query))
