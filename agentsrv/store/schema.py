"""The store's tables. A change here needs a migration in `migrations/versions`, and REVISION set to it.

Times are seconds since 1970. There are no foreign keys, because each would cost a look-up for every row of a fan-out.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TextClause,
    text,
)

REVISION = "0010"

metadata = MetaData()

# SQLite numbers rows only in a column declared INTEGER, which holds 64 bits there.
Id = BigInteger().with_variant(Integer, "sqlite")
BytewiseText = Text().with_variant(Text(collation="C"), "postgresql")

WENT_WRONG = "status IN ('failed', 'timed_out', 'interrupted', 'refused') AND retried_by IS NULL"
TOP_FAILURE = "id = top AND status IN ('failed', 'timed_out', 'interrupted')"
"""With `journal IS NOT NULL` for a top run, SQLite would prefer the indexes of all top runs."""
NO_ROW = '"row" IS NULL'
UNSUCCESSFUL = "ended IS NOT NULL AND status <> 'succeeded'"
BARE_NAME = "lower(substr(procedure, length(rtrim(procedure, replace(procedure, '/', ''))) + 1))"
"""What follows the last slash, in words that both engines know."""


def _partial_index(name: str, on: str | list[str | TextClause], condition: str, *, unique: bool = False) -> Index:
    columns = [on] if isinstance(on, str) else on
    return Index(name, *columns, unique=unique, sqlite_where=text(condition))


def adapt_to_postgresql() -> None:
    """Give PostgreSQL the partial indexes' conditions. That imports its dialect, which would slow every command."""
    for table in metadata.tables.values():
        for index in table.indexes:
            index.dialect_kwargs["postgresql_where"] = index.dialect_options["sqlite"]["where"]


runs = Table(
    "runs",
    metadata,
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
    # The supervisor that has it. A queued top run that outlived its server has none.
    Column("owner", Text),
    Column("cancel_asked", Boolean),
    # Its tree's &RUN_DAY, as yyyy-mm-dd, and &RUN_TIME.
    Column("day", Text),
    Column("run_time", Double),
    Column("profile", Text),
    # See `given_values.py`.
    Column("parameters", Text),
    Column("row_values", Text),
    # The next try of its step or row.
    Column("retried_by", Id),
    # Only top runs have the rest. A journal has the id of the run that began it.
    Column("journal", Id),
    Column("resumes", Id),
    Column("plan", Text),
    Column("stays_queued", Boolean),
    Column("idempotency_key", Text),
    Column("schedule", Text),
    # In a cluster only.
    Column("queue", Text),
    Column("worker", Text),
    Index("runs_by_parent", "parent", "id"),
    Index("runs_by_step", "parent", "step", "id"),
    _partial_index("runs_gone_wrong", ["parent", "id"], WENT_WRONG),
    _partial_index("runs_live", "procedure", "ended IS NULL"),
    _partial_index("runs_live_by_agent", "agent", "ended IS NULL AND agent IS NOT NULL"),
    _partial_index("runs_by_journal", "journal", "journal IS NOT NULL"),
    _partial_index("runs_by_key", "idempotency_key", "idempotency_key IS NOT NULL", unique=True),
    # Of these, a row of a fan-out that succeeds enters only the first.
    Index("runs_by_name", text(BARE_NAME), "id"),
    _partial_index("runs_top_by_name", [text(BARE_NAME), "id"], "journal IS NOT NULL"),
    _partial_index("runs_top_by_end", "ended", "journal IS NOT NULL"),
    _partial_index("runs_top_by_day", ["procedure", "day", "run_time"], "journal IS NOT NULL"),
    _partial_index("runs_of_day", ["day", "id"], "journal IS NOT NULL"),
    _partial_index("runs_by_day", ["procedure", "day", "id"], NO_ROW),
    _partial_index("runs_top_failed_by_day", ["procedure", "day", "id"], TOP_FAILURE),
    _partial_index("runs_top_failed_by_end", "ended", TOP_FAILURE),
    _partial_index("runs_by_agent", ["agent", "id"], "agent IS NOT NULL"),
    _partial_index("runs_unsuccessful", ["status", "id"], UNSUCCESSFUL),
    _partial_index("runs_unsuccessful_by_parent", ["parent", "status", "id"], UNSUCCESSFUL),
    sqlite_autoincrement=True,
)

