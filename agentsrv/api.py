"""What a client can ask of the service, and the answers. Every transport carries these same types.

A request that cannot be met raises `FexError`: NOT_FOUND or PROCEDURE_NOT_FOUND, WRONG_STATE, or BAD_PARAMETER.
"""

import os
from datetime import date, datetime
from typing import Annotated, Any, Generic, Literal, TypeVar, get_args

from msgspec import Meta, Struct, ValidationError, json

from agentsrv.answers import Agent as Agent
from agentsrv.answers import AgentPage as AgentPage
from agentsrv.answers import AlertTarget as AlertTarget
from agentsrv.answers import AlertTrial as AlertTrial
from agentsrv.answers import Backfill as Backfill
from agentsrv.answers import BackfillTime as BackfillTime
from agentsrv.answers import Child as Child
from agentsrv.answers import ChildPage as ChildPage
from agentsrv.answers import Cluster as Cluster
from agentsrv.answers import Excerpt as Excerpt
from agentsrv.answers import Firing as Firing
from agentsrv.answers import FlowMap as FlowMap
from agentsrv.answers import FoundLines as FoundLines
from agentsrv.answers import Grid as Grid
from agentsrv.answers import GridDay as GridDay
from agentsrv.answers import Lapse as Lapse
from agentsrv.answers import Lineage as Lineage
from agentsrv.answers import LogLine as LogLine
from agentsrv.answers import LogPage as LogPage
from agentsrv.answers import MapLink as MapLink
from agentsrv.answers import MapProcedure as MapProcedure
from agentsrv.answers import Outline as Outline
from agentsrv.answers import Overview as Overview
from agentsrv.answers import Parameter as Parameter
from agentsrv.answers import Preview as Preview
from agentsrv.answers import Procedure as Procedure
from agentsrv.answers import ProcedureFile as ProcedureFile
from agentsrv.answers import Queue as Queue
from agentsrv.answers import Result as Result
from agentsrv.answers import Run as Run
from agentsrv.answers import RunFlow as RunFlow
from agentsrv.answers import RunPage as RunPage
from agentsrv.answers import Schedule as Schedule
from agentsrv.answers import Step as Step
from agentsrv.answers import UndeliveredAlert as UndeliveredAlert
from agentsrv.answers import WaitingFile as WaitingFile
from agentsrv.answers import Worker as Worker
from agentsrv.protocol import AboveChoice as AboveChoice
from agentsrv.protocol import AppendChoice as AppendChoice
from agentsrv.protocol import Status, Term
from agentsrv.validation_words import in_plain_words
from fexlang.errors import Code, FexError, suggestion

T = TypeVar("T")

MOST_OUTPUT_LINES = 1000
MOST_LISTED_OUTPUT_LINES = 20
MOST_PER_PAGE = 1000
MOST_LOG_LINES = 5000

Id = Annotated[int, Meta(ge=1, le=2**63 - 1)]
Cursor = Annotated[int, Meta(ge=0, le=2**63 - 1)]
RunRef = Id | Literal["last"]
"""`last` is the newest top run."""
Name = Annotated[str, Meta(min_length=1, max_length=1000)]
Words = Annotated[str, Meta(max_length=1000)]
Moment = Annotated[datetime, Meta(tz=True)]
PageSize = Annotated[int, Meta(ge=1, le=MOST_PER_PAGE)]


def choose_result(run: int, wanted: str, known: list[tuple[int, str]]) -> int:
    """Find a result's index among the `known` runs and names. The run's own comes before its descendants'.

    A result may be asked for in any letter case, and without its ending.
    """
    named = [each for each in known if wanted.lower() in (each[1].lower(), os.path.splitext(each[1])[0].lower())]
    named = [each for each in named if each[0] == run] or named
    if not named:
        hint = suggestion(wanted, {name for _, name in known})
        raise FexError(Code.NOT_FOUND, f"run {run} has no result {wanted}{hint}")
    if len(named) > 1:
        choices = ", ".join(f"{name} of run {owner}" for owner, name in named[:5])
        message = f"{len(named)} results are called {wanted}; ask for one by its own run and name, such as {choices}"
        raise FexError(Code.BAD_PARAMETER, message)
    return known.index(named[0])


class Request(Struct, Generic[T], forbid_unknown_fields=True, omit_defaults=True):
    """Something to ask, whose answer is a `T`."""

    @classmethod
    def answer_type(cls) -> Any:
        return get_args(cls.__orig_bases__[0])[0]  # type: ignore[attr-defined]


def checked(request: T) -> T:
    """The request, if it holds what its type declares."""
    try:
        return json.decode(json.encode(request), type=type(request))
    except (ValidationError, TypeError) as error:
        raise FexError(Code.BAD_PARAMETER, in_plain_words(str(error))) from None
    except UnicodeError:
        raise FexError(Code.BAD_PARAMETER, "the request holds text that is not UTF-8") from None


