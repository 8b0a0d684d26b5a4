"""Reports a run's readings, loads and failures to the store, which decides when a listener's files are used up.

The rules are in `store/listenings.py`. A run that has met no listener tells nothing.
"""

import itertools
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from msgspec import msgpack

from agentsrv import listener_messages as said
from agentsrv.data.connectors.databases.sessions import sessions_of
from agentsrv.data.core.attempts import Attempt
from agentsrv.listener_messages import AtWork, ListenerRequest, UsedFile
from agentsrv.messages import AboutListeners, Request, Start
from agentsrv.project.files import file_error, put_on_disk
from agentsrv.project.folder import is_remote
from agentsrv.project.taken_files import Disk, discard, place_of
from agentsrv.project.testing.writes import OutsideCopy

if TYPE_CHECKING:
    from agentsrv.data.connectors.databases.session import Session
    from agentsrv.data.core.workspace import Workspace

T = TypeVar("T")

_NAMES_SHOWN = 5


@dataclass(eq=False)
class Reader:
    """A command, a -READFILE or an iteration, with the listenings that it has made."""

    attempt: Attempt
    """An iteration has its own, since the steps of a flow share their procedure's."""
    listenings: list[int] = field(default_factory=list)
    is_complete: bool = True
    """False if a limit has kept it from some rows."""
    loads: list["_Load"] = field(default_factory=list)
    on_load_ended: Callable[[], None] | None = None


@dataclass(eq=False)
class _Load:
    path: str
    reader: Reader | None
    is_committed: bool | None = None


_reader: ContextVar[Reader | None] = ContextVar("reader", default=None)


def current_reader() -> Reader | None:
    return _reader.get()


def is_listening() -> bool:
    """Whether the running command reads a listener."""
    reader = _reader.get()
    return bool(reader and reader.listenings)


def note_rows_unread() -> None:
    """Note that a limit keeps the running command from some rows, so that it does not use its files up."""
    if reader := _reader.get():
        reader.is_complete = False


@contextmanager
def read_by(reader: Reader | None) -> Iterator[None]:
    token = _reader.set(reader)
    try:
        yield
    finally:
        _reader.reset(token)


def ask(request: ListenerRequest, answer: type[T], workspace: "Workspace") -> T:
    return msgpack.decode(workspace.ask_journal(AboutListeners(request)).entry or b"", type=answer)


def files_at(workspace: "Workspace", *paths: str) -> Disk:
    """The way to a listener's files, given its folder and its archive."""
    if not any(map(is_remote, paths)):
        return Disk(workspace.project)
    from agentsrv.data.listeners.remote_files import AnyFiles

    return AnyFiles(workspace)


def release_command(run: int) -> str:
    return f"agentsrv listeners release {run}"


