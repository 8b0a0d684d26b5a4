"""Runs a request within its limit of bad records, and repeats it if a quick reader fails or a format must widen."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from agentsrv.data.core.duckdb_session import QueryError
from agentsrv.data.core.reading import Reading
from agentsrv.data.core.relation import Column
from agentsrv.data.core.workspace import Workspace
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


class OvertakenError(FexError):
    """A SINCE load's target has got a new greatest value while the source was read, so the load starts again."""


def run_reading(workspace: Workspace, work: Callable[[], Answer], reading: Reading | None = None) -> Answer:
    """Call `work`, which opens sources, scans them and writes a target, with `reading` as the workspace's.

    More bad records than its `error_limit` fail it with the file, line and field; fewer are left out of the scans.
    A large file is checked while it is read, so `work` is called a second time if that file turns out to need a closer
    look: it must show nothing before its last query ends.

    Outside this function a scan allows no bad record, and checks its file in a pass of its own.
    """
    reading = reading or Reading()
    reading.may_repeat = not reading.allows_bad_records
    reading.versions |= workspace.reading.versions  # what an enclosing request has read must not change either
    with reading_as(reading, workspace):
        while True:
            try:
                return work()
            except Redescribed:
                pass
            except QueryError as error:
                may_be_the_file = reading.is_unchecked and error.code not in (Code.CANCELLED, Code.OUT_OF_MEMORY)
                if not (reading.may_repeat and may_be_the_file):
                    raise
                reading.may_repeat = False


@contextmanager
def reading_as(reading: Reading, workspace: Workspace) -> Iterator[None]:
    """Make the reading the workspace's, and remove its work files afterwards."""
    workspace.readings.append(reading)
    try:
        yield
    finally:
        workspace.readings.pop()
        for path in reading.scratch:
            Path(path).unlink(missing_ok=True)


def refuse_changed_sources(workspace: Workspace) -> None:
    """Fail if a file has changed since it was checked. It may have been misread, so there must be no result."""
    for version in workspace.reading.versions:
        if not version.unchanged():
            shown = workspace.project.relative(version.stored_path)
            raise FexError(Code.FILE_ERROR, f"{shown} changed while it was being read; run the request again")
