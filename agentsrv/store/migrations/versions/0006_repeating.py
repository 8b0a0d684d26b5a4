"""Moves the events that steps have taken to where a retry does not forget them, and adds the listeners' tables."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Integer, LargeBinary, Text

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.execute("UPDATE journal SET position = '+' || position WHERE substr(position, length(position) - 6) = '[event]'")
    _add_listeners()


def _add_listeners() -> None:
    number = BigInteger().with_variant(Integer, "sqlite")
    flags = ("has_loaded", "is_stale", "is_checkpointed", "is_released")
    op.create_table(
        "listenings",
        Column("id", number, primary_key=True),
        *(Column(name, number, nullable=False) for name in ("journal", "run")),
        *(Column(name, Text, nullable=False) for name in ("procedure", "path", "source")),
        Column("is_read", Boolean),
        *(Column(name, Boolean, nullable=False) for name in flags),
        sqlite_autoincrement=True,
    )
    op.create_index("listenings_by_path", "listenings", ["journal", "path"])
    op.create_table(
        "listener_files",
        Column("listening", number, primary_key=True),
        Column("path", Text().with_variant(Text(collation="C"), "postgresql"), primary_key=True),
        Column("state", Text, nullable=False),
        Column("file", LargeBinary, nullable=False),
        Column("lost_to", number),
        sqlite_with_rowid=False,
    )
    op.create_index("listener_files_by_state", "listener_files", ["state", "path"])
    op.create_table(
        "listener_notes",
        Column("id", number, primary_key=True),
        Column("journal", number, nullable=False),
        Column("path", Text, nullable=False),
        Column("kind", Text, nullable=False),
        Column("last_listening", number, nullable=False),
    )
    op.create_index("listener_notes_by_kind", "listener_notes", ["journal", "kind", "last_listening"])
