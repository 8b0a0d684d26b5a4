"""Compiles comparisons. A missing value counts as its default, so that no test is ever NULL."""

import operator
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from sqlglot import exp

from agentsrv.data.core.sql_trees import Sql, operand, sql
from agentsrv.data.core.types import DATE, DATETIME, Settings, Typed, as_written, default_text, padded, present, trimmed
from agentsrv.data.expressions.arithmetic import common_number_format
from agentsrv.data.expressions.binary import in_base64
from agentsrv.data.expressions.conversion import convert
from agentsrv.data.expressions.instants import as_instant
from fexlang.dates import has_time
from fexlang.errors import Code, FexError
from fexlang.formats import UNDECIDED, DataType, Format, Kind, text_format
from fexlang.holes import HOLE, Holes, piece_in

_RELATIONS: dict[str, tuple[type[exp.Binary], Callable[[Any, Any], bool]]] = {
    "EQ": (exp.EQ, operator.eq),
    "LT": (exp.LT, operator.lt),
    "LE": (exp.LTE, operator.le),
    "GT": (exp.GT, operator.gt),
    "GE": (exp.GTE, operator.ge),
}


def compare(relation: str, left: Typed, right: Typed, settings: Settings, offset: int) -> Sql:
    if relation != "EQ":
        require_order(left.format, offset)
        require_order(right.format, offset)
    left, right = comparable([left, right], settings, offset)
    node, holds = _RELATIONS[relation]
    constant = _constant_value(right.sql, right.format)
    if left.missing and isinstance(left.sql, exp.Column) and constant is not None:
        # Spelled without COALESCE, the test can skip whole blocks of a file.
        default = Decimal(0) if left.format.numeric else default_text(left.format)
        joiner = "OR :left IS NULL" if holds(default, constant) else "AND :left IS NOT NULL"
        test = node(this=left.sql.copy(), expression=operand(right.sql.copy()))
        return sql(f":test {joiner}", test=test, left=left.sql)
    return node(this=operand(present(left).sql.copy()), expression=operand(present(right).sql.copy()))


def among(left: Typed, values: list[Typed], settings: Settings, offset: int) -> Sql:
    if all(value.format.kind is Kind.TEXT and value.format != UNDECIDED for value in values):
        left = as_written(left)
    if len(values) == 1:
        return compare("EQ", left, values[0], settings, offset)
    left, *values = comparable([left, *values], settings, offset)
    return sql(":left IN (:values)", left=present(left).sql, values=[present(value).sql for value in values])


def require_order(format: Format, offset: int | None) -> None:
    if format.misordered:
        raise FexError(Code.TEXT_COMPARED_WITH_NUMBER, misordering(format), offset=offset)


def misordering(format: Format) -> str:
    return (
        f"{format.why_text}, and so is not in the order of its {format.inferred.lower()}; "
        "correct the value, convert it with a function, or describe the file in a Master, so that it is a bad record"
    )


def contains(left: Typed, part: Typed, offset: int) -> Sql:
    left, part = present(as_text(left, offset)), present(as_text(part, offset))
    if part.constant is None:
        return sql("contains(:text, :part)", text=left.sql, part=trimmed(part))
    text = padded(left) if part.constant.endswith(" ") else left.sql
    return sql("contains(:text, :part)", text=text, part=part.constant)


def like(left: Typed, pattern: Typed, escape: str, offset: int) -> Sql:
    if len(escape.encode()) > 1:
        raise FexError(Code.SYNTAX_ERROR, "ESCAPE takes one ASCII character", offset=offset)
    text, mask = (trimmed(present(as_text(side, offset))) for side in (left, pattern))
    template = "like_escape(:text, :mask, :escape)" if escape else ":text LIKE :mask"
    return sql(template, text=text, mask=mask, escape=escape)


