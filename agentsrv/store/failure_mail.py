"""The top runs whose failure mail is still to be sent. Each enters in the commit that ends it, so none is lost."""

from sqlalchemy import Connection, select

from agentsrv.store.database import Transaction, dead
from agentsrv.store.schema import unsent_mail


def add(transaction: Transaction, run: int, owner: str | None) -> None:
    remove(transaction, run)
    transaction.execute(unsent_mail.insert().values(run=run, owner=owner))


def any_unsent(connection: Connection) -> bool:
    return connection.scalar(select(unsent_mail.c.run).limit(1)) is not None


def claim(transaction: Transaction, owner: str) -> int | None:
    """Claim a run whose mail is unsent: this supervisor's own, or else one that has no living supervisor."""
    holders = transaction.execute(select(unsent_mail.c.owner).distinct()).scalars().all()
    for holder in sorted(holders, key=lambda holder: holder != owner):
        if holder in (owner, None) or dead(transaction.connection, [holder]):
            oldest = select(unsent_mail.c.run).where(unsent_mail.c.owner == holder).order_by(unsent_mail.c.run).limit(1)
            run: int = transaction.execute(oldest).scalar_one()
            transaction.execute(unsent_mail.update().where(unsent_mail.c.run == run).values(owner=owner))
            return run
    return None


def remove(transaction: Transaction, run: int) -> None:
    transaction.execute(unsent_mail.delete().where(unsent_mail.c.run == run))
