"""Groups records, and works out the aggregates of each line."""

from decimal import Decimal

from msgspec import structs
from sqlglot import exp

from agentsrv.data.core.sql_trees import Sql, joined, sql
from agentsrv.data.core.types import FLOAT, Typed, cast, trimmed, whole_digits
from agentsrv.data.expressions.conversion import convert
from agentsrv.data.requests.fields import Field
from agentsrv.data.requests.members import Segment
from agentsrv.data.requests.operands import count_of, for_fractions
from agentsrv.data.requests.plan import Grouping, Key, Measure, Plan
from agentsrv.data.requests.query_builder import Rows, column, columns, fresh_name, row_number, running, same, window
from agentsrv.data.requests.records import Repeats
from agentsrv.data.requests.widening import is_amount
from fexlang.errors import Code
from fexlang.formats import Format, Kind

RECORDS = "records"
"""The column with the number of records behind a line."""
ORDERED_FUNCTIONS = ("FST", "LST")

_DIGITS_OF_A_COUNT, _MOST_DIGITS = 10, 38
_AN_AMOUNT = r" *[-+(]?[$€£¥]? ?[0-9.,]*[0-9][-)]? ?[$€£¥%]? *"
_AGGREGATES = {
    "SUM": "sum(:value)",
    "SUM.DST": "sum(DISTINCT :value)",
    "MIN": "min(:value)",
    "MAX": "max(:value)",
    "FST": "arg_min(:value, :number)",
    "LST": "arg_max(:value, :number)",
    "CNT": "count(:value)",
    "CNT.DST": "count(DISTINCT :value)",
    "MDE": "mode(:value ORDER BY :value)",
}
_FRACTIONS = {
    "AVE": "avg(:value)",
    "AVE.DST": "avg(DISTINCT :value)",
    "ASQ": "favg(pow(:value, 2))",
    "MDN": "median(CAST(:value AS DOUBLE))",
    "STDP": "stddev_pop(CAST(:value AS DOUBLE))",
    "STDS": "stddev_samp(CAST(:value AS DOUBLE))",
}
_OF_THE_PARTS = {"SUM": "sum", "CNT": "sum", "MIN": "min", "MAX": "max"}
# Compensated sums hardly depend on the order in which threads add their parts.
_FOR_FLOATS = {"SUM": "fsum(:value)", "AVE": "favg(:value)"}


def read_and_summarise(plan: Plan, *, numbered: bool, fact: Segment | None = None) -> Rows:
    keys = [name for key in plan.keys + plan.across if not key.sort.total for name in key.read]
    records, repeats = plan.records.read(
        plan.selections, plan.read, keys, numbered=numbered, detail=plan.detail, fact=fact
    )
    return _summarised(records, repeats, plan)


def _summarised(records: Rows, repeats: Repeats, plan: Plan) -> Rows:
    """The lines, in no order yet: each record or each group, with its own aggregates and those of wider groups."""
    records = _with_keys(records, plan.keys + plan.across)
    groupings = list(dict.fromkeys(measure.grouping for measure in plan.measures))
    lines = records
    if not plan.detail:
        groupings = [grouping for grouping in groupings if grouping != plan.grouping]
        totals = {**columns(plan.grouping), RECORDS: sql("count(*)")}
        lines = _grouped(records, repeats, plan, plan.grouping, totals).ordered(())
    for grouping in groupings:
        if not (plan.detail or repeats) and (sums := _from_lines(grouping, plan)):
            lines = lines.adding(sums)
            continue
        keys = {fresh_name("key"): name for name in grouping}
        wider = _grouped(records, repeats, plan, grouping, {copy: column(name) for copy, name in keys.items()})
        lines = lines.joining(wider, [same(*pair) for pair in keys.items()])
    return lines


def _from_lines(grouping: Grouping, plan: Plan) -> dict[str, Sql]:
    """A wider group's measures from those of its lines, if all can be had so. The records are then read only once."""
    values = {}
    for measure, field in plan.measures.items():
        if measure.grouping == grouping:
            own = plan.measures.get(structs.replace(measure, grouping=plan.grouping))
            function = _OF_THE_PARTS.get(measure.function)
            if not (own and function) or field.format.kind is Kind.FLOAT:
                return {}
            values[field.column] = cast(
                window(sql(f"{function}(:part)", part=column(own.column)), grouping), field.format
            )
    return values


def _with_keys(records: Rows, keys: list[Key]) -> Rows:
    records = records.adding({key.field.column: key.value for key in keys if key.value is not None})
    presorted = [key for key in keys if key.run]
    changes = {f"{key.run}_starts": changed([key.field.column], records) for key in presorted}
    runs = {key.run: run_number(list(changes)[:count], records) for count, key in enumerate(presorted, 1)}
    return records.adding(changes).adding(runs)


def changed(names: list[str], rows: Rows) -> Sql:
    """Whether any of the columns differs from the row before."""
    before = {name: window(sql("lag(:value)", value=column(name)), order=rows.order) for name in names}
    return joined(exp.Or, [exp.NullSafeNEQ(this=column(name), expression=value) for name, value in before.items()])


