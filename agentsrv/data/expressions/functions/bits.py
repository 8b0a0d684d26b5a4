"""Functions of the bytes of text, in UTF-8."""

from agentsrv.data.core.types import Typed
from agentsrv.data.expressions.functions.call import Call, Functions

_MOST_BYTES_OF_A_CHARACTER = 4


def _bits(call: Call, count: str) -> Typed:
    # `bin` gives eight digits for each byte of text.
    is_there = f":bit > 0 AND {count} BETWEEN 1 AND 63 AND :bit <= 8 * strlen(:text) - {count} + 1"
    return call.integer(
        f"CASE WHEN {is_there} THEN CAST('0b' || substr(bin(:text), :bit, {count}) AS BIGINT) ELSE 0 END"
    )


def _hexadecimal(call: Call) -> Typed:
    characters = call.most("length") if "length" in call.values else call.values["text"].format.width
    return call.text("hex(:text)", 2 * _MOST_BYTES_OF_A_CHARACTER * characters)


FUNCTIONS: Functions = {
    "BITSON": lambda call: _bits(call, "1"),
    "BITVAL": lambda call: _bits(call, ":count"),
    "HEXTYPE": _hexadecimal,
    "UFMT": _hexadecimal,
}
