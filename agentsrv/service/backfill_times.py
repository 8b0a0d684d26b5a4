"""Works out the times of a backfill, and what the history says of each."""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import date, timedelta
from itertools import islice, takewhile
from typing import Literal, NamedTuple

from sqlalchemy import Connection

from agentsrv.protocol import Call, Status
from agentsrv.store import completed_work, days, runs
from agentsrv.store.days import Due
from fexlang.errors import Code, FexError
from fexlang.flows.timetable import Timetable

MOST_TIMES = 10_000


class Calendar(NamedTuple):
    timetable: Timetable
    holidays: set[date]


class Task(NamedTuple):
    due: Due
    action: Literal["run", "resume", "wait", "pass"]
    run: int | None
    """The run to resume or to wait for, or the one that has succeeded."""
    newest: int | None
    """The newest run for this time. If another has come since, the time is that one's."""


def dues_between(calendars: Mapping[str, Calendar], first: date, last: date, now: float) -> list[Due]:
    """List the times at which these schedules were due, oldest first. If none has times, each day has one."""
    used = {name: each for name, each in calendars.items() if each.timetable.is_timed}
    used = used or {name: each for name, each in calendars.items() if not each.timetable.at_start}
    if not used:
        used = {"": next(iter(calendars.values()), Calendar(Timetable(None), set()))}
    found: list[Due] = []
    for name, (timetable, holidays) in used.items():
        times = list(islice(_times(timetable, first, last), MOST_TIMES + 1))
        if len(found) + len(times) > MOST_TIMES:
            raise FexError(Code.BAD_PARAMETER, f"a backfill may have {MOST_TIMES:,} times at most; give fewer days")
        others = tuple(other for other in calendars if other != name)
        dues = (Due(time, timetable.moment(time).date(), name, other_schedules=others) for time in times)
        found += [due for due in dues if due.day not in holidays]
    on_day, at_time = Counter(due.day for due in found), Counter(due.time for due in found)
    past = [
        due._replace(is_alone=on_day[due.day] == 1, is_shared=at_time[due.time] > 1)
        for due in sorted(found)
        if due.time <= now or not used[due.schedule].timetable.is_timed  # the rest are the scheduler's
    ]
    if found and not past:
        raise FexError(Code.BAD_PARAMETER, "those times are still to come; to run one early, use agentsrv run --at")
    return past


def _times(timetable: Timetable, first: date, last: date) -> Iterator[int]:
    if timetable.is_timed:
        end = timetable.end_of(last)
        return takewhile(lambda time: time <= end, timetable.after(timetable.start_of(first) - 1))
    return (timetable.start_of(first + timedelta(number)) for number in range((last - first).days + 1))


def tasks_for(call: Call, dues: list[Due], connection: Connection, *, again: bool, serving: bool) -> list[Task]:
    tasks = [_task(call, due, connection, again=again, serving=serving) for due in dues]
    unknown = {task.due.day for task in tasks if task.newest is None}
    if not again and (pruned := sorted(days.pruned_among(connection, call.procedure, unknown))):
        which = f"{len(pruned):,} days from {pruned[0]} to {pruned[-1]}" if pruned[1:] else pruned[0]
        message = f"the history of {call.procedure} for {which} has been pruned, so it may have succeeded then"
        raise FexError(Code.WRONG_STATE, f"{message}; begin later, or run it in any case with --again")
    return tasks


def _task(call: Call, due: Due, connection: Connection, *, again: bool, serving: bool) -> Task:
    found = days.runs_for(connection, call.procedure, due)
    if not found:
        return Task(due, "run", None, None)
    newest = found[0]
    if live := next((run for run in found if run.ended is None), None):
        if live.owner is None and not serving:
            message = f"run {live.id}, for {due.day}, is queued and waits for a server; start one, or cancel that run"
            raise FexError(Code.WRONG_STATE, message)
        return Task(due, "wait", live.id, newest.id)
    if again:
        return Task(due, "run", None, newest.id)
    # A new run would repeat the steps that a failed one has finished, and so load their rows twice.
    earlier = runs.stored_plan(newest).call
    is_same = (newest.run_time, earlier.schedule, earlier.profile) == (due.time, due.schedule, call.profile)
    is_plain = not (earlier.agent or earlier.each or (newest.parameters and not earlier.schedule))
    is_unfinished = newest.status != Status.SUCCEEDED and not completed_work.has_not_begun(connection, newest.journal)
    if is_unfinished and is_same and is_plain:
        return Task(due, "resume", newest.id, newest.id)
    succeeded = next((run.id for run in found if run.status == Status.SUCCEEDED), None)
    return Task(due, "pass" if succeeded else "run", succeeded, newest.id)