class StartRun(Request[Run], kw_only=True):
    idempotency_key: Annotated[str, Meta(pattern="^[!-~]([ -~]{0,253}[!-~])?$")] | None = None
    """The same request with the same key is answered with the run that it first started."""


class SubmitRun(StartRun):
    """Run a procedure, or text. Answered once the run is stored, or with `wait` once it has ended."""

    procedure: Name | None = None
    text: str | None = None
    parameters: dict[str, str | int | float] = {}
    """`NAME` or `&NAME` is a local variable, and `&&NAME` a global one."""
    agent: Name | None = None
    profile: Name | None = None
    each: Name | None = None
    parallel: Annotated[int, Meta(ge=0, le=10_000)] | None = None
    """With `each`: how many rows at once; 0 stands for the number of cores."""
    single_instance: bool = False
    timeout: Annotated[float, Meta(gt=0, le=1e9)] | None = None
    """Seconds, counted from when the run starts."""
    console: bool = False
    """Local variables last from one such run of the agent to the next."""
    replies: Name | None = None
    """Lets the run ask: answer each `prompt` line of its log by raising this event with the value `REPLY`."""
    wait: bool = False
    queue: Name | None = None
    """In a cluster, only the workers of this queue run it, and the children that name no other."""
    strict: bool = False
    """Run the stored procedure of just that name, whatever the path, and only if the parameters fit its outline."""
    at: Name | None = None
    """Its &RUN_TIME and &RUN_DAY: `2031-03-07 02:30` in the zone of its schedule, or a day alone."""


class GetRun(Request[Run]):
    """A run as it is now, or with `wait` once it has ended."""

    run: RunRef
    wait: bool = False
    output: bool = True
    """Leaving it out is quicker for a run with a long log."""


class ListRuns(Request[RunPage]):
    """Runs, newest first: the top runs, the children of `parent`, or `all`."""

    status: Status | None = None
    procedure: Name | None = None
    agent: Name | None = None
    parent: Id | None = None
    all: bool = False
    before: Id | None = None
    limit: PageSize = 50
    output: bool = True
    day: Name | None = None
    """Their &RUN_DAY, as yyyy-mm-dd or yyyymmdd."""
    alike: bool = False
    """The `status` running also takes waiting runs, and failed also those that timed out or were interrupted."""
    search: Words = ""
    """Parts of the procedure's name, in any order."""
    value: Words = ""
    """Text in a parameter or a row's value, or `NAME=start`."""
    since: Moment | None = None
    until: Moment | None = None
    """When it was submitted: from `since` on, and before `until`."""


class GetOverview(Request[Overview]):
    """What has gone wrong in the last `days` and still needs attention, and what is at work."""

    days: Annotated[int, Meta(ge=1, le=3660)] = 7


class GetGrid(Request[Grid]):
    """A procedure's runs by their day, for so many `days` up to `until`, or else up to today."""

    procedure: Name
    days: Annotated[int, Meta(ge=1, le=366)] = 14
    until: date | None = None


class GetMap(Request[FlowMap]):
    """Which flows follow which, and the tables and files between them: all, or those before and after one."""

    procedure: Name | None = None


class ListChildren(Request[ChildPage]):
    """The runs that a run or one `step` of it started, without their output: the failed first, each newest first."""

    run: RunRef
    step: Name | None = None
    after: Annotated[str, Meta(pattern="^((failed|other)-[0-9]{1,18})?$")] = ""
    limit: PageSize = 50
    value: Words = ""
    """Text in a parameter or a row's value, or `NAME=start`."""


class GetLineage(Request[Lineage]):
    """The runs above a run, and those that resumed it, without their output."""

    run: RunRef


class GetRunFlow(Request[RunFlow]):
    run: RunRef


class ListExcerpts(Request[list[Excerpt]]):
    """The source around a run's error, then around the lines that called it."""

    run: RunRef


class ReadLog(Request[LogPage]):
    """The log of a run and its descendants. If it has no line after the cursor, wait up to `wait` seconds for one."""

    run: RunRef
    after: Cursor = 0
    wait: Annotated[float, Meta(ge=0, le=60)] = 0
    progress: bool = False


class SearchLog(Request[FoundLines]):
    """The lines that hold `text`, in any letter case: the first `after` a line, or else the last, or last `before`."""

    run: RunRef
    text: Words = ""
    problems: bool = False
    """Only warnings and errors."""
    after: Cursor | None = None
    before: Cursor | None = None
    limit: PageSize = 200
    failed_rows_of: Name | None = None
    """Only the lines for the failed rows of this step. A row that started a child has none."""


class ListResults(Request[list[Result]]):
    """The results of a run and its descendants."""

    run: RunRef
    offset: Cursor = 0
    limit: PageSize | None = None


class PreviewResult(Request[Preview]):
    run: RunRef
    name: Name
    limit: PageSize = 100


