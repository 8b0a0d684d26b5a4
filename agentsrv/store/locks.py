"""Locks that hold across supervisors. Each belongs to a run, and goes when that run ends or its supervisor dies."""

from collections.abc import Callable, Collection
from typing import Literal

from sqlalchemy import bindparam, select

from agentsrv.store import runs
from agentsrv.store.database import Prepared, Transaction
from agentsrv.store.schema import locks
from agentsrv.store.schema import runs as run_table

Kind = Literal["lock", "instance", "agent", "urgent"]

_THIS_LOCK = (locks.c.kind == bindparam("kind")) & (locks.c.name == bindparam("name"))
_HOLDER = select(locks.c.run).where(_THIS_LOCK)
_ADD = Prepared(locks.insert(), "kind", "name", "run")
_RELEASE = Prepared(locks.delete().where(_THIS_LOCK, locks.c.run == bindparam("run")), locks="rows")
_RELEASE_ALL = Prepared(locks.delete().where(locks.c.run == bindparam("run")), locks="rows")
_INSTANCES = (
    select(run_table.c.id)
    .where(runs.LIVE, run_table.c.procedure == bindparam("name"))
    .order_by(run_table.c.id)
    .limit(3)
)
_NEXT_FOR_AGENT = (
    select(run_table.c.id)
    .where(
        runs.LIVE,
        run_table.c.agent == bindparam("name"),
        run_table.c.status == "queued",
        run_table.c.owner.is_not(None),
    )
    .order_by(run_table.c.id)
    .limit(1)
)


def take(transaction: Transaction, kind: Kind, name: str, run: int, ignoring: Collection[int] = ()) -> int | None:
    """Take a lock, or return the run that is in the way: its holder, or an earlier run of that procedure or agent."""
    key = {"kind": kind, "name": name, "run": run}

    def obstacle() -> int | None:
        holder = transaction.execute(_HOLDER, key).scalar()
        if holder is not None or kind in ("lock", "urgent"):
            return holder
        rivals = transaction.execute(_INSTANCES if kind == "instance" else _NEXT_FOR_AGENT, key).scalars().all()
        return next((rival for rival in rivals if rival < run and rival not in ignoring), None)

    other = _among_the_living(transaction, obstacle)
    if other is None:
        transaction.run(_ADD, key)
    return None if other == run else other


def instance_of(transaction: Transaction, procedure: str, ignoring: Collection[int] = ()) -> int | None:
    """Find a run in which that procedure is queued or running."""
    key = {"kind": "instance", "name": procedure}

    def obstacle() -> int | None:
        found = [*transaction.execute(_HOLDER, key).scalars(), *transaction.execute(_INSTANCES, key).scalars()]
        return next((run for run in found if run not in ignoring), None)

    return _among_the_living(transaction, obstacle)


def release(transaction: Transaction, kind: Kind, name: str, run: int) -> None:
    transaction.run(_RELEASE, {"kind": kind, "name": name, "run": run})


def release_all(transaction: Transaction, run: int) -> None:
    transaction.run(_RELEASE_ALL, {"run": run})


def _among_the_living(transaction: Transaction, obstacle: Callable[[], int | None]) -> int | None:
    other = obstacle()
    return obstacle() if other is not None and runs.recover(transaction) else other
