"""What the writers of text formats share. Each line is put together in SQL, so that DuckDB adds no quoting."""

from collections.abc import Hashable, Iterator
from functools import lru_cache
from typing import Protocol

from msgspec import structs
from sqlglot import exp

from agentsrv.data.connectors.holds import synonym_for
from agentsrv.data.core.duckdb_session import execute, identifier, literal, shortened_sql, sql_of
from agentsrv.data.core.relation import Column, Relation, column_name
from agentsrv.data.core.types import Typed
from agentsrv.data.core.workspace import Workspace
from fexlang.errors import Code
from fexlang.formats import Format
from fexlang.synonyms.model import Attributes, Synonym


def typed_values(columns: tuple[Column, ...]) -> Iterator[tuple[Column, Typed]]:
    for index, column in enumerate(columns):
        yield column, Typed(exp.column(column_name(index)), column.format, column.missing)


class _ItemWriter(Hashable, Protocol):
    def item(self, column: Column, value: Typed) -> str: ...


@lru_cache(maxsize=256)
def item_sql(writer: _ItemWriter, columns: tuple[Column, ...]) -> list[str]:
    """The SQL of each column's item. Every row of an iteration writes the same columns, and SQLGlot is slow."""
    return [writer.item(column, value) for column, value in typed_values(columns)]


def unique_names(columns: tuple[Column, ...]) -> list[str]:
    """For the formats in which a name may not repeat."""
    names: dict[str, str] = {}
    for column in columns:
        name, number = column.name, 1
        while name.upper() in names:
            number += 1
            name = f"{column.name}_{number}"
        names[name.upper()] = name
    return list(names.values())


def named_columns(columns: tuple[Column, ...]) -> list[Column]:
    """The columns with their names in the file as aliases, by which they are found again."""
    return [structs.replace(column, alias=name) for column, name in zip(columns, unique_names(columns), strict=True)]


def write_lines(
    relation: Relation, line: str, path: str, workspace: Workspace, header: str = "", options: str = ""
) -> int:
    query = f"SELECT {line} AS {identifier(header or 'line')} FROM ({sql_of(relation.query)})"
    options = (
        f"FORMAT csv, header {bool(header)}, quote '', escape '', compression 'none', USE_TMP_FILE false"
        + f", {options}" * bool(options)
    )
    return int(execute(workspace, f"COPY ({query}) TO {literal(path)} ({options})").value())


def refusal(column: Column, text: str, why: str) -> str:
    """SQL that fails the query, since the value cannot be written."""
    opening = literal(f"(FOC{Code.RESULT_DOES_NOT_FIT.value}) {column.name}: '")
    shown = f"regexp_replace({shortened_sql(text)}, '[\\r\\n\\t]', ' ', 'g')"
    return f"error(concat({opening}, {shown}, {literal(chr(39) + ' ' + why)}))"


def has_length(format: Format) -> bool:
    """Whether ALPHA puts a length before the text. Nobody chose AnV for an inferred field, or expects that there."""
    return format.varying and not format.inferred


def text_synonym(columns: tuple[Column, ...], suffix: str, access: Attributes, varying: str) -> Synonym:
    synonym = synonym_for(columns, suffix)
    fields = [
        structs.replace(
            field, actual=f"A{field.usage.width}{varying * field.usage.varying or 'W' * has_length(field.usage)}"
        )
        for field in synonym.fields
    ]
    return structs.replace(
        synonym, segments=(structs.replace(synonym.segments[0], fields=tuple(fields), access=access),)
    )
