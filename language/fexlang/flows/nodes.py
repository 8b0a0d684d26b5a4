"""The syntax tree of a process flow. Variables inside its quoted strings are already joined in as operands."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from fexlang.nodes import Expression

SECONDS = {"MILLISECOND": 0.001, "SECOND": 1, "MINUTE": 60, "HOUR": 3600, "DAY": 86400}


def seconds_in(unit: str) -> float:
    return SECONDS[unit.upper().removesuffix("S")]


Pairs = tuple[tuple[str, Expression], ...]
"""Variables, each with its `&` or `&&`, and their values."""


class Duration(Struct, frozen=True):
    amount: Expression
    unit: float
    """In seconds."""


class RunProcedure(Struct, frozen=True):
    name: Expression
    stored: bool = False
    parameters: Pairs = ()
    using: tuple[str, ...] = ()
    returning_globals: tuple[str, ...] = ()
    returning_holds: tuple[str, ...] = ()
    single_instance: bool = False
    returned_from: tuple[tuple[str, str], ...] = ()
    """For what is returned `AS` another name: that name, and the callee's."""
    queue: Expression | None = None


class RunPython(RunProcedure, frozen=True):
    """A child run that calls a Python function in place of a procedure. Its name is `module:function`."""


class Set(Struct, frozen=True):
    pairs: Pairs


class Type(Struct, frozen=True):
    value: Expression


class Command(Struct, frozen=True):
    line: Expression


class FileAction(Struct, frozen=True):
    verb: str
    """CREATE FOLDER, CREATE FILE, COPY FILE, MOVE FILE or DELETE FILE."""
    path: Expression
    target: Expression | None
    may_exist: bool


class WaitForFiles(Struct, frozen=True):
    patterns: tuple[Expression, ...]
    stable: Duration
    gone: bool


class Wait(Struct, frozen=True):
    duration: Duration


class RaiseEvent(Struct, frozen=True):
    name: Expression
    parameters: Pairs = ()


class WaitForEvent(Struct, frozen=True):
    name: Expression
    since: Duration | None
    where: Expression | None = None
    """A Dialogue Manager condition, whose names are the event's values."""


class Mail(Struct, frozen=True):
    to: Expression
    subject: Expression
    body: Expression
    attachments: tuple[Expression, ...]


class Notify(Struct, frozen=True):
    value: Expression


class Post(Struct, frozen=True):
    path: Expression
    parameters: Pairs = ()


class Stop(Struct, frozen=True):
    value: Expression | None
    fails: bool


Action = (
    RunProcedure
    | Set
    | Type
    | Command
    | FileAction
    | WaitForFiles
    | Wait
    | RaiseEvent
    | WaitForEvent
    | Mail
    | Notify
    | Post
    | Stop
)


class EachRows(Struct, frozen=True):
    """FOR EACH over a source: one row at a time, unless `size`, `group_by` or `period` says otherwise."""

    source: Expression
    where: Expression | None = None
    size: Expression | None = None
    group_by: tuple[str, ...] = ()
    period: Duration | None = None
    connection: Expression | None = None
    """With one, the source is a table there."""


class EachFile(Struct, frozen=True):
    pattern: Expression
    stable: Duration
    where: Expression | None = None


class EachValue(Struct, frozen=True):
    unit: str
    """NUMBER, DAY or MONTH."""
    first: Expression
    last: Expression
    stride: Expression | None = None
    business_days: bool = False
    where: Expression | None = None


class EachItem(Struct, frozen=True):
    items: Expression
    separator: Expression | None
    where: Expression | None = None


Iteration = EachRows | EachFile | EachValue | EachItem
"""The `where` of each is a request's condition: its names are fields, and its quoted strings are as written."""


class Dependency(Struct, frozen=True):
    step: str
    ending: Literal["SUCCEEDED", "FAILED", "DONE", "ENDED"]
    offset: int


class Step(Struct, frozen=True):
    name: str
    """In lower case, as in every `Dependency`."""
    action: Action
    offset: int = 0
    title: str = ""
    note: str = ""
    after: tuple[Dependency, ...] = ()
    after_any: bool = False
    when: Expression | None = None
    retries: Expression | None = None
    delay: Duration | None = None
    timeout: Duration | None = None
    optional: bool = False
    on_error: bool = False
    no_checkpoint: bool = False
    iteration: Iteration | None = None
    parallel: bool = False
    width: Expression | None = None
    keep_going: bool = False
    results: str = ""
    result_rows: str = ""
    result_files: str = ""
    text: str = ""
    """As it is written, from STEP to its last clause."""

    @property
    def is_stored(self) -> bool:
        return isinstance(self.action, RunProcedure) and self.action.stored

    @property
    def starts_child(self) -> bool:
        return isinstance(self.action, RunProcedure) and not self.action.stored

    def variable(self, ending: str) -> str:
        """Name one of the step's variables: `&&LOAD_RC` for the step `load` and the ending `RC`."""
        return f"&&{self.name}_{ending}".upper()


class Lock(Struct, frozen=True):
    name: Expression
    wait: Duration | None


class Schedule(Struct, frozen=True):
    cron: str | None
    """None for AT START, ONCE, EVERY and AFTER."""
    offset: int
    zone: str = ""
    catch_up: bool = False
    holidays: str = ""
    parameters: Pairs = ()
    every: tuple[int, str] | None = None
    """A count, and SECOND, MINUTE, HOUR or DAY."""
    first: datetime | None = None
    """FROM, or the time of ONCE, as the zone's clocks show it."""
    last: datetime | None = None
    due_within: float | None = None
    """In seconds."""
    follows: tuple[str, ...] = ()
    """The procedures that AFTER names."""


class Flow(Struct, frozen=True):
    steps: tuple[Step, ...]
    title: str = ""
    note: str = ""
    single_instance: bool = False
    locks: tuple[Lock, ...] = ()
    schedules: tuple[Schedule, ...] = ()
    timeout: Duration | None = None
