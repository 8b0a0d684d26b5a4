"""Lists runs, newest first. The narrowest filter picks the index, and the others are kept from picking one."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, func, literal_column, select, text, tuple_

from agentsrv.protocol import Status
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
) -> Sequence[Row[Any]]:
    has_parent = parent is not None or top_only
    query = select(*(column for column in runs.c if column is not runs.c.plan)).limit(limit)
    if before is not None:
        query = query.where(runs.c.id < before)
    if status is not None:
        query = query.where(runs.c.status == status.value)
    if procedure is not None:
        name = runs.c.procedure
        named = func.lower(name) == func.lower(procedure)
        query = query.where(named | name.iendswith(f"/{procedure}", autoescape=True))

    order: list[ColumnElement[Any]] = [runs.c.id]
    by_agent = by_parent = False
    if status is not None and not status.ended:
        query, order = query.where(LIVE), [runs.c.id + 0]
    elif agent is not None:
        by_agent = True
    elif status not in (None, Status.SUCCEEDED):
        query, by_parent = query.where(text(UNSUCCESSFUL)), True
    elif procedure is not None:
        query = query.where(literal_column(BARE_NAME) == func.lower(procedure.rpartition("/")[2]))
        if parent is not None:
            query = query.where(_among_children(connection, parent))
        elif top_only:
            query, has_parent = query.where(runs.c.journal.is_not(None)), False  # only top runs have one
    else:
        by_parent = True

    if agent is not None:
        query = query.where((runs.c.agent if by_agent else func.coalesce(runs.c.agent, "")) == agent)
    if has_parent and by_parent:
        query, order = query.where(_under(connection, parent, before)), [runs.c.parent, *order]
    elif has_parent:
        query = query.where(runs.c.parent + 0 == parent)
    return connection.execute(query.order_by(*(column.desc() for column in order))).all()


def _under(connection: Connection, parent: int | None, before: int | None = None) -> ColumnElement[bool]:
    """For an order by parent and id. Given `=`, PostgreSQL may walk through all the ids instead."""
    if parent is None or connection.dialect.name == "sqlite":
        return runs.c.parent == parent
    if before is None:
        return runs.c.parent.between(parent, parent)
    return (runs.c.parent >= parent) & (tuple_(runs.c.parent, runs.c.id) < (parent, before))


def _among_children(connection: Connection, parent: int) -> ColumnElement[bool]:
    """From the first child's id to the last one's."""
    children = select(runs.c.id).where(_under(connection, parent)).limit(1)
    first = connection.scalar(children.order_by(runs.c.parent, runs.c.id))
    last = connection.scalar(children.order_by(runs.c.parent.desc(), runs.c.id.desc()))
    return runs.c.id.between(first or 0, last or 0)
