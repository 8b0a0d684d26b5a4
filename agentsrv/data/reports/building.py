"""Runs a report's query into a table of finished texts, from which its lines are then fetched in order."""

from collections.abc import Callable

from msgspec import structs
from sqlglot import exp

from agentsrv.data.core.duckdb_session import execute
from agentsrv.data.core.read_retries import refuse_changed_sources
from agentsrv.data.core.sql_trees import Sql, literal, sql
from agentsrv.data.core.types import Typed
from agentsrv.data.expressions.display import displayed
from agentsrv.data.reports.across_summaries import bind_across_summaries
from agentsrv.data.reports.body import DEPTH, LABEL, Body, embedded_name, when_name
from agentsrv.data.reports.others import key_with_others, summed_others
from agentsrv.data.reports.phrases import BoundCaption, BoundSubtotal, Group, bind_captions, bind_groups, bind_subtotals
from agentsrv.data.reports.report import Report, ReportColumn
from agentsrv.data.reports.subtotals import FIRST_LINE, LINE, group_rows, operations_of, subtotal_rows
from agentsrv.data.requests.bands import range_text
from agentsrv.data.requests.fields import Field
from agentsrv.data.requests.lines import make_lines
from agentsrv.data.requests.plan import Key, Output, Plan, Role
from agentsrv.data.requests.query_builder import (
    Ordering,
    Rows,
    column,
    columns,
    columns_in,
    fresh_name,
    row_number,
    stacked,
)
from agentsrv.data.requests.widening import is_amount
from fexlang.formats import MAXIMUM_NUMBER_WIDTH, Kind


def build_report(plan: Plan, *, plain_amounts: bool = False) -> Report:
    """With `plain_amounts`, a cell has a number's own digits, and not what its format shows."""
    context, cell_text = plan.context, _plain_text if plain_amounts else _text
    groups = bind_groups(plan)
    captions, subtotals = bind_captions(plan, groups), bind_subtotals(plan, groups)
    plan.across_summaries = bind_across_summaries(plan)
    others = key_with_others(plan, [each.depth for each in captions] + [each.depth for each in subtotals])
    sums_groups = bool(subtotals or plan.request.recaps or others) or any(caption.when for caption in captions)
    lines = make_lines(plan, numbered=sums_groups, keeps_others=True)
    shown = [output for output in lines.outputs if output.shown]
    cells = {f"cell_{index}": output for index, output in enumerate(shown)}
    values = {cell: cell_text(output.field, plan) for cell, output in cells.items()}
    for index, key in enumerate(plan.keys):
        values[f"key_{index}"] = sql("CAST(:value AS VARCHAR)", value=column(key.field.column))
    values[DEPTH] = literal(len(plan.keys) + 1)
    rows = lines.rows
    if sums_groups:
        rows = rows.adding({LINE: row_number(order=rows.order)}).ordered([Ordering(LINE)])
    captioned, caption_values = _with_caption_values(rows, lines.outputs, captions, groups)
    values |= caption_values
    if others:
        captioned = _with_others(captioned, values, lines.outputs, cells, others, groups[-2], cell_text)
    if sums_groups:
        totals = [
            _subtotal_texts(rows, lines.outputs, cells, subtotals[place:], groups, cell_text)
            for place in range(len(subtotals))
        ]
        texts = stacked([captioned.only(values | columns([LINE])), *totals], by_name=True)
        texts = texts.ordered([Ordering(LINE), Ordering(DEPTH, descending=True)])
    else:
        texts = rows.adding(values)
    names = [*values, *({LABEL} & texts.columns)]
    texts, _ = context.store(texts, names, in_order=True)
    refuse_changed_sources(context.workspace)

    counted = sql("count_if(:depth > :keys)", depth=column(DEPTH), keys=len(plan.keys))
    longest = [sql("max(length(:text))", text=column(cell)) for cell in cells]
    count, *widths = context.summary(texts, [counted, *longest])
    fetched = execute(context.workspace, texts.ordered(()).query(columns(names)))
    body = Body(plan, shown, captions, names, iter(fetched))
    return Report(
        body.heading(),
        tuple(" ".join(_title(Output(key.field, Role.KEY, key.sort.item.title), plan)) for key in plan.across),
        [
            ReportColumn(_title(output, plan), output.across or (), output.field.format, width or 0)
            for output, width in zip(shown, widths, strict=True)
        ],
        body.lines(),
        (count or 0) if lines.records is None else lines.records,
        count or 0,
    )


def _text(field: Field, plan: Plan, *, total: bool = False) -> Sql:
    """A field's displayed text. Only a format that somebody chose can be too narrow, and never for a total."""
    format = field.format
    if is_amount(format) and (field.inferred or total) and not set(format.options) & set("LN"):
        # The width of a packed number says how it is stored, which the wider one still reads.
        format = structs.replace(format, width=MAXIMUM_NUMBER_WIDTH)
    text = displayed(Typed(column(field.column), format, field.nullable), plan.context.setting)
    if format.kind is Kind.TEXT:
        text = sql("rtrim(:text, ' ')", text=text)
    return sql("coalesce(:text, :nothing)", text=text, nothing=plan.context.setting("NODATA"))


