"""The files that -READ, -READFILE and -WRITE have open."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from typing import TextIO, TypeVar

from agentsrv.agent.agent import Agent
from agentsrv.agent.dialogue.frame import Frame
from agentsrv.agent.dry_run import Undecided
from agentsrv.data.connectors.locations import exists, target_file
from agentsrv.data.core.datasets import note_file
from agentsrv.data.core.waiting import wait_for_lock
from agentsrv.data.listeners.claims import Reader, read_by
from agentsrv.data.repeating.target_names import TargetName
from agentsrv.data.repeating.target_notes import note_change
from agentsrv.data.repeating.undone_steps import note_written
from agentsrv.data.sources.names import key_among, named
from agentsrv.project import live_databases
from agentsrv.project.appending import Appender, ends_with
from agentsrv.project.files import Draft, file_error
from agentsrv.project.folder import is_remote
from agentsrv.project.location_paths import is_web
from agentsrv.project.path_limits import safe_path
from agentsrv.state import Bookmark, FileDef
from fexlang.connectors import may_be_packed
from fexlang.errors import Code, FexError, Place, suggestion
from fexlang.file_types import is_code, line_of_code
from fexlang.nodes import FileName
from fexlang.values import Value, plain, stripped

_UNDECODED = re.compile("[\udc80-\udcff]")
_BUFFER = 65536
_LONGEST_RECORD = 1_000_000


class OpenFile:
    def __init__(self, frame: Frame) -> None:
        self.owner = frame
        self.noclose = False

    def close(self) -> None:
        pass

    def abandon(self) -> None:
        """Close after a failure."""
        self.close()

    def place(self, *, failed: bool) -> tuple[str, int] | None:
        """Give the file's use and position, if a console's next command could go on with it."""
        return None


class LeftOpen(OpenFile):
    """Stands for a file of a console's last command until it is used again, and is closed by whatever closes files."""

    def __init__(self, frame: Frame, mark: Bookmark) -> None:
        super().__init__(frame)
        self.mark = mark
        self.noclose = mark.noclose

    def place(self, *, failed: bool) -> tuple[str, int]:
        return self.mark.use, self.mark.position


class LineReader(OpenFile):
    def __init__(self, frame: Frame, name: str, position: int | None = None) -> None:
        super().__init__(frame)
        agent, name = frame.agent, name.upper()
        if agent.run.dry_run:
            agent.run.dry_run.read_file()
        hold = None if name in agent.state.filedefs else agent.state.holds.get(name)
        if hold and hold.path.endswith(".parquet"):
            message = f"{name} is not a text file: use -READFILE, or hold it with FORMAT ALPHA"
            raise FexError(Code.READ_FAILED, message)
        definition = FileDef(hold.path, limit=hold.limit) if hold else _filedef(agent, name, Code.READ_FAILED)
        self._shown = definition.path
        self._number = 0
        self._length = definition.record_length if definition.fixed else 0
        self._line_is_open = False
        try:
            path = agent.finder.file_of(definition)
            agent.truncations.before_file_use(path, agent)
            live_databases.refuse(path)
            if definition.is_pattern and not (is_web(path, agent.project) or exists(path, agent)):
                raise FexError(Code.READ_FAILED, f"-READ cannot read the pattern {self._shown}; use -READFILE")
            self._file = _open_copy(path, agent) if may_be_packed(path) or is_remote(path) else _open_text(path)
        except OSError as error:
            raise file_error("read", self._shown, error, Code.READ_FAILED) from None
        note_file(agent, path)
        for _ in range(position or 0):
            self.read()

    def place(self, *, failed: bool) -> tuple[str, int]:
        return LineReader.__name__, self._number

    def read(self) -> str | None:
        """Read the next record, or None at the end. Fixed records need no line end between them."""
        record = self._file.readline(self._length or _LONGEST_RECORD + 1)
        while self._line_is_open and record in ("\r", "\n", "\r\n"):
            self._line_is_open, record = record == "\r", self._file.readline(self._length)
        self._line_is_open = bool(self._length) and not record.endswith("\n")
        self._number += 1
        if len(record) > _LONGEST_RECORD:
            raise self._fault(f"a record may be {_LONGEST_RECORD:,} characters long at most")
        if _UNDECODED.search(record):
            raise self._fault("this is not UTF-8 text; save the file as UTF-8")
        return record.rstrip("\r\n") if record else None

    def close(self) -> None:
        self._file.close()

    def _fault(self, message: str) -> FexError:
        return FexError(Code.READ_FAILED, message, place=Place(self._shown, self._number))


