"""The quick reader, for large files. It gives the rows that the careful reader would give, or it gives up.

It gives up before a query by returning None, and within one by failing it. Either way it need not say what is wrong.
"""

import re
from collections.abc import Mapping, Sequence

from agentsrv.data.connectors.text.decoding import Decoder
from agentsrv.data.connectors.text.delimited import Delimited
from agentsrv.data.connectors.text.fixed import Fixed
from agentsrv.data.connectors.text.json_records import Json
from agentsrv.data.connectors.text.lines import Lines
from agentsrv.data.connectors.text.quick import json_lines
from agentsrv.data.connectors.text.quick.checking import checked_rows, decoded
from agentsrv.data.connectors.text.records import LONGEST_RECORD, Layout
from agentsrv.data.core.duckdb_session import QueryError, register_arrow, threads
from agentsrv.data.core.file_versions import Version
from agentsrv.data.core.relation import READ_ORDER, select_list
from agentsrv.data.core.workspace import Workspace
from fexlang.errors import Code
from fexlang.formats import Kind

LEAST_BYTES = 1 << 17
"""The careful reader gets through a smaller file in a quarter of the time that loading Arrow takes."""
_ASCII_LINE_ENDS = re.compile(r"utf-8-sig|ascii|iso8859-\d+|cp125\d|cp437|cp85\d")


def items(version: Version, layout: Layout, workspace: Workspace) -> str | None:
    """SQL for a table of the file's items, as text."""
    table = _table(version, layout, range(layout.count), (), workspace)
    return table and table[0]


def values(
    version: Version,
    layout: Layout,
    checked: Sequence[Decoder],
    needed: Mapping[int, Decoder],
    workspace: Workspace,
    *,
    numbered: bool = False,
    casts: bool = True,
) -> str | None:
    """A query as `Source.select` gives it, which also fails on a bad value of the `checked` fields.

    With `casts`, Arrow converts each column that starts with plain values, and gives up on a later one that is not.
    The careful reader's SQL converts the others.
    """
    checked = [each for each in checked if each.field.usage.kind is not Kind.TEXT]
    decoders = list(dict.fromkeys([*checked, *needed.values()]))
    passed_on = [each.position for each in needed.values()]
    if (found := _table(version, layout, passed_on, decoders, workspace, casts)) is None:
        return None
    table, cast = found
    in_table = [each for each in decoders if each.position in passed_on or each.position not in cast]
    order = "row_number() OVER ()" if isinstance(layout, Json) else READ_ORDER
    listed = select_list(needed, map(decoded, needed.values()), order * numbered)
    # DuckDB parses no JSON unless an item is used.
    faults = [f"strlen(t0) > {LONGEST_RECORD}"] if isinstance(layout, Json) else []
    return f"SELECT {listed} FROM {checked_rows(table, in_table, checked, faults, cast)}"


def gave_up(error: QueryError) -> bool:
    """Whether a query on this reader's SQL failed because of what the file holds."""
    return error.code in (Code.BAD_REQUEST, Code.RESULT_DOES_NOT_FIT)


def _table(
    version: Version,
    layout: Layout,
    passed_on: Sequence[int],
    decoders: Sequence[Decoder],
    workspace: Workspace,
    casts: bool = False,
) -> tuple[str, frozenset[int]] | None:
    """SQL for the table, and the positions that Arrow has converted. Of these it has only those to be `passed_on`."""
    if version.size < LEAST_BYTES:
        return None
    if isinstance(layout, Json):
        table = json_lines.items(layout, version.path)
        return (table, frozenset()) if table else None
    if not (isinstance(layout, Delimited | Fixed | Lines) and layout.has_lines):
        return None
    if not _ASCII_LINE_ENDS.fullmatch(layout.encoding) or (isinstance(layout, Delimited) and layout.backslash_escapes):
        return None
    from agentsrv.data.connectors.text.quick.arrow_table import ArrowTable  # it loads Arrow

    arrow = ArrowTable.of(layout, version.path, passed_on, decoders, casts, threads(workspace))
    return (register_arrow(workspace, arrow), frozenset(arrow.casts)) if arrow else None
