"""INSERT, UPDATE, DELETE and TRUNCATE on a synonym.

If every synonym in the statement is a table of one connection, the database runs it. Otherwise its rows are worked out
here, and loaded.
"""

from collections.abc import Sequence

from msgspec import structs
from sqlglot import exp

from agentsrv.data.database import literal
from agentsrv.data.databases.queries import run_query
from agentsrv.data.databases.translation import synonym_name, synonyms_in
from agentsrv.data.holds import held_columns, synonym_for
from agentsrv.data.requests.steps import fresh_name
from agentsrv.data.requests.tables import run_table
from agentsrv.data.sources.lookup import data_path, open_source
from agentsrv.data.sources.reading import current_reading, run_reading
from agentsrv.data.sources.source import Source
from agentsrv.data.sources.versions import version_of
from agentsrv.data.sql import Sql
from agentsrv.data.workspace import Workspace
from agentsrv.state import Hold
from fexlang.errors import Code, FexError, suggestion
from fexlang.requests.tables import parse_table
from fexlang.synonyms.support import refuse_read_only
from fexlang.synonyms.writing import master_text

_CLAUSES = {"this", "expression", "expressions", "where"}


def run_change(tree: Sql, workspace: Workspace) -> int:
    """The number of rows that it changed."""
    from agentsrv.data.databases.in_database import run_in_database, shares_one_connection

    if isinstance(tree, exp.TruncateTable) and len(tree.expressions) == 1 and not tree.args.get("option"):
        tree = exp.Delete(this=tree.expressions[0])  # which, unlike TRUNCATE, can be undone everywhere
    extras = [name for name, value in tree.args.items() if value and name not in _CLAUSES]
    target = tree.this.this if isinstance(tree.this, exp.Schema) else tree.this
    if extras or not isinstance(tree, exp.Insert | exp.Update | exp.Delete) or not isinstance(target, exp.Table):
        what = f"with {extras[0].strip('_').upper()}" if extras else "of this form"
        raise FexError(Code.NOT_SUPPORTED, f"{tree.key.upper()} {what} is not supported over synonyms; name an engine")
    sources = {name: open_source(name, workspace) for name in map(synonym_name, synonyms_in(tree))}
    source = sources[name := synonym_name(target)]
    refuse_read_only(source.synonym, name)
    if isinstance(tree, exp.Insert):
        listed = [each.name for each in tree.this.expressions] if isinstance(tree.this, exp.Schema) else []
        fields = [_field(each, source) for each in listed] or [column.name for column in source.columns]
        if tree.expression is None:
            raise FexError(Code.SYNTAX_ERROR, "INSERT needs VALUES or a SELECT")
        rows, count = run_query(tree.expression, workspace)
        load_rows(rows, fields, name, "APPEND", workspace)
        return count
    changed = {_field(each.this.name, source): each.expression for each in tree.expressions}
    if shares_one_connection(sources.values()):
        return run_in_database(tree, sources, workspace)
    if shares_one_connection([source]):
        message = f"a change to the table {name} can read only tables of its own connection; use ON TABLE MERGE"
        raise FexError(Code.NOT_SUPPORTED, message)
    return run_reading(workspace, lambda: _rewrite(tree, target, changed, source, workspace))[0]


def _rewrite(tree: Sql, target: exp.Table, changed: dict[str, Sql], source: Source, workspace: Workspace) -> int:
    """A file is written anew, unless someone else changes it meanwhile."""
    if path := data_path(synonym_name(target), workspace):
        current_reading().versions.add(version_of(path))
    where = tree.args.get("where")
    test = exp.Coalesce(this=where.this if where else exp.true(), expressions=[exp.false()])
    _, count = run_query(exp.select("1").from_(target).where(test), workspace)
    if count:
        values: list[Sql] = []
        for column in source.columns:
            old = exp.column(column.name, quoted=True)
            new = changed.get(column.name)
            values.append(old if new is None else exp.case().when(test, new).else_(old))
        kept = exp.select(*values).from_(target)
        rows, _ = run_query(kept if changed else kept.where(exp.not_(test)), workspace)
        load_rows(
            rows, [column.name for column in source.columns], synonym_name(target), "REPLACE ALLOW EMPTY", workspace
        )
    return count


def _field(name: str, source: Source) -> str:
    known = {column.name.upper(): column.name for column in source.columns}
    if name.upper() not in known:
        raise FexError(Code.FIELD_NOT_FOUND, f"there is no field {name}{suggestion(name, known)}")
    return known[name.upper()]


def load_rows(rows: Hold, fields: Sequence[str], target: str, mode: str, workspace: Workspace) -> None:
    columns, name = held_columns(rows), fresh_name("SQL_ROWS")
    workspace.keep(name, rows)
    try:
        if len(columns) != len(fields):
            raise FexError(Code.BAD_REQUEST, f"the statement gives {len(columns)} values for {len(fields)} fields")
        named = [structs.replace(column, name=field) for column, field in zip(columns, fields, strict=True)]
        workspace.keep(name, structs.replace(rows, master=master_text(synonym_for(named))))
        run_table(parse_table(f"TABLE FILE {name} PRINT * ON TABLE LOAD {literal(target)} {mode} END"), (), workspace)
    except FexError as error:
        error.offset = None
        raise
    finally:
        workspace.keep(name, None)
