"""Reads the tables and columns of a SQL statement, with SQLGlot."""

import logging
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby, pairwise

from sqlglot import Dialect, TokenType, exp
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token

from fexlang.checking.facts import Fact, NeedsFields, SqlText, Use
from fexlang.nodes import FileName, Name
from fexlang.sql import dialect_of

_DIALECTS = {"postgresql": "postgres", "mysql": "mysql", "sqlite": "sqlite", "mssql": "tsql", "oracle": "oracle"}
_OVER_SYNONYMS = "duckdb"
_OF_ANY_DATABASE = (_OVER_SYNONYMS, "mysql", "tsql", "oracle")
_CHANGES: dict[type[exp.Expr], str] = {
    exp.Insert: "INSERT",
    exp.Update: "UPDATE",
    exp.Delete: "DELETE",
    exp.Merge: "MERGE",
    exp.TruncateTable: "TRUNCATE",
    exp.Copy: "COPY",
    exp.Into: "SELECT INTO",
}
_DECLARATIONS = (exp.Create, exp.Drop, exp.Alter)
_VERBS = (TokenType.SELECT, TokenType.INSERT, TokenType.UPDATE, TokenType.DELETE, TokenType.MERGE, TokenType.TRUNCATE)
_BEFORE_A_TABLE = (TokenType.FROM, TokenType.JOIN, TokenType.INTO, TokenType.UPDATE, TokenType.TABLE, TokenType.USING)
_WITHOUT_KEYWORDS = (
    *(exp.Binary, exp.Unary, exp.Predicate, exp.AggFunc, exp.Case, exp.If, exp.Coalesce, exp.Nullif, exp.Cast),
    *(exp.Upper, exp.Lower, exp.Trim, exp.Length, exp.Substring, exp.Concat, exp.Replace, exp.Round, exp.Abs),
)
"""The functions and operators whose bare words are all columns. DTADD(day, YEAR, 1) has one that is none."""
_WITHOUT_PARENTHESES = re.compile(r"CURRENT_\w+|LOCALTIME\w*|(SESSION_)?USER", re.IGNORECASE)
"""The functions that look like columns."""

# It warns on standard error of each statement that it does not know.
logging.getLogger("sqlglot").addHandler(logging.NullHandler())


def sql_uses(sql: SqlText) -> Iterator[Use]:
    """Find a statement's tables. With no engine, `app.name` is a synonym, unless SET SQLENGINE makes it a table."""
    for_database = bool(sql.engine or sql.connection)
    for name, offset, change in tables_in(sql.text, _DIALECTS.get(dialect_of(sql.engine), "")):
        how = " ".join(filter(None, ("SQL", sql.engine, change)))
        name = name if for_database else name.replace(".", "/")
        yield Use("writes" if change else "reads", name, sql.offset + offset, how, sql.connection, is_table=True)


def facts_over_synonyms(sql: SqlText) -> Iterator[Fact]:
    """Describe a statement that is known to go to no database. One that cannot be read gives nothing."""
    tree = _parsed(sql.text, _OVER_SYNONYMS)
    if tree is None or not isinstance(tree, exp.Query | exp.Insert | exp.Update | exp.Delete | exp.TruncateTable):
        return
    tables = synonyms_in(tree)
    if not all(isinstance(table.this, exp.Identifier) for table in tables):
        return
    sources = tuple(FileName(_name(table).replace(".", "/"), offset=sql.offset + _offset(table)) for table in tables)
    yield from (Use("reads", each.name, each.offset, "SQL", must_exist=True) for each in sources)
    if sources and not tree.find(exp.Values, exp.Pivot, exp.Unnest, exp.Lambda):  # which name columns themselves
        columns = (each.this for each in tree.find_all(exp.Column) if _is_surely_a_field(each))
        names = tuple(Name(each.name, offset=sql.offset + _offset(each)) for each in columns)
        aliases = (alias.name for alias in tree.find_all(exp.Identifier) if not isinstance(alias.parent, exp.Column))
        yield NeedsFields(sources, names, tuple(aliases))
    if isinstance(tree, exp.Insert) and isinstance(tree.this, exp.Schema) and tree.this.this in tables:
        listed = tuple(Name(each.name, offset=sql.offset + _offset(each)) for each in tree.this.expressions)
        yield NeedsFields((sources[tables.index(tree.this.this)],), listed)


def synonyms_in(tree: exp.Expr) -> list[exp.Table]:
    """The statement's tables, but for those that a WITH has made."""
    return [table for table in tree.find_all(exp.Table) if not _is_made_by_with(table)]


