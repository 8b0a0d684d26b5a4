"""Runs a report's query into a table of finished texts, from which its lines are then fetched in order."""

from msgspec import structs

from agentsrv.data.database import execute
from agentsrv.data.display import displayed
from agentsrv.data.reports.body import Body
from agentsrv.data.reports.phrases import BoundCaption, BoundSubtotal, bind_captions, bind_subtotals
from agentsrv.data.reports.report import Report, ReportColumn
from agentsrv.data.reports.subtotals import LINE, subtotal_rows, totalled
from agentsrv.data.requests.fields import Field
from agentsrv.data.requests.lines import make_lines
from agentsrv.data.requests.plan import Output, Plan, Role
from agentsrv.data.requests.steps import Ordering, Rows, column, columns, row_number, stacked
from agentsrv.data.requests.widening import is_amount
from agentsrv.data.sources.reading import refuse_changed_sources
from agentsrv.data.sql import Sql, literal, sql
from agentsrv.data.types import Typed
from fexlang.formats import MAXIMUM_NUMBER_WIDTH, Kind

_DEPTH = "depth"
"""A subtotal's number of sort keys; a line of the report itself has one more than any."""


def build_report(plan: Plan) -> Report:
    context = plan.context
    captions, subtotals = bind_captions(plan), bind_subtotals(plan)
    lines = make_lines(plan, numbered=bool(subtotals))
    shown = [output for output in lines.outputs if output.shown]
    rows = lines.rows.adding({LINE: row_number(order=lines.rows.order)}).ordered([Ordering(LINE)])

    cells = [f"cell_{index}" for index in range(len(shown))]
    values = {LINE: column(LINE), _DEPTH: literal(len(plan.keys) + 1)}
    values |= {cell: _text(output.field, plan) for cell, output in zip(cells, shown, strict=True)}
    values |= {f"key_{index}": _key_text(key.field) for index, key in enumerate(plan.keys)}
    values |= _caption_values(captions, plan)
    parts = [rows.only(values), *(_subtotal_texts(rows, shown, cells, subtotal, plan) for subtotal in subtotals)]
    texts = stacked(parts, by_name=True) if subtotals else parts[0]
    texts, _ = context.store(texts.ordered([Ordering(LINE), Ordering(_DEPTH, descending=True)]), texts.columns)

    refuse_changed_sources(context.workspace)

    counted = sql("count_if(:depth > :keys)", depth=column(_DEPTH), keys=len(plan.keys))
    count, *widths = context.summary(
        texts, [counted, *(sql("max(length(:text))", text=column(cell)) for cell in cells)]
    )
    names = sorted(texts.columns)
    fetched = execute(context.workspace, texts.query(columns(names)))
    body = Body(plan, shown, captions, (dict(zip(names, row, strict=True)) for row in fetched))
    return Report(
        body.heading(),
        tuple(" ".join(_title(Output(key.field, Role.KEY, key.sort.item.title), plan)) for key in plan.across),
        [_column(output, width or 0, plan) for output, width in zip(shown, widths, strict=True)],
        body.lines(),
        (count or 0) if lines.records is None else lines.records,
        count or 0,
    )


def _text(field: Field, plan: Plan, *, total: bool = False) -> Sql:
    """Only a format that somebody chose can be too narrow, and then only for the report's own lines."""
    format = field.format
    if is_amount(format) and (field.inferred or total) and not set(format.options) & set("LN"):
        # The width of a packed number says how it is stored, which the wider one still reads.
        format = structs.replace(format, width=MAXIMUM_NUMBER_WIDTH)
    text = displayed(Typed(column(field.column), format, field.nullable), plan.context.setting)
    if format.kind is Kind.TEXT:
        text = sql("rtrim(:text, ' ')", text=text)
    return sql("coalesce(:text, :nothing)", text=text, nothing=plan.context.setting("NODATA"))


def _key_text(field: Field) -> Sql:
    return sql("CAST(:value AS VARCHAR)", value=column(field.column))


def _caption_values(captions: list[BoundCaption], plan: Plan) -> dict[str, Sql]:
    fields = [part for caption in captions for line in caption.lines for part in line if isinstance(part, Field)]
    values = {f"text_{field.column}": _text(field, plan, total=True) for field in fields}
    return values | {f"when_{index}": caption.when for index, caption in enumerate(captions) if caption.when}


def _subtotal_texts(rows: Rows, shown: list[Output], cells: list[str], subtotal: BoundSubtotal, plan: Plan) -> Rows:
    sums = totalled(shown, subtotal, plan)
    values: dict[str, Sql] = {LINE: column(LINE), _DEPTH: literal(subtotal.depth)}
    values |= {
        cell: _text(output.field, plan, total=True)
        for cell, output in zip(cells, shown, strict=True)
        if output.field in sums
    }
    title = subtotal.phrase.title
    label = literal(("*TOTAL" if subtotal.depth else "TOTAL") if title is None else plan.context.text(title))
    place = 0
    if subtotal.depth:
        key = plan.keys[subtotal.depth - 1].field
        label = sql("ltrim(concat(:label, ' ', :value))", label=label, value=_text(key, plan))
        place = next((index for index, output in enumerate(shown) if output.field == key), 0)
    # Where the first column has a sum of its own, the label takes a line to itself.
    values[cells[place] if cells and cells[place] not in values else "label"] = label
    return subtotal_rows(rows, sums, subtotal, plan).only(values)


def _column(output: Output, width: int, plan: Plan) -> ReportColumn:
    return ReportColumn(_title(output, plan), output.across or (), is_amount(output.field.format), width)


def _title(output: Output, plan: Plan) -> tuple[str, ...]:
    """A comma that the author wrote starts a new line."""
    if output.title is not None:
        return tuple(plan.context.text(line).strip() for line in output.title.split(","))
    first, *rest = (line.strip() for line in (output.field.title or output.field.name).split(","))
    return (f"{output.prefix} {first}".strip(), *rest)
