"""Events, and which of them each journal has taken. Their names ignore case."""

import time
from base64 import b64decode, b64encode

import msgspec
from sqlalchemy import Connection, exists, func, select

from agentsrv.store import encryption
from agentsrv.store.database import Transaction, to_json
from agentsrv.store.schema import events, runs, taken_events
from fexlang.errors import Code, FexError

MOST_NAME_CHARACTERS = 1000
MOST_CHARACTERS = 2_000_000

_LATEST = select(func.max(events.c.id))


def add(transaction: Transaction, name: str, values: dict[str, str]) -> None:
    payload = to_json(values)
    if len(name) > MOST_NAME_CHARACTERS:
        raise FexError(Code.LIMIT_EXCEEDED, f"an event's name has more than {MOST_NAME_CHARACTERS:,} characters")
    if len(payload) > MOST_CHARACTERS:
        raise FexError(Code.LIMIT_EXCEEDED, f"an event's values have more than {MOST_CHARACTERS:,} characters together")
    if values:  # whoever takes the event may use one as a password
        payload = b64encode(encryption.encrypt(transaction.keys, payload.encode())).decode()
    transaction.execute(events.insert(), {"name": name.lower(), "raised": time.time(), "payload": payload})


def take(transaction: Transaction, journal: int, name: str, since: float) -> dict[str, str] | None:
    """Take the oldest untaken event, raised at most `since` seconds before the journal began, and give its values."""
    began = select(func.min(runs.c.submitted)).where(runs.c.journal == journal).scalar_subquery()
    taken = exists().where(taken_events.c.journal == journal, taken_events.c.event == events.c.id)
    query = select(events).where(events.c.name == name.lower(), events.c.raised >= began - since, ~taken)
    event = transaction.execute(query.order_by(events.c.raised, events.c.id).limit(1)).first()
    if event is None:
        return None
    transaction.execute(taken_events.insert(), {"journal": journal, "event": event.id})
    stored = event.payload.encode() if event.payload.startswith("{") else b64decode(event.payload)
    return msgspec.json.decode(encryption.decrypt(transaction.keys, stored, f"the event {name}"), type=dict[str, str])


def latest(connection: Connection) -> int:
    return connection.scalar(_LATEST) or 0
