"""Finds the records in a JSON document by a path of keys, and gives their nested keys one level.

Values stay as they are spelt, so that a number keeps its digits.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence

import msgspec
from msgspec import Raw

from fexlang.errors import Code, FexError, suggestion
from fexlang.secrets import shortened

TOP = "."
_OFFSET = re.compile(r"\(byte (\d+)\)")
_NULL = Raw(b"null")
_SEPARATOR = re.compile(r"\s*[{:,]\s*")
_last_members = msgspec.json.Decoder(dict[str, Raw]).decode
_next_value = json.JSONDecoder(parse_int=str).raw_decode
elements_of = msgspec.json.Decoder(list[Raw]).decode


class NoSuchKey(FexError):
    """A document lacks a key of a path."""

    def __init__(self, path: str, rest: str, keys: Collection[str]) -> None:
        self.similar = suggestion(rest.partition(".")[0], keys)
        """A hint, if it has a key that is spelt nearly so."""
        where = f"under {path.removesuffix(rest).rstrip('.')} it has" if rest != path else "it has"
        found = f"{where} the keys {shortened(', '.join(keys), 200)}" if keys else f"{where} no keys"
        super().__init__(Code.RECORD_UNREADABLE, f"the document has no {path}; {found}{self.similar}")


def parsed(text: bytes) -> Raw:
    """The document, provided that it is JSON."""
    try:
        return msgspec.json.decode(text, type=Raw)
    except (msgspec.DecodeError, RecursionError) as error:
        cause = _OFFSET.sub(lambda found: _line_at(text, int(found[1])), str(error))
        raise FexError(Code.RECORD_UNREADABLE, f"this is no JSON document: {cause}") from None


def is_object(value: Raw) -> bool:
    return memoryview(value)[0] == ord("{")


def members_of(value: Raw) -> Iterable[tuple[str, Raw]]:
    """An object's keys and values. A key that it has twice comes twice, if the values differ."""
    members, text = _last_members(value), bytes(value)
    # msgspec keeps the last of two equal keys. A member that it has dropped shows in the number of commas.
    if text.count(b",") < len(members) + b"".join(members.values()).count(b",") or not members:
        return members.items()
    return [(key, Raw(spelt)) for key, spelt in dict.fromkeys(_each_member(text.decode()))]


def _each_member(text: str) -> Iterator[tuple[str, bytes]]:
    end = 0
    while before_key := _SEPARATOR.match(text, end):
        key, end = _next_value(text, before_key.end())
        colon = _SEPARATOR.match(text, end)
        assert colon
        _, end = _next_value(text, colon.end())
        yield key, msgspec.json.format(text[colon.end() : end].encode(), indent=-1)


def member_of(value: Raw, key: str) -> Raw:
    """An object's one value for the key, or null."""
    return only_value(key, [member for name, member in members_of(value) if name == key])


def only_value(path: str, values: Sequence[Raw]) -> Raw:
    if len(values) > 1:
        raise FexError(Code.RECORD_UNREADABLE, two_values(path))
    return values[0] if values else _NULL


def two_values(path: str) -> str:
    return f"an object has two values for {path}"


def records_in(document: Raw, path: str) -> Iterator[Raw]:
    """The elements of the list at the path, or the one object there. With no path, the top list or `records`."""
    for value in values_at(document, path or ("records" if is_object(document) else TOP)):
        if is_list(value):
            yield from elements_of(value)
        elif is_object(value):
            yield value
        elif value != _NULL:
            raise FexError(Code.RECORD_UNREADABLE, f"what the document has at {path or TOP} is no list and no object")


def values_at(value: Raw, path: str, rest: str | None = None) -> Iterator[Raw]:
    """What lies at the path: one value, or one for each element of a list on the way. A key may have dots itself."""
    rest = path if rest is None else rest
    if rest in ("", TOP) or value == _NULL:
        yield value
    elif is_list(value):
        for element in elements_of(value):
            yield from values_at(element, path, rest)
    else:
        members = members_of(value) if is_object(value) else ()
        fitting = [key for key, _ in members if f"{rest}.".startswith(f"{key}.")]
        if not fitting:
            raise NoSuchKey(path, rest, dict(members))
        key = max(fitting, key=len)
        member = only_value(key, [each for name, each in members if name == key])
        yield from values_at(member, path, rest[len(key) + 1 :])


def flattened(record: Raw, whole: Collection[str] = ()) -> dict[str, Raw]:
    """An object's values by their paths, such as `customer.city`. Objects at the paths in `whole` are there too."""
    flat: dict[str, Raw] = {}
    for path, value in leaves(record, "", whole):
        if flat.setdefault(path, value) is not value:
            raise FexError(Code.RECORD_UNREADABLE, two_values(path))
    return flat


def paths_above(paths: Collection[str]) -> set[str]:
    """The paths of the objects that these lie in."""
    return {path[:at] for path in paths for at, sign in enumerate(path) if sign == "."}


def refuse_for_object(path: str, value: Raw) -> None:
    """A list or a plain value, where the synonym has an object's fields, must not pass for missing ones."""
    if elements_of(value) if is_list(value) else bytes(value) not in (b"null", b'""'):
        raise shape_changed(f"{path} is no object in a record, and the synonym has only fields within it")


def shape_changed(how: str) -> FexError:
    return FexError(Code.RECORD_UNREADABLE, f"{how}; CREATE it again")


def on_one_line(text: bytes | Raw) -> bytes:
    return msgspec.json.format(text, indent=-1) + b"\n"


def _line_at(text: bytes, offset: int) -> str:
    line = text.count(b"\n", 0, offset) + 1
    return f"(line {line})" if line > 1 else f"(byte {offset})"


def leaves(record: Raw, prefix: str, whole: Collection[str]) -> Iterator[tuple[str, Raw]]:
    """As `flattened`, with a prefix for each path."""
    for key, value in members_of(record):
        is_nested = is_object(value)
        if not is_nested or prefix + key in whole:
            yield prefix + key, value
        if is_nested:
            yield from leaves(value, f"{prefix}{key}.", whole)


def is_list(value: Raw) -> bool:
    return memoryview(value)[0] == ord("[")
