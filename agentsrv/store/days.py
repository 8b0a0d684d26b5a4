"""Finds a procedure's top runs for a time, and remembers the days whose runs have been pruned."""

from collections.abc import Sequence
from datetime import date
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, Select, exists, func, select

from agentsrv.protocol import Status
from agentsrv.store.database import Transaction
from agentsrv.store.schema import pruned_days, runs


class Due(NamedTuple):
    """A time for which a procedure is to run."""

    time: int
    day: date
    schedule: str
    is_alone: bool = False
    """Whether its day has no other, so that a run for any time of that day counts."""
    is_shared: bool = False
    """Whether another schedule is due then too, so that only this one's runs count."""
    other_schedules: tuple[str, ...] = ()
    """The procedure's others, whose runs never count."""


def runs_for(connection: Connection, procedure: str, due: Due) -> Sequence[Row[Any]]:
    """The top runs that count for a time, newest first."""
    query = _of_day(procedure, due.day)
    if not due.is_alone:
        query = query.where(runs.c.run_time == due.time)
    schedule = func.coalesce(runs.c.schedule, "")
    query = query.where(schedule == due.schedule if due.is_shared else schedule.not_in(due.other_schedules))
    return sorted(connection.execute(query), key=lambda row: -row.id)


def backfilled(connection: Connection, procedure: str, due: Due, since: float, other_than: int = 0) -> int | None:
    """Find the run that a backfill has started for a firing `since` that fell due."""
    own = runs.c.run_time == due.time, runs.c.schedule == due.schedule, runs.c.submitted >= since
    query = _of_day(procedure, due.day).where(*own, runs.c.id != other_than)
    return min((row.id for row in connection.execute(query)), default=None)


def _of_day(procedure: str, day: date) -> Select[Any]:
    of_day = runs.c.journal.is_not(None), runs.c.procedure == procedure, runs.c.day == day.isoformat()
    return select(runs).where(*of_day, runs.c.status != Status.REFUSED.value)


def note_pruned(transaction: Transaction, journals: Sequence[int]) -> None:
    """Remember the days of top runs that are about to be removed. Text has no name by which to backfill it."""
    known = exists().where(pruned_days.c.procedure == runs.c.procedure, pruned_days.c.day == runs.c.day)
    going = select(runs.c.procedure, runs.c.day).where(runs.c.journal.in_(journals), runs.c.day.is_not(None), ~known)
    going = going.where(runs.c.procedure.not_like("text-________"), runs.c.status != Status.REFUSED.value)
    transaction.execute(pruned_days.insert().from_select(["procedure", "day"], going.distinct()))


def pruned_among(connection: Connection, procedure: str, days: set[date]) -> set[date]:
    found = connection.scalars(select(pruned_days.c.day).where(pruned_days.c.procedure == procedure))
    all_until = connection.scalar(select(pruned_days.c.day).where(pruned_days.c.procedure == "")) or ""
    return (days & set(map(date.fromisoformat, found))) | {day for day in days if day.isoformat() <= all_until}
