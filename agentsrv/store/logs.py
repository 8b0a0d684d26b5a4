"""What runs say while they work: log lines, the states of their steps, and their results.

Lines that come together share a row, since a row for each would set the pace of a long report.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import ColumnElement, Connection, Row, Select, bindparam, case, func, select

from agentsrv.protocol import LogKind, StepState
from agentsrv.store.database import Prepared, Transaction, keyed, to_json
from agentsrv.store.schema import Id, log, results, runs, steps

ROW_LINES = 1000
"""The most that a row holds. A line's id is this times its row's id, plus its place in the row."""
_ROW_CHARACTERS = 1 << 16
_PAGE_CHARACTERS = 1 << 22

_ADD_LINES = Prepared(log.insert(), "run", "top", "time", "kind", "lines", locks="log")
_REMOVE_STEP = Prepared(
    steps.delete().where(steps.c.run == bindparam("run"), steps.c.number == bindparam("number")), locks="rows"
)
_ADD_STEP = Prepared(steps.insert(), "run", "number", "state", locks="rows")

_root = select(bindparam("run", type_=Id).label("id")).cte("family", recursive=True)
FAMILY = select(_root.union_all(select(runs.c.id).where(runs.c.parent == _root.c.id)))
"""The ids of the run given as the parameter `run` and of all its descendants."""


def _rows_where(*conditions: ColumnElement[bool], order: Sequence[ColumnElement[int]] = (log.c.id,)) -> Select[Any]:
    # Only ids are sorted, so that rows are fetched one by one, and only as far as a page needs them.
    ids = select(log.c.id).where(order[-1] >= bindparam("first"), *conditions).order_by(*order)
    return select(log).where(log.c.id.in_(ids.limit(bindparam("limit")))).order_by(log.c.id)


@lru_cache(8)
def _bounded(query: Select[Any]) -> Select[Any]:
    """Blank the lines of the rows beyond a page's size, since a server sends all of a query's rows at once."""
    size = func.sum(func.octet_length(log.c.lines)).filter(log.c.id > bindparam("first"))
    lines = case((size.over(order_by=log.c.id, rows=(None, -1)) > bindparam("size"), None), else_=log.c.lines)
    return query.with_only_columns(*(lines.label("lines") if x is log.c.lines else x for x in query.selected_columns))


_IS_OUTPUT = log.c.kind.in_(["output", "result"])
_TREES: dict[bool, tuple[ColumnElement[bool], Sequence[ColumnElement[int]]]] = {
    True: (keyed(log.c.top, bindparam("run")), (log.c.top, log.c.id)),
    False: (log.c.run.in_(FAMILY), (log.c.id + 0,)),  # the sum keeps PostgreSQL from searching the whole log
}
"""By whether the run is a top run: its rows, and their order."""
_TREE_ROWS = {is_top: _rows_where(rows, order=order) for is_top, (rows, order) in _TREES.items()}
_OUTPUT_ROWS = {is_top: _rows_where(rows, _IS_OUTPUT, order=order) for is_top, (rows, order) in _TREES.items()}
_STEPS = (
    select(steps.c.run, steps.c.state)
    .where(steps.c.run.in_(bindparam("runs", expanding=True)))
    .order_by(steps.c.run, steps.c.number)
)
_decode_step = msgspec.json.Decoder(StepState).decode
_decode_lines = msgspec.json.Decoder(list[str]).decode


class RowLines(NamedTuple):
    """Lines of one row. Their ids count on from `first`."""

    row: Row[Any]
    first: int
    lines: list[str]


class Page(NamedTuple):
    fragments: list[RowLines]
    more: bool


def append(transaction: Transaction, run: int, top: int, kind: LogKind, lines: list[str]) -> None:
    shared = {"run": run, "top": top, "time": time.time(), "kind": kind}
    for part in _in_rows(lines):
        transaction.run(_ADD_LINES, {**shared, "lines": to_json(part)})


def _in_rows(lines: list[str]) -> Iterator[list[str]]:
    if len(lines) > ROW_LINES or (len(lines) > 1 and sum(map(len, lines)) > _ROW_CHARACTERS):
        half = len(lines) // 2
        yield from _in_rows(lines[:half])
        yield from _in_rows(lines[half:])
    elif lines:
        yield lines


def page_of_tree(
    connection: Connection,
    run: Row[Any],
    *,
    after: int = 0,
    limit: int,
    output_only: bool = False,
    size: int = _PAGE_CHARACTERS,
) -> Page:
    """Up to `limit` lines of a run and its descendants, in order; fewer once they have `size` characters."""
    query = (_OUTPUT_ROWS if output_only else _TREE_ROWS)[run.parent is None]
    return _page(connection, query, {"run": run.id, "size": size}, after, limit)


def page_of_all(connection: Connection, *conditions: ColumnElement[bool], after: int, limit: int) -> Page:
    """Read a page of the lines of all runs. Each row also has its run's `procedure`."""
    query = _rows_where(*conditions).add_columns(runs.c.procedure).join(runs, runs.c.id == log.c.run)
    return _page(connection, query, {"size": _PAGE_CHARACTERS}, after, limit)


def _page(connection: Connection, query: Select[Any], values: dict[str, int], after: int, limit: int) -> Page:
    fragments: list[RowLines] = []
    characters = 0
    query = query if connection.dialect.name == "sqlite" else _bounded(query)
    # The first row may have been read already, and one beyond the page tells that there is more.
    with connection.execute(query, {**values, "first": after // ROW_LINES, "limit": limit + 2}) as rows:
        for row in rows:
            if row.lines is None:
                return Page(fragments, more=True)
            first = max(row.id * ROW_LINES, after + 1)
            lines = _decode_lines(row.lines)[first - row.id * ROW_LINES :]
            if not lines:
                continue
            if not limit or characters > values["size"]:
                return Page(fragments, more=True)
            fragments.append(RowLines(row, first, lines[:limit]))
            if len(lines) > limit:
                return Page(fragments, more=True)
            limit -= len(lines)
            characters += len(row.lines)
    return Page(fragments, more=False)


def save_steps(transaction: Transaction, run: int, states: Mapping[int, StepState]) -> None:
    rows = [{"run": run, "number": number, "state": to_json(state)} for number, state in states.items()]
    transaction.run_many(_REMOVE_STEP, rows)
    transaction.run_many(_ADD_STEP, rows)


def steps_of(connection: Connection, run_ids: Sequence[int]) -> dict[int, list[StepState]]:
    found: dict[int, list[StepState]] = {run: [] for run in run_ids}
    for run, state in connection.execute(_STEPS, {"runs": run_ids}):
        found[run].append(_decode_step(state))
    return found


def publish(transaction: Transaction, run: int, top: int, name: str, path: str, media_type: str) -> str:
    """Record a result and return its name, which gets a number if the run has another file of that name."""
    query = select(results.c.name, results.c.path).where(
        results.c.run == run, results.c.name.startswith(name, autoescape=True)
    )
    taken = {row.name: row.path for row in transaction.execute(query)}
    if taken.get(name) == path:
        return name
    unique, number = name, 1
    while unique in taken:
        number += 1
        unique = f"{name}-{number}"
    row = {"run": run, "top": top, "name": unique, "path": path, "media_type": media_type, "published": time.time()}
    transaction.execute(results.insert(), row)
    return unique


def result(connection: Connection, run: int, name: str) -> Row[Any] | None:
    return connection.execute(select(results).where(results.c.run == run, results.c.name == name)).first()
