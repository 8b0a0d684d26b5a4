"""Supervisors' leases."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "supervisors",
        Column("owner", Text, primary_key=True),
        Column("host", Text, nullable=False),
        Column("expires", Double, nullable=False),
        Column("commits", BigInteger, nullable=False),
    )
