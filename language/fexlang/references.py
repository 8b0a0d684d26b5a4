"""Finds the variables in a line of text: `&NAME`, with its index, prompt and suffix."""

import re
from functools import lru_cache

from msgspec import Struct


class Variable(Struct, frozen=True):
    name: str
    """With its ampersands: `&LOCAL` or `&&GLOBAL`."""
    indexes: tuple[str, ...] = ()
    """The variables whose values complete the name: `&I` in `&A.&I`."""
    suffix: str = ""
    offset: int = 0


Template = tuple[str | Variable, ...]

NAME = re.compile(r"&&?\w+", re.ASCII)
# .EVAL may run straight into more text (&APP.EVAL_table); any other suffix is a whole word.
_SUFFIX = r"(?i:EVAL|(?:LENGTH|TYPE|EXISTS?|QUOTEDSTRING|TRUSTED)\b)"
_CHOICES = r"\((?:[^()\n]|\([^()\n]*\))*+\)"
# Words between dots are a prompt only if they read like one, or `&NAME.csv is ready.` would lose its end.
_ASKS = r"[A-Z][a-z]|(?i:ENTER|PLEASE|SELECT|CHOOSE|WHICH|WHAT) |[A-Za-z][^.&\n]{0,200}[:?] ?\."
_QUESTION = rf"""(?!{_SUFFIX})(?={_ASKS})[^.&'"\n=<>]++(?:(?<![ /])|(?<=[:?] ))\.(?=[\s';,)]|"\B|\Z|{_SUFFIX})"""
_FORMAT = r"[AIFDP]\d+\."
_PROMPT = rf"\.{_CHOICES}(?:\.(?!{_SUFFIX})[^.&'\n]*+(?=\.))?\.|\.(?:{_FORMAT})?{_QUESTION}|\.(?!{_SUFFIX})\w*\."
REFERENCE = re.compile(
    rf"(?P<name>&&?\w++)(?P<indexes>(?:\.&&?\w++)*+)"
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
