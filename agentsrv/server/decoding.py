"""Makes a request of `agentsrv.api` from the path, query, headers and body of an HTTP request."""

import asyncio
import re
from collections.abc import Iterable
from typing import Any, Generic, TypeVar

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError
from msgspec import Struct

from agentsrv.routes import HEADERS, ROUTES
from fexlang.errors import Code, FexError, suggestion
from fexlang.secrets import shortened

R = TypeVar("R", bound=Struct)

_STALL_SECONDS = 20.0
_ITEM = re.compile(r"(\w+)\[(.+)\]")
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode


class Decoder(Generic[R]):
    def __init__(self, kind: type[R]) -> None:
        self._kind = kind
        self._route = ROUTES[kind]
        self._types = {field.name: field.type for field in msgspec.structs.fields(kind)}
        self._headers = [(name, header) for name, header in HEADERS.items() if name in self._types]

    async def decode(self, http: web.Request, query: Iterable[tuple[str, str]] | None = None) -> R:
        """Make the API request from an HTTP one. `query` stands in for the request's own."""
        values = await self._body(http) if self._route.has_body and http.body_exists else {}
        in_headers = [(name, http.headers[header]) for name, header in self._headers if header in http.headers]
        for name, text in [*http.match_info.items(), *in_headers, *(http.query.items() if query is None else query)]:
            self._add(values, name, text)
        for name in values:
            if name not in self._types:
                raise _bad(f"there is no field {shortened(name)}{suggestion(name, self._types)}")
        try:
            return msgspec.convert(values, self._kind)
        except msgspec.ValidationError as error:
            raise _bad(f"the request is not valid: {error}") from None

    async def _body(self, http: web.Request) -> dict[str, Any]:
        body = await read_body(http)
        if not body:
            return {}
        try:
            if http.content_type == "application/json":
                return _decode_object(body)
            # A PUT of a file need not say what it is.
            is_text = http.content_type == "text/plain" or self._route.method == "PUT"
            if is_text and "text" in self._types and (http.charset or "utf-8").lower() in ("utf-8", "utf8", "us-ascii"):
                return {"text": body.decode("utf-8-sig")}
        except UnicodeError:
            raise _bad("the body is not UTF-8 text") from None
        except (msgspec.DecodeError, RecursionError) as error:
            raise _bad(f"the body is not a JSON object: {error}") from None
        text = ", or text/plain in UTF-8" if "text" in self._types else ""
        raise web.HTTPUnsupportedMediaType(text=f"the body's Content-Type must be application/json{text}")

    def _add(self, values: dict[str, Any], name: str, text: str) -> None:
        try:
            (name + text).encode()
        except UnicodeError:
            raise _bad("the request holds text that is not UTF-8") from None
        if item := _ITEM.fullmatch(name):
            place, key, value = values.setdefault(item[1], {}), item[2], text
        else:
            place, key, value = values, name, self._typed(name, text)
        if not isinstance(place, dict) or key in place:
            raise _bad(f"{shortened(name)} is given twice")
        place[key] = value

    def _typed(self, name: str, text: str) -> Any:
        kind = self._types.get(name, str)
        try:
            # A number that may also be a word, as a run's id may, is not converted from text.
            if text.isascii() and text.isdigit() and name == "run":
                return msgspec.json.decode(text, type=kind)
            return msgspec.convert(text, kind, strict=False)
        except msgspec.DecodeError as error:
            raise _bad(f"{name} cannot be {shortened(text)!r}: {error}") from None


async def read_body(http: web.Request) -> bytearray:
    if http.headers.get("Content-Encoding", "identity").lower() != "identity":
        raise web.HTTPUnsupportedMediaType(text="a compressed body is not supported")
    most, body = http.client_max_size, bytearray()
    try:
        while max(http.content_length or 0, len(body)) <= most:
            if http.content.at_eof():
                return body
            # aiohttp does not tell a reader of a malformed chunk that arrives late, so that ends here too.
            async with asyncio.timeout(None if http.content.is_eof() else _STALL_SECONDS):
                body += await http.content.readany()
    except TimeoutError:
        raise web.HTTPRequestTimeout(text=f"no valid part of the body came for {_STALL_SECONDS:g} s") from None
    except (web.RequestPayloadError, HttpProcessingError):
        raise _bad("the body is not encoded as its headers say") from None
    raise web.HTTPRequestEntityTooLarge(most, text=f"the body is larger than the limit of {most:,} bytes")


def _bad(message: str) -> FexError:
    return FexError(Code.BAD_PARAMETER, message)
