"""Connections to the server: how soon each side gives up on the other, and text that PostgreSQL cannot hold."""

import os
import socket
import threading
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from weakref import WeakSet

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import AdaptersMap, Loader
from psycopg.types.string import StrDumperUnknown
from sqlalchemy import URL
from sqlalchemy.exc import ArgumentError

from agentsrv.project import poolers
from agentsrv.project.config import FILE_NAME, Store
from agentsrv.store.database import BUSY_SECONDS
from agentsrv.tls.client import BadTlsSetting
from agentsrv.tls.database_urls import parse_url
from agentsrv.tls.postgresql import refused_certificate, verifying
from fexlang.errors import Code, FexError, Place

_SCHEMES = ("postgresql", "postgres", "postgresql+psycopg")


class _TextDumper(StrDumperUnknown):
    """Escapes NUL, which a text cannot hold, with the character after it. Order and prefixes stay as they were."""

    def dump(self, obj: str) -> bytes:
        return obj.encode().replace(b"\1", b"\1\2").replace(b"\0", b"\1\1")


class _TextLoader(Loader):
    def load(self, data: Buffer) -> str:
        return str(data, "utf-8").replace("\1\1", "\0").replace("\1\2", "\1")


_ADAPTERS = AdaptersMap(psycopg.adapters)
_ADAPTERS.register_dumper(str, _TextDumper)
_ADAPTERS.register_loader("text", _TextLoader)


class Connections:
    def __init__(self, settings: Store, root: Path) -> None:
        url = _parsed(settings.url)
        try:
            query = verifying(url.query, root)
        except BadTlsSetting as error:
            raise FexError(Code.BAD_CONFIGURATION, f"store.url: {error}", place=Place(FILE_NAME, 0)) from None
        self.name = url.set(drivername="postgresql", query={}).render_as_string(hide_password=True)
        seconds = max(round(settings.lease_seconds / 4), 1)
        self._arguments: dict[str, Any] = {
            "application_name": "agentsrv",
            "connect_timeout": seconds,
            "keepalives_idle": seconds,
            "keepalives_interval": seconds,
            "keepalives_count": 2,
            "tcp_user_timeout": seconds * 3000,
            **url.translate_connect_args(username="user", database="dbname"),
            **{name: value if isinstance(value, str) else ",".join(value) for name, value in query.items()},
            "client_encoding": "UTF8",
        }
        self._settings = {
            # The server must notice a host that has vanished, since it holds locks for it.
            "tcp_keepalives_idle": seconds,
            "tcp_keepalives_interval": seconds,
            "tcp_keepalives_count": 2,
            "tcp_user_timeout": seconds * 3000,
            # A writer that is stopped or cut off in mid-transaction holds up all others until this.
            "idle_in_transaction_session_timeout": max(seconds, 5) * 1000,
            "lock_timeout": int(BUSY_SECONDS * 1000),
            "statement_timeout": 0,
            # Each query has its index. Neither a table that was small a moment ago, nor one large fan-out in the
            # statistics, may talk the planner into reading a whole table.
            "enable_seqscan": "off",
            "enable_hashjoin": "off",
            "enable_mergejoin": "off",
            # Only a plain index scan marks the entries of rows that have gone, so that the next one skips them.
            "enable_bitmapscan": "off",
            "jit": "off",
        }
        self._open: WeakSet[psycopg.Connection[Any]] = WeakSet()
        self._lock = threading.Lock()
        self._has_sessions = False
        """Whether a connection has been found to keep its session, as the store's locks need."""

    def connect(self) -> psycopg.Connection[Any]:
        connection = self._connect()
        if not self._has_sessions and poolers.is_pooled(connection):
            with closing(self._connect()) as spare:
                if not poolers.keeps_session(connection, spare):
                    connection.close()
                    message = "store.url: a pooler gives each transaction another session; use its session mode"
                    raise FexError(Code.BAD_CONFIGURATION, message, place=Place(FILE_NAME, 0))
        self._has_sessions = True
        settings = "; ".join(f"SET {name} = {value}" for name, value in self._settings.items())
        connection.execute(settings.encode())
        return connection

    def _connect(self) -> psycopg.Connection[Any]:
        try:
            # Nothing is prepared, since the best index for a query often depends on its values.
            connection = psycopg.connect(autocommit=True, prepare_threshold=None, context=_ADAPTERS, **self._arguments)
        except psycopg.OperationalError as error:
            if refusal := refused_certificate(error, self._arguments):
                raise psycopg.OperationalError(f"{refusal} (see store.url)") from None
            raise
        with self._lock:
            self._open.add(connection)
        return connection

    def cut(self) -> None:
        """Make every thread that waits for the server fail now."""
        with self._lock:
            for connection in self._open:
                with suppress(OSError, psycopg.Error), socket.socket(fileno=os.dup(connection.fileno())) as twin:
                    twin.shutdown(socket.SHUT_RDWR)


def is_lost_connection(error: BaseException) -> bool:
    """Whether an error means that a connection was lost, or could not be made."""
    cause = getattr(error, "orig", None) or error
    state = getattr(cause, "sqlstate", None)
    if state is None:
        return isinstance(cause, psycopg.OperationalError)
    return bool(state.startswith(("08", "57P")) or state == "25P03")


def _parsed(text: str) -> URL:
    with suppress(ArgumentError, ValueError):
        url = parse_url(text)
        if url.drivername in _SCHEMES:
            return url
    message = "store.url: expected a URL like postgresql://user:password@host/database"
    raise FexError(Code.BAD_CONFIGURATION, message, place=Place(FILE_NAME, 0))