class RowReader(OpenFile):
    """Reads a copy of a synonym's rows, so that nothing done meanwhile can change them."""

    def __init__(self, frame: Frame, source: FileName, position: int | None = None) -> None:
        if frame.agent.run.dry_run:
            raise Undecided  # reading a source may use it up
        from agentsrv.data.connectors.holds import row_count
        from agentsrv.data.rows import field_names
        from agentsrv.data.selection import select_rows

        super().__init__(frame)
        self.noclose = True
        self._reader = Reader(frame.agent.attempt)
        try:
            with read_by(self._reader):
                self._hold = select_rows(source, frame.agent)[0]
            self._count = row_count(self._hold, frame.agent) if self._reader.listenings else None
            """How many rows a listener has given, until the last has been read."""
        finally:
            frame.agent.claims.end_reading(self._reader, is_complete=False)
        self.names = field_names(self._hold)
        self._seen = position or 0
        """How many rows from the first have been read, with none left out."""
        self._rows: Iterator[tuple[str, ...]] = iter(())
        self._next = position or 0
        self._started = False

    def place(self, *, failed: bool) -> tuple[str, int]:
        return RowReader.__name__, self._next

    def read(self, number: int | None) -> tuple[str, ...] | None:
        """The next row, or the one with that number."""
        from agentsrv.data.rows import read_rows

        position = self._next if number is None else number - 1
        if position < 0:
            return None
        if position != self._next or not self._started:
            self._rows = read_rows(self._hold, self.owner.agent, position, padded=True)
        self._next, self._started = position + 1, True
        self._seen += position == self._seen
        if self._count is not None and self._seen >= self._count:
            self._count = None
            self.owner.agent.claims.end_reading(self._reader, is_complete=True)
        return next(self._rows, None)

    def close(self) -> None:
        if all(hold.path != self._hold.path for hold in self.owner.agent.state.holds.values()):
            self.owner.agent.run.work.discard(self._hold)


