"""Tables: their names, what the database says of them, and creating them."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy
from msgspec import Struct
from sqlalchemy.types import TypeEngine

from agentsrv.data.databases import reflection
from agentsrv.data.databases.column_types import column_type, format_of
from agentsrv.data.databases.sessions import Session
from agentsrv.data.relation import Column
from fexlang.errors import Code, FexError, suggestion
from fexlang.formats import Format
from fexlang.parsing import unquote
from fexlang.synonyms.model import Synonym

_PART = r'"(?:[^"]|"")+"|`[^`]+`|\[[^\]]+\]|[^\s."`\[]+'
_NAME = re.compile(rf"(?:{_PART})(?:\.(?:{_PART})){{0,2}}")


class TableName(Struct, frozen=True):
    name: str
    schema: str | None = None

    def __str__(self) -> str:
        """As a synonym's TABLENAME has it."""
        parts = filter(None, (self.schema, self.name))
        return ".".join(part if re.fullmatch(r"\w+", part) else '"' + part.replace('"', '""') + '"' for part in parts)


class TableColumn(Struct, frozen=True):
    name: str
    type: TypeEngine[Any]
    """It has the true limits: `length`, `precision`, `scale`."""
    nullable: bool
    has_default: bool = False
    """Whether the database fills it when an INSERT leaves it out."""

    @property
    def format(self) -> Format | None:
        return format_of(self.type)


class Table(Struct, frozen=True):
    name: TableName
    """Spelt as the database has it."""
    columns: tuple[TableColumn, ...]
    key: tuple[str, ...]
    """The primary key's columns."""

    def column(self, name: str) -> TableColumn | None:
        found = _spelling(name, (column.name for column in self.columns))
        return next((column for column in self.columns if column.name == found), None)


def table_name(written: str, backend: str) -> TableName:
    """`[schema.]table`. Outside quotes PostgreSQL and Oracle fold case, so that passthru finds what we create."""
    if not _NAME.fullmatch(written.strip()):
        raise FexError(Code.BAD_REQUEST, f"{written[:80]!r} is no table name; write table or schema.table")

    def meant(part: str) -> str:
        if part[0] in '"`[':
            return unquote(part) if part[0] == '"' else part[1:-1]
        return part.lower() if backend not in ("mysql", "sqlite") else part

    *schema, name = map(meant, re.findall(_PART, written))
    # Before the schema may stand a database, which only SQL Server does not take from the connection.
    return TableName(name, ".".join(schema if backend == "mssql" else schema[-1:]) or None)


def table_name_of(synonym: Synonym, backend: str) -> TableName:
    written = synonym.segments[0].option("TABLENAME")
    if not written:
        raise FexError(Code.BAD_SYNONYM, f"the synonym {synonym.label} needs a TABLENAME in its Access File")
    return table_name(written, backend)


def quoted(session: Session, name: str | TableName) -> str:
    """A column's or a table's name for `driver.run`, which takes percent signs as they are."""
    if isinstance(name, TableName):
        return ".".join(quoted(session, part) for part in (name.schema, name.name) if part)
    preparer = session.driver.engine.dialect.identifier_preparer
    if session.backend not in ("sqlite", "postgresql", "mysql"):
        return preparer.quote(name)
    # SQLite would take an unknown name in double quotes for a literal.
    sign = '"' if session.backend == "postgresql" else "`"
    return sign + name.replace(sign, sign * 2) + sign


def describe(session: Session, name: TableName) -> Table | None:
    """A table or a view, in whatever case its name is written. None if there is none."""
    if (table := _as_spelt(session, name)) or session.backend == "sqlite":
        return table
    schema = name.schema and _spelling(name.schema, sqlalchemy.inspect(session.driver.sqlalchemy).get_schema_names())
    found = None if name.schema and not schema else _spelling(name.name, _names(session, schema))
    return _as_spelt(session, TableName(found, schema)) if found else None


def require_table(session: Session, name: TableName) -> Table:
    table = describe(session, name)
    if table is None:
        hint = "" if name.schema else suggestion(name.name, _names(session, None))
        raise FexError(Code.DATABASE_ERROR, f"{session.connection.name} has no table {name}{hint}")
    return table


def create_table(session: Session, name: TableName, columns: Iterable[Column], key: Sequence[str] = ()) -> None:
    """Each column is named just as given. MariaDB commits any open transaction when it does this."""
    dialect = session.driver.engine.dialect
    lines = [
        f"{quoted(session, column.name)} "
        + column_type(column.format, session.backend, key=column.name in key).compile(dialect)
        + " NOT NULL" * (column.name in key or not column.missing)
        for column in columns
    ]
    if key:
        lines.append(f"PRIMARY KEY ({', '.join(quoted(session, each) for each in key)})")
    options = " ENGINE = InnoDB" if session.backend == "mysql" else ""
    session.driver.run(f"CREATE TABLE {quoted(session, name)} ({', '.join(lines)}){options}")


def _names(session: Session, schema: str | None) -> list[str]:
    inspector = sqlalchemy.inspect(session.driver.sqlalchemy)
    return [*inspector.get_table_names(schema), *inspector.get_view_names(schema)]


def _spelling(name: str, known: Iterable[str]) -> str | None:
    alike = [each for each in known if each.upper() == name.upper()]
    return name if name in alike else alike[0] if len(alike) == 1 else None


def _as_spelt(session: Session, name: TableName) -> Table | None:
    driver = session.driver
    match session.backend:
        case "sqlite":
            schema = quoted(session, name.schema) if name.schema else ""
            found = reflection.sqlite_columns(driver, quoted(session, name.name), schema)
        case "postgresql":
            found = reflection.postgresql_columns(driver, quoted(session, name))
        case "mysql":
            found = reflection.mariadb_columns(driver, quoted(session, name))
        case _:
            found = reflection.inspected_columns(driver, name.name, name.schema)
    columns = tuple(TableColumn(each.name, each.type, each.nullable, each.has_default) for each in found)
    key = tuple(each.name for each in sorted(found, key=lambda each: each.place_in_key) if each.place_in_key)
    return Table(name, columns, key) if found else None
