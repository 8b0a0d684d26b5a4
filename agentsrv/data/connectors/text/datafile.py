"""One version of a text file, with its layout."""

import re
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from msgspec import Struct

from agentsrv.data.connectors.text.decoding import Decoder
from agentsrv.data.connectors.text.delimited import Delimited
from agentsrv.data.connectors.text.json_records import Json
from agentsrv.data.connectors.text.record_shapes import suits
from agentsrv.data.connectors.text.records import DUCKDB_ENCODINGS, UTF_8, Layout, Record, item, open_text
from agentsrv.data.connectors.text.staging import Staged
from agentsrv.data.core.duckdb_session import QueryError, threads
from agentsrv.data.core.file_versions import Version
from agentsrv.data.core.workspace import Workspace
from fexlang.errors import Code, FexError, Place

if TYPE_CHECKING:
    from agentsrv.data.connectors.text.arrow_table import ArrowTable

_WORTH_ARROW = 32 << 20
"""Loading Arrow takes about as long as it saves on a file of this size."""
_MOST_ARROW_THREADS = 8
"""About an eighth of the work on a block holds Python's lock, so with more threads DuckDB's own reader should win."""
_ARROW_SIGN = re.compile(r"[\x01-\t!-~]")
_ARROW_ENCODING = re.compile(r"utf-8-sig|iso8859-\d+|cp125\d")


class DataFile(Struct, frozen=True):
    version: Version
    shown: str
    """Its path in messages."""
    layout: Layout
    encoding: str

    def text_table(self) -> str | None:
        return self.layout.table(self.version.path, ["VARCHAR"] * self.layout.count)

    def arrow_table(
        self, workspace: Workspace, checked: Iterable[Decoder], needed: Collection[Decoder]
    ) -> "ArrowTable | None":
        """None if the file does not suit Arrow, or its start does not."""
        layout, cores = self.layout, threads(workspace)
        if not isinstance(layout, Delimited) or not _suits_arrow(layout):
            return None
        # Any other encoding would go through Python, which is slow enough to repay loading Arrow at once.
        if layout.encoding in DUCKDB_ENCODINGS and (self.version.size < _WORTH_ARROW or cores > _MOST_ARROW_THREADS):
            return None
        from agentsrv.data.connectors.text.arrow_table import ArrowTable

        table = ArrowTable(layout, self.version.path, checked, needed, cores)
        return table if table.starts_well() else None

    @property
    def is_worth_sifting(self) -> bool:
        layout = self.layout
        if self.version.size < _WORTH_ARROW or self.encoding != UTF_8:
            return False
        return layout.may_be_flat if isinstance(layout, Json) else isinstance(layout, Delimited) and suits(layout)

    def staged(self, workspace: Workspace) -> Staged:
        path = self.version.path
        return workspace.reading.once(self, lambda: Staged(self.layout, path, self.encoding, workspace))

    def is_empty_row(self) -> str:
        items = ", ".join(map(item, range(self.layout.count)))
        return f"CASE WHEN t0 IS NULL OR starts_with(t0, ' ') THEN trim(concat({items}), ' ') = '' ELSE false END"

    def line_of(self, position: int, value: str) -> int:
        """The line of the first record that has this item, blanks aside; 0 if none has."""
        layout, path = self.layout, self.version.path
        records = layout.records_holding(path, value) if isinstance(layout, Delimited) else layout.records(path)
        return next((each.line for each in records if not each.fault and each.items[position].strip(" ") == value), 0)

    def last_line_with(self, text: str) -> int:
        with open_text(self.version.path, self.encoding) as file:
            return max((number for number, line in enumerate(file, 1) if text in line), default=0)

    def first_misshapen(self) -> Record | None:
        layout, path = self.layout, self.version.path
        records = layout.doubtful_records(path) if isinstance(layout, Delimited) else layout.records(path)
        return next((record for record in records if record.fault), None)

    def fault(self, line: int, message: str, code: int = Code.RECORD_UNREADABLE) -> FexError:
        return FexError(code, message, place=Place(self.shown, line))


def _suits_arrow(layout: Delimited) -> bool:
    if layout.record_delimiter or layout.skips_totals or layout.count == 1:
        return False
    signs = all(map(_ARROW_SIGN.fullmatch, (layout.delimiter, layout.enclosure or '"')))
    return signs and bool(_ARROW_ENCODING.fullmatch(layout.encoding))


def irregular(error: QueryError) -> bool:
    """Whether a query on a layout's `table` failed because of what the file holds."""
    return error.code in (Code.BAD_REQUEST, Code.RESULT_DOES_NOT_FIT)
