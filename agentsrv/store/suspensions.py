"""Suspended runs. Each has two journal entries, and a row of `locks` if it may go on under the next server."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Row, exists, select

from agentsrv.store import journal
from agentsrv.store.database import Prepared, Transaction
from agentsrv.store.schema import locks, runs

KIND = "suspended"
_PAGE_RUNS = 500
_MARK = Prepared(locks.insert(), "kind", "name", "run")
_ARE_LEFT = runs.c.ended.is_(None) & runs.c.owner.is_(None) & (runs.c.status != "queued")


def snapshot_position(run: int) -> str:
    """Where the journal has what the run's worker needs."""
    return f"!suspended {run}"


def waits_position(run: int) -> str:
    """Where the journal has what the next server needs."""
    return f"!suspended {run}/waits"


def mark(transaction: Transaction, run: int) -> None:
    transaction.run(_MARK, {"kind": KIND, "name": str(run), "run": run})


def take(transaction: Transaction, journal_id: int, run: int) -> bytes | None:
    """Remove a run's suspension, and give its snapshot. Once this is committed, no other server can wake the run."""
    transaction.execute(locks.delete().where(locks.c.kind == KIND, locks.c.name == str(run)))
    snapshot = journal.recall(transaction, journal_id, snapshot_position(run))
    journal.forget(transaction, journal_id, snapshot_position(run))
    return snapshot


def leave(transaction: Transaction, owner: str) -> None:
    """Leave to the next server each top run of this one that is suspended with all its unfinished descendants."""
    other = runs.alias("other")
    is_marked = exists().where(locks.c.run == other.c.id, locks.c.kind == KIND)
    at_work = select(other.c.top).where(
        other.c.ended.is_(None), other.c.owner == owner, ~is_marked | other.c.cancel_asked.is_not(None)
    )
    own = runs.c.ended.is_(None) & (runs.c.owner == owner)
    transaction.execute(runs.update().where(own, runs.c.top.not_in(at_work)).values(owner=None))


def adopt(transaction: Transaction, owner: str) -> list[Sequence[Row[Any]]]:
    """Take over what was left so. Give each top run with its unfinished descendants, all oldest first."""
    taking = runs.update().where(_ARE_LEFT).values(owner=owner).returning(*runs.c)
    # The top runs go first, so that two servers cannot each get a part of one.
    trees = {row.id: [row] for row in transaction.execute(taking.where(runs.c.parent.is_(None))).all()}
    tops = sorted(trees)
    for start in range(0, len(tops), _PAGE_RUNS):
        for row in transaction.execute(taking.where(runs.c.top.in_(tops[start : start + _PAGE_RUNS]))).all():
            trees[row.top].append(row)
    return [sorted(trees[top], key=lambda row: row.id) for top in tops]