class ReadResult(Struct, forbid_unknown_fields=True):
    """A result's content. It is no `Request`, because its answer is a stream of bytes."""

    run: RunRef
    name: Name


class ReadWorkbook(Struct, forbid_unknown_fields=True):
    """A result in CSV or TAB, such as rejects, as an XLSX workbook in which no text is a formula."""

    run: RunRef
    name: Name


class ReadLogText(Struct, forbid_unknown_fields=True):
    """The log of a run and its descendants so far, as text. Each line begins with its time, run and kind."""

    run: RunRef


Stream = ReadResult | ReadWorkbook | ReadLogText


class CancelRun(Request[Run]):
    """End a run and its descendants. Answered once they are gone; a run that had ended stays as it was."""

    run: RunRef


class ResumeRun(StartRun):
    """Start a new run that does what a top run left undone."""

    run: RunRef
    from_steps: list[Name] = []
    skip_steps: list[Name] = []
    wait: bool = False
    append: AppendChoice | None = None
    above: AboveChoice | None = None


class StartBackfill(Request[Backfill]):
    """Run a procedure for each time that it was due in some days. Answered at once, or with `wait` at the end."""

    procedure: Name
    first: Name
    last: Name
    """Both days are included, and written yyyy-mm-dd or yyyymmdd."""
    parallel: Annotated[int, Meta(ge=1, le=1000)] = 1
    again: bool = False
    """Run even the times that have succeeded, or whose history is pruned."""
    dry_run: bool = False
    profile: Name | None = None
    wait: bool = False
    strict: bool = False
    """Run the stored procedure of just that name, whatever the path."""


class GetBackfill(Request[Backfill]):
    """A backfill, with its times from `offset`. Wait up to `wait` seconds for the first of them to get its run."""

    backfill: Name
    offset: Cursor = 0
    limit: PageSize | None = None
    wait: Annotated[float, Meta(ge=0, le=60)] = 0


class CancelBackfill(Request[Backfill]):
    """Stop a backfill, and cancel the runs that it has started. Answered once they have ended."""

    backfill: Name


class ListAgents(Request[AgentPage]):
    """Named agents, in name order."""

    after: str = ""
    limit: PageSize = 100


class GetAgent(Request[Agent]):
    name: Name


class ListTerms(Request[list[Term]]):
    """The names that a command could use in an agent; with `source`, the fields of that synonym or file."""

    agent: Name
    source: Name | None = None
    connection: Name | None = None
    """Alone, it asks for that connection's tables. With it, `source` is one of them."""


class PreviewHold(Request[Preview]):
    agent: Name
    name: Name
    limit: PageSize = 100


class DropAgent(Request[None]):
    """Forget a named agent, with its HOLD files. Refused while it has a run that has not ended."""

    name: Name


class ListProcedures(Request[list[ProcedureFile]]):
    """The stored procedures, in name order."""


class GetProcedure(Request[Procedure]):
    """A stored procedure's text. Its passwords are masked for all but an administrator."""

    name: Name


class GetOutline(Request[Outline]):
    """A stored procedure's title, parameters and diagram."""

    name: Name


class PutProcedure(Request[ProcedureFile]):
    """Store a procedure as `app/name`. If the text has a syntax error, the old one stays."""

    name: Name
    text: str


class DeleteProcedure(Request[None]):
    name: Name


class RaiseEvent(Request[None]):
    name: Name
    values: dict[str, str | int | float] = {}


class ListWaitingFiles(Request[list[WaitingFile]]):
    """The listeners' files that wait for a run to be resumed, in path order."""


class ReleaseFiles(Request[list[WaitingFile]]):
    """Let other runs take the listeners' files that wait for this run. Answered with those files."""

    run: RunRef


class ListAlerts(Request[list[AlertTarget]]):
    """The targets of alerts, failure mail and lineage events, each with the oldest of what it has not got."""

    limit: PageSize = 20


class SendTrialAlert(Request[list[AlertTrial]]):
    """Send a trial to each of the alerts' URLs and as a failure mail, once. Answered when all have answered."""


class ListWorkers(Request[Cluster]):
    """A cluster's living workers, and the queues that are served or hold runs."""


class ListSchedules(Request[list[Schedule]]):
    """Schedules, each with so many of its `next` firings and of its `history`."""

    procedure: Name | None = None
    next: Annotated[int, Meta(ge=0, le=100)] = 5
    history: Annotated[int, Meta(ge=0, le=100)] = 5
    profile: Name | None = None
    """Under which to read the holidays. A server refuses it, and uses its own."""
    max_age: Annotated[float, Meta(ge=0, le=3600)] = 0
    """Holidays that a listing has read within so many seconds are not read again."""


class PauseSchedule(Request[None]):
    """Stop all the schedules of a procedure from firing."""

    name: Name


class UnpauseSchedule(Request[None]):
    """Let the schedules of a procedure fire again."""

    name: Name
