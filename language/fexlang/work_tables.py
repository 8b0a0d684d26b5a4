"""The first line of a WORK TABLE."""

import re

from fexlang.errors import Code, FexError

_OPENING = re.compile(r"\s*WORK\s+TABLE\s+([\w$#@/.-]+)\s*", re.IGNORECASE)


def work_table_name(opening: str) -> str:
    named = _OPENING.fullmatch(opening)
    if not named:
        raise FexError(Code.SYNTAX_ERROR, "write WORK TABLE name, then a line of titles, the rows and END", offset=0)
    return named[1]
