"""Plain tables and JSON for listings."""

import sys
from collections.abc import Iterable, Sequence

import msgspec


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [["" if cell is None else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def print_json_list(items: Iterable[object]) -> None:
    """One item a line, as they come: a history can be too long to hold."""
    write = sys.stdout.buffer.write
    separator = b"[\n"
    for item in items:
        write(separator + msgspec.json.encode(item))
        separator = b",\n"
    write(b"[]\n" if separator == b"[\n" else b"\n]\n")
