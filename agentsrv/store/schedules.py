"""How far each schedule has got, what became of its firings, and when it was paused.

A firing belongs to the server that moves `settled` past it, which it does in the commit that stores the run.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import ColumnElement, Connection, Row, Table, select

from agentsrv.protocol import FiringOutcome
from agentsrv.store import following, outbox
from agentsrv.store.database import Transaction, dead, to_json
from agentsrv.store.schema import firings, followed_days, pauses, predecessors, runs, schedules
from fexlang.errors import Code, FexError
from fexlang.flows.timetable import Timetable

KEPT_FIRINGS = 100
_MISSED_KEPT_SECONDS = 90 * 86_400
"""A missed firing has no run to tell of it, so later firings must not push it off the overview."""


class Key(NamedTuple):
    procedure: str
    schedule: str


class Progress(NamedTuple):
    timetable: Timetable
    settled: float
    owner: str
    judged: float | None = None
    """See `lateness.py`."""


class Claim(NamedTuple):
    """A claim on the first firings after `settled`, which follow each other and have one outcome."""

    key: Key
    settled: float
    outcome: FiringOutcome
    dues: Sequence[float]
    day: str | None = None
    """For SCHEDULE AFTER, which settles a day and leaves `settled` alone."""


def progress(connection: Connection, key: Key | None = None) -> dict[Key, Progress]:
    query = select(schedules).where(of(schedules, key)) if key else select(schedules)
    return {
        Key(row.procedure, row.schedule): Progress(
            msgspec.json.decode(row.timetable, type=Timetable), row.settled, row.owner, row.judged
        )
        for row in connection.execute(query)
    }


def watch(transaction: Transaction, timetables: Mapping[Key, Timetable], owner: str, now: float) -> set[Key]:
    """Enter new schedules, which are due from now on. Returns those that no living server was watching."""
    known, unwatched = progress(transaction.connection), set()
    gone = dead(transaction.connection, (each.owner for each in known.values()))
    for key, timetable in timetables.items():
        values: dict[str, Any] = {"timetable": to_json(timetable)}
        if not timetable.due_within:
            values["judged"] = None
        elif key not in known or known[key].judged is None:
            values["judged"] = now - timetable.due_within
        if key not in known or known[key].owner in gone:
            unwatched.add(key)
            values["owner"] = owner
        if key in known:
            transaction.execute(schedules.update().where(of(schedules, key)).values(values))
        else:
            transaction.execute(schedules.insert().values(**key._asdict(), **values, settled=now))
        if timetable.follows:
            following.follow(transaction, *key, timetable.follows)
    return unwatched


def forget(transaction: Transaction, keys: Collection[Key]) -> None:
    for key in keys:
        for table in (schedules, firings, predecessors, followed_days):
            transaction.execute(table.delete().where(of(table, key)))


def claim(claimed: Claim, transaction: Transaction, run: int | None = None) -> None:
    """Record firings. Raises WRONG_STATE, undoing the transaction, if another server or a pause came first."""
    key, dues = claimed.key, claimed.dues
    if claimed.day:
        moved = following.settle(transaction, *key, claimed.day)
    else:
        unmoved = of(schedules, key) & (schedules.c.settled == claimed.settled)
        moved = bool(transaction.execute(schedules.update().where(unmoved).values(settled=dues[-1])).rowcount)
    if not moved or (run and key.procedure in paused(transaction.connection)):
        raise FexError(Code.WRONG_STATE, "the firing is no longer due")
    timetable, _, _, judged = progress(transaction.connection, key)[key]
    # Its alert has gone while it waited for its turn.
    is_late = bool(judged and dues[0] <= judged and claimed.outcome not in ("holiday", "paused"))
    if claimed.outcome == "missed":
        text = f"{firings_at(timetable, dues)} started no run, because no server could start one in time."
        outbox.add_alert(transaction, "missed", key.procedure, timetable.moment(dues[0]).date(), text)
    last = next(iter(latest(transaction.connection, key, 1)), None)
    if last and last.outcome == claimed.outcome and claimed.outcome in ("missed", "paused"):
        longer = {"last_due": dues[-1], "times": last.times + len(dues), "is_late": last.is_late or is_late}
        transaction.execute(firings.update().where(firings.c.id == last.id).values(longer))
        return
    row = {"outcome": claimed.outcome, "due": dues[0], "last_due": dues[-1], "times": len(dues), "run": run}
    transaction.execute(firings.insert().values(**key._asdict(), **row, is_late=is_late))
    newest_first = select(firings.c.id).where(of(firings, key)).order_by(firings.c.id.desc())
    too_old = firings.c.id <= newest_first.offset(KEPT_FIRINGS).limit(1).scalar_subquery()
    too_old &= (firings.c.outcome != "missed") | (firings.c.last_due < dues[-1] - _MISSED_KEPT_SECONDS)
    if judged is not None:
        too_old &= firings.c.last_due <= judged
    transaction.execute(firings.delete().where(of(firings, key), too_old))


def firings_at(timetable: Timetable, times: Sequence[float]) -> str:
    """Name some firings in a row, for an alert."""
    first, last = (f"{timetable.moment(time):%Y-%m-%d %H:%M:%S %Z}" for time in (times[0], times[-1]))
    return f"The firing of {first}" if len(times) == 1 else f"The {len(times):,} firings from {first} to {last}"


def latest(connection: Connection, key: Key, limit: int, *, with_run: bool = False) -> Sequence[Row[Any]]:
    """Firings, newest first, each with the `status` of its run."""
    query = select(firings, runs.c.status).outerjoin(runs, runs.c.id == firings.c.run).where(of(firings, key))
    query = query.where(firings.c.run.is_not(None)) if with_run else query
    return connection.execute(query.order_by(firings.c.id.desc()).limit(limit)).all()


def paused(connection: Connection) -> set[str]:
    return set(connection.scalars(select(pauses.c.procedure).where(pauses.c.until.is_(None))))


def pauses_of(connection: Connection, procedure: str) -> list[tuple[float, float]]:
    query = select(pauses.c.since, pauses.c.until).where(pauses.c.procedure == procedure)
    return [(since, until or float("inf")) for since, until in connection.execute(query)]


def pause(transaction: Transaction, procedure: str, now: float) -> None:
    if procedure not in paused(transaction.connection):
        own = [each.settled for key, each in progress(transaction.connection).items() if key.procedure == procedure]
        spent = (pauses.c.procedure == procedure) & (pauses.c.until <= min(own, default=now))
        transaction.execute(pauses.delete().where(spent))
        transaction.execute(pauses.insert().values(procedure=procedure, since=now))


def unpause(transaction: Transaction, procedure: str, now: float) -> None:
    transaction.execute(
        pauses.update().where(pauses.c.procedure == procedure, pauses.c.until.is_(None)).values(until=now)
    )


def of(table: Table, key: Key) -> ColumnElement[bool]:
    return (table.c.procedure == key.procedure) & (table.c.schedule == key.schedule)
