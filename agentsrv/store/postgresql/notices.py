"""The notifications that other supervisors' commits send to this one, or to all of a store."""

import asyncio
from collections.abc import Callable
from typing import Any

import psycopg
from psycopg import sql
from sqlalchemy import text

from agentsrv.store.database import Prepared, Transaction
from agentsrv.store.postgresql.database import PostgreSQL

# Channels are the whole database's, in which each schema may be a store.
_ALL = "md5(current_schema())"
_TELL_ALL = Prepared(text(f"SELECT pg_notify({_ALL}, :topic)"), locks="nothing")


def tell_all(transaction: Transaction, topic: str) -> None:
    transaction.run(_TELL_ALL, {"topic": topic})


class Notices:
    """Listens for notices. One only saves waiting for the next look at the store, so it may be missed."""

    def __init__(
        self, database: PostgreSQL, owner: str, heard: Callable[[], None], heard_of: Callable[[str], None]
    ) -> None:
        """Set the callbacks: `heard` for a notice to this supervisor, and `heard_of` for the topic of one to all."""
        self._loop = asyncio.get_running_loop()
        self._database = database
        self._owner = owner
        self._heard = heard
        self._heard_of = heard_of
        self._connection: psycopg.Connection[Any] | None = None
        self._descriptor = -1
        self._closed = False

    async def listen(self) -> None:
        """Start listening, if not already."""
        if self._connection is None and not self._closed:
            self._connection = await asyncio.to_thread(self._connect)
            self._descriptor = self._connection.fileno()
            self._loop.add_reader(self._descriptor, self._read, self._connection.pgconn)

    def close(self) -> None:
        self._closed = True
        self._disconnect()

    def _disconnect(self) -> None:
        if self._connection:
            self._loop.remove_reader(self._descriptor)
            self._connection.close()
            self._connection = None

    def _connect(self) -> psycopg.Connection[Any]:
        try:
            connection = self._database.connections.connect()
            [(everyone,)] = connection.execute(f"SELECT {_ALL}")
            connection.execute(sql.SQL("LISTEN {}; LISTEN {}").format(*map(sql.Identifier, (self._owner, everyone))))
        except psycopg.Error as error:
            raise self._database.error(error) from None
        return connection

    def _read(self, connection: psycopg.pq.abc.PGconn) -> None:
        try:
            connection.consume_input()
        except psycopg.Error:
            self._disconnect()
            return
        for topic in {notice.extra.decode() for notice in iter(connection.notifies, None)}:
            if topic:
                self._heard_of(topic)
            else:
                self._heard()
