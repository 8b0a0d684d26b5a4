"""FOCUS's own functions in SQL over synonyms, as generated flows use them."""

from collections.abc import Callable

from sqlglot import exp

from agentsrv.data.core.sql_trees import Sql, joined, sql
from agentsrv.data.core.types import Typed, cast
from agentsrv.data.expressions.compiling import compile_expression
from agentsrv.data.requests.context import Context
from agentsrv.data.requests.expression_scopes import BaseScope
from agentsrv.data.sql.translation import is_focus_call
from fexlang import nodes
from fexlang.errors import Code, FexError
from fexlang.formats import Format
from fexlang.holes import punch
from fexlang.secrets import shortened
from fexlang.values import Piece, outside


def outermost_calls(tree: Sql) -> list[Sql]:
    return [node for node in tree.walk(prune=is_focus_call) if is_focus_call(node)]


def compiled_call(call: Sql, format_of: Callable[[exp.Column], Format], context: Context) -> Sql:
    """DuckDB's SQL for a call. As in SQL, a missing field makes the result missing."""
    scope = _Arguments(context, format_of)
    try:
        result = compile_expression(scope.expression(call), scope)
    except FexError as error:
        error.offset = None
        raise
    value = sql("CAST(:moment AS TIMESTAMPTZ)", moment=result.sql) if result.format.is_instant else result.sql
    if not scope.used:
        return exp.Paren(this=value)
    known = joined(exp.And, [sql(":field IS NOT NULL", field=field) for field in scope.used])
    return sql("CASE WHEN :known THEN :value END", known=known, value=value)


class _Arguments(BaseScope):
    def __init__(self, context: Context, format_of: Callable[[exp.Column], Format]) -> None:
        self.pieces: list[Piece] = []
        super().__init__(context, self.pieces)
        self.format_of = format_of
        self.columns: dict[str, exp.Column] = {}
        self.used: list[exp.Column] = []

    def expression(self, tree: Sql) -> nodes.Expression:
        match tree:
            case exp.Column():
                self.columns[name := tree.sql().upper() if tree.table else tree.name.upper()] = tree
                return nodes.Name(name)
            case exp.Literal() if tree.is_string:
                return nodes.Text(punch(outside(tree.name, "a literal"), self.pieces))
            case exp.Literal() | exp.Neg() if tree.is_number:
                return nodes.Number(tree.sql())
            case exp.CurrentDate():
                return nodes.Call("DT_CURRENT_DATE", ())
            case exp.Paren():
                return self.expression(tree.this)
        if not is_focus_call(tree):
            rule = "in SQL, a FOCUS function takes fields, constants and FOCUS functions"
            raise FexError(Code.NOT_SUPPORTED, f"{rule}, not {shortened(tree.sql())}")
        return nodes.Call(tree.name.upper(), tuple(map(self.expression, tree.expressions)))

    def field(self, node: nodes.Name) -> Typed:
        self.used.append(column := self.columns[node.name])
        format = self.format_of(column)
        return Typed(cast(column.copy(), format) if format.is_instant else column.copy(), format)

    def last(self, node: nodes.Last) -> Typed:
        raise NotImplementedError("SQL cannot say LAST")

    def call(self, node: nodes.Call) -> None:
        return None
