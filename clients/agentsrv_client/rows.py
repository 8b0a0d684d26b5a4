"""Reads a run's result as rows."""

import csv
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import msgspec

from agentsrv import api
from agentsrv.result_rows import CSV, JSON, JSON_LINES, PARQUET, TABS, for_csv_reader
from fexlang.errors import Code, FexError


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
    if result.media_type not in (CSV, TABS, JSON, JSON_LINES, PARQUET):
        message = (
            f"{result.name} is {result.media_type}, which cannot be read as rows; use FORMAT CSV, JSONL or PARQUET"
        )
        raise FexError(Code.NOT_SUPPORTED, message)
    return _rows(result.media_type, content, columns)


def _rows(media_type: str, content: Iterable[bytes], columns: Sequence[str] | None) -> Iterator[dict[str, Any]]:
    # On disk, so that a large result takes no memory and a slow reader holds no connection.
    with tempfile.TemporaryFile() as file:
        file.writelines(content)
        file.seek(0)
        if media_type == PARQUET:
            from pyarrow.parquet import ParquetFile

            yield from chain.from_iterable(batch.to_pylist() for batch in ParquetFile(file).iter_batches())
        elif media_type == JSON_LINES:
            yield from map(msgspec.json.decode, file)
        elif media_type == JSON:
            yield from msgspec.json.decode(file.read())["records"]
        else:
            lines, options = for_csv_reader(map(bytes.decode, file), media_type)
            yield from csv.DictReader(lines, columns, **options)
