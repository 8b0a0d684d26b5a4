"""Where each request of `agentsrv.api` is in HTTP, and who may make it.

The server's routes, its OpenAPI description and the client's transport are all made from this table. A field of a
request travels in the path if the path names it, in a header if HEADERS does, and otherwise in the body of a POST or
PUT and in the query of the rest.
"""

import re
from typing import Literal, get_args

from msgspec import Struct

from agentsrv import api
from agentsrv.protocol import Failure

Role = Literal["viewer", "operator", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)
"""Each may do all that those before it may."""

PATH_FIELD = re.compile(r"\{(\w+)(:\.\+)?\}")
"""`{name:.+}` may hold slashes."""

HEADERS = {"idempotency_key": "Idempotency-Key"}


class Route(Struct, frozen=True):
    method: Literal["GET", "POST", "PUT", "DELETE"]
    path: str
    role: Role

    @property
    def has_body(self) -> bool:
        return self.method in ("POST", "PUT")


class Refusal(Struct, forbid_unknown_fields=True):
    """The answer to a request that cannot be met."""

    error: Failure


ROUTES: dict[type[Struct], Route] = {
    api.SubmitRun: Route("POST", "/api/runs", "operator"),
    api.ListRuns: Route("GET", "/api/runs", "viewer"),
    api.GetRun: Route("GET", "/api/runs/{run}", "viewer"),
    api.ReadLog: Route("GET", "/api/runs/{run}/log", "viewer"),
    api.SearchLog: Route("GET", "/api/runs/{run}/log/search", "viewer"),
    api.ReadLogText: Route("GET", "/api/runs/{run}/log/text", "viewer"),
    api.ListChildren: Route("GET", "/api/runs/{run}/children", "viewer"),
    api.GetLineage: Route("GET", "/api/runs/{run}/lineage", "viewer"),
    api.GetRunFlow: Route("GET", "/api/runs/{run}/flow", "viewer"),
    api.ListExcerpts: Route("GET", "/api/runs/{run}/excerpts", "viewer"),
    api.PreviewResult: Route("GET", "/api/runs/{run}/previews/{name:.+}", "viewer"),
    api.ListResults: Route("GET", "/api/runs/{run}/results", "viewer"),
    api.ReadResult: Route("GET", "/api/runs/{run}/results/{name:.+}", "viewer"),
    api.ReadWorkbook: Route("GET", "/api/runs/{run}/workbooks/{name:.+}", "viewer"),
    api.CancelRun: Route("POST", "/api/runs/{run}/cancel", "operator"),
    api.ResumeRun: Route("POST", "/api/runs/{run}/resume", "operator"),
    api.StartBackfill: Route("POST", "/api/backfills", "operator"),
    api.GetBackfill: Route("GET", "/api/backfills/{backfill}", "viewer"),
    api.CancelBackfill: Route("POST", "/api/backfills/{backfill}/cancel", "operator"),
    api.GetOverview: Route("GET", "/api/overview", "viewer"),
    api.GetGrid: Route("GET", "/api/grids/{procedure:.+}", "viewer"),
    api.GetMap: Route("GET", "/api/map", "viewer"),
    api.ListAgents: Route("GET", "/api/agents", "viewer"),
    api.GetAgent: Route("GET", "/api/agents/{name}", "viewer"),
    api.DropAgent: Route("DELETE", "/api/agents/{name}", "admin"),
    api.ListTerms: Route("GET", "/api/agents/{agent}/terms", "admin"),
    api.PreviewHold: Route("GET", "/api/agents/{agent}/holds/{name:.+}", "admin"),
    api.GetOutline: Route("GET", "/api/outlines/{name:.+}", "viewer"),
    api.ListProcedures: Route("GET", "/api/procedures", "viewer"),
    api.GetProcedure: Route("GET", "/api/procedures/{name:.+}", "viewer"),
    api.PutProcedure: Route("PUT", "/api/procedures/{name:.+}", "admin"),
    api.DeleteProcedure: Route("DELETE", "/api/procedures/{name:.+}", "admin"),
    api.ListWaitingFiles: Route("GET", "/api/waiting-files", "viewer"),
    api.ReleaseFiles: Route("POST", "/api/runs/{run}/release", "operator"),
    api.ListAlerts: Route("GET", "/api/alerts", "viewer"),
    api.SendTrialAlert: Route("POST", "/api/alerts/test", "operator"),
    api.ListWorkers: Route("GET", "/api/workers", "viewer"),
    api.ListSchedules: Route("GET", "/api/schedules", "viewer"),
    api.PauseSchedule: Route("POST", "/api/schedules/{name:.+}/pause", "operator"),
    api.UnpauseSchedule: Route("POST", "/api/schedules/{name:.+}/unpause", "operator"),
    api.RaiseEvent: Route("POST", "/api/events/{name:.+}", "operator"),
}
