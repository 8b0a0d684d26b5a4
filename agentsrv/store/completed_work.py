"""What stays of a journal once its work has succeeded: enough to run a part of the top flow again.

That is the state at the block, how each step ended, and which steps appended. Rows, inner steps and work files go.
"""

import re

from sqlalchemy import ColumnElement, Connection, literal, or_, select

from agentsrv.messages import NOT_BEGUN, appended
from agentsrv.store import journal
from agentsrv.store.database import Transaction
from agentsrv.store.schema import journal as entries
from agentsrv.store.schema import taken_events

_BLOCK = "*"
_MARK = b"\xc3"  # MessagePack's true
_POSITION = entries.c.position
_FIRST_STEP = re.compile(r"\+([^/\[]*)")
_STAYS = or_(
    _POSITION == _BLOCK,
    _POSITION.like("%[step]") & ~_POSITION.like("%/%"),
    *map(_POSITION.like, ("~%", "+%[event]", "!secrets %", "!written %", appended("%"))),
)


def keep(transaction: Transaction, journal_id: int) -> None:
    """Reduce a journal to that. One whose top run reached no block is cleared."""
    if not can_run_again(transaction.connection, journal_id):
        journal.clear(transaction, journal_id)
        return
    appends = select(_POSITION).where(_of(journal_id), _POSITION.like("+%"), ~_POSITION.like("%[event]"))
    steps = {found[1] for (position,) in transaction.execute(appends) if (found := _FIRST_STEP.match(position))}
    for step in steps:
        journal.record(transaction, journal_id, appended(step), _MARK, in_clear=True)
    transaction.execute(entries.delete().where(_of(journal_id), ~_STAYS))
    transaction.execute(taken_events.delete().where(taken_events.c.journal == journal_id))


def can_run_again(connection: Connection, journal_id: int) -> bool:
    return _has(connection, journal_id, _BLOCK)


def has_not_begun(connection: Connection, journal_id: int) -> bool:
    """Whether a journal is a copy whose resumes have all ended before they could repeat anything."""
    return _has(connection, journal_id, NOT_BEGUN)


def copy(transaction: Transaction, source: int, target: int) -> None:
    """Begin a new journal with what has stayed of another."""
    kept = select(literal(target), _POSITION, entries.c.entry).where(_of(source))
    transaction.execute(entries.insert().from_select(["journal", "position", "entry"], kept))
    journal.record(transaction, target, NOT_BEGUN, _MARK, in_clear=True)


def _has(connection: Connection, journal_id: int, position: str) -> bool:
    return connection.scalar(select(_POSITION).where(_of(journal_id), entries.c.position == position)) is not None


def _of(journal_id: int) -> ColumnElement[bool]:
    return entries.c.journal == journal_id
