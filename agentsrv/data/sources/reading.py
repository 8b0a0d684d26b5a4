"""Runs a request under its rules for bad records."""

from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

from agentsrv.data.database import QueryError
from agentsrv.data.holds import concatenate, empty_hold
from agentsrv.data.relation import Column
from agentsrv.data.sources.versions import Version
from agentsrv.data.workspace import Workspace
from agentsrv.state import Hold
from fexlang.errors import Code, FexError
from fexlang.formats import parse_format

Answer = TypeVar("Answer")

REJECT_COLUMNS = (
    Column("REJECT_REASON", parse_format("A255V")),
    Column("REJECT_LINE", parse_format("I11"), missing=True),
    Column("REJECT_TEXT", parse_format("A4096V"), missing=True),
)


class Redescribed(FexError):
    """A source has found that its fields need wider formats, and will have those when it is next opened."""


class Reading:
    """What one request has read so far."""

    def __init__(self, error_limit: int = 0, rejects: str = "", *, hopeful: bool = False) -> None:
        self.error_limit = error_limit
        self.rejects = rejects
        self.rejected = 0
        self.rejected_records: list[Hold] = []
        self.rejected_columns: tuple[Column, ...] = REJECT_COLUMNS
        """Those of a REJECTS file with no rows."""
        self.hopeful = hopeful
        """Whether a scan may take a file to be clean, and fail the query if it is not."""
        self.hoped = False
        self.versions: set[Version] = set()
        self.scratch: list[str] = []
        """Work files that only this request needs."""
        self._made: dict[Hashable, Any] = {}
        self.checks: list[Future[bool]] = []

    def check_meanwhile(self, is_clean: Callable[[], bool]) -> None:
        """Test part of the hope beside the query, so that no core waits for it."""
        thread = ThreadPoolExecutor(1)
        self.checks.append(thread.submit(is_clean))
        thread.shutdown(wait=False)

    def confirm_hope(self) -> None:
        if not all(check.result() for check in self.checks):
            raise QueryError(Code.RECORD_UNREADABLE, "a file needs a closer look")

    def once(self, key: Hashable, make: Callable[[], Answer]) -> Answer:
        """However often the request opens a source, its pipe is read and its bad records are counted once."""
        if key not in self._made:
            self._made[key] = make()
        made: Answer = self._made[key]
        return made


_current: ContextVar[Reading | None] = ContextVar("reading", default=None)


def current_reading() -> Reading:
    return _current.get() or Reading()


def run_reading(
    workspace: Workspace, work: Callable[[], Answer], *, error_limit: int = 0, rejects: str = ""
) -> tuple[Answer, int]:
    """Call `work`, which opens sources, scans them and writes a target. Returns its answer and the bad records' number.

    More than `error_limit` bad records fail it with the file, line and field; fewer are left out of the scans. They
    are held under the name `rejects`, also after a failure. A large file is checked while it is read, so `work` is
    called a second time if that file turns out to need a closer look: it must show nothing before its last query ends.

    Outside this function a scan allows no bad record, and checks its file in a pass of its own.
    """
    reading = Reading(error_limit, rejects, hopeful=not (error_limit or rejects))
    enclosing = current_reading()  # what it has read must not change, or prove bad, either
    reading.versions |= enclosing.versions
    token = _current.set(reading)
    try:
        while True:
            reading.checks = list(enclosing.checks)
            try:
                answer = work()
                reading.confirm_hope()
                return answer, reading.rejected
            except Redescribed:
                pass
            except QueryError as error:
                if not (reading.hopeful and reading.hoped) or error.code in (Code.CANCELLED, Code.OUT_OF_MEMORY):
                    raise
                reading.hopeful = False
    finally:
        _current.reset(token)
        for path in reading.scratch:
            Path(path).unlink(missing_ok=True)
        if rejects:
            holds = reading.rejected_records or [empty_hold(reading.rejected_columns, workspace)]
            _keep_rejects(rejects.upper(), holds[0] if len(holds) == 1 else concatenate(holds, workspace), workspace)


def _keep_rejects(name: str, hold: Hold, workspace: Workspace) -> None:
    """If there are any, they are a result of the run too, which outlasts the agent."""
    from agentsrv.data.rows import csv_of, row_count  # it reads through this module

    workspace.keep(name, hold)
    if row_count(hold, workspace):
        workspace.publish(name, csv_of(hold, workspace), "text/csv", shown=False)


def refuse_changed_sources(workspace: Workspace) -> None:
    """A file that changed after it was checked may have been misread, so its request must leave no result."""
    current_reading().confirm_hope()
    for version in current_reading().versions:
        if not version.unchanged():
            shown = workspace.project.relative(version.path)
            raise FexError(Code.FILE_ERROR, f"{shown} changed while it was being read; run the request again")
