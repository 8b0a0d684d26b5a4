"""Reads a run's result as rows, or as an Arrow table."""

import csv
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice, zip_longest
from typing import IO, Any

import msgspec

from agentsrv import api
from agentsrv.result_rows import CSV, JSON, JSON_LINES, PARQUET, TABS, Layout, delimited_rows
from fexlang.errors import Code, FexError

_ROWS_IN_A_BATCH = 500  # so few that Python frees them before its collector goes through them
_LONGEST_VALUE = 1 << 30


def choose(run: int, results: list[api.Result], name: str | None) -> api.Result:
    if name is not None:
        return results[api.choose_result(run, name, [(each.run, each.name) for each in results])]
    if not results:
        raise FexError(Code.NOT_FOUND, f"run {run} has no result")
    if len(results) > 1:
        choices = ", ".join(f"{each.name} of run {each.run}" for each in results[:5])
        raise FexError(Code.BAD_PARAMETER, f"name one of the {len(results)} results, such as {choices}")
    return results[0]


def read(result: api.Result, content: Iterable[bytes], columns: Sequence[str] | None) -> Iterator[dict[str, Any]]:
    _require_rows(result)
    return _rows(_layout(result), content, columns)


def read_table(result: api.Result, content: Iterable[bytes], columns: Sequence[str] | None) -> Any:
    """Read a result as an Arrow table, whose values are those that `read` gives."""
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    _require_rows(result)
    if result.media_type in (JSON, JSON_LINES):
        records = list(_rows(_layout(result), content, None))
        try:
            return pa.Table.from_struct_array(pa.array(records)) if records else pa.table({})
        except (pa.ArrowException, OverflowError) as error:
            message = f"the values of {result.name} do not fit a table ({error}); use FORMAT PARQUET"
            raise FexError(Code.NOT_SUPPORTED, message) from None
    with _downloaded(content) as file:
        if result.media_type == PARQUET:
            return ParquetFile(file).read()
        if not (result.has_titles or columns):
            raise FexError(Code.BAD_PARAMETER, f"{result.name} has no header, so name its columns with columns=")
        reader = _delimited(file, _layout(result))
        schema = pa.schema((name, pa.string()) for name in columns or next(reader, []))
        batches = []
        while rows := list(islice(reader, _ROWS_IN_A_BATCH)):
            if wrong := next((row for row in rows if len(row) != len(schema)), None):
                message = f"{result.name} has a row of {len(wrong)} values, and {len(schema)} columns are named"
                raise FexError(Code.BAD_PARAMETER, message)
            batches.append(pa.record_batch(list(zip(*rows, strict=True)), schema))
        return pa.Table.from_batches(batches, schema).combine_chunks()


def _require_rows(result: api.Result) -> None:
    if result.media_type not in (CSV, TABS, JSON, JSON_LINES, PARQUET):
        message = (
            f"{result.name} is {result.media_type}, which cannot be read as rows; use FORMAT CSV, JSONL or PARQUET"
        )
        raise FexError(Code.NOT_SUPPORTED, message)
    if len(result.delimiter) > 1:
        raise FexError(
            Code.NOT_SUPPORTED, f"{result.name} cannot be read as rows: its delimiter has several characters"
        )


def _layout(result: api.Result) -> Layout:
    return Layout(result.media_type, result.has_titles, result.delimiter)


@contextmanager
def _downloaded(content: Iterable[bytes]) -> Iterator[IO[bytes]]:
    """Keep a result on disk, so that a large one takes no memory and a slow reader holds no connection."""
    with tempfile.TemporaryFile() as file:
        file.writelines(content)
        file.seek(0)
        yield file


def _rows(layout: Layout, content: Iterable[bytes], columns: Sequence[str] | None) -> Iterator[dict[str, Any]]:
    media_type = layout.media_type
    with _downloaded(content) as file:
        if media_type == PARQUET:
            from pyarrow.parquet import ParquetFile

            yield from chain.from_iterable(batch.to_pylist() for batch in ParquetFile(file).iter_batches())
        elif media_type == JSON_LINES:
            yield from map(msgspec.json.decode, file)
        elif media_type == JSON:
            yield from msgspec.json.decode(file.read())["records"]
        else:
            reader = _delimited(file, layout)
            names = columns or next(reader, [])
            yield from (dict(zip_longest(names, row)) for row in reader)


def _delimited(file: IO[bytes], layout: Layout) -> Iterator[list[str]]:
    """Read the rows of CSV or TAB. An empty line is a row whose only value is blank."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_VALUE))  # the module has one limit for all its readers
    return (row or [""] for row in delimited_rows(map(bytes.decode, file), layout))
