"""The aiohttp application: the API's routes, the web console's, and those that tell about the server itself."""

from functools import cache

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_LATEST

from agentsrv.routes import ROUTES
from agentsrv.server import openapi
from agentsrv.server.access import Access
from agentsrv.server.answers import as_json, refusal
from agentsrv.server.handlers import Handlers
from agentsrv.server.metrics import Metrics
from agentsrv.server.web.console import Console
from agentsrv.service.service import Service
from fexlang.errors import Code, FexError


def make_application(service: Service) -> web.Application:
    supervisor, access = service.supervisor, Access(service.project)
    handlers, metrics = Handlers(service, access), Metrics(supervisor)
    console = Console(service, access)
    description = cache(openapi.describe)

    @web.middleware
    async def settle(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            response = await handler(request)
        except Exception as error:
            response = await console.refusal(request, error) if console.answers(request) else refusal(error)
        metrics.requests[request.match_info.route.name or "other", response.status] += 1
        return response

    async def health(_: web.Request) -> web.Response:
        if supervisor.stopping:
            raise FexError(Code.SERVER_UNAVAILABLE, "the server is stopping")
        if supervisor.unrecorded or supervisor.writer.is_failing or supervisor.lease.lost:
            raise FexError(Code.STORE_ERROR, "the store cannot be written")
        return as_json({"status": "ok"})

    async def figures(http: web.Request) -> web.Response:
        access.require(http, "viewer")
        return web.Response(body=await metrics.text(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def describe(http: web.Request) -> web.Response:
        access.require(http, "viewer")
        return as_json(description())

    application = web.Application(middlewares=[settle], client_max_size=service.project.config.server.request_mb << 20)
    for kind, route in ROUTES.items():
        application.router.add_route(route.method, route.path, handlers.of(kind), name=kind.__name__)
    application.router.add_get("/healthz", health, name="Health")
    application.router.add_get("/metrics", figures, name="Metrics")
    application.router.add_get("/openapi.json", describe, name="Describe")
    console.add_routes(application.router)
    return application
