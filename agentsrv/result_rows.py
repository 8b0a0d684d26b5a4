"""The kinds of result that hold rows, for whoever reads them back."""

import csv
from collections.abc import Iterable
from typing import Any

CSV, TABS = "text/csv", "text/tab-separated-values"
JSON, JSON_LINES, PARQUET = "application/json", "application/x-ndjson", "application/vnd.apache.parquet"


def is_text(media_type: str) -> bool:
    return media_type.startswith("text/") or "json" in media_type


def for_csv_reader(lines: Iterable[str], media_type: str) -> tuple[Iterable[str], dict[str, Any]]:
    """The lines and the options with which the module `csv` reads CSV or TABS."""
    if media_type == CSV:
        return lines, {}
    # FORMAT TAB doubles quotes, but encloses nothing in them.
    return (line.replace('""', '"') for line in lines), {"delimiter": "\t", "quoting": csv.QUOTE_NONE}
