"""Removes old history, a little at a time.

A top run and its resumes share a journal and work folders, so they go together, once the last of them is old. Their
rows go first, in one commit, so that nobody can resume from half a journal. The table `discarded` then names the runs
whose children and belongings are still to go, and whoever comes next carries on from there.
"""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, Table, exists, func, select, text, tuple_

from agentsrv.project.folder import Project
from agentsrv.store import days, listenings, schema
from agentsrv.store.database import Transaction
from agentsrv.store.runs import LIVE
from agentsrv.store.schema import UNSUCCESSFUL, discarded, events, firings, outbox, runs

BATCH_ROWS = 250
_DAY_SECONDS = 86_400
_BELONGINGS = (
    schema.log.c.run,
    schema.steps.c.run,
    schema.results.c.run,
    schema.journal.c.journal,
    schema.taken_events.c.journal,
    outbox.c.run,
    schema.datasets.c.run,
    firings.c.run,
)


class Batch(NamedTuple):
    cutoff: float
    """What ended before this time is old."""
    cleared: Sequence[int] = ()
    """Discarded runs whose folders have been removed."""
    event_cutoff: float | None = None


def prepare(project: Project, now: float, connection: Connection) -> Batch | None:
    """Choose the next batch to remove, which needs no lock. None if nothing is to go."""
    kept_seconds = project.config.history.keep_days * _DAY_SECONDS
    cutoff = now - kept_seconds
    newest_first = select(discarded.c.run).order_by(discarded.c.run.desc())  # children before their parents
    if cleared := connection.scalars(newest_first.limit(BATCH_ROWS)).all():
        for run in cleared:
            for folder in (project.work_folder(run), project.results_folder(run), project.discarded_folder(run)):
                shutil.rmtree(folder, ignore_errors=True)
        return Batch(cutoff, cleared)
    if connection.scalar(_old_journals(cutoff).limit(1)):
        return Batch(cutoff)
    first_event = connection.scalar(select(events.c.raised).order_by(events.c.id).limit(1))
    if first_event is not None and first_event < cutoff:
        # A run may wait for an event that was raised some time before it began.
        event_cutoff = _oldest_unfinished_work(connection, now) - kept_seconds
        if first_event < event_cutoff:
            return Batch(cutoff, event_cutoff=event_cutoff)
    is_old = exists().where(_old_firings(cutoff)) | exists().where(outbox.c.added < cutoff)
    return Batch(cutoff) if connection.scalar(select(is_old)) else None


def remove_spent_work_folders(project: Project, connection: Connection) -> None:
    """Remove the work folders that a supervisor was about to remove, after a success, when it was killed."""
    with suppress(OSError):
        names = os.listdir(project.work_folder(0).parent)
        newest = sorted(int(name) for name in names if name.isdecimal() and len(name) < 19)[-BATCH_ROWS:]
        top, last = runs.alias(), runs.alias()
        completed = exists().where(last.c.journal == top.c.journal, last.c.status == "succeeded")
        query = select(runs.c.id).join(top, top.c.id == runs.c.top).where(runs.c.id.in_(newest), completed)
        for run in connection.scalars(query).all() if newest else ():
            shutil.rmtree(project.work_folder(run), ignore_errors=True)


def remove(batch: Batch, transaction: Transaction) -> None:
    if batch.cleared:
        for journal in listenings.journals_among(transaction.connection, batch.cleared):
            listenings.close(transaction, journal, has_succeeded=False)
        most = _discard(transaction, select(runs.c.id).where(runs.c.parent.in_(batch.cleared)).limit(BATCH_ROWS))
        for column in _BELONGINGS:
            most = max(most, _delete_some(transaction, column.table, column.in_(batch.cleared)))
        if most < BATCH_ROWS:
            transaction.execute(discarded.delete().where(discarded.c.run.in_(batch.cleared)))
    elif batch.event_cutoff is not None:
        first = events.c.id.in_(select(events.c.id).order_by(events.c.id).limit(BATCH_ROWS))
        transaction.execute(events.delete().where(first, events.c.raised < batch.event_cutoff))
    else:
        journals = transaction.connection.scalars(_old_journals(batch.cutoff).limit(BATCH_ROWS)).all()
        days.note_pruned(transaction, journals)
        _discard(transaction, select(runs.c.id).where(runs.c.journal.in_(journals)))
        _delete_some(transaction, firings, _old_firings(batch.cutoff))
        _delete_some(transaction, outbox, outbox.c.added < batch.cutoff)


def _old_journals(cutoff: float) -> Select[int]:
    other = runs.alias()
    recent = exists().where(other.c.journal == runs.c.journal, other.c.ended.is_(None) | (other.c.ended >= cutoff))
    query = select(runs.c.journal).where(runs.c.journal.is_not(None), runs.c.ended < cutoff, ~recent)
    return query.order_by(runs.c.ended)


def _old_firings(cutoff: float) -> ColumnElement[bool]:
    return firings.c.run.is_(None) & (firings.c.last_due < cutoff)


def _oldest_unfinished_work(connection: Connection, now: float) -> float:
    """When the oldest run began that is live, or might be resumed."""
    firsts = [
        connection.scalar(select(func.min(runs.c.id + 0)).where(condition)) or 0
        for condition in (LIVE, runs.c.parent.is_(None) & text(UNSUCCESSFUL))
    ]
    return min(connection.scalars(select(runs.c.submitted).where(runs.c.id.in_(firsts))), default=now)


def _discard(transaction: Transaction, query: Select[int]) -> int:
    found = transaction.connection.scalars(query).all()
    if found:
        transaction.execute(discarded.insert().from_select(["run"], select(runs.c.id).where(runs.c.id.in_(found))))
        transaction.execute(runs.delete().where(runs.c.id.in_(found)))
    return len(found)


def _delete_some(transaction: Transaction, table: Table, condition: ColumnElement[bool]) -> int:
    some = select(*table.primary_key).where(condition).limit(BATCH_ROWS)
    return transaction.execute(table.delete().where(tuple_(*table.primary_key).in_(some))).rowcount
