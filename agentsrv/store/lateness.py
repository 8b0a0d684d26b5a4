"""Finds the firings that have not succeeded within their `DUE WITHIN`.

A schedule's `judged` says how far that has got. It moves in the commit that stores the alerts, so each comes once.
"""

from collections.abc import Sequence
from datetime import date, timedelta
from itertools import islice, takewhile
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, func, select

from agentsrv.protocol import Status
from agentsrv.store import following, outbox, schedules
from agentsrv.store.database import Transaction
from agentsrv.store.schedules import Key
from agentsrv.store.schema import firings, runs
from agentsrv.store.schema import schedules as stored
from fexlang.flows.timetable import Timetable, in_words

_MOST_AT_ONCE = 10_000


class _Deadlines(NamedTuple):
    """The firings of a schedule whose time is up, and which have not been judged."""

    timetable: Timetable
    settled: float
    rows: Sequence[Row[Any]]
    """Those that may stand for them."""
    days: dict[float, date]
    """The day of each, by when it was due."""


def any_due(connection: Connection, key: Key, now: float) -> bool:
    return _deadlines(connection, key, now) is not None


def judge(transaction: Transaction, key: Key, now: float, holidays: set[date]) -> None:
    """Mark the late firings of a schedule, and add their alerts."""
    connection = transaction.connection
    if not (found := _deadlines(connection, key, now)):
        return
    timetable, pauses = found.timetable, schedules.pauses_of(connection, key.procedure)
    assert timetable.due_within
    late_rows, unstarted = set(), []
    for time in sorted(found.days):
        row = next((row for row in found.rows if row.due <= time <= row.last_due), None)
        if _has_succeeded(connection, key, row.run_time if row and row.run else time, time + timetable.due_within):
            continue
        if row is None:
            # It still waits for its turn, and `schedules.claim` will mark it; or it came before the schedule.
            is_excused = found.days[time] in holidays or any(since <= time < until for since, until in pauses)
            if time > found.settled and not is_excused:
                unstarted.append(time)
        elif row.outcome == "missed":
            unstarted.append(time)
            late_rows.add(row.id)
        elif row.status:
            late_rows.add(row.id)
            text = f"{_promise(timetable, [time])} {_state(row)}"
            outbox.add_alert(transaction, "late", key.procedure, None, text, row.run)
    if unstarted:
        text = f"{_promise(timetable, unstarted)} No run was started in that time."
        outbox.add_alert(transaction, "late", key.procedure, found.days[unstarted[0]], text)
    transaction.execute(firings.update().where(firings.c.id.in_(late_rows)).values(is_late=True))
    transaction.execute(stored.update().where(schedules.of(stored, key)).values(judged=max(found.days)))


def _deadlines(connection: Connection, key: Key, now: float) -> _Deadlines | None:
    reached = schedules.progress(connection, key).get(key)
    if not (reached and reached.timetable.due_within and reached.judged is not None):
        return None
    timetable, judged, horizon = reached.timetable, reached.judged, now - reached.timetable.due_within
    if timetable.is_timed:
        times = list(islice(takewhile(lambda due: due <= horizon, timetable.after(judged)), _MOST_AT_ONCE))
        days = {float(time): timetable.moment(time).date() for time in times}
    else:  # its times are known only as they come: from its firings, and the days that wait to be followed
        fired = select(firings.c.due).where(
            schedules.of(firings, key), firings.c.due > judged, firings.c.due <= horizon
        )
        days = {time: timetable.moment(time).date() for time in connection.scalars(fired)}
        days |= {time: day for time, day in following.waiting(connection, *key) if judged < time <= horizon}
    if not days:
        return None
    query = select(firings, runs.c.status, runs.c.run_time).outerjoin(runs, runs.c.id == firings.c.run)
    query = query.where(schedules.of(firings, key), firings.c.last_due >= min(days), firings.c.due <= max(days))
    return _Deadlines(timetable, reached.settled, connection.execute(query.order_by(firings.c.times)).all(), days)


def _has_succeeded(connection: Connection, key: Key, run_time: float, deadline: float) -> bool:
    """Whether a firing's work had been done by then: by its run, a resume, or a run by hand for that time."""
    own = runs.c.procedure == key.procedure, func.coalesce(runs.c.schedule, key.schedule) == key.schedule
    # The days round it are named so that the index of top runs by day is used.
    days = [str(date.fromtimestamp(run_time) + timedelta(days=count)) for count in range(-2, 3)]
    then = runs.c.journal.is_not(None), runs.c.day.in_(days), runs.c.run_time == run_time
    in_time = runs.c.status == Status.SUCCEEDED.value, runs.c.ended <= deadline
    return connection.scalar(select(runs.c.id).where(*own, *then, *in_time).limit(1)) is not None


def _promise(timetable: Timetable, times: Sequence[float]) -> str:
    assert timetable.due_within
    return f"{schedules.firings_at(timetable, times)} did not succeed within {in_words(timetable.due_within)}."


def _state(firing: Row[Any]) -> str:
    if firing.status == Status.SUCCEEDED:
        return f"Run {firing.run} has succeeded since."
    status = firing.status.replace("_", " ")
    return f"Run {firing.run} {'has ended as' if Status(firing.status).ended else 'is still'} {status}."
