"""The records of a request: those of its file, and of any files after MORE."""

from collections.abc import Iterable, Sequence

from msgspec import structs
from sqlglot import exp

from agentsrv.data.core.sql_trees import Sql, literal
from agentsrv.data.expressions.widening import widened
from agentsrv.data.requests.context import Context
from agentsrv.data.requests.fields import Field, exact_field
from agentsrv.data.requests.joined_files import Structure
from agentsrv.data.requests.members import Segment
from agentsrv.data.requests.query_builder import Ordering, Rows, column, fresh_name, stacked
from agentsrv.data.requests.retrieval import Retrieval
from agentsrv.data.requests.widening import shared_format
from fexlang.errors import Code, FexError, suggestion
from fexlang.nodes import Name
from fexlang.requests.syntax import Item, Selection

Repeats = dict[str, tuple[str, ...]]
"""For each column whose value a join repeats, the columns that tell its own records apart."""


class Records:
    def __init__(self, context: Context, selections: Sequence[Selection], *, may_be_absent: bool = False) -> None:
        # With `may_be_absent`, the request will add lines that have no record.
        self.may_be_absent = may_be_absent
        self.structures = [Structure(context, selection.file).with_defines() for selection in selections]
        self.main = self.structures[0]
        self._shared: dict[str, list[Field]] = {}

    def knows(self, name: str) -> bool:
        return exact_field(name, self.main.fields) is not None

    def field(self, node: Name | Item) -> Field:
        return self.shared(self.main.field(Name(node.name, offset=node.offset)), node.offset, node.name)

    def shared(self, field: Field, offset: int, written: str = "") -> Field:
        """A field of the main file, widened to hold that of the same name, or else the `written` one, in each other."""
        parts = [field]
        for structure in self.structures[1:]:
            other = exact_field(field.name, structure.fields) or exact_field(written or field.name, structure.fields)
            if other is None:
                hint = suggestion(field.name, (each.name for each in structure.fields))
                message = f"{structure.name}, after MORE, has no field {field.name}{hint}"
                raise FexError(Code.FIELD_NOT_FOUND, message, offset=offset)
            parts.append(other)
            field = structs.replace(
                field,
                format=shared_format(field, other, Code.BAD_REQUEST, offset),
                missing=field.missing or other.missing,
                absent=field.absent or other.absent,
            )
        field = structs.replace(field, absent=True) if self.may_be_absent else field
        self._shared[field.column] = [field, *parts]
        return field

    def read(
        self,
        selections: Sequence[Selection],
        wanted: Iterable[str],
        keys: Iterable[str],
        *,
        numbered: bool,
        detail: bool,
        fact: Segment | None = None,
    ) -> tuple[Rows, Repeats]:
        """Read the records. They get an order if `numbered`, or if they are `detail` rows that may have lost it."""
        shared = [self._shared[name] for name in sorted(wanted)]
        retrievals = [
            Retrieval(structure, selection, [fields[index].column for fields in shared], fact)
            for index, (structure, selection) in enumerate(zip(self.structures, selections, strict=True), 1)
        ]
        if len(retrievals) > 1:
            numbered |= any(retrieval.needs_numbers for retrieval in retrievals)
        numbered |= detail and any(retrieval.reorders for retrieval in retrievals)
        shared_keys = [self._shared[name] for name in keys]
        parts = [
            retrieval.read(numbered=numbered, detail=detail, keys=[fields[index].column for fields in shared_keys])
            for index, retrieval in enumerate(retrievals, 1)
        ]
        if len(parts) > 1:
            return _appended(parts, retrievals, shared, numbered=numbered)
        names = (fields[0].column for fields in shared if retrievals[0].multiples)
        return parts[0], {name: record for name in names if (record := retrievals[0].repeats(name))}


def _appended(
    parts: list[Rows], retrievals: list[Retrieval], shared: list[list[Field]], *, numbered: bool
) -> tuple[Rows, Repeats]:
    file, number = fresh_name("file"), fresh_name("number")
    joined = any(len(part.order) > 1 for part in parts)
    selected = []
    for index, (part, retrieval) in enumerate(zip(parts, retrievals, strict=True), 1):
        values = {fields[0].column: widened(fields[index].typed, fields[0].format) for fields in shared}
        order = [ordering.column for ordering in part.order]
        if numbered:
            values |= {file: literal(index), number: _list(order) if joined else column(order[0])}
        if joined:
            values |= {
                f"{fields[0].column}_of": _list(retrieval.repeats(fields[index].column) or order) for fields in shared
            }
        selected.append(part.only(values))
    rows = stacked(selected).ordered([Ordering(file), Ordering(number)] if numbered else [])
    return rows, {fields[0].column: (file, f"{fields[0].column}_of") for fields in shared if joined}


def _list(names: Iterable[str]) -> Sql:
    return exp.Array(expressions=[column(name) for name in names])
