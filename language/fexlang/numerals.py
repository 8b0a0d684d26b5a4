"""Text that spells a number."""

import re

NUMERAL = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"

_NUMERAL = re.compile(NUMERAL)


def is_number(text: str) -> bool:
    return len(text) < 400 and _NUMERAL.fullmatch(text.strip()) is not None
