"""The layout of JSON: an object for each record."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec
from msgspec import Struct

from agentsrv.data.connectors.text.json_paths import member_of, parsed, two_values
from agentsrv.data.connectors.text.records import (
    UTF_8,
    Record,
    not_text,
    numbered_lines,
    open_text,
)
from fexlang.errors import Code, FexError

_HALF_A_PAIR = re.compile("[\ud800-\udfff]")


class _Number(str):
    """A JSON number, digit for digit."""

    __slots__ = ()


class _Ambiguous(str):
    """Stands for the values of a key that an object has twice, if they differ."""

    __slots__ = ()


class _SecondKey(str):
    """A key that equals no other, so that an object which is kept as JSON text loses no member."""

    __slots__ = ()
    __hash__, __eq__ = object.__hash__, object.__eq__


class _Unreadable(ValueError):
    """Says why a record has no one value for a key."""


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        members |= {key: _Ambiguous() for key, value in pairs if value != members[key]}
    return members


def _whole_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        members[_SecondKey(key) if key in members else key] = value
    return members


_decode = json.JSONDecoder(
    parse_int=_Number, parse_float=_Number, parse_constant=_Number, object_pairs_hook=_object
).decode
_decode_nested = json.JSONDecoder(object_pairs_hook=_whole_object).decode


class Json(Struct, frozen=True, tag=True):
    """An object on each line; or with `whole`, one list of objects, perhaps under the key `records`."""

    keys: tuple[str, ...] = ()
    whole: bool = False
    encoding: str = UTF_8
    skips_empty_rows: bool = False
    is_made: bool = False
    """Whether we made the JSON of another format, so that a message must not speak of its strings."""

    @property
    def count(self) -> int:
        return len(self.keys)

    def keys_in(self, path: str, most_records: int | None = None) -> dict[str, bool]:
        """Every key, in order of first appearance, and whether it ever has a string."""
        keys: dict[str, bool] = {}
        for _, text in islice(self._texts(path), most_records):
            for key, member in (_members(text) or {}).items():
                keys[key] = keys.get(key, False) or type(member) is str
        return keys

    def records(self, path: str) -> Iterator[Record]:
        for number, text in self._texts(path):
            if (members := _members(text)) is None:
                yield Record(number, text, (), "this record is not a JSON object")
                continue
            try:
                items = [_item(_at(members, key), key, text) for key in self.keys]
            except _Unreadable as error:
                yield Record(number, text, (), str(error))
                continue
            if "\\u" in text and _HALF_A_PAIR.search("".join(items)):
                yield Record(number, text, (), "a \\u escape in this record is only half of a character")
            else:
                yield Record(number, text, items)

    def _texts(self, path: str) -> Iterator[tuple[int, str]]:
        if not self.whole:
            yield from ((number, text) for number, text in numbered_lines(path, self.encoding) if text.strip())
            return
        with open_text(path, self.encoding) as file:
            try:
                text = file.read()
                found = msgspec.json.decode(text, type=list[msgspec.Raw] | _Document)
            except UnicodeError:
                raise FexError(Code.RECORD_UNREADABLE, not_text(self.encoding)) from None
            except msgspec.DecodeError as error:
                raise FexError(Code.RECORD_UNREADABLE, f"this is no JSON list of records: {error}") from None
        if isinstance(found, _Document):
            member_of(parsed(text.encode()), "records")  # it fails if there are two
        records = found if isinstance(found, list) else found.records
        yield from enumerate((bytes(raw).decode() for raw in records), 1)


class _Document(Struct):
    records: list[msgspec.Raw]


def _members(text: str) -> dict[str, Any] | None:
    try:
        value = _decode(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _at(members: dict[str, Any], key: str) -> Any:
    """The value of a key or, if that has none, the one at the path that the key spells: `customer.city`."""
    found: Any = members.get(key)
    if found is None and "." in key:
        found = _followed(members, key.split("."), key)
    if type(found) is _Ambiguous:
        raise _Unreadable(two_values(key))
    return found


def _followed(value: Any, steps: list[str], key: str) -> Any:
    if not steps or type(value) is _Ambiguous:
        return value
    if isinstance(value, list) and any(_followed(each, steps, key) is not None for each in value):
        raise _Unreadable(f"{key} lies within a list in this record; CREATE SYNONYM with RECORDS makes that a segment")
    return _followed(value.get(steps[0]), steps[1:], key) if isinstance(value, dict) else None


def _item(value: Any, key: str, record: str) -> str:
    if isinstance(value, list | dict):
        value = _at(_decode_nested(record), key)
    return (
        value
        if isinstance(value, str)
        else ""
        if value is None
        else json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    )
