"""Moves the events that steps have taken to where a retry does not forget them."""

from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.execute("UPDATE journal SET position = '+' || position WHERE substr(position, length(position) - 6) = '[event]'")
