"""Agents, procedures, schedules, alerts and workers."""

from contextlib import suppress
from urllib.parse import quote

from aiohttp import web

from agentsrv import api
from agentsrv.server.answers import failure_of
from agentsrv.server.web.visit import Visit, form_of, see_other
from fexlang.errors import Code, FexError
from fexlang.procedure import Procedure
from fexlang.secrets import shortened

_RECENT_RUNS = 30
_MOST_READ, _LARGEST_READ = 200, 50_000
"""Of the procedures in a list, to tell which are flows."""


async def agents(visit: Visit) -> web.Response:
    return await visit.show("agents", page=await visit.ask(api.ListAgents, "after"))


async def agent(visit: Visit) -> web.Response:
    return await visit.show("agent", agent=await visit.ask(api.GetAgent))


async def hold(visit: Visit) -> web.Response:
    return await visit.show("hold", preview=await visit.ask(api.PreviewHold), **visit.http.match_info)


async def procedures(visit: Visit) -> web.Response:
    words = visit.query.get("name", "").lower().split()
    found = [each for each in await visit.ask(api.ListProcedures) if all(word in each.name.lower() for word in words)]
    flows = set()
    for each in found[:_MOST_READ]:
        with suppress(FexError):  # its own page tells what is wrong
            # The text is not shown, so it need not be masked.
            request = visit.request(api.GetProcedure, name=each.name)
            if each.size < _LARGEST_READ and Procedure((await visit.service.ask(request)).text).flows:
                flows.add(each.name)
    return await visit.show("procedures", procedures=found, flows=flows)


async def procedure(visit: Visit) -> web.Response:
    return await _procedure(visit, {}, "", 200)


async def start(visit: Visit) -> web.Response:
    """Submit a run from the form. An empty field is not sent, so that the procedure's own default holds."""
    visit.request(api.SubmitRun)
    form, stored = await form_of(visit.http), await visit.ask(api.GetProcedure)
    try:
        options = {name: form.get(f".{name}", "").strip() or None for name in ("profile", "agent", "at")}
        run = await visit.ask(
            api.SubmitRun, procedure=stored.name, parameters=_parameters(form), strict=True, **options
        )
    except FexError as error:
        failure, status = failure_of(error)
        return await _procedure(visit, form, failure.message, status)
    return see_other(f"/runs/{run.id}")


def _parameters(form: dict[str, str]) -> dict[str, str]:
    parameters = {name: value for name, value in form.items() if not name.startswith(".")}
    for line in filter(str.strip, form.get(".others", "").splitlines()):
        name, equals, value = line.partition("=")
        if not equals or name.strip() in parameters:
            fault = "is given twice" if equals else "needs a value: write NAME=value"
            raise FexError(Code.BAD_PARAMETER, f"the parameter {shortened(name.strip())} {fault}")
        parameters[name.strip()] = value.strip()
    return parameters


async def _procedure(visit: Visit, form: dict[str, str], refusal: str, status: int) -> web.Response:
    try:
        stored = await visit.ask(api.GetProcedure)
    except FexError as error:
        if not error.places:  # otherwise the file is there, and its text is at fault
            raise
        return await visit.show("unreadable", status, name=visit.http.match_info["name"], failure=failure_of(error)[0])
    recent = await visit.ask(api.ListRuns, procedure=stored.name, limit=_RECENT_RUNS, output=False)
    schedules = []
    with suppress(FexError):  # it has none
        schedules = await visit.ask(api.ListSchedules, procedure=stored.name, next=1, history=0)
    return await visit.show(
        "procedure",
        status,
        procedure=stored,
        outline=await visit.ask(api.GetOutline),
        # Both requests also match the name in other applications.
        recent=[run for run in recent.runs if run.procedure == stored.name],
        schedules=[each for each in schedules if each.procedure == stored.name],
        form=form,
        refusal=refusal,
    )


async def schedules(visit: Visit) -> web.Response:
    return await visit.show("schedules", schedules=await visit.ask(api.ListSchedules, next=3))


async def pause(visit: Visit) -> web.Response:
    await visit.ask(api.PauseSchedule if visit.http.match_info["deed"] == "pause" else api.UnpauseSchedule)
    return see_other(f"/schedules#{quote(visit.http.match_info['name'])}")


async def alerts(visit: Visit) -> web.Response:
    return await visit.show("alerts", targets=await visit.ask(api.ListAlerts), trials=[])


async def trial_alert(visit: Visit) -> web.Response:
    trials = await visit.ask(api.SendTrialAlert)
    return await visit.show("alerts", targets=await visit.ask(api.ListAlerts), trials=trials)


async def workers(visit: Visit) -> web.Response:
    return await visit.show("workers", cluster=await visit.ask(api.ListWorkers))
