"""The worker's DuckDB, through which all SQL runs.

The database is opened at first use and outlives a small run, since connecting takes longer than such a run. Each run
has its own cursor, so TEMP tables, views and macros end with it. Create nothing that is not TEMP.
"""

import atexit
import glob
import itertools
import json
import os
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from sqlglot import exp

from agentsrv.data.core.workspace import Workspace
from agentsrv.project.files import file_error
from agentsrv.project.folder import Project
from agentsrv.project.leftovers import notes
from fexlang.errors import Code, FexError

Row = tuple[Any, ...]
Answer = TypeVar("Answer")

_LINGER_SECONDS = 0.5
# DuckDB keeps the memory of a long query, and the folder that it spilled to, until it is closed.
_HEAVY_SECONDS = 0.25
_LEAST_MEGABYTES = 448
# The interpreter, the libraries and a driver's batches count against an agent's memory too.
_MEGABYTES_BESIDE_DUCKDB = 192
_MOST_PREPARED = 256
_LONG_STATEMENT = 30_000
_SPILL_FOLDER = "spill"
_MEGABYTES_FOR_A_THREAD = 128
_UNITS = {"KiB": 2**-10, "MiB": 1, "GiB": 2**10, "TiB": 2**20}
_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    # It trusts time stamps, and so can serve a rewritten file's old content.
    "enable_external_file_cache": False,
}


class QueryError(FexError):
    """A failure inside DuckDB. `detail` is its own message, in full."""

    detail = ""


class Result:
    """A statement's rows. They can be fetched until the same thread executes another."""

    def __init__(self, session: "_Session") -> None:
        self._session = session

    def fetchall(self) -> list[Row]:
        return self._session.call(self._session.cursor.fetchall)

    def fetchmany(self, size: int) -> list[Row]:
        return self._session.call(lambda: self._session.cursor.fetchmany(size))

    def value(self) -> Any:
        """The first column of the only row; for COPY, INSERT and CREATE TABLE AS, the number of rows."""
        return self.fetchall()[0][0]

    def __iter__(self) -> Iterator[Row]:
        while rows := self.fetchmany(2048):
            yield from rows

    @property
    def types(self) -> list[tuple[str, str]]:
        """Each column's name and SQL type."""
        return [(column[0], str(column[1])) for column in self._session.cursor.description]


def execute(workspace: Workspace, query: exp.Expr | str) -> Result:
    """Run one statement. It can be cancelled, and fails with a FexError: `error('(FOC282) why')` chooses the code."""
    session, text = _session(workspace), sql_of(query)
    session.call(lambda: session.cursor_for(text).execute(text))
    return Result(session)


def arrow_table(workspace: Workspace, query: str) -> Any:
    session = _session(workspace)
    return session.call(lambda: session.cursor_for(query).sql(query).to_arrow_table())


def arrow_batches(workspace: Workspace, query: str, size: int) -> tuple[Any, Iterator[Any]]:
    """A query's Arrow schema, and its batches. They are made as any thread fetches them, until the next statement."""
    session = _session(workspace)
    reader = session.call(lambda: session.cursor_for(query).sql(query).to_arrow_reader(size))

    def fetch() -> Any:
        try:
            return next(reader, None)
        except OSError as error:  # DuckDB's error, as Arrow passes it on
            raise _explain(str(error), session.database.megabytes) from None

    return reader.schema, iter(lambda: session.call(fetch), None)


def register_arrow(workspace: Workspace, table: object) -> str:
    """Name an Arrow table for this thread's statements. As with `execute`, earlier rows can no longer be fetched."""
    session, name = _session(workspace), f"lent_{next(_serial)}"
    session.call(session.cursor.abort)
    session.call(lambda: session.cursor.register(name, table))
    return name


@contextmanager
def working_in_utc(workspace: Workspace, *, wanted: bool = True) -> Iterator[None]:
    """Give this thread's statements UTC as their zone, in place of the agent's own."""
    if not wanted or is_in_utc(workspace):
        yield
        return
    session = _session(workspace)
    execute(workspace, "SET SESSION TimeZone = 'UTC'")
    session.in_utc = True
    try:
        yield
    finally:
        session.in_utc = False
        with suppress(Exception):  # a cancel would refuse `execute`; a cursor that fails here is closed with the run
            session.cursor.execute("RESET SESSION TimeZone")


def is_in_utc(workspace: Workspace) -> bool:
    return _session(workspace).in_utc


def threads(workspace: Workspace) -> int:
    """How many threads an agent may keep busy."""
    return _session(workspace).database.threads


