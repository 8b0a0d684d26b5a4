"""Registers a cluster's workers and its identity. Whether a worker is alive is known as for any supervisor."""

import secrets
from collections import Counter

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, func, select

from agentsrv.project.keys import VARIABLE, file_of
from agentsrv.protocol import Status
from agentsrv.store import runs, schema
from agentsrv.store.database import Transaction, database_of, dead, to_json
from agentsrv.store.schema import cluster, workers
from fexlang.errors import Code, FexError


class Worker(Struct):
    name: str
    host: str
    pid: int
    queues: tuple[str, ...]
    slots: int
    cores: int
    started: float
    draining: bool = False
    fingerprint: bytes = b""
    """Of the key with which it encrypts."""


def enter(transaction: Transaction, owner: str, worker: Worker) -> None:
    check_key(transaction.connection)
    worker.fingerprint = transaction.keys.current().fingerprint
    gone = dead(transaction.connection, transaction.connection.scalars(select(workers.c.owner)))
    transaction.execute(workers.delete().where(workers.c.owner.in_({owner, *gone})))
    transaction.execute(workers.insert().values(owner=owner, description=to_json(worker)))


def living(connection: Connection) -> dict[str, Worker]:
    """List the living workers by owner."""
    rows = connection.execute(select(workers)).all()
    gone = dead(connection, [row.owner for row in rows])
    return {row.owner: msgspec.json.decode(row.description, type=Worker) for row in rows if row.owner not in gone}


def check_key(connection: Connection) -> None:
    """Refuse to take part with another key than the living workers have."""
    keys = database_of(connection).keys
    for worker in living(connection).values():
        if worker.fingerprint and not keys.is_own(worker.fingerprint):
            message = (
                f"a cluster's hosts must share one key, and the worker {worker.name} has another than this process; "
                f"give all the same {VARIABLE}, or none and the file {file_of(worker.fingerprint)}"
            )
            raise FexError(Code.KEY_NEEDED, message)


def serving(connection: Connection) -> dict[str, list[Worker]]:
    """The workers that take runs from each queue."""
    found: dict[str, list[Worker]] = {}
    for worker in living(connection).values():
        for queue in () if worker.draining else worker.queues:
            found.setdefault(queue, []).append(worker)
    return found


def loads(connection: Connection) -> Counter[tuple[str, Status]]:
    """How many unfinished runs each supervisor has in each state."""
    groups = schema.runs.c.owner, schema.runs.c.status
    query = select(*groups, func.count()).where(runs.LIVE).group_by(*groups)
    return Counter({(owner, Status(status)): count for owner, status, count in connection.execute(query)})


def identity(connection: Connection) -> tuple[str, str] | None:
    """The cluster's key on its broker, and the path of its project folder."""
    return connection.execute(select(cluster.c.key, cluster.c.root)).first()


def ensure_identity(transaction: Transaction, root: str) -> tuple[str, str]:
    """Give the cluster an identity, unless it has one for this path. A copy of the store elsewhere gets its own."""
    known = identity(transaction.connection)
    if known is None or known[1] != root:
        known = secrets.token_hex(6), root
        transaction.execute(cluster.delete())
        transaction.execute(cluster.insert().values(key=known[0], root=root))
    return known
