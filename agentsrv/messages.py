"""The messages between a supervisor and its workers."""

from datetime import date

from msgspec import Struct

from agentsrv.listener_messages import ListenerRequest
from agentsrv.protocol import Call, Failure, LogKind, Outcome, Resumption, StepState, Window
from agentsrv.state import AgentState
from fexlang.errors import Place
from fexlang.values import Value


class Message(Struct, tag=True, array_like=True):
    pass


# Supervisor to worker.


class Setup(Message):
    root: str
    config: bytes
    """The supervisor's `Config`, as JSON."""
    password_variables: tuple[str, ...] = ()


class Waking(Struct):
    """What a worker needs to go on with a suspended run."""

    snapshot: bytes
    last_ticket: int
    """The highest of those that the run's earlier workers have left unanswered."""
    has_slot: bool


class Start(Message):
    run: int
    call: Call
    run_time: float
    """When the top run was first due or submitted."""
    state: AgentState | None = None
    """That of a named agent which has run before."""
    resumption: Resumption | None = None
    """Set throughout a resumed run's tree."""
    journal: int = 0
    """The id of the top run that began the work, which its resumes share."""
    secrets: tuple[str, ...] = ()
    """Those of its tree that its parameters hold."""
    day: date | None = None
    """Its &RUN_DAY, unless that is the day of `run_time` on this machine."""
    suspend_after: float | None = None
    """For how many seconds it must only have waited before it offers its process back."""
    waking: Waking | None = None


class Cancel(Message):
    run: int
    timed_out: bool = False
    """Its own time or its parent's is up, so its ON ERROR steps still run. A plain Cancel may follow."""


class Accepted(Message):
    """Says that the child of a `Submit` that asked to be told is queued."""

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


class TakePlace(Message):
    """Wait for the turn of a row whose call cannot be worked out. Answered with an `outcome` if that never comes."""

    window: Window
    row: int
    halts_step: bool
    """No later row may have a place."""


class Found(Message):
    """Name the procedure found for `to_find`. Answered with a `failure` if a single instance of it is running."""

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
    until: float | None = None
    """When the wait ends, if it began earlier."""


class TimeLimit(Message):
    """Time the run out in so many seconds. It is answered only when it is withdrawn."""

    seconds: float
    until: float | None = None
    """When they are over, if they began earlier."""


class Record(Message):
    """Write a journal entry, replacing any at that position. Answered once it is durable."""

    position: str
    entry: bytes


class Recall(Message):
    """Read the journal at a position. Answered with its `entry`, if there is one."""

    position: str


class RecallMany(Message):
    """Read many positions. Answered with an `entry` that maps each to its entry or None, leaving out large ones."""

    positions: list[str]


class ListEntries(Message):
    """List the first journal entries with that prefix, beyond `after`. Answered with an `entry` that maps them."""

    prefix: str
    after: str
    limit: int


class Reopen(Message):
    """A resume's first request: decrypt the work folders. Answered with an `entry` that lists the work's secrets."""


class BeginTry(Message):
    """Number a retry or a resume. Answered in `values` with the next `number`, or 0 if no entry is `lasting`."""

    is_resume: bool = False
    path: str = ""
    """A retry's: that of the step or row."""


LAST_TRY = "!last try"
LAST_RESUME = "!last resume"
"""Where the journal has the latest of those numbers."""


def lasting(path: str) -> str:
    """The position for what a try has done for good, such as an append. No `Forget` reaches it."""
    return f"+{path}"


NOT_BEGUN = "!not begun"
"""The position that marks a copy of a succeeded run's journal, until a resume has forgotten the steps to repeat."""


def appended(step: str) -> str:
    """The position that marks a step as having appended in a run that succeeded. No step means the other lines."""
    return f"!appended {step}"


class Forget(Message):
    """Remove a step's journal entries: that position, and those that go on from it with `/` or `[`."""

    position: str


class RaiseEvent(Message):
    name: str
    values: dict[str, str]


class Notify(Message):
    """Put a text into the outbox, for the alerts' URLs. Answered once it is durable."""

    text: str


class Dataset(Message):
    """Note a table or a file that the run has read or written, by its OpenLineage names."""

    namespace: str
    name: str
    is_written: bool
    is_file: bool = False


class TakeEvent(Message):
    """Wait for the oldest such event that the top run has not taken. Answered with its `values`.

    It counts if it was raised since the top run began, or up to `since` seconds before that."""

    name: str
    since: float = 0
    position: str | None = None
    """The event is kept there in the journal, so that a wait that was cut off before its own record gets it again."""
    only: int | None = None
    """Take the event of this id, and do not wait: the answer has no `values` if it cannot be had."""
    until: float | None = None
    """Later events do not count, and the answer is then a `failure` for having timed out."""


