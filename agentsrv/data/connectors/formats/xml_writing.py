"""Writes FORMAT XML: a description of the columns, and then a table of rows and cells."""

import shutil
from xml.sax.saxutils import quoteattr

from msgspec import Struct

from agentsrv.data.connectors.base import Writer
from agentsrv.data.connectors.formats.text_writing import refusal, typed_values, write_lines
from agentsrv.data.core.duckdb_session import literal, sql_of
from agentsrv.data.core.relation import Column, Relation
from agentsrv.data.core.types import Typed
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.expressions.display import portable

_NOT_IN_XML = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x{fffe}\x{ffff}]"
_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"}


class XmlTable(Writer, Struct, frozen=True):
    ending: str = ".xml"
    media_type: str = "application/xml"

    def write(self, relation: Relation, path: str, workspace: Workspace) -> int:
        cells = ", ".join(_cell(index, *each) for index, each in enumerate(typed_values(relation.columns)))
        row = f"""concat('<tr linetype="data" linenum="', row_number() OVER (), '">', {cells}, '</tr>')"""
        # The opening tells how many rows there are, so they are written first.
        workspace.reading.scratch.append(rows_path := str(workspace.work_file(".rows")))
        count = write_lines(relation, row, rows_path, workspace)
        opening = [
            '<?xml version="1.0" encoding="UTF-8"?>',
            '<fxf version="1.0" data="hold">',
            f'<report lines="{count}" columns="{len(relation.columns)}" rows="{count}">',
            "<column_desc>",
            *(_description(index, column) for index, column in enumerate(relation.columns)),
            "</column_desc>",
            "<table>\n",
        ]
        with open(path, "wb") as file, open(rows_path, "rb") as rows:
            file.write("\n".join(opening).encode())
            shutil.copyfileobj(rows, file)
            file.write(b"</table>\n</report>\n</fxf>\n")
        return count


def _description(index: int, column: Column) -> str:
    format = column.format
    attributes = {"colnum": f"c{index}", "fieldname": column.name, "alias": column.alias, "title": column.title}
    attributes |= {"width": str(format.width), "focus_format": format.spelling}
    return f"<col {' '.join(f'{name}={quoteattr(value)}' for name, value in attributes.items())}/>"


def _cell(index: int, column: Column, value: Typed) -> str:
    text = escaped = sql_of(portable(value))
    for sign, entity in _ESCAPES.items():
        escaped = f"replace({escaped}, {literal(sign)}, '{entity}')"
    failure = refusal(column, text, "holds a control character, which XML cannot; use FORMAT JSON")
    checked = f"CASE WHEN regexp_matches({text}, '{_NOT_IN_XML}') THEN {failure} ELSE {escaped} END"
    # Programs that read the vendor's files take a number from this attribute.
    raw = f"""' rawvalue="' || {escaped} || '"', """ if column.format.numeric else ""
    return f"""'<td colnum="c{index}"', {raw}'>', {checked}, '</td>'"""
