"""Indexes by which a large run's failed children, a step's children and its results are found at once."""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, text

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    went_wrong = text("status IN ('failed', 'timed_out', 'interrupted', 'refused')")
    op.create_index("runs_by_step", "runs", ["parent", "step", "id"])
    op.create_index("runs_gone_wrong", "runs", ["parent", "id"], sqlite_where=went_wrong, postgresql_where=went_wrong)
    op.add_column("results", Column("top", BigInteger().with_variant(Integer, "sqlite")))
    op.execute("UPDATE results SET top = (SELECT top FROM runs WHERE runs.id = results.run)")
    op.create_index("results_by_top", "results", ["top", "run"])
