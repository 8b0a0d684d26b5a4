"""Finds where the passwords stand in one text whose variables have been replaced."""

import re
from collections.abc import Iterator
from enum import IntEnum
from functools import lru_cache

from fexlang.engines import declared_password_spans
from fexlang.passwords.names import is_ordinary_word, is_password_name, password_names
from fexlang.secrets import Span, url_password_spans


class Evidence(IntEnum):
    """Why something is taken for a password."""

    UNKNOWN = 1
    """Where it goes cannot be known."""
    NAME = 2
    """It is given to a name such as PASSWORD."""
    USE = 3
    """It reaches the password of a connection or a URL."""


_SIGNS = ("://", "CONNECTION_ATTR", "IDENTIFIED", "AUTHORIZATION:", "CURL ", "SET USER", "SSHPASS", "MYSQL", "MARIADB ")
_VALUE = r"""(?:'(?P<single>(?:[^'\n]|'')*+)'?|"(?P<double>[^"\n]*+)"?|(?P<bare>[^\s,;&'"()]++)(?!\())"""
_NAMED = re.compile(
    rf"""(?<![\w.&])(?P<option>--(?:\w++-){{0,3}})?(?P<name>\w++)
    (?:=|["']?[ \t]*+[=:][ \t]*+(?=['"])|(?(option)[ \t]++(?!-)|(?!)))(?={_VALUE})""",
    re.VERBOSE,
)
_AFTER_WORDS = re.compile(
    rf"""(?:\bIDENTIFIED\s++(?:WITH\s++\w++\s++)?BY\s++
    |(?<![\w.&])PASSWORD[\s(]++(?=')                          # of CREATE USER
    |\bAUTHORIZATION:\s*+(?:BEARER|BASIC|TOKEN)\s++
    |\bSET\s++(?:PASS\s*+=|USER\s[^,/\n]{{0,100}}+[,/])\s*+     # FOCUS's own, which are refused
    |\bSSHPASS\s++-p\s*+
    |\b(?:MYSQL|MARIADB)(?:DUMP|ADMIN|IMPORT)?\s[^\n|;]{{0,300}}?(?<=\s)(?-i:-p)
    ){_VALUE}""",
    re.IGNORECASE | re.VERBOSE,
)
_IN_SQL = re.compile(r"\b(?:CREATE|ALTER|SET|WITH|LOGIN|ENCRYPTED)\b", re.IGNORECASE)
_LOGIN_OPTION = re.compile(
    r"""\s(?:-u|--user)[ =]?(?:'[^:'\s]*+:([^']++)|"[^:"\s]*+:([^"]++)|[^:'"\s]*+:([^\s'"]++))"""
)
_URL_WITH_BLANKS = re.compile(r"""://[\w.%+-]{1,100}+:(?!\d+\b|[\s/])([^@/'"\n]{1,100}+)@[\w\[]""")
_OF_THE_SHELL = re.compile(r"\$(?:[A-Z_][A-Z0-9_]*|\{\w+(?::?[?].*)?\}|\(.*)|`.*")
_OPEN = re.compile(r"://[^/@\s]{0,300}+\Z|CONNECTION_ATTR", re.IGNORECASE)


def has_sign(upper: str) -> bool:
    """Whether a text in capitals has anything that a password could be recognised by."""
    return any(sign in upper for sign in _SIGNS) or any(password_names(upper))


def is_open(text: str) -> bool:
    """Whether a password could follow in what is joined to the text."""
    return bool(_OPEN.search(text) or (text.endswith("=") and any(password_names(text[-100:].upper()))))


@lru_cache(maxsize=8192)
def password_spans(text: str) -> tuple[tuple[Span, Evidence], ...]:
    upper = text.upper()
    if not has_sign(upper):
        return ()
    declared = declared_password_spans(text)
    if declared is not None:
        return tuple((span, Evidence.USE) for span in declared)
    found = [(span, Evidence.USE) for span in _in_urls(text)]
    found += [(span, Evidence.NAME) for span in _after_names(text)]
    if "CURL " in upper:
        found += [(each.span(each.lastindex or 0), Evidence.NAME) for each in _LOGIN_OPTION.finditer(text)]
    return tuple((span, evidence) for span, evidence in found if not _OF_THE_SHELL.fullmatch(text, *span))


def _in_urls(text: str) -> Iterator[Span]:
    yield from url_password_spans(text)
    yield from (found.span(1) for found in _URL_WITH_BLANKS.finditer(text) if " " in found[1])


def _after_names(text: str) -> Iterator[Span]:
    for found in _NAMED.finditer(text):
        name = found["name"]
        # `SET password=new_password` copies a column.
        is_copy = found["bare"] and found["bare"].lower().endswith(name.lower())
        if is_password_name(name) and (found["option"] or not (is_ordinary_word(name) or is_copy)):
            yield _value_span(found)
    is_sql = bool(_IN_SQL.search(text))
    for found in _AFTER_WORDS.finditer(text):
        if is_sql or not found[0].upper().startswith("PASSWORD"):
            yield _value_span(found)


def _value_span(found: re.Match[str]) -> Span:
    return max(found.span(group) for group in ("single", "double", "bare"))
