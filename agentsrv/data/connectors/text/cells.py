"""The layout of a file whose format's own code cuts it into rows of text, as a worksheet's does."""

from collections import deque
from collections.abc import Generator, Iterator
from itertools import islice

from msgspec import Struct

from agentsrv.data.connectors.text.records import LAST_ROWS, Record, fitted, without_notes, without_totals
from fexlang.synonyms.model import Attributes


class Cells(Struct, frozen=True):
    """A subclass gives `rows`. Headers, types and bad records are then dealt with as in a delimited file."""

    count: int = 0
    header: bool = True
    skip: int = 0
    """Rows above the header."""
    skips_empty_rows: bool = True
    skips_totals: bool = False
    notes: int = 0
    """How many rows below the table are left out, not counting empty ones."""

    def rows(self, path: str) -> Generator[Record, None, None]:
        """The rows after the first `skip`, with the numbers that messages give as their lines."""
        raise NotImplementedError

    @property
    def access(self) -> Attributes:
        """What an Access File must say for the subclass's own attributes."""
        return ()

    def records(self, path: str) -> Iterator[Record]:
        rows = islice(self.rows(path), self.header, None)
        records = fitted(without_notes(rows, self.notes) if self.notes or self.skips_totals else rows, self)
        return without_totals(records) if self.skips_totals else records

    def last_record(self, path: str) -> Record | None:
        return next(fitted(iter(self.last_rows(path)[self.notes :]), self), None)

    def last_rows(self, path: str) -> list[Record]:
        """The last rows that are not empty, from the last one up."""
        return list(deque(self.rows(path), LAST_ROWS))[::-1]