def _is_made_by_with(table: exp.Table) -> bool:
    node: exp.Expr = table
    while node.parent and not table.db:
        node, child = node.parent, node
        if isinstance(node, exp.With):
            visible = node.expressions[: (child.index or 0) + bool(node.args.get("recursive"))]
        else:
            made = node.args.get("with_")
            visible = made.expressions if made and made is not child else []
        if any(each.alias.upper() == table.name.upper() for each in visible):
            return True
    return False


def _is_surely_a_field(column: exp.Column) -> bool:
    if not isinstance(column.this, exp.Identifier) or column.this.quoted:  # "count(x)" names an inner query's column
        return False
    in_function = isinstance(column.parent, exp.Func) and not isinstance(column.parent, _WITHOUT_KEYWORDS)
    return not in_function and not _WITHOUT_PARENTHESES.fullmatch(column.name)


@lru_cache(maxsize=1024)
def tables_in(text: str, dialect: str) -> list[tuple[str, int, str]]:
    """List each table's name, its offset, and the verb that changes it, in the order of the text."""
    dialects = [dialect] if dialect else _OF_ANY_DATABASE
    found: list[tuple[str, int, str]] = []
    for tokens in _statements(text, dialects[0]):
        # A block has its statements after words of its own: IF ... THEN UPDATE.
        first_verb = next((token for token in tokens if token.token_type in _VERBS), tokens[0])
        starts = dict.fromkeys((tokens[0].start, first_verb.start))
        parts = (" " * start + text[start : tokens[-1].end + 1] for start in starts)
        tree = next(filter(None, (_parsed(part, each) for part in parts for each in dialects)), None)
        found += _of_tree(tree) if tree else _of_tokens(tokens)
    return sorted(found, key=lambda table: table[1])


def _statements(text: str, dialect: str) -> Iterator[list[Token]]:
    # SQLGlot's own tokenizer gives all that follows a word such as DECLARE as one token.
    tokenizer = Dialect.get_or_raise(dialect).tokenizer()
    try:
        tokens = tokenizer.tokenize(text)
    except SqlglotError:
        tokens = tokenizer.tokens  # those before a quote that is never closed
    groups = groupby(tokens, key=lambda token: token.token_type is TokenType.SEMICOLON)
    return (list(group) for is_semicolon, group in groups if not is_semicolon)


@lru_cache(maxsize=256)
def _parsed(text: str, dialect: str) -> exp.Expr | None:
    try:
        trees = [tree for tree in Dialect.get_or_raise(dialect).parse(text) if tree]
    except (SqlglotError, RecursionError):
        return None
    is_understood = len(trees) == 1 and isinstance(trees[0], (exp.Query, *_CHANGES, *_DECLARATIONS))
    return trees[0] if is_understood else None


def _of_tree(tree: exp.Expr) -> Iterator[tuple[str, int, str]]:
    tables = [table for table in synonyms_in(tree) if isinstance(table.this, exp.Identifier | exp.Dot)]
    by_alias = {table.alias.upper(): table for table in tables if table.alias}
    for table in tables:
        # UPDATE o SET ... FROM orders o
        meant = by_alias.get(table.name.upper(), table) if _change_of(table) and not table.db else table
        yield _name(meant), _offset(table), _change_of(table)


def _change_of(table: exp.Table) -> str:
    """The verb that changes a table. Empty if it is only read."""
    node = table.parent if isinstance(table.parent, exp.Schema) else table
    if node.parent is None or node.arg_key not in ("this", "expressions", "tables"):
        return ""
    if isinstance(node.parent, _DECLARATIONS):
        return f"{node.parent.key} {node.parent.args.get('kind') or ''}".upper().strip()
    if isinstance(node.parent, exp.Copy) and not node.parent.args.get("kind"):  # COPY ... TO
        return ""
    return _CHANGES.get(type(node.parent), "")


def _of_tokens(tokens: list[Token]) -> Iterator[tuple[str, int, str]]:
    """Guess the tables of a statement that cannot be parsed, as when a variable supplies a clause."""
    verb = next((token.text.upper() for token in tokens if token.token_type in _VERBS), tokens[0].text.upper())
    change = "" if verb == "SELECT" else verb
    for index, (before, token) in enumerate(pairwise(tokens), 1):
        if before.token_type in _BEFORE_A_TABLE and token.token_type in (TokenType.VAR, TokenType.IDENTIFIER):
            end = index + 1
            while end + 1 < len(tokens) and tokens[end].token_type is TokenType.DOT:
                end += 2
            yield "".join(each.text for each in tokens[index:end]), token.start, change
            change = ""


def _name(table: exp.Table) -> str:
    return ".".join(part.name for part in table.parts)


def _offset(node: exp.Expr) -> int:
    return min((each.meta.get("start", 0) for each in node.find_all(exp.Identifier)), default=0)