def masked(left: Typed, mask: str, holes: Holes) -> Sql:
    """Test against a mask. `$` is any character and a final `$*` any rest, but only where the author wrote them."""
    mask = mask.rstrip(" ")
    open_ended = mask.endswith("$*")
    pattern = "".join(
        re.escape(piece_in(part, holes).text) if index % 2 else ".".join(map(re.escape, part.split("$")))
        for index, part in enumerate(HOLE.split(mask[:-1] if open_ended else mask))
    )
    pattern = f"(?s){pattern}{'.*' if open_ended else ' *'}"
    template = "regexp_full_match(:text || :blanks, :pattern)"
    return sql(template, text=present(left).sql, blanks=" " * len(pattern), pattern=pattern)


def as_text(value: Typed, offset: int) -> Typed:
    value = as_written(value)
    if value.format.kind is not Kind.TEXT:
        message = f"text is required here, not a value of format {value.format.spelling}; FPRINT or EDIT gives text"
        raise FexError(Code.TEXT_REQUIRED, message, offset=offset)
    return value


def common_format(values: list[Typed], offset: int) -> Format:
    """The format that can stand for all of the values."""
    values = [value for value in values if value.format != UNDECIDED] or values
    formats = [value.format for value in values]
    if all(format == formats[0] for format in formats):
        return formats[0]
    if temporal := [format for format in formats if format.temporal]:
        times = [format for format in temporal if format.kind is Kind.DATETIME]
        finest = min(temporal, key=lambda format: format.unit)  # day, month, quarter
        result = times[0].for_values_of(times) if times else finest
        fits = [
            value.format.kind is not Kind.TEXT or value.format.legacy_date or value.constant is not None
            for value in values
        ]
    elif numbers := [format for format in formats if format.numeric]:
        dated = next((format for format in numbers if format.date_order), None)
        result = dated if dated and len(numbers) < len(formats) else common_number_format(numbers)
        fits = [value.format.numeric or (dated is not None and value.constant is not None) for value in values]
    else:
        return text_format(max(format.width for format in formats), varying=any(format.varying for format in formats))
    if not all(fits):
        message = f"text cannot be compared or mixed with a {'date' if result.temporal else 'number'}"
        hint = "DATECVT or HINPUT gives a date" if result.temporal else "only text goes in quotes"
        message += max(formats, key=lambda format: format.why_text).explained(hint)
        raise FexError(Code.TEXT_COMPARED_WITH_NUMBER, message, offset=offset)
    return result


def in_common_format(value: Typed, format: Format, settings: Settings, offset: int) -> Typed:
    if format.kind is Kind.PACKED and value.format.numeric:
        return value  # DuckDB finds a type that holds them all, where a cast could overflow
    return convert(value, format, settings, offset)


def comparable(values: list[Typed], settings: Settings, offset: int) -> list[Typed]:
    """The values in forms that SQL compares as FOCUS does."""
    format = common_format(values, offset)
    if all(value.format.data_type is DataType.BYTES for value in values):
        return list(map(in_base64, values))
    if format.kind is Kind.TEXT:
        return [Typed(trimmed(value), text_format(value.format.width), value.missing) for value in values]
    if format.numeric:
        return [value if value.format.numeric else convert(value, format, settings, offset) for value in values]
    return [_as_moment(value, format, settings, offset) for value in values]


def _as_moment(value: Typed, format: Format, settings: Settings, offset: int) -> Typed:
    if value.format.temporal:
        return as_instant(value) if format.is_instant else value
    if format.kind is Kind.DATE and has_time(value.constant or ""):
        return convert(value, DATETIME, settings, offset)
    return convert(value, DATE if value.format.legacy_date else format, settings, offset)


def _constant_value(tree: Sql, format: Format) -> Decimal | str | None:
    tree = tree.this if isinstance(tree, exp.Cast) and format.kind is Kind.DATE else tree
    if not isinstance(tree, exp.Literal):
        return None
    return tree.name if tree.is_string else Decimal(tree.name)
