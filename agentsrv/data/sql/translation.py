"""Reads SQL whose tables are synonyms, and makes sure that it can reach nothing else."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any, ClassVar

from sqlglot import TokenType, exp
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.errors import ErrorLevel, ParseError, SqlglotError

from agentsrv.data.core.duckdb_session import scalar
from agentsrv.data.core.sql_trees import Sql, is_volatile
from agentsrv.data.core.workspace import Workspace
from fexlang.errors import Code, FexError, suggestion
from fexlang.secrets import shortened
from fexlang.signatures.registry import FAMILY_OF
from fexlang.sql import first_word, is_query

_NAME = re.compile(r"[\w$#@][\w$#@-]*(/[\w$#@-]+)*")
_TABLE_IN_CONNECTION = re.compile(r"\b(?:FROM|JOIN|INTO|UPDATE)\s+\S+\s+IN\s+(\w+)", re.IGNORECASE)
_CHANGES = ("INSERT", "UPDATE", "DELETE", "TRUNCATE")
_TABLES = ("BASE_TABLE", "JOIN", "SUBQUERY", "EMPTY", "EXPRESSION_LIST")
_FUNCTION_NAMES = """
    any_value arg_max arg_min avg bool_and bool_or corr count count_if count_star covar_pop covar_samp first last
    listagg max median min mode percentile_cont percentile_disc quantile_cont quantile_disc stddev stddev_pop
    stddev_samp string_agg sum var_pop var_samp variance
    cume_dist dense_rank first_value lag last_value lead nth_value ntile percent_rank rank row_number
    abs acos asin atan atan2 ceil ceiling cos degrees exp floor greatest least ln log log10 log2 mod pi pow power
    radians random round sign sin sqrt tan trunc coalesce ifnull nullif error
    ascii chr concat concat_ws contains ends_with ilike_escape instr left length like_escape lower lpad ltrim md5
    not_ilike_escape not_like_escape position regexp_extract regexp_full_match regexp_matches regexp_replace repeat
    replace reverse right rpad rtrim sha256 split_part starts_with strpos substr substring translate trim upper uuid
    current_date date_add date_diff date_part date_trunc day dayname dayofmonth dayofweek dayofyear hour last_day
    make_date make_timestamp minute month monthname now quarter second strftime strptime try_strptime week weekofyear
    year to_days to_hours to_minutes to_months to_quarters to_seconds to_weeks to_years
"""
_FUNCTIONS = frozenset(_FUNCTION_NAMES.split())
_RANDOM = frozenset(("RDNORM", "RDUNIF"))
_TRANSLATED = ("char", "char_length", "space", "truncate")
"""SQL's too: SQLGlot writes them as some of the functions above."""
_FOCUS_FUNCTIONS = frozenset(
    name
    for name, family in FAMILY_OF.items()
    if family not in ("environment", "other_lines") and name.lower() not in (*_FUNCTIONS, *_TRANSLATED)
)


class _Parser(DuckDB.parser_class):  # type: ignore[misc,valid-type]
    """Leaves FOCUS's functions as they are written, where SQLGlot would take them for another dialect's."""

    FUNCTIONS: ClassVar[dict[str, Any]] = {
        name: build for name, build in DuckDB.parser_class.FUNCTIONS.items() if name not in _FOCUS_FUNCTIONS
    }
    FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {
        name: parse for name, parse in DuckDB.parser_class.FUNCTION_PARSERS.items() if name not in _FOCUS_FUNCTIONS
    }


def is_focus_call(node: Sql) -> bool:
    return isinstance(node, exp.Anonymous) and node.name.upper() in _FOCUS_FUNCTIONS


def varies(tree: Sql) -> bool:
    """Whether it calls a function that gives another value each time."""
    calls = (call.name.upper() for call in tree.find_all(exp.Anonymous))
    return is_volatile(tree) or not _RANDOM.isdisjoint(calls)


