"""Has the database run a change whose synonyms are all tables of one connection."""

from collections.abc import Iterable, Mapping

from sqlglot import exp

from agentsrv.data.databases.answers import send
from agentsrv.data.databases.catalog import quoted
from agentsrv.data.databases.sessions import Session
from agentsrv.data.databases.tables import TableSource
from agentsrv.data.databases.translation import printed, refuse_escapes, synonym_name, synonyms_in
from agentsrv.data.sources.source import Source
from agentsrv.data.sql import Sql
from agentsrv.data.workspace import Workspace
from fexlang.errors import Code, FexError, suggestion
from fexlang.holes import punch
from fexlang.sql_text import filled
from fexlang.values import Piece, outside

_DIALECTS = {"sqlite": "sqlite", "postgresql": "postgres", "mysql": "mysql", "oracle": "oracle", "mssql": "tsql"}


def shares_one_connection(sources: Iterable[Source]) -> bool:
    connections = {source.connection if isinstance(source, TableSource) else None for source in sources}
    return len(connections) == 1 and None not in connections


def run_in_database(tree: Sql, sources: Mapping[str, Source], workspace: Workspace) -> int:
    """An UPDATE or a DELETE."""
    tables = {name: source for name, source in sources.items() if isinstance(source, TableSource)}
    target = tables[synonym_name(tree.this)]
    where = tree.args.get("where")
    parts = [each.expression for each in tree.expressions] + ([where.this] if where else [])
    refuse_escapes(printed(exp.select("1", *parts), "duckdb"), workspace)
    return send(target.connection, lambda session: _text(tree.copy(), tables, session), workspace).changed


def _text(tree: Sql, tables: Mapping[str, TableSource], session: Session) -> str:
    def word(text: str) -> exp.Var:
        return exp.Var(this=text)

    target, target_name = tables[synonym_name(tree.this)], tree.this.alias_or_name.upper()
    for column in [each for each in tree.find_all(exp.Column) if not each.is_star and _is_targets(each, tree, tables)]:
        index = next((at for at, each in enumerate(target.columns) if each.name.upper() == column.name.upper()), None)
        if index is None or column.table.upper() not in ("", target_name):
            hint = suggestion(column.name, (each.name for each in target.columns))
            raise FexError(Code.FIELD_NOT_FOUND, f"there is no field {column.sql()}{hint}")
        is_set = column.parent is not None and column.parent.parent is tree and column.arg_key == "this"
        owner = None if is_set and column.parent in tree.expressions else word(quoted(session, target.table.name))
        column.replace(exp.Column(this=word(quoted(session, target.stored_column(index).name)), table=owner))
    # Every other synonym is read through a query that gives its columns their fields' names.
    for table in synonyms_in(tree):
        source = tables[synonym_name(table)]
        stored = word(quoted(session, source.table.name))
        if table is tree.this:
            table.replace(exp.Table(this=stored))
            continue
        used = {name.name.upper() for name in tree.find_all(exp.Identifier)}
        columns = [
            exp.Column(this=word(quoted(session, source.stored_column(index).name))).as_(column.name, quoted=True)
            for index, column in enumerate(source.columns)
            if column.name.upper() in used or tree.find(exp.Star)
        ]
        alias = exp.TableAlias(this=exp.to_identifier(table.alias_or_name, quoted=True))
        table.replace(
            exp.Subquery(
                this=exp.select(*columns or [exp.Literal.number(1)]).from_(exp.Table(this=stored)), alias=alias
            )
        )
    return _printed(tree, session)


def _is_targets(column: exp.Column, tree: Sql, tables: Mapping[str, TableSource]) -> bool:
    """Whether no query round it has a table or a column that it could mean."""
    query = column.find_ancestor(exp.Select)
    while query:
        inner = [*synonyms_in(query)]
        if column.table:
            known = {each.alias_or_name for each in query.find_all(exp.Table, exp.Subquery)}
        else:
            known = {each.name for table in inner for each in tables[synonym_name(table)].columns}
            known |= {each.alias for each in query.find_all(exp.Alias)}
        if (column.table or column.name).upper() in map(str.upper, known):
            return False
        query = query.find_ancestor(exp.Select)
    return True


def _printed(tree: Sql, session: Session) -> str:
    """Names ignore case. Literals are written as this very session reads them."""
    holes: list[Piece] = []
    for name in tree.find_all(exp.Identifier):
        name.set("this", name.name.upper())
        name.set("quoted", True)
    for text in tree.find_all(exp.Literal):
        if text.is_string and "\\" in text.name:
            text.set("this", punch(outside(text.name, "a literal"), holes))
    statement = printed(tree, _DIALECTS.get(session.backend, ""))
    return filled(statement, holes, session.backend, session.driver.backslashes_escape)
