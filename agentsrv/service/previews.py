"""The start of a result or HOLD file. It blocks, and so runs on a thread."""

import csv
import io
import os
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import IO, Any

import msgspec

from agentsrv import result_rows
from agentsrv.api import Preview
from agentsrv.project.files import file_error
from agentsrv.result_rows import Layout
from agentsrv.worksheets.reading import read_columns
from fexlang.errors import Code, FexError
from fexlang.secrets import Mask

_MOST_TEXT_BYTES = 1 << 20
_MOST_WORKBOOK_BYTES = 2 << 20
"""A sheet can only be read whole."""
_MOST_CELLS = 20_000
_LONGEST_CELL = 500
_LONGEST_LINE = 5000


def of_path(path: str, limit: int, mask: Mask) -> Preview:
    """Preview a file that has no synonym, such as that of a SAVE."""
    return of_file(lambda: open(path, "rb"), Layout(_media_type(path)), limit, mask)


def of_rows(table: list[list[str]], path: str, limit: int, mask: Mask) -> Preview:
    """Preview a file whose titles and first rows have been read already."""
    preview = Preview(_media_type(path), os.path.getsize(path))
    _fill(preview, iter(table), limit, mask)
    return preview


def _media_type(path: str) -> str:
    kinds = {".parquet": result_rows.PARQUET, ".foc": result_rows.PARQUET, ".xlsx": result_rows.WORKBOOK}
    return kinds.get(os.path.splitext(path)[1].lower(), "text/plain")


def of_file(open_file: Callable[[], IO[bytes]], layout: Layout, limit: int, mask: Mask) -> Preview:
    media_type = layout.media_type
    try:
        with open_file() as file:
            preview = Preview(media_type, file.seek(0, os.SEEK_END))
            file.seek(0)
            if media_type == result_rows.PARQUET:
                _fill(preview, _parquet(file, limit), limit, mask)
            elif media_type == result_rows.WORKBOOK and preview.size <= _MOST_WORKBOOK_BYTES:
                _fill(preview, zip(*read_columns(file.read(), most_rows=limit + 2), strict=True), limit, mask)
            elif result_rows.is_text(media_type):
                _fill_from_text(preview, file.read(_MOST_TEXT_BYTES), layout, limit, mask)
            else:
                preview.more = True
    except OSError as error:
        raise file_error("read", "the file", error) from None
    return preview


def _fill_from_text(preview: Preview, start: bytes, layout: Layout, limit: int, mask: Mask) -> None:
    if preview.size > len(start):
        preview.more, start = True, start.rpartition(b"\n")[0] or start
    lines = list(islice(io.StringIO(start.decode(errors="replace"), newline=""), _MOST_CELLS))
    try:
        if preview.media_type in (result_rows.CSV, result_rows.TABS):
            rows = list(islice(result_rows.delimited_rows(lines, layout), limit + 2))
            numbers = [] if layout.has_titles else [range(1, max(map(len, rows), default=0) + 1)]
            _fill(preview, chain(numbers, rows), limit, mask)
        elif preview.media_type == result_rows.JSON_LINES and lines:
            records = [msgspec.json.decode(line) for line in lines[: limit + 1]]
            _fill(preview, iter([list(records[0]), *(list(each.values()) for each in records)]), limit, mask)
    except (csv.Error, msgspec.DecodeError):
        pass  # a record was too long to be read whole
    if not preview.columns:
        preview.lines = [_cut(mask(line.rstrip("\r\n")), _LONGEST_LINE) for line in lines[:limit]]
        preview.more |= len(lines) > limit or any(len(line) > _LONGEST_LINE for line in preview.lines)


def _fill(preview: Preview, table: Iterator[Sequence[Any]], limit: int, mask: Mask) -> None:
    """Fill a preview from a table whose first row holds its titles."""
    titles, *rows = list(islice(table, limit + 2)) or [[]]
    limit = min(limit, _MOST_CELLS // max(len(titles), 1))
    preview.columns, *preview.rows = (
        [_cut(mask("" if cell is None else str(cell)), _LONGEST_CELL) for cell in row]
        for row in (titles, *rows[:limit])
    )
    preview.more |= len(rows) > limit


def _parquet(content: IO[bytes], limit: int) -> Iterator[Sequence[Any]]:
    from pyarrow import ArrowException
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(content, buffer_size=1 << 16, pre_buffer=False) as file:
            yield file.schema_arrow.names
            for batch in file.iter_batches(limit + 1, use_threads=False):
                yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)
    except (ArrowException, ValueError, OverflowError) as error:
        raise FexError(Code.RECORD_UNREADABLE, f"the file cannot be read as Parquet: {error}") from None


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[:most] + "…"
