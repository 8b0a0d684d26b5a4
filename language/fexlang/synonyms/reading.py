"""Makes a synonym of the texts of a Master File and its Access File."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from msgspec import Struct, structs

from fexlang.connectors import ENGINES
from fexlang.errors import Code, FexError, Place, nearest
from fexlang.formats import INFERENCES, DataType, parse_format, text_format
from fexlang.parsing import unquote
from fexlang.synonyms.declarations import Declaration, declarations
from fexlang.synonyms.elements import is_element, with_paths
from fexlang.synonyms.groups import group_field
from fexlang.synonyms.model import BLOB, Field, Segment, Synonym, View, ViewField, VirtualField

_VIEWS = ("FOLDER", "DIMENSION", "HIERARCHY", "MEASUREGROUP", "SORTOBJ", "STYLEOBJ")
_OPENERS = ("FILENAME", "SEGNAME", "FIELDNAME", "GROUP", "VARIABLE", "DBA", *_VIEWS)
_MEANINGFUL = ("SUFFIX", "DATASET", "CODEPAGE", "ALIAS", "USAGE", "ACTUAL", "MISSING", "DATEPATTERN", "MANDATORY")
_ATTRIBUTES = (
    *_MEANINGFUL,
    *("SEGTYPE", "PARENT", "TITLE", "DESCRIPTION", "ACCEPT", "FIELDTYPE", "INDEX", "REMARKS", "DEFAULT", "XDEFAULT"),
    *("OCCURS", "POSITION", "CRFILE", "CRSEGMENT", "CRKEY", "WITHIN", "PROPERTY", "PROMPT", "CAPTION", "DEFCENT"),
    *("YRTHRESH", "FDEFCENT", "FYRTHRESH", "INFERRED", "WHY_TEXT", "DATA_TYPE", "SOURCE_ZONE", "BYTEORDER"),
    *("RECFM", "LRECL", "MAX_OCCURS"),
)
_ACCESS_OPENERS = ("SEGNAME", "FIELDNAME", "INDEX_NAME", "FOREIGN_KEY")
_ACCESS_MEANINGFUL = (
    *("DELIMITER", "RDELIMITER", "ENCLOSURE", "HEADER", "SKIP_ROWS", "PRESERVESPACE", "WORKSHEET", "RECORDS"),
    *("DATA_ORIGIN", "DIRECTORY", "EXTENSION", "PICKUP", "TRIGGER", "POLLING", "TIMEOUT", "MAXFILES", "DISCARD"),
)
_ACCESS_ATTRIBUTES = (*_ACCESS_MEANINGFUL, "TABLENAME", "CONNECTION", "KEY", "KEYS", "KEYORDER", "WRITE", "CDN", "NAME")
_OF_THE_FILE = (
    *("FILENAME", "SUFFIX", "DATASET", "CODEPAGE", "BYTEORDER", "FDEFCENT", "FYRTHRESH", "BV_NAMESPACE"),
    *("RECFM", "LRECL", "MAX_OCCURS"),
)
_DATASET_OPTIONS = re.compile(r"\s\((?=\s*(?:LRECL|RECFM)\s)", re.IGNORECASE)
_SWITCHES = {"ON": True, "YES": True, "OFF": False, "NO": False, "": False}


@lru_cache(maxsize=512)
def parse_synonym(master: str, access: str = "", master_file: str = "", access_file: str = "") -> Synonym:
    """Parse a synonym. The file names are for messages. Variables are left as written: see `variables.bound`."""
    master, access = (re.sub("\r\n?", "\n", text).rstrip("\0\x1a") for text in (master, access))
    synonym = _master_alone(master, master_file)
    if not access.strip():
        return synonym
    with _located(access, access_file):
        return _with_access(synonym, declarations(access, _ACCESS_OPENERS, _ACCESS_ATTRIBUTES))


@lru_cache(maxsize=16)
def _master_alone(text: str, file: str) -> Synonym:
    """Parse a Master File alone. This is cached, since a check reads it both without its Access File and with it."""
    with _located(text, file):
        return _master(declarations(text, _OPENERS, _ATTRIBUTES), text, file)


@contextmanager
def _located(text: str, file: str) -> Iterator[None]:
    try:
        yield
    except FexError as error:
        raise error.at(_place(text, file, error.offset or 0)) from None


def _place(text: str, file: str, offset: int) -> Place:
    return Place(file, text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset))


class _Parts(Struct):
    """What a Master File has declared of one segment so far."""

    values: dict[str, str]
    fields: list[Field] = []
    field_declarations: list[Declaration] = []
    virtual_fields: list[VirtualField] = []
    listed: list[ViewField] = []
    other_parents: list[dict[str, str]] = []


def _master(found: list[Declaration], text: str, file: str) -> Synonym:
    head: dict[str, str] = {}
    defaults: dict[str, str] = {}
    segments: list[_Parts] = []
    groups: list[tuple[Declaration, int, int]] = []
    view_fields: list[ViewField] = []
    view_of, folder = "", ""
    in_view = null_flags = False
    for declaration in found:
        kind, values = declaration.kind, declaration.values
        _refuse_misspellings(declaration, _MEANINGFUL, _OPENERS + _ATTRIBUTES)
        head |= {name: values[name] for name in _OF_THE_FILE if name in values}
        if kind == "DBA":
            raise declaration.fault("", "DBA access rules are not supported", Code.NOT_SUPPORTED)
        if "MFD_PROFILE" in values:
            raise declaration.fault("MFD_PROFILE", "MFD_PROFILE is not supported", Code.NOT_SUPPORTED)
        if "VIEW_OF" in values:
            view_of, segments = values["VIEW_OF"], [_Parts({"SEGNAME": "", "CRFILE": values["VIEW_OF"]})]
        if kind == "VARIABLE" and "DEFAULT" in values:
            defaults["&&" + values["VARIABLE"].lstrip("&").upper()] = values["DEFAULT"]
        # The older views of another synonym call their folders segments.
        in_view = bool(view_of) or kind in _VIEWS or (in_view and kind != "SEGNAME")
        if kind in (*_VIEWS, "SEGNAME"):
            folder = values[kind].upper() if in_view and kind in ("FOLDER", "SEGNAME") else ""
        is_field = kind == "FIELDNAME" and not in_view
        if kind == "SEGNAME" and not in_view:
            segments.append(_Parts(dict(values)))
        elif not segments and (is_field or kind == "GROUP" or declaration.assignment):
            segments.append(_Parts({}))
        if kind == "PARENT" and segments and not in_view:
            _add_parent(segments[-1], values)
        elif kind == "FIELDNAME" and (folder or view_of):
            view_fields.append(_view_field(values, folder))
        elif is_field and "CRFILE" in segments[-1].values:
            segments[-1].listed.append(_view_field(values, ""))
        elif is_field and values["FIELDNAME"] == "NULLFLAG" and "INTERNAL" in values.get("ACCESS_PROPERTY", "").upper():
            null_flags = True
        elif is_field:
            segments[-1].fields.append(_field(declaration, head))
            segments[-1].field_declarations.append(declaration)
        elif kind == "GROUP" and not in_view:
            groups.append((declaration, len(segments) - 1, len(segments[-1].fields)))
        elif declaration.assignment:
            segments[-1].virtual_fields.append(_virtual_field(declaration, _place(text, file, declaration.offset)))
    for declaration, segment, first in groups:
        fields, virtual_fields = segments[segment].fields, segments[segment].virtual_fields
        virtual_fields.insert(0, group_field(declaration, fields[first:], _place(text, file, declaration.offset)))
    if not segments:
        raise FexError(Code.BAD_SYNONYM, "this Master File declares no field; one looks like FIELD=CITY,,A20,A20,$")
    names = [each.values.get("SEGNAME", head.get("FILENAME", "")).upper() for each in segments]
    dataset, *options = _DATASET_OPTIONS.split(head.get("DATASET", ""), maxsplit=1)
    framing = dict(re.findall(r"(LRECL|RECFM)\s+(\w+)", "".join(options).upper())) | head
    length, record_format = framing.get("LRECL", "0"), framing.get("RECFM", "").upper()
    if not re.fullmatch("[0-9]{1,9}", length) or head.get("RECFM", "F").upper() not in ("F", "FB", "V", "VB"):
        raise FexError(Code.BAD_SYNONYM, "LRECL is a number of bytes, and RECFM is F, FB, V or VB")
    suffix = head.get("SUFFIX", "").upper() or ("FIX" if any(field.actual for field in segments[0].fields) else "FOC")
    made, declared = tuple(map(_segment, names, ["", *names], segments)), [each.field_declarations for each in segments]
    if any(is_element(each) and "REFERENCE" in each.values for fields in declared for each in fields):
        made = with_paths(made, declared, suffix)
    return Synonym(
        head.get("FILENAME", ""),
        suffix,
        made,
        unquote(dataset.rstrip()) if options else dataset,
        head.get("CODEPAGE", ""),
        tuple(defaults.items()),
        head.get("BYTEORDER", "").upper(),
        found[0].values.get("REMARKS")
        or (found[0].values.get("DESCRIPTION", "") if found[0].kind == "FILENAME" else ""),
        int(length),
        null_flags,
        View(tuple(view_fields), head.get("BV_NAMESPACE", "").upper() != "OFF", bool(view_of and view_fields)),
        record_format,
    )


def _segment(name: str, before: str, parts: _Parts) -> Segment:
    values = parts.values
    others = tuple((key, value) for key, value in values.items() if key not in ("SEGNAME", "SEGTYPE", "PARENT"))
    kind, parent = values.get("SEGTYPE") or "S0", values.get("PARENT", before)
    return Segment(
        name,
        tuple(parts.fields),
        tuple(parts.virtual_fields),
        kind.upper(),
        parent.upper(),
        others,
        listed=tuple(parts.listed),
        other_parents=tuple(_segment(name, "", _Parts({"SEGTYPE": kind} | each)) for each in parts.other_parents),
    )


def _add_parent(parts: _Parts, values: dict[str, str]) -> None:
    if "PARENT" in parts.values:
        parts.other_parents.append(values)
    else:
        parts.values |= values


def _view_field(values: dict[str, str], folder: str) -> ViewField:
    name, segment = values["FIELDNAME"].upper(), values.get("BELONGS_TO_SEGMENT", "").upper()
    return ViewField(name, values.get("ALIAS", "").upper() or name, segment, folder, values.get("TITLE", ""))


def _field(declaration: Declaration, head: dict[str, str]) -> Field:
    values = declaration.values
    name, actual = values["FIELDNAME"], values.get("ACTUAL", "").upper()
    if name and not values.get("USAGE"):
        raise declaration.fault("", f"the field {name} has no USAGE format")
    spelt = values.get("USAGE", "")
    if spelt.upper() == BLOB and ((suffix := head.get("SUFFIX", "").upper()) == "DATREC" or suffix in ENGINES):
        spelt, actual = "A255V", BLOB
    try:
        usage = parse_format(spelt) if spelt else text_format(1)
    except FexError as error:
        raise declaration.fault("USAGE", error.message, error.code) from None
    if inferred := values.get("INFERRED", "").upper():
        if inferred not in INFERENCES:
            raise declaration.fault("INFERRED", f"INFERRED is one of {', '.join(INFERENCES)}, or is left out")
        # Someone who has changed the USAGE has chosen it.
        if usage.varying or inferred == "ON":
            usage = structs.replace(usage, inferred=inferred, why_text=values.get("WHY_TEXT", ""))
    if data_type := values.get("DATA_TYPE", "").upper():
        if data_type not in DataType.__members__:
            raise declaration.fault("DATA_TYPE", f"DATA_TYPE is one of {', '.join(DataType.__members__)}")
        usage = usage.typed_as(DataType[data_type], values.get("SOURCE_ZONE", ""))
    missing = _switch(declaration, "MISSING")
    alias, title, description, pattern = (
        values.get(key, "") for key in ("ALIAS", "TITLE", "DESCRIPTION", "DATEPATTERN")
    )
    accept = values.get("ACCEPT", "") if name.upper() in ("RECTYPE", "MAPVALUE") else ""
    first_year = _first_year(declaration, head)
    return Field(name.upper(), usage, alias, actual, missing, title, description, pattern, first_year, accept)


def _switch(declaration: Declaration, name: str) -> bool:
    value = declaration.values.get(name, "")
    if value.upper() not in _SWITCHES:
        raise declaration.fault(name, f"{name} is ON or OFF, not {value}")
    return _SWITCHES[value.upper()]


def _first_year(declaration: Declaration, head: dict[str, str]) -> int:
    century, threshold = (declaration.values.get(name, head.get(f"F{name}", "")) for name in ("DEFCENT", "YRTHRESH"))
    if not century and not threshold:
        return 0
    if not re.fullmatch("[0-9]{2} [0-9]{1,2}", f"{century or 19} {threshold or 0}"):
        raise declaration.fault("", "in a synonym, DEFCENT is a century such as 19, and YRTHRESH is 0 to 99")
    return int(century or 19) * 100 + int(threshold or 0)


def _virtual_field(declaration: Declaration, place: Place) -> VirtualField:
    written = declaration.assignment
    if written is None or written.expression is None:
        raise declaration.fault("", f"this {declaration.kind} has no expression")
    kind: Any = declaration.kind
    return VirtualField(
        kind,
        written.name.upper(),
        written.format or (parse_format("I1") if kind == "FILTER" else None),
        written.expression,
        place,
        written.missing != "OFF",
        written.missing if written.missing in ("SOME", "ALL") else "",
        written.anchor.name if written.anchor else "",
        declaration.values.get("TITLE", written.title or ""),
        mandatory=kind == "FILTER" and _switch(declaration, "MANDATORY"),
    )


def _with_access(synonym: Synonym, found: list[Declaration]) -> Synonym:
    entries = [declaration for declaration in found if declaration.kind not in _ACCESS_OPENERS[1:]]
    by_name: dict[str, dict[str, str]] = {}
    for entry in entries:
        _refuse_misspellings(entry, _ACCESS_MEANINGFUL, _ACCESS_ATTRIBUTES)
        # With one segment there is no doubt which is meant, whatever the entry calls it.
        name = synonym.segments[0].name if len(synonym.segments) == 1 else entry.values.get("SEGNAME", "").upper()
        by_name[name] = by_name.get(name, {}) | {key: value for key, value in entry.values.items() if key != "SEGNAME"}
    if versioned := [each.values.get("FIELDNAME", "") for each in found if each.values.get("SCD_TYPE")]:
        by_name.setdefault(synonym.segments[0].name, {}).setdefault("SCD_TYPE", ", ".join(versioned))
    segments = [
        structs.replace(each, access=tuple((dict(each.access) | by_name.get(each.name, {})).items()))
        for each in synonym.segments
    ]
    return structs.replace(synonym, segments=tuple(segments))


def _refuse_misspellings(declaration: Declaration, meaningful: tuple[str, ...], known: tuple[str, ...]) -> None:
    """Refuse an attribute that is nearly one of ours, which is a slip. Tools write many others for themselves."""
    for name in declaration.values:
        if name not in known and (meant := nearest(name, (*meaningful, "FIELDNAME"), cutoff=0.8)):
            raise declaration.fault(name, f"there is no attribute {name}; did you mean {meant}?")