def run_number(starts: list[str], rows: Rows) -> Sql:
    """Numbers the runs of rows. A new one begins where any of the `starts` columns is true."""
    return running(sql("count_if(:starts)", starts=joined(exp.Or, [column(name) for name in starts])), rows.order)


def _grouped(records: Rows, repeats: Repeats, plan: Plan, grouping: Grouping, values: dict[str, Sql]) -> Rows:
    measures = {measure: field for measure, field in plan.measures.items() if measure.grouping == grouping}
    repeated = {repeats[measure.operand.column] for measure in measures if measure.operand.column in repeats}
    places = {record: fresh_name("place") for record in sorted(repeated)}
    records = records.adding({place: row_number([*grouping, *record]) for record, place in places.items()})
    for measure, field in measures.items():
        operand = measure.operand
        value = trimmed(operand.typed) if operand.format.varying and "DST" in measure.function else operand.typed.sql
        if measure.refuses_numbers:
            value = _unless_a_number(value, operand.name)
        if operand.column in repeats and measure.function not in ORDERED_FUNCTIONS:
            place = column(places[repeats[operand.column]])
            value = sql("CASE WHEN :place = 1 THEN :value END", place=place, value=value)
        values[field.column] = aggregate(measure, value, field, records, plan)
    return records.grouped(grouping, values)


def _unless_a_number(text: Sql, name: str) -> Sql:
    return sql(
        "CASE WHEN regexp_full_match(:text, :amount) THEN error(concat(:start, left(:text, 40), :end)) ELSE :text END",
        text=text,
        amount=_AN_AMOUNT,
        start=f"(FOC{Code.NUMBER_REQUIRED:d}) {name} cannot be added up: it is text, though it holds ",
        end=f". LST.{name} gives its last value",
    )


def aggregate(measure: Measure, value: Sql, result: Field, records: Rows, plan: Plan) -> Sql:
    function = measure.function
    if measure.operand.format.kind is Kind.FLOAT and function in _FOR_FLOATS:
        return sql(_FOR_FLOATS[function], value=value)
    if function in ("AVE", "AVE.DST") and result.format.kind is not Kind.FLOAT and result.format.decimals < 10:
        return _exact_mean(value, "" if function == "AVE" else "DISTINCT ", result.format)
    if function in _FRACTIONS:
        fraction = Typed(_fraction(function, value, measure.operand.format), FLOAT, result.nullable)
        return convert(fraction, result.format, plan.context.setting).sql
    order: list[Sql] = [column(ordering.column) for ordering in records.order]
    number = order[0] if len(order) == 1 else exp.Anonymous(this="row", expressions=order)
    whole = sql(_AGGREGATES[function], value=value, number=number)
    return cast(whole, result.format) if function.startswith("SUM") else whole


def summarised_column(field: Field, value: Sql, function: str, lines: Rows, plan: Plan) -> tuple[Sql, Field]:
    """What a summary command makes of a column of the lines, and the field that it then is."""
    if function == "SUM" and is_amount(field.format):
        return sql("fsum(:value)" if field.format.kind is Kind.FLOAT else "sum(:value)", value=value), field
    function = plan.context.setting("SUMPREFIX") if function == "SUM" else function
    result = structs.replace(count_of(field, plan), column=field.column) if function == "CNT" else field
    if function in ("AVE", "ASQ"):
        result = structs.replace(field, format=for_fractions(field.format.typed_as(None)))
    return aggregate(Measure(function, field, ()), value, result, lines, plan), result


def _fraction(function: str, value: Sql, format: Format) -> Sql:
    """The mean of exact numbers is their sum over their count, since a database can give just those."""
    digits = whole_digits(format) + _DIGITS_OF_A_COUNT + 2 * format.decimals
    if function != "AVE" or digits > _MOST_DIGITS:
        return sql(_FRACTIONS[function], value=value)
    # Two whole numbers are divided, so that the result is rounded only once.
    units = f"CAST(CAST(sum(:value) * {10**format.decimals} AS INT128) AS DOUBLE)"
    return sql(f"{units} / (CAST(count(:value) AS DOUBLE) * {10**format.decimals})", value=value)


def _exact_mean(value: Sql, distinct: str, format: Format) -> Sql:
    """A mean in whole units of the last decimal: in a large number, a DOUBLE cannot tell a half from its neighbours."""
    total, count = f"sum({distinct}:value)", f"nullif(count({distinct}:value), 0)"
    if format.kind is Kind.INTEGER:
        return cast(sql(f"divide({total}, {count})", value=value), format)
    units = f"CAST({total} * {10**format.decimals} AS DECIMAL(38, 0))"
    rounded = f"divide(2 * CAST({units} AS INT128) + sign({total}) * {count}, 2 * {count})"
    unit = Decimal(1).scaleb(-format.decimals)
    return cast(sql(f"CAST({rounded} AS DECIMAL(38, 0)) * :unit", value=value, unit=unit), format)
