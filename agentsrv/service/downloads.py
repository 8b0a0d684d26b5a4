"""The downloads that are made when they are asked for: a log as text, and a result as a workbook."""

import asyncio
import csv
import io
import os
import re
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

from agentsrv import api, result_rows
from agentsrv.store.result_files import ResultFile
from agentsrv.worksheets.writing import MOST_DIGITS, check_size, write_text
from fexlang.errors import Code, FexError

MOST_CELLS = 2_000_000
_NUMBER = re.compile(r"(?!-0(\.0+)?$)-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_WIDEST_COLUMN = 60


class Download(NamedTuple):
    name: str
    media_type: str
    chunks: AsyncIterator[bytes]


def log_as_text(run: int, read: Callable[[api.ReadLog], Awaitable[api.LogPage]]) -> Download:
    async def chunks() -> AsyncIterator[bytes]:
        page = None
        while page is None or page.more:
            page = await read(api.ReadLog(run, page.cursor if page else 0))
            yield "".join(map(_line, page.lines)).encode(errors="replace")

    return Download(f"run-{run}.log", "text/plain", chunks())


def _line(line: api.LogLine) -> str:
    return f"{line.time.isoformat(timespec='milliseconds')} #{line.run} {line.kind:7} {line.text}\n"


async def result_as_workbook(result: ResultFile) -> Download:
    if result.layout.media_type not in (result_rows.CSV, result_rows.TABS):
        raise FexError(Code.BAD_PARAMETER, f"only CSV or TAB can become a workbook, and {result.name} is neither")
    content = await asyncio.to_thread(_workbook, result)

    async def chunks() -> AsyncIterator[bytes]:
        yield content

    return Download(f"{os.path.basename(result.name)}.xlsx", result_rows.WORKBOOK, chunks())


class _Column:
    """What all the values of a column have in common."""

    def __init__(self) -> None:
        self.has_numbers = True
        """Whether Excel would show each value just as it is written. So a column with `007` is text."""
        self.width = 0

    def add(self, text: str, *, is_title: bool) -> None:
        self.width = max(self.width, len(text))
        if self.has_numbers and text and not is_title:
            self.has_numbers = bool(_NUMBER.fullmatch(text)) and sum(map(str.isdigit, text)) <= MOST_DIGITS


def _workbook(result: ResultFile) -> bytes:
    import xlsxwriter

    columns, content = _columns(result), io.BytesIO()
    with tempfile.TemporaryDirectory() as scratch:
        # No secret may reach the disk unencrypted.
        options = {"in_memory": True} if result.is_guarded else {"constant_memory": True, "tmpdir": scratch}
        with xlsxwriter.Workbook(content, options) as book:
            sheet, bold = book.add_worksheet(), book.add_format({"bold": True})

            @cache
            def style(decimals: int) -> Any:
                return book.add_format({"num_format": f"0.{'0' * decimals}".rstrip(".")})

            sheet.freeze_panes(int(result.layout.has_titles), 0)
            for index, column in enumerate(columns):
                sheet.set_column(index, index, min(column.width, _WIDEST_COLUMN) + 2)
            for number, row in enumerate(_rows(result)):
                is_title = number == 0 and result.layout.has_titles
                for index, text in enumerate(row):
                    if text and columns[index].has_numbers and not is_title:
                        sheet.write_number(number, index, float(text), style(len(text.partition(".")[2])))
                    elif text:
                        write_text(sheet, number, index, text, bold if is_title else None)
    return content.getvalue()


def _columns(result: ResultFile) -> list[_Column]:
    """Go through the rows to learn their columns, and refuse too many before any is written."""
    columns: list[_Column] = []
    for number, row in enumerate(_rows(result)):
        columns += (_Column() for _ in row[len(columns) :])
        check_size(number, len(columns))
        if number * len(columns) > MOST_CELLS:
            message = f"{result.name} has more than {MOST_CELLS:,} cells, too many for a workbook; download it as it is"
            raise FexError(Code.LIMIT_EXCEEDED, message)
        for column, text in zip(columns, row, strict=False):
            column.add(text, is_title=number == 0 and result.layout.has_titles)
    return columns


def _rows(result: ResultFile) -> Iterator[list[str]]:
    with io.TextIOWrapper(result.open(), encoding="utf-8", errors="replace", newline="") as lines:
        try:
            yield from result_rows.delimited_rows(lines, result.layout)
        except csv.Error as error:
            raise FexError(Code.RECORD_UNREADABLE, f"{result.name} cannot become a workbook: {error}") from None
