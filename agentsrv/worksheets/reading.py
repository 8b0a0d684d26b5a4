"""Reads a worksheet's cells as text."""

import logging
import re
from functools import partial

from agentsrv.worksheets.numbers import respell_numbers
from agentsrv.worksheets.times import respell_times, time_in
from fexlang.errors import Code, FexError, suggestion

_MIDNIGHT = re.compile(r"\d{4}-\d\d-\d\d 00:00:00")
_EXCEL_ERRORS = {"Div0": "#DIV/0!", "NA": "#N/A", "Name": "#NAME?", "Null": "#NULL!", "Num": "#NUM!", "Ref": "#REF!"}


def read_columns(content: bytes, name: str = "", most_rows: int | None = None) -> list[list[str]]:
    """Read the columns of a workbook's worksheet of that name, or of its first."""
    import fastexcel

    logging.getLogger("fastexcel").setLevel(logging.ERROR)  # it warns of each column that has no values
    try:
        book = fastexcel.read_excel(content)
        sheets = {sheet.upper(): sheet for sheet in book.sheet_names}
        if name and name.upper() not in sheets:
            raise FexError(Code.BAD_SYNONYM, f"there is no worksheet {name}{suggestion(name, sheets.values())}")
        chosen = sheets[name.upper()] if name else 0
        load = partial(book.load_sheet, chosen, header_row=None, skip_rows=0, n_rows=most_rows)
        texts, errors = load(dtypes="string").to_arrow_with_errors()
    except fastexcel.FastExcelError as error:
        cause = str(error).partition("\n")[0]
        # fastexcel tells these apart only by a file's ending, which may be wrong or absent.
        if "Cannot detect file format" in cause:
            cause = "it needs a password, is damaged, or is another kind of file"
        raise FexError(Code.RECORD_UNREADABLE, f"this is not an Excel workbook that can be read: {cause}") from None
    columns = [list(map(_cell, column.to_pylist())) for column in texts.columns]
    respell_numbers(columns, load)
    respell_times(columns, load)
    for fault in errors.errors if errors else ():
        row, column = fault.position
        kind = fault.detail.rpartition("(")[2].rstrip(")'")
        columns[column][row] = time_in(fault.detail) or _EXCEL_ERRORS.get(kind, "#VALUE!")
    return columns


def _cell(text: str | None) -> str:
    if text is None:
        return ""
    return text[:10] if _MIDNIGHT.fullmatch(text) else text.strip(" ")