class LineWriter(OpenFile):
    """Writes -WRITE's records: appended at once under a lock, or to a draft that replaces the file on closing.

    Those for a remote file always go to a draft, which on closing replaces the file or is appended to it.
    """

    def __init__(self, frame: Frame, name: str, position: int | None = None) -> None:
        super().__init__(frame)
        self.used_by_putddrec = False
        self._definition = _filedef(frame.agent, name.upper(), Code.WRITE_FAILED)
        self._path = frame.agent.finder.file_of(self._definition)
        if may_be_packed(self._path):
            from agentsrv.data.connectors.archives import refuse_writing_packed

            refuse_writing_packed(self._path, "-WRITE", frame.agent)
        target = TargetName.of_file(self._path, frame.agent)
        self._holds_code = is_code(self._path) or is_code(target.place)
        self._pending = bytearray()
        self._draft: Draft | None = None
        self._appender = Appender(
            self._path,
            partial(wait_for_lock, frame.agent),
            partial(frame.agent.finder.check, self._path, self._definition.limit),
        )
        frame.agent.truncations.before_file_use(self._path, frame.agent)
        release_files(frame.agent, self._path)  # it may be open under another name
        self._file = target_file(self._path, frame.agent)
        self._appends = self._definition.append or position is not None
        try:
            live_databases.refuse(self._path)
            if self._appends:
                note_written(frame.agent, target)
                self._open_to_append()
            else:
                note_change(frame.agent, target)
                self._draft = Draft(self._file.path)
        except OSError as error:
            raise self._fault(error) from None
        frame.agent.wrote(self._path)

    def place(self, *, failed: bool) -> tuple[str, int] | None:
        return None if failed and not self._appends else (LineWriter.__name__, 0)

    def write(self, value: Value) -> None:
        self.owner.agent.truncations.before_file_use(self._path, self.owner.agent)
        record = line_of_code(value) if self._holds_code else plain(value)
        if self._definition.fixed and (length := self._definition.record_length):
            record = record.rstrip(" ").ljust(length)
            if len(record) > length:
                message = f"the record has {len(record)} characters, but LRECL is {length} for {self._definition.path}"
                raise FexError(Code.WRITE_FAILED, message)
        self._pending += record.encode() + b"\n"
        try:
            if self._draft is None and is_remote(self._path):
                self._draft = Draft(self._file.path)
            if self._draft is None or len(self._pending) > _BUFFER:
                self._flush()
        except OSError as error:
            raise self._fault(error) from None

    def publish(self) -> None:
        """Put what has been written so far in place, and go on by appending."""
        if self._draft:
            self.close()
            try:
                self._open_to_append()  # so that nobody takes the file for complete
            except OSError as error:
                raise self._fault(error) from None

    def release(self, path: str | None) -> None:
        """Close the file until the next record, if it has that path or is in that folder; with no path, in any case."""
        real_path = os.path.realpath(self._path)
        if path is not None and os.path.realpath(path) not in (real_path, os.path.dirname(real_path)):
            return
        if os.path.isfile(real_path) or not os.path.exists(real_path):  # closing a pipe would end its reader's input
            self.close()

    def close(self) -> None:
        try:
            self._flush()
            if self._draft:
                self.owner.agent.finder.file_of(self._definition)  # a link may have appeared since it was opened
                with self._file.turn() if self._appends else nullcontext(), self._as_load():
                    self._draft.commit(append=self._appends, line_end=b"\n")
                    self._file.publish()
                os.close(self._draft.descriptor)
                self._draft, self._appends = None, True
        except OSError as error:
            raise self._fault(error) from None
        finally:
            self._let_go()

    def abandon(self) -> None:
        """Drop a draft that would replace the file. Records to append are kept, as those for a local file have been."""
        agent = self.owner.agent
        if self._draft and self._appends and self._draft.descriptor >= 0 and not agent.scope.cancelled:
            try:
                self.close()
            except FexError as error:
                agent.log("warning", [error.message])
        self._let_go()

    def _open_to_append(self) -> None:
        if not is_remote(self._path):
            self._appender.open()

    def _let_go(self) -> None:
        self._appender.close()
        if self._draft:
            descriptor, self._draft.descriptor = self._draft.descriptor, -1
            with suppress(OSError):
                os.close(descriptor)
            self._draft.discard()

    def _flush(self) -> None:
        if self._draft:
            _write_all(self._draft.descriptor, self._pending)
        elif self._pending:
            record, self._pending = self._pending, bytearray()  # the rest of one that failed must not follow later
            with self._appender.turn() as size, self._as_load():
                if size and not self._appender.has_added and _lacks_line_end(self._path, size):
                    record[:0] = b"\n"
                _write_all(self._appender.descriptor, record)

    def _as_load(self) -> AbstractContextManager[None]:
        return self._noted_load() if self.owner.agent.claims.may_hold else nullcontext()

    @contextmanager
    def _noted_load(self) -> Iterator[None]:
        """Note the write as a load of its own, and not of the command that may have asked for the file."""
        agent = self.owner.agent
        with read_by(None), agent.claims.loading(agent):
            yield
        agent.claims.wrote(self._path)

    def _fault(self, error: OSError) -> FexError:
        self.owner.agent.claims.failed(self.owner.agent.attempt.path)
        return file_error("write", self._definition.path, error, Code.WRITE_FAILED)


File = TypeVar("File", LineReader, LineWriter, RowReader)
Lines = TypeVar("Lines", LineReader, LineWriter)


