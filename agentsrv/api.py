"""What a client can ask of the service, and the answers. Every transport carries these same types.

A request that cannot be met raises `FexError`: NOT_FOUND or PROCEDURE_NOT_FOUND, WRONG_STATE, or BAD_PARAMETER.
"""

import os
from datetime import datetime
from typing import Annotated, Any, Generic, Literal, TypeVar, get_args

from msgspec import Meta, Struct, ValidationError, json

from agentsrv import views
from agentsrv.protocol import Failure, FiringOutcome, LogKind, Status, StepStatus, Term
from fexlang.errors import Code, FexError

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
PageSize = Annotated[int, Meta(ge=1, le=MOST_PER_PAGE)]


class Step(Struct):
    name: str
    status: StepStatus
    started: datetime | None
    ended: datetime | None
    return_code: int | None
    note: str
    """Why it failed or was skipped."""
    rows: int | None
    """How many runs its iteration makes in all, once that is known."""
    rows_done: int
    rows_failed: int


class Run(Struct):
    id: int
    parent: int | None
    procedure: str
    agent: str | None
    step: str | None
    """The step of its parent that started it, and which `row` of that step it is."""
    row: int | None
    resumes: int | None
    status: Status
    return_code: int | None
    exit_status: int | None
    """What `agentsrv run` exits with, once the run has ended."""
    error: Failure | None
    output: list[str]
    """The start of what it and its descendants wrote to standard output. The log has all."""
    output_truncated: bool
    submitted: datetime
    started: datetime | None
    ended: datetime | None
    counters: dict[str, int]
    steps: list[Step]
    queue: str | None = None
    worker: str | None = None
    """In a cluster: the name of the worker that took it from its `queue`."""


class RunPage(Struct):
    runs: list[Run]
    next: int | None
    """The `before` of the next page, if there is one."""


class Child(Struct):
    run: Run
    has_children: bool


class ChildPage(Struct):
    children: list[Child]
    next: str | None
    """The `after` of the next page, if there is one."""


class Lineage(Struct):
    ancestors: list[Run]
    """From the top run down to the parent."""
    resumed_by: list[Run]


class LogLine(Struct, gc=False):
    id: int
    run: int
    time: datetime
    kind: LogKind
    text: str


class LogPage(Struct):
    lines: list[LogLine]
    cursor: int
    """The `after` of the next page."""
    more: bool
    """Further lines are stored already."""
    ended: bool
    """The run has ended, and this is the end of its log."""
    progress: list[Step]
    """If asked for: the steps that are iterating now, in the run's whole tree."""


class FoundLines(Struct):
    lines: list[LogLine]
    """In the log's order."""
    more: bool
    """Further lines match: later ones if `after` was given, and otherwise earlier ones."""
    cursor: int
    """The `after` with which to look for later lines."""


class Result(Struct):
    run: int
    name: str
    media_type: str
    size: int


def names_result(wanted: str, name: str) -> bool:
    """A result may be asked for in any letter case, and without its ending."""
    return wanted.lower() in (name.lower(), os.path.splitext(name)[0].lower())


class Agent(Struct):
    name: str
    state: Literal["idle", "busy"]
    last_run: int
    globals: dict[str, str]
    """By name, without `&&`."""
    settings: dict[str, str]
    filedefs: dict[str, str]
    holds: dict[str, str]


class AgentPage(Struct):
    agents: list[Agent]
    next: str | None
    """The `after` of the next page, if there is one."""


class ProcedureFile(Struct):
    name: str
    size: int
    modified: datetime


class Procedure(ProcedureFile):
    text: str


class Firing(Struct):
    """What became of a time at which a schedule was due, or of several `times` in a row up to `last_due`."""

    due: datetime
    last_due: datetime
    times: int
    outcome: FiringOutcome
    run: int | None
    status: Status | None
    """That of its run, which may have been refused."""


class Schedule(Struct):
    procedure: str
    schedule: str
    """Its time and zone, or `AT START`; empty if the procedure is too broken to tell."""
    file: str
    line: int | None
    cron: str | None
    zone: str | None
    catch_up: bool
    holidays: str | None
    paused: bool
    watched: bool
    """A server is running, and has seen it."""
    error: Failure | None
    overdue: datetime | None
    """The oldest firing that is due and has not been dealt with."""
    next: list[datetime]
    firings: list[Firing]
    """Newest first."""


class Worker(Struct):
    name: str
    host: str
    pid: int
    state: Literal["working", "draining"]
    queues: list[str]
    slots: int
    running: int
    waiting: int
    """Runs that it has which hold no slot, such as parents."""
    started: datetime


class Queue(Struct):
    name: str
    queued: int
    """Runs that no worker has taken yet."""
    workers: int


class Cluster(Struct):
    configured: bool
    """False on one machine, which has neither workers nor queues."""
    workers: list[Worker]
    queues: list[Queue]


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
        raise FexError(Code.BAD_PARAMETER, f"the request is not valid: {error}") from None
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


class ListChildren(Request[ChildPage]):
    """The runs that a run or one `step` of it started, without their output: the failed first, each newest first."""

    run: RunRef
    step: Name | None = None
    after: Annotated[str, Meta(pattern="^((failed|other)-[0-9]{1,18})?$")] = ""
    limit: PageSize = 50


class GetLineage(Request[Lineage]):
    """The runs above a run, and those that resumed it, without their output."""

    run: RunRef


class GetRunFlow(Request[views.RunFlow]):
    run: RunRef


class ListExcerpts(Request[list[views.Excerpt]]):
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
    text: Annotated[str, Meta(max_length=1000)] = ""
    problems: bool = False
    """Only warnings and errors."""
    after: Cursor | None = None
    before: Cursor | None = None
    limit: PageSize = 200


class ListResults(Request[list[Result]]):
    """The results of a run and its descendants."""

    run: RunRef
    offset: Cursor = 0
    limit: PageSize | None = None


class PreviewResult(Request[views.Preview]):
    run: RunRef
    name: Name
    limit: PageSize = 100


class ReadResult(Struct, forbid_unknown_fields=True):
    """A result's content. It is no `Request`, because its answer is a stream of bytes."""

    run: RunRef
    name: Name


class CancelRun(Request[Run]):
    """End a run and its descendants. Answered once they are gone; a run that had ended stays as it was."""

    run: RunRef


class ResumeRun(StartRun):
    """Start a new run that does what a top run left undone."""

    run: RunRef
    from_steps: list[Name] = []
    skip_steps: list[Name] = []
    wait: bool = False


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


class PreviewHold(Request[views.Preview]):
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


class GetOutline(Request[views.Outline]):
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


class ListWorkers(Request[Cluster]):
    """A cluster's living workers, and the queues that are served or hold runs."""


class ListSchedules(Request[list[Schedule]]):
    """Schedules, each with so many of its `next` firings and of its `history`."""

    procedure: Name | None = None
    next: Annotated[int, Meta(ge=0, le=100)] = 5
    history: Annotated[int, Meta(ge=0, le=100)] = 5
    profile: Name | None = None
    """Under which to read the holidays. A server refuses it, and uses its own."""


class PauseSchedule(Request[None]):
    """Stop all the schedules of a procedure from firing."""

    name: Name


class UnpauseSchedule(Request[None]):
    """Let the schedules of a procedure fire again."""

    name: Name
