"""The layout of an Excel worksheet."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from functools import lru_cache
from itertools import islice

from msgspec import Struct

from agentsrv.data.connectors.text.records import Record, fitted, without_totals
from agentsrv.data.core.file_versions import Version, version_of
from fexlang.errors import Code, FexError, suggestion

_EXCEL_ERRORS = {"Div0": "#DIV/0!", "NA": "#N/A", "Name": "#NAME?", "Null": "#NULL!", "Num": "#NUM!", "Ref": "#REF!"}


class Sheet(Struct, frozen=True, tag=True):
    """A worksheet, by default the first. Its rows are the lines of messages."""

    count: int = 0
    name: str = ""
    header: bool = True
    skip: int = 0
    skips_empty_rows: bool = True
    keeps_blanks: bool = False
    skips_totals: bool = False

    def rows(self, path: str) -> Generator[Record, None, None]:
        cells = _kept_cells(version_of(path), self.name)
        for number, row in islice(enumerate(zip(*cells, strict=True), 1), self.skip, None):
            if any(row):
                yield Record(number, ",".join(row), [*row, *[""] * (self.count - len(row))])

    def records(self, path: str) -> Iterator[Record]:
        records = fitted(islice(self.rows(path), self.header, None), self)
        return without_totals(records) if self.skips_totals else records

    def last_record(self, path: str) -> Record | None:
        return next(iter(deque(fitted(self.rows(path), self), 1)), None)

    def table(self, path: str, types: Sequence[str]) -> None:
        return None

    def can_trim(self, path: str) -> bool:
        return True


@lru_cache(4)
def _kept_cells(version: Version, name: str) -> list[list[str]]:
    """A request goes through a sheet several times."""
    return _cells(version.path, name)


def forget_sheets() -> None:
    _kept_cells.cache_clear()


def sheet_names(path: str) -> list[str]:
    import fastexcel

    with open(path, "rb") as file:
        return fastexcel.read_excel(file.read()).sheet_names


def _cells(path: str, name: str) -> list[list[str]]:
    """The sheet's columns, as text."""
    import fastexcel

    try:
        with open(path, "rb") as file:
            book = fastexcel.read_excel(file.read())
        sheets = {sheet.upper(): sheet for sheet in book.sheet_names}
        if name and name.upper() not in sheets:
            raise FexError(Code.BAD_SYNONYM, f"there is no worksheet {name}{suggestion(name, sheets.values())}")
        chosen = sheets[name.upper()] if name else 0
        texts, errors = book.load_sheet(chosen, header_row=None, skip_rows=0, dtypes="string").to_arrow_with_errors()
        numbers = book.load_sheet(chosen, header_row=None, skip_rows=0, dtypes="float").to_arrow()
    except fastexcel.FastExcelError as error:
        cause = str(error).partition("\n")[0]
        raise FexError(Code.RECORD_UNREADABLE, f"this is not an Excel workbook that can be read: {cause}") from None
    columns = [
        list(map(_cell, a.to_pylist(), b.to_pylist())) for a, b in zip(texts.columns, numbers.columns, strict=True)
    ]
    for fault in errors.errors if errors else ():
        row, column = fault.position
        columns[column][row] = _EXCEL_ERRORS.get(fault.detail.rpartition("(")[2].rstrip(")'"), "#VALUE!")
    return columns


def _cell(text: str | None, number: float | None) -> str:
    """fastexcel's text of a number stops at nine decimals, where Excel keeps fifteen digits."""
    if text is None:
        return ""
    if number is not None and text not in ("true", "false") and number == number and float(text) != number:
        return f"{number:.15g}"
    return text.strip(" ").removesuffix(" 00:00:00")
