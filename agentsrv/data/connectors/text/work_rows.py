"""Rows that we have written out ourselves, under titles that may carry a format: `QTY/I5`."""

import re
from collections.abc import Sequence

from msgspec import structs

from agentsrv.data.connectors.text.decoding import Habits
from agentsrv.data.connectors.text.delimited import Delimited
from agentsrv.data.connectors.text.source import TextSource
from agentsrv.data.connectors.text.without_master import typed_rows
from agentsrv.data.core.clock import first_year
from agentsrv.data.core.workspace import Workspace
from fexlang.errors import Code, FexError
from fexlang.formats import Format, find_format


def literal_rows(path: str, written_titles: Sequence[str], workspace: Workspace) -> TextSource:
    """A column without a format is typed as in a file with no Master."""
    titles, formats = zip(*map(_title_and_format, written_titles), strict=True)
    source = typed_rows(path, Delimited(len(titles), keeps_blanks=True), titles, workspace)
    return _with_formats(source, formats) if any(formats) else source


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
