"""Text that spells a number."""

import re

PLAIN_NUMERAL = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)")
"""With no exponent, which a code such as 0E8 only seems to have."""
NUMERAL = f"{PLAIN_NUMERAL.pattern}(?:[eE][-+]?[0-9]+)?"

_NUMERAL = re.compile(NUMERAL)


def is_number(text: str) -> bool:
    return len(text) < 400 and _NUMERAL.fullmatch(text.strip()) is not None
