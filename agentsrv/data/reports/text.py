"""Lays a report out in columns of plain text. A column is as wide as its longest value, so nothing is cut."""

from collections.abc import Iterator, Sequence

from agentsrv.data.reports.report import Report, ReportColumn

_GAP = "  "
# A line end or an escape in a value would break the columns, or drive the terminal.
_BLANKED = dict.fromkeys((*range(32), *range(127, 160), 0x2028, 0x2029), " ")


def text_lines(report: Report) -> Iterator[str]:
    return (line.translate(_BLANKED).rstrip() if not line.isprintable() else line.rstrip() for line in _lines(report))


def _lines(report: Report) -> Iterator[str]:
    columns = report.columns
    titles = title_rows(report)
    widths = [max([column.width, 1, *(len(row[index]) for row in titles)]) for index, column in enumerate(columns)]
    layout = _GAP.join(f"%{width if each.numeric else -width}s" for each, width in zip(columns, widths, strict=True))
    yield from report.heading
    if report.heading and columns:
        yield ""
    yield from (layout % tuple(row) for row in titles)
    if columns:
        yield _GAP.join("-" * width for width in widths)
    for line in report.body:
        if isinstance(line, str):
            yield line
        elif columns:
            yield layout % tuple(line.texts)


def title_rows(report: Report) -> list[Sequence[str]]:
    """The ACROSS fields and their values, then the columns' own titles, which sit on the last row."""
    columns = report.columns
    rows: list[Sequence[str]] = []
    for level, title in enumerate(report.across_titles, 1):
        starts = [_starts_set(columns, index, level) for index in range(len(columns))]
        if any(starts):
            rows.append([title if index == starts.index(True) else "" for index in range(len(columns))])
            rows.append([each.across[level - 1] if start else "" for each, start in zip(columns, starts, strict=True)])
    height = max((len(column.title) for column in columns), default=0)
    return rows + list(zip(*(("",) * (height - len(column.title)) + column.title for column in columns), strict=True))


def _starts_set(columns: list[ReportColumn], index: int, level: int) -> bool:
    values = columns[index].across[:level]
    return bool(values) and (index == 0 or columns[index - 1].across[:level] != values)
