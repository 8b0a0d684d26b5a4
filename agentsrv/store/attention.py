"""Finds the runs and firings that need attention, and a procedure's runs by day."""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, TextClause, case, exists, func, select, text

from agentsrv.protocol import Status
from agentsrv.store import schedules
from agentsrv.store.listing import LISTED
from agentsrv.store.runs import LIVE
from agentsrv.store.schema import NO_ROW, TOP_FAILURE, firings, runs, steps
from fexlang.flows.timetable import Timetable

_later = runs.alias("later")
_IS_RESUMED = exists().where(
    _later.c.journal == runs.c.journal,
    _later.c.id + 0 > runs.c.id,  # the sum keeps the search off the primary key
    _later.c.status.not_in(["refused", "cancelled"]),
)
_IS_REDONE = exists().where(
    _later.c.journal.is_not(None),
    _later.c.procedure == runs.c.procedure,
    _later.c.day == runs.c.day,
    # The next firing does other work. But a day that no schedule started is run again from its midnight.
    _later.c.run_time.between(case((runs.c.schedule.is_(None), -1e12), else_=runs.c.run_time), runs.c.run_time),
    _later.c.id + 0 > runs.c.id,
    _later.c.status.concat("") == "succeeded",
    _later.c.parameters.is_not_distinct_from(runs.c.parameters),
    _later.c.profile.is_not_distinct_from(runs.c.profile),
    _later.c.agent.is_not_distinct_from(runs.c.agent),
)
# A partial index serves only a query that spells its condition out. With OR, PostgreSQL tests row by row.
_NEEDS_ATTENTION = text(TOP_FAILURE), ~(_IS_RESUMED | _IS_REDONE)


def failures(connection: Connection, since: float, limit: int) -> Sequence[Row[Any]]:
    """List the top runs that have gone wrong since then, and have not been resumed or run again, the latest first."""
    query = select(*LISTED).where(*_NEEDS_ATTENTION, runs.c.ended >= since)
    return connection.execute(query.order_by(runs.c.ended.desc()).limit(limit)).all()


def with_failed_steps(connection: Connection, since: float, limit: int) -> Sequence[Row[Any]]:
    """List the top runs that have succeeded since then although a step failed, the latest first."""
    # The quotes of a text inside the JSON are escaped, so only the status can match.
    has_failed_step = exists().where(steps.c.run == runs.c.id, steps.c.state.contains('"status":"failed"'))
    ended = runs.c.journal.is_not(None), runs.c.ended >= since, runs.c.status.concat("") == "succeeded"
    query = select(*LISTED).where(*ended, case((has_failed_step, True), else_=False))  # run by run, not by a join
    return connection.execute(query.order_by(runs.c.ended.desc()).limit(limit)).all()


def at_work(connection: Connection, limit: int) -> Sequence[Row[Any]]:
    query = select(*LISTED).where(LIVE, func.coalesce(runs.c.parent, 0) == 0)  # not by the index of all top runs
    return connection.execute(query.order_by(runs.c.id + 0).limit(limit)).all()


def endings(connection: Connection, since: float) -> dict[str, int]:
    """Count the top runs that have ended since then, by status."""
    query = select(runs.c.status, func.count()).where(runs.c.journal.is_not(None), runs.c.ended >= since)
    return dict(connection.execute(query.group_by(runs.c.status)).all())


def lapses(connection: Connection, since: float) -> Iterator[tuple[Row[Any], Timetable]]:
    """Yield the firings since then that are late, missed or refused, and whose work is not done, the latest first."""
    known = schedules.progress(connection)
    query = select(firings, runs.c.journal, runs.c.status, runs.c.run_time).outerjoin(runs, runs.c.id == firings.c.run)
    has_lapsed = (firings.c.outcome == "missed") | firings.c.is_late | (runs.c.status.concat("") == "refused")
    query = query.where(has_lapsed, firings.c.last_due >= since)
    for row in connection.execute(query.order_by(firings.c.last_due.desc())).all():
        reached = known.get(schedules.Key(row.procedure, row.schedule))
        if reached and not _is_made_up_for(connection, row, reached.timetable):
            yield row, reached.timetable


def _is_made_up_for(connection: Connection, firing: Row[Any], timetable: Timetable) -> bool:
    """Whether a firing's run or a resume of it has succeeded, or else another run for each of its times."""
    successes = select(func.count(runs.c.run_time.distinct())).where(runs.c.status == "succeeded")
    if firing.journal and connection.scalar(successes.where(runs.c.journal == firing.journal)):
        return True
    # A SCHEDULE AFTER runs for its day's midnight, whenever it fell due.
    span = (firing.run_time,) * 2 if firing.run_time else (firing.due, firing.last_due)
    first, last = (timetable.moment(time).date().isoformat() for time in span)
    own = runs.c.procedure == firing.procedure, func.coalesce(runs.c.schedule, firing.schedule) == firing.schedule
    then = runs.c.journal.is_not(None), runs.c.day.between(first, last), runs.c.run_time.between(span[0], span[1])
    return bool(connection.scalar(successes.where(*own, *then)) >= firing.times)


def by_day(connection: Connection, procedure: str, first: date, last: date, most: int) -> list[tuple[Row[Any], int]]:
    """Give each day's latest run that needs attention, or else its latest, with its number of runs up to `most`.

    Rows of a FOR EACH are left out. The query goes from day to day in an index, however many runs lie between.
    """
    own = text(NO_ROW), runs.c.procedure == procedure
    earliest = select(func.min(runs.c.day).label("day")).where(*own, runs.c.day <= last.isoformat())
    days = earliest.where(runs.c.day >= first.isoformat()).cte("days", recursive=True)
    following = earliest.where(runs.c.day > days.c.day).scalar_subquery()
    days = days.union_all(select(following).select_from(days).where(days.c.day.is_not(None)))

    def of_day(*conditions: ColumnElement[bool] | TextClause) -> Select[int]:
        query = select(runs.c.id).where(*conditions, runs.c.day.between(days.c.day, days.c.day)).correlate(days)
        return query.order_by(runs.c.day.desc(), runs.c.id.desc())  # with `=`, PostgreSQL might walk through all ids

    failed, latest = of_day(*_NEEDS_ATTENTION, runs.c.procedure == procedure), of_day(*own)
    shown = func.coalesce(failed.limit(1).scalar_subquery(), latest.limit(1).scalar_subquery())
    count = select(func.count()).select_from(latest.limit(most).subquery()).scalar_subquery()
    counts = dict(connection.execute(select(shown, count).select_from(days).where(days.c.day.is_not(None))).all())
    return [(row, counts[row.id]) for row in connection.execute(select(*LISTED).where(runs.c.id.in_(counts)))]


def latest_status(connection: Connection, procedure: str) -> Status | None:
    """Give the status that a procedure's latest day has in its grid."""
    latest = connection.scalar(select(func.max(runs.c.day)).where(text(NO_ROW), runs.c.procedure == procedure))
    if latest is None:
        return None
    day = date.fromisoformat(latest)
    return next((Status(row.status) for row, _ in by_day(connection, procedure, day, day, 1)), None)