def scalar(workspace: Workspace, select: str, values: Sequence[str]) -> Any:
    """The value of a short SELECT that reads nothing but its parameters, `$1` and so on.

    Planning takes ten times as long as running, so the statement stays prepared from one run to the next.
    """
    import duckdb

    with _lock:
        database = _opened(workspace)
        database.idle_since = time.monotonic()
        prepared = database.prepared
        try:
            if select not in prepared:
                if len(prepared) >= _MOST_PREPARED:
                    prepared.clear()  # their names are used again
                database.connection.execute(f"PREPARE kept_{len(prepared)} AS {select}")
                prepared[select] = f"kept_{len(prepared)}"
            arguments = f"({', '.join(map(literal, values))})" if values else ""
            return database.connection.execute(f"EXECUTE {prepared[select]}{arguments}").fetchall()[0][0]
        except duckdb.Error as error:
            raise _explain(str(error), database.megabytes) from None


def sql_of(query: exp.Expr | str) -> str:
    return query if isinstance(query, str) else query.sql(dialect="duckdb")


def as_query(sql: str) -> exp.Select:
    """A query's text as a tree that SQLGlot need neither parse nor walk."""
    return exp.Select(expressions=[exp.Star()], from_=exp.From(this=exp.Var(this=f"({sql})")))


def literal(text: str) -> str:
    quoted = "'" + text.replace("'", "''") + "'"
    return "(" + quoted.replace("\0", "' || chr(0) || '") + ")" if "\0" in text else quoted


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def shortened_sql(text: str, most: int = 60) -> str:
    """SQL for the start of a text, in a message. By the ellipsis, the masker knows the start of a secret."""
    return f"CASE WHEN length({text}) > {most} THEN left({text}, {most}) || '...' ELSE {text} END"


def path_literal(path: str) -> str:
    """A literal that names one file to DuckDB's readers, which would take `s[1].csv` for a pattern."""
    if path != as_utf8(path):
        raise FexError(Code.FILE_ERROR, f"{as_utf8(path)} cannot be read while its name is not UTF-8")
    if not can_name(path):
        message = f"{path} cannot be read while its name has *, ? or [, and a name in its folder has a backslash"
        raise FexError(Code.FILE_ERROR, message)
    return literal(glob.escape(path))


def as_utf8(path: str) -> str:
    """The path with an escape for each byte that is not UTF-8, since DuckDB takes no other text."""
    return os.fsencode(path).decode(errors="backslashreplace")


def can_name(path: str) -> bool:
    """Whether DuckDB's readers can be given the path."""
    if path != as_utf8(path):
        return False
    # In a pattern a backslash is a slash, and has no escape. A neighbour that begins with one fails the search.
    if glob.escape(path) == path:
        return True
    return "\\" not in path and not any(name.startswith("\\") for name in os.listdir(os.path.dirname(path)))


