"""What a flow needs from the agent that runs it."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractContextManager
from typing import Literal, Protocol

from msgspec import Struct, field, structs

from agentsrv.flow.waits import Wait
from agentsrv.protocol import Failure, LogKind, Outcome, Status, StepState, Window
from agentsrv.state import Changes, Hold
from fexlang.errors import Code, FexError
from fexlang.flows.nodes import Duration, Step
from fexlang.nodes import Expression
from fexlang.values import Value

Variables = Mapping[str, Value]
TimedOut = Literal["run", "step"] | None


class Done(Outcome, omit_defaults=True):
    """How one action ended, and what it changed. A child's `Outcome` in the journal reads as one of these."""

    changes: Changes | None = None
    locals: dict[str, Value] = field(default_factory=dict)
    statistics: dict[str, int] | None = None
    updated: tuple[str, ...] = ()
    """The variables and HOLD files that it has made from their own old values."""
    left_running: tuple[str, ...] = ()
    """The positions of a stored procedure's asynchronous calls. It has not done its work unless they succeed."""

    @classmethod
    def of(cls, outcome: Outcome) -> "Done":
        return cls(*structs.astuple(outcome))

    @classmethod
    def failed(cls, error: FexError, status: Status = Status.FAILED) -> "Done":
        return cls(status, error.return_code, Failure.of(error))

    @property
    def succeeded(self) -> bool:
        return self.status is Status.SUCCEEDED

    @property
    def started(self) -> bool:
        return self.return_code != Code.NOT_STARTED or self.status is not Status.CANCELLED


class Batch(Struct):
    """The rows for one run of an iteration."""

    number: int
    values: dict[str, Value]
    """The first row's fields as variables, and &ROW_NUMBER."""
    rows: Hold
    identity: int
    """Its number in its `Task.path`. That stays the same when a later try finds it at another place in the list."""


class Tries(Struct):
    retries: int
    delay: float
    failed: int = 0
    last_failure: Done | None = None
    began: float = 0
    """When the latest try, or the delay after it, began."""


class Task(Struct):
    """One try of a step's action."""

    step: Step
    position: str | None
    """Its key in the journal; None if it is not recorded."""
    path: str
    """The same in every try and resume, also where there is no position."""
    try_number: int
    variables: Variables
    batch: Batch | None = None
    timeout: float | None = None
    time_limit: asyncio.Timeout | None = None
    """What enforces the timeout, unless a child does."""
    halts_step: bool = False
    """No further row may start if this try fails."""
    window: Window | None = None
    sequence: int = 0
    is_begun: bool = False
    """Whether an earlier run has reached the block of the procedure that it calls."""
    has_counted: bool = False
    """Whether the totals hold an earlier success of it, as of a NO CHECKPOINT step."""
    lacking: str = ""
    """What a wait that was cut off still waited for."""
    tries: Tries | None = None
    wait: Wait | None = None
    """What it only waits for. An action that finds one here has been woken, and goes on from it."""
    deadline: float | None = None
    """When a woken try's timeout runs out. Its action keeps to that by itself, and raises `TimeoutError`."""


class Rows(Protocol):
    total: int | None
    """How many batches there are, once that is known."""
    sample: Hold | None
    """A file with the rows' fields, even if it has no rows."""

    def batches(self) -> AsyncIterator[Batch]: ...

    async def close(self) -> None: ...


class Collector(Protocol):
    """Builds a step's RESULTS, RESULT ROWS and RESULT FILES."""

    async def add(self, batch: Batch, done: Done) -> None: ...

    async def finish(self) -> dict[str, Hold]: ...


class Host(Protocol):
    @property
    def timed_out(self) -> TimedOut:
        """Whether the flow is being stopped by the timeout of its run or of a step around it, and not by a person."""

    @property
    def step_path(self) -> str:
        """What goes before the names of the flow's steps: `load/` if the step `load` runs it as a stored procedure."""

    @property
    def is_row(self) -> bool:
        """Whether the run is one row of its parent's step."""

    @property
    def killed(self) -> bool:
        """Whether &&KILL_RPC is set."""

    def handling_error(self, handlers: asyncio.Task[None]) -> AbstractContextManager[None]:
        """Mark ON ERROR steps as running: a cancel cancels them, but a timeout spares the children they start."""

    def in_grace(self) -> AbstractContextManager[None]:
        """Mark the handlers as running against the clock, so that they get a slot and the process is not ended."""

    async def is_true(self, condition: Expression, variables: Variables) -> bool: ...

    async def count(self, node: Expression, variables: Variables, least: int) -> int: ...

    async def seconds(self, duration: Duration, variables: Variables) -> float: ...

    async def cores(self, step: Step, variables: Variables) -> int:
        """Count the cores that the step's rows could use."""

    async def perform(self, task: Task) -> Done:
        """Do a task's action. A child keeps to the timeout by itself, and its success is journalled without us."""

    def give_up(self, task: Task) -> None:
        """Note that a row has failed for good."""

    def apply(self, done: Done) -> None: ...

    def checkpoint(self, task: Task) -> None:
        """Note that an iteration has succeeded, just before that is recorded."""

    async def open_rows(self, task: Task) -> Rows: ...

    def collector(self, step: Step, rows: Rows) -> Collector | None: ...

    def locate(self, error: FexError | OSError, step: Step) -> FexError: ...

    def report(self, state: StepState) -> None: ...

    def log(self, kind: LogKind, lines: list[str]) -> None: ...
