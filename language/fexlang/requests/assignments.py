"""Converts what `grammars/assignment.tx` matched."""

import re
from typing import Any

from fexlang.errors import FexError
from fexlang.expressions import optional
from fexlang.formats import Format, parse_format
from fexlang.nodes import Name, walk
from fexlang.parsing import kind_of, offset_of, unquote
from fexlang.requests.syntax import Assignment, MissingRule

_PREFIX = re.compile(r"(?:SUM|MIN|MAX|AVE|ASQ|FST|LST|CNT|MDN|MDE|STDP|STDS|TOT|PCT|RPCT)\.", re.IGNORECASE)
_FIELD_NAME = re.compile(r"[A-Z]{2}\w*", re.IGNORECASE)
_ALIGNMENT = re.compile(r"^[LRC](?:/|$)|/[LRC]$", re.IGNORECASE)


def assignment(node: Any) -> Assignment:
    missing: MissingRule = "OFF"
    anchor = title = redefines = None
    for option in node.options:
        match kind_of(option):
            case "With":
                anchor = Name(option.field, offset=offset_of(option))
            case "Redefines":
                redefines = Name(option.field, offset=offset_of(option))
            case "MissingOption":
                missing = "OFF" if option.off else "ALL" if option.all else "SOME" if option.some else "ON"
            case "Description" if option.title:
                title = unquote(option.text)
    expression = optional(node.expression)
    may_aggregate = any(kind_of(option) == "Aggregatable" and option.yes for option in node.options)
    aggregates = may_aggregate and any(isinstance(each, Name) and _PREFIX.match(each.name) for each in walk(expression))
    format = format_of(node.format)
    return Assignment(
        node.name, format, expression, missing, anchor, title, aggregates, redefines, offset=offset_of(node)
    )


def format_of(suffix: Any) -> Format | None:
    try:
        return None if suffix is None else parse_format(suffix.text)
    except FexError as error:
        error.offset = offset_of(suffix)
        raise


def shown_format(suffix: Any) -> Format | None:
    """The format of a report's column. /L, /R and /C only align its title, and are ignored."""
    if suffix is not None:
        suffix.text = _ALIGNMENT.sub("", suffix.text)
    try:
        return format_of(suffix if suffix and suffix.text else None)
    except FexError as error:
        if _FIELD_NAME.fullmatch(suffix.text):
            error.message += "; a format that is taken from a field is not supported"
        raise


def name_of(node: Any) -> Name:
    return Name(unquote(node.name), offset=offset_of(node))
