"""SortCL's functions, as SQL."""

import re
from collections.abc import Callable

from fexlang.errors import Code, suggestion
from fexlang.plurals import plural
from fexlang.sortcl.nodes import Call, Expression, Text, fault, refuse
from fexlang.sortcl.spelling import joined, literal
from fexlang.sortcl.values import Value, number

Evaluate = Callable[[Expression], Value]

# Each with the kinds of its arguments: text or number.
TESTS = {
    "ISEMPTY": ("t", "TRIM({}) = ''"),
    "ISSPACE": ("t", r"REGEXP_FULL_MATCH({}, '\s+')"),
    "ISPATTERN": ("tt", "REGEXP_FULL_MATCH({}, {})"),
    "ISDIGIT": ("t", "REGEXP_FULL_MATCH({}, '[0-9]+')"),
    "ISALPHA": ("t", "REGEXP_FULL_MATCH({}, '[A-Za-z]+')"),
    "ISALPHADIGIT": ("t", "REGEXP_FULL_MATCH({}, '[A-Za-z0-9]+')"),
    "ISNUMERIC": ("t", r"REGEXP_FULL_MATCH({}, ' *[-+]?([0-9]+\.?[0-9]*|\.[0-9]+) *')"),
}
_OF_TEXT = {
    "SUB_STRING": ("tnn", "SUBSTR({}, CAST({} AS BIGINT), CAST({} AS BIGINT))"),
    "TOUPPER": ("t", "UPPER({})"),
    "TOLOWER": ("t", "LOWER({})"),
}
_WHOLE = {"LENGTH": ("t", "LENGTH({})"), "FLOOR": ("n", "CAST(FLOOR({}) AS DECIMAL(38, 0))")}
_WHOLE["CEIL"] = ("n", "CAST(CEIL({}) AS DECIMAL(38, 0))")
_FLOAT = {
    "POW": ("nn", "POW({}, {})"),
    "LOG": ("n", "LN({})"),
    **{name: ("n", name + "({})") for name in ("SQRT", "EXP", "LOG10", "SIN", "COS", "TAN", "ASIN", "ACOS", "ATAN")},
}
_EXACT = {"ABS": ("n", "ABS({})"), "MOD": ("nn", "MOD({}, {})")}
KNOWN = (*TESTS, *_OF_TEXT, *_WHOLE, *_FLOAT, *_EXACT, "FORMAT_STRINGS")
_PROTECTING = re.compile(r"(ENC|DEC|HASH|MASK|ENCODE|DECODE|BLUR|SCRAMBLE|DE_IDENTIFY|RE_IDENTIFY)(_|$)|REPLACE_CHARS$")


def test(call: Call, evaluate: Evaluate) -> str:
    return _filled(call, TESTS[call.name], [evaluate(each) for each in call.arguments])


def call(call: Call, evaluate: Evaluate) -> Value:
    name = call.name
    if _PROTECTING.match(name):
        refuse(f"the masking or encryption function {name.lower()}")
    if name not in KNOWN:
        refuse(f"the function {name.lower()}", advice=suggestion(name, KNOWN).removeprefix("; ").lower())
    values = [evaluate(each) for each in call.arguments]
    if name == "FORMAT_STRINGS":
        return Value(text=joined(formatted(call.arguments[:1], [value.as_text() for value in values[1:]])))
    if name in _OF_TEXT:
        sql = _filled(call, _OF_TEXT[name], values)
        return Value(text=re.sub(r"CAST\((\d+) AS BIGINT\)(?=\)$|, CAST\(\d+ AS BIGINT\)\)$)", r"\1", sql))
    if name in _EXACT:
        scales = [value.as_number().scale for value in values]
        return number(_filled(call, _EXACT[name], values), scales[0] if len(set(scales)) == 1 else None)
    return number(_filled(call, (_WHOLE | _FLOAT)[name], values), 0 if name in _WHOLE else None)


def formatted(pattern: tuple[Expression, ...], texts: list[str]) -> list[str]:
    """The pieces of a quoted pattern, with a text in place of each `%s`."""
    if not pattern or not isinstance(pattern[0], Text):
        raise fault("this needs a pattern in quotes", code=Code.WRONG_ARGUMENT)
    if not texts:
        return [literal(pattern[0].parts)]
    pieces, waiting, holes = [], list(texts), 0
    for part in pattern[0].parts:
        for index, piece in enumerate(re.split("(%.?)", part) if isinstance(part, str) else [part]):
            if not index % 2 or piece == "%%":
                pieces.append(literal(("%" if index % 2 else piece,)))
            elif piece != "%s":
                refuse(f"{piece} in a pattern", advice="write %s for a value, and %% for a percent sign")
            else:
                holes += 1
                pieces += waiting[holes - 1 : holes]
    if holes != len(texts):
        raise fault(f"the pattern takes {holes} values, not {len(texts)}", code=Code.WRONG_ARGUMENT)
    return pieces


def _filled(call: Call, definition: tuple[str, str], values: list[Value]) -> str:
    kinds, sql = definition
    if len(values) != len(kinds):
        message = f"{call.name.lower()} takes {len(kinds)} {plural('argument', len(kinds))}, not {len(values)}"
        raise fault(message, code=Code.WRONG_ARGUMENT)
    is_test = call.name in TESTS
    texts = (value.trimmed() if is_test and call.name != "ISSPACE" else value.as_text() for value in values)
    pairs = zip(kinds, texts, values, strict=True)
    return sql.format(*(text if kind == "t" else value.or_zero() for kind, text, value in pairs))
