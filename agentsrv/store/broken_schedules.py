"""Which procedures are known to be too broken for their schedules, so that each breakage is told of once."""

from collections.abc import Mapping
from datetime import date

from sqlalchemy import Connection, select

from agentsrv.store import outbox
from agentsrv.store.database import Transaction
from agentsrv.store.schema import broken_schedules


def known(connection: Connection) -> set[str]:
    return set(connection.scalars(select(broken_schedules.c.procedure)))


def update(transaction: Transaction, causes: Mapping[str, str], mended: set[str], day: date) -> None:
    """Add an alert for each procedure that was not known to be broken, and forget those that are mended."""
    transaction.execute(broken_schedules.delete().where(broken_schedules.c.procedure.in_(mended)))
    for procedure in sorted(causes.keys() - known(transaction.connection)):
        transaction.execute(broken_schedules.insert().values(procedure=procedure))
        outbox.add_alert(transaction, "broken", procedure, day, causes[procedure])
