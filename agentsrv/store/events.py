"""Events, and which of them each journal has taken. Their names ignore case."""

import time
from base64 import b64decode, b64encode
from typing import Any

import msgspec
from sqlalchemy import Connection, Row, Select, exists, func, select

from agentsrv.store import encryption
from agentsrv.store.database import Transaction, to_json
from agentsrv.store.schema import events, runs, taken_events
from fexlang.errors import Code, FexError

MOST_NAME_CHARACTERS = 1000
MOST_CHARACTERS = 2_000_000

_PAGE_EVENTS = 100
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


def take(
    transaction: Transaction, journal: int, name: str, since: float, only: int | None = None, until: float | None = None
) -> dict[str, str] | None:
    """Take the oldest event that a journal may take, or `only` that one, and give its values."""
    query = _untaken(journal, name, since, until).order_by(events.c.raised, events.c.id).limit(1)
    event = transaction.execute(query if only is None else query.where(events.c.id == only)).first()
    if event is None:
        return None
    transaction.execute(taken_events.insert(), {"journal": journal, "event": event.id})
    return _values(transaction, event)


def page(
    transaction: Transaction, journal: int, name: str, since: float, after: int, until: float | None = None
) -> dict[int, dict[str, str]]:
    """The first events beyond an id that a journal may take, with their values. Large ones come a few at a time."""
    query = _untaken(journal, name, since, until).where(events.c.id > after).order_by(events.c.id).limit(_PAGE_EVENTS)
    found, size = {}, 0
    for event in transaction.execute(query).all():
        found[event.id] = _values(transaction, event)
        if (size := size + len(event.payload)) > MOST_CHARACTERS:
            break
    return found


def _untaken(journal: int, name: str, since: float, until: float | None) -> Select[*tuple[Any, ...]]:
    """Select the events that a journal has not taken, raised at most `since` seconds before it began."""
    began = select(func.min(runs.c.submitted)).where(runs.c.journal == journal).scalar_subquery()
    taken = exists().where(taken_events.c.journal == journal, taken_events.c.event == events.c.id)
    query = select(events).where(events.c.name == name.lower(), events.c.raised >= began - since, ~taken)
    return query if until is None else query.where(events.c.raised <= until)


def _values(transaction: Transaction, event: Row[*tuple[Any, ...]]) -> dict[str, str]:
    stored = event.payload.encode() if event.payload.startswith("{") else b64decode(event.payload)
    content = encryption.decrypt(transaction.keys, stored, f"the event {event.name}")
    return msgspec.json.decode(content, type=dict[str, str])


def names_after(connection: Connection, event: int) -> set[str]:
    return set(connection.scalars(select(events.c.name).where(events.c.id > event).distinct()))


def latest(connection: Connection) -> int:
    return connection.scalar(_LATEST) or 0
