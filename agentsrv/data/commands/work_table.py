"""WORK TABLE, which makes a HOLD file of rows that the procedure spells out."""

import csv
import re
from collections.abc import Iterator

from msgspec import structs

from agentsrv.data.connectors.holds import hold_query
from agentsrv.data.connectors.text.delimited import Delimited
from agentsrv.data.connectors.text.records import Record, fitted
from agentsrv.data.connectors.text.work_rows import literal_rows
from agentsrv.data.core.duckdb_session import sql_of
from agentsrv.data.core.workspace import Workspace
from agentsrv.project.finder import hold_key
from agentsrv.state import Hold
from fexlang.errors import Code, FexError
from fexlang.stack import Command
from fexlang.values import plain
from fexlang.work_tables import work_table_name


def hold_work_table(command: Command, workspace: Workspace) -> tuple[str, Hold]:
    """Store the rows in a work file, and return that with the name under which it is to be kept."""
    opening, *lines, _ = command.text.split("\n")
    name = work_table_name(structs.replace(command, text=opening).as_code().text)
    header, *rows = _records(lines, command)
    path = workspace.work_file(".csv")
    lines_in_file, line = {}, 2
    with open(path, "w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n")
        writer.writerow([" ".join(title.splitlines()) for title in header.items])
        for row in rows:
            writer.writerow(row.items)
            lines_in_file[line] = row.line
            line += 1 + sum(len(re.findall(r"\r\n?|\n", item)) for item in row.items)
    try:
        relation = literal_rows(str(path), header.items, workspace).relation()
    except FexError as error:
        if error.code == Code.RECORD_UNREADABLE:
            error.places = [command.places[lines_in_file[error.places[0].line]]]
        raise
    hold = hold_query(relation.columns, sql_of(relation.query), workspace)
    path.unlink()
    return hold_key(name), hold


def _records(lines: list[str], command: Command) -> Iterator[Record]:
    """Cut the lines into cells, and then fill holes, so that a value from outside is one cell whatever it holds."""
    records = Delimited().split(enumerate([f"{line}\n" for line in lines], 1))
    header = next(records, None)
    if header is None:
        raise FexError(Code.SYNTAX_ERROR, "a WORK TABLE needs a line of titles", offset=0)
    for record in (header, *fitted(records, Delimited(len(header.items)))):
        if record.fault:
            raise FexError(Code.RECORD_UNREADABLE, record.fault, place=command.places[record.line])
        yield record._replace(items=[plain(command.fill(item)).rstrip(" ") for item in record.items])
