"""Excel workbooks, and OpenDocument's: one worksheet is the table."""

from collections.abc import Generator
from functools import lru_cache
from itertools import islice

from agentsrv.data.connectors.base import Choices, FileFormat, InputFile, Source, Writer
from agentsrv.data.connectors.formats.excel.writing import Workbook
from agentsrv.data.connectors.text.cache import remembered
from agentsrv.data.connectors.text.cells import Cells
from agentsrv.data.connectors.text.records import Record
from agentsrv.data.connectors.text.table_finding import sample_of
from agentsrv.data.connectors.text.with_master import rows_option, text_source, yes_option
from agentsrv.data.connectors.text.without_master import inferred_source
from agentsrv.data.core.file_versions import Version, version_of
from agentsrv.data.core.workspace import Workspace
from agentsrv.worksheets.reading import read_columns
from fexlang.destinations import Destination
from fexlang.synonyms.model import Attributes, Synonym


class Excel(FileFormat):
    def read(self, synonym: Synonym, file: InputFile, workspace: Workspace) -> Source:
        workspace.when_idle(_forget_sheets)
        segment = synonym.segments[0]
        heading_rows = rows_option(segment, "HROWS", int(yes_option(segment, "HEADER", True)))
        skip = rows_option(segment, "SKIP_ROWS", 0) + max(heading_rows - 1, 0)
        sheet = Sheet(len(segment.fields), heading_rows > 0, skip, name=segment.option("WORKSHEET"))
        return text_source(synonym, file, sheet, workspace)

    def describe(self, file: InputFile, choices: Choices, workspace: Workspace) -> Source:
        workspace.when_idle(_forget_sheets)
        if not choices.worksheet:
            remembered(workspace, file.version, ("cover", file.shown), bool, lambda: _warn_of_cover(file, workspace))
        return inferred_source(file, "EXCEL", Sheet(name=choices.worksheet), choices.encoding, workspace)

    def writer(self, destination: Destination, workspace: Workspace) -> Writer:
        return Workbook()


EXCEL = Excel()


class Sheet(Cells, frozen=True):
    """A worksheet, by default the first."""

    name: str = ""

    @property
    def access(self) -> Attributes:
        return (("WORKSHEET", self.name),)

    def rows(self, path: str) -> Generator[Record, None, None]:
        cells = _cells(version_of(path), self.name)
        for number, row in islice(enumerate(zip(*cells, strict=True), 1), self.skip, None):
            if any(row):
                yield Record(number, ",".join(row), [*row, *[""] * (self.count - len(row))])


def _warn_of_cover(file: InputFile, workspace: Workspace) -> bool:
    """Whether the first worksheet may be only a cover. If so, the log says how to read another."""
    import fastexcel

    if any(sum(map(bool, row.items)) > 1 for row in sample_of(Sheet().rows(file.version.path))):
        return False
    with open(file.version.path, "rb") as book:
        first, *others = fastexcel.read_excel(book.read()).sheet_names
    if others:
        advice = f"for another, write CREATE SYNONYM name FOR 'path' WORKSHEET '{others[0]}'"
        workspace.log("warning", [f"{file.shown}: only the worksheet {first} is read; {advice}"])
    return bool(others)


@lru_cache(4)
def _cells(version: Version, name: str) -> list[list[str]]:
    """The sheet's columns, as text. They are kept, since a request goes through a sheet several times."""
    with open(version.path, "rb") as file:
        return read_columns(file.read(), name)


_forget_sheets = _cells.cache_clear
