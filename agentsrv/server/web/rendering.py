"""Templates into pages, and the files that pages load."""

import asyncio
import zlib
from functools import cache
from pathlib import Path

from aiohttp import web
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from agentsrv.server.answers import SAFE_HEADERS
from agentsrv.server.web import charts, template_filters

_HERE = Path(__file__).parent
_ASSET_TYPES = {"console.css": "text/css", "console.js": "text/javascript", "icon.svg": "image/svg+xml"}
_PAGE_HEADERS = SAFE_HEADERS | {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    # With no-referrer, a form's Origin would be null.
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
}


async def page(template: str, status: int, **values: object) -> web.Response:
    # On a thread, since the event loop is the supervisor's too.
    text = await asyncio.to_thread(lambda: _templates().get_template(f"{template}.html").render(values, status=status))
    body = text.encode(errors="replace")
    return web.Response(body=body, status=status, content_type="text/html", charset="utf-8", headers=_PAGE_HEADERS)


async def asset(http: web.Request) -> web.Response:
    name = http.match_info["name"]
    if name not in _ASSET_TYPES:
        raise web.HTTPNotFound
    headers = SAFE_HEADERS | {"Cache-Control": "max-age=31536000, immutable"}
    return web.Response(body=_content(name), content_type=_ASSET_TYPES[name], charset="utf-8", headers=headers)


@cache
def _content(name: str) -> bytes:
    return (_HERE / "static" / name).read_bytes()


def _address(name: str) -> str:
    """Give an asset's address. It changes with the content, so that a browser may keep the file for ever."""
    return f"/static/{name}?{zlib.crc32(_content(name)):08x}"


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.globals.update(asset=_address, charts=charts)
    templates.filters.update(template_filters.FILTERS)
    templates.tests.update(stored_name=template_filters.is_stored_name, delimited=template_filters.is_delimited)
    return templates
