"""The runs that a cluster's supervisors hand to each other. PostgreSQL only.

A run has a placement from when its `sender` stores it until the sender has read the `reply`. It waits, and is the
sender's own, for as long as it has a `parcel`; `claims.py` makes it a `host`'s. Whoever writes a `stop` or a `reply`
notifies the other side with the same commit.
"""

from collections.abc import Collection, Sequence
from datetime import date

from msgspec import Struct, msgpack
from sqlalchemy import ARRAY, BigInteger, Connection, any_, bindparam, literal_column, select, text, union_all

from agentsrv.project.keys import Keys
from agentsrv.protocol import Call, Outcome, Resumption
from agentsrv.store import encryption
from agentsrv.store.database import Prepared, Transaction
from agentsrv.store.schema import placements, runs


class Parcel(Struct, omit_defaults=True):
    """What a host needs to start a run. It is removed when the run is claimed."""

    call: Call
    run_time: float
    journal: int
    resumption: Resumption | None = None
    resumes: int | None = None
    not_rivals: tuple[int, ...] = ()
    secrets: tuple[str, ...] = ()
    """Those that its tree has declared."""
    is_in_clear: bool = False
    """Whether its tree's journal is."""
    day: date | None = None
    is_polled: bool = False
    """Whether its sender needs no notice of the reply."""


class Reply(Struct, omit_defaults=True):
    """What the parent's tree would have learnt from the run, had they been on one host."""

    outcome: Outcome
    logged_errors: tuple[str, ...] = ()
    latest_error: str = ""
    secrets: tuple[str, ...] = ()
    has_leftovers: bool = False
    logged_bytes: int = 0


IS_WAITING = placements.c.parcel.is_not(None)
THESE = placements.c.run == any_(bindparam("placed", type_=ARRAY(BigInteger)))
_THIS_ONE = placements.c.run == bindparam("placed")

_ADD = Prepared(placements.insert(), "run", "queue", "rank", "sender", "parcel", locks="rows")
_SET_QUEUE = Prepared(runs.update().where(runs.c.id == bindparam("run")), "queue", locks="rows")
_REMOVE = Prepared(placements.delete().where(THESE), locks="rows")
# A sender is taken away only by a transaction that locks the store.
_REMOVE_UNWANTED = Prepared(placements.delete().where(_THIS_ONE, placements.c.sender.is_(None)), locks="rows")
_REPLY = Prepared(placements.update().where(_THIS_ONE), "reply", "parcel", "stop", locks="rows")
_TELL_SENDER = Prepared(text("SELECT pg_notify(sender, '') FROM placements WHERE run = :placed"), locks="nothing")
_STOP = Prepared(placements.update().where(_THIS_ONE).returning(literal_column("pg_notify(host, '')")), "stop")
_ITEM = select(placements.c.run, placements.c.reply, placements.c.stop)
_NEWS = union_all(
    _ITEM.where(placements.c.sender == bindparam("owner"), placements.c.reply.is_not(None)),
    _ITEM.where(placements.c.host == bindparam("owner"), placements.c.stop.is_not(None)),
)


def add(transaction: Transaction, run: int, sender: str, depth: int, parcel: Parcel) -> None:
    queue = parcel.call.queue
    transaction.run(_SET_QUEUE, {"run": run, "queue": queue})
    stored = encryption.encrypt(transaction.keys, msgpack.encode(parcel))
    transaction.run(_ADD, {"run": run, "queue": queue, "rank": -depth, "sender": sender, "parcel": stored})


def parcel_of(keys: Keys, run: int, stored: bytes) -> Parcel:
    return msgpack.decode(encryption.decrypt(keys, stored, f"the call of run {run}"), type=Parcel)


def reply_of(keys: Keys, run: int, stored: bytes) -> Reply:
    return msgpack.decode(encryption.decrypt(keys, stored, f"the outcome of run {run}"), type=Reply)


def remove(transaction: Transaction, placed: Collection[int]) -> None:
    if placed:
        transaction.run(_REMOVE, {"placed": list(placed)})


def answer(transaction: Transaction, run: int, reply: Reply, *, is_polled: bool = False) -> None:
    """Store a run's reply for its sender, in the commit that ends it. A run with no placement is left alone."""
    transaction.run(_REMOVE_UNWANTED, {"placed": run})
    stored = msgpack.encode(reply)
    if reply.secrets or reply.outcome.has_values:
        stored = encryption.encrypt(transaction.keys, stored)
    transaction.run(_REPLY, {"placed": run, "reply": stored, "parcel": None, "stop": None})
    if not is_polled:
        transaction.run(_TELL_SENDER, {"placed": run})


def ask_to_stop(transaction: Transaction, run: int, ending: Outcome) -> None:
    """Ask the host that has a run to stop it."""
    transaction.run(_STOP, {"placed": run, "stop": msgpack.encode(ending)})


def news(connection: Connection, owner: str) -> Sequence[tuple[int, bytes | None, bytes | None]]:
    """List the placements with a `reply` for this supervisor as their sender, or a `stop` for it as their host."""
    return connection.execute(_NEWS, {"owner": owner}).all()


def senders(connection: Connection) -> Sequence[str]:
    return connection.scalars(select(placements.c.sender).where(placements.c.sender.is_not(None)).distinct()).all()


def let_go(transaction: Transaction, sender: str, ending: Outcome) -> None:
    """Stop what a departed sender sent, except a server's top runs, which need nobody to wait for them."""
    sent = placements.c.sender == sender
    transaction.execute(placements.delete().where(sent, placements.c.reply.is_not(None)))
    at_work = select(placements.c.run).join(runs, runs.c.id == placements.c.run).where(sent, ~IS_WAITING)
    for run in transaction.execute(at_work.where(runs.c.stays_queued.is_not(True))).scalars().all():
        ask_to_stop(transaction, run, ending)
    transaction.execute(placements.update().where(sent).values(sender=None))
