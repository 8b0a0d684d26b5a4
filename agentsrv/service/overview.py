"""The overview, a procedure's grid, and the statuses on the map. All of it blocks, and so runs on a thread."""

import time
from datetime import timedelta
from itertools import islice

from sqlalchemy import Connection

from agentsrv import api
from agentsrv.project.finder import Finder
from agentsrv.project.folder import Project
from agentsrv.project.run_files import RunFiles
from agentsrv.protocol import Call, Status
from agentsrv.service import procedures
from agentsrv.service.history import History
from agentsrv.service.run_days import time_and_day
from agentsrv.store import attention
from fexlang.errors import Code, FexError

_MOST_LISTED, _MOST_COUNTED = 50, 100
_DAY_SECONDS = 86_400


def overview(history: History, request: api.GetOverview, connection: Connection) -> api.Overview:
    now = time.time()
    since = now - request.days * _DAY_SECONDS
    # In this order, a run that fails meanwhile is listed twice rather than not at all.
    at_work = attention.at_work(connection, _MOST_LISTED + 1)
    failures = attention.failures(connection, since, _MOST_LISTED + 1)
    ended = attention.endings(connection, now - _DAY_SECONDS)
    return api.Overview(
        history.described(connection, failures[:_MOST_LISTED]),
        len(failures) > _MOST_LISTED,
        _lapses(connection, since),
        history.described(connection, at_work[:_MOST_LISTED]),
        len(at_work) > _MOST_LISTED,
        {status: ended[status] for status in Status if status in ended},
        history.described(connection, attention.with_failed_steps(connection, now - _DAY_SECONDS, _MOST_LISTED)),
    )


def _lapses(connection: Connection, since: float) -> list[api.Lapse]:
    return [
        api.Lapse(
            row.procedure,
            row.schedule,
            "missed" if row.outcome == "missed" else "refused" if row.status == Status.REFUSED else "late",
            timetable.moment(row.due),
            row.times,
            row.run,
        )
        for row, timetable in islice(attention.lapses(connection, since), api.MOST_PER_PAGE)
    ]


def grid(history: History, project: Project, request: api.GetGrid, connection: Connection) -> api.Grid:
    finder = Finder(project)
    path = procedures.existing(request.procedure, finder)
    name, last = finder.name_of(path), request.until or time_and_day(RunFiles(project), Call(path), None)[1]
    if last.toordinal() < request.days:
        raise FexError(Code.BAD_PARAMETER, f"there are no {request.days} days up to {last}")
    days = [last - timedelta(days=back) for back in reversed(range(request.days))]
    found = attention.by_day(connection, name, days[0], last, _MOST_COUNTED)
    runs = history.described(connection, [row for row, _ in found])
    filled = {run.day: (count, run) for run, (_, count) in zip(runs, found, strict=True)}
    return api.Grid(name, [api.GridDay(day, *filled.get(day, (0, None))) for day in days])


def with_statuses(found: api.FlowMap, connection: Connection) -> api.FlowMap:
    for each in found.procedures:
        each.latest = attention.latest_status(connection, each.name)
    return found
