"""Rows on their way from a source, through a request, to a target."""

from msgspec import Struct
from sqlglot import exp

from fexlang.formats import Format


class Column(Struct, frozen=True):
    name: str
    format: Format
    missing: bool = False
    """Whether its value may be NULL. If not, it never is."""
    alias: str = ""
    title: str = ""


class Relation(Struct, frozen=True):
    """A query that has not run yet, with its rows in their proper order.

    It selects one SQL column for each of `columns`, named by `column_name`, since FOCUS names may repeat. Values
    have these SQL types: VARCHAR for text (never padded to its width), BIGINT for integers, DECIMAL for packed
    numbers, DOUBLE for floats, DATE for dates and TIMESTAMP for date-times.
    """

    columns: tuple[Column, ...]
    query: exp.Query


def column_name(index: int) -> str:
    return f"c{index}"
