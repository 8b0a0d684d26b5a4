"""Where each page is, signing in and out, and the page for a refusal."""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from agentsrv.project import tokens
from agentsrv.server import sessions
from agentsrv.server.access import Access, require_own_origin
from agentsrv.server.answers import failure_of
from agentsrv.server.web import overview_pages, project_pages, rendering, run_pages
from agentsrv.server.web.visit import Visit, form_of, see_other
from agentsrv.service.service import Service
from fexlang.errors import Code, FexError

Page = Callable[[Visit], Awaitable[web.StreamResponse]]

PAGES: list[tuple[str, str, Page]] = [
    ("GET", "/", overview_pages.overview),
    ("GET", "/map", overview_pages.flow_map),
    ("GET", "/map/{procedure:.+}", overview_pages.procedure_map),
    ("GET", "/grids/{procedure:.+}", overview_pages.grid),
    ("POST", "/grids/{procedure:.+}", overview_pages.start_backfill),
    ("GET", "/backfills/{backfill}", overview_pages.backfill),
    ("POST", "/backfills/{backfill}/cancel", overview_pages.cancel_backfill),
    ("GET", "/runs", run_pages.runs),
    ("GET", "/runs/{run}", run_pages.run),
    ("POST", "/runs/{run}/cancel", run_pages.cancel),
    ("POST", "/runs/{run}/resume", run_pages.resume),
    ("GET", "/runs/{run}/results/{name:.+}", run_pages.result),
    ("GET", "/runs/{run}/frames/{name:.+}", run_pages.framed_result),
    ("GET", "/agents", project_pages.agents),
    ("GET", "/agents/{name}", project_pages.agent),
    ("GET", "/agents/{agent}/holds/{name:.+}", project_pages.hold),
    ("GET", "/procedures", project_pages.procedures),
    ("GET", "/procedures/{name:.+}", project_pages.procedure),
    ("POST", "/procedures/{name:.+}", project_pages.start),
    ("GET", "/schedules", project_pages.schedules),
    ("POST", "/schedules/{name:.+}/{deed:pause|unpause}", project_pages.pause),
    ("GET", "/alerts", project_pages.alerts),
    ("POST", "/alerts/test", project_pages.trial_alert),
    ("GET", "/workers", project_pages.workers),
]

_ROUTE_PREFIX = "web."
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


class Console:
    def __init__(self, service: Service, access: Access) -> None:
        self._service = service
        self._access = access
        self._sessions = access.sessions

    def add_routes(self, router: web.UrlDispatcher) -> None:
        for method, path, page in PAGES:
            router.add_route(method, path, self._handler(page), name=_ROUTE_PREFIX + page.__name__)
        router.add_get("/sign-in", self._sign_in_page, name=_ROUTE_PREFIX + "sign_in_page")
        router.add_post("/sign-in", self._sign_in, name=_ROUTE_PREFIX + "sign_in")
        router.add_post("/sign-out", self._sign_out, name=_ROUTE_PREFIX + "sign_out")
        router.add_get("/static/{name}", rendering.asset, name=_ROUTE_PREFIX + "asset")

    def answers(self, http: web.Request) -> bool:
        """Whether a refusal of this request is a page: it was for one, or a browser has lost its way."""
        if name := http.match_info.route.name:
            return name.startswith(_ROUTE_PREFIX)
        return "text/html" in http.headers.get("Accept", "") and not http.path.startswith("/api/")

    async def refusal(self, http: web.Request, error: Exception) -> web.Response:
        failure, status = failure_of(error)
        if status == 401:
            why = failure.message if self._sessions.cookie in http.cookies or "Authorization" in http.headers else ""
            return await self._form(_page_wanted(http), why, status)
        message = "there is no page at this address" if isinstance(error, web.HTTPNotFound) else failure.message
        visit = None
        with suppress(FexError):
            visit = Visit(http, self._access.caller(http), self._service)
        return await rendering.page("error", status, visit=visit, message=message)

    def _handler(self, page: Page) -> Handler:
        async def handle(http: web.Request) -> web.StreamResponse:
            return await page(Visit(http, self._access.caller(http), self._service))

        return handle

    async def _sign_in_page(self, _: web.Request) -> web.Response:
        return await self._form("/", "", 200)

    async def _form(self, destination: str, message: str, status: int) -> web.Response:
        response = await rendering.page("sign_in", status, visit=None, destination=destination, message=message)
        if status == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        return response

    async def _sign_in(self, http: web.Request) -> web.Response:
        require_own_origin(http)
        form = await form_of(http.clone(client_max_size=1 << 15))  # anyone may send it
        digest, destination = tokens.digest(form.get("token", "").strip()), form.get("destination", "/")
        try:
            self._access.holder_of(digest)
        except FexError as error:
            return await self._form(destination, error.message, 401)
        self._sessions.end(http.cookies.get(self._sessions.cookie, ""))
        try:
            session = self._sessions.begin(digest)
        except OSError as error:
            raise FexError(Code.FILE_ERROR, f"the session cannot be stored: {error.strerror}") from None
        response = see_other(destination if _OWN_PATH.fullmatch(destination) else "/")
        # Behind a proxy, only the browser knows that it speaks TLS.
        secure = http.secure or http.headers.get("Origin", "").startswith("https:")
        response.set_cookie(
            self._sessions.cookie, session, max_age=sessions.SECONDS, httponly=True, samesite="Lax", secure=secure
        )
        return response

    async def _sign_out(self, http: web.Request) -> web.Response:
        require_own_origin(http)
        self._sessions.end(http.cookies.get(self._sessions.cookie, ""))
        response = see_other("/sign-in")
        response.del_cookie(self._sessions.cookie)
        return response


def _page_wanted(http: web.Request) -> str:
    """Where to go after signing in. A form is not sent again, so for that it is the page which has the form."""
    if http.method == "GET":
        return http.raw_path
    try:
        return urlsplit(http.headers.get("Referer", "/")).path
    except ValueError:
        return "/"