def parsed(text: str) -> Sql:
    word = first_word(text)
    if word not in (*_CHANGES, "SELECT", "WITH") and not is_query(text):
        given = word or shortened(text, 20)
        message = f"SQL with no engine runs SELECT, {', '.join(_CHANGES)} over synonyms, and not {given}"
        raise FexError(
            Code.NOT_SUPPORTED,
            f"{message}; to send it to a database, write SQL IN connection, name its engine or SET SQLENGINE",
        )
    return _parsed(text).copy()


def printed(tree: Sql) -> str:
    try:
        return tree.sql("duckdb", comments=False, unsupported_level=ErrorLevel.RAISE)
    except SqlglotError as error:
        raise FexError(Code.NOT_SUPPORTED, f"this SQL cannot be translated: {error}") from None


def synonym_name(table: exp.Table) -> str:
    """The synonym that a table stands for: `app.name` is `app/name`."""
    if not isinstance(table.this, exp.Identifier | exp.Dot) or not all(_NAME.fullmatch(p.name) for p in table.parts):
        written = shortened(table.sql("duckdb"))
        message = f"{written} is no synonym; SQL with no engine reads name or app.name, and nothing else"
        raise FexError(Code.NOT_SUPPORTED, message)
    return "/".join(part.name for part in table.parts)


def refuse_escapes(query: str, workspace: Workspace) -> None:
    """Refuse unknown functions, and tables that are no synonyms. It goes by DuckDB's reading of what will run."""
    tree = json.loads(scalar(workspace, "SELECT json_serialize_sql(CAST($1 AS VARCHAR))", [query]))
    if tree["error"] or len(tree["statements"]) != 1:
        raise FexError(Code.SYNTAX_ERROR, f"this SQL is not understood: {tree.get('error_message', 'it is no query')}")
    for node in _nodes(tree):
        name = str(node.get("function_name", "")).lower()
        if re.match(r"\w", name) and name not in _FUNCTIONS:
            message = f"SQL with no engine has no function {name.upper()}{suggestion(name, map(str.upper, _FUNCTIONS))}"
            raise FexError(Code.FUNCTION_NOT_FOUND, message)
        for table in filter(None, (node.get(side) for side in ("from_table", "left", "right"))):
            is_table = "sample" in table and "modifiers" not in table
            if is_table and (table["type"] not in _TABLES or not re.fullmatch(r"\w+", table.get("table_name", "t"))):
                raise FexError(Code.NOT_SUPPORTED, "SQL with no engine reads synonyms, and nothing else")


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            yield node
        if isinstance(node, dict | list):
            pending += node.values() if isinstance(node, dict) else node


@lru_cache(maxsize=128)
def _parsed(text: str) -> Sql:
    try:
        tokens = DuckDB().tokenize(text)
        trees: list[Sql] = [tree for tree in _Parser(dialect=DuckDB()).parse(tokens, text) if tree]
    except ParseError as error:
        fault = error.errors[0] if error.errors else {}
        where = f" at {fault['highlight']}, in line {fault['line']} of the statement" if fault.get("highlight") else ""
        if table := _TABLE_IN_CONNECTION.search(text):
            where += f"; for a table in {table[1]}, write SQL IN {table[1]}, or give it a synonym"
        raise FexError(Code.SYNTAX_ERROR, f"this SQL is not understood{where}") from None
    except SqlglotError:
        raise FexError(Code.UNCLOSED_QUOTE, "a quote or a comment in this SQL is never closed") from None
    except RecursionError:
        raise FexError(Code.LIMIT_EXCEEDED, "this statement is nested too deeply") from None
    if len(trees) != 1:
        raise FexError(Code.SYNTAX_ERROR, "SQL with no engine takes one statement before each END")
    if isinstance(trees[0], exp.Update):  # where SQLGlot would keep only the last of a repeated clause
        kinds = [token.token_type for token in tokens]
        sets = sum(kind is TokenType.SET and following is not TokenType.EQ for kind, following in pairwise(kinds))
        if sets > 1 or kinds.count(TokenType.WHERE) > len(list(trees[0].find_all(exp.Where))):
            raise FexError(Code.SYNTAX_ERROR, "this SQL is not understood: UPDATE takes one SET and one WHERE")
    return trees[0]
