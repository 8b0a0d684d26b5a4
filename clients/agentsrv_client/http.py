"""The transport to a server. It keeps its connections open, and picks up again after one is dropped."""

import http.client
import os
import select
import socket
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple, TypeVar, cast
from urllib.parse import quote, urlencode, urlsplit

import msgspec
from msgspec import Struct

from agentsrv import api
from agentsrv.routes import HEADERS, PATH_FIELD, ROUTES, Refusal
from agentsrv.tls.client import BadTlsSetting, Tls, file_in, handshake_failure
from fexlang.errors import Code, FexError

T = TypeVar("T")

_CONNECT_SECONDS = 10.0
_ANSWER_SECONDS = 90.0
_LONGEST_PAUSE_SECONDS = 1.0
_CHUNK_BYTES = 1 << 18
_AWAY_STATUSES = (502, 503, 504)
_CA_SETTING = "--ca-file (ca_file in Python)"
_DROPPED = (OSError, http.client.HTTPException)


class _Message(NamedTuple):
    method: str
    target: str
    body: bytes | None
    headers: dict[str, str]
    repeatable: bool
    timeout: float | None


class _Patience:
    """Decides whether to try one request again, and pauses first."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self.in_doubt = False
        """The server may have acted on the request."""
        self.renew()

    def renew(self) -> None:
        self._deadline: float | None = None
        self._pause = 0.0

    def pause(self) -> bool:
        self._deadline = self._deadline or time.monotonic() + self._seconds
        if time.monotonic() + self._pause >= self._deadline:
            return False
        time.sleep(self._pause)
        self._pause = min(self._pause * 2 + 0.02, _LONGEST_PAUSE_SECONDS)
        return True


class HttpTransport:
    """Sends requests over HTTP. A server never reached fails at once; one that goes away gets `reconnect` seconds."""

    def __init__(self, url: str, token: str, *, reconnect: float, ca_file: str | None, verify: bool) -> None:
        try:
            parts = urlsplit(url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.username or parts.query:
                raise ValueError
            self._address = parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
        except ValueError:
            raise FexError(Code.BAD_PARAMETER, "a server's URL must look like http://127.0.0.1:8121") from None
        if not (token.isascii() and token.isprintable()):
            raise FexError(Code.TOKEN_REFUSED, "the token holds characters that no token has")
        self._url = url
        self._prefix = quote(parts.path.rstrip("/"), safe="/%")
        self._tls = _tls_context(ca_file, verify) if parts.scheme == "https" else None
        self._headers = {"Authorization": f"Bearer {token}", "Accept": "application/json"}
        self._reconnect = reconnect
        self._reached = False
        self._idle: list[http.client.HTTPConnection] = []

    def ask(self, request: api.Request[T]) -> T:
        sent: Struct = request
        if isinstance(sent, api.StartRun) and sent.idempotency_key is None:
            # So that it can be sent again when nobody knows whether it arrived.
            sent = msgspec.structs.replace(sent, idempotency_key=os.urandom(16).hex())
        message, patience = self._message(sent), _Patience(self._reconnect)
        while True:
            with self._attempt(message, patience) as exchange:
                response = exchange.response()
                return cast(T, self._answer(response.status, response.read(), _answer_type(type(request))))

    def stream(self, request: api.Stream) -> Iterator[bytes]:
        message, patience, received = self._message(request), _Patience(self._reconnect), 0
        while True:
            with self._attempt(message, patience) as exchange:
                response = exchange.response()
                if response.status != (206 if received else 200):
                    raise self._refusal(response.status, response.read())
                while chunk := response.read(_CHUNK_BYTES):
                    received += len(chunk)
                    message.headers["Range"] = f"bytes={received}-"
                    patience.renew()
                    yield chunk
                if response.length:
                    raise ConnectionError("the result was cut short")
                return

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _message(self, request: Struct) -> _Message:
        route = ROUTES[type(request)]
        fields: dict[str, Any] = msgspec.to_builtins(api.checked(request))
        path = PATH_FIELD.sub(lambda found: quote(str(fields.pop(found[1])), safe="/" if found[2] else ""), route.path)
        keys = {header: fields.pop(name) for name, header in HEADERS.items() if name in fields}
        headers, body = self._headers | keys, None
        if route.has_body:
            headers["Content-Type"], body = "application/json", msgspec.json.encode(fields)
        elif fields:
            path += f"?{urlencode(fields)}"
        cancels = isinstance(request, api.CancelRun) and request.run != "last"
        repeatable = route.method in ("GET", "PUT") or bool(keys) or cancels
        timeout = None if fields.get("wait") is True else _ANSWER_SECONDS
        return _Message(route.method, self._prefix + path, body, headers, repeatable, timeout)

    @contextmanager
    def _attempt(self, message: _Message, patience: _Patience) -> Iterator["_Exchange"]:
        """Make one try at an exchange, and swallow a failure after which the message should be sent again."""
        exchange, began = _Exchange(self._connection(), message), time.monotonic()
        try:
            yield exchange
        except FexError as refusal:
            self._keep(exchange)
            # Another server may take the place of one that is stopping.
            is_stopping = exchange.status == 503 and refusal.code == Code.SERVER_UNAVAILABLE
            if not (is_stopping or (message.method, exchange.status) == ("GET", 429)):
                raise
            failure, again = refusal, True
        except _DROPPED as error:
            exchange.connection.close()
            self._reached |= exchange.status is not None
            patience.in_doubt |= exchange.sent and message.method != "GET"
            failure = self._unreachable(error, in_doubt=patience.in_doubt)
            again = (message.repeatable or not exchange.sent) and (self._reached or patience.in_doubt)
            again &= not isinstance(error, ssl.SSLCertVerificationError)
        except BaseException:
            exchange.connection.close()
            raise
        else:
            self._keep(exchange)
            return
        if exchange.sent and message.timeout is None and time.monotonic() - began > _LONGEST_PAUSE_SECONDS:
            patience.renew()  # a long wait may outlast any number of connections
        if not (again and patience.pause()):
            raise failure

    def _keep(self, exchange: "_Exchange") -> None:
        self._reached = True
        self._idle.append(exchange.connection)

    def _connection(self) -> http.client.HTTPConnection:
        try:
            return self._idle.pop()
        except IndexError:
            if self._tls:
                return http.client.HTTPSConnection(*self._address, timeout=_CONNECT_SECONDS, context=self._tls)
            return http.client.HTTPConnection(*self._address, timeout=_CONNECT_SECONDS)

    def _answer(self, status: int, body: bytes, answer_type: Any) -> object:
        if status == 204:
            return None
        try:
            if status in (200, 202, 409, 422) and (status < 400 or answer_type is api.Run):
                return msgspec.json.decode(body, type=answer_type)
        except msgspec.DecodeError:
            pass
        raise self._refusal(status, body)

    def _refusal(self, status: int, body: bytes) -> FexError:
        try:
            return msgspec.json.decode(body, type=Refusal).error.as_error()
        except msgspec.DecodeError:
            if status in _AWAY_STATUSES:
                raise ConnectionError(f"a gateway answered HTTP {status}") from None
            message = f"{self._url} gave an answer (HTTP {status}) that is not agentsrv's"
            hint = "give the URL that `agentsrv serve` prints" if self._prefix else "is the port right?"
            return FexError(Code.SERVER_UNAVAILABLE, f"{message}; {hint}")

    def _unreachable(self, error: Exception, *, in_doubt: bool) -> FexError:
        cause = handshake_failure(error, _CA_SETTING) or getattr(error, "strerror", None) or str(error)
        verb = "lost the connection to" if in_doubt or self._reached else "cannot reach"
        doubt = "; it may have acted on the request" if in_doubt else ""
        if isinstance(error, ConnectionRefusedError) and not (in_doubt or self._reached):
            doubt = "; is `agentsrv serve` running there?"
        return FexError(Code.SERVER_UNAVAILABLE, f"{verb} the server at {self._url} ({cause.rstrip('.')}){doubt}")


class _Exchange:
    def __init__(self, connection: http.client.HTTPConnection, message: _Message) -> None:
        self.connection = connection
        self._message = message
        self.sent = False
        """Whether the server may have had the message."""
        self.status: int | None = None

    def response(self) -> http.client.HTTPResponse:
        connection, message = self.connection, self._message
        if connection.sock and _has_news(connection.sock):
            connection.close()  # the server closed it while it was idle
        if connection.sock is None:
            connection.connect()
            assert connection.sock
            _notice_silent_loss(connection.sock)
        connection.sock.settimeout(message.timeout)
        self.sent = True
        connection.request(message.method, message.target, message.body, message.headers)
        response = connection.getresponse()
        self.status = response.status
        if response.length is None and not response.chunked:
            response.close()
            raise ConnectionError("the answer was cut short")  # http.client takes half of the headers for all
        return response


@cache
def _answer_type(kind: type[api.Request[Any]]) -> Any:
    return kind.answer_type()


def _has_news(connection: socket.socket) -> bool:
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    return bool(poll.poll(0))


def _notice_silent_loss(connection: socket.socket) -> None:
    """Turn on keep-alives: a wait for a run has no time limit, and firewalls forget a connection that is quiet."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in (("TCP_KEEPIDLE", 30), ("TCP_KEEPALIVE", 30), ("TCP_KEEPINTVL", 10)):
        if option := getattr(socket, name, None):
            connection.setsockopt(socket.IPPROTO_TCP, option, value)


def _tls_context(ca_file: str | None, verify: bool) -> ssl.SSLContext:
    try:
        return Tls(ca_file=file_in("", _CA_SETTING, ca_file), verify=verify).context()
    except BadTlsSetting as error:
        raise FexError(Code.BAD_PARAMETER, str(error)) from None
