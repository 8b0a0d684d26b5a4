"""What a run is asked to do, how it ended, and the messages between a supervisor and its workers."""

from datetime import date
from enum import StrEnum
from typing import Literal

from msgspec import Struct

from agentsrv.state import AgentState, Hold
from fexlang.errors import FexError, Place
from fexlang.values import Value

TEXT_FILE = "<text>"
"""The file in the places of a run that was given text."""


class Status(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    TIMED_OUT = "timed_out"
    INTERRUPTED = "interrupted"
    REFUSED = "refused"

    @property
    def ended(self) -> bool:
        return self not in (Status.QUEUED, Status.RUNNING, Status.WAITING)


class Failure(Struct, frozen=True):
    """An error as it is stored and sent."""

    code: int
    message: str
    file: str | None = None
    line: int | None = None
    column: int | None = None
    callers: tuple[Place, ...] = ()

    @classmethod
    def of(cls, error: FexError) -> "Failure":
        if not error.places:
            return cls(error.code, error.message)
        first, *callers = error.places
        return cls(error.code, error.message, first.file, first.line or None, first.column or None, tuple(callers))

    def as_error(self, return_code: int | None = None) -> FexError:
        error = FexError(self.code, self.message, return_code=return_code)
        if self.file:
            error.places = [Place(self.file, self.line or 0, self.column or 0), *self.callers]
        return error

    def lines(self) -> list[str]:
        place = f"{Place(self.file, self.line or 0)}: " if self.file else ""
        callers = [f"  called from {caller}" for caller in self.callers]
        if len(callers) > 12:
            callers[8:-3] = [f"  ... and {len(callers) - 11} more"]
        return [*f"{place}(FOC{self.code:03}) {self.message}".split("\n"), *callers]


class Call(Struct, omit_defaults=True):
    """What to run. A top run's call is stored, so that it can wait in the queue or be resumed."""

    name: str = ""
    """What the agent looks up: a procedure's name or a file's path. Empty when there is `text`."""
    procedure: str = ""
    """The name for the history and for single instances: `app/name`."""
    text: str | None = None
    parameters: dict[str, Value] = {}
    """By name, with its `&` or `&&`."""
    agent: str | None = None
    profile: str | None = None
    each: str | None = None
    parallel: int | None = None
    """With `each`: how many rows at once; 0 is the default for PARALLEL."""
    single_instance: bool = False
    timeout: float | None = None
    queue: str = ""
    """In a cluster, whose workers may run it; empty for its parent's queue, or the default one."""
    console: bool = False
    """Locals last from one such run of the agent to the next."""
    replies: str = ""
    """The event by which a console answers `prompt` lines; empty if there is nobody to ask."""
    terms_of: str | None = None
    """Run nothing, but list the `terms`: this source's fields or, if it is empty, the agent's other names."""
    holidays_in: str = ""
    """Run only the profiles, and give the `holidays` in this source, looked for beside the procedure."""
    rehearsal: bool = False
    """Run only the profiles, without their side effects, and give the `applications` that they leave."""
    to_find: Literal["", "anywhere", "inside", "stored"] = ""
    """Where the procedure may lie, if only the profiles' real run can tell. Until then `procedure` is as submitted."""
    schedule: str = ""
    """The schedule that fired, whose WITH values the agent works out."""

    # The rest is set by a parent for its child.
    position: str = ""
    """The child's key in the journal, such as `load/extract[17]`; empty if no resume needs to know of it."""
    step: str = ""
    row: int | None = None
    halts_step: bool = False
    """If it fails, the rows of its step that still wait for a slot end as NOT_STARTED."""
    handles_error: bool = False
    """It began while ON ERROR steps were under way, so its parent's timeout leaves it to the parent."""
    profile_files: tuple[str, ...] | None = None
    holds: dict[str, Hold] = {}
    returning_globals: tuple[str, ...] = ()
    returning_holds: tuple[str, ...] = ()
    returned_from: dict[str, str] = {}
    """The child's own name for each of those that the parent calls something else."""
    return_folder: str = ""
    """Where the child links the HOLD files that it returns, since its own work folder goes when it ends."""
    list_files: bool = False


class Term(Struct, frozen=True, omit_defaults=True):
    """A name that a command could use."""

    kind: Literal["command", "procedure", "source", "filedef", "function", "variable", "field"]
    name: str
    note: str = ""


class Outcome(Struct, omit_defaults=True):
    status: Status
    return_code: int = 0
    error: Failure | None = None
    exit_status: int | None = None
    """Only after -QUIT FOCUS."""
    counters: dict[str, int] = {}
    """`rows_read`, `rows_written` and `rows_rejected`, for the whole run."""
    globals: dict[str, Value] = {}
    holds: dict[str, Hold] = {}
    files: tuple[str, ...] = ()
    passed_on: bool = False
    """Whether it has loaded rows or written them to a lasting file."""
    terms: list[Term] = []
    holidays: list[date] = []
    applications: AgentState | None = None
    """A state with only an application path and mapped applications."""
    # Filled in by the supervisor.
    run: int = 0
    milliseconds: int = 0


StepStatus = Literal["pending", "running", "succeeded", "failed", "skipped", "cancelled"]


class StepState(Struct):
    name: str
    status: StepStatus
    started: float | None = None
    ended: float | None = None
    return_code: int | None = None
    note: str = ""
    """Why it failed or was skipped."""
    rows: int | None = None
    """How many runs an iteration makes in all, once that is known."""
    rows_done: int = 0
    rows_failed: int = 0
    text: str = ""
    """The step as it was written then, so that the run can be drawn after its procedure has changed."""


FiringOutcome = Literal["started", "caught up", "holiday", "paused", "missed"]
LogKind = Literal["output", "message", "warning", "error", "result", "prompt"]
"""`output` goes to standard output, and so does the data of the result that a `result` line names."""


class Message(Struct, tag=True, array_like=True):
    pass


# Supervisor to worker.


class Setup(Message):
    root: str
    config: bytes
    """The supervisor's `Config`, as JSON."""
    password_variables: tuple[str, ...] = ()


class Resumption(Struct, frozen=True):
    from_steps: tuple[str, ...] = ()
    skip_steps: tuple[str, ...] = ()


class Start(Message):
    run: int
    call: Call
    run_time: float
    """When the top run was first due or submitted."""
    state: AgentState | None = None
    """That of a named agent which has run before."""
    resumption: Resumption | None = None
    """Set throughout a resumed run's tree."""


class Cancel(Message):
    run: int
    timed_out: bool = False
    """The run's own time is up, so its ON ERROR steps still run. A plain Cancel may follow."""


class Accepted(Message):
    """The child of a `Submit` that asked to be told is queued."""

    ticket: int
    run: int


class Answer(Message):
    """The one answer to an `Ask`; each request says which fields it fills."""

    ticket: int
    outcome: Outcome | None = None
    entry: bytes | None = None
    values: dict[str, str] | None = None
    failure: Failure | None = None


Control = Cancel | Accepted | Answer


# What a worker can ask for.


class Submit(Message):
    """Start a child. Answered with its `outcome`, also when it is refused.

    If it succeeds, its outcome (as MessagePack) enters the journal at the call's position, in the commit that ends it.
    """

    call: Call
    announce: bool = False
    waits: bool = False
    """It stands for a `Waiting` too."""
    place: Place | None = None


class Found(Message):
    """The run's procedure, after `to_find`. Answered with a `failure` if a single instance of it is running."""

    path: str
    procedure: str


class TakeSlot(Message):
    """Go on working after `Waiting`. Answered when a slot is free."""


class Lock(Message):
    """Hold a lock until `Unlock` or the run's end. Answered with a `failure` if it is not had in `wait` seconds.

    With `instance`, the name is a procedure's, and an earlier run of it that has not ended refuses the lock too.
    """

    name: str
    wait: float = 0
    instance: bool = False


class Record(Message):
    """Write a journal entry, replacing any at that position. Answered once it is durable."""

    position: str
    entry: bytes


class Recall(Message):
    """Answered with the journal's `entry` at that position, if there is one."""

    position: str


class RecallMany(Message):
    """Answered with an `entry` that maps each position to its entry or None. Large entries are left out."""

    positions: list[str]


class Forget(Message):
    """Remove a step's journal entries: that position, and those that go on from it with `/` or `[`."""

    position: str


class RaiseEvent(Message):
    name: str
    values: dict[str, str]


class TakeEvent(Message):
    """Answered with the `values` of the oldest such event that the top run has not taken, once there is one.
    It counts if it was raised since the top run began, or up to `since` seconds before that."""

    name: str
    since: float = 0
    position: str | None = None
    """The event is kept there in the journal, so that a wait that was cut off before its own record gets it again."""


class Mask(Message):
    """Answered with these `values`, every secret in them masked."""

    values: dict[str, str]


class Inspect(Message):
    """Answered with a failure if the file may hold a secret."""

    path: str


class HistoryLimit(Struct, frozen=True):
    """A value in the store lies between two numbers, or holds one of some texts. A missing one always passes."""

    column: str
    least: int | float | None = None
    most: int | float | None = None
    holding: tuple[str, ...] = ()


class ReadHistory(Message):
    """Answered with an `entry` of some rows of ETLLOG or ETLSTATS, and in `values` the id of the `last` of them."""

    synonym: str
    after: int
    limits: tuple[HistoryLimit, ...] = ()


class CountCores(Message):
    """In a cluster. Answered, in `values`, with the `cores` of the workers of that queue, or of the run's own."""

    queue: str


Request = (
    CountCores
    | Submit
    | Found
    | ReadHistory
    | Mask
    | Inspect
    | TakeSlot
    | Lock
    | Record
    | Recall
    | RecallMany
    | Forget
    | RaiseEvent
    | TakeEvent
)


# Worker to supervisor.


class Ask(Message):
    ticket: int
    request: Request


class Withdraw(Message):
    """Stop waiting for a request. A child is cancelled, and the `Answer` comes when it is gone, as it always does."""

    ticket: int


class Unlock(Message):
    name: str
    instance: bool = False


class Log(Message):
    kind: LogKind
    lines: list[str]


class Secret(Message):
    """Mask this value from now on, wherever it appears."""

    value: str


class Published(Message):
    """A result of the run: a finished file in its results folder. One that is `shown` gets a line in the log."""

    name: str
    path: str
    media_type: str
    shown: bool


class StepChanged(Message):
    step: StepState


class Waiting(Message):
    """The agent does no work until its next `TakeSlot` is answered."""


class AgentFreed(Message):
    """The procedure has ended: save the named agent and let its next run start."""

    state: AgentState


class Finished(Message):
    outcome: Outcome
    state: AgentState | None = None
    """A named agent's, unless `AgentFreed` has brought it. It is saved in the commit that ends the run."""
    retire: bool = False
    """The process is not fit for another run, and exits."""
    has_work_folder: bool = False
    """The journal refers to it, so it may go only once a success is recorded."""


Report = Ask | Withdraw | Unlock | Log | Secret | Published | StepChanged | Waiting | AgentFreed | Finished
