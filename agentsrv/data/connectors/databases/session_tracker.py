"""Copies a database session's settings and temporary objects into the agent's state, and gives them to new sessions.

After SQL, what has changed in the session goes into the state of the procedure that sent it. So it reaches the
checkpoint and the steps' recorded changes. Before a use, the session gets what the state holds and it has not had.
Values are kept, and not the statements that set them, so a value from a query or the clock comes back the same.
"""

import re
import time
from typing import TYPE_CHECKING

from agentsrv.protocol import step_path
from agentsrv.state import AgentState, SessionItem
from fexlang.errors import Code, FexError

if TYPE_CHECKING:
    from agentsrv.data.connectors.databases.session import Session
    from agentsrv.data.connectors.engines.generic.session_reader import Held

_WRITTEN_TABLE = re.compile(
    r"\b(?:INTO|UPDATE|DELETE\s+FROM|TRUNCATE|ALTER|INSERT|REPLACE|COPY)\s+(?:(?:TABLE|ONLY|IGNORE|INTO|OR\s+\w+)\s+)*"
    r"""(?:[\w"`]+\.)?["`\[]?([\w$]+)""",
    re.IGNORECASE,
)
_SETS = re.compile(r"\b(SET|USE|PRAGMA|set_config)\b", re.IGNORECASE)


class Tracker:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self.reader = session.engine.session_reader(session.driver)
        self.is_stale = False
        """Whether the session may have changed since it was last read."""
        self._was_read_in_transaction = False
        self._found: dict[str, Held] = {}
        self._had: set[int] = set()
        """The serials of the items that this session has made or been given."""
        self._changed_by: dict[str, str] = {}
        """For each name, the path of the procedure that changed it last."""
        self._written: set[str] = set()
        self._to_undo: dict[str, list[SessionItem]] = {}
        """For each name that a failed try has changed, its items from before that try."""

    @property
    def holds_temporary_objects(self) -> bool:
        return any(found.make is None for found in self._found.values())

    @property
    def holds_locks(self) -> bool:
        return any(found.is_lock for found in list(self._found.values()))

    def before(self, statement: str) -> None:
        self.is_stale |= self.reader.before(statement)
        if self.holds_temporary_objects:
            for table in _WRITTEN_TABLE.findall(statement):
                self.writes(table)

    def writes(self, table: str) -> None:
        """Note that a table's rows change. If it is a temporary one, making it again takes this procedure too."""
        self._written.add(table.lower())

    def record(self, statement: str = "") -> None:
        """Put what has changed in the session into the running procedure's state."""
        in_transaction = self._session.driver.in_transaction
        has_ended = self._was_read_in_transaction and not in_transaction  # a rollback may undo settings too
        if not (self.is_stale or has_ended or (self._written and self.holds_temporary_objects)):
            self._written.clear()
            return
        earlier = self._found
        self._read()
        self._was_read_in_transaction = in_transaction
        for name in earlier.keys() - self._found.keys():
            self._note(name, "", is_forgotten=earlier[name].make is None)
        for name, found in self._found.items():
            if found != earlier.get(name) or self._is_meant(name, found, statement):
                self._note(name, found.make)
        self._written.clear()

    def begin_try(self, path: str, state: AgentState) -> None:
        """Have the next use undo what earlier tries of the step at `path` did. `state` is what it starts from."""
        for name, changed_by in list(self._changed_by.items()):
            if _is_within(changed_by, path):
                self._to_undo[name] = [item for item in self._items(state) if item.name == name]

    def catch_up(self) -> None:
        """Give the session what the running procedure's state holds and it has not had, or refuse."""
        is_changed = self._undo_failed_tries()
        lacking = [item for item in self._items(self._session.workspace.state) if item.serial not in self._had]
        lacking.sort(key=lambda item: item.serial)
        try:
            if gone := [item for item in lacking if item.statement is None]:
                raise self._refusal(gone)
            for item in lacking:
                is_changed = True
                self._make(item)
        finally:
            if is_changed and not self._session.driver.broken:
                self._read()

    def _items(self, state: AgentState) -> list[SessionItem]:
        return [item for item in state.session_items.values() if item.connection == self._session.state_key]

    def _read(self) -> None:
        with self._session.undone_alone():
            self._found = self.reader.read()
        self.is_stale = False

    def _is_meant(self, name: str, found: "Held", statement: str) -> bool:
        """Whether the command has written this table, or set this to the value that another step had given it."""
        if found.make is None:
            return found.word.lower() in self._written
        if not (_SETS.search(statement) and found.word.lower() in statement.lower()):
            return False
        own = self._session.workspace.state.session_items.get(f"{self._session.state_key} {name}")
        return own is None or own.statement != found.make

    def _note(self, name: str, statement: str | None, *, is_forgotten: bool = False) -> None:
        workspace, connection = self._session.workspace, self._session.state_key
        items, key, path = workspace.state.session_items, f"{connection} {name}", workspace.attempt.path
        self._changed_by[name] = path
        if statement is None:  # every step that had a part in it must run again
            items.pop(key, None)
            key += f" in {step_path(path)}"
        else:
            for other in [other for other, item in items.items() if (item.connection, item.name) == (connection, name)]:
                del items[other]
        if is_forgotten:
            return
        place = items[key].place if key in items else str(workspace.place)
        items[key] = SessionItem(connection, name, statement, time.time_ns(), place, path)
        self._had.add(items[key].serial)

    def _undo_failed_tries(self) -> bool:
        """Take from the session what failed tries have set up, and tell whether there was anything."""
        was_needed = bool(self._to_undo)
        while self._to_undo:
            name, items = self._to_undo.popitem()
            self._changed_by.pop(name, None)
            is_older = any(item.statement is None for item in items)
            if name in self._found and is_older:
                continue  # its rows are as the failed try left them, like those of any table
            self._had.difference_update(item.serial for item in items)
            self._take_away(name)
        return was_needed

    def _take_away(self, name: str) -> None:
        if found := self._found.pop(name, None):
            self._run(found.undo)

    def _make(self, item: SessionItem) -> None:
        session, found = self._session, self._found.get(item.name)
        try:
            if not found or found.make != item.statement:
                with session.explained():
                    self._take_away(item.name)
                    self._run(item.statement)
        except FexError as error:
            if session.driver.broken:
                raise
            message = f"{item.name}, from {item.place}, could not be made again; put that right, or run afresh"
            raise FexError(Code.CHOICE_NEEDED, f"{message}: {error.message}") from None
        self._had.add(item.serial)

    def _run(self, statement: str | None) -> None:
        if statement:
            self.reader.before(statement)
            with self._session.undone_alone():
                self._session.driver.run(statement).close()
            self.reader.after(statement)

    def _refusal(self, items: list[SessionItem]) -> FexError:
        here, first = self._session.workspace.attempt.path, items[0]
        ways = " ".join(dict.fromkeys(_way_on(item.path, here) for item in items))
        message = f"{first.name}, from {first.place}, went with an earlier session; resume with {ways} to make it again"
        return FexError(Code.CHOICE_NEEDED, f"{self._session.connection.name}: {message}")


def _way_on(made_in: str, here: str) -> str:
    """The option of a resume that runs the procedure at `made_in` again."""
    top_step = step_path(made_in).partition("/")[0]
    return f"--from {top_step}" if top_step and not _is_within(here, made_in) else "--above rerun"


def _is_within(path: str, step: str) -> bool:
    return path == step or path.startswith((f"{step}/", f"{step}["))
