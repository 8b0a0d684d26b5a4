"""A run's day and what it was given, the days that SCHEDULE AFTER has reached, and the days that were pruned."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo

from alembic import op
from msgspec import json
from sqlalchemy import Boolean, Column, Double, Text, text

revision = "0008"
down_revision = "0007"

_PAGE = text("SELECT id, plan FROM runs WHERE id > :last AND parent IS NULL AND plan IS NOT NULL ORDER BY id LIMIT 500")
_FILL = text("UPDATE runs SET day = :day, run_time = :time, profile = :profile, schedule = :schedule WHERE id = :id")
_LAST_WORD = re.compile(r"(\S*)(?: \(\d+\))?$")


def upgrade() -> None:
    for name in ("day", "profile", "schedule", "parameters", "row_values"):
        op.add_column("runs", Column(name, Text))
    op.add_column("runs", Column("run_time", Double))
    _fill_top_runs()
    where = text("journal IS NOT NULL")
    for name, columns in (("runs_top_by_day", ["procedure", "day", "run_time"]), ("runs_of_day", ["day", "id"])):
        op.create_index(name, "runs", columns, sqlite_where=where, postgresql_where=where)
    op.create_table("predecessors", *_key("predecessor", "procedure", "schedule"))
    others = Column("due", Double, nullable=False), Column("is_settled", Boolean, nullable=False)
    op.create_table("followed_days", *_key("procedure", "schedule", "day"), *others)
    where = text("NOT is_settled")
    op.create_index("followed_days_due", "followed_days", ["due"], sqlite_where=where, postgresql_where=where)
    op.create_table("pruned_days", *_key("procedure", "day"))
    oldest = op.get_bind().execute(text("SELECT id, submitted FROM runs ORDER BY id LIMIT 1")).first()
    if oldest and oldest.id > 1:  # earlier runs were pruned, and nothing tells whose they were
        day = datetime.fromtimestamp(oldest.submitted).date().isoformat()
        op.get_bind().execute(text("INSERT INTO pruned_days VALUES ('', :day)"), {"day": day})


def _key(*names: str) -> list[Column[str]]:
    return [Column(name, Text, primary_key=True) for name in names]


def _fill_top_runs() -> None:
    connection, last = op.get_bind(), 0
    while page := connection.execute(_PAGE, {"last": last}).all():
        filled = []
        for last, stored in page:
            plan = json.decode(stored)
            time, schedule, profile = plan["run_time"], plan["call"].get("schedule"), plan["call"].get("profile")
            day = datetime.fromtimestamp(time, _zone_of(schedule or "")).date().isoformat()
            filled.append({"id": last, "day": day, "time": time, "profile": profile, "schedule": schedule})
        connection.execute(_FILL, filled)


def _zone_of(schedule: str) -> ZoneInfo | None:
    """Find the zone with which a schedule's name ends, if it has one."""
    found = _LAST_WORD.search(schedule)
    try:
        return ZoneInfo(found[1]) if found and found[1][:1].isalpha() else None
    except (KeyError, ValueError, OSError):
        return None
