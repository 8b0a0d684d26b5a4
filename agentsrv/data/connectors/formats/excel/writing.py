"""Writes an Excel workbook."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from decimal import Decimal
from typing import Any, ClassVar

from msgspec import Struct, structs

from agentsrv.data.connectors.base import Writer
from agentsrv.data.connectors.holds import synonym_for
from agentsrv.data.core.duckdb_session import execute
from agentsrv.data.core.relation import Column, Relation
from agentsrv.data.core.workspace import Workspace
from agentsrv.result_rows import WORKBOOK
from agentsrv.worksheets.writing import MOST_DIGITS, check_size, write_text
from fexlang.formats import Format, Kind
from fexlang.synonyms.model import Synonym

_SMALLEST, _LARGEST = 2.2251e-308, 9.99999999999999e307


class Workbook(Writer, Struct, frozen=True):
    """One sheet of typed cells under a row of names. Text is always text, never a formula or a link."""

    ending: str = ".xlsx"
    media_type: str = WORKBOOK
    is_text: ClassVar[bool] = False

    def write(self, relation: Relation, path: str, workspace: Workspace) -> int:
        columns, count = relation.columns, 0
        check_size(0, len(columns))
        with new_workbook(path, workspace) as book:
            sheet, bold = book.add_worksheet(), book.add_format({"bold": True})
            styles = [book.add_format({"num_format": cell_format(column.format)}) for column in columns]
            sheet.freeze_panes(1, 0)
            for index, column in enumerate(columns):
                sheet.set_column(index, index, min(max(column.format.display_width, len(column.name)), 50) + 2)
                write_text(sheet, 0, index, column.name, bold)
            for count, row in enumerate(execute(workspace, relation.query), 1):
                check_size(count, len(columns))
                for index, value in enumerate(row):
                    write_cell(sheet, count, index, value, styles[index])
        return count

    def synonym(self, columns: tuple[Column, ...]) -> Synonym:
        return synonym_for([structs.replace(column, title="") for column in columns], "EXCEL")


@contextmanager
def new_workbook(path: str, workspace: Workspace) -> Iterator[Any]:
    """An XlsxWriter workbook, whose rows must be written in order."""
    import xlsxwriter

    scratch = workspace.work_file(".sheets")
    scratch.mkdir()
    try:
        with xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": str(scratch), "use_zip64": True}) as book:
            yield book
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None


def write_cell(sheet: Any, row: int, column: int, value: Any, style: Any) -> None:
    """A number or a date that Excel could not hold exactly is written as text."""
    if value is None:
        return
    if isinstance(value, date) and value.year > 1900 and not getattr(value, "microsecond", 0) % 1000:
        sheet.write_datetime(row, column, value, style)
    elif isinstance(value, float) and (not value or _SMALLEST <= abs(value) <= _LARGEST):
        sheet.write_number(row, column, value, style)
    elif isinstance(value, int | Decimal) and _significant_digits(value) <= MOST_DIGITS:
        sheet.write_number(row, column, float(value), style)
    else:
        write_text(sheet, row, column, str(value), None)


def _significant_digits(number: int | Decimal) -> int:
    return len(f"{Decimal(number):f}".replace(".", "").strip("-0"))


def cell_format(format: Format) -> str:
    if format.kind is Kind.DATETIME:
        return "yyyy-mm-dd hh:mm:ss"
    if format.kind is Kind.DATE:
        return "yyyy-mm-dd"
    decimals = "." + "0" * format.decimals if format.decimals and format.kind is not Kind.INTEGER else ""
    return ("#,##0" if "C" in format.options else "0") + decimals
