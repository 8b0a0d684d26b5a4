"""Delimited text: CSV, and FOCUS's COM, COMT, COMMA, TAB, TABT and DFIX."""

import re

from msgspec import structs

from agentsrv.data.connectors.base import Choices, FileFormat, InputFile, Source, Writer
from agentsrv.data.connectors.formats.delimited.writing import writer_for
from agentsrv.data.connectors.text.delimited import Delimited
from agentsrv.data.connectors.text.fixed import CommaDollar
from agentsrv.data.connectors.text.lines import Lines
from agentsrv.data.connectors.text.records import Layout, open_text
from agentsrv.data.connectors.text.with_master import encoding_of, rows_option, sign_of, text_source, yes_option
from agentsrv.data.connectors.text.without_master import inferred_source
from agentsrv.data.core.workspace import Workspace
from fexlang.destinations import Destination
from fexlang.errors import Code, FexError
from fexlang.synonyms.model import Segment, Synonym

_PSEUDO_FIELDS = ("DELIMITER", "ENCLOSURE")


class DelimitedFormat(FileFormat):
    def read(self, synonym: Synonym, file: InputFile, workspace: Workspace) -> Source:
        synonym = _without_pseudo_fields(synonym)
        return text_source(synonym, file, _layout(synonym, file.version.path, workspace), workspace)

    def describe(self, file: InputFile, choices: Choices, workspace: Workspace) -> Source:
        escapes = workspace.setting("QUOTE_ESCAPE") == "BACKSLASH"
        layout = Delimited(
            0, choices.delimiter, skips_empty_rows=True, encoding=choices.encoding, backslash_escapes=escapes
        )
        return inferred_source(file, "DFIX", layout, choices.encoding, workspace)

    def writer(self, destination: Destination, workspace: Workspace) -> Writer:
        return writer_for(destination)


DELIMITED = DelimitedFormat()


def _layout(synonym: Synonym, path: str, workspace: Workspace) -> Layout:
    suffix, segment, encoding = synonym.suffix, synonym.segments[0], encoding_of(synonym.codepage)
    fields, skip = segment.fields, rows_option(segment, "SKIP_ROWS", 0)
    if suffix == "LINES":
        signs = sign_of(segment.option("DELIMITER")), sign_of(segment.option("ENCLOSURE"))
        cutter = Delimited(0, *signs, yes_option(segment, "HEADER", False), skip, keeps_blanks=True, encoding=encoding)
        return Lines.of(fields, cutter, path, bare_lines=yes_option(segment, "BARE_LINES", False))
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
        yes_option(segment, "HEADER", suffix in ("COMT", "TABT")),
        skip,
        yes_option(segment, "PRESERVESPACE", False),
        _skips_empty_rows(segment),
        "" if record_end in ("\n", "\r\n") else record_end,
        encoding,
        backslash_escapes=_backslash_escapes(segment, workspace),
    )


def _backslash_escapes(segment: Segment, workspace: Workspace) -> bool:
    choice = segment.option("QUOTE_ESCAPE", workspace.setting("QUOTE_ESCAPE")).upper()
    if choice not in ("DOUBLED", "BACKSLASH"):
        raise FexError(Code.BAD_SYNONYM, f"in the Access File, QUOTE_ESCAPE is DOUBLED or BACKSLASH, not {choice}")
    return choice == "BACKSLASH"


def _skips_empty_rows(segment: Segment) -> bool:
    """Spreadsheets leave rows of bare delimiters. Such a row is a record only if the synonym could mean one."""
    could_be_empty = len(segment.fields) == 1 or all(field.missing for field in segment.fields)
    choice = segment.option("EMPTY_ROWS", "KEEP" if could_be_empty else "SKIP").upper()
    if choice not in ("KEEP", "SKIP"):
        raise FexError(Code.BAD_SYNONYM, f"in the Access File, EMPTY_ROWS is KEEP or SKIP, not {choice}")
    return choice == "SKIP"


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
    with open_text(path, encoding) as file:
        return bool(re.search(r",\s*\$(?![\w.,])", re.sub(r'"[^"\n]*"', "", file.read(1 << 16))))
