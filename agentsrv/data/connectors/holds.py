"""HOLD files in our own format: Parquet, with a column `column_name(index)` for each field."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, groupby, islice

from msgspec import structs
from sqlglot import exp

from agentsrv.data.core.duckdb_session import execute, literal, own_cursor, path_literal, sql_of
from agentsrv.data.core.relation import Column, column_name, columns_of, select_list
from agentsrv.data.core.types import Typed, type_name
from agentsrv.data.core.wider_formats import wider_format
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.expressions.widening import widened
from agentsrv.project.folder import Project
from agentsrv.state import Hold
from fexlang.formats import Format, text_format
from fexlang.synonyms.model import Field, Segment, Synonym
from fexlang.synonyms.reading import parse_synonym
from fexlang.synonyms.writing import master_text

SUFFIX = "DATREC"

COMPACT = "COMPRESSION snappy"
QUICK = "COMPRESSION uncompressed, DICTIONARY_SIZE_LIMIT 1000"
"""Decompressing would take half of each reading, and trying large dictionaries a quarter of the writing."""
IN_PARTS = f"{QUICK}, ROW_GROUP_SIZE 32768"
"""For a file of which each request reads a part."""

_FILES_AT_ONCE = 200

Columns = tuple[Column, ...]


def is_parquet(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(4) == b"PAR1"


def is_parquet_work_file(hold: Hold, project: Project, suffixes: Sequence[str] = (SUFFIX, "PARQUET")) -> bool:
    """Whether a HOLD file is Parquet in a work folder, and so is just as its Master says."""
    if not (hold.master and hold.path.endswith(".parquet")):
        return False
    synonym, is_work_file = (
        parse_synonym(hold.master),
        project.absolute(hold.path).startswith(f"{project.state_folder}/"),
    )
    return is_work_file and synonym.suffix in suffixes and not synonym.dataset


def is_vendors_file(path: str) -> bool:
    """Whether a FOCUS file exists, and has content that we did not write."""
    return os.path.isfile(path) and os.path.getsize(path) > 0 and not is_parquet(path)


def read_parquet(paths: str | Sequence[str], numbered: bool = False) -> str:
    """With `numbered`, the table has a `file_row_number`, counted from 0."""
    files = ", ".join(map(path_literal, [paths] if isinstance(paths, str) else paths))
    return f"read_parquet([{files}], hive_partitioning = false, file_row_number = {numbered})"


def write_parquet(workspace: Workspace, query: str, path: str, packing: str = COMPACT) -> int:
    options = f"FORMAT parquet, {packing}, USE_TMP_FILE false"
    return int(execute(workspace, f"COPY ({query}) TO {literal(path)} ({options})").value())


def table_of(path: str, rows: tuple[int, int] | None, numbered: bool = False) -> str:
    """A Parquet file, or only the rows that `Hold.rows` means. DuckDB skips the row groups outside them."""
    if rows is None:
        return read_parquet(path, numbered)
    first, last = rows[0], sum(rows) - 1
    return f"(SELECT * FROM {read_parquet(path, True)} WHERE file_row_number BETWEEN {first} AND {last})"


def hold_table(hold: Hold, workspace: Workspace, numbered: bool = False) -> str:
    return table_of(workspace.project.absolute(hold.path), hold.rows, numbered)


def row_count(hold: Hold, workspace: Workspace) -> int:
    if hold.rows:
        return hold.rows[1]
    with own_cursor(workspace):
        return int(execute(workspace, f"SELECT count(*) FROM {hold_table(hold, workspace)}").value())


def held_columns(hold: Hold) -> Columns:
    return columns_of(parse_synonym(hold.master))


def synonym_for(columns: Iterable[Column], suffix: str = SUFFIX) -> Synonym:
    fields = [Field(each.name, each.format, each.alias, missing=each.missing, title=each.title) for each in columns]
    return Synonym("", suffix, (Segment("", tuple(fields)),))


def hold_query(columns: Iterable[Column], query: str, workspace: Workspace, packing: str = COMPACT) -> Hold:
    """A work file of the rows of a query that selects the columns as a `Relation` does."""
    path = str(workspace.work_file(".parquet"))
    write_parquet(workspace, query, path, packing)
    return Hold(workspace.project.relative(path), master_text(synonym_for(columns)))


def empty_hold(columns: Columns, workspace: Workspace) -> Hold:
    values = select_list(range(len(columns)), [_as(None, column.format) for column in columns])
    return hold_query(columns, f"SELECT {values} WHERE false", workspace)


def concatenate(holds: Iterable[Hold], workspace: Workspace) -> Hold:
    """All their rows, in order. Columns go by name, in a format that suits all; those that a hold lacks are missing."""
    remaining, parts = iter(holds), []
    while batch := list(islice(remaining, _FILES_AT_ONCE)):
        parts.append(_united(batch, workspace))
    if not parts:
        return empty_hold((Column("NONE", text_format(1), missing=True),), workspace)
    return parts[0] if len(parts) == 1 else concatenate(parts, workspace)


def _united(holds: list[Hold], workspace: Workspace) -> Hold:
    named = {hold.master: _by_name(held_columns(hold)) for hold in holds}
    united: dict[tuple[str, int], Column] = {}
    for columns in named.values():
        for key, column in columns.items():
            first = united.get(key, column)
            missing = first.missing or column.missing or any(key not in other for other in named.values())
            united[key] = structs.replace(first, format=wider_format(first.format, column.format), missing=missing)
    selects = []
    for (master, rows), alike in groupby(holds, lambda hold: (hold.master, hold.rows)):
        paths = [workspace.project.absolute(hold.path) for hold in alike]
        found = {key: (column_name(index), column) for index, (key, column) in enumerate(named[master].items())}
        values = select_list(range(len(united)), [_as(found.get(key), column.format) for key, column in united.items()])
        tables = [table_of(path, rows) for path in paths] if rows else [read_parquet(paths)]
        selects += [f"SELECT {values} FROM {table}" for table in tables]
    return hold_query(united.values(), " UNION ALL ".join(selects), workspace)


def _by_name(columns: Columns) -> dict[tuple[str, int], Column]:
    """Names may repeat: the second of a name goes with the second in another hold."""
    turns = defaultdict[str, Iterator[int]](count)
    return {(column.name, next(turns[column.name])): column for column in columns}


def _as(found: tuple[str, Column] | None, format: Format) -> str:
    if found is None:
        return f"CAST(NULL AS {type_name(format)})"
    name, column = found
    return sql_of(widened(Typed(exp.column(name), column.format, column.missing), format))
