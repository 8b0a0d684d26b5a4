"""A report that is ready to be laid out."""

from collections.abc import Iterator

from msgspec import Struct

from agentsrv.data.requests.widening import is_amount
from fexlang.formats import Format


class ReportColumn(Struct, frozen=True):
    title: tuple[str, ...]
    """The title's lines."""
    across: tuple[str, ...]
    """The ACROSS values that it stands under."""
    format: Format
    width: int
    """The length of its longest value."""

    @property
    def numeric(self) -> bool:
        return is_amount(self.format)


class Cells(Struct, frozen=True):
    texts: list[str]
    total: bool = False


class Report(Struct, frozen=True):
    heading: list[str]
    across_titles: tuple[str, ...]
    columns: list[ReportColumn]
    body: Iterator[Cells | str]
    """Fetched as it is read, footings included. A `str` is a line that is not set in columns."""
    records: int
    lines: int
