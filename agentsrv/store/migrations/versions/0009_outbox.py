"""Replaces the unsent mail by an outbox that also holds alerts and lineage events, and adds what marks late firings."""

import time

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, Text

revision = "0009"
down_revision = "0008"

Id = BigInteger().with_variant(Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "outbox",
        Column("id", Id, primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("channel", "kind")),
        Column("added", Double, nullable=False),
        Column("run", Id),
        Column("procedure", Text, nullable=False),
        Column("day", Text),
        Column("text", Text, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("outbox_by_channel", "outbox", ["channel", "id"])
    op.execute(
        "INSERT INTO outbox (channel, kind, added, run, procedure, text) "
        f"SELECT 'mail', 'ended', {time.time()}, run, '', '' FROM unsent_mail ORDER BY run"
    )
    op.drop_table("unsent_mail")
    op.create_table(
        "outbox_targets",
        Column("target", Text, primary_key=True),
        Column("channel", Text, nullable=False),
        *(Column(name, Id, nullable=False) for name in ("sent", "tried")),
        Column("owner", Text),
        Column("problem", Text, nullable=False),
        Column("slow_until", Double, nullable=False),
    )
    op.create_table(
        "datasets",
        Column("id", Id, primary_key=True),
        Column("run", Id, nullable=False),
        Column("is_written", Boolean, nullable=False),
        *(Column(name, Text, nullable=False) for name in ("namespace", "name")),
    )
    op.create_index("datasets_by_run", "datasets", ["run"])
    op.create_table("broken_schedules", Column("procedure", Text, primary_key=True))
    op.add_column("schedules", Column("judged", Double))
    op.add_column("firings", Column("is_late", Boolean))
