"""Runs a report's query into a table of finished texts, from which its lines are then fetched in order."""

from msgspec import structs

from agentsrv.data.core.duckdb_session import execute
from agentsrv.data.core.read_retries import refuse_changed_sources
from agentsrv.data.core.sql_trees import Sql, literal, sql
from agentsrv.data.core.types import Typed
from agentsrv.data.expressions.display import displayed
from agentsrv.data.reports.body import DEPTH, LABEL, Body, embedded_name, when_name
from agentsrv.data.reports.phrases import BoundCaption, BoundSubtotal, bind_caption, bind_subtotals
from agentsrv.data.reports.report import Report, ReportColumn
from agentsrv.data.reports.subtotals import LINE, subtotal_rows, totalled
from agentsrv.data.requests.fields import Field
from agentsrv.data.requests.lines import make_lines
from agentsrv.data.requests.plan import Output, Plan, Role
from agentsrv.data.requests.query_builder import Ordering, Rows, column, columns, row_number, stacked
from agentsrv.data.requests.widening import is_amount
from fexlang.formats import MAXIMUM_NUMBER_WIDTH, Kind


def build_report(plan: Plan) -> Report:
    context = plan.context
    captions, subtotals = [bind_caption(caption, plan) for caption in plan.request.captions], bind_subtotals(plan)
    lines = make_lines(plan, numbered=bool(subtotals))
    shown = [output for output in lines.outputs if output.shown]
    cells = {f"cell_{index}": output for index, output in enumerate(shown)}
    values = {cell: _text(output.field, plan) for cell, output in cells.items()}
    for index, key in enumerate(plan.keys):
        values[f"key_{index}"] = sql("CAST(:value AS VARCHAR)", value=column(key.field.column))
    values |= {DEPTH: literal(len(plan.keys) + 1)} | _caption_values(captions, plan)
    if subtotals:
        rows = lines.rows.adding({LINE: row_number(order=lines.rows.order)}).ordered([Ordering(LINE)])
        totals = [_subtotal_texts(rows, cells, subtotal, plan) for subtotal in subtotals]
        texts = stacked([rows.only(values | columns([LINE])), *totals], by_name=True)
        texts = texts.ordered([Ordering(LINE), Ordering(DEPTH, descending=True)])
    else:
        texts = lines.rows.adding(values)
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
            ReportColumn(_title(output, plan), output.across or (), is_amount(output.field.format), width or 0)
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


def _caption_values(captions: list[BoundCaption], plan: Plan) -> dict[str, Sql]:
    fields = [part for caption in captions for line in caption.lines for part in line if isinstance(part, Field)]
    values = {embedded_name(field): _text(field, plan, total=True) for field in fields}
    return values | {when_name(index): caption.when for index, caption in enumerate(captions) if caption.when}


def _subtotal_texts(rows: Rows, cells: dict[str, Output], subtotal: BoundSubtotal, plan: Plan) -> Rows:
    sums = totalled(list(cells.values()), subtotal, plan)
    values: dict[str, Sql] = {LINE: column(LINE), DEPTH: literal(subtotal.depth)}
    values |= {cell: _text(output.field, plan, total=True) for cell, output in cells.items() if output.field in sums}
    title = subtotal.phrase.title
    label = literal(("*TOTAL" if subtotal.depth else "TOTAL") if title is None else plan.context.text(title))
    place = next(iter(cells), LABEL)
    if subtotal.depth:
        key = plan.keys[subtotal.depth - 1].field
        label = sql("ltrim(concat(:label, ' ', :value))", label=label, value=_text(key, plan))
        place = next((cell for cell, output in cells.items() if output.field == key), place)
    # Where the first column has a sum of its own, the label takes a line to itself.
    values[LABEL if place in values else place] = label
    return subtotal_rows(rows, sums, subtotal, plan).only(values)


def _title(output: Output, plan: Plan) -> tuple[str, ...]:
    """The lines of a column's title. A comma that the author wrote starts a new one."""
    if output.title is not None:
        return tuple(plan.context.text(line).strip() for line in output.title.split(","))
    first, *rest = (line.strip() for line in (output.field.title or output.field.name).split(","))
    return (f"{output.prefix} {first}".strip(), *rest)
