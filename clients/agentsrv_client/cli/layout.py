"""Plain tables, durations and JSON for listings."""

import sys
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

import msgspec


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [["" if cell is None else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def duration(started: datetime | None, ended: datetime | None) -> str:
    if started is None:
        return ""
    seconds = max(((ended or datetime.now(UTC)) - started).total_seconds(), 0)
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, seconds = divmod(int(seconds), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def print_json_list(items: Iterable[object]) -> None:
    """One item a line, as they come: a history can be too long to hold."""
    write = sys.stdout.buffer.write
    separator = b"[\n"
    for item in items:
        write(separator + msgspec.json.encode(item))
        separator = b",\n"
    write(b"[]\n" if separator == b"[\n" else b"\n]\n")
