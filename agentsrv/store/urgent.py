"""Marks the urgent runs, which must always get a slot, by rows of `locks`, and finds those that are stalled."""

from collections import defaultdict

from sqlalchemy import Connection, select

from agentsrv.store import locks, runs, schema
from agentsrv.store.database import Transaction

_run, _lock = schema.runs.c, schema.locks.c
_MARKED = select(_lock.run).where(_lock.kind == "urgent")
_STARTED = select(_run.id, _run.parent, _run.status).where(runs.LIVE, _run.status != "queued")


def mark(transaction: Transaction, run: int, *, is_urgent: bool) -> None:
    if is_urgent:
        locks.take(transaction, "urgent", str(run), run)
    else:
        locks.release(transaction, "urgent", str(run), run)


def stalled(connection: Connection) -> set[int] | None:
    """Each urgent run with its started descendants, unless one of them is running. None if no run is urgent."""
    marked = connection.scalars(_MARKED).all()
    if not marked:
        return None
    children: defaultdict[int | None, list[int]] = defaultdict(list)
    running = set()
    for run, parent, status in connection.execute(_STARTED):
        children[parent].append(run)
        if status == "running":
            running.add(run)
    found: set[int] = set()
    for run in marked:
        family = [run]
        for member in family:
            family.extend(children[member])
        if running.isdisjoint(family):
            found.update(family)
    return found
