"""What is still to be sent: alerts, failure mails and lineage events. Each enters in the commit of what it tells.

An entry is for all the targets of its channel. A target gets them in order, and its row in `outbox_targets` says how
far it has got. An entry goes once every configured target has it, so a URL that is corrected gets what it has missed.

A URL such as `${HOOK:-}` may be empty for a command and set for the server. Such a command goes by the stored rows too.
"""

import time
from collections.abc import Collection, Sequence
from datetime import date
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, func, select

from agentsrv.project.config import FILE_NAME
from agentsrv.store import listenings
from agentsrv.store.database import Transaction, dead
from agentsrv.store.schema import outbox, runs
from agentsrv.store.schema import outbox_targets as targets
from fexlang.errors import Code, FexError

Channel = Literal["mail", "alerts", "lineage"]
Kind = Literal["began", "ended", "missed", "broken", "late", "notify"]
"""The first two are a top run's, and are worded from its record when they are sent."""


class Progress(NamedTuple):
    """How far a target has got."""

    sent: int = 0
    """It has all entries up to this id."""
    tried: int = 0
    """The newest entry that there was when a try last failed."""
    owner: str | None = None
    """The supervisor that is sending to it."""
    problem: str = ""
    """Why the last try failed."""
    slow_until: float = 0
    """Until then a command leaves it to a server, because the last try was slow to fail."""


class Backlog(NamedTuple):
    size: int
    newest: int
    first_added: float
    last_added: float


def alert_channels(transaction: Transaction) -> list[Channel]:
    config = transaction.project.config
    has_urls = any(config.alerts.urls) or _unseen_targets(transaction, "alerts")
    configured: dict[Channel, object] = {"mail": config.mail.on_failure, "alerts": has_urls}
    return [channel for channel, setting in configured.items() if setting]


def add(
    transaction: Transaction,
    channels: Collection[Channel],
    kind: Kind,
    *,
    run: int | None = None,
    procedure: str = "",
    day: date | None = None,
    text: str = "",
) -> None:
    values = {
        "kind": kind,
        "run": run,
        "procedure": procedure,
        "day": day and day.isoformat(),
        "text": text.replace("\0", " "),
    }  # PostgreSQL stores no NUL
    for channel in channels:
        transaction.execute(outbox.insert().values(channel=channel, added=time.time(), **values))


def add_alert(
    transaction: Transaction, kind: Kind, procedure: str, day: date | None, text: str, run: int | None = None
) -> None:
    """Add an alert about a schedule, for the failure mail and the alerts' URLs."""
    add(transaction, alert_channels(transaction), kind, run=run, procedure=procedure, day=day, text=text)


def add_notice(transaction: Transaction, run: int, text: str) -> None:
    """Add the text of a NOTIFY step."""
    if "alerts" not in alert_channels(transaction):
        raise FexError(Code.BAD_CONFIGURATION, f"NOTIFY has nowhere to send its text; set alerts.urls in {FILE_NAME}")
    add(transaction, ["alerts"], "notify", run=run, text=text)


def add_end(transaction: Transaction, run: Row[Any], *, is_scheduled: bool) -> None:
    """Add what a top run's end calls for."""
    channels = alert_channels(transaction)
    # Whoever cancels a run, or is refused one, knows of it. The failure mail tells of those too.
    is_wanted = {
        "mail": run.status != "succeeded",
        "alerts": run.status not in ("succeeded", "cancelled") and (run.status != "refused" or is_scheduled),
    }
    if channels and not listenings.waiting_paths(transaction.connection, run.journal):
        channels = [channel for channel in channels if is_wanted[channel]]
    if transaction.project.config.lineage.url:
        channels.append("lineage")
    # An end is written again if its commit was in doubt.
    known = transaction.execute(select(outbox.c.channel).where(outbox.c.run == run.id, outbox.c.kind == "ended"))
    add(transaction, set(channels) - set(known.scalars()), "ended", run=run.id)


def progress(connection: Connection, target: str) -> Progress:
    row = connection.execute(select(*(targets.c[name] for name in Progress._fields)).where(_is(target))).first()
    return Progress(*row) if row else Progress()


def backlog(connection: Connection, channel: Channel, sent: int) -> Backlog | None:
    sums = func.count(), func.max(outbox.c.id), func.min(outbox.c.added), func.max(outbox.c.added)
    found = Backlog(*connection.execute(select(*sums).where(_unsent(channel, sent))).one())
    return found if found.size else None


def entries(connection: Connection, channel: Channel, sent: int, limit: int) -> Sequence[Row[Any]]:
    return connection.execute(select(outbox).where(_unsent(channel, sent)).order_by(outbox.c.id).limit(limit)).all()


def run_of(entry: Row[Any], connection: Connection) -> Row[Any] | None:
    """The run that an entry tells of, unless there is none or it has just left the history."""
    return connection.execute(select(runs).where(runs.c.id == entry.run)).first() if entry.run else None


def is_free(connection: Connection, reached: Progress, owner: str) -> bool:
    """Whether no other living supervisor is sending to the target."""
    return reached.owner in (None, owner) or bool(dead(connection, [reached.owner]))


def save(transaction: Transaction, channel: Channel, target: str, reached: Progress) -> None:
    transaction.execute(targets.delete().where(_is(target)))
    transaction.execute(targets.insert().values(target=target, channel=channel, **reached._asdict()))


def set_targets(transaction: Transaction, channel: Channel, keys: Collection[str]) -> None:
    """Give each of a channel's targets a row, and forget all others."""
    transaction.execute(targets.delete().where(targets.c.channel == channel, targets.c.target.not_in(keys)))
    for key in keys:
        save(transaction, channel, key, progress(transaction.connection, key))


def remove_sent(transaction: Transaction, channel: Channel, configured: Collection[str]) -> None:
    """Remove the entries that all the channel's targets have."""
    keys = {*configured, *_unseen_targets(transaction, channel)}
    sent = min(progress(transaction.connection, key).sent for key in keys)
    transaction.execute(outbox.delete().where(outbox.c.channel == channel, outbox.c.id <= sent))
    if not entries(transaction.connection, channel, 0, 1):  # until then, a server with older settings needs its rows
        set_targets(transaction, channel, keys)


def _unseen_targets(transaction: Transaction, channel: Channel) -> Sequence[str]:
    """The stored targets, if any of them may be a URL that is empty in this process."""
    if channel != "alerts" or all(transaction.project.config.alerts.urls):
        return ()
    return transaction.execute(select(targets.c.target).where(targets.c.channel == channel)).scalars().all()


def runs_among(connection: Connection, channel: Channel, after: int, until: int) -> Sequence[Row[int, int]]:
    """The runs that some entries tell of, each with its top run."""
    told_of = select(outbox.c.run).where(_unsent(channel, after), outbox.c.id <= until)
    return connection.execute(select(runs.c.id, runs.c.top).where(runs.c.id.in_(told_of))).all()


def _is(target: str) -> ColumnElement[bool]:
    return targets.c.target == target


def _unsent(channel: Channel, sent: int) -> ColumnElement[bool]:
    return (outbox.c.channel == channel) & (outbox.c.id > sent)
