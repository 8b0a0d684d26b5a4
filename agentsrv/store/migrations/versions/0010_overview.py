"""Which try followed a failed one, and the indexes of the overview and the grid."""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, text

revision = "0010"
down_revision = "0009"

_TOP_FAILURE = "id = top AND status IN ('failed', 'timed_out', 'interrupted')"
_WENT_WRONG = "status IN ('failed', 'timed_out', 'interrupted', 'refused') AND retried_by IS NULL"


def upgrade() -> None:
    op.add_column("runs", Column("retried_by", BigInteger().with_variant(Integer, "sqlite")))
    op.drop_index("runs_gone_wrong", "runs")
    for name, columns, condition in (
        ("runs_gone_wrong", ["parent", "id"], _WENT_WRONG),
        ("runs_by_day", ["procedure", "day", "id"], '"row" IS NULL'),
        ("runs_top_failed_by_day", ["procedure", "day", "id"], _TOP_FAILURE),
        ("runs_top_failed_by_end", ["ended"], _TOP_FAILURE),
    ):
        op.create_index(name, "runs", columns, sqlite_where=text(condition), postgresql_where=text(condition))
