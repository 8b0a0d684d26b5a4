"""Spells a worksheet's times of day and durations, which fastexcel gives as moments near the calendar's start."""

import re
from collections.abc import Callable
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fastexcel import ExcelSheet

_EARLY_MOMENT = re.compile(r"(18\d\d|190\d|1910)-\d\d-\d\d( [\d:.]+)?")
"""It takes in durations of up to 60,000 hours."""
_ISO_DURATION = re.compile(r'"(-?)P(?:(\d{1,8})D)?T?(?:(\d{1,9})H)?(?:(\d{1,9})M)?(?:(\d{1,9}(?:\.\d+)?)S)?"')


def respell_times(columns: list[list[str]], load: Callable[..., "ExcelSheet"]) -> None:
    """Change such cells to `hh:mm:ss`. The format of a column's first early moment says whether it has durations."""
    early = [[row for row, text in enumerate(column) if _EARLY_MOMENT.fullmatch(text)] for column in columns]
    if not any(early):
        return

    @cache
    def types_in(row: int) -> list[str]:
        return [each.dtype for each in load(skip_rows=row, n_rows=1).selected_columns]

    spans = load(dtypes="duration").to_arrow()
    for position, rows in enumerate(early):
        has_durations = bool(rows) and types_in(rows[0])[position] == "duration"
        for row in rows:
            span = spans[position][row].as_py()
            if span is not None and (has_durations or timedelta() <= span < timedelta(days=1)):
                columns[position][row] = _spelt(span)


def time_in(fault: str) -> str:
    """OpenDocument's times and durations, which fastexcel gives only in its complaint that they are no text."""
    if not (found := _ISO_DURATION.search(fault)):
        return ""
    days, hours, minutes, seconds = (float(part or 0) for part in found.groups()[1:])
    span = timedelta(days=days, hours=hours, minutes=minutes, seconds=round(seconds, 3))
    return _spelt(-span if found[1] else span)


def _spelt(span: timedelta) -> str:
    seconds, milliseconds = divmod(abs(span) // timedelta(milliseconds=1), 1000)
    text = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return "-" * (span < timedelta()) + text + (f".{milliseconds:03}" if milliseconds else "")
