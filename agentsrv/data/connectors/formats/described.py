"""Reads a text file or a workbook as its synonym says."""

import codecs
import re
from contextlib import closing
from itertools import chain

from msgspec import structs

from agentsrv.data.connectors.text import total_rows
from agentsrv.data.connectors.text.binary import binary_layout, is_binary
from agentsrv.data.connectors.text.cache import remembered
from agentsrv.data.connectors.text.datafile import DataFile
from agentsrv.data.connectors.text.decoding import Habits
from agentsrv.data.connectors.text.delimited import Delimited
from agentsrv.data.connectors.text.fixed import LENGTH_DIGITS, CommaDollar, Fixed
from agentsrv.data.connectors.text.headers import named_header, positions_by_header
from agentsrv.data.connectors.text.json_records import Json
from agentsrv.data.connectors.text.lines import Lines
from agentsrv.data.connectors.text.records import UTF_8, Layout, Record, looks_like_totals, open_text
from agentsrv.data.connectors.text.sheets import Sheet
from agentsrv.data.connectors.text.spellings import NOTATIONS, OLD_NOTATIONS, POINT
from agentsrv.data.connectors.text.textfile import TextSource
from agentsrv.data.core.clock import first_year
from agentsrv.data.core.file_versions import Version
from agentsrv.data.core.workspace import Workspace
from agentsrv.state import FileDef
from fexlang.errors import Code, FexError, Place
from fexlang.synonyms.model import Field, Segment, Synonym
from fexlang.synonyms.support import EXCEL_SUFFIXES

_CODEPAGES = {
    "65001": "utf-8",
    "137": "cp1252",
    "37": "cp037",
    "1200": "utf-16",
    "1201": "utf-16-be",
    "28591": "latin-1",
}
_FIXED_ACTUAL = re.compile(r"[AZ]([0-9]+)(?:\.[0-9]+)?(W(?![A-Z]))?(?!V)[A-Z]*")
_PSEUDO_FIELDS = ("DELIMITER", "ENCLOSURE")


def text_source(
    synonym: Synonym, version: Version, shown: str, filedef: FileDef | None, workspace: Workspace, *, ours: bool = False
) -> TextSource:
    """`ours` says that this agent made the synonym."""
    synonym = _without_pseudo_fields(synonym)
    segment, encoding = synonym.segments[0], encoding_of(synonym.codepage)
    layout = _layout(synonym, version.path, encoding, filedef)
    positions = tuple(range(len(segment.fields)))
    if isinstance(layout, Delimited | Sheet) and layout.header:
        layout, positions = _by_header(layout, segment.fields, version, workspace)
    notation = segment.option("CDN", POINT).upper()
    notation = OLD_NOTATIONS.get(notation, notation)
    if notation not in NOTATIONS:
        raise FexError(Code.BAD_SYNONYM, f"CDN is one of {', '.join(NOTATIONS)}, not {notation}")
    habits = Habits(
        notation,
        first_year(workspace.setting),
        segment.option("NODATA", "" if synonym.null_flags else "."),
        padded=isinstance(layout, Fixed),
        doubled_quotes=segment.option("QUOTES").upper() == "DOUBLED",
        forgives_dates=workspace.setting("ALLOWCVTERR") == "ON",
    )
    total_row = segment.option("TOTAL_ROW", workspace.setting("TOTAL_ROW")).upper()
    if total_row not in ("AUTO", "SKIP", "KEEP"):
        raise FexError(Code.BAD_SYNONYM, f"in the Access File, TOTAL_ROW is AUTO, SKIP or KEEP, not {total_row}")
    source = TextSource(synonym, workspace, DataFile(version, shown, layout, encoding), positions, habits)
    if total_row == "KEEP" or not isinstance(layout, Delimited | Sheet | Lines):
        return source
    if isinstance(layout, Lines) and not layout.header:
        return source
    if total_row == "AUTO" and (ours or not layout.header):
        return source
    above = structs.replace(source.file, layout=structs.replace(layout, skips_totals=True))

    def totals() -> list[Record]:
        last = layout.last_record(version.path)
        if not last or not looks_like_totals(last):
            return []
        return [] if total_rows.judge(last, above, source.decoders, workspace) == "data" else [last]

    found = remembered(workspace, version, ("totals", layout, source.decoders), list[Record], totals)
    # A Master's user may want the row, to check the others against, so it is never left out unasked.
    if found and total_row == "AUTO":
        raise total_rows.refusal(found[0], source.file)
    return TextSource(synonym, workspace, above, positions, habits) if found else source


