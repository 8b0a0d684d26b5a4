"""A worksheet's limits, and the writing of a cell of text."""

from typing import Any

from fexlang.errors import Code, FexError

MOST_DIGITS = 15
_MOST_ROWS, _MOST_COLUMNS, _LONGEST_CELL = 1_048_575, 16_384, 32_767


def check_size(rows: int, columns: int) -> None:
    if columns > _MOST_COLUMNS:
        raise FexError(Code.LIMIT_EXCEEDED, f"a worksheet has {_MOST_COLUMNS:,} columns at most")
    if rows > _MOST_ROWS:
        raise FexError(Code.LIMIT_EXCEEDED, f"a worksheet has {_MOST_ROWS:,} rows of data at most")


def write_text(sheet: Any, row: int, column: int, text: str, style: Any) -> None:
    """Write a cell as text, and so never as a formula or a link."""
    if len(text) > _LONGEST_CELL:
        raise FexError(
            Code.LIMIT_EXCEEDED, f"a cell has {_LONGEST_CELL:,} characters at most; row {row} has {len(text):,}"
        )
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter takes such text for its own markup of rich text, unless it comes in pieces.
        sheet.write_rich_string(row, column, "<", "r", text[2:])
    else:
        sheet.write_string(row, column, text, style)
