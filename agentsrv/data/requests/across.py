"""ACROSS: turns the lines of each row into its cells, with one set of columns for each value that is present."""

from bisect import bisect_left
from itertools import product
from math import prod

from msgspec import Struct, structs

from agentsrv.data.core.duckdb_session import execute
from agentsrv.data.core.sql_trees import Sql, literal, sql
from agentsrv.data.core.types import FLOAT, cast
from agentsrv.data.expressions.conversion import convert
from agentsrv.data.expressions.display import displayed
from agentsrv.data.requests.bands import range_text
from agentsrv.data.requests.derivation import derive
from agentsrv.data.requests.fields import Field
from agentsrv.data.requests.operands import numbered_output
from agentsrv.data.requests.plan import AcrossSummary, Key, Lines, Output, Plan, Role, grouping_of
from agentsrv.data.requests.query_builder import Ordering, Rows, column, columns, fresh_name, stacked, window
from agentsrv.data.requests.summaries import summarised_column
from fexlang.errors import Code, FexError

MAXIMUM_COLUMNS = 2000

_SLOT = "slot"


class _Set(Struct, frozen=True):
    """The ACROSS fields' values for one set of columns."""

    labels: tuple[str, ...]
    """As a report shows them."""
    values: tuple[object, ...]
    """These tell the sets apart, where a format makes their labels the same."""


def spread(lines: Lines, plan: Plan) -> Lines:
    cells = [output for output in lines.outputs if output.across is not None]
    numbered = lines.rows.adding({_SLOT: _slot(plan.across)})
    per_row = plan.row_formulas.closure(output.field.column for output in lines.outputs if output.across is None)
    per_row = (per_row | plan.extras) & numbered.columns
    row = list(dict.fromkeys([*grouping_of(plan.keys), *(ordering.column for ordering in lines.rows.order)]))
    summarised = {field.column for summary in plan.across_summaries for field in summary.functions}
    stored, _ = plan.context.store(
        numbered, {_SLOT, *row, *per_row, *plan.grouping, *summarised, *(cell.field.column for cell in cells)}
    )

    values = columns(row) | {name: sql("any_value(:value)", value=column(name)) for name in sorted(per_row - set(row))}
    spread_cells: list[Output] = []

    def add(cell: Output, source: Field, slot: int, labels: tuple[str, ...]) -> None:
        field = structs.replace(source, column=fresh_name("cell"), absent=True)
        # With FILTER, DuckDB's time and memory grow as the square of the number of columns.
        template = "any_value(CASE WHEN :slot = :number THEN :value END)"
        template = f"coalesce({template}, 0)" if cell.prefix.startswith("CNT") else template
        values[field.column] = sql(template, value=column(source.column), slot=column(_SLOT), number=slot)
        spread_cells.append(structs.replace(cell, field=field, across=labels))

    sets = _sets(stored, plan, len(cells))
    summaries = [_summary_lines(stored, row, summary, sets, cells, plan) for summary in plan.across_summaries]
    for slot, each in enumerate(sets, 1):
        for cell in cells:
            add(cell, cell.field, slot, each.labels)
        for summary, (_, fields) in zip(plan.across_summaries, summaries, strict=True):
            if _ends_group(sets, slot, summary.depth):
                labels = (*each.labels[: summary.depth], summary.title, *[""] * (len(plan.across) - summary.depth - 1))
                for cell in cells:
                    if cell.role is Role.VALUE and cell.field.column in fields:
                        add(cell, fields[cell.field.column], slot, labels)
    rows = stacked([stored, *(rows for rows, _ in summaries)], by_name=True) if summaries else stored
    rows = rows.grouped(row, values)
    first = lines.outputs.index(cells[0]) if cells else len(lines.outputs)
    outputs = (*lines.outputs[:first], *spread_cells, *(each for each in lines.outputs[first:] if each.across is None))
    rows = rows.adding({name: _cell(outputs, number, rows, plan) for name, number in plan.cells.items()})
    return Lines(derive(rows, plan.row_formulas.formulas, plan.row_formulas), outputs, lines.records)


def _ends_group(sets: list[_Set], slot: int, depth: int) -> bool:
    """Whether a set is the last with its values of the outermost `depth` ACROSS fields."""
    return slot == len(sets) or sets[slot - 1].values[:depth] != sets[slot].values[:depth]


