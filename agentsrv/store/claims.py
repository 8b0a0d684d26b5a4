"""Claims or stops the runs that wait in a cluster's queues."""

import time
from collections.abc import Collection
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import (
    ARRAY,
    BigInteger,
    ColumnElement,
    Connection,
    ScalarSelect,
    Select,
    Text,
    any_,
    bindparam,
    exists,
    func,
    literal_column,
    select,
    true,
)

from agentsrv.protocol import Call, Outcome
from agentsrv.store import agents, locks, placements, runs, schema
from agentsrv.store.database import Prepared, Transaction
from agentsrv.store.placements import IS_WAITING, Parcel
from agentsrv.store.postgresql.transaction import BatchedTransaction
from fexlang.errors import FexError

_run, _placed, _lock = schema.runs.c, schema.placements.c, schema.locks.c
_earlier = schema.runs.alias("earlier").c
_WITH_RUN = schema.placements.join(schema.runs, _run.id == _placed.run)

# A run for a named agent stays in its queue until its turn comes, when any host may take it.
_HAS_ITS_TURN = _run.agent.is_(None) | ~(
    exists().where(_lock.kind == literal_column("'agent'"), _lock.name == _run.agent)
    | exists().where(
        _earlier.ended.is_(None),
        _earlier.agent == _run.agent,
        _earlier.status == literal_column("'queued'"),
        _earlier.id < _run.id,
    )
)
# Otherwise a server that knows of no cluster has adopted it.
_IS_STILL_OFFERED = runs.LIVE & (_run.owner.is_(None) | (_run.owner == _placed.sender))


def _of_its_run(value: ColumnElement[Any]) -> ScalarSelect[Any]:
    """Select a value of a placement's run. Unlike a join, this makes the planner walk the queue from its head."""
    return select(value).where(_run.id == _placed.run).correlate(schema.placements).scalar_subquery()


_CLAIMABLE = select(
    _placed.rank,
    _placed.run,
    _placed.queue,
    _placed.parcel,
    _of_its_run(_run.parent).label("parent"),
    _of_its_run(_run.top).label("top"),
).where(IS_WAITING, _of_its_run(_IS_STILL_OFFERED & _HAS_ITS_TURN))
_TAKE = Prepared(schema.placements.update().where(placements.THESE), "host", "parcel", locks="rows")
_START = Prepared(
    schema.runs.update().where(_run.id == any_(bindparam("placed", type_=ARRAY(BigInteger)))),
    *("owner", "worker", "status", "started"),
    locks="rows",
)


class Claim(NamedTuple):
    run: int
    parent: int | None
    top: int
    depth: int
    parcel: Parcel
    agent: agents.Saved | None


class Claims(NamedTuple):
    taken: list[Claim]
    passed_over: set[str]
    """The queues in which runs were locked and left. Other workers may have skipped those meanwhile."""


def claim(
    transaction: Transaction,
    host: str,
    name: str,
    queues: tuple[str, ...],
    *,
    slots: int = 1,
    looks_further: bool = False,
    own_only: bool = False,
    parents: Collection[int] = (),
) -> Claims:
    """Start the deepest runs that wait in any of the queues, and of those the oldest, so that few parents wait.

    Runs that another worker is claiming are skipped. If it `looks_further`, it finds out whether more runs wait.
    With `parents`, only one child of theirs will do.
    """
    assert isinstance(transaction, BatchedTransaction)
    if parents:
        first = _first_child(parents, queues)
        heads = [tuple(row) for row in transaction.execute(first.where(_placed.sender == host) if own_only else first)]
    else:
        values = {"queues": list(queues), "sender": host, "most": slots + 1 if looks_further else slots}
        heads = sorted(transaction.rows(_heads(own_only), values))
    taken = [found for head in heads[:slots] if (found := _open(transaction, name, head))]
    if placed := [each.run for each in taken]:
        transaction.run(_TAKE, {"placed": placed, "host": host, "parcel": None})
        started = {"owner": host, "worker": name, "status": "running", "started": time.time()}
        transaction.run(_START, {"placed": placed, **started})
        transaction.wait_for_disk()  # or a crash of the store would offer the runs again
    return Claims(taken, {queue for _, _, queue, *_ in heads[slots:]})


