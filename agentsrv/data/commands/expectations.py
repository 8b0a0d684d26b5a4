"""ON TABLE EXPECT, which fails a request that has rows, or one that has none."""

from itertools import islice

from agentsrv.data.connectors.holds import row_count
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.rows import field_names, read_rows
from agentsrv.data.targets.writing import csv_of
from agentsrv.state import Hold
from fexlang.columns import in_columns
from fexlang.errors import Code, FexError
from fexlang.plurals import plural
from fexlang.requests.syntax import Expectation
from fexlang.secrets import shortened

_RESULT = "UNEXPECTED"
_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS = 5, 12, 40


def check_rows(expectation: Expectation, text: str, rows: Hold, workspace: Workspace) -> int:
    """Count the rows, and fail unless they are as expected. Unexpected ones become a result of the run."""
    count = row_count(rows, workspace)
    if bool(count) == expectation.has_rows:
        return count
    if count:
        workspace.publish(_RESULT, csv_of(rows, workspace), "text/csv", shown=False)
        cause = "\n  ".join([f"expected no rows, but found {count:,}", *_sample(rows, count, workspace)])
    else:
        cause = "expected rows, but found none"
    raise FexError(Code.EXPECTATION_FAILED, f"{text}: {cause}" if text else cause, offset=expectation.offset)


def _sample(rows: Hold, count: int, workspace: Workspace) -> list[str]:
    table = [field_names(rows), *islice(read_rows(rows, workspace), _MOST_ROWS)]
    lines = in_columns([[*map(_cell, row[:_MOST_COLUMNS]), "..." if row[_MOST_COLUMNS:] else ""] for row in table])
    if (more := count - _MOST_ROWS) > 0:
        lines.append(f"and {more:,} more {plural('row', more)}, in the run's results")
    return lines


def _cell(value: str) -> str:
    return " ".join(shortened(value.rstrip(" "), _MOST_CHARACTERS).splitlines())