def _plain_text(field: Field, plan: Plan, *, total: bool = False) -> Sql:
    if not is_amount(field.format):
        return _text(field, plan, total=total)
    return sql("coalesce(CAST(:value AS VARCHAR), '')", value=column(field.column))


def _with_caption_values(
    lines: Rows, outputs: tuple[Output, ...], captions: list[BoundCaption], groups: list[Group]
) -> tuple[Rows, dict[str, Sql]]:
    """Work out the captions' texts and conditions. Those of a whole group are put on its first or its last line."""
    rows, values = lines, {}
    for index, caption in enumerate(captions):
        group, of_group = groups[caption.depth], {}
        recaps = set()
        for field in (part for line in caption.lines for part in line if isinstance(part, Field)):
            text = _text(field, group.plan, total=True)
            if group.recaps.derives(field.column):
                of_group[embedded_name(field, index)] = text
                recaps.add(field.column)
            else:
                values[embedded_name(field, index)] = text
        if caption.when:
            of_group[when_name(index)] = sql("coalesce(:when, false)", when=caption.when)
        if of_group:
            sums, _ = group_rows(lines, outputs, {}, recaps | columns_in(caption.when or exp.true()), group)
            line = fresh_name("line")
            sums = sums.only({line: column(FIRST_LINE if caption.above else LINE), **of_group})
            rows = rows.joining(sums, [sql(":a = :b", a=column(LINE), b=column(line))], "LEFT")
            values |= columns(of_group)
    return rows, values


def _with_others(
    lines: Rows,
    texts: dict[str, Sql],
    outputs: tuple[Output, ...],
    cells: dict[str, Output],
    key: Key,
    outer: Group,
    cell_text: Callable[..., Sql],
) -> Rows:
    """Keep only the last of a group's lines beyond the limit, and change its `texts` to those of all of them."""
    plan, last = outer.plan, fresh_name("line")
    sums, fields = summed_others(lines, outputs, key, outer)
    own = {cell: output for cell, output in cells.items() if output.depth is None or output.depth > outer.depth}
    replaced = {
        cell: cell_text(fields[output.field.column], plan, total=True) if output.field.column in fields else literal("")
        for cell, output in own.items()
    }
    if labelled := [cell for cell, output in own.items() if output.role is Role.KEY]:
        replaced[labelled[-1]] = literal(plan.context.text(key.sort.others or ""))
    for cell in replaced:
        texts[cell] = sql("coalesce(:others, :own)", others=column(f"others_{cell}"), own=texts[cell])
    sums = sums.only({last: column(LINE)} | {f"others_{cell}": text for cell, text in replaced.items()})
    rows = lines.joining(sums, [sql(":a = :b", a=column(LINE), b=column(last))], "LEFT")
    within = sql(":rank <= :limit", rank=column(key.rank), limit=key.sort.limit or 0)
    return rows.where([sql(":within OR :last IS NOT NULL", within=within, last=column(last))])


def _subtotal_texts(
    rows: Rows,
    outputs: tuple[Output, ...],
    cells: dict[str, Output],
    subtotals: list[BoundSubtotal],
    groups: list[Group],
    cell_text: Callable[..., Sql],
) -> Rows:
    """The lines of the first of the subtotals. The others are those further in."""
    subtotal, plan = subtotals[0], groups[0].plan
    operations = operations_of(outputs, subtotal, plan)
    filled = {cell: output.field.column for cell, output in cells.items() if output.field.column in operations}
    filled = {cell: name for cell, name in filled.items() if cells[cell].role is Role.VALUE}
    wanted = {*filled.values(), *columns_in(subtotal.when or exp.true())}
    sums, fields = subtotal_rows(rows, outputs, subtotals, wanted, groups, least=2 if subtotal.multilines else 1)
    values: dict[str, Sql] = {LINE: column(LINE), DEPTH: literal(subtotal.depth)}
    values |= {cell: cell_text(fields[name], plan, total=True) for cell, name in filled.items()}
    title = subtotal.title
    label = literal(("*TOTAL" if subtotal.depth else "TOTAL") if title is None else plan.context.text(title))
    place = next(iter(cells), LABEL)
    if subtotal.depth:
        key = plan.keys[subtotal.depth - 1]
        value = _text(key.field, plan)
        if (bands := key.sort.bands) and bands.shows_end:
            ends = range_text(key.field.typed, bands, plan.context.setting)
            value = sql("coalesce(:ends, :value)", ends=ends, value=value)
        label = sql("ltrim(concat(:label, ' ', :value))", label=label, value=value)
        own = [cell for cell, output in cells.items() if (output.role, output.depth) == (Role.KEY, subtotal.depth)]
        place = own[-1] if own else place
    # Where the first column has a sum of its own, the label takes a line to itself.
    values[LABEL if place in values else place] = label
    return sums.where([subtotal.when] if subtotal.when else []).only(values)


def _title(output: Output, plan: Plan) -> tuple[str, ...]:
    """The lines of a column's title. A comma that the author wrote starts a new one."""
    if output.title is not None:
        return tuple(plan.context.text(line).strip() for line in output.title.split(","))
    first, *rest = (line.strip() for line in (output.field.title or output.field.name).split(","))
    return (f"{output.prefix} {first}".strip(), *rest)
