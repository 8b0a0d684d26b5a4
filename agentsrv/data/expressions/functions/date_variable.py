"""The value of `&DATEfmt`. It is worked out in Python, so that showing the date needs no database."""

from datetime import datetime

from fexlang.formats import find_format
from fexlang.pictures import DIRECTIVE, width_of


def format_moment(moment: datetime, usage: str) -> str | None:
    """Show a moment in a format; None if `usage` is no date or date-time format."""
    format = find_format(usage)
    if format is None or not format.picture:
        return None
    return DIRECTIVE.sub(lambda found: _directive(moment, found[0]), format.picture)


def _directive(moment: datetime, directive: str) -> str:
    match directive[1]:
        case "^":
            return moment.strftime("%" + directive[2]).upper()
        case "q":
            return str((moment.month + 2) // 3)
        case "P":
            return moment.strftime("%p").lower()
        case "g" | "n":
            return f"{moment.microsecond:06}000"[: width_of(directive)]
    return moment.strftime(directive)
