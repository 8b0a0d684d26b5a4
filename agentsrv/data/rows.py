"""Converts between HOLD files and rows of text, for flows and -READFILE. A `Hold` here is in our own format.

Every function may be called from any thread, and leaves no cursor open.
"""

import csv
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, islice

from sqlglot import exp

from agentsrv.data.connectors import holds
from agentsrv.data.connectors.formats import format_by_ending, format_named
from agentsrv.data.connectors.holds import held_columns, hold_query, hold_table, table_of
from agentsrv.data.connectors.locations.pipe import PIPE
from agentsrv.data.connectors.text.work_rows import literal_rows
from agentsrv.data.core.duckdb_session import execute, own_cursor, path_literal, sql_of
from agentsrv.data.core.relation import Column, column_name, select_list
from agentsrv.data.core.types import Typed, present
from agentsrv.data.core.types import padded as padded_text
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.expressions.display import as_variable
from agentsrv.data.sources.lookup import data_path, find
from agentsrv.state import Hold
from fexlang.formats import Kind

_FIRST_BATCH, _LARGEST_BATCH = 256, 4096


def field_names(hold: Hold) -> tuple[str, ...]:
    return tuple(column.name for column in held_columns(hold))


def read_rows(hold: Hold, workspace: Workspace, start: int = 0, padded: bool = False) -> Iterator[tuple[str, ...]]:
    """The rows from number `start`, counted from 0, as variables hold them. With `padded`, An text fills its width."""
    return read_rows_at(hold, workspace, range(start, hold.rows[1]) if hold.rows else count(start), padded)


def read_rows_at(
    hold: Hold, workspace: Workspace, numbers: Iterable[int], padded: bool = False
) -> Iterator[tuple[str, ...]]:
    """The rows with these ascending numbers, as `read_rows` gives them. It stops at the end of the file."""
    values = ", ".join(_variable(index, column, padded) for index, column in enumerate(held_columns(hold)))
    path, size = workspace.project.absolute(hold.path), _FIRST_BATCH
    positions = (number + (hold.rows[0] if hold.rows else 0) for number in numbers)
    while wanted := list(islice(positions, size)):
        span = wanted[-1] - wanted[0] + 1
        query = f"SELECT {values} FROM {table_of(path, (wanted[0], span))}"
        if span > len(wanted):
            query += f" WHERE file_row_number IN ({', '.join(map(str, wanted))}) ORDER BY file_row_number"
        with own_cursor(workspace):
            batch = execute(workspace, query).fetchall()
        yield from batch
        if len(batch) < len(wanted):
            return
        size = min(size * 4, _LARGEST_BATCH)


def hold_rows(titles: Sequence[str], rows: Iterable[Sequence[str]], workspace: Workspace) -> Hold:
    """Store rows of text as a HOLD file, typed as a WORK TABLE's are. Empty or blank text is missing."""
    path = _write_csv([titles], rows, workspace=workspace)
    with own_cursor(workspace):
        relation = literal_rows(path, titles, workspace).relation()
        hold = hold_query(relation.columns, sql_of(relation.query), workspace)
    os.unlink(path)
    return hold


def concatenate(holds_in_order: Iterable[Hold], workspace: Workspace) -> Hold:
    """One HOLD file with the rows of all, in order. Columns go by name, in a format that suits all."""
    with own_cursor(workspace):
        return holds.concatenate(holds_in_order, workspace)


def extend(hold: Hold, positions: Iterable[int], extra: Hold, workspace: Workspace) -> Hold:
    """For each position, counted from 0, that row of `hold` followed by the next row of `extra`.

    A field of `hold` whose name `extra` has too gets INPUT_ in front.
    """
    first, extra_first = (each.rows[0] if each.rows else 0 for each in (hold, extra))
    pairs = ((str(first + position), str(extra_first + turn)) for turn, position in enumerate(positions))
    path = _write_csv(pairs, workspace=workspace)
    own, added = held_columns(hold), held_columns(extra)
    values = [
        f"{side}.{column_name(index)}" for side, each in (("own", own), ("added", added)) for index in range(len(each))
    ]
    options = "auto_detect = false, hive_partitioning = false, columns = {t0: 'BIGINT', t1: 'BIGINT'}"
    turns = f"read_csv({path_literal(path)}, {options})"
    query = (
        f"SELECT {select_list(range(len(values)), values)} FROM {turns} "
        f"JOIN {hold_table(hold, workspace, True)} AS own ON own.file_row_number = t0 "
        f"JOIN {hold_table(extra, workspace, True)} AS added ON added.file_row_number = t1 ORDER BY t1"
    )
    with own_cursor(workspace):
        extended = hold_query((*_renamed_on_clash(own, added), *added), query, workspace)
    os.unlink(path)
    return extended


def pipe_of(name: str, workspace: Workspace) -> str | None:
    """The path of the name's file, if that is a named pipe. It is not opened."""
    path = data_path(name, workspace)
    return path if path and PIPE.has(path, workspace) else None


def has_titles(name: str, workspace: Workspace) -> bool:
    """Whether the name's file starts with a line of titles."""
    synonym = find(name, workspace).synonym
    if synonym is None:
        return format_by_ending(data_path(name, workspace) or "") is not format_named("JSONL")
    return synonym.suffix in ("COMT", "TABT") or synonym.segments[0].option("HEADER").upper() == "YES"


def has_quotes(name: str, workspace: Workspace) -> bool:
    """Whether quotes can carry a record of the name's file across a line end."""
    synonym = find(name, workspace).synonym
    if synonym is None:
        return has_titles(name, workspace)
    return synonym.suffix.startswith("COM") or '"' in synonym.segments[0].option("ENCLOSURE")


def _renamed_on_clash(columns: Sequence[Column], others: Sequence[Column]) -> Iterator[Column]:
    reserved = {column.name.upper() for column in others}
    taken = reserved | {column.name.upper() for column in columns}
    for column in columns:
        name = column.name
        while column.name.upper() in reserved and name.upper() in taken:
            name = "INPUT_" + name
        taken.add(name.upper())
        yield column if name == column.name else Column(name, column.format, column.missing)


def _variable(index: int, column: Column, padded: bool) -> str:
    value = Typed(exp.column(column_name(index)), column.format, column.missing)
    fills_width = padded and column.format.kind is Kind.TEXT and not column.format.varying
    return sql_of(padded_text(present(value)) if fills_width else as_variable(value))


def _write_csv(*parts: Iterable[Sequence[str]], workspace: Workspace) -> str:
    path = workspace.work_file(".csv")
    with open(path, "w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n")
        for rows in parts:
            writer.writerows([value.rstrip(" ") for value in row] for row in rows)
    return str(path)
