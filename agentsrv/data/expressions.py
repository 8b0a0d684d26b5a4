"""Compiles the expressions of requests to SQL."""

from typing import Literal

from agentsrv.data.scope import Scope
from agentsrv.data.sql import Sql
from agentsrv.data.types import Typed
from fexlang.formats import Format
from fexlang.nodes import Expression

Needs = Literal["SOME", "ALL"]


def compile_expression(node: Expression, scope: Scope) -> Typed:
    raise NotImplementedError


def compile_condition(node: Expression, scope: Scope) -> Sql:
    """A selection test, which is never NULL. It is TRUE if `_FOC_NULL` leaves nothing of it."""
    raise NotImplementedError


def compile_assignment(name: str, format: Format, needs: Needs | None, node: Expression, scope: Scope) -> Typed:
    """`name/format [MISSING ON NEEDS needs] = node`. An IF with no ELSE asks the scope for `LAST name`."""
    raise NotImplementedError
