"""Lays a report out as plain HTML. Everything in it is text, never markup."""

from collections.abc import Iterator, Sequence
from html import escape

from agentsrv.data.reports.report import Report
from agentsrv.data.reports.text import title_rows

_STYLE = """body { font-family: system-ui, sans-serif }
table { border-collapse: collapse }
caption { font-weight: bold; padding-bottom: .5em; text-align: left }
th, td { padding: .2em .6em; text-align: left; white-space: pre-wrap }
thead { border-bottom: 1px solid }
.number { font-variant-numeric: tabular-nums; text-align: right }
.total { border-top: 1px solid #999; font-weight: bold }"""


def page_lines(report: Report) -> Iterator[str]:
    title = escape(next(filter(str.strip, report.heading), "Report").strip())
    yield f'<!DOCTYPE html>\n<html>\n<head>\n<meta charset="utf-8">\n<title>{title}</title>'
    yield f"<style>\n{_STYLE}\n</style>\n</head>\n<body>"
    yield from table_lines(report)
    yield "</body>\n</html>"


def table_lines(report: Report) -> Iterator[str]:
    classes = [' class="number"' if column.numeric else "" for column in report.columns]

    def cells(tag: str, texts: Sequence[str]) -> str:
        return "".join(f"<{tag}{kind}>{escape(text)}</{tag}>" for kind, text in zip(classes, texts, strict=True))

    yield "<table>"
    if report.heading:
        yield f"<caption>{'<br>'.join(map(escape, report.heading))}</caption>"
    yield "<thead>"
    yield from (f"<tr>{cells('th', row)}</tr>" for row in title_rows(report))
    yield "</thead>\n<tbody>"
    for line in report.body:
        if isinstance(line, str):
            yield f'<tr><td colspan="{max(len(classes), 1)}">{escape(line)}</td></tr>'
        else:
            yield ('<tr class="total">' if line.total else "<tr>") + cells("td", line.texts) + "</tr>"
    yield "</tbody>\n</table>"