def open_file(frame: Frame, written: Value, kind: type[Lines], noclose: bool) -> Lines:
    """Open the file of that name, unless it is open for the same use already."""
    name = safe_path(written).strip()
    return _opened(frame, name.upper(), kind, noclose, lambda position: kind(frame, name, position))


def open_rows(frame: Frame, written: Value, connection: Value | None) -> RowReader:
    """Open the rows of a synonym, or of a table in a connection, unless they are open already."""
    source = named(stripped(written), connection)

    def reader(position: int | None) -> RowReader:
        if not (source.connection or isinstance(written, str) or frame.agent.run.dry_run):
            from agentsrv.data.sources.lookup import checked_name

            checked_name(stripped(written), frame.agent)
        return RowReader(frame, source, position)

    return _opened(frame, key_of_open(source, frame.agent), RowReader, True, reader)


def key_of_open(source: FileName, agent: Agent) -> str:
    """The name under which the agent has a source open, or would have."""
    return key_among(agent.open_files, source, agent) if source.connection else source.name.upper()


def _opened(frame: Frame, key: str, kind: type[File], noclose: bool, open_at: Callable[[int | None], File]) -> File:
    files = frame.agent.open_files
    file: OpenFile | None = files.get(key)
    if not isinstance(file, kind):
        if file:
            files.pop(key).close()
        left = file.mark if isinstance(file, LeftOpen) and file.mark.use == kind.__name__ else None
        owner = file.owner if file and left else frame
        try:
            file = files[key] = open_at(left.position if left else None)
        except FexError as error:
            raise frame.suspecting_run(error) from None
        file.owner = owner
        noclose |= bool(left and left.noclose)
    file.noclose |= noclose
    return file


def close_at_run(agent: Agent) -> None:
    for name in [name for name, file in agent.open_files.items() if not file.noclose]:
        agent.open_files.pop(name).close()


def close_at_end(frame: Frame, *, failed: bool) -> None:
    files = frame.agent.open_files
    for name in [name for name, file in files.items() if file.owner is frame]:
        file = files.pop(name)
        place = file.place(failed=failed) if frame.in_console else None
        if failed:
            file.abandon()
        else:
            file.close()
        if place:
            state = frame.agent.state
            state.console_files[name] = Bookmark(*place, file.noclose, state.filedefs.get(name))


def publish_drafts(agent: Agent) -> None:
    """Put -WRITE's drafts in place, for another program that expects to find what the procedure has written."""
    for file in agent.open_files.values():
        if isinstance(file, LineWriter):
            file.publish()


def release_files(agent: Agent, path: str | None = None) -> None:
    """Let a command, step or child of this run have what -WRITE has open: everything, or one file or folder."""
    for file in agent.open_files.values():
        if isinstance(file, LineWriter):
            file.release(path)


def _open_text(path: str) -> TextIO:
    return open(path, encoding="utf-8-sig", errors="surrogateescape", newline="\n")


def _open_copy(path: str, agent: Agent) -> TextIO:
    """Open a packed or remote file. The work file loses its name at once, and so lasts until it is closed."""
    from agentsrv.data.connectors.archives import input_file, is_packed
    from agentsrv.data.core.read_retries import run_reading

    if not (is_packed(path) or is_remote(path)):
        return _open_text(path)
    return run_reading(agent, lambda: _open_text(input_file(path, agent).version.path))


def _write_all(descriptor: int, data: bytearray) -> None:
    while data:
        del data[: os.write(descriptor, data)]


def _lacks_line_end(path: str, size: int) -> bool:
    """Whether the last line is unended, as editors leave it. A log that may not be read counts as ended."""
    with suppress(PermissionError, FileNotFoundError):
        return not ends_with(path, size, b"\n")
    return False


def _filedef(agent: Agent, name: str, code: Code) -> FileDef:
    if definition := agent.state.filedefs.get(name):
        return definition
    raise FexError(code, f"{name} has no FILEDEF in this agent{suggestion(name, agent.state.filedefs)}")
