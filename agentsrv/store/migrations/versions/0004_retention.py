"""Indexes by which runs are listed and old ones found, and the list of runs that are being removed."""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, text

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    name = text("lower(substr(procedure, length(rtrim(procedure, replace(procedure, '/', ''))) + 1))")
    op.create_index("runs_by_name", "runs", [name, "id"])
    where = text("journal IS NOT NULL")
    op.create_index("runs_top_by_name", "runs", [name, "id"], sqlite_where=where, postgresql_where=where)
    op.create_index("runs_top_by_end", "runs", ["ended"], sqlite_where=where, postgresql_where=where)
    where = text("agent IS NOT NULL")
    op.create_index("runs_by_agent", "runs", ["agent", "id"], sqlite_where=where, postgresql_where=where)
    where = text("ended IS NOT NULL AND status <> 'succeeded'")
    op.create_index("runs_unsuccessful", "runs", ["status", "id"], sqlite_where=where, postgresql_where=where)
    columns = ["parent", "status", "id"]
    op.create_index("runs_unsuccessful_by_parent", "runs", columns, sqlite_where=where, postgresql_where=where)
    run = Column("run", BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False)
    op.create_table("discarded", run)
