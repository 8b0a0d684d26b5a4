"""The commands that reach a database: `DSN=x` is the connection x."""

from fexlang.sortcl.nodes import Field, Statement, Text, Texts, Variable, fault
from fexlang.sortcl.spelling import stacked
from fexlang.sortcl.writing import Writer, word


def column_of(field: Field) -> str:
    """A field's name in a table or in a header."""
    named = (field.options.get(option) for option in ("ODEF", "EXT_FIELD", "CDEF"))
    return next(filter(None, (*named, field.options.get("SDEF", "").partition("=")[0])), field.name.rpartition(".")[2])


def column_text(name: str) -> str:
    return f"""COALESCE(CAST("{stacked((name.replace('"', '""'),))}" AS VARCHAR), '')"""


def table_synonym(writer: Writer, at: Statement, hint: str, table: str, connection: str) -> str:
    name = writer.file_name(hint)
    writer.write(
        at, f"CREATE SYNONYM {name} DROP FOR {word(table, 'table')} AT {word(connection, 'connection')} NOCOLS"
    )
    return name


def query_answer(writer: Writer, query: Statement, hint: str, connection: str) -> str:
    """The name of a HOLD file with the rows of a /QUERY."""
    if not (isinstance(query, Texts) and len(query.values) == 1 and isinstance(query.values[0], Text)):
        raise fault("/QUERY takes one statement, in quotes", query)
    name = writer.file_name(hint)
    parts = (part if isinstance(part, Variable) else part.replace("\r", " ") for part in query.values[0].parts)
    statement = stacked(tuple(parts)).strip().rstrip("; ").replace("\n", "\n  ")
    writer.write(query, f"ENGINE SQLODBC SET DEFAULT_CONNECTION {word(connection, 'connection')}", "SQL SQLODBC")
    writer.write(query, f"  {statement}", ";", "TABLE", f"ON TABLE HOLD AS {name}", "END")
    return name