def encoding_of(codepage: str) -> str:
    """Python's name for a CODEPAGE, which is a number or the name of an encoding."""
    try:
        name = codecs.lookup(
            _CODEPAGES.get(codepage, f"cp{codepage}" if codepage.isdigit() else codepage or "utf-8")
        ).name
        b"".decode(name) + "a".encode(name).decode(name)
    except (LookupError, ValueError):
        message = f"there is no CODEPAGE {codepage}; give a number such as 1252 or 65001, or a name such as UTF-16"
        raise FexError(Code.BAD_SYNONYM, message) from None
    return UTF_8 if name == "utf-8" else name


def sign_of(written: str) -> str:
    """A delimiter as an Access File spells it: itself, TAB, or in hexadecimal."""
    if re.fullmatch(r"(0x[0-7][0-9a-f] ?)+|0x([0-7][0-9a-f])+", written, re.IGNORECASE):
        return bytes.fromhex(re.sub("0[xX]", "", written)).decode()
    return "\t" if written.upper() == "TAB" else written


def _layout(synonym: Synonym, path: str, encoding: str, filedef: FileDef | None) -> Layout:
    suffix, segment = synonym.suffix, synonym.segments[0]
    fields, skip = segment.fields, _number(segment, "SKIP_ROWS", 0)
    if synonym.null_flags or (suffix == "FIX" and is_binary(fields)):
        return binary_layout(synonym, path, encoding, filedef.record_length if filedef else 0)
    if suffix == "FIX":
        return _fixed(fields, path, encoding, filedef)
    if suffix == "LINES":
        signs = sign_of(segment.option("DELIMITER")), sign_of(segment.option("ENCLOSURE"))
        cutter = Delimited(0, *signs, _yes(segment, "HEADER", False), skip, keeps_blanks=True, encoding=encoding)
        return Lines.of(fields, cutter, path, bare_lines=_yes(segment, "BARE_LINES", False))
    if suffix in ("JSON", "JSONL"):
        return Json(tuple(field.alias or field.name for field in fields), suffix == "JSON", encoding)
    if suffix in EXCEL_SUFFIXES:
        heading_rows = _number(segment, "HROWS", int(_yes(segment, "HEADER", True)))
        return Sheet(len(fields), segment.option("WORKSHEET"), heading_rows > 0, skip + max(heading_rows - 1, 0))
    if suffix == "COM" and _has_comma_dollar(path, encoding):
        return CommaDollar(tuple((field.name, field.alias.upper()) for field in fields), encoding)
    delimiter = sign_of(segment.option("DELIMITER", {"COM": ",", "TAB": "\t"}.get(suffix[:3], "")))
    if not delimiter:
        raise FexError(
            Code.BAD_SYNONYM, "a DFIX synonym needs an Access File with a DELIMITER, as in SEGNAME=S, DELIMITER=',', $"
        )
    record_end = sign_of(segment.option("RDELIMITER"))
    return Delimited(
        len(fields),
        delimiter,
        sign_of(segment.option("ENCLOSURE", '"' if suffix.startswith("COM") else "")),
        _yes(segment, "HEADER", suffix in ("COMT", "TABT")),
        skip,
        _yes(segment, "PRESERVESPACE", False),
        _skips_empty_rows(segment),
        "" if record_end in ("\n", "\r\n") else record_end,
        encoding,
    )


