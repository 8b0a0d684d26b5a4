"""Pages through a run's children, results and log. Each query reads about as many rows as it gives."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import ColumnElement, Connection, Row, Table, and_, exists, func, literal_column, select, text

from agentsrv.failed_rows import failed_row_in
from agentsrv.protocol import Status
from agentsrv.store import logs
from agentsrv.store.database import to_json
from agentsrv.store.listing import has_value
from agentsrv.store.schema import WENT_WRONG, log, results, runs

_MANY_CHILDREN = 1000
_FIRST_RESULTS = 50
_PAGE_CHARACTERS = 1 << 20


class Line(NamedTuple):
    id: int
    row: Row[Any]
    text: str


def children(
    connection: Connection, parent: int, step: str | None, value: str, *, failed: bool, before: int | None, limit: int
) -> Sequence[Row[Any]]:
    """List a run's failed children, or the others, newest first. Each also tells whether it `has_children`."""
    inner = runs.alias()
    query = select(runs, exists().where(inner.c.parent == runs.c.id).label("has_children"))
    # A partial index serves only a query that spells its condition out.
    query = query.where(runs.c.parent == parent, text(WENT_WRONG if failed else f"NOT ({WENT_WRONG})"))
    if step is not None:
        # The function keeps the search for failures off the index by step, which holds the successes too.
        query = query.where((func.coalesce(runs.c.step, "") if failed else runs.c.step) == step)
    if value.strip():
        query = query.where(has_value(value))
    if before is not None:
        query = query.where(runs.c.id < before)
    return connection.execute(query.order_by(runs.c.id.desc()).limit(limit)).all()


def has_children(connection: Connection, parent: int, step: str) -> bool:
    return bool(connection.scalar(select(exists().where(runs.c.parent == parent, runs.c.step == step))))


def resumes_of(connection: Connection, run: Row[Any]) -> Sequence[Row[Any]]:
    if run.journal is None:
        return []
    query = select(runs).where(runs.c.journal == run.journal, runs.c.resumes == run.id)
    return connection.execute(query.where(runs.c.status != Status.REFUSED.value).order_by(runs.c.id)).all()


def results_of(connection: Connection, run: Row[Any]) -> Iterator[Row[Any]]:
    """Yield the results of a run and its descendants, reading ever larger pages as they are wanted."""
    query = select(results).where(_in_tree(connection, results, run)).order_by(results.c.run, results.c.published)
    offset, limit = 0, _FIRST_RESULTS
    while True:
        page = connection.execute(query.offset(offset).limit(limit), {"run": run.id}).all()
        yield from page
        if len(page) < limit:
            return
        offset, limit = offset + limit, limit * 4


def last_line(connection: Connection, run: Row[Any]) -> int:
    """An id that no line of the run's tree has passed yet, and that every later one will."""
    newest = select(log.c.id).where(log.c.top == run.top).order_by(log.c.id.desc()).limit(1)
    return ((connection.scalar(newest) or 0) + 1) * logs.ROW_LINES - 1


def find_lines(
    connection: Connection,
    run: Row[Any],
    words: str,
    kinds: Sequence[str],
    ids: range,
    *,
    limit: int,
    failed_rows_of: str | None = None,
) -> tuple[list[Line], bool]:
    """The first lines that hold the words, going up or down the `ids`, and whether there are more."""
    if not ids:
        return [], False
    low, high = sorted((ids[0] // logs.ROW_LINES, ids[-1] // logs.ROW_LINES))
    order = log.c.id if ids.step > 0 else log.c.id.desc()
    wanted = select(log.c.id).order_by(order).limit(limit + 2)
    if failed_rows_of:
        wanted = wanted.where(log.c.run == int(run.id), log.c.kind == "message", log.c.lines.contains(" failed ("))
    else:
        wanted = wanted.where(_in_tree(connection, log, run))
    if kinds:
        wanted = wanted.where(log.c.kind.in_(kinds))
    # SQLite knows the letter case of ASCII only, so the database just narrows the search.
    for part in "".join(each if each.isascii() else "\0" for each in words).split("\0")[:8]:
        if part:
            wanted = wanted.where(log.c.lines.icontains(to_json(part)[1:-1], autoescape=True))
    found: list[Line] = []
    words, characters = words.lower(), 0
    while True:
        query = select(log).where(log.c.id.in_(wanted.where(log.c.id.between(low, high)))).order_by(order)
        row = None
        with connection.execute(query, {"run": run.id}) as rows:
            for row in rows:
                numbered = list(enumerate(msgspec.json.decode(row.lines), row.id * logs.ROW_LINES))
                for number, line in numbered[:: ids.step]:
                    if number in ids and words in line.lower() and failed_rows_of in (None, _failed_step(line)):
                        if len(found) == limit or characters > _PAGE_CHARACTERS:
                            return found, True
                        found.append(Line(number, row, line))
                        characters += len(line)
        if row is None:
            return found, False
        low, high = (row.id + 1, high) if ids.step > 0 else (low, row.id - 1)


def _failed_step(line: str) -> str | None:
    row = failed_row_in(line)
    return row.step if row else None


def _in_tree(connection: Connection, table: Table, run: Row[Any]) -> ColumnElement[bool]:
    """Whether a row belongs to the run or a descendant. The query needs the run's id as its parameter `run`."""
    if run.parent is None:
        return table.c.top == int(run.id)
    if not connection.scalar(select(runs.c.id).where(runs.c.parent == run.id).offset(_MANY_CHILDREN).limit(1)):
        return table.c.run.in_(logs.FAMILY)
    # Listing so many descendants costs more than looking upwards from each row.
    own = select(runs.c.id, runs.c.parent).where(runs.c.id == literal_column(f"{table.name}.run"))
    line = own.cte("line", recursive=True, nesting=True)
    line = line.union_all(select(runs.c.id, runs.c.parent).where(runs.c.id == line.c.parent))
    return and_(table.c.top == run.top, select(line.c.id).where(line.c.id == run.id).exists())
