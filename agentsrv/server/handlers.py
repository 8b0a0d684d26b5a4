"""One handler for each route. They only authorise, decode and call the service."""

import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import quote

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec import Struct

from agentsrv import api
from agentsrv.routes import ROUTES, Role
from agentsrv.server.access import Access
from agentsrv.server.answers import SAFE_HEADERS, answer, result_response
from agentsrv.server.decoding import Decoder
from agentsrv.service.service import Service
from fexlang.errors import Code, FexError

_HEARTBEAT_SECONDS = 15.0
_FOLLOW = {"1": True, "true": True, "0": False, "false": False}

_Respond = Callable[[web.Request, Decoder[Any], Role], Awaitable[web.StreamResponse]]


class Handlers:
    def __init__(self, service: Service, access: Access) -> None:
        self._service = service
        self._access = access
        self._waiting = 0
        self._not_only_json: dict[type[Struct], _Respond] = {
            api.ReadLog: self._log,
            api.ReadResult: self._result,
            api.ReadWorkbook: self._download,
            api.ReadLogText: self._download,
            api.GetProcedure: self._procedure,
        }

    def of(self, kind: type[Struct]) -> Handler:
        needed, decoder, respond = ROUTES[kind].role, Decoder(kind), self._not_only_json.get(kind, self._json)

        async def handle(http: web.Request) -> web.StreamResponse:
            return await respond(http, decoder, self._access.require(http, needed))

        return handle

    async def _json(self, http: web.Request, decoder: Decoder[api.Request[object]], role: Role) -> web.Response:
        request = await decoder.decode(http)
        with self._place(waits=getattr(request, "wait", False)):
            return answer(request, await self._service.ask(request, as_admin=role == "admin"))

    async def _procedure(self, http: web.Request, decoder: Decoder[api.GetProcedure], role: Role) -> web.Response:
        request = await decoder.decode(http)
        procedure = await self._service.ask(request, as_admin=role == "admin")
        if "application/json" in http.headers.get("Accept", ""):
            return answer(request, procedure)
        return web.Response(text=procedure.text, headers=SAFE_HEADERS)

    async def _result(self, http: web.Request, decoder: Decoder[api.ReadResult], role: Role) -> web.StreamResponse:
        request = await decoder.decode(http)
        result = await self._service.result_file(request, as_admin=role == "admin")
        ending = os.path.splitext(result.path)[1]
        name = os.path.basename(request.name).removesuffix(ending) + ending
        return await result_response(result, _attachment(name, result.layout.media_type))

    async def _download(
        self, http: web.Request, decoder: Decoder[api.ReadWorkbook | api.ReadLogText], role: Role
    ) -> web.Response:
        found = await self._service.download(await decoder.decode(http), as_admin=role == "admin")
        return web.Response(body=found.chunks, headers=SAFE_HEADERS | _attachment(found.name, found.media_type))

    async def _log(self, http: web.Request, decoder: Decoder[api.ReadLog], _: Role) -> web.StreamResponse:
        query = [(name, text) for name, text in http.query.items() if name != "follow"]
        follow = _FOLLOW.get(http.query.get("follow", "0").lower())
        if follow is None:
            raise FexError(Code.BAD_PARAMETER, "follow must be 1 or 0")
        if follow and (seen := http.headers.get("Last-Event-ID")):
            query = [*(item for item in query if item[0] != "after"), ("after", seen)]
        request = await decoder.decode(http, query)
        if not follow:
            with self._place(waits=bool(request.wait)):
                return answer(request, await self._service.ask(request))
        run = (await self._service.ask(api.GetRun(request.run))).id
        stream = web.StreamResponse(headers=SAFE_HEADERS | {"Content-Type": "text/event-stream"})
        with self._place(waits=True):
            await stream.prepare(http)
            # A stream that stops without its `end` event is to be picked up again, which then meets the cause.
            with suppress(FexError, ConnectionError):
                await self._send_events(http, stream, api.ReadLog(run, request.after, _HEARTBEAT_SECONDS))
        return stream

    @contextmanager
    def _place(self, *, waits: bool) -> Iterator[None]:
        """Count a waiting client, refusing one too many. Others always pass, so what is awaited can still happen."""
        if waits and self._waiting >= self._service.project.config.limits.waiting_clients:
            cause = f"{self._waiting:,} clients are waiting already (the limit is waiting_clients under [limits])"
            raise FexError(Code.QUEUE_FULL, f"{cause}; try again later, or without waiting")
        self._waiting += waits
        try:
            yield
        finally:
            self._waiting -= waits

    async def _send_events(self, http: web.Request, stream: web.StreamResponse, request: api.ReadLog) -> None:
        encode = msgspec.json.encode
        while True:
            page = await self._service.ask(request)
            self._access.require(http, ROUTES[api.ReadLog].role)  # the token may have been revoked meanwhile
            await stream.write(b"".join(b"id: %d\ndata: %b\n\n" % (x.id, encode(x)) for x in page.lines) or b":\n\n")
            if page.ended:
                await stream.write(
                    b"event: end\ndata: %b\n\n" % encode(await self._service.ask(api.GetRun(request.run)))
                )
                return
            request.after = page.cursor


def _attachment(name: str, media_type: str) -> dict[str, str]:
    return {
        "Content-Type": f"{media_type}; charset=utf-8" if media_type.startswith("text/") else media_type,
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}",
    }
