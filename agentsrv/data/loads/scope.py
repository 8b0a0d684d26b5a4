"""The names that a load's expressions can use: an incoming row's fields, and the target's."""

from collections.abc import Sequence

from agentsrv.data.core.duckdb_session import sql_of
from agentsrv.data.core.types import Typed
from agentsrv.data.expressions.compiling import compile_condition
from agentsrv.data.loads.target import Target, stored
from agentsrv.data.requests.context import Context
from agentsrv.data.requests.expression_scopes import BaseScope
from agentsrv.data.requests.fields import Field, exact_field, require_field
from fexlang import nodes
from fexlang.errors import Code, FexError


def stored_fields(target: Target, qualifier: str = "TRG") -> list[Field]:
    return [
        Field(slot.name, slot.format, stored(index), slot.missing, alias=slot.stored_name, qualifiers=(qualifier,))
        for index, slot in enumerate(target.slots)
    ]


class RowScope(BaseScope):
    def __init__(self, context: Context, own: Sequence[Field], targets: Sequence[Field] = ()) -> None:
        super().__init__(context, context.holes)
        self.own = list(own)
        self.targets = list(targets)
        self.reads: set[int] = set()
        """The slots whose stored values have been used."""

    def field(self, node: nodes.Name) -> Typed:
        if exact_field(node.name, self.own) and exact_field(node.name, self.targets):
            message = f"both sides have a field {node.name}; write SRC.{node.name} or TRG.{node.name}"
            raise FexError(Code.FIELD_AMBIGUOUS, message, offset=node.offset)
        return self.used(require_field(node, [*self.own, *self.targets], truncated=False))

    def used(self, field: Field) -> Typed:
        if field in self.targets:
            self.reads.add(self.targets.index(field))
        return field.typed

    def last(self, node: nodes.Last) -> Typed:
        message = "a load has no previous row, so it cannot use LAST, and its IF needs an ELSE"
        raise FexError(Code.NOT_SUPPORTED, message, offset=node.offset)

    def condition(self, node: nodes.Expression) -> str:
        return f"({sql_of(compile_condition(node, self))})"
