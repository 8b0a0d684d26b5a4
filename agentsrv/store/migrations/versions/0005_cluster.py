"""What a cluster keeps: its identity, its workers, and the runs that they hand to each other."""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, LargeBinary, Text, text

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("runs", Column("queue", Text))
    op.add_column("runs", Column("worker", Text))
    op.create_table("cluster", Column("key", Text, primary_key=True), Column("root", Text, nullable=False))
    op.create_table("workers", Column("owner", Text, primary_key=True), Column("description", Text, nullable=False))
    op.create_table(
        "placements",
        Column("run", BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False),
        Column("queue", Text, nullable=False),
        Column("rank", Integer, nullable=False),
        Column("sender", Text),
        Column("host", Text),
        Column("parcel", LargeBinary),
        Column("stop", LargeBinary),
        Column("reply", LargeBinary),
    )
    for name, columns, filled in (
        ("placements_waiting", ["queue", "rank", "run"], "parcel"),
        ("placements_to_stop", ["host"], "stop"),
        ("placements_answered", ["sender"], "reply"),
    ):
        condition = text(f"{filled} IS NOT NULL")
        op.create_index(name, "placements", columns, sqlite_where=condition, postgresql_where=condition)
