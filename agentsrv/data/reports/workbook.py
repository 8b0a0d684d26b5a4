"""Lays a report out as a workbook. Amounts are numbers, and all else is the text that the report shows."""

from decimal import Decimal, InvalidOperation
from itertools import chain

from agentsrv.data.connectors.formats.excel.writing import cell_format, new_workbook, write_cell
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.reports.report import Cells, Report, ReportColumn
from agentsrv.data.reports.text import title_rows
from agentsrv.worksheets.writing import check_size, write_text
from fexlang.formats import Kind


def write_workbook(report: Report, path: str, workspace: Workspace) -> None:
    """The report must have been built with `plain_amounts`."""
    columns = report.columns
    check_size(0, len(columns))
    with new_workbook(path, workspace) as book:
        sheet, bold = book.add_worksheet(), book.add_format({"bold": True})
        styles = {
            total: [book.add_format({"num_format": cell_format(each.format), "bold": total}) for each in columns]
            for total in (False, True)
        }
        for index, column in enumerate(columns):
            sheet.set_column(index, index, min(max(column.width, *map(len, column.title)), 50) + 4)
        for row, line in enumerate(chain(report.heading, title_rows(report), report.body)):
            check_size(row, len(columns))
            if isinstance(line, str):
                write_text(sheet, row, 0, line, None)
            elif isinstance(line, Cells):
                for index, text in enumerate(line.texts):
                    write_cell(sheet, row, index, _value(text, columns[index]), styles[line.total][index])
            else:
                for index, title in enumerate(line):
                    write_text(sheet, row, index, title, bold)


def _value(text: str, column: ReportColumn) -> str | float | Decimal | None:
    if not text or not column.numeric:
        return text or None
    try:
        number = Decimal(text)
    except InvalidOperation:
        return text  # the label of a total
    return float(number) if column.format.kind is Kind.FLOAT or not number.is_finite() else number
