"""One page request by a signed-in user: its role, the API requests that it makes, and its links."""

from typing import Any, TypeVar
from urllib.parse import parse_qsl, urlencode

import msgspec
from aiohttp import web
from msgspec import Struct

from agentsrv import api
from agentsrv.routes import ROUTES
from agentsrv.server.access import Caller
from agentsrv.server.decoding import read_body
from agentsrv.server.web import rendering
from agentsrv.service.service import Service
from fexlang.errors import Code, FexError
from fexlang.secrets import shortened

T = TypeVar("T")
R = TypeVar("R", bound=Struct)

POLLING = "seen"
"""The query's field in which a live page tells the last log line that it has."""
_NOT_PASSED_ON = (POLLING, "rows_after")


class Visit:
    def __init__(self, http: web.Request, caller: Caller, service: Service) -> None:
        self.http = http
        self.caller = caller
        self.service = service
        self.in_cluster = bool(service.project.config.cluster.broker)
        self.query = {name: text for name, text in http.query.items() if text}

    def may(self, request: str) -> bool:
        """Whether the caller may make a request, so that a template offers only what the role allows."""
        return self.caller.has(ROUTES[getattr(api, request)].role)

    def request(self, kind: type[R], *queried: str, **fields: Any) -> R:
        """Build a request that the caller may make, of these fields, the path's, and the query's that are named."""
        self.caller.require(ROUTES[kind].role)
        path = {name: text for name, text in self.http.match_info.items() if name in kind.__struct_fields__}
        if path.get("run", "").isdecimal():
            fields = {"run": int(path["run"][:30])} | fields
        given = path | {name: self.query[name] for name in queried if name in self.query} | fields
        for field in msgspec.structs.fields(kind):
            if field.name in given and not _fits(given[field.name], field.type):
                if field.name in path:
                    raise web.HTTPNotFound
                value = shortened(str(given[field.name]))
                raise FexError(Code.BAD_PARAMETER, f"the value {value!r} does not suit the field “{field.name}”")
        return api.checked(msgspec.convert(given, kind, strict=False))

    async def ask(self, kind: type[api.Request[T]], *queried: str, **fields: Any) -> T:
        return await self.service.ask(self.request(kind, *queried, **fields), as_admin=self.caller.has("admin"))

    def link(self, **changes: object) -> str:
        """This page's address with other fields in its query. None takes one away."""
        kept = {name: text for name, text in self.query.items() if name not in _NOT_PASSED_ON}
        query = {name: value for name, value in (kept | changes).items() if value}
        return self.http.rel_url.raw_path + (f"?{urlencode(query, errors='replace')}" if query else "")

    async def show(self, template: str, status: int = 200, /, **values: object) -> web.Response:
        return await rendering.page(template, status, visit=self, **values)


def _fits(value: object, kind: Any) -> bool:
    try:
        msgspec.json.encode(msgspec.convert(value, kind, strict=False))
    except (msgspec.ValidationError, UnicodeError):
        return False
    return True


async def form_of(http: web.Request) -> dict[str, str]:
    try:
        return dict(parse_qsl((await read_body(http)).decode(), errors="strict", max_num_fields=5000))
    except ValueError:
        raise FexError(Code.BAD_PARAMETER, "the form is not UTF-8 text, or has too many fields") from None


def see_other(path: str) -> web.Response:
    return web.Response(status=303, headers={"Location": path})
