"""What a run is asked to do, and how it ended."""

import re
from datetime import date
from enum import StrEnum
from typing import Literal

from msgspec import Struct

from agentsrv.state import AgentState, Hold
from fexlang.errors import FexError, Place
from fexlang.values import Value

TEXT_FILE = "<text>"
"""The file in the places of a run that was given text."""

GRACE_SECONDS = 30.0
"""How long a flow's ON ERROR steps may go on after a timeout."""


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


class Window(Struct, frozen=True, array_like=True):
    """Groups one iteration's rows by a `key`. With a `width`, only so many are admitted at a time, in their order."""

    key: int
    width: int = 0


class PythonFunction(Struct, frozen=True, array_like=True):
    """What a Python step calls."""

    module: str
    name: str
    folder: str
    """That of the step's procedure."""
    version: str
    """A digest of the module and of what it imports from that folder, whose texts the journal has. Empty if none."""
    given: tuple[str, ...]
    """The parameters that WITH gives. The others are a row's or an error's, and the function need not take them."""
    quoted: tuple[str, ...]
    """Those of them that were written in quotes, and so are text."""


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
    has_default_profile: bool = False
    """Whether `profile` is only the server's, which a named agent that has another need not take."""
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
    terms_in: str = ""
    """The connection whose tables are wanted, or whose table `terms_of` names."""
    holidays_in: str = ""
    """Run only the profiles, and give the `holidays` in this source, looked for beside the procedure."""
    rows_of: tuple[str, int] | None = None
    """Run nothing, but give the titles of this HOLD file and so many of its `rows`."""
    dry_run: bool = False
    """Run only the profiles, without their side effects, and give the `applications` that they leave."""
    to_find: Literal["", "anywhere", "inside", "stored"] = ""
    """Where the procedure may lie, if only the profiles' real run can tell. Until then `procedure` is as submitted."""
    schedule: str = ""
    """The schedule that fired, whose WITH values the agent works out."""

    # The rest is set by a parent for its child.
    function: PythonFunction | None = None
    """It is called in place of a procedure, and no profile runs."""
    position: str = ""
    """The child's key in the journal, such as `load/extract[17]`; empty if no resume needs to know of it."""
    path: str = ""
    """Its `Attempt.path`, which it has even where it has no position."""
    try_number: int = 0
    is_begun: bool = False
    """Whether an earlier run may have reached its procedure's block."""
    sequence: int = 0
    """Comes back in the outcome, and orders what it returns among its parent's other changes."""
    versions: dict[str, str] = {}
    """For a row: the version that it runs in place of each of these files."""
    step: str = ""
    row: int | None = None
    fields: tuple[str, ...] = ()
    """Those of its parameters that are its row's."""
    password_names: tuple[str, ...] = ()
    """Those of its parameters that its procedure may use for a password."""
    retry_of: int = 0
    """The run that was the try before this one."""
    halts_step: bool = False
    """If it fails, the rows of its window that still wait for a slot end as NOT_STARTED."""
    window: Window | None = None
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
    may_hold_files: bool = False
    """Whether its top run may hold listeners' files, so that its loads and failures must be noted."""


class Term(Struct, frozen=True, omit_defaults=True):
    """A name that a command could use."""

    kind: Literal[
        "command", "procedure", "source", "filedef", "function", "variable", "field", "connection", "table", "column"
    ]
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
    shared_counters: dict[str, int] = {}
    """The part of those that its caller does not count, since the rows came from its HOLD files or go to them."""
    globals: dict[str, Value] = {}
    holds: dict[str, Hold] = {}
    files: tuple[str, ...] = ()
    has_listener_news: bool = False
    """Whether its top run may have taken listeners' files, or noted failures against them, while it ran."""
    terms: list[Term] = []
    rows: list[list[str]] = []
    holidays: list[date] = []
    applications: AgentState | None = None
    """A state with only an application path and mapped applications."""
    sequence: int = 0
    # Filled in by the supervisor.
    run: int = 0
    milliseconds: int = 0

    @property
    def has_values(self) -> bool:
        """Whether it has any text that is not masked, and so may be a secret."""
        return bool(self.globals or self.holds or self.files)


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


AppendChoice = Literal["skip", "repeat"]
AboveChoice = Literal["rerun", "keep"]


class Resumption(Struct, frozen=True):
    from_steps: tuple[str, ...] = ()
    skip_steps: tuple[str, ...] = ()
    append: AppendChoice | None = None
    """What to do about each append at which an earlier run has stopped."""
    above: AboveChoice | None = None
    """What to do about the lines above a block, if they have changed or their temporary tables are gone."""

    def runs_again(self, step: str) -> bool:
        """Whether `from_steps` names the step with that `step_path`, or one round it."""
        return any(f"{step}/".startswith(f"{name.lower()}/") for name in self.from_steps)


def step_path(position: str) -> str:
    """The steps as a resume's options name them: `load/merge` for `load[17]/merge`."""
    return re.sub(r"\[[^]]*\]", "", position).strip("/")
