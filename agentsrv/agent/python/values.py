"""Converts between the text of variables and Python's values."""

import math
import re
import types
import typing
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from fexlang.numerals import is_number

_PLAIN_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,307}|-?(?:0|[1-9][0-9]{0,307})?\.[0-9]+")
_TRUTHS = dict.fromkeys(("1", "Y", "YES", "ON", "TRUE"), True) | dict.fromkeys(("0", "N", "NO", "OFF", "FALSE"), False)


def natural_value(text: str) -> object:
    """Give the number that a text spells, or else the text. A code such as 007 or 1E5 stays text."""
    if not _PLAIN_NUMBER.fullmatch(text):
        return text
    if "." not in text:
        return int(text)
    return float(text) if Decimal(repr(float(text))) == Decimal(text) else Decimal(text)


def annotated_value(annotation: Any, value: object, text: str) -> object:
    """Give a value, which a variable spells as `text`, the type that an annotation asks for. Raises ValueError."""
    origin, choices = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        return annotated_value(choices[0], value, text)
    if origin is typing.Literal:
        return _chosen({str(choice): choice for choice in choices}, text)
    if origin in (typing.Union, types.UnionType):
        return _one_of(choices, value, text)
    if type(value) is annotation or not isinstance(annotation, type):
        return value
    if annotation is str:
        return text
    if annotation is float and isinstance(value, int | Decimal):
        return float(value)
    if issubclass(annotation, Enum):
        return _chosen({**annotation.__members__, **{str(each.value): each for each in annotation}}, text)
    if issubclass(annotation, PurePath) and text:
        return annotation(text)
    if annotation in _READERS or issubclass(annotation, PurePath):
        if not text.strip():
            raise ValueError
        # A variable may round a float, and has a date's digits in the order of its format.
        is_exact = isinstance(value, float) or (isinstance(value, date) and annotation in (date, datetime))
        return _READERS[annotation](str(value) if is_exact else text.strip())
    return value


def _one_of(choices: tuple[Any, ...], value: object, text: str) -> object:
    if type(None) in choices and not text:
        return None
    if type(value) in choices:
        return value
    for choice in choices:
        if choice is not type(None):
            with suppress(ValueError):
                return annotated_value(choice, value, text)
    raise ValueError


def _chosen(choices: dict[str, Any], text: str) -> object:
    if text not in choices:
        raise ValueError
    return choices[text]


def _decimal(text: str) -> Decimal:
    if not is_number(text) or not math.isfinite(float(text)):
        raise ValueError
    return Decimal(text)


def _integer(text: str) -> int:
    number = _decimal(text)
    if number != number.to_integral_value():
        raise ValueError
    return int(number)


def _date(text: str) -> date:
    moment = datetime.fromisoformat(text)
    if moment.time() != time():
        raise ValueError
    return moment.date()


def _duration(text: str) -> timedelta:
    try:
        return timedelta(seconds=float(_decimal(text)))
    except OverflowError:
        raise ValueError from None


_READERS: dict[type, Callable[[str], object]] = {
    int: _integer,
    float: lambda text: float(_decimal(text)),
    Decimal: _decimal,
    bool: lambda text: _chosen(_TRUTHS, text.upper()),
    date: _date,
    datetime: datetime.fromisoformat,
    time: time.fromisoformat,
    timedelta: _duration,
    UUID: UUID,
    **dict.fromkeys((list, tuple, set, dict), lambda text: _chosen({}, text)),
}


def variable_text(value: Any) -> str | None:
    """Spell a value as a variable holds it. None if it is of a kind that no variable holds."""
    match value := _plain_scalar(value):
        case None:
            return ""
        case int():
            return str(int(value))
        case float() | Decimal():
            return _number_text(value)
        case timedelta():
            return _number_text(value.total_seconds())
        case datetime() | time():
            return value.isoformat()
        case date():
            return value.isoformat().replace("-", "")
        case str() | PurePath() | UUID():
            return str(value)
    return None


def _plain_scalar(value: Any) -> object:
    """Give Python's own value for a member of an Enum, or a scalar of Arrow, pandas or numpy."""
    if isinstance(value, Enum):
        return value.value
    if hasattr(value, "as_py"):
        return value.as_py()
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if type(value).__module__ != "numpy" or getattr(value, "ndim", None) != 0 or value.dtype.kind == "m":
        return value
    if value.dtype.kind == "f":
        return float(str(value))  # or 0.1 in 32 bits would gain digits
    return (value.astype("datetime64[us]") if value.dtype == "datetime64[ns]" else value).item()


def _number_text(value: float | Decimal) -> str | None:
    number = Decimal(str(value))
    if not number.is_finite():
        return "" if number.is_nan() else None
    return f"{number:f}".removesuffix(".0") if isinstance(value, float) else f"{number:f}"