def _open(transaction: Transaction, worker: str, head: tuple[Any, ...]) -> Claim | None:
    """Decrypt a run's parcel and lock its named agent. None if the run cannot start."""
    rank, run, _, packed, parent, top = head
    try:
        parcel = placements.parcel_of(transaction.keys, run, packed)
        agent = agents.claim(transaction, parcel.call.agent, run) if parcel.call.agent else None
    except FexError as error:  # it cannot be decrypted, and must not hold up its queue
        locks.release_all(transaction, run)
        refusal = runs.failed(FexError(error.code, f"on the worker {worker}, {error.message}"))
        runs.end_unattended(transaction, run, refusal, top=run if run == top else None)
        return None
    return None if parcel.call.agent and agent is None else Claim(run, parent, top, -rank, parcel, agent)


@cache
def _heads(own_only: bool) -> Prepared:
    """Build the query that locks each queue's first runs: one index look-up each.

    Only a claim changes a waiting run without locking the store. A named agent's turn is checked again under that lock.
    """
    first = _CLAIMABLE.order_by(_placed.rank, _placed.run).limit(bindparam("most")).with_for_update(skip_locked=True)
    first = first.where(_placed.sender == bindparam("sender")) if own_only else first
    queues = func.unnest(bindparam("queues", type_=ARRAY(Text))).table_valued("name").render_derived()
    heads = first.where(_placed.queue == queues.c.name).lateral()
    return Prepared(select(heads).select_from(queues.join(heads, true())), locks="rows")


def _first_child(parents: Collection[int], queues: Collection[str]) -> Select[*tuple[Any, ...]]:
    children = _CLAIMABLE.where(_placed.queue.in_(queues), _of_its_run(_run.parent).in_(parents))
    return children.order_by(_placed.rank, _placed.run).limit(1)


def any_child_waits(connection: Connection, parents: Collection[int], queues: Collection[str]) -> bool:
    return connection.execute(_first_child(parents, queues)).first() is not None


def any_waits(connection: Connection, queue: str) -> bool:
    """Whether a run could be claimed now."""
    first = _CLAIMABLE.with_only_columns(_placed.run).where(_placed.queue == queue).limit(1)
    return connection.scalar(first) is not None


def stop(transaction: Transaction, run: int, ending: Outcome) -> bool:
    """End the run if it waits, or else tell its host to. False if it is in no queue and on no host."""
    query = select(_placed.host, _run.top).select_from(_WITH_RUN).where(_placed.run == run, runs.LIVE)
    row = transaction.execute(query.where(~IS_WAITING | _IS_STILL_OFFERED)).first()
    if row and row.host:
        placements.ask_to_stop(transaction, run, ending)
    elif row:
        runs.end_unattended(transaction, run, ending, top=run if run == row.top else None)
    return row is not None


def drop_rows(transaction: Transaction, parent: int, failed: Call) -> None:
    """End the rows of its iteration that still wait. Two asynchronous iterations may have one step name."""
    query = (
        select(_placed.run, _placed.parcel)
        .select_from(_WITH_RUN)
        .where(IS_WAITING, runs.LIVE, _run.parent == parent, _run.step == failed.step)
    )
    for run, parcel in transaction.execute(query).all():
        if placements.parcel_of(transaction.keys, run, parcel).call.window == failed.window:
            runs.end_unattended(transaction, run, runs.NOT_STARTED, top=None)


def stranded(connection: Connection, sender: str, served: Collection[str]) -> dict[tuple[int, str], int]:
    """The first of a sender's runs that wait in vain, for each top run and queue."""
    query = select(_run.top, _placed.queue, func.min(_placed.run)).select_from(_WITH_RUN)
    query = query.where(IS_WAITING, _placed.sender == sender, _placed.queue.not_in(served))
    return {(top, queue): run for top, queue, run in connection.execute(query.group_by(_run.top, _placed.queue))}


def waiting(connection: Connection) -> dict[str, int]:
    """How many runs wait in each queue."""
    query = select(_placed.queue, func.count()).select_from(_WITH_RUN).where(IS_WAITING, _IS_STILL_OFFERED)
    return dict(connection.execute(query.group_by(_placed.queue)).all())