# Runs that have left the history, and whose children, rows or folders are still to go: see `retention.py`.
discarded = Table("discarded", metadata, Column("run", Id, primary_key=True, autoincrement=False))

# Used on PostgreSQL only: see `postgresql/lease.py`.
supervisors = Table(
    "supervisors",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("host", Text, nullable=False),
    # By the server's clock.
    Column("expires", Double, nullable=False),
    Column("commits", BigInteger, nullable=False),
)

# These three are a cluster's: see `workers.py` and `placements.py`.
cluster = Table("cluster", metadata, Column("key", Text, primary_key=True), Column("root", Text, nullable=False))

workers = Table(
    "workers", metadata, Column("owner", Text, primary_key=True), Column("description", Text, nullable=False)
)


placements = Table(
    "placements",
    metadata,
    Column("run", Id, primary_key=True, autoincrement=False),
    Column("queue", Text, nullable=False),
    # Minus the run's depth: the lowest is claimed first.
    Column("rank", Integer, nullable=False),
    Column("sender", Text),
    Column("host", Text),
    Column("parcel", LargeBinary),
    Column("stop", LargeBinary),
    Column("reply", LargeBinary),
    _partial_index("placements_waiting", ["queue", "rank", "run"], "parcel IS NOT NULL"),
    _partial_index("placements_to_stop", "host", "stop IS NOT NULL"),
    _partial_index("placements_answered", "sender", "reply IS NOT NULL"),
)

