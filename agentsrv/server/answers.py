"""The HTTP status and body of an answer, or of a refusal."""

import asyncio
import logging
from collections.abc import AsyncIterator
from typing import IO

import msgspec
from aiohttp import web

from agentsrv import api
from agentsrv.protocol import Failure, Status
from agentsrv.routes import Refusal
from agentsrv.store.result_files import ResultFile, size_of
from fexlang.errors import Code, FexError

SAFE_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    # Whatever a browser is given here, it runs nothing, and not with this server's origin.
    "Content-Security-Policy": "default-src 'none'; sandbox",
    "Cache-Control": "no-store",
}

_ENDING_STATUSES = {Status.SUCCEEDED: 200, Status.REFUSED: 409}
_ERROR_STATUSES: dict[int, int] = {
    Code.TOKEN_REFUSED: 401,
    Code.NOT_ALLOWED: 403,
    Code.NOT_FOUND: 404,
    Code.PROCEDURE_NOT_FOUND: 404,
    Code.WRONG_STATE: 409,
    Code.KEY_NEEDED: 409,
    Code.QUEUE_FULL: 429,
    Code.FILE_ERROR: 500,
    Code.INTERNAL_ERROR: 500,
    Code.SERVER_UNAVAILABLE: 503,
    Code.STORE_ERROR: 503,
}
"""Any other error is a fault in the request."""

_CHUNK_BYTES = 1 << 18

_encode = msgspec.json.Encoder().encode
_log = logging.getLogger(__name__)


def as_json(value: object, status: int = 200) -> web.Response:
    return web.Response(body=_encode(value), status=status, content_type="application/json", headers=SAFE_HEADERS)


def answer(request: object, value: object) -> web.Response:
    if value is None:
        return web.Response(status=204)
    if not isinstance(value, api.Run):
        return as_json(value)
    if getattr(request, "wait", False):
        return as_json(value, _ENDING_STATUSES.get(value.status, 422))
    if not isinstance(request, api.StartRun):
        return as_json(value)
    accepted = as_json(value, 202)
    accepted.headers["Location"] = f"/api/runs/{value.id}"
    return accepted


async def result_response(result: ResultFile, headers: dict[str, str]) -> web.StreamResponse:
    headers = SAFE_HEADERS | headers
    if not result.is_guarded:
        return web.FileResponse(result.path, headers=headers)
    # With a length, a client notices a file that turns out to be damaged midway.
    headers["Content-Length"] = str(size_of(result.path))
    return web.Response(body=_chunks(await asyncio.to_thread(result.open)), headers=headers)


async def _chunks(file: IO[bytes]) -> AsyncIterator[bytes]:
    with file:
        while chunk := await asyncio.to_thread(file.read, _CHUNK_BYTES):
            yield chunk


def refusal(error: BaseException) -> web.Response:
    failure, status = failure_of(error)
    response = as_json(Refusal(failure), status)
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    if isinstance(error, web.HTTPException) and "Allow" in error.headers:
        response.headers["Allow"] = error.headers["Allow"]
    return response


def failure_of(error: BaseException) -> tuple[Failure, int]:
    """What to tell a client, and with which status."""
    if isinstance(error, web.HTTPException):
        return _failure_by_aiohttp(error), error.status
    if not isinstance(error, FexError):
        _log.error("a request failed", exc_info=error)
        error = FexError(Code.INTERNAL_ERROR, "a fault in agentsrv itself, please report it; see the server's log")
    if error.code == Code.FILE_ERROR and error.places:  # a file's text is at fault, not the server
        return Failure.of(error), 409
    return Failure.of(error), _ERROR_STATUSES.get(error.code, 400)


def _failure_by_aiohttp(error: web.HTTPException) -> Failure:
    code, message = Code.BAD_PARAMETER, error.text or error.reason
    if isinstance(error, web.HTTPNotFound):
        code, message = Code.NOT_FOUND, "there is nothing at this path; /openapi.json lists them all"
    elif isinstance(error, web.HTTPMethodNotAllowed):
        message = f"this path takes {', '.join(sorted(error.allowed_methods))}, not {error.method}"
    return Failure(code, message)
