"""A request's shared state: its workspace, settings, outside text and temporary tables."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, cast

from sqlglot import exp

from agentsrv.data.core.duckdb_session import execute
from agentsrv.data.core.sql_trees import Sql
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.requests.query_builder import Ordering, Rows, columns, fresh_name, named, order_by
from agentsrv.data.sources.lookup import checked_name
from fexlang.errors import FexError
from fexlang.holes import Holes, fill
from fexlang.values import Value, plain

POSITION = "rowid"
"""A stored row's place in its table, from 0."""


class Context:
    def __init__(self, workspace: Workspace, holes: Holes = ()) -> None:
        self.workspace = workspace
        self.holes = holes
        self.setting = workspace.setting
        self.looks_up = False
        """Whether an expression reads another file. That is a join, after which rows are in no certain order."""
        self.function_calls = 0
        self.tables: list[str] = []

    def text(self, parsed: str) -> str:
        """A title or a name from the command, with its holes filled."""
        return plain(fill(parsed, self.holes))

    def path(self, parsed: str) -> str:
        """The name of a file, which outside text may not lead out of its folder."""
        return checked_name(fill(parsed, self.holes), self.workspace)

    def marked(self, parsed: str) -> Value:
        """A name or a path from the command, quoted or not, with its outside text marked."""
        return self.workspace.marked(fill(parsed, self.holes))

    def store(self, rows: Rows, wanted: Iterable[str], *, in_order: bool = False) -> tuple[Rows, int]:
        """Run the query so far into a temporary table, and count its rows. `in_order` makes `POSITION` their order."""
        names = sorted({*wanted, *(() if in_order else (ordering.column for ordering in rows.order))})
        select = rows.select(named(columns(names)) or [exp.Null()], order=order_by(rows.order) if in_order else None)
        stored = Rows(fresh_name("stored"), frozenset(names), (Ordering(POSITION),) if in_order else rows.order)
        temporary = exp.Properties(expressions=[exp.TemporaryProperty()])
        create = exp.Create(this=stored.table, kind="TABLE", expression=rows.whole(select), properties=temporary)
        count = execute(self.workspace, create).value()
        self.tables.append(stored.name)
        return stored, count

    def summary(self, rows: Rows, aggregates: Iterable[Sql]) -> tuple[Any, ...]:
        return execute(self.workspace, rows.whole(rows.select(aggregates))).fetchall()[0]


@contextmanager
def request_context(workspace: Workspace, holes: Holes = ()) -> Iterator[Context]:
    context = Context(workspace, holes)
    try:
        yield context
    finally:
        if context.tables:
            # After a cancel nothing more can run, and the tables end with the run's cursor.
            with suppress(FexError):
                execute(workspace, "; ".join(f"DROP TABLE IF EXISTS {name}" for name in context.tables))


def with_settings(workspace: Workspace, settings: Mapping[str, str]) -> Workspace:
    """The workspace as one request sees it after ON TABLE SET."""
    return cast(Workspace, _Overridden(workspace, settings)) if settings else workspace


class _Overridden:
    def __init__(self, workspace: Workspace, settings: Mapping[str, str]) -> None:
        self._workspace = workspace
        self._settings = settings

    def setting(self, name: str) -> str:
        return self._settings[name] if name in self._settings else self._workspace.setting(name)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._workspace, name)
