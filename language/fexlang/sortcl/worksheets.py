"""An input that is a worksheet: `'sheet'!A1:H99,HEADER;path`, of which only the path is needed."""

import re

from fexlang.sortcl.job import Section
from fexlang.sortcl.nodes import Field, fault, refuse
from fexlang.sortcl.writing import Writer

_CELL = r"([A-Z]{1,3})([1-9][0-9]{0,6})"
_RANGE = re.compile(rf"(?:'?([^'!&]+)'?!)?(?:{_CELL}(?::{_CELL})?)?,?(HEADER)?", re.IGNORECASE)


def worksheet(
    section: Section, path: str, alias: str, fields: list[tuple[Field, int]], writer: Writer
) -> tuple[str, list[str]]:
    """A table of SQL, and the column there of each field, which comes with its position."""
    written, _, path = path.rpartition(";")
    found = _RANGE.fullmatch(written.strip())
    if not found:
        refuse(f"the range {written}", section.head, "write \"'sheet'!A1:H99,HEADER;path\"")
    sheet, left, top, right, bottom, header = found.groups("")
    above = int(top or 1) - 1
    numbers = [_own_column(field) or _number(left or "A") + position - 1 for field, position in fields]
    access = (
        (f"WORKSHEET='{sheet}', " if sheet else "")
        + f"HROWS={int(bool(header))}, "
        + (f"SKIP_ROWS={above}, " if above else "")
    )
    synonym = writer.synonym(section.head, alias, path, access + "TOTAL_ROW=KEEP, EMPTY_ROWS=SKIP, ")
    synonym.suffix = "EXCEL"
    synonym.fields = {f"_{n + 1}": "USAGE=A255V" for n in range(max(*numbers, _number(right)))}
    count = max(int(bottom) - above - bool(header), 0) if bottom else None
    source = synonym.name if count is None else f"(SELECT * FROM {synonym.name} LIMIT {count})"
    return source, [f"_{number}" for number in numbers]


def _own_column(field: Field) -> int:
    letters = field.options.get("SDEF", "").partition("=")[2]
    if not re.fullmatch("[A-Za-z]{0,3}", letters):
        raise fault(f"in SDEF, a column's letter follows the equals sign, not {letters}", field)
    return _number(letters)


def _number(letters: str) -> int:
    return sum((ord(letter) - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters.upper())))