class Database:
    """A DuckDB in memory, with an agent's share of the machine. It shares nothing with any other."""

    def __init__(self, project: Project, *, is_agents: bool = True) -> None:
        import duckdb

        self.spill_folder = _spill_folder(project)
        notes.add(self.spill_folder, role="spill" if is_agents else "")
        self.connection = duckdb.connect(config=_SETTINGS | {"temp_directory": self.spill_folder})
        self.agents = project.config.agents
        self.prepared: dict[str, str] = {}
        self.users = 0
        self.heavy = False
        self.idle_since = 0.0
        self._disabled_optimizers = ""
        # DuckDB's defaults are most of the machine or container, which all working agents have to share.
        settings = "SELECT current_setting('memory_limit'), current_setting('threads')"
        ((memory, cores),) = self.connection.execute(settings).fetchall()
        amount, unit = memory.split()
        share = int(float(amount) * _UNITS[unit] / self.agents.maximum)
        self.megabytes = self.agents.memory_mb or max(share, _LEAST_MEGABYTES)
        limit = max(self.megabytes - _MEGABYTES_BESIDE_DUCKDB, min(self.megabytes, _MEGABYTES_FOR_A_THREAD))
        self.threads: int = max(1, min(cores, limit // _MEGABYTES_FOR_A_THREAD))
        self.connection.execute(f"SET memory_limit = '{limit}MiB'; SET threads = {self.threads}")

    def choose_optimizers(self, statement: str) -> None:
        """Have a long statement planned without the search for repeated expressions, and any other with it.

        DuckDB hashes an expression by the XOR of its parts, so a column that is named twice drops out. The like
        expressions of a wide file all collide, and the search takes time by the square of their number.
        """
        disabled = "common_subexpressions,common_aggregate" if len(statement) > _LONG_STATEMENT else ""
        if disabled != self._disabled_optimizers:
            with _lock:
                self.connection.execute(f"SET disabled_optimizers = '{disabled}'")
                self._disabled_optimizers = disabled


def _spill_folder(project: Project) -> str:
    """Name the folder that DuckDB makes to spill to, and removes. It is no run's: most need no work folder."""
    parent = project.state_folder / _SPILL_FOLDER
    try:
        parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise file_error("write", project.relative(parent), error) from None
    return str(parent / os.urandom(8).hex())


class _Session:
    """One thread's cursor, until the agent is next idle."""

    def __init__(self, database: Database, workspace: Workspace) -> None:
        self.database = database
        self.workspace = workspace
        self.cursor = database.connection.cursor()
        self.closed = self.in_utc = False
        self._busy = threading.Lock()

    def cursor_for(self, statement: str) -> Any:
        self.database.choose_optimizers(statement)
        return self.cursor

    def call(self, work: Callable[[], Answer]) -> Answer:
        import duckdb

        started = time.monotonic()
        try:
            with self._busy, self.workspace.interruptible(self.cursor.interrupt):
                return work()
        except duckdb.Error as error:
            self.database.heavy |= isinstance(error, duckdb.FatalException | duckdb.InternalException)
            raise _explain(str(error), self.database.megabytes) from None
        finally:
            self.database.heavy |= time.monotonic() - started > _HEAVY_SECONDS

    def close(self) -> None:
        with self._busy, _lock:
            self.closed = True
            self.cursor.close()
            self.database.users -= 1
            self.database.idle_since = time.monotonic()
            if self.database.heavy:
                _close_if_unused(self.database)


_lock = threading.RLock()
_database: Database | None = None
_threads = threading.local()
_serial = itertools.count()


@contextmanager
def own_cursor(workspace: Workspace) -> Iterator[None]:
    """Give the statements within a cursor that the agent's falling idle does not close: for work on another thread."""
    outer = getattr(_threads, "session", None)
    _threads.session = session = _open_session(workspace)
    try:
        yield
    finally:
        _threads.session = outer
        session.close()


def _session(workspace: Workspace) -> _Session:
    session: _Session | None = getattr(_threads, "session", None)
    if session is None or session.closed:
        session = _threads.session = _open_session(workspace)
        workspace.when_idle(session.close)
    session.workspace = workspace
    return session


def _open_session(workspace: Workspace) -> _Session:
    with _lock:
        database = _opened(workspace)
        database.users += 1
        return _Session(database, workspace)


def _opened(workspace: Workspace) -> Database:
    global _database
    if _database and _database.agents != workspace.project.config.agents:
        _close_if_unused(_database)
    if _database is None:
        _database = Database(workspace.project)
        threading.Thread(target=_close_when_idle, args=(_database,), name="duckdb-idle", daemon=True).start()
    return _database


def _close_when_idle(database: Database) -> None:
    while _database is database:
        time.sleep(_LINGER_SECONDS)
        with _lock:
            if time.monotonic() - database.idle_since > _LINGER_SECONDS:
                _close_if_unused(database)


@atexit.register
def _close_at_exit() -> None:
    """Close DuckDB now, or Python would stop the idle thread in the middle of closing it, and crash."""
    with _lock:
        if _database:
            _close_if_unused(_database)


def _close_if_unused(database: Database) -> None:
    global _database
    if not database.users and _database is database:
        _database = None
        database.connection.close()


def _explain(detail: str, megabytes: int) -> QueryError:
    kind, _, cause = detail.partition(" Error: ")
    cause = cause.partition("\n\nLINE ")[0].strip()
    if wrapped := re.search(r'^Async write failed.*"exception_message":("(?:[^"\\]|\\.)*")', cause):
        cause = json.loads(wrapped[1])
    code: int
    if chosen := re.search(r"\(FOC(\d+)\) (.*)", cause):
        code, message = int(chosen[1]), chosen[2]
    elif "INTERRUPT" in kind.upper():
        code, message = Code.CANCELLED, "the request was interrupted"
    elif "No space left" in cause or "max_temp_directory_size" in cause:
        file = re.search(r'file "(.*)/[^/]*":', cause)
        code, message = Code.FILE_ERROR, f"the disk is full, in {file[1] if file else '.agentsrv/' + _SPILL_FOLDER}"
    elif kind == "Out of Memory" and re.search(r"Allocation failure|bad allocation", cause):
        code, message = Code.OUT_OF_MEMORY, f"the system gave this agent less memory than its {megabytes} MB"
        message += "; lower memory_mb or maximum under [agents], so that requests spill to disk sooner"
    elif kind == "Out of Memory":
        code = Code.OUT_OF_MEMORY
        message = f"the request needs more than this agent's {megabytes} MB; raise memory_mb under [agents]"
    else:
        code, message = _CODES.get(kind, Code.BAD_REQUEST), cause.partition("\n")[0] or detail
    error = QueryError(code, message)
    error.detail = detail
    return error


_CODES = {
    "Conversion": Code.RESULT_DOES_NOT_FIT,
    "Out of Range": Code.ARITHMETIC_ERROR,
    "IO": Code.FILE_ERROR,
    "Permission": Code.FILE_ERROR,
    "INTERNAL": Code.INTERNAL_ERROR,
    "FATAL": Code.INTERNAL_ERROR,
}
