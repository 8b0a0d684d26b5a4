"""Converts the HOLD, SAVE and PCHOLD phrases."""

from typing import Any

from fexlang.connectors import DATA_FORMATS, ENGINES
from fexlang.destinations import Destination
from fexlang.errors import Code, FexError, suggestion
from fexlang.parsing import kind_of, offset_of, unquote
from fexlang.requests.refusals import refused_phrase

HTML_FORMATS = ("HTML", "HTMTABLE")
TEXT_FORMATS = ("WP", "DOC", "TEXT")

_REPORT_FORMATS = (*HTML_FORMATS, *TEXT_FORMATS)
_TEXTS = {"AS": "name", "DATASET": "dataset", "DELIMITER": "delimiter", "ENCLOSURE": "enclosure"}
_TEXTS["RDELIMITER"] = "record_delimiter"
_TEXTS |= {"TABLENAME": "table", "CONNECTION": "connection"}
_SWITCHES = {"MISSING": "missing", "HEADER": "header", "PRESERVESPACE": "preserve_space"}
_ANSWERS = {"ON": True, "YES": True, "OFF": False, "NO": False}


def destination(node: Any) -> Destination:
    """Convert an extract phrase. Quoted values may still hold holes. INDEX is passed over."""
    choices: dict[str, Any] = {}
    for option in node.options:
        if kind_of(option) == "Index":
            continue
        if refused := getattr(option, "refused", None):
            raise refused_phrase(refused)
        word, value, offset = option.word.upper(), unquote(option.value), offset_of(option)
        if word == "TABLENAME" and option.value.startswith('"'):  # these quotes are SQL's, and keep the name's case
            choices["table"] = option.value
        elif word in _TEXTS:
            choices[_TEXTS[word]] = value
        elif word in _SWITCHES:
            if value.upper() not in _ANSWERS:
                raise FexError(Code.SYNTAX_ERROR, f"{word} takes ON, OFF, YES or NO", offset=offset)
            choices[_SWITCHES[word]] = _ANSWERS[value.upper()]
        elif word == "FORMAT" and _is_format(value.upper(), node.word.upper()):
            choices |= {"format": value.upper(), "formula": getattr(option, "formula", False)}
        else:
            known = sorted([*DATA_FORMATS, *_REPORT_FORMATS])
            hint = "; a workbook is FORMAT XLSX" if value.upper() == "EXCEL" else suggestion(value, known)
            hint = hint or f"; the formats are {', '.join(known)}"
            message = f"{word} {value} is not supported{hint if word == 'FORMAT' else ''}"
            raise FexError(Code.NOT_SUPPORTED, message, offset=offset)
    if choices.keys() & ({"dataset"} if choices.get("format", "") in ENGINES else {"table", "connection"}):
        message = "TABLENAME and CONNECTION go with an engine's FORMAT, and DATASET with a file's"
        raise FexError(Code.BAD_REQUEST, message, offset=offset_of(node))
    return Destination(node.word.upper(), offset=offset_of(node), **choices)


def _is_format(name: str, verb: str) -> bool:
    return name in _REPORT_FORMATS or name in DATA_FORMATS or (name in ENGINES and verb == "HOLD")
