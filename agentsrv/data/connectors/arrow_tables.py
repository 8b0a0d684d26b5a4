"""HOLD files as Arrow tables, and Arrow tables as HOLD files. Both are Parquet files in a work folder."""

from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from msgspec import structs

from agentsrv.data.connectors.formats.parquet import measured_formats
from agentsrv.data.connectors.formats.parquet_types import OWN_TYPES, in_own_type
from agentsrv.data.connectors.formats.text_writing import unique_names
from agentsrv.data.connectors.holds import SUFFIX, held_columns, synonym_for, table_of
from agentsrv.data.core.duckdb_session import arrow_table, execute, working_in_utc
from agentsrv.data.core.relation import Column, column_name
from agentsrv.data.core.workspace import Workspace
from agentsrv.data_frames import for_arrow
from agentsrv.project.files import file_error
from agentsrv.state import Hold
from fexlang.synonyms.model import field_names
from fexlang.synonyms.reading import parse_synonym
from fexlang.synonyms.writing import master_text

_ROWS_IN_A_GROUP = 122_880
"""DuckDB's own size. It reads each group on a thread."""
_MOST_KEPT_PARTS = 8
_PANDAS_INDEX = "__index_level_"
"""How Arrow names an index that has no name, in a table that the function has made of a frame itself."""
_UNITS_IN_A_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


class _Part(NamedTuple):
    """Whole row groups of a file."""

    first_row: int
    table: Any


_kept_parts: dict[tuple[str, tuple[int, ...] | None], _Part] = {}
"""By path and columns, so that the rows of a step do not each read the same groups."""


def read_table(hold: Hold, workspace: Workspace, *, is_for_row: bool) -> Any:
    """Read a HOLD file. Its columns have the names and types that `FORMAT PARQUET` would give them."""
    return _kept_rows(hold, None, workspace) if is_for_row else _rows_of(hold, _read_part(hold, None, workspace))


def first_row(hold: Hold, names: Sequence[str], workspace: Workspace) -> dict[str, object]:
    """Give those of the named fields that the file has, from its first row."""
    positions = _positions(hold.master)
    found = [name for name in names if name in positions]
    if not found:
        return {}
    table = _kept_rows(hold, tuple(positions[name] for name in found), workspace)
    return {name: column[0].as_py() for name, column in zip(found, table.columns, strict=True)}


@lru_cache(maxsize=16)
def _positions(master: str) -> dict[str, int]:
    return {column.name.upper(): index for index, column in enumerate(held_columns(Hold("", master)))}


def _kept_rows(hold: Hold, indexes: tuple[int, ...] | None, workspace: Workspace) -> Any:
    part = _kept_parts.get((hold.path, indexes))
    first, count = hold.rows or (0, 0)
    if part is None or not part.first_row <= first <= part.first_row + part.table.num_rows - count:
        if len(_kept_parts) >= _MOST_KEPT_PARTS:
            del _kept_parts[next(iter(_kept_parts))]
        part = _kept_parts[hold.path, indexes] = _read_part(hold, indexes, workspace)
    return _rows_of(hold, part)


def _rows_of(hold: Hold, part: _Part) -> Any:
    return part.table.slice(hold.rows[0] - part.first_row, hold.rows[1]) if hold.rows else part.table


def _read_part(hold: Hold, indexes: tuple[int, ...] | None, workspace: Workspace) -> _Part:
    """Read the row groups that have the hold's rows: all their columns, or those with these numbers."""
    path, columns = workspace.project.absolute(hold.path), held_columns(hold)
    wanted = range(len(columns)) if indexes is None else indexes
    try:
        with pq.ParquetFile(path) as file:
            groups, first, count = _groups_with(hold.rows, file.metadata)
            if parse_synonym(hold.master).suffix != SUFFIX:
                return _Part(first, file.read_row_groups(groups).select(wanted))
            if any(columns[index].format.data_type in OWN_TYPES for index in wanted):
                table = _in_own_types(table_of(path, (first, count)), columns, wanted, workspace)
            else:
                table = file.read_row_groups(groups, [column_name(index) for index in wanted])
    except OSError as error:
        raise file_error("read", hold.path, error) from None
    names = unique_names(columns)
    return _Part(first, table.rename_columns([names[index] for index in wanted]))


def _groups_with(rows: tuple[int, int] | None, metadata: Any) -> tuple[list[int], int, int]:
    """Find the row groups that have these rows. Gives their numbers, their first row, and how many rows they have."""
    groups: list[int] = []
    first = count = start = 0
    for number in range(metadata.num_row_groups):
        size = metadata.row_group(number).num_rows
        if rows is None or (start < sum(rows) and rows[0] < start + size):
            first = first if groups else start
            groups.append(number)
            count += size
        start += size
    return groups, first, count


