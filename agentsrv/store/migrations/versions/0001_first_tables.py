"""The first tables."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, LargeBinary, Text, text

revision = "0001"
down_revision = None

Id = BigInteger().with_variant(Integer, "sqlite")
BytewiseText = Text().with_variant(Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "runs",
        Column("id", Id, primary_key=True),
        Column("parent", Id),
        Column("top", Id),
        Column("procedure", Text, nullable=False),
        Column("agent", Text),
        Column("step", Text),
        Column("row", Id),
        Column("status", Text, nullable=False),
        Column("return_code", BigInteger),
        Column("exit_status", BigInteger),
        Column("error", Text),
        Column("counters", Text),
        Column("submitted", Double, nullable=False),
        Column("started", Double),
        Column("ended", Double),
        Column("owner", Text),
        Column("cancel_asked", Boolean),
        Column("journal", Id),
        Column("resumes", Id),
        Column("plan", Text),
        Column("stays_queued", Boolean),
        Column("idempotency_key", Text),
        sqlite_autoincrement=True,
    )
    op.create_index("runs_by_parent", "runs", ["parent", "id"])
    where = text("ended IS NULL")
    op.create_index("runs_live", "runs", ["procedure"], sqlite_where=where, postgresql_where=where)
    where = text("ended IS NULL AND agent IS NOT NULL")
    op.create_index("runs_live_by_agent", "runs", ["agent"], sqlite_where=where, postgresql_where=where)
    where = text("journal IS NOT NULL")
    op.create_index("runs_by_journal", "runs", ["journal"], sqlite_where=where, postgresql_where=where)
    where = text("idempotency_key IS NOT NULL")
    op.create_index("runs_by_key", "runs", ["idempotency_key"], unique=True, sqlite_where=where, postgresql_where=where)
    op.create_table(
        "steps",
        Column("run", Id, primary_key=True),
        Column("number", Integer, primary_key=True),
        Column("state", Text, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "log",
        Column("id", Id, primary_key=True),
        Column("run", Id, nullable=False),
        Column("top", Id, nullable=False),
        Column("time", Double, nullable=False),
        Column("kind", Text, nullable=False),
        Column("lines", Text, nullable=False),
    )
    op.create_index("log_by_top", "log", ["top", "id"])
    op.create_index("log_by_run", "log", ["run", "id"])
    op.create_table(
        "results",
        Column("run", Id, primary_key=True),
        Column("name", Text, primary_key=True),
        Column("path", Text, nullable=False),
        Column("media_type", Text, nullable=False),
        Column("published", Double, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "journal",
        Column("journal", Id, primary_key=True),
        Column("position", BytewiseText, primary_key=True),
        Column("entry", LargeBinary, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "locks",
        Column("kind", Text, primary_key=True),
        Column("name", Text, primary_key=True),
        Column("run", Id, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_index("locks_by_run", "locks", ["run"])
    op.create_table(
        "agents",
        Column("name", BytewiseText, primary_key=True),
        Column("state", Text),
        Column("secrets", Text),
        Column("last_run", Id, nullable=False),
    )
    op.create_table(
        "events",
        Column("id", Id, primary_key=True),
        Column("name", Text, nullable=False),
        Column("raised", Double, nullable=False),
        Column("payload", Text, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("events_by_name", "events", ["name", "raised"])
    op.create_table(
        "taken_events",
        Column("journal", Id, primary_key=True),
        Column("event", Id, primary_key=True),
        sqlite_with_rowid=False,
    )
    op.create_table("unsent_mail", Column("run", Id, primary_key=True, autoincrement=False), Column("owner", Text))
    op.create_table(
        "schedules",
        Column("procedure", Text, primary_key=True),
        Column("schedule", Text, primary_key=True),
        Column("timetable", Text, nullable=False),
        Column("settled", Double, nullable=False),
        Column("owner", Text, nullable=False),
    )
    op.create_table(
        "pauses",
        Column("id", Id, primary_key=True),
        Column("procedure", Text, nullable=False),
        Column("since", Double, nullable=False),
        Column("until", Double),
    )
    op.create_table(
        "firings",
        Column("id", Id, primary_key=True),
        Column("procedure", Text, nullable=False),
        Column("schedule", Text, nullable=False),
        Column("outcome", Text, nullable=False),
        Column("due", Double, nullable=False),
        Column("last_due", Double, nullable=False),
        Column("times", BigInteger, nullable=False),
        Column("run", Id),
    )
    op.create_index("firings_by_schedule", "firings", ["procedure", "schedule", "id"])
