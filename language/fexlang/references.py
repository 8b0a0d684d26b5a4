"""Finds the variables in a line of text: `&NAME`, with its index, prompt and suffix."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import pairwise

from msgspec import Struct, structs


class Variable(Struct, frozen=True):
    name: str
    """With its ampersands: `&LOCAL` or `&&GLOBAL`."""
    indexes: tuple[str, ...] = ()
    """The variables whose values complete the name: `&I` in `&A.&I`."""
    suffix: str = ""
    offset: int = 0


Template = tuple[str | Variable, ...]

NAME = re.compile(r"&&?\w+", re.ASCII)
_ENDING = re.compile(r"(?:[#?]\w*+)*+", re.ASCII)
"""The rest of a name such as `&ROW#` or `&DONE?`. In text it may as well be the text that follows a shorter name."""
LONGEST_NAME = re.compile(NAME.pattern + _ENDING.pattern, re.ASCII)
_LONGEST_ENDING = 200
_ENDING_WITH_SUFFIX = rf"{_ENDING.pattern}(?=\.(?:EVAL|LENGTH|TYPE|EXIST|QUOTEDSTRING|TRUSTED))"
# .EVAL may run straight into more text (&APP.EVAL_table); any other suffix is a whole word.
_SUFFIX = r"(?i:EVAL|(?:LENGTH|TYPE|EXISTS?|QUOTEDSTRING|TRUSTED)\b)"
_CHOICES = r"\((?:[^()\n]|\([^()\n]*\))*+\)"
# Words between dots are a prompt only if they read like one, or `&NAME.csv is ready.` would lose its end.
_ASKS = r"[A-Z][a-z]|(?i:ENTER|PLEASE|SELECT|CHOOSE|WHICH|WHAT) |[A-Za-z][^.&\n]{0,200}[:?] ?\."
_QUESTION = rf"""(?!{_SUFFIX})(?={_ASKS})[^.&'"\n=<>]++(?:(?<![ /])|(?<=[:?] ))\.(?=[\s';,)]|"\B|\Z|{_SUFFIX})"""
_FORMAT = r"[AIFDP]\d+\."
_PROMPT = rf"\.{_CHOICES}(?:\.(?!{_SUFFIX})[^.&'\n]*+(?=\.))?\.|\.(?:{_FORMAT})?{_QUESTION}|\.(?!{_SUFFIX})\w*\."
REFERENCE = re.compile(
    rf"(?P<name>&&?\w++(?:{_ENDING_WITH_SUFFIX})?+)(?P<indexes>(?:\.&&?\w++)*+)"
    rf"(?:(?:(?:{_PROMPT})\.??|\.)(?P<suffix>{_SUFFIX})|{_PROMPT})?",
    re.ASCII,
)
_IN_TEXT = re.compile(rf"&\||{REFERENCE.pattern}(?:\|(?!\|))?", re.ASCII)


def variable_of(found: re.Match[str], offset: int) -> Variable:
    suffix = (found["suffix"] or "").upper()
    indexes = tuple(found["indexes"].split(".")[1:])
    return Variable(found["name"], indexes, "EXISTS" if suffix == "EXIST" else suffix, offset)


@lru_cache(maxsize=4096)
def parse_template(text: str) -> Template:
    """Split text into its fixed parts and its variables."""
    parts: list[str | Variable] = []
    position = 0
    for found in _IN_TEXT.finditer(text):
        parts += (text[position : found.start()], variable_of(found, found.start()) if found["name"] else "&")
        position = found.end()
    return tuple(part for part in (*parts, text[position:]) if part)


def whole_variable(text: str, offset: int) -> Variable | None:
    """The variable that the whole text spells, if it does."""
    if not (stem := NAME.match(text)) or not (ending := _ENDING.match(text, stem.end())):
        return None
    found = REFERENCE.fullmatch(stem[0] + text[ending.end() :])
    return found and structs.replace(variable_of(found, offset), name=text[: ending.end()])


def without_ending(name: str) -> str:
    return re.split("[#?]", name)[0]


def possible_names(text: str) -> Iterator[str]:
    """Every name that the text may mention: `&ROW#2` may be `&ROW` too."""
    for found in LONGEST_NAME.finditer(text):
        yield found[0]
        yield from (found[0][: mark.start()] for mark in re.finditer("[#?]", found[0][:_LONGEST_ENDING]))


def open_endings(template: Template) -> list[int]:
    """The places of the variables whose names may go on into the text after them."""
    return [
        at
        for at, (part, after) in enumerate(pairwise(template))
        if isinstance(part, Variable) and isinstance(after, str) and after[0] in "#?"
        if not (part.indexes or part.suffix)
    ]


def with_endings(template: Template, has_value: Callable[[str], bool]) -> Template:
    """Give each variable the longest name that has a value. The parts keep their places."""
    parts = list(template)
    for at in open_endings(template):
        variable, after = parts[at], parts[at + 1]
        assert isinstance(variable, Variable)
        assert isinstance(after, str)
        ending = _ENDING.findall(after[:_LONGEST_ENDING])[0]
        for end in (len(ending), *(each for each in range(len(ending) - 1, 0, -1) if ending[each] in "#?")):
            if has_value(name := variable.name + after[:end]):
                parts[at : at + 2] = structs.replace(variable, name=name), re.sub(r"\A\|(?!\|)", "", after[end:])
                break
    return tuple(parts)
