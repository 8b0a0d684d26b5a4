"""Sorts a file's columnar copy by the field that requests select on, so that each reads only its part of it."""

from collections.abc import Hashable, Mapping, Sequence

from msgspec import Struct
from sqlglot import exp

from agentsrv.data.core.duckdb_session import literal, sql_of
from agentsrv.data.core.relation import READ_ORDER, Column, column_name
from agentsrv.data.core.sql_trees import Sql
from agentsrv.data.core.types import Typed, present, trimmed, type_name
from agentsrv.data.expressions.predicates import equalities
from fexlang.formats import Format

_PARTS = 997


class Part(Struct, frozen=True):
    """At least the records in which one field has one value, in read order. Values are dealt out by their hash."""

    index: int
    format: Format
    value: str

    @classmethod
    def wanted(cls, tests: Sequence[Sql], indexes: Mapping[str, int], columns: Sequence[Column]) -> "Part | None":
        places = {name.upper(): index for name, index in indexes.items()}
        formats = {name: columns[index].format for name, index in places.items() if index < len(columns)}
        return next((cls(places[name], formats[name], str(value)) for name, value in equalities(tests, formats)), None)

    @property
    def method(self) -> Hashable:
        """The same for all parts of one copy. Another DuckDB may have another hash."""
        import duckdb

        return self.index, duckdb.__version__

    def sorted(self, numbered: str) -> str:
        parted = f"SELECT *, {self._number(column_name(self.index))} AS part FROM ({numbered})"
        return f"SELECT * EXCLUDE ({READ_ORDER}) FROM ({parted}) ORDER BY part, {READ_ORDER}"

    def test(self) -> str:
        return "part = " + self._number(f"TRY_CAST({literal(self.value)} AS {type_name(self.format)})")

    def _number(self, value: str) -> str:
        """As in a request's test, a missing value may count as the default, and trailing blanks may not count."""
        typed = Typed(exp.Var(this=value), self.format, missing=True)
        compared = present(Typed(trimmed(typed), self.format, missing=True))
        return f"CAST(hash({sql_of(compared.sql)}) % {_PARTS} AS SMALLINT)"
