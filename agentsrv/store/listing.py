"""Lists runs, newest first. The narrowest filter picks the index."""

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
    select,
    text,
    true,
)

from agentsrv.protocol import Status
from agentsrv.store.database import keyed
from agentsrv.store.runs import LIVE
from agentsrv.store.schema import BARE_NAME, UNSUCCESSFUL, runs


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
) -> Sequence[Row[Any]]:
    filters: list[ColumnElement[bool]] = []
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

    query = select(*(column for column in runs.c if column is not runs.c.plan)).limit(limit)
    if filters:
        # Inside a CASE they suggest no index, and PostgreSQL does not multiply their odds and expect no row.
        query = query.where(case((and_(*filters), true()), else_=false()))
    if before is not None:
        query = query.where(runs.c.id < before)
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


def _by(query: Select[Any], column: ColumnElement[Any], value: object) -> Select[Any]:
    return query.where(keyed(column, value)).order_by(column.desc())


def _among_children(connection: Connection, parent: int) -> ColumnElement[bool]:
    """Build a condition for the ids from a run's first child to its last."""
    children = select(runs.c.id).where(keyed(runs.c.parent, parent)).limit(1)
    first = connection.scalar(children.order_by(runs.c.parent, runs.c.id))
    last = connection.scalar(children.order_by(runs.c.parent.desc(), runs.c.id.desc()))
    return runs.c.id.between(first or 0, last or 0)