def _summary_lines(
    lines: Rows, row: list[str], summary: AcrossSummary, sets: list[_Set], cells: list[Output], plan: Plan
) -> tuple[Rows, dict[str, Field]]:
    """A line for each row and group of sets, in the slot of its last set, and the field for each column it shows."""
    ends = [slot for slot in range(1, len(sets) + 1) if _ends_group(sets, slot, summary.depth)]
    last_slots = [literal(ends[bisect_left(ends, slot)]) for slot in range(1, len(sets) + 1)]
    last = fresh_name("last")
    lines = lines.adding({last: sql("list_extract([:slots], :slot)", slots=last_slots, slot=column(_SLOT))})
    lines = lines.ordered([Ordering(_SLOT)])
    values = columns([*row, last])
    fields = {cell.field.column: cell.field for cell in cells}
    for field, function in summary.functions.items():
        values[field.column], fields[field.column] = summarised_column(
            field, column(field.column), function, lines, plan
        )
    sums = derive(lines.grouped([*row, last], values).ordered(()), summary.shown, plan.formulas)
    # Their columns have names of their own, so that the cells keep their types.
    shown = {name: structs.replace(fields[name], column=fresh_name("summary")) for name in sorted(summary.shown)}
    renamed = {field.column: column(name) for name, field in shown.items()}
    return sums.only({**columns(row), _SLOT: column(last), **renamed}), shown


def _slot(keys: list[Key]) -> Sql:
    """The number of a line's set of columns. The keys with COLUMNS, which come last, have a set for each of those."""
    found = [key.ordering for key in keys if not key.listed]
    slot = window(sql("dense_rank()"), order=found) if found else literal(1)
    for key in filter(lambda key: key.listed, keys):
        slot = sql("(:outer - 1) * :count + :place", outer=slot, count=len(key.listed), place=column(key.place))
    return slot


def _sets(stored: Rows, plan: Plan, cells: int) -> list[_Set]:
    most, text = MAXIMUM_COLUMNS // max(cells, 1), plan.context.text
    listed = [
        [text(each.text if each.title is None else each.title) for each in key.sort.listed]
        for key in plan.across
        if key.listed
    ]
    found = _found_sets(stored, [key for key in plan.across if not key.listed], most + 1, plan)
    if len(found) * prod(map(len, listed)) > most:
        message = f"ACROSS may make {MAXIMUM_COLUMNS:,} columns at most; for so many values, use BY"
        raise FexError(Code.LIMIT_EXCEEDED, message, offset=plan.across[0].sort.offset)
    return [
        _Set((*outer.labels, *(label for _, label in inner)), (*outer.values, *inner))
        for outer in found
        for inner in product(*map(enumerate, listed))
    ]


def _found_sets(stored: Rows, keys: list[Key], limit: int, plan: Plan) -> list[_Set]:
    if not keys:
        return [_Set((), ())]
    names = [key.field.column for key in keys]
    values = stored.grouped(names, columns(names)).ordered(key.ordering for key in keys).first(limit)
    texts = {f"label{index}": _label(key, plan) for index, key in enumerate(keys)}
    exact = {f"value{index}": sql("CAST(:value AS VARCHAR)", value=column(name)) for index, name in enumerate(names)}
    found = execute(plan.context.workspace, values.query(texts | exact)).fetchall()
    nothing, count = plan.context.setting("NODATA"), len(keys)
    # With no lines, one set of columns still gives an extract its layout.
    return [
        _Set(tuple(nothing if label is None else label for label in row[:count]), tuple(row[count:]))
        for row in found or [("",) * count]
    ]


def _label(key: Key, plan: Plan) -> Sql:
    value, format, settings = key.field.typed, key.sort.item.format, plan.context.setting
    if format:
        value = convert(value, format.for_values_of([value.format]), settings, key.sort.offset)
    if key.sort.bands and key.sort.bands.shows_end:
        return range_text(value, key.sort.bands, settings)
    return sql("trim(:text)", text=displayed(value, settings))


def _cell(outputs: tuple[Output, ...], number: int, rows: Rows, plan: Plan) -> Sql:
    """The value of `Cn`, as a number. The columns depend on the data, so one that is not there is missing."""
    present = [output for output in outputs if output.field.column in rows.columns]
    try:
        field = numbered_output(present, number, None, plan).field
    except FexError:
        return sql("CAST(NULL AS DOUBLE)")
    return cast(field.typed.sql if field.format.numeric else literal(0), FLOAT)
