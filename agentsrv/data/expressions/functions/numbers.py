"""Functions of numbers, and those that choose among values."""

from functools import partial

from agentsrv.data.core.types import FLOAT, Typed, packed_format, whole_digits
from agentsrv.data.expressions.arithmetic import common_number_format, power
from agentsrv.data.expressions.comparison import common_format, compare, in_common_format, require_order
from agentsrv.data.expressions.conversion import nudge
from agentsrv.data.expressions.functions.call import Call, Functions, real
from fexlang.formats import Kind, text_format


def _of_same_kind(template: str, call: Call) -> Typed:
    return Typed(call.sql(template), common_number_format([value.format for value in call.all_values]))


def _to_whole(function: str, call: Call) -> Typed:
    number = call.values["number"]
    if number.format.kind is Kind.INTEGER:
        return number
    format = FLOAT if number.format.kind is Kind.FLOAT else packed_format(whole_digits(number.format), 0)
    return Typed(call.sql(f"{function}(:number)"), format)


def _choice(function: str, call: Call) -> Typed:
    format = common_format(call.all_values, call.offset)
    if function != "coalesce":
        for value in call.all_values:
            require_order(value.format, call.offset)
    values = [in_common_format(value, format, call.settings, call.offset) for value in call.all_values]
    chosen = call.sql(f"{function}(:values)", values=[value.sql for value in values])
    return Typed(chosen, format, all(value.missing for value in values))


def _nullif(call: Call) -> Typed:
    first, second = call.all_values
    equal = compare("EQ", first, second, call.settings, call.offset)
    return Typed(
        call.sql("CASE WHEN :equal AND :second IS NOT NULL THEN NULL ELSE :first END", equal=equal), first.format, True
    )


def _round(call: Call) -> Typed:
    number, places = call.all_values
    if number.format.kind is Kind.FLOAT or places.constant is None:
        return call.real(f"round(:number + {nudge(':number', 'pow(10, -:places)')}, CAST(:places AS INT))")
    decimals = min(max(int(places.constant), 0), number.format.decimals)
    exact = number.format.kind is Kind.INTEGER
    return Typed(
        call.sql("round(:number, :places)"),
        number.format if exact else packed_format(whole_digits(number.format), decimals),
    )


# As division by zero gives 0, the remainder is then the whole dividend.
_remainder = partial(_of_same_kind, "coalesce(:dividend % nullif(:divisor, 0), :dividend)")

FUNCTIONS: Functions = {
    "ABS": partial(_of_same_kind, "abs(:number)"),
    "CEILING": partial(_to_whole, "ceil"),
    "COALESCE": partial(_choice, "coalesce"),
    "DMOD": _remainder,
    "FLOOR": partial(_to_whole, "floor"),
    "FMOD": _remainder,
    "IMOD": _remainder,
    "INT": partial(_to_whole, "trunc"),
    "LOG": real("CASE WHEN :number > 0 THEN ln(:number) ELSE 0 END"),
    "MAX": partial(_choice, "greatest"),
    "MIN": partial(_choice, "least"),
    "MOD": _remainder,
    "NULLIF": _nullif,
    "POWER": lambda call: Typed(power(call.values["base"].sql, call.values["exponent"]), FLOAT),
    "RDNORM": real("sqrt(-2 * ln(1 - random())) * cos(2 * pi() * random())"),
    "RDUNIF": real("random()"),
    "ROUND": _round,
    "SQRT": real("sqrt(greatest(:number, 0))"),
    "UUID": lambda call: Typed(call.sql("CAST(uuid() AS VARCHAR)"), text_format(36)),
}
