"""Tables: their names, what the database says of them, and creating them."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy
from msgspec import Struct
from sqlalchemy.types import TypeEngine

from agentsrv.data.connectors.databases import reflection
from agentsrv.data.connectors.databases.column_types import column_type, format_of
from agentsrv.data.connectors.databases.sessions import Session
from agentsrv.data.core.relation import Column
from fexlang.errors import Code, FexError, suggestion
from fexlang.formats import Format
from fexlang.parsing import unquote
from fexlang.secrets import shortened
from fexlang.synonyms.model import Synonym

_PART = r'"(?:[^"]|"")+"|`[^`]+`|\[[^\]]+\]|[^\s."`\[]+'
_NAME = re.compile(rf"(?:{_PART})(?:\.(?:{_PART})){{0,2}}")
_POSTGRESQL_NAME_BYTES = 63
_KEEP_CASE = ("mysql", "sqlite")


class TableName(Struct, frozen=True):
    name: str
    schema: str | None = None
    database: str | None = None
    """PostgreSQL takes one before the schema, if it is the connection's own."""
    exact: frozenset[str] = frozenset()
    """The parts that were written in quotes, and so match in no other case."""

    def __str__(self) -> str:
        parts = filter(None, (self.database, self.schema, self.name))
        return ".".join(part if re.fullmatch(r"\w+", part) else _in_quotes(part) for part in parts)

    def as_written(self, backend: str) -> str:
        """The text for a synonym's TABLENAME, in quotes where the engine would otherwise fold it to another name."""
        if backend in _KEEP_CASE or str(self) == str(self).lower():
            return str(self)
        return ".".join(_in_quotes(part) for part in (self.schema, self.name) if part)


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
        raise FexError(Code.BAD_REQUEST, f"{shortened(written)!r} is no table name; write table or schema.table")

    def meant(part: str) -> str:
        if part[0] in '"`[':
            return unquote(part) if part[0] == '"' else part[1:-1]
        return part if backend in _KEEP_CASE else part.lower()

    parts = re.findall(_PART, written)
    exact = frozenset(meant(part) for part in parts if part[0] in '"`[')
    *above, name = map(meant, parts)
    if len(above) < 2 or backend == "mssql":  # SQLAlchemy takes SQL Server's database as a part of the schema
        return TableName(name, ".".join(above) or None, exact=exact)
    if backend != "postgresql":
        message = (
            f"{shortened(written)!r} has three parts, which this engine does not take; write table or schema.table"
        )
        raise FexError(Code.BAD_REQUEST, message)
    return TableName(name, above[1], above[0], exact)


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
    if session.backend == "postgresql":
        _refuse_long_name(session, name)
    # SQLite would take an unknown name in double quotes for a literal.
    sign = '"' if session.backend == "postgresql" else "`"
    return sign + name.replace(sign, sign * 2) + sign


def describe(session: Session, name: TableName) -> Table | None:
    """Look up a table or a view, or return None. Outside quotes, a name with no exact match may differ in case."""
    if name.database:
        _require_own_database(session, name.database, name)
    if (table := _as_spelt(session, TableName(name.name, name.schema))) or session.backend == "sqlite":
        return table
    schema = name.schema
    if schema and schema not in name.exact:
        schema = _spelling(schema, sqlalchemy.inspect(session.driver.sqlalchemy).get_schema_names())
        if schema is None:
            return None
    found = name.name if name.name in name.exact else _spelling(name.name, _names(session, schema))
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


def _in_quotes(part: str) -> str:
    return '"' + part.replace('"', '""') + '"'


def _refuse_long_name(session: Session, name: str) -> None:
    """PostgreSQL would cut it with no error, and so take two names for one."""
    if len(name.encode()) <= _POSTGRESQL_NAME_BYTES:
        return
    # The server counts the bytes in its own encoding.
    (kept,) = session.driver.raw.execute("SELECT %s::text::name::text", [name]).fetchone()
    if kept != name:
        message = f"the name {shortened(name, 200)} is too long for PostgreSQL, which would cut it to {kept}"
        message += "; use a shorter one"
        raise FexError(Code.BAD_REQUEST, message)


def _require_own_database(session: Session, database: str, name: TableName) -> None:
    run = session.driver.run
    known = [] if database in name.exact else run("SELECT datname FROM pg_catalog.pg_database").scalars().all()
    own = run("SELECT current_database()").scalar()
    if (_spelling(database, known) or database) != own:
        message = (
            f"{name} is in the database {database}, but {session.connection.name} is a connection to {own}; "
            f"use a connection to {database}, or leave that part out"
        )
        raise FexError(Code.BAD_REQUEST, message)


def _names(session: Session, schema: str | None) -> list[str]:
    inspector = sqlalchemy.inspect(session.driver.sqlalchemy)
    return [*inspector.get_table_names(schema), *inspector.get_view_names(schema)]


def _spelling(name: str, known: Iterable[str]) -> str | None:
    alike = [each for each in known if each.lower() == name.lower()]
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