def _in_own_types(table: str, columns: Sequence[Column], wanted: Sequence[int], workspace: Workspace) -> Any:
    values = ", ".join(in_own_type(columns[index], column_name(index)) for index in wanted)
    with working_in_utc(workspace):
        return arrow_table(workspace, f"SELECT {values} FROM {table}")


def hold_table_of(table: Any, lent: Sequence[tuple[Hold, Any]], workspace: Workspace) -> Hold:
    """Hold a table that `as_table` has made, in its own types. Raises ValueError if it cannot be held.

    A column whose values all come from the column of its name in a `lent` table keeps that field's format.
    """
    path = str(workspace.work_file(".parquet"))
    with ThreadPoolExecutor(1) as writer:
        writing = writer.submit(_write, table, path)
        names = field_names(table.column_names)
        kept = [_kept_column(name, values, lent) for name, values in zip(names, table.columns, strict=True)]
        if None in kept:
            execute(workspace, "SELECT 1")  # DuckDB opens meanwhile
        try:
            writing.result()
        except OSError as error:
            raise file_error("write", workspace.project.relative(path), error) from None
        except pa.ArrowException as error:
            raise ValueError(str(error)) from None
    new = [index for index, column in enumerate(kept) if column is None]
    formats = dict(zip(new, measured_formats(path, new, workspace), strict=True)) if new else {}
    columns = [
        structs.replace(column or Column(names[index], formats[index], True), alias=table.column_names[index])
        for index, column in enumerate(kept)
    ]
    return Hold(workspace.project.relative(path), master_text(synonym_for(columns, "PARQUET")), is_counted=bool(lent))


def as_table(rows: Any) -> Any:
    """Make a table that can be held of anything that speaks Arrow. Raises ValueError."""
    try:
        table = rows if isinstance(rows, pa.Table) else pa.table(for_arrow(rows))
    except pa.ArrowException as error:
        cause = "; ".join(map(str, error.args))
        raise ValueError("it is a bare column" if "non-struct" in cause else cause) from None
    table = table.select([index for index, name in enumerate(table.column_names) if not name.startswith(_PANDAS_INDEX)])
    if not table.num_columns:
        raise ValueError("it has no columns")
    for name, count in Counter(name.upper() for name in table.column_names).items():
        if count > 1 or not name.strip():
            raise ValueError(f"{count} columns are called {name}" if name.strip() else "a column has no name")
    for index, field in enumerate(table.schema):
        if pa.types.is_duration(field.type):  # in Parquet it is a bare number, of a unit that no request would know
            units = table[index].cast(pa.int64()).cast(pa.float64(), safe=False)
            table = table.set_column(index, field.name, pc.divide(units, _UNITS_IN_A_SECOND[field.type.unit]))
        elif _has_durations(field.type):
            raise ValueError(f"{field.name} has durations inside it; give them as numbers, such as of seconds")
    return table.replace_schema_metadata()


def _has_durations(kind: Any) -> bool:
    parts = (kind.field(index).type for index in range(kind.num_fields))
    return pa.types.is_duration(kind) or any(map(_has_durations, parts))


def _write(table: Any, path: str) -> None:
    # A work file is read soon, and whole. Dictionaries and statistics would double the time to write it.
    pq.write_table(table, path, row_group_size=_ROWS_IN_A_GROUP, use_dictionary=False, write_statistics=False)


def _kept_column(name: str, values: Any, lent: Sequence[tuple[Hold, Any]]) -> Column | None:
    for column, given in _lent_columns(name, lent):
        if _come_from(values, given):
            return structs.replace(column, name=name, missing=column.missing or values.null_count > 0)
    return None


def _lent_columns(name: str, lent: Sequence[tuple[Hold, Any]]) -> Iterator[tuple[Column, Any]]:
    for hold, table in lent:
        for column, its_name, values in zip(
            held_columns(hold), field_names(table.column_names), table.columns, strict=True
        ):
            if its_name == name:
                yield column, values


def _come_from(values: Any, given: Any) -> bool:
    """Whether all the values are among those given. A data frame may have changed the size of their type."""
    is_alike = any(is_kind(values.type) and is_kind(given.type) for is_kind in (_is_text, pa.types.is_decimal))
    if values.type == given.type or is_alike:
        with suppress(pa.ArrowException):
            values = values.cast(given.type) if is_alike else values
            return bool(values.equals(given) or pc.all(pc.is_in(values.drop_null(), given), min_count=0).as_py())
    return False


def _is_text(kind: Any) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind))
