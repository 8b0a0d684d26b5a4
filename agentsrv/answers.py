"""The answers to the requests of `agentsrv.api`, which also offers these names."""

from datetime import date, datetime
from typing import Literal

from msgspec import Struct

from agentsrv.protocol import Failure, FiringOutcome, LogKind, Status, StepStatus


class Step(Struct):
    name: str
    status: StepStatus | Literal["interrupted"]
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
    day: date | None = None
    run_time: datetime | None = None
    """With `day`, its &RUN_TIME and &RUN_DAY. A child run that an earlier version stored has neither."""
    profile: str | None = None
    parameters: dict[str, str] = {}
    values: dict[str, str] = {}
    """The fields of its row. Here and in `parameters`, secrets are masked and long values are cut."""
    retried_by: int | None = None
    """The run that its step's RETRY started in its place."""


class RunPage(Struct):
    runs: list[Run]
    next: int | None
    """The `before` of the next page, if there is one."""


class Lapse(Struct):
    """A firing that is late or was refused, or so many `times` in a row that were missed."""

    procedure: str
    schedule: str
    kind: Literal["late", "missed", "refused"]
    due: datetime
    times: int
    run: int | None


class Overview(Struct):
    failures: list[Run]
    """The top runs that failed, timed out or were interrupted, and were not resumed or run again: the latest first."""
    more_failures: bool
    lapses: list[Lapse]
    at_work: list[Run]
    """The top runs that have not ended, oldest first."""
    more_at_work: bool
    ended: dict[Status, int]
    """How many top runs have ended in each way in the last 24 hours."""
    with_failed_steps: list[Run]
    """The latest of those that succeeded although a step failed."""


class GridDay(Struct):
    day: date
    runs: int
    """They are counted up to 100."""
    run: Run | None
    """The latest of them that needs attention, or else the latest."""


class Grid(Struct):
    procedure: str
    days: list[GridDay]


class MapProcedure(Struct):
    name: str
    latest: Status | None
    """That of its latest day, as in its `Grid`."""


class MapLink(Struct):
    """The `target` is scheduled after the `source`, or reads the table or file `data` that the source writes."""

    source: str
    target: str
    kind: Literal["after", "table", "file"]
    data: str | None


class FlowMap(Struct):
    procedures: list[MapProcedure]
    links: list[MapLink]
    svg: str | None
    """None if there is nothing to draw, or too much."""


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
    has_titles: bool = True
    """For delimited text: whether its first row names the columns."""
    delimiter: str = ","
    """Of `text/csv`."""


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
    is_late: bool = False
    """It had not succeeded within its schedule's DUE WITHIN. For several times, one at least had not."""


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
    finished: bool = False
    """It will never be due again."""


class BackfillTime(Struct):
    time: datetime
    day: date
    schedule: str
    action: Literal["run", "resume", "wait", "pass"]
    """It gets a new run, its failed run is resumed, somebody else's run is awaited, or it had succeeded before."""
    run: int | None = None
    status: Status | None = None
    """How that run ended, once it has."""


class Backfill(Struct):
    id: str | None
    """Known only to the server that is doing it. A dry run has none."""
    procedure: str
    status: Literal["planned", "running", "succeeded", "failed", "cancelled"]
    times: list[BackfillTime]
    """Oldest first."""
    error: Failure | None = None
    """Why it starts no more runs."""


class UndeliveredAlert(Struct):
    added: datetime
    title: str
    run: int | None


class AlertTarget(Struct):
    """The failure mail, one of the alerts' URLs, or the lineage receiver."""

    name: str
    undelivered: int
    problem: str | None
    """Why the last try failed."""
    oldest: list[UndeliveredAlert]


class AlertTrial(Struct):
    target: str
    problem: str | None
    """None if it took the alert."""


class WaitingFile(Struct):
    """A listener's file that no run takes, because `run` may have loaded it."""

    path: str
    run: int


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


class Excerpt(Struct):
    """The lines around a place in an error, as the file has them now."""

    file: str
    line: int
    procedure: str | None
    """The file's name as a stored procedure, if it is one."""
    first: int
    """The number of the first of the `lines`."""
    lines: list[str]
    """Empty if the file has gone, or may not be shown."""
    edited: bool
    """The file has changed since the run began, so these may not be the lines that ran."""


class RunFlow(Struct):
    """A run's steps as they were written when it ran."""

    steps: dict[str, str]
    """The text of each, by name."""
    svg: str | None
    """None if the run has no block of its own, or one too large to draw."""


class Parameter(Struct):
    name: str
    """As a run is given it: `FOLDER`, or `&&INBOX` for a global."""
    required: bool
    default: str | None
    """As it is written, so it may name other variables: leave the parameter out rather than pass this."""
    description: str
    choices: list[str]
    allowed: str
    """Its choices, range or format in words; empty if it takes anything."""
    labels: list[str] = []
    """What a menu shows for each of the `choices`."""


class Outline(Struct):
    name: str
    title: str
    note: str
    parameters: list[Parameter]
    svg: str | None
    """Its steps or, if it has no block, its calls or where its data comes from and goes."""
    fault: str | None
    """Why its block cannot be drawn."""
    profiles: list[str] = []
    """Those under which it could be run."""


class Preview(Struct):
    """The start of a file: `columns` and `rows` if it is a table, and otherwise its `lines`."""

    media_type: str
    size: int
    columns: list[str] = []
    rows: list[list[str]] = []
    lines: list[str] = []
    more: bool = False
    """There is more than is given. With neither rows nor lines: a file of this kind or size has no preview."""
