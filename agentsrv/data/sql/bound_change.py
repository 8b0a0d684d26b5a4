"""An UPDATE or a DELETE over a synonym, with its target's names bound."""

from msgspec import Struct
from sqlglot import exp

from agentsrv.data.connectors.base import Source
from agentsrv.data.core.sql_trees import Sql
from agentsrv.data.requests.filters import active_tests
from agentsrv.data.sql.days import spell_out_days
from agentsrv.data.sql.translation import synonym_name, varies
from fexlang.errors import Code, FexError, suggestion
from fexlang.nodes import FileName
from fexlang.secrets import shortened


class Change(Struct, frozen=True):
    table: exp.Table
    """The target, as the statement writes it."""
    source: Source
    values: dict[int, Sql]
    """The new values, by their place in the source's columns. A DELETE has none."""
    where: Sql | None

    @property
    def name(self) -> str:
        return synonym_name(self.table)

    @property
    def parts(self) -> list[Sql]:
        return [*self.values.values(), *([self.where] if self.where else [])]

    @property
    def names(self) -> set[str]:
        """Every name in its expressions, in capitals."""
        return {name.name.upper() for part in self.parts for name in part.find_all(exp.Identifier)}

    @property
    def named_columns(self) -> list[int]:
        """The places of the source's columns that its expressions may read."""
        names = self.names
        return [index for index, column in enumerate(self.source.columns) if column.name.upper() in names]

    @property
    def empties(self) -> bool:
        """Whether it deletes every row of its table or file."""
        return not (self.values or self.where or self.is_filtered or self.source.clusters)

    @property
    def sets_constants(self) -> bool:
        """Whether it is an UPDATE whose values read no row, and whose condition reads nothing that it sets."""
        reads_rows = any(value.find(exp.Column, exp.Query, exp.Window) for value in self.values.values())
        return bool(self.values) and not reads_rows and self.values.keys().isdisjoint(self.named_columns)

    @property
    def is_filtered(self) -> bool:
        """Whether the synonym hides some of its rows, by a mandatory FILTER or SET FILTER."""
        synonyms = (self.source.synonym, *self.source.clusters)
        mandatory = any(field.mandatory for synonym in synonyms for field in synonym.virtual_fields)
        return mandatory or any(active_tests(FileName(self.name), self.source.workspace))

    @property
    def reads_virtual_fields(self) -> bool:
        """Whether a name may stand for a DEFINE, or for a field of a joined segment."""
        synonym = self.source.synonym
        renamed = [field for field in synonym.view.fields if field.name != field.real_name]
        virtual = {field.name.upper() for field in synonym.virtual_fields} | {field.name for field in renamed}
        return bool(self.names and self.source.clusters) or not virtual.isdisjoint(self.names)

    @property
    def has_window(self) -> bool:
        """Whether a window function ranges over the target's rows."""
        windows = (window for part in self.parts for window in part.find_all(exp.Window))
        return any(window.find_ancestor(exp.Select) is None for window in windows)

    @property
    def depends_only_on_named_columns(self) -> bool:
        """Whether rows that agree in the columns that the statement names are sure to change alike."""
        return not (self.is_filtered or self.reads_virtual_fields or self.has_window or any(map(varies, self.parts)))

    def column_of(self, tree: Sql) -> int | None:
        """The place in the source's columns, if the tree is just one of them."""
        if not isinstance(tree, exp.Column) or tree.db:
            return None
        names = [column.name.upper() for column in self.source.columns]
        is_own = tree.table.upper() in ("", self.table.alias_or_name.upper()) and names.count(tree.name.upper()) == 1
        return names.index(tree.name.upper()) if is_own else None


def bind_change(tree: exp.Update | exp.Delete, source: Source) -> Change:
    if isinstance(tree, exp.Update) and not tree.expressions:
        raise FexError(Code.SYNTAX_ERROR, "UPDATE needs SET field = value")
    if tree.this.alias_column_names:
        raise FexError(Code.NOT_SUPPORTED, f"{tree.key.upper()} cannot give its target's fields other names")
    if not tree.find(exp.Query):  # a subquery's names may be another table's, so its query deals with them
        spell_out_days(tree, ((column.name, column.format) for column in source.columns))
    values: dict[int, Sql] = {}
    for assignment in tree.expressions:
        if not isinstance(assignment, exp.EQ) or not isinstance(assignment.this, exp.Column):
            message = f"SET takes field = value, and not {shortened(assignment.sql('duckdb'))}"
            raise FexError(Code.NOT_SUPPORTED, message)
        index = field_index(assignment.this.name, source)
        if index in values:
            raise FexError(Code.BAD_REQUEST, f"SET gives {source.columns[index].name} two values")
        values[index] = assignment.expression
        _require_one_value(assignment.expression)
    where = tree.args.get("where")
    return Change(tree.this, source, values, where.this if where else None)


def _require_one_value(value: Sql) -> None:
    for node in value.walk(prune=lambda node: isinstance(node, exp.Query | exp.Window)):
        if isinstance(node, exp.AggFunc | exp.Star | exp.Columns):
            message = f"SET takes one value for each row, and not {shortened(node.sql('duckdb'))}; write a subquery"
            raise FexError(Code.BAD_REQUEST, message)


def field_index(name: str, source: Source) -> int:
    known = {column.name.upper(): index for index, column in enumerate(source.columns)}
    if name.upper() not in known:
        raise FexError(Code.FIELD_NOT_FOUND, f"there is no field {name}{suggestion(name, known)}")
    return known[name.upper()]
