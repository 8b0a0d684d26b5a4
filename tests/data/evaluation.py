"""Evaluates expressions on one row in a real DuckDB, without a request round them."""

import tempfile

from sqlglot import exp

from agentsrv.data.core.duckdb_session import execute
from agentsrv.data.core.sql_trees import literal
from agentsrv.data.core.types import Typed, cast
from agentsrv.data.expressions.compiling import compile_assignment, compile_condition, compile_expression
from agentsrv.data.expressions.functions.scalar import call_function
from fexlang.errors import Code, FexError
from fexlang.expressions import parse_expression
from fexlang.formats import parse_format
from tests.data.requests.desk import Desk

_FOLDER = tempfile.TemporaryDirectory()
RELEASES = []
"""What the rows of a test have opened. A fixture releases it, since a row has no `with`."""


class Row(Desk):
    """A workspace and a scope in one. Each field is `(format, value)`; None is a missing value."""

    holes = ()

    def __init__(self, settings=None, **fields):
        super().__init__(_FOLDER.name)
        self.state.settings = settings or {}
        self.workspace = self
        self.fields = fields

    def when_idle(self, release):
        RELEASES.append(release)

    def field(self, node):
        if node.name not in self.fields:
            raise FexError(Code.FIELD_NOT_FOUND, node.name, offset=node.offset)
        format, value = self.fields[node.name]
        return Typed(exp.column(node.name, quoted=True), parse_format(format), value is None)

    def call(self, node):
        return None

    def compiled(self, text):
        return compile_expression(parse_expression(text), self)

    def run(self, tree):
        columns = [
            cast(exp.null() if value is None else literal(str(value)), parse_format(format)).as_(name, quoted=True)
            for name, (format, value) in self.fields.items()
        ]
        return execute(self, exp.select(tree).from_(exp.select(exp.true(), *columns).subquery())).value()

    def value(self, text):
        return self.run(self.compiled(text).sql)

    def assigned(self, format, text, needs=None):
        return self.run(compile_assignment("X", parse_format(format), needs, parse_expression(text), self).sql)

    def passes(self, text):
        return self.run(compile_condition(parse_expression(text), self))

    def function(self, name, *arguments):
        return call_function(name, [str(argument) for argument in arguments], self)
