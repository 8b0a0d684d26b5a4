"""A server's life: listen, serve until a signal comes, and stop gracefully."""

import asyncio
import gc
import ipaddress
import logging
import os
import ssl
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError

from agentsrv.project import tokens
from agentsrv.project.finder import Finder
from agentsrv.project.folder import Project
from agentsrv.server.answers import refusal
from agentsrv.server.application import make_application
from agentsrv.server.scheduler import Scheduler
from agentsrv.service.service import Service
from agentsrv.store.backup import restore_token
from agentsrv.supervisor.launcher import Launcher
from agentsrv.supervisor.signals import stop_signals
from fexlang.errors import Code, FexError

_BACKLOG = 1024
_IDLE_SECONDS = 75.0
"""For a connection to bring the headers of its next request. Anyone can open one, without a token."""
_LAST_ANSWERS_SECONDS = 5.0
_QUIET_SECONDS = 0.5
_SHORTEST_EXPOSED_TOKEN = 24

_log = logging.getLogger(__name__)


class _Connection(web.RequestHandler):
    def __init__(self, server: web.Server, places: set["_Connection"], most: int, **settings: Any) -> None:
        super().__init__(server, **settings)
        self._places, self._most = places, most

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        """Close one connection too many: without descriptors the server could not start a worker or read its store."""
        super().connection_made(transport)
        self._places.add(self)
        if len(self._places) > self._most:
            transport.close()

    def connection_lost(self, exc: BaseException | None) -> None:
        self._places.discard(self)
        super().connection_lost(exc)

    def handle_error(
        self, request: web.BaseRequest, status: int = 500, exc: BaseException | None = None, message: str | None = None
    ) -> web.StreamResponse:
        """Refuse in JSON what is not even HTTP. aiohttp would log its bytes, and a token among them."""
        if not isinstance(exc, HttpProcessingError):
            return super().handle_error(request, status, exc, message)
        cause = exc.message.partition("\n")[0].partition(": b")[0].rstrip(":")
        response = refusal(FexError(Code.BAD_PARAMETER, f"the request is not valid HTTP: {cause}"))
        response.force_close()
        return response

    def log_exception(self, *arguments: Any, **details: Any) -> None:
        if not isinstance(details.get("exc_info"), web.RequestPayloadError | HttpProcessingError):
            super().log_exception(*arguments, **details)


async def serve(launcher: Launcher, host: str, port: int, profile: str | None) -> None:
    project, loop = launcher.project, asyncio.get_running_loop()
    if profile:
        Finder(project).profile(profile)
    stop, hurry = stop_signals()

    places: set[_Connection] = set()

    def connection() -> _Connection:
        assert runner.server
        settings: dict[str, Any] = {"access_log": None, "auto_decompress": False, "keepalive_timeout": _IDLE_SECONDS}
        return _Connection(runner.server, places, service.supervisor.limits.most_connections, loop=loop, **settings)

    # The port comes first: a server that cannot have it must not take over the queued runs.
    tls = _tls_context(project)
    try:
        listener = await loop.create_server(connection, host, port, ssl=tls, backlog=_BACKLOG, start_serving=False)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror or str(error)
        raise FexError(Code.BAD_CONFIGURATION, f"cannot listen on {host} port {port}: {cause.lower()}") from None
    _check_exposure(listener, has_tls=tls is not None)
    try:
        restore_token(project)
    except FexError as error:
        _log.warning("%s; `agentsrv token create` makes another token", error.message)
    if (known := tokens.Tokens(project)).make_first():
        _log.info("an administrator's token is in %s", known.first_file)
    service = await Service.open(launcher, serving=True, profile=profile)
    service.supervisor.outbox.port = listener.sockets[0].getsockname()[1]
    # A client that has gone needs no answer. Its run goes on.
    runner = web.AppRunner(make_application(service), handler_cancellation=True, shutdown_timeout=_LAST_ANSWERS_SECONDS)
    grace = project.config.server.grace_seconds
    scheduling = asyncio.create_task(Scheduler(service.schedules).run())
    try:
        await service.supervisor.outbox.note_urls()
        await runner.setup()
        gc.freeze()  # what has been imported need not be looked through again in mid-request
        await listener.start_serving()
        _log.info("serving %s on %s", project.root, _url(listener, has_tls=tls is not None))
        await asyncio.to_thread(service.supervisor.outbox.warn_of_faults)
        await stop.wait()
        _log.info("stopping: runs at work have %g s to end; another signal interrupts them now", grace)
    finally:
        ended_before = service.supervisor.ended.total()
        scheduling.cancel()
        await service.close(grace, hurry)
        if service.supervisor.ended.total() > ended_before and runner.server:
            await _let_followers_finish(runner.server)
        listener.close()
        await runner.cleanup()
    _log.info("stopped")


async def _let_followers_finish(server: web.Server) -> None:
    """Wait for requests to die down: whoever follows a run that has just ended needs a few more to learn how."""
    for _ in range(round(_LAST_ANSWERS_SECONDS / _QUIET_SECONDS)):
        seen = server.requests_count
        await asyncio.sleep(_QUIET_SECONDS)
        if server.requests_count == seen:
            return


def _tls_context(project: Project) -> ssl.SSLContext | None:
    settings = project.config.server
    if not (settings.certificate or settings.key):
        return None
    if not settings.certificate:
        raise FexError(Code.BAD_CONFIGURATION, "server.key needs server.certificate")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    key = project.absolute(settings.key or settings.certificate)
    try:
        context.load_cert_chain(project.absolute(settings.certificate), key, password="")
    except OSError as error:
        files = " and ".join(filter(None, [settings.certificate, settings.key]))
        cause = "they must be a certificate and its unencrypted key, as PEM" if isinstance(error, ssl.SSLError) else ""
        raise FexError(Code.BAD_CONFIGURATION, f"cannot use {files} for TLS: {cause or error.strerror}") from None
    return context


def _check_exposure(listener: asyncio.Server, *, has_tls: bool) -> None:
    if all(ipaddress.ip_address(each.getsockname()[0]).is_loopback for each in listener.sockets):
        return
    if 0 < len(os.environ.get(tokens.VARIABLE, "").strip()) < _SHORTEST_EXPOSED_TOKEN:
        message = f"{tokens.VARIABLE} must have {_SHORTEST_EXPOSED_TOKEN} characters or more if other hosts can connect"
        raise FexError(Code.BAD_CONFIGURATION, message)
    if not has_tls:
        _log.warning("other hosts can connect, and without server.certificate their tokens travel unencrypted")


def _url(listener: asyncio.Server, *, has_tls: bool) -> str:
    host, port = listener.sockets[0].getsockname()[:2]
    return f"{'https' if has_tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
