"""The names of the engines, file formats and locations: ours, and those that installed packages add.

A name is a SUFFIX or FORMAT in capitals (`CSV`), a file ending (`.csv`), or a URL's scheme (`postgresql:`).
A package adds one as an entry point in the group `agentsrv.engines`, `agentsrv.formats` or `agentsrv.locations`.
"""

from functools import cache
from typing import Literal, NamedTuple

Kind = Literal["engines", "formats", "locations"]


class _Format(NamedTuple):
    """A file format's names, with blanks between them."""

    suffixes: str
    hold_formats: str
    endings: str


_FORMATS = {
    "parquet:FOCUS": _Format("DATREC FOC XFOCUS", "BINARY DATREC FOCUS XFOCUS INTERNAL", ".foc"),
    "parquet:PARQUET": _Format("PARQUET", "PARQUET", ".parquet"),
    "fixed:FIXED": _Format("FIX", "ALPHA", ""),
    "delimited:DELIMITED": _Format("COM COMT TAB TABT DFIX LINES", "COM COMT COMMA TAB TABT DFIX CSV", ".csv .tsv"),
    "json:JSON": _Format("JSON", "JSON", ".json"),
    "json:JSON_LINES": _Format("JSONL", "JSONL", ".jsonl .ndjson"),
    "excel:EXCEL": _Format("EXCEL DIREXCEL XLSX", "XLSX EXL07", ".xlsx .xlsm .xls .ods"),
    "verbatim:VERBATIM": _Format("", "VERBATIM", ""),
}

_OURS: dict[Kind, dict[str, str]] = {
    "engines": {},
    "formats": {name: module for module, names in _FORMATS.items() for name in " ".join(names).split()},
    "locations": {},
}
"""For each name, its module in `agentsrv.data.connectors.<kind>` and the object in that, as `module:name`."""


def reference_of(kind: Kind, name: str) -> str | None:
    """The connector of that kind and name, as `module:name`. None if there is none."""
    if name in _OURS[kind]:
        return f"agentsrv.data.connectors.{kind}.{_OURS[kind][name]}"
    # Reading the entry points takes longer than a small request, so none of our own names waits for it.
    return None if any(name in names for names in _OURS.values()) else installed(kind).get(name)


def own_names(kind: Kind) -> list[str]:
    return list(_OURS[kind])


@cache
def installed(kind: Kind) -> dict[str, str]:
    """The connectors of other packages, by their names."""
    from importlib.metadata import entry_points

    return {each.name: each.value for each in entry_points(group=f"agentsrv.{kind}")}