def _skips_empty_rows(segment: Segment) -> bool:
    """Spreadsheets leave rows of bare delimiters. Such a row is a record only if the synonym could mean one."""
    could_be_empty = len(segment.fields) == 1 or all(field.missing for field in segment.fields)
    choice = segment.option("EMPTY_ROWS", "KEEP" if could_be_empty else "SKIP").upper()
    if choice not in ("KEEP", "SKIP"):
        raise FexError(Code.BAD_SYNONYM, f"in the Access File, EMPTY_ROWS is KEEP or SKIP, not {choice}")
    return choice == "SKIP"


def _fixed(fields: tuple[Field, ...], path: str, encoding: str, filedef: FileDef | None) -> Fixed:
    widths, counted = [], []
    for field in fields:
        found = _FIXED_ACTUAL.fullmatch(field.actual)
        if not field.actual:
            raise FexError(
                Code.BAD_SYNONYM, f"the field {field.name} needs an ACTUAL format, such as A10, for its width"
            )
        if not found:
            message = f"{field.name} has ACTUAL={field.actual}, which a FIX file cannot have; text is An, AnW or Zn"
            raise FexError(Code.NOT_SUPPORTED, message)
        widths.append(int(found[1]) + LENGTH_DIGITS * bool(found[2]))
        counted.append(bool(found[2]))
    length = filedef.record_length if filedef and filedef.fixed else 0
    if length and re.search("[\r\n]", _start(path, encoding, length + 1)):
        length = 0
    needs_digits = any(field.usage.numeric and field.name and not field.missing for field in fields)
    return Fixed(tuple(widths), tuple(counted), encoding, length, skips_blank_lines=needs_digits)


def _by_header(
    layout: Delimited | Sheet, fields: tuple[Field, ...], version: Version, workspace: Workspace
) -> tuple[Layout, tuple[int, ...]]:
    def header() -> tuple[int, list[str], bool]:
        with closing(layout.rows(version.path)) as rows:
            first = next(rows, Record(0, "", ()))
            found = named_header(fields, chain([first], rows)) or first
        return found.line, list(found.items), found is not first

    line, titles, lower = remembered(
        workspace, version, ("header", layout, fields), tuple[int, list[str], bool], header
    )
    layout = structs.replace(layout, skip=line - 1) if lower else layout
    try:
        positions = positions_by_header(fields, titles)
    except FexError as error:
        raise error.at(Place("", line)) from None
    return (structs.replace(layout, count=len(titles)), positions) if positions else (layout, tuple(range(len(fields))))


def _without_pseudo_fields(synonym: Synonym) -> Synonym:
    """Older DFIX synonyms have no Access File, and give their delimiter as the alias of a field."""
    segment = synonym.segments[0]
    if synonym.suffix != "DFIX" or segment.option("DELIMITER"):
        return synonym
    signs = tuple((field.name, field.alias) for field in segment.fields if field.name in _PSEUDO_FIELDS)
    signs = tuple((name, chr(int(alias)) if alias.isdigit() and int(alias) < 128 else alias) for name, alias in signs)
    fields = tuple(field for field in segment.fields if field.name not in _PSEUDO_FIELDS)
    return structs.replace(synonym, segments=(structs.replace(segment, fields=fields, access=signs + segment.access),))


def _has_comma_dollar(path: str, encoding: str) -> bool:
    return bool(re.search(r",\s*\$(?![\w.,])", re.sub(r'"[^"\n]*"', "", _start(path, encoding, 1 << 16))))


def _start(path: str, encoding: str, size: int) -> str:
    with open_text(path, encoding) as file:
        return file.read(size)


def _yes(segment: Segment, name: str, default: bool) -> bool:
    value = segment.option(name).upper()
    if value not in ("", "YES", "NO", "ON", "OFF"):
        raise FexError(Code.BAD_SYNONYM, f"in the Access File, {name} is YES or NO, not {value}")
    return value in ("YES", "ON") if value else default


def _number(segment: Segment, name: str, default: int) -> int:
    value = segment.option(name) or str(default)
    if not re.fullmatch("[0-9]{1,9}", value):
        raise FexError(Code.BAD_SYNONYM, f"in the Access File, {name} is a number of rows, not {value}")
    return int(value)
