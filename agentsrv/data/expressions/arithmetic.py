"""Compiles arithmetic and concatenation. These take their operands' trees over, and no operand is missing."""

from decimal import Decimal

from sqlglot import exp

from agentsrv.data.core.sql_trees import Sql, literal, operand, sql
from agentsrv.data.core.types import (
    FLOAT,
    INTEGER,
    MOST_EXACT_DECIMALS,
    Settings,
    Typed,
    cast,
    decided,
    failure,
    packed_format,
    padded,
    trimmed,
    whole_digits,
    without_blanks,
)
from agentsrv.data.expressions import dates
from agentsrv.data.expressions.conversion import convert, whole
from fexlang.errors import Code, FexError
from fexlang.formats import UNDECIDED, Format, Kind, parse_format, text_format

_OPERATORS: dict[str, type[exp.Binary]] = {"+": exp.Add, "-": exp.Sub, "*": exp.Mul}
_DIGITS_IN_64_BITS = 18


def calculate(operator: str, left: Typed, right: Typed, settings: Settings, offset: int) -> Typed:
    if Kind.DATE in (left.format.kind, right.format.kind) and operator in "+-":
        return _with_dates(operator, left, right, settings, offset)
    left, right = as_number(left, offset), as_number(right, offset)
    if operator == "/":
        return Typed(quotient(left.sql, right), FLOAT)
    if operator == "**":
        return Typed(power(left.sql, right), FLOAT)
    format = _result_format(operator, left.format, right.format)
    first = _widened(left, right, format)
    # A long sum stays one flat chain, which SQLGlot prints without recursion.
    chained = isinstance(first, exp.Mul) or (isinstance(first, exp.Add | exp.Sub) and operator != "*")
    return Typed(_OPERATORS[operator](this=first if chained else operand(first), expression=operand(right.sql)), format)


def as_number(value: Typed, offset: int) -> Typed:
    """A number as it is, and a date as its count from the base date."""
    if value.format.kind is Kind.DATE:
        return Typed(dates.count_of(value), INTEGER, value.missing)
    if value.format == UNDECIDED:
        return decided(value, FLOAT)
    if not value.format.numeric:
        hint = "EDIT(text) or TO_NUMBER(text) gives one" if value.format.kind is Kind.TEXT else "use DTADD or DTDIFF"
        message = f"a number is required here, not a value of format {value.format.spelling}"
        message += value.format.explained(hint)
        raise FexError(Code.NUMBER_REQUIRED, message, offset=offset)
    return value


def quotient(dividend: Sql, divisor: Typed) -> Sql:
    if divisor.constant is not None and Decimal(divisor.constant):
        return exp.Div(this=operand(dividend), expression=operand(divisor.sql))
    nonzero = exp.Anonymous(this="nullif", expressions=[divisor.sql, literal(0)])
    return exp.Anonymous(this="coalesce", expressions=[exp.Div(this=operand(dividend), expression=nonzero), literal(0)])


def power(base: Sql, exponent: Typed) -> Sql:
    result = sql("pow(:base, :exponent)", base=base, exponent=exponent.sql)
    if (exponent.constant or "").isdecimal():
        return result
    no_result = failure(Code.ARITHMETIC_ERROR, "a power has no result that a number can hold")
    return sql("CASE WHEN NOT isfinite(:result) THEN :failure ELSE :result END", result=result, failure=no_result)


def concatenate(operator: str, values: list[Typed]) -> Typed:
    """`a | b | ...`, which keeps every blank, or `a || b || ...`, which moves those between to the end."""
    varying = any(value.format.varying for value in values)
    pieces = [padded(value) if operator == "|" else trimmed(value) for value in values[:-1]]
    last = values[-1]
    text: Sql = exp.Anonymous(this="concat", expressions=[*pieces, padded(last) if varying else last.sql])
    if operator == "|" and not varying and not (last.constant or "").strip(" "):
        text = without_blanks(text)
    return Typed(text, text_format(sum(value.format.width for value in values), varying=varying))


def common_number_format(formats: list[Format]) -> Format:
    if any(format.kind is Kind.FLOAT for format in formats):
        return FLOAT
    digits = max(map(whole_digits, formats))
    if all(format.kind is Kind.INTEGER for format in formats):
        return parse_format(f"I{digits}")
    return packed_format(digits, max(map(_scale, formats)))


def _scale(format: Format) -> int:
    return format.decimals if format.kind is Kind.PACKED else 0


def _result_format(operator: str, left: Format, right: Format) -> Format:
    """The format of a sum or product. Integers and packed numbers stay exact for as long as their digits allow."""
    common = common_number_format([left, right])
    if operator != "*" or common.kind is Kind.FLOAT:
        return common
    digits, decimals = whole_digits(left) + whole_digits(right), _scale(left) + _scale(right)
    if common.kind is Kind.INTEGER and digits <= _DIGITS_IN_64_BITS:
        return parse_format(f"I{digits}")
    return FLOAT if decimals > MOST_EXACT_DECIMALS else packed_format(digits, decimals)


def _widened(left: Typed, right: Typed, result: Format) -> Sql:
    """The left operand in a type in which the operation cannot overflow."""
    if result.kind is Kind.FLOAT:
        return left.sql if Kind.FLOAT in (left.format.kind, right.format.kind) else cast(left.sql, FLOAT)
    if result.kind is Kind.INTEGER:
        # DuckDB takes a small literal for 32 bits.
        wide = isinstance(left.sql, exp.Column | exp.Add | exp.Sub | exp.Mul) or isinstance(right.sql, exp.Column)
        return left.sql if wide else cast(left.sql, INTEGER)
    fits = whole_digits(result) + result.decimals <= _DIGITS_IN_64_BITS or left.format.width > _DIGITS_IN_64_BITS + 2
    if fits and Kind.PACKED in (left.format.kind, right.format.kind):
        return left.sql
    return sql(f"CAST(:number AS DECIMAL(38, {_scale(left.format)}))", number=left.sql)


def _with_dates(operator: str, left: Typed, right: Typed, settings: Settings, offset: int) -> Typed:
    if operator == "+" and left.format.kind is not Kind.DATE:
        left, right = right, left
    format = left.format if left.format.kind is Kind.DATE else right.format
    if operator == "-" and not any(side.format.numeric and not side.format.legacy_date for side in (left, right)):
        if not all(side.format.date_order or side.constant is not None for side in (left, right)):
            for side in (left, right):
                as_number(side, offset)  # refuses what is no date
        end, start = convert(left, format, settings, offset), convert(right, format, settings, offset)
        return Typed(dates.units_between(start.sql, end.sql, format.unit), INTEGER)
    if left.format.kind is not Kind.DATE or right.format.kind is Kind.DATE:
        return calculate(operator, as_number(left, offset), as_number(right, offset), settings, offset)
    count = whole(as_number(right, offset))
    return Typed(dates.moved(left.sql, count if operator == "+" else sql("-:count", count=count), format.unit), format)
