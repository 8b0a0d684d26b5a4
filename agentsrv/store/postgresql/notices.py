"""Hears the notifications that other supervisors' commits send to this one."""

import asyncio
from collections.abc import Callable
from typing import Any

import psycopg
from psycopg import sql

from agentsrv.store.postgresql.database import PostgreSQL


class Notices:
    """A notice only saves waiting for the next look at the store, so one may be missed."""

    def __init__(self, database: PostgreSQL, owner: str, heard: Callable[[], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._database = database
        self._owner = owner
        self._heard = heard
        self._connection: psycopg.Connection[Any] | None = None
        self._descriptor = -1
        self._closed = False

    async def listen(self) -> None:
        """Unless it does so already."""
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
            connection.execute(sql.SQL("LISTEN {}").format(sql.Identifier(self._owner)))
        except psycopg.Error as error:
            raise self._database.error(error) from None
        return connection

    def _read(self, connection: psycopg.pq.abc.PGconn) -> None:
        try:
            connection.consume_input()
        except psycopg.Error:
            self._disconnect()
            return
        while connection.notifies():
            pass
        self._heard()
