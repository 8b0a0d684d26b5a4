"""Lists runs, newest first. The narrowest filter picks the index."""

import re
from collections.abc import Sequence
from datetime import date
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Row,
    Select,
    and_,
    case,
    false,
    func,
    literal_column,
    or_,
    select,
    text,
    true,
)

from agentsrv.protocol import Status
from agentsrv.store.database import keyed, to_json
from agentsrv.store.runs import LIVE
from agentsrv.store.schema import BARE_NAME, UNSUCCESSFUL, runs

LISTED = [column for column in runs.c if column is not runs.c.plan]
_NO_RUN = 2**63 - 1


def newest(
    connection: Connection,
    *,
    limit: int,
    before: int | None = None,
    status: Status | None = None,
    procedure: str | None = None,
    agent: str | None = None,
    parent: int | None = None,
    top_only: bool = True,
    day: date | None = None,
    conditions: Sequence[ColumnElement[bool]] = (),
    from_id: int = 0,
) -> Sequence[Row[Any]]:
    """List the runs from an id on that pass the filters, and the `conditions`, for which there is no index."""
    filters = list(conditions)
    if status is not None:
        filters.append(runs.c.status == status.value)
    if procedure is not None:
        name = runs.c.procedure
        filters.append((func.lower(name) == func.lower(procedure)) | name.iendswith(f"/{procedure}", autoescape=True))
    if agent is not None:
        filters.append(runs.c.agent == agent)
    if day is not None:
        filters.append(runs.c.day == day.isoformat())
    if in_family := parent is not None or top_only:
        filters.append(runs.c.parent == parent)

    query = select(*LISTED).limit(limit)
    if filters:
        # Inside a CASE they suggest no index, and PostgreSQL does not multiply their odds and expect no row.
        query = query.where(case((and_(*filters), true()), else_=false()))
    if before is not None:
        query = query.where(runs.c.id < before)
    if from_id:
        query = query.where(runs.c.id >= from_id)
    if status is not None and not status.ended:
        return connection.execute(query.where(LIVE).order_by((runs.c.id + 0).desc())).all()

    if day is not None and parent is None:
        of_day = keyed(runs.c.day, day.isoformat()), runs.c.journal.is_not(None)
        if top_only:
            return connection.execute(query.where(*of_day).order_by(runs.c.day.desc(), runs.c.id.desc())).all()
        first = connection.scalar(select(runs.c.id).where(*of_day).order_by(runs.c.day, runs.c.id).limit(1))
        if first is None:
            return []
        query = query.where(runs.c.id >= first)
    if agent is not None:
        query = _by(query, runs.c.agent, agent)
    elif status not in (None, Status.SUCCEEDED):
        query = query.where(text(UNSUCCESSFUL))
        query = _by(_by(query, runs.c.parent, parent) if in_family else query, runs.c.status, str(status))
    elif procedure is not None:
        query = _by(query, literal_column(BARE_NAME), func.lower(procedure.rpartition("/")[2]))
        if top_only and parent is None:
            query = query.where(runs.c.journal.is_not(None))  # only top runs have one
    elif in_family:
        query = _by(query, runs.c.parent, parent)
    if parent is not None and (agent or procedure):
        query = query.where(_among_children(connection, parent))
    return connection.execute(query.order_by(runs.c.id.desc())).all()


def first_since(connection: Connection, since: float) -> int:
    """Find an id that no run submitted since then is below. Such a run's top run had not ended by then."""
    least = select(func.min(runs.c.id + 0))  # the sum keeps the search off the primary key
    # A run may end between the queries, so the live ones come first.
    queries = least.where(LIVE), least.where(runs.c.journal.is_not(None), runs.c.ended >= since)
    return min(connection.scalar(query) or _NO_RUN for query in queries)


def matching(search: str, value: str, since: float | None, until: float | None) -> list[ColumnElement[bool]]:
    """Build the conditions for parts of a procedure's name, for a value, and for the time of submission."""
    found: list[ColumnElement[bool]] = [
        runs.c.procedure.icontains(word, autoescape=True) for word in search.split()[:20]
    ]
    found += [has_value(value)] if value.strip() else []
    found += [] if since is None else [runs.c.submitted >= since]
    return found + ([] if until is None else [runs.c.submitted < until])


def has_value(wanted: str) -> ColumnElement[bool]:
    """Build a condition for text inside a parameter or a row's value, or for `NAME=start`, in any letter case."""
    text = to_json(wanted.strip())[1:-1]
    name, equals, start = text.partition("=")
    # Both columns are JSON objects of texts, in which only a value follows `":"`.
    pattern = rf'(?i)":"([^"\\]|\\.)*{re.escape(text)}'
    pattern += f'|"{re.escape(name)}":"{re.escape(start)}' if equals else ""
    # A plain search first spares most rows the pattern. SQLite knows the letter case of ASCII only.
    plain = max(re.split("[^ -~]|=", text), key=len)
    columns = runs.c.row_values, runs.c.parameters
    return or_(*(and_(each.icontains(plain, autoescape=True), each.regexp_match(pattern)) for each in columns))


def _by(query: Select[Any], column: ColumnElement[Any], value: object) -> Select[Any]:
    return query.where(keyed(column, value)).order_by(column.desc())


def _among_children(connection: Connection, parent: int) -> ColumnElement[bool]:
    """Build a condition for the ids from a run's first child to its last."""
    children = select(runs.c.id).where(keyed(runs.c.parent, parent)).limit(1)
    first = connection.scalar(children.order_by(runs.c.parent, runs.c.id))
    last = connection.scalar(children.order_by(runs.c.parent.desc(), runs.c.id.desc()))
    return runs.c.id.between(first or 0, last or 0)
