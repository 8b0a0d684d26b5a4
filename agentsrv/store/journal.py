"""What a top run has done so far, by position, for whoever resumes it. The store only numbers its tries."""

from msgspec import msgpack
from sqlalchemy import LargeBinary, bindparam, case, func, select, text

from agentsrv.messages import LAST_RESUME, LAST_TRY, lasting
from agentsrv.store import encryption
from agentsrv.store.database import Prepared, Transaction
from agentsrv.store.schema import journal, taken_events

_THIS_JOURNAL = journal.c.journal == bindparam("journal")
_THIS_ENTRY = _THIS_JOURNAL & (journal.c.position == bindparam("position"))
_REMOVE = Prepared(journal.delete().where(_THIS_ENTRY))
_REMOVE_RANGE = Prepared(
    journal.delete().where(
        _THIS_JOURNAL, journal.c.position >= bindparam("low"), journal.c.position < bindparam("high")
    )
)
_CLEAR = Prepared(journal.delete().where(_THIS_JOURNAL))
_CLEAR_EVENTS = Prepared(taken_events.delete().where(taken_events.c.journal == bindparam("journal")))
_PUT = Prepared(
    text(
        "INSERT INTO journal (journal, position, entry) VALUES (:journal, :position, :entry) "
        "ON CONFLICT (journal, position) DO UPDATE SET entry = excluded.entry"
    ),
    locks="rows",
)
_ENTRY = select(journal.c.entry).where(_THIS_ENTRY)
_SMALL_BYTES = 16_384
_SMALL_ENTRIES = select(
    journal.c.position, case((func.length(journal.c.entry) <= _SMALL_BYTES, journal.c.entry))
).where(_THIS_JOURNAL, journal.c.position.in_(bindparam("positions", expanding=True)))
_IN_RANGE = (
    select(journal.c.position, journal.c.entry)
    .where(_THIS_JOURNAL, journal.c.position >= bindparam("low"), journal.c.position < bindparam("high"))
    .order_by(journal.c.position)
    .limit(bindparam("most"))
)
_IS_ENCRYPTED = func.substr(journal.c.entry, 1, len(encryption.MARK), type_=LargeBinary) == encryption.MARK
_KEYS = select(func.substr(journal.c.entry, 1, encryption.KEY_END)).where(_THIS_JOURNAL, _IS_ENCRYPTED).distinct()
_HIGHEST_CHARACTER = "\U0010ffff"
_SECRETS = "!secrets "
_PAGE_ENTRIES = 200
_MOST_LISTED_BYTES = 1 << 20


def record(transaction: Transaction, journal_id: int, position: str, entry: bytes, *, in_clear: bool = False) -> None:
    stored = entry if in_clear else encryption.encrypt(transaction.keys, entry)
    transaction.run(_PUT, {"journal": journal_id, "position": position, "entry": stored})


def add_secrets(transaction: Transaction, journal_id: int, name: str, values: list[str]) -> None:
    """Record secrets, so that a resume masks them too. No two calls give the same `name`."""
    record(transaction, journal_id, _SECRETS + name, msgpack.encode(values))


def secrets(transaction: Transaction, journal_id: int) -> list[str]:
    found, after = [], ""
    while page := entries(transaction, journal_id, _SECRETS, after, _PAGE_ENTRIES):
        found += [value for entry in page.values() for value in msgpack.decode(entry, type=list[str])]
        after = list(page)[-1]
    return found


def encrypt_entries(transaction: Transaction, journal_id: int) -> None:
    bounds = {"journal": journal_id, "low": "", "high": _HIGHEST_CHARACTER, "most": _PAGE_ENTRIES}
    while page := transaction.execute(_IN_RANGE.where(~_IS_ENCRYPTED), bounds).all():
        for position, entry in page:
            record(transaction, journal_id, position, entry)
        bounds["low"] = position


def check_keys(transaction: Transaction, journal_id: int) -> None:
    """Refuse a journal of which any entry lacks its key."""
    for start in transaction.execute(_KEYS, {"journal": journal_id}).scalars().all():
        encryption.key_for(transaction.keys, start, _name(journal_id))


def recall(transaction: Transaction, journal_id: int, position: str) -> bytes | None:
    stored = transaction.execute(_ENTRY, {"journal": journal_id, "position": position}).scalar()
    return stored and _decrypted(transaction, journal_id, stored)


def recall_many(transaction: Transaction, journal_id: int, positions: list[str]) -> bytes:
    """Read many entries as MessagePack, with None where there is none. A position with a large entry is left out."""
    entries: dict[str, bytes | None] = dict.fromkeys(positions)
    for position, entry in transaction.execute(_SMALL_ENTRIES, {"journal": journal_id, "positions": positions}):
        if entry is None:
            del entries[position]
        else:
            entries[position] = _decrypted(transaction, journal_id, entry)
    return msgpack.encode(entries)


def entries(transaction: Transaction, journal_id: int, prefix: str, after: str, limit: int) -> dict[str, bytes]:
    """The first entries whose positions have that prefix and lie beyond `after`. Large ones come a few at a time."""
    low = max(prefix, after + "\x01") if after else prefix
    bounds = {"journal": journal_id, "low": low, "high": prefix + _HIGHEST_CHARACTER, "most": limit}
    found, size = {}, 0
    for position, entry in transaction.execute(_IN_RANGE, bounds).all():
        found[position] = _decrypted(transaction, journal_id, entry)
        if (size := size + len(entry)) > _MOST_LISTED_BYTES:
            break
    return found


def begin_try(transaction: Transaction, journal_id: int, *, is_resume: bool) -> int:
    """Number a retry or a resume. It is 0, which costs its commands nothing, if there is nothing for it to find."""
    if not entries(transaction, journal_id, lasting(""), "", 1):
        return 0
    number = int(msgpack.decode(recall(transaction, journal_id, LAST_TRY) or msgpack.encode(0))) + 1
    for position in (LAST_TRY, LAST_RESUME) if is_resume else (LAST_TRY,):
        record(transaction, journal_id, position, msgpack.encode(number), in_clear=True)
    return number


def forget(transaction: Transaction, journal_id: int, position: str) -> None:
    """Remove the entry at a position, and those that go on from it with `/` or `[`."""
    transaction.run(_REMOVE, {"journal": journal_id, "position": position})
    for mark in "/[":
        bounds = {"journal": journal_id, "low": position + mark, "high": position + chr(ord(mark) + 1)}
        transaction.run(_REMOVE_RANGE, bounds)


def clear(transaction: Transaction, journal_id: int) -> None:
    transaction.run(_CLEAR, {"journal": journal_id})
    transaction.run(_CLEAR_EVENTS, {"journal": journal_id})


def _decrypted(transaction: Transaction, journal_id: int, stored: bytes) -> bytes:
    return encryption.decrypt(transaction.keys, stored, _name(journal_id))


def _name(journal_id: int) -> str:
    return f"the journal of run {journal_id}"
