"""Parses FILTER FILE, and the value of SET FILTER."""

import re
from functools import lru_cache
from typing import Any

from msgspec import Struct

from fexlang.errors import Code, FexError
from fexlang.file_names import file_name, without_single_quotes
from fexlang.nodes import FileName
from fexlang.parsing import kind_of, offset_of, parse, unquote
from fexlang.requests import conditions
from fexlang.requests.assignments import assignment
from fexlang.requests.syntax import Assignment, Test

_SWITCH = re.compile(
    r"""\s*(\*|\w+(?:\s+\w+)*?)\s+IN\s+('[^']*'|(?:"[^"]*"|\S)++)(?:\s+IN\s+(\S+))?\s+(ON|OFF)\s*""", re.IGNORECASE
)


class FilterFile(Struct, frozen=True):
    file: FileName
    adds: bool
    filters: dict[str, tuple[Test, ...]]
    fields: tuple[Assignment, ...]
    """Virtual fields that only the file's filters can use."""


class Switch(Struct, frozen=True):
    """A SET FILTER, which turns filters on or off. A name or the file may be `*`."""

    names: tuple[str, ...]
    file: FileName
    on: bool


@lru_cache(maxsize=256)
def parse_filter(text: str) -> FilterFile:
    return parse("filter", text, _filter_file)


def parse_switch(value: str, offset: int | None) -> Switch:
    found = _SWITCH.fullmatch(value)
    if not found:
        raise FexError(Code.BAD_SETTING, "write SET FILTER = name ... IN file ON, or OFF", offset=offset)
    file = FileName(without_single_quotes(found[2]), unquote(found[3] or ""))
    return Switch(tuple(found[1].upper().split()), file, found[4].upper() == "ON")


def _filter_file(node: Any) -> FilterFile:
    if node.fields and not node.filters:
        message = "virtual fields in FILTER FILE need a filter after them, which starts with NAME="
        raise FexError(Code.REQUEST_INCOMPLETE, message, offset=offset_of(node.fields[0]))
    filters: dict[str, tuple[Test, ...]] = {}
    for each in node.filters:
        if each.name.upper() in filters:
            raise FexError(Code.BAD_REQUEST, f"there are two filters called {each.name}", offset=offset_of(each))
        filters[each.name.upper()] = tuple(map(_test, each.tests))
    fields = tuple(assignment(each.assignment) for each in node.fields)
    return FilterFile(file_name(node.file), (node.mode or "").upper() == "ADD", filters, fields)


def _test(node: Any) -> Test:
    if node.more:
        relation = node.test.relation
        if kind_of(relation) != "IfValues":
            raise FexError(Code.SYNTAX_ERROR, "AND can only add to a list of values", offset=offset_of(node.more[0]))
        relation.values += node.more
    test = conditions.where_test(node.test) if kind_of(node.test) == "Where" else conditions.if_test(node.test)
    if test.stage != "RECORD" or conditions.limit_in(test):
        message = "a limit or a test of totals is not supported in a filter"
        raise FexError(Code.NOT_SUPPORTED, message, offset=offset_of(node))
    return test
