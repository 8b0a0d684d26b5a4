"""WORK TABLE, which makes a HOLD file of rows that the procedure spells out."""

import csv
import re
from collections.abc import Iterator

from msgspec import structs

from agentsrv.data.clock import first_year
from agentsrv.data.database import sql_of
from agentsrv.data.holds import hold_query
from agentsrv.data.sources.decoding import Habits
from agentsrv.data.sources.delimited import Delimited
from agentsrv.data.sources.lookup import hold_key
from agentsrv.data.sources.records import Record, fitted
from agentsrv.data.sources.textfile import TextSource
from agentsrv.data.sources.undescribed import typed_rows
from agentsrv.data.workspace import Workspace
from fexlang.errors import Code, FexError
from fexlang.formats import Format, find_format
from fexlang.stack import Command
from fexlang.values import plain

_OPENING = re.compile(r"\s*WORK\s+TABLE\s+([\w$#@/-]+)\s*", re.IGNORECASE)


def work_table(command: Command, workspace: Workspace) -> None:
    opening, *lines, _ = command.text.split("\n")
    named = _OPENING.fullmatch(structs.replace(command, text=opening).as_code().text)
    if not named:
        raise FexError(Code.SYNTAX_ERROR, "write WORK TABLE name, then a line of titles, the rows and END", offset=0)
    header, *rows = _records(lines, command)
    titles, formats = zip(*map(_title_and_format, header.items), strict=True)
    path = workspace.work_file(".csv")
    lines_in_file, line = {}, 2
    with open(path, "w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n")
        writer.writerow([" ".join(title.splitlines()) for title in titles])
        for row in rows:
            writer.writerow(row.items)
            lines_in_file[line] = row.line
            line += 1 + sum(len(re.findall(r"\r\n?|\n", item)) for item in row.items)
    source = typed_rows(str(path), Delimited(len(titles), keeps_blanks=True), titles, workspace)
    try:
        relation = (_with_formats(source, formats) if any(formats) else source).relation()
    except FexError as error:
        if error.code == Code.RECORD_UNREADABLE:
            error.places = [command.places[lines_in_file[error.places[0].line]]]
        raise
    workspace.keep(hold_key(named[1]), hold_query(relation.columns, sql_of(relation.query), workspace))
    path.unlink()


def _records(lines: list[str], command: Command) -> Iterator[Record]:
    """Holes are filled after the cells are cut, so that a value from outside is one cell whatever it holds."""
    records = Delimited().split(enumerate([f"{line}\n" for line in lines], 1))
    header = next(records, None)
    if header is None:
        raise FexError(Code.SYNTAX_ERROR, "a WORK TABLE needs a line of titles", offset=0)
    for record in (header, *fitted(records, Delimited(len(header.items)))):
        if record.fault:
            raise FexError(Code.RECORD_UNREADABLE, record.fault, place=command.places[record.line])
        yield record._replace(items=[plain(command.fill(item)).rstrip(" ") for item in record.items])


def _title_and_format(written: str) -> tuple[str, Format | None]:
    title, slash, spelling = written.rpartition("/")
    format = find_format(spelling) if slash else None
    if slash and format is None and re.fullmatch(r"\s*[A-Za-z]\d.*", spelling):
        raise FexError(Code.BAD_FORMAT, f"in the title {written}, {spelling} is not a format", offset=0)
    return (title.strip(), format) if format else (written, None)


def _with_formats(source: TextSource, formats: tuple[Format | None, ...]) -> TextSource:
    segment = source.synonym.segments[0]
    fields = [
        structs.replace(field, usage=format, actual="", date_pattern="") if format else field
        for field, format in zip(segment.fields, formats, strict=True)
    ]
    synonym = structs.replace(source.synonym, segments=(structs.replace(segment, fields=tuple(fields)),))
    habits = Habits(first_year=first_year(source.workspace.setting))
    return TextSource(synonym, source.workspace, source.file, tuple(range(len(fields))), habits)
