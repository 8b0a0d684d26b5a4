"""The overview, a procedure's grid and its backfills, and the map."""

from aiohttp import web

from agentsrv import api
from agentsrv.server.web.visit import Visit, form_of, see_other

_MOST_DUE, _DAY_RUNS = 10, 20
_HOLIDAY_SECONDS = 60
"""Reading holidays takes a worker, and perhaps a database: too much for each refresh."""
_RUN_FILTERS = {"status", "procedure", "agent", "all", "before"}


async def overview(visit: Visit) -> web.Response:
    if not _RUN_FILTERS.isdisjoint(visit.query):  # the list of runs had this address in version 0.1
        return see_other(f"/runs{visit.link()[1:]}")
    request = visit.request(api.GetOverview, "days")
    schedules = await visit.ask(api.ListSchedules, next=1, history=0, max_age=_HOLIDAY_SECONDS)
    due = sorted((each for each in schedules if each.next and not each.paused), key=lambda each: each.next[0])
    return await visit.show(
        "overview",
        overview=await visit.service.ask(request),
        days=request.days,
        broken=[each for each in schedules if each.error and not each.paused],
        due=due[:_MOST_DUE],
    )


async def grid(visit: Visit) -> web.Response:
    found, day_runs = await visit.ask(api.GetGrid, "days", "until"), None
    if "day" in visit.query:
        day_runs = await visit.ask(api.ListRuns, "day", procedure=found.procedure, limit=_DAY_RUNS, output=False)
    return await visit.show("grid", grid=found, day_runs=day_runs)


async def start_backfill(visit: Visit) -> web.Response:
    """Show what a backfill would run, or start it."""
    form = await form_of(visit.http)
    fields = {name: form[name] for name in ("parallel", "again", "profile", "dry_run") if name in form}
    days = {name: form.get(name, "") for name in ("first", "last")}
    found = await visit.ask(api.StartBackfill, strict=True, **days, **fields)
    return see_other(f"/backfills/{found.id}") if found.id else await visit.show("backfill", backfill=found, form=form)


async def backfill(visit: Visit) -> web.Response:
    return await visit.show("backfill", backfill=await visit.ask(api.GetBackfill), form={})


async def cancel_backfill(visit: Visit) -> web.Response:
    return see_other(f"/backfills/{(await visit.ask(api.CancelBackfill)).id}")


async def flow_map(visit: Visit) -> web.Response:
    return await visit.show("map", map=await visit.ask(api.GetMap), name="")


async def procedure_map(visit: Visit) -> web.Response:
    return await visit.show("map", map=await visit.ask(api.GetMap), name=visit.http.match_info["procedure"])
