"""The records of a file that DB_LOOKUP or DB_INFILE searches. Those of a child segment come with their ancestors'."""

from collections.abc import Sequence

from sqlglot import exp

from agentsrv.data.connectors.base import Source
from agentsrv.data.core.relation import PARENT_ORDER, READ_ORDER, at_level, column_name
from agentsrv.data.core.sql_trees import Sql, sql
from agentsrv.data.requests.fields import Field
from agentsrv.data.requests.query_builder import column, named, select_from
from fexlang.errors import Code, FexError


class LookedUp:
    def __init__(self, root: Source) -> None:
        self._segments = list(root.family())
        self._places: dict[Field, tuple[Source, int]] = {}
        for source in self._segments:
            for index, each in enumerate(source.columns):
                name, qualifiers = self._name(column_name(index), source), (source.segment.name,)
                field = Field(
                    each.name,
                    each.format,
                    name,
                    each.missing,
                    alias=each.alias,
                    qualifiers=qualifiers,
                    source=root.found_in,
                )
                self._places[field] = source, index
        self.fields = list(self._places)

    def records(self, fields: Sequence[Field], offset: int | None, *, numbered: bool = True) -> tuple[Sql, Sql]:
        """A table with the fields' columns and, if it is `numbered`, a value that rises with the read order."""
        places = [self._places[field] for field in fields]
        used = [each for each in self._segments if any(each in source.path() for source, _ in places)]
        _refuse_unsearchable(used, offset)
        tables = []
        for source in used:
            indexes = sorted({index for each, index in places if each is source})
            scan = source.scan(indexes, numbered=numbered or len(used) > 1, joined=True)
            names = [*map(column_name, indexes), *([READ_ORDER] if numbered or len(used) > 1 else [])]
            names += [PARENT_ORDER] if source.parent else []
            tables.append(select_from(scan, named({self._name(name, source): column(name) for name in names})))
        query = select_from(tables[0], [exp.Star()])
        for source, table in zip(used[1:], tables[1:], strict=True):
            assert source.parent
            parent, own = self._name(READ_ORDER, source.parent), self._name(PARENT_ORDER, source)
            query.append("joins", exp.Join(this=exp.Subquery(this=table), on=column(own).eq(column(parent))))
        numbers = [column(self._name(READ_ORDER, each)) for each in used]
        return exp.Subquery(this=query), sql("row(:numbers)", numbers=numbers) if used[1:] else numbers[0]

    def _name(self, name: str, source: Source) -> str:
        return at_level(name, self._segments.index(source))


def _refuse_unsearchable(used: list[Source], offset: int | None) -> None:
    multiples = [each for each in used if each.parent and not each.segment.is_unique]
    if faulty := next((each for each in used if each.has_faults), None):
        message = f"a lookup in the redefinition {faulty.segment.name} is not supported; HOLD its records first"
        raise FexError(Code.NOT_SUPPORTED, message, offset=offset)
    if apart := next((each for each in multiples if each not in multiples[-1].path()), None):
        message = (
            f"a lookup's fields must lie on one path, and {apart.segment.name} and {multiples[-1].segment.name} do not"
        )
        raise FexError(Code.WRONG_ARGUMENT, message, offset=offset)
