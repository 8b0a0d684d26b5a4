"""The transport for Redis with our context, since redis-py trusts the system's authorities beside a private one."""

import socket
from typing import Any

import redis
from kombu.transport import redis as kombu_redis

from agentsrv.tls.client import Tls


class _Connection(redis.Connection):
    def __init__(self, tls: Tls, **options: Any) -> None:
        self._tls = tls
        super().__init__(**options)  # type: ignore[no-untyped-call]

    def _connect(self) -> socket.socket:
        plain: socket.socket = super()._connect()  # type: ignore[no-untyped-call]
        with plain:  # the wrapped socket takes over its descriptor
            return self._tls.context().wrap_socket(plain, server_hostname=self.host)


class _Channel(kombu_redis.Channel):  # type: ignore[misc]
    connection_class_ssl = _Connection


class Transport(kombu_redis.Transport):  # type: ignore[misc]
    Channel = _Channel
