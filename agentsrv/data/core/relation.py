"""`Relation` and `Column`: a query with named, typed columns, as sources give it and targets take it."""

from collections.abc import Iterable

from msgspec import Struct
from sqlglot import exp

from fexlang.formats import Format
from fexlang.synonyms.model import Synonym

READ_ORDER = "read_order"
PARENT_ORDER = "parent_order"
FAULT = "fault"


class Column(Struct, frozen=True):
    name: str
    format: Format
    missing: bool = False
    """Whether its value may be NULL. If not, it never is."""
    alias: str = ""
    title: str = ""
    level: int = 0
    """Columns of a lower level repeat their values for the rows below, as those of an earlier verb do."""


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


def at_level(name: str, level: int) -> str:
    """What a scan of several segments calls a column of one. The root's level is 0."""
    return f"{name}_{level}"


def select_list(indexes: Iterable[int], values: Iterable[str], read_order: str = "") -> str:
    """Each value under the name of its column. A query that needs no column still selects something."""
    named = [f"{value} AS {column_name(index)}" for index, value in zip(indexes, values, strict=True)]
    return ", ".join([*named, f"{read_order} AS {READ_ORDER}"] if read_order else named) or "1 AS present"


def columns_of(synonym: Synonym) -> tuple[Column, ...]:
    fields = [field for field in synonym.fields if field.name]
    return tuple([Column(field.name, field.usage, field.missing, field.alias, field.title) for field in fields])
