"""Compares sets of rows in DuckDB."""

from collections.abc import Sequence

from msgspec import Struct

from agentsrv.data.core.duckdb_session import execute
from agentsrv.data.core.workspace import Workspace


class Share(Struct, frozen=True):
    """How many of some rows a target has."""

    found: int
    wanted: int

    @property
    def is_all(self) -> bool:
        return self.found == self.wanted

    @property
    def is_none(self) -> bool:
        return not self.found


def rows_digest(rows: str, columns: Sequence[str], workspace: Workspace) -> str:
    """A digest that is the same for the same rows in any order; empty if there are none."""
    return hashes_digest(rows, row_hash(columns), workspace)


def row_hash(columns: Sequence[str]) -> str:
    return f"hash({', '.join(columns) or 0})"


def hashes_digest(rows: str, hash: str, workspace: Workspace) -> str:
    """The same digest, from SQL for each row's `row_hash`."""
    count, total = execute(workspace, f"SELECT count(*), sum({hash}) FROM {rows}").fetchall()[0]
    return f"{count}:{total}" if count else ""


def share_found(wanted: str, stored: str, workspace: Workspace) -> Share:
    """Count the `wanted` items that are `stored`, with their `copies`. An item wanted twice must be there twice."""
    query = (
        "SELECT coalesce(sum(least(times, coalesce(copies, 0))), 0), coalesce(sum(times), 0) "
        f"FROM (SELECT item, count(*) AS times FROM ({wanted}) GROUP BY item) AS w "
        f"LEFT JOIN (SELECT item, sum(copies) AS copies FROM ({stored}) GROUP BY item) AS s "
        "ON w.item IS NOT DISTINCT FROM s.item"
    )
    return Share(*map(int, execute(workspace, query).fetchall()[0]))
