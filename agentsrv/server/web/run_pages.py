"""The list of runs, a run, and its results."""

from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from aiohttp import web

from agentsrv import api
from agentsrv.failed_rows import FailedRow, failed_row_in
from agentsrv.protocol import Status
from agentsrv.server.answers import result_response
from agentsrv.server.web.visit import POLLING, Visit, form_of, see_other
from fexlang.errors import Code, FexError
from fexlang.secrets import shortened

CHILDREN, GRANDCHILDREN, RESULTS, LINES = 15, 8, 20, 300
_MOST_OPEN = _MOST_FAILED_STEPS = 20
# The sandbox gives the document an origin of its own, also when it is opened by itself.
_FRAME_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; sandbox; frame-ancestors 'self'"


class Branch(NamedTuple):
    """A row in the tree of children."""

    child: api.Child
    depth: int
    toggled: str
    """The runs that are open once this one is opened or closed."""
    page: api.ChildPage | None
    """Its own children, if it is open."""


class FailedRows(NamedTuple):
    """A page of one step's failed rows that started no child."""

    step: api.Step
    rows: list[FailedRow]
    next: int | None


async def runs(visit: Visit) -> web.Response:
    filters = "status", "value", "day", "agent", "all", "before"
    names = {"search": visit.query.get("procedure", ""), "procedure": visit.query.get("only")}
    times = {
        name: _moment(visit.query[name], visit.query.get("zone")) for name in ("since", "until") if name in visit.query
    }
    page = await visit.ask(api.ListRuns, *filters, alike=True, output=False, **names, **times)
    return await visit.show("runs", page=page, statuses=list(Status))


def _moment(text: str, zone: str | None) -> datetime:
    """Read the time in a form's field, which has no zone of its own."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise FexError(Code.BAD_PARAMETER, f"{shortened(text)!r} is not a time such as 2031-03-07 02:30") from None
    try:
        return moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(zone or "UTC"))
    except (KeyError, ValueError, OSError):
        raise FexError(Code.BAD_PARAMETER, f"there is no time zone {shortened(zone or '')}") from None


async def run(visit: Visit) -> web.Response:
    # The run is read first: a page that shows it ended then shows all that it left.
    run = await visit.ask(api.GetRun, output=False)
    if visit.http.match_info["run"] == "last":
        return see_other(f"/runs/{run.id}")
    step = next((step for step in run.steps if step.name == visit.query.get("step")), None)
    children = await visit.ask(api.ListChildren, "after", "value", step=step and step.name, limit=CHILDREN)
    results = visit.request(api.ListResults, "offset", limit=RESULTS + 1)
    return await visit.show(
        "run",
        run=run,
        step=step,
        needs_choice=bool(run.error and run.error.code == Code.CHOICE_NEEDED),
        lineage=await visit.ask(api.GetLineage),
        flow=await visit.ask(api.GetRunFlow) if run.steps else None,
        excerpts=await visit.ask(api.ListExcerpts) if run.error else [],
        failed_rows=await _failed_rows(visit, [step] if step else run.steps),
        children=children,
        branches=await _branches(visit, children, visit.query.get("open", "").split()[-_MOST_OPEN:]),
        results=await visit.service.ask(results),
        offset=results.offset,
        most_results=RESULTS,
        **await _log(visit),
    )


async def _failed_rows(visit: Visit, steps: list[api.Step]) -> list[FailedRows]:
    pages, words, after = [], visit.query.get("value", "").strip(), visit.query.get("rows_after", 0)
    for step in [step for step in steps if step.rows_failed][:_MOST_FAILED_STEPS]:
        found = await visit.ask(api.SearchLog, failed_rows_of=step.name, text=words, after=after, limit=CHILDREN)
        if rows := [row for line in found.lines if (row := failed_row_in(line.text))]:
            pages.append(FailedRows(step, rows, found.cursor if found.more else None))
    return pages


async def _branches(visit: Visit, page: api.ChildPage, opened: list[str], depth: int = 0) -> list[Branch]:
    found = []
    for child in page.children:
        name = str(child.run.id)
        if name in opened:
            own = await visit.ask(api.ListChildren, run=child.run.id, limit=GRANDCHILDREN)
            found.append(Branch(child, depth, " ".join(other for other in opened if other != name), own))
            found += await _branches(visit, own, opened, depth + 1)
        else:
            found.append(Branch(child, depth, " ".join([*opened, name]), None))
    return found


async def _log(visit: Visit) -> dict[str, object]:
    """The end of the log, an earlier page of it, the lines around one, or what a live page has not seen yet."""

    async def search(*queried: str, after: str | None = None) -> api.FoundLines:
        return await visit.ask(api.SearchLog, "text", "problems", *queried, after=after, limit=LINES)

    query = visit.query
    if "around" in query:
        above = await visit.ask(api.SearchLog, before=query["around"], limit=LINES // 2)
        below = await visit.ask(api.SearchLog, after=above.cursor, limit=LINES // 2)
        found = api.FoundLines(above.lines + below.lines, below.more, below.cursor)
        return {"log": found, "follows": False, "earlier": above.more, "later": below.more}
    if "since" in query:
        found = await search(after=query["since"])
        return {"log": found, "follows": False, "earlier": True, "later": found.more}
    if POLLING in query and "before" not in query and not (found := await search(after=query[POLLING])).more:
        return {"log": found, "follows": True, "earlier": False, "later": False}
    found = await search("before")
    follows = POLLING in query and "before" not in query
    return {"log": found, "follows": follows, "earlier": found.more, "later": "before" in query}


async def cancel(visit: Visit) -> web.Response:
    return see_other(f"/runs/{(await visit.ask(api.CancelRun)).id}")


async def resume(visit: Visit) -> web.Response:
    form = await form_of(visit.http)
    steps = {name: [form[name]] for name in ("from_steps", "skip_steps") if name in form}
    choices = {name: form[name] for name in ("append", "above") if name in form}
    return see_other(f"/runs/{(await visit.ask(api.ResumeRun, **steps, **choices)).id}")


async def result(visit: Visit) -> web.Response:
    run = await visit.ask(api.GetRun, output=False)
    preview = await visit.ask(api.PreviewResult, run=run.id)
    return await visit.show("result", run=run, name=visit.http.match_info["name"], preview=preview)


async def framed_result(visit: Visit) -> web.StreamResponse:
    request = visit.request(api.ReadResult)
    found = await visit.service.result_file(request, as_admin=visit.caller.has("admin"))
    if found.layout.media_type != "text/html":
        raise FexError(Code.NOT_FOUND, "this result is not a page")
    headers = {"Content-Type": "text/html; charset=utf-8", "Content-Security-Policy": _FRAME_POLICY}
    return await result_response(found, headers)
