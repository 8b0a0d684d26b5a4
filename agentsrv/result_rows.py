"""The kinds of result that hold rows, for whoever reads them back."""

import csv
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from urllib.parse import quote, unquote

CSV, TABS = "text/csv", "text/tab-separated-values"
JSON, JSON_LINES, PARQUET = "application/json", "application/x-ndjson", "application/vnd.apache.parquet"
WORKBOOK = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


class Layout(NamedTuple):
    """A result's media type, and what else a reader of its rows must know."""

    media_type: str
    has_titles: bool = True
    delimiter: str = ","
    """Of CSV."""

    @property
    def stored(self) -> str:
        """Spell it as a media type with parameters."""
        header = "" if self.has_titles else ";header=absent"
        delimiter = f";delimiter={quote(self.delimiter)}" if self.media_type == CSV and self.delimiter != "," else ""
        return self.media_type + header + delimiter

    @classmethod
    def of(cls, stored: str) -> "Layout":
        media_type, *given = stored.split(";")
        parameters = dict(each.partition("=")[::2] for each in given)
        return cls(media_type, "header" not in parameters, unquote(parameters.get("delimiter", ",")))


def is_text(media_type: str) -> bool:
    return media_type.startswith("text/") or "json" in media_type


def delimited_rows(lines: Iterable[str], layout: Layout) -> Iterator[list[str]]:
    """Read the rows of CSV or TABS, with their titles if they have any."""
    if len(layout.delimiter) > 1:
        raise csv.Error("its delimiter has several characters")
    if layout.media_type == CSV:
        return csv.reader(lines, delimiter=layout.delimiter)
    # FORMAT TAB doubles quotes, but encloses nothing in them.
    return csv.reader((line.replace('""', '"') for line in lines), delimiter="\t", quoting=csv.QUOTE_NONE)
