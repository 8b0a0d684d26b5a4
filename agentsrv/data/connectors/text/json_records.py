"""The layout of JSON: an object for each record."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import msgspec
from msgspec import Struct, structs

from agentsrv.data.connectors.text.records import (
    UTF_8,
    Record,
    cast_items,
    item,
    not_text,
    numbered_lines,
    open_text,
    read_lines,
)
from agentsrv.data.connectors.text.shapes import JSON_NUMBER
from agentsrv.data.core.duckdb_session import can_name, literal, path_literal
from fexlang.errors import Code, FexError

# DuckDB holds a number as a double and spells that anew, so where it might be changed it is first made a string.
_RESPELT = r'"\s*:\s*(?:-0[^.]|-?(?:0\.0000|[0-9.]{16}|[0-9.]+[eE]|[0-9]+\.[0-9]+0\b))'
_NUMBER_MEMBER = rf'((?:[^\\]|\\\\)"\s*:\s*)({JSON_NUMBER})'
"""Where this matches within a string, the added quotes break the line, which is then left to Python."""
_SPARE_COMMA = r",\s*[]}]"
"""DuckDB forgives it."""
_HALF_A_PAIR = re.compile("[\ud800-\udfff]")


class _Number(str):
    """A JSON number, digit for digit."""

    __slots__ = ()


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Of two equal keys the first counts, as it does for DuckDB."""
    members = dict(pairs)
    return members if len(members) == len(pairs) else members | dict(reversed(pairs))


_decode = json.JSONDecoder(
    parse_int=_Number, parse_float=_Number, parse_constant=_Number, object_pairs_hook=_object
).decode
_decode_nested = json.JSONDecoder(object_pairs_hook=_object).decode


class Json(Struct, frozen=True, tag=True):
    """An object on each line; or with `whole`, one list of objects, perhaps under the key `records`."""

    keys: tuple[str, ...] = ()
    whole: bool = False
    encoding: str = UTF_8
    skips_empty_rows: bool = False
    keeps_blanks: bool = True
    flat: bool = False
    """Whether DuckDB's own reader of JSON may be trusted. It is quicker, but forgives, and respells numbers as text."""

    @property
    def count(self) -> int:
        return len(self.keys)

    @property
    def may_be_flat(self) -> bool:
        """That reader takes keys for the names of columns, whose case does not count."""
        distinct = len({key.lower() for key in self.keys if key and key.isprintable()}) == self.count
        return distinct and bool(self.keys) and not self.whole

    def as_flat(self) -> "Json":
        return structs.replace(self, flat=True)

    def keys_in(self, path: str, most_records: int | None = None) -> dict[str, bool]:
        """Every key, in order of first appearance, and whether it ever has a string."""
        keys: dict[str, bool] = {}
        for _, text in islice(self._texts(path), most_records):
            for key, member in (_members(text) or {}).items():
                keys[key] = keys.get(key, False) or (isinstance(member, str) and not isinstance(member, _Number))
        return keys

    def records(self, path: str) -> Iterator[Record]:
        return self.split(self._texts(path))

    def split(self, texts: Iterator[tuple[int, str]]) -> Iterator[Record]:
        for number, text in texts:
            if (members := _members(text)) is None:
                yield Record(number, text, (), "this record is not a JSON object")
                continue
            items = [_item(members.get(key), key, text) for key in self.keys]
            if "\\u" in text and _HALF_A_PAIR.search("".join(items)):
                yield Record(number, text, (), "a \\u escape in this record is only half of a character")
            else:
                yield Record(number, text, items)

    def lines(self, path: str) -> str | None:
        """A table of the objects' texts, as `line`."""
        regular = f"starts_with(line, '{{') AND NOT regexp_matches(line, '{_SPARE_COMMA}')"
        checked = f"SELECT CASE WHEN {regular} THEN line ELSE error('irregular') END AS line"
        lines = None if self.whole else read_lines(path, self.encoding)
        return lines and f"({checked} FROM {lines})"

    def table(self, path: str, types: Sequence[str]) -> str | None:
        if self.flat and can_name(path):
            return self._flat_table(path, types)
        if (lines := self.lines(path)) is None:
            return None
        pointers = [literal("/" + key.replace("~", "~0").replace("/", "~1")) for key in self.keys]
        exact = rf"""CASE WHEN respelt THEN regexp_replace(line, '{_NUMBER_MEMBER}', '\1"\2"', 'g') ELSE line END"""
        marked = f"SELECT line, regexp_matches(line, '{_RESPELT}') AS respelt FROM {lines}"
        cut = f"SELECT *, json_extract_string({exact}, [{', '.join(pointers)}]) AS items FROM ({marked})"
        # The numbers within a list or an object must not stay strings.
        items = [
            f"""CASE WHEN respelt AND contains(items[{at}], '":"') THEN json_extract_string(line, {pointer}) """
            f"ELSE nullif(items[{at}], '') END"
            for at, pointer in enumerate(pointers, 1)
        ]
        return f"(SELECT {cast_items(items, types)} FROM ({cut}))"

    def can_trim(self, path: str) -> bool:
        return True

    def _flat_table(self, path: str, types: Sequence[str]) -> str:
        """Only numbers are converted at once, since an empty string would be refused as a date."""
        read = [type if type.startswith(("BIGINT", "DECIMAL", "DOUBLE")) else "VARCHAR" for type in types]
        columns = ", ".join(f"{literal(key)}: '{type}'" for key, type in zip(self.keys, read, strict=True))
        options = "format = 'newline_delimited', records = true, auto_detect = false, hive_partitioning = false"
        table = f"read_json({path_literal(path)}, {options}, compression = 'uncompressed', columns = {{{columns}}})"
        names = list(map(item, range(self.count)))
        items = [f"nullif({name}, '')" if type == "VARCHAR" else name for name, type in zip(names, read, strict=True)]
        return f"(SELECT {cast_items(items, types)} FROM {table} AS objects({', '.join(names)}))"

    def _texts(self, path: str) -> Iterator[tuple[int, str]]:
        if not self.whole:
            yield from ((number, text) for number, text in numbered_lines(path, self.encoding) if text.strip())
            return
        with open_text(path, self.encoding) as file:
            try:
                found = msgspec.json.decode(file.read(), type=list[msgspec.Raw] | _Document)
            except UnicodeError:
                raise FexError(Code.RECORD_UNREADABLE, not_text(self.encoding)) from None
            except msgspec.DecodeError as error:
                raise FexError(Code.RECORD_UNREADABLE, f"this is no JSON list of records: {error}") from None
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


def _item(value: Any, key: str, record: str) -> str:
    if isinstance(value, list | dict):
        value = _decode_nested(record)[key]
    return (
        value
        if isinstance(value, str)
        else ""
        if value is None
        else json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    )
