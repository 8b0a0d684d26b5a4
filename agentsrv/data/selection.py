"""Reads a synonym's rows and fields outside any request: for a flow's iteration, -READFILE and `?F`."""

from collections.abc import Sequence

from agentsrv.data.connectors.formats.text_writing import typed_values
from agentsrv.data.connectors.holds import COMPACT, IN_PARTS, held_columns, hold_query, hold_table
from agentsrv.data.core.duckdb_session import execute, sql_of
from agentsrv.data.core.read_retries import run_reading
from agentsrv.data.core.relation import Column, column_name
from agentsrv.data.core.sql_trees import sql
from agentsrv.data.core.types import present, trimmed
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.expressions.display import displayed
from agentsrv.data.requests.context import POSITION, Context, request_context
from agentsrv.data.requests.fields import Field
from agentsrv.data.requests.joined_files import Structure
from agentsrv.data.requests.query_builder import Ordering, Rows, column, fresh_name, same
from agentsrv.data.requests.retrieval import Retrieval
from agentsrv.state import Hold
from fexlang.holes import Holes
from fexlang.nodes import Expression, FileName, Name
from fexlang.requests.syntax import Selection, Test


def select_rows(
    file: FileName,
    workspace: Workspace,
    where: Expression | None = None,
    holes: Holes = (),
    group_by: Sequence[str] = (),
) -> tuple[Hold, list[int] | None]:
    """Store the selected rows, with all the synonym's own fields, as a HOLD file that has no name.

    They keep their read order. With `group_by` they are arranged by group, in order of first appearance, and the
    list gives each group's size. The test and the groups may use joined and defined fields too.
    """
    selection = Selection(file, () if where is None else (Test(where),))
    with request_context(workspace, holes) as context:
        return run_reading(workspace, lambda: _hold(selection, group_by, context))


def displayed_rows(file: FileName, count: int, workspace: Workspace) -> list[list[str]]:
    """Give the names of a synonym's own fields, and then its first rows as a report would show them."""
    with request_context(workspace, ()) as context:
        hold, _ = run_reading(workspace, lambda: _hold(Selection(file, record_limit=count), (), context))
    columns = held_columns(hold)
    values = ", ".join(sql_of(displayed(value, workspace.setting)) for _, value in typed_values(columns))
    rows = execute(workspace, f"SELECT {values} FROM {hold_table(hold, workspace)}").fetchall()
    return [[each.name for each in columns], *([(text or "").rstrip(" ") for text in row] for row in rows)]


def describe_fields(file: FileName, workspace: Workspace) -> tuple[Column, ...]:
    """All that a request on the file can name: the real fields, then the virtual ones, then a view's names."""
    structure = Structure(Context(workspace), file).with_defines()
    real = structure.real_fields(structure.segments)
    virtual = [field for field in structure.listed if field.column not in structure.segment_of]
    by_name = {field.name.upper(): field for field in (*virtual, *reversed(structure.formulas.fields()))}
    shown = {field.name.upper() for field in real} | by_name.keys()
    renamed = {field.name: field for field in structure.declared.fields if field.name.upper() not in shown}
    return tuple(map(_column, (*real, *by_name.values(), *renamed.values())))


def _hold(selection: Selection, names: Sequence[str], context: Context) -> tuple[Hold, list[int] | None]:
    structure = Structure(context, selection.file).with_defines()
    keys = [structure.field(Name(name)) for name in names]
    own = structure.listed if structure.is_view else _own_fields(structure)
    fields = [*own, *(key for key in keys if key not in own)]
    retrieval = Retrieval(structure, selection, [field.column for field in fields])
    rows = retrieval.read(numbered=retrieval.reorders, detail=True)
    sizes = None
    if keys:
        rows, sizes = _grouped(rows, keys, fields, context)
    values = {
        column_name(index): field.typed.sql if field.missing else present(field.typed).sql
        for index, field in enumerate(fields)
    }
    columns = tuple(map(_column, fields))
    return hold_query(columns, sql_of(rows.query(values)), context.workspace, IN_PARTS if keys else COMPACT), sizes


def _own_fields(structure: Structure) -> list[Field]:
    """The fields of the host's file. Of several segments, those are the ones on the leftmost path."""
    family = list(structure.host.source.family())
    path = {segment for segment in structure.leftmost_path() if segment.source in family}
    own = [field for field in structure.listed if structure.homes[field.column].source in family]
    return [field for field in own if not family[1:] or structure.segments_under([field.column]) <= path]


def _grouped(rows: Rows, keys: list[Field], fields: list[Field], context: Context) -> tuple[Rows, list[int]]:
    """Arrange the rows by group, and give each group's size. A join takes a fifth of the time of a window."""
    number, first, size = map(fresh_name, ("number", "first", "size"))
    values = {fresh_name("key"): trimmed(key.typed) for key in keys}
    group_keys = {fresh_name("group"): name for name in values}
    rows, _ = context.store(rows, [field.column for field in fields], in_order=True)
    rows = rows.adding({number: column(POSITION), **values})
    summary = {first: sql("min(:number)", number=column(number)), size: sql("count(*)")}
    groups = rows.grouped(values, {name: column(key) for name, key in group_keys.items()} | summary).ordered(())
    groups, _ = context.store(groups, groups.columns)
    sizes = execute(context.workspace, groups.ordered([Ordering(first)]).query({size: column(size)})).fetchall()
    joined = rows.joining(groups, [same(name, key) for name, key in group_keys.items()])
    return joined.ordered([Ordering(first), Ordering(number)]), [count for (count,) in sizes]


def _column(field: Field) -> Column:
    return Column(field.name, field.format, field.missing, field.alias, field.title)