steps = Table(
    "steps",
    metadata,
    Column("run", Id, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("state", Text, nullable=False),
    sqlite_with_rowid=False,
)

log = Table(
    "log",
    metadata,
    Column("id", Id, primary_key=True),
    Column("run", Id, nullable=False),
    Column("top", Id, nullable=False),
    Column("time", Double, nullable=False),
    Column("kind", Text, nullable=False),
    # A JSON array of texts.
    Column("lines", Text, nullable=False),
    Index("log_by_top", "top", "id"),
    Index("log_by_run", "run", "id"),
)

results = Table(
    "results",
    metadata,
    Column("run", Id, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("path", Text, nullable=False),
    Column("media_type", Text, nullable=False),
    Column("published", Double, nullable=False),
    Column("top", Id),
    Index("results_by_top", "top", "run"),
    sqlite_with_rowid=False,
)

journal = Table(
    "journal",
    metadata,
    Column("journal", Id, primary_key=True),
    Column("position", BytewiseText, primary_key=True),
    Column("entry", LargeBinary, nullable=False),
    sqlite_with_rowid=False,
)

locks = Table(
    "locks",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("run", Id, nullable=False),
    Index("locks_by_run", "run"),
    sqlite_with_rowid=False,
)

agents = Table(
    "agents",
    metadata,
    Column("name", BytewiseText, primary_key=True),
    # If the state holds a secret, this has only what a listing shows, masked.
    Column("state", Text),
    Column("last_run", Id, nullable=False),
    # The whole state then, and the secrets that it holds, so that whoever reads it next masks them too.
    Column("encrypted", LargeBinary),
)

events = Table(
    "events",
    metadata,
    Column("id", Id, primary_key=True),
    Column("name", Text, nullable=False),
    Column("raised", Double, nullable=False),
    Column("payload", Text, nullable=False),
    Index("events_by_name", "name", "raised"),
    sqlite_autoincrement=True,
)

taken_events = Table(
    "taken_events",
    metadata,
    Column("journal", Id, primary_key=True),
    Column("event", Id, primary_key=True),
    sqlite_with_rowid=False,
)

# These three are the listeners': see `listenings.py`.
listenings = Table(
    "listenings",
    metadata,
    Column("id", Id, primary_key=True),
    Column("journal", Id, nullable=False),
    Column("run", Id, nullable=False),
    Column("procedure", Text, nullable=False),
    Column("path", Text, nullable=False),
    Column("source", Text, nullable=False),
    # Whether its files were read to the end; NULL while they are being read.
    Column("is_read", Boolean),
    # Whether any load has been committed since it began.
    Column("has_loaded", Boolean, nullable=False),
    # A retry or a resume has begun, and has not come to it again.
    Column("is_stale", Boolean, nullable=False),
    # A resume will not come to it again.
    Column("is_checkpointed", Boolean, nullable=False),
    Column("is_released", Boolean, nullable=False),
    Index("listenings_by_path", "journal", "path"),
    sqlite_autoincrement=True,
)

listener_files = Table(
    "listener_files",
    metadata,
    Column("listening", Id, primary_key=True),
    Column("path", BytewiseText, primary_key=True),
    Column("state", Text, nullable=False),
    Column("file", LargeBinary, nullable=False),
    Column("lost_to", Id),
    Index("listener_files_by_state", "state", "path"),
    sqlite_with_rowid=False,
)

listener_notes = Table(
    "listener_notes",
    metadata,
    Column("id", Id, primary_key=True),
    Column("journal", Id, nullable=False),
    Column("path", Text, nullable=False),
    # A `load` whose end is not known, something that `failed`, or a failure that was `forgiven` for good.
    Column("kind", Text, nullable=False),
    # It concerns this listening and the earlier ones.
    Column("last_listening", Id, nullable=False),
    Index("listener_notes_by_kind", "journal", "kind", "last_listening"),
)

# These two are described in `outbox.py`.
outbox = Table(
    "outbox",
    metadata,
    Column("id", Id, primary_key=True),
    Column("channel", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("added", Double, nullable=False),
    # An entry has a run, or else a procedure and a day.
    Column("run", Id),
    Column("procedure", Text, nullable=False),
    Column("day", Text),
    Column("text", Text, nullable=False),
    Index("outbox_by_channel", "channel", "id"),
    sqlite_autoincrement=True,
)

outbox_targets = Table(
    "outbox_targets",
    metadata,
    Column("target", Text, primary_key=True),
    Column("channel", Text, nullable=False),
    Column("sent", Id, nullable=False),
    Column("tried", Id, nullable=False),
    Column("owner", Text),
    Column("problem", Text, nullable=False),
    Column("slow_until", Double, nullable=False),
)

datasets = Table(
    "datasets",
    metadata,
    Column("id", Id, primary_key=True),
    # A top run.
    Column("run", Id, nullable=False),
    Column("is_written", Boolean, nullable=False),
    Column("namespace", Text, nullable=False),
    Column("name", Text, nullable=False),
    Index("datasets_by_run", "run"),
)

broken_schedules = Table("broken_schedules", metadata, Column("procedure", Text, primary_key=True))

schedules = Table(
    "schedules",
    metadata,
    Column("procedure", Text, primary_key=True),
    Column("schedule", Text, primary_key=True),
    # Enough to know when it is due while its procedure cannot be read.
    Column("timetable", Text, nullable=False),
    # Every firing up to this time has been dealt with.
    Column("settled", Double, nullable=False),
    # One of the servers that watch it.
    Column("owner", Text, nullable=False),
    # With DUE WITHIN: of every firing up to this time it is known whether it was late.
    Column("judged", Double),
)

# These two are SCHEDULE AFTER's: see `following.py`.
predecessors = Table(
    "predecessors",
    metadata,
    Column("predecessor", Text, primary_key=True),
    Column("procedure", Text, primary_key=True),
    Column("schedule", Text, primary_key=True),
)

followed_days = Table(
    "followed_days",
    metadata,
    Column("procedure", Text, primary_key=True),
    Column("schedule", Text, primary_key=True),
    Column("day", Text, primary_key=True),
    # When the last of its predecessors succeeded.
    Column("due", Double, nullable=False),
    Column("is_settled", Boolean, nullable=False),
    _partial_index("followed_days_due", "due", "NOT is_settled"),
)

# The days for which a top run has left the history. With no procedure, it stands for all, up to that day.
pruned_days = Table(
    "pruned_days", metadata, Column("procedure", Text, primary_key=True), Column("day", Text, primary_key=True)
)

pauses = Table(
    "pauses",
    metadata,
    Column("id", Id, primary_key=True),
    Column("procedure", Text, nullable=False),
    Column("since", Double, nullable=False),
    Column("until", Double),
)

firings = Table(
    "firings",
    metadata,
    Column("id", Id, primary_key=True),
    Column("procedure", Text, nullable=False),
    Column("schedule", Text, nullable=False),
    Column("outcome", Text, nullable=False),
    # A row stands for `times` firings in a row, if they started no run.
    Column("due", Double, nullable=False),
    Column("last_due", Double, nullable=False),
    Column("times", BigInteger, nullable=False),
    Column("run", Id),
    Column("is_late", Boolean),
    Index("firings_by_schedule", "procedure", "schedule", "id"),
)