class Claims:
    def __init__(self, start: Start, tell: Callable[[Request], None], calls: Callable[[], Collection[str]]) -> None:
        # `tell` sends a request without waiting. `calls` gives the paths of the asynchronous calls under way.
        self.journal = start.journal
        self.may_hold = start.call.may_hold_files
        """Whether the top run may hold files, as far as this run can have their rows."""
        self.news = 0
        """Rises whenever this run or a child of it listens, or notes a failure."""
        self._run = start.run
        self._tell = tell
        self._calls = calls
        self._load_numbers = itertools.count(1)
        self._news_at_last_commit: int | None = None
        self._listeners: dict[str, Collection[str]] = {}
        """The procedures at work that have listened, each with the calls that were under way before that."""
        self._unsynced: set[str] = set()
        """Lasting files that may have the rows, and their folders. They reach the disk before any source goes."""

    def note_news(self) -> None:
        self.may_hold = True
        self.news += 1

    def at_work(self, procedure: str) -> AtWork:
        """The procedures whose files a listening must leave: any beside this one, or whose calls may have the rows."""
        calls = set(self._calls())
        self._listeners.setdefault(procedure, calls)
        busy = (
            other
            for other, earlier in list(self._listeners.items())
            if not said.is_under(procedure, other)
            or any(call.startswith(f"{other}[") for call in calls.difference(earlier))
        )
        return AtWork(procedure, tuple(busy))

    def end_reading(self, reader: Reader, *, is_complete: bool) -> None:
        if reader.listenings:
            self._send(said.EndReading(reader.attempt.path, reader.listenings, is_complete and reader.is_complete))

    def reopen_iteration(self, path: str) -> None:
        self.note_news()
        self._send(said.Reopen(path))

    def end_iteration(self, path: str, *, is_complete: bool) -> None:
        self._listeners.pop(path, None)
        self._send(said.EndReading(path, None, is_complete))

    def end_procedure(self, path: str) -> None:
        self._listeners.pop(path, None)

    def checkpoint(self, path: str) -> None:
        """Note that a resume will not repeat what has been done under that path."""
        self._send(said.Checkpoint(path))

    def failed(self, path: str) -> None:
        """Note that a load, step or child has failed."""
        if self.may_hold:
            self.note_news()
            self._send(said.Note(path, "failed"))

    @contextmanager
    def command(self, workspace: "Workspace", is_load: Callable[[], bool]) -> Iterator[None]:
        """Run a command. One that both reads a file and commits its rows uses it up, whatever the run does later."""
        reader = Reader(workspace.attempt)
        try:
            with read_by(reader):
                yield
        except BaseException:
            if self.may_hold and (reader.loads or is_load()):
                self.failed(reader.attempt.path)
            self.end_reading(reader, is_complete=False)
            raise
        self.end_reading(reader, is_complete=True)
        for load in reader.loads:
            # A transaction may also end in a way that its session does not see, such as MariaDB's DDL.
            committed = partial(self._end_load, load, True)
            if load.is_committed is None and not sessions_of(workspace).after_commit(committed):
                committed()
        if reader.listenings and reader.is_complete and reader.loads:
            reader.on_load_ended = partial(self._use_up_if_committed, reader, workspace)
            reader.on_load_ended()

    def commits_with(self, session: "Session") -> None:
        """Note a load before its commit, which is that of the session's open transaction."""
        if self.may_hold:
            session.when_ended(self.begin_load(session.workspace))

    @contextmanager
    def loading(self, workspace: "Workspace") -> Iterator[None]:
        """Note a load that is committed within this block, or fails."""
        if not self.may_hold or (self.news == self._news_at_last_commit and not is_listening()):
            yield
            return
        news, ended = self.news, self.begin_load(workspace)
        try:
            yield
        except Exception:
            ended(False)
            raise
        ended(True)
        self._news_at_last_commit = news

    def begin_load(self, workspace: "Workspace") -> Callable[[bool], None]:
        """Note a load before its commit. Gives what to call once it is known whether there was one."""
        load = _Load(f"{workspace.attempt.path}[load {self._run}.{next(self._load_numbers)}]", current_reader())
        workspace.ask_journal(AboutListeners(said.Note(load.path, "load")))
        if load.reader:
            load.reader.loads.append(load)
        return partial(self._end_load, load)

    def wrote(self, path: str) -> None:
        if self.may_hold:
            self._unsynced.update((path, os.path.dirname(path)))

    def put_files_on_disk(self) -> None:
        while self._unsynced:
            with suppress(KeyError, OSError):  # another thread may have taken it, or it may have been moved on
                put_on_disk(self._unsynced.pop())

    def discard(self, files: list[UsedFile], workspace: "Workspace") -> None:
        if not files:
            return
        self.put_files_on_disk()
        folders, unreached = set(), []
        for used in files:
            shown = used.file.path
            folders |= {
                os.path.dirname(place_of(used.file, workspace.project)),
                workspace.project.absolute(used.file.archive),
            }
            try:
                if not (discard(used, files_at(workspace, shown, used.file.archive)) or used.is_leftover):
                    workspace.log("warning", [f"{shown} has changed since it was read, so it is left where it is"])
            except OutsideCopy as error:
                raise file_error("discard the loaded file", shown, error) from None
            except OSError as error:
                workspace.log("warning", [file_error("discard the loaded file", shown, error).message])
                if is_remote(shown):  # it may have left no record, so the next listening must try again
                    unreached.append(used)
        self._unsynced |= folders  # or a power failure could bring back a file that the store no longer knows
        self.put_files_on_disk()
        discarded = [(used.listening, used.file.path) for used in files if used not in unreached]
        workspace.ask_journal(AboutListeners(said.Discarded(discarded)))

    def finish(self, workspace: "Workspace") -> None:
        """Discard the files that the top run has used up, and say why others stay. The run is about to succeed."""
        finishing = ask(said.Finish(), said.Finishing, workspace)
        self.discard(finishing.used, workspace)
        doubt = "a load, step or child failed or was left out, and other loads were committed, so no run takes these"
        reasons = {
            "nothing was loaded, so the listener leaves its files for next time": finishing.unloaded,
            "not every row was loaded, so the listener leaves its files for next time": finishing.unfinished,
            f"{doubt} files until you remove them or give the command {release_command(self._run)}": finishing.waiting,
        }
        for reason, paths in reasons.items():
            if paths:
                more = f" and {len(paths) - _NAMES_SHOWN:,} more" if len(paths) > _NAMES_SHOWN else ""
                workspace.log("warning", [f"{reason}: {', '.join(paths[:_NAMES_SHOWN])}{more}"])

    def _end_load(self, load: _Load, is_committed: bool) -> None:
        if load.is_committed is None:
            load.is_committed = is_committed
            if not is_committed:
                self.note_news()
            self._send(said.EndLoad(load.path, is_committed))
            if load.reader and load.reader.on_load_ended:
                load.reader.on_load_ended()

    def _use_up_if_committed(self, reader: Reader, workspace: "Workspace") -> None:
        if all(load.is_committed for load in reader.loads):
            self.put_files_on_disk()
            self.discard(ask(said.UseUp(reader.listenings), list[UsedFile], workspace), workspace)

    def _send(self, request: ListenerRequest) -> None:
        self._tell(AboutListeners(request))


def claims_of(workspace: "Workspace") -> Claims:
    return workspace.run_state(Claims)