class ListEvents(Message):
    """Wait for events that a `TakeEvent` could have, beyond the id `after`.

    Answered with an `entry` that maps the first ids to their values."""

    name: str
    since: float
    after: int
    until: float | None = None


class Awake(Message):
    """A woken run's snapshot is restored. Answered when it may go on, unless a `Cancel` comes instead."""


class Rejoin(Message):
    """Wait again for the answer to this ticket, which an earlier worker of the run has asked with."""


class AboutListeners(Message):
    """Carry a request about listeners' files. Answered with an `entry`, as that request says."""

    request: ListenerRequest


class Mask(Message):
    """Mask every secret in these `values`. Answered with the masked ones."""

    values: dict[str, str]


class KeepResult(Message):
    """Take a work file into the run's results folder. One that may hold a secret is encrypted there, and removed here.

    Answered, in `values`, with its `path` there and whether it is `guarded`; outside a run, with nothing.
    """

    path: str


class HistoryLimit(Struct, frozen=True):
    """A filter on history: a value lies between two numbers, or holds one of some texts. A missing one passes."""

    column: str
    least: int | float | None = None
    most: int | float | None = None
    holding: tuple[str, ...] = ()


class ReadHistory(Message):
    """Read rows of ETLLOG or ETLSTATS. Answered with them as an `entry`, and in `values` the id of the `last`."""

    synonym: str
    after: int
    limits: tuple[HistoryLimit, ...] = ()


class CountCores(Message):
    """Count the cores of a queue's workers, or of the run's own, in a cluster. Answered with `cores` in `values`."""

    queue: str


Request = (
    CountCores
    | Submit
    | TakePlace
    | Found
    | ReadHistory
    | Mask
    | KeepResult
    | TakeSlot
    | Lock
    | Record
    | Recall
    | RecallMany
    | ListEntries
    | Reopen
    | BeginTry
    | Forget
    | RaiseEvent
    | Notify
    | Dataset
    | TakeEvent
    | ListEvents
    | Awake
    | Rejoin
    | TimeLimit
    | AboutListeners
)


# Worker to supervisor.


class Ask(Message):
    ticket: int
    """0 if nobody waits for the answer."""
    request: Request


class Withdraw(Message):
    """Stop waiting for a request. A child is cancelled, and the `Answer` comes when it is gone, as it always does."""

    ticket: int
    timed_out: bool = False
    """A timeout is the cause, so the child's ON ERROR steps still run."""


class LeavePlace(Message):
    """Says that a failed row of a window with a width gets no further try."""

    window: Window
    row: int
    halts_step: bool


class Unlock(Message):
    name: str
    instance: bool = False


class Log(Message):
    kind: LogKind
    lines: list[str]


class Secret(Message):
    """Mask this value from now on, wherever it appears."""

    value: str


class Given(Message):
    """A top run's parameters, once the secrets among them are declared. Only its agent can work out a schedule's."""

    parameters: dict[str, Value]
    password_names: tuple[str, ...]


class Published(Message):
    """A result of the run: a finished file in its results folder. One that is `shown` gets a line in the log."""

    name: str
    path: str
    media_type: str
    shown: bool


class StepChanged(Message):
    step: StepState


class Waiting(Message):
    """Give up the slot: the agent does no work until its next `TakeSlot` is answered."""


class Urgent(Message):
    """Whether the run, or a descendant in its stead, must get a slot even when all are taken."""

    is_urgent: bool


LongRequest = Lock | TakeEvent | ListEvents


class Awaited(Struct):
    """What wakes a suspended run, besides a child's end and a stop."""

    requests: dict[int, LongRequest] = {}
    """The answer to any of these, by their tickets."""
    until: float | None = None
    files: list[tuple[str, str]] = []
    """Patterns, each with a fingerprint of its matches: any change."""


class Suspend(Message):
    """Offer the process back. The worker does nothing more until it is killed, or anything is sent to it.

    The offer stands only if the worker has `received` all the bytes that were sent to it.
    """

    snapshot: bytes
    awaited: Awaited
    received: int


class GraceBegan(Message):
    """Says that a flow's ON ERROR steps have `GRACE_SECONDS` from now."""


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


Report = (
    Ask
    | Withdraw
    | LeavePlace
    | Unlock
    | Log
    | Secret
    | Given
    | Published
    | StepChanged
    | Waiting
    | Suspend
    | Urgent
    | GraceBegan
    | AgentFreed
    | Finished
)
