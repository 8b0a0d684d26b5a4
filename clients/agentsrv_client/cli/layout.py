"""Plain tables and JSON for listings, and text that is safe on a terminal."""

import codecs
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import TextIO

import click
import msgspec

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def as_text(text: str) -> str:
    """Spell out each character that a terminal would obey."""
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", text.replace("\r\n", "\n"))


def fit_for(stream: TextIO, pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Pass a run's output to a file or a pipe as it is, and to a terminal as safe text."""
    if not stream.isatty():
        return iter(pieces)
    return (as_text(text).encode() for text in codecs.iterdecode(pieces, "utf-8", "replace"))


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [["" if cell is None else as_text(str(cell)).replace("\n", "\\n") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]], *, if_empty: str) -> None:
    click.echo("\n".join(table([header, *rows])) if rows else if_empty, err=not rows)


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"


def print_json_list(items: Iterable[object]) -> None:
    """Print a JSON list with one item a line, as they come: a history can be too long to hold."""
    write = sys.stdout.buffer.write
    separator = b"[\n"
    for item in items:
        write(separator + msgspec.json.encode(item))
        separator = b",\n"
    write(b"[]\n" if separator == b"[\n" else b"\n]\n")


def zoned_time(moment: datetime) -> str:
    return f"{moment:%a} {moment.isoformat(' ', 'seconds' if moment.second else 'minutes')}"
