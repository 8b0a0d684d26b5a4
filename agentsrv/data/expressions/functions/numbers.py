"""Functions of numbers, and those that choose among values."""

from functools import partial

from agentsrv.data.core.types import FLOAT, Typed, failure, packed_format, whole_digits
from agentsrv.data.expressions.arithmetic import common_number_format, power
from agentsrv.data.expressions.comparison import common_format, compare, in_common_format, require_order
from agentsrv.data.expressions.conversion import nudge
from agentsrv.data.expressions.functions.call import Call, Functions, integer, real
from fexlang.errors import Code, FexError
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


def _truncate(call: Call) -> Typed:
    if "places" not in call.values:
        message = "TRUNCATE of text is not supported in a request; it works in -SET and -IF. Write RTRIM"
        raise FexError(Code.NOT_SUPPORTED, message, offset=call.offset)
    number, places = call.all_values
    if not number.format.numeric:
        raise call.refuse("with places, the value must be a number")
    if number.format.kind is Kind.FLOAT or (number.format.kind is Kind.PACKED and places.constant is None):
        # 0.29 is held as 0.28999999999999998, yet must keep its 9.
        return call.real(f"trunc(:value + {nudge(':value', 'pow(10, -:places)')}, CAST(:places AS INT))")
    return _of_same_kind("trunc(:value, CAST(:places AS INT))", call)


def _exponential(call: Call) -> Typed:
    too_large = failure(Code.ARITHMETIC_ERROR, f"the result of {call.signature.name} is too large")
    return call.real("CASE WHEN isinf(exp(:number)) THEN :too_large ELSE exp(:number) END", too_large=too_large)


def _normal_density(x: str) -> str:
    return f"exp(-{x} * {x} / 2) / sqrt(2 * pi())"


def _normal_share(x: str) -> str:
    """The template for 1/2 + density * (x + x^3/3 + x^5/(3*5) + ...), which is added up from its smallest term."""
    divisors = "CAST(range(301, 1, -2) AS DOUBLE[])"
    series = f"list_reduce({divisors}, lambda later, divisor: 1 + later * {x} * {x} / divisor)"
    return f"(0.5 + {_normal_density(x)} * {x} * {series})"


def _normal_distribution(call: Call) -> Typed:
    # Beyond 9, the share differs from 0 or 1 by less than a DOUBLE can tell.
    number = call.sql("least(greatest(CAST(:number AS DOUBLE), -9), 9)")
    return call.real(f"least(greatest({_normal_share(':x')}, 0), 1)", x=number)


def _normal_quantile(call: Call) -> Typed:
    """Newton's method, which from 0 never overshoots."""
    step = f"x - ({_normal_share('x')} - :share) / ({_normal_density('x')})"
    steps = f"list_reduce(CAST(range(28) AS DOUBLE[]), lambda x, attempt: {step})"
    return call.real(
        f"CASE WHEN abs(:share - 0.5) > 0.4999999990001 THEN :failure ELSE {steps} END",
        failure=failure(Code.WRONG_ARGUMENT, "the share of NORMSINV must be from 1E-9 to 1 less that"),
    )


# As division by zero gives 0, the remainder is then the whole dividend.
_remainder = partial(_of_same_kind, "coalesce(:dividend % nullif(:divisor, 0), :dividend)")


FUNCTIONS: Functions = {
    "ABS": partial(_of_same_kind, "abs(:number)"),
    "CEILING": partial(_to_whole, "ceil"),
    "COALESCE": partial(_choice, "coalesce"),
    "DMOD": _remainder,
    "EXP": _exponential,
    "EXPN": real("CAST(:number AS DOUBLE)"),
    "EXPONENT": _exponential,
    "FLOOR": partial(_to_whole, "floor"),
    "FMOD": _remainder,
    "IMOD": _remainder,
    "INT": partial(_to_whole, "trunc"),
    "LOG": real("CASE WHEN :number > 0 THEN ln(:number) ELSE 0 END"),
    "LOG10": real("CASE WHEN :number > 0 THEN log10(:number) ELSE 0 END"),
    "MAX": partial(_choice, "greatest"),
    "MIN": partial(_choice, "least"),
    "MOD": _remainder,
    "NORMSDST": _normal_distribution,
    "NORMSINV": _normal_quantile,
    "NULLIF": _nullif,
    "POWER": lambda call: Typed(power(call.values["base"].sql, call.values["exponent"]), FLOAT),
    "RDNORM": real("sqrt(-2 * ln(1 - random())) * cos(2 * pi() * random())"),
    "RDUNIF": real("random()"),
    "ROUND": _round,
    "SIGN": integer("CAST(sign(:number) AS BIGINT)"),
    "SQRT": real("sqrt(greatest(:number, 0))"),
    "TRUNCATE": _truncate,
    "UUID": lambda call: Typed(call.sql("CAST(uuid() AS VARCHAR)"), text_format(36)),
}
