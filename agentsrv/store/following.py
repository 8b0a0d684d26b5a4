"""The days for which a SCHEDULE AFTER is due.

A day becomes due in the commit that records the last success that it needs, whichever process makes that commit.
So no kill and no clock can lose it. Its row stays once it is settled, and so it never becomes due again.
"""

from collections.abc import Collection
from datetime import date
from typing import Any

from sqlalchemy import Connection, Row, select, text

from agentsrv.store.database import Prepared, Transaction
from agentsrv.store.schema import followed_days, predecessors

_IS_DUE = text("NOT is_settled")
_NOTE_SUCCESS = Prepared(
    text("""
INSERT INTO followed_days (procedure, schedule, day, due, is_settled)
SELECT follower.procedure, follower.schedule, run.day, run.ended, false
FROM runs AS run JOIN predecessors AS follower ON follower.predecessor = run.procedure
WHERE run.id = :run AND run.day IS NOT NULL AND NOT EXISTS (
    SELECT 1 FROM predecessors AS needed
    WHERE needed.procedure = follower.procedure AND needed.schedule = follower.schedule AND NOT EXISTS (
        SELECT 1 FROM runs
        WHERE journal IS NOT NULL AND procedure = needed.predecessor AND day = run.day AND status = 'succeeded'))
ON CONFLICT DO NOTHING""")
)


def note_success(transaction: Transaction, run: int) -> None:
    """Make due each schedule for which this top run's success was the last that its day needed."""
    transaction.run(_NOTE_SUCCESS, {"run": run})


def follow(transaction: Transaction, procedure: str, schedule: str, names: Collection[str]) -> None:
    """Set the procedures that a schedule follows."""
    own = predecessors.c.procedure == procedure, predecessors.c.schedule == schedule
    transaction.execute(predecessors.delete().where(*own))
    for name in set(names):
        transaction.execute(predecessors.insert().values(predecessor=name, procedure=procedure, schedule=schedule))


def oldest_due(connection: Connection) -> dict[tuple[str, str], Row[Any]]:
    """Find the earliest `day` for which each procedure and schedule is due, with when it became `due`."""
    rows = sorted(connection.execute(select(followed_days).where(_IS_DUE)), key=lambda row: row.day, reverse=True)
    return {(row.procedure, row.schedule): row for row in rows}


def waiting(connection: Connection, procedure: str, schedule: str) -> list[tuple[float, date]]:
    """The days for which a schedule is due and has not fired, each after the time at which it became due."""
    own = followed_days.c.procedure == procedure, followed_days.c.schedule == schedule
    rows = connection.execute(select(followed_days).where(*own, _IS_DUE))
    return [(row.due, date.fromisoformat(row.day)) for row in rows]


def settle(transaction: Transaction, procedure: str, schedule: str, day: str) -> bool:
    """Mark a day as dealt with. False if it was already."""
    own = followed_days.c.procedure == procedure, followed_days.c.schedule == schedule, followed_days.c.day == day
    return bool(transaction.execute(followed_days.update().where(*own, _IS_DUE).values(is_settled=True)).rowcount)
