"""Tells code from literals and comments in a database's own SQL, and fills its holes so that values stay values."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from fexlang.errors import Code, FexError
from fexlang.holes import HOLE, HOLE_RANGE, Holes, confine, piece_in
from fexlang.secrets import shortened
from fexlang.value_places.in_sql import check_values
from fexlang.values import Piece

DUCKDB_RULES = "postgresql"
"""The backend whose literals and comments SQL over synonyms has."""


class Stretch(NamedTuple):
    kind: str
    """`code`, `quoted`, `escaped` (where a backslash escapes too), `bracketed`, `body` (in dollar signs), `comment`."""
    start: int
    text: str


_LIKE_POSTGRESQL = ("postgresql", "duckdb")
_Q_QUOTE = r"\b[nN]?[qQ]'"
_CLOSING = dict(zip("[({<", "])}>", strict=True))
_HOLES = re.compile(f"[{HOLE_RANGE}]+")
_SIGN = re.compile(r"""['"`#\[$]|--|/\*""")
"""Every literal and comment has one, after two letters at most. It is far quicker to find than they are."""
_COMMENT_MARK = re.compile(r"/\*|\*/")
_SINGLE, _DOUBLE, _BACKTICK = (rf"{sign}[^{sign}]*{sign}?" for sign in "'\"`")
_ESCAPED = r"'(?:[^'\\]|\\.|'')*+'?"


@cache
def _pattern(backend: str, backslashes: bool) -> re.Pattern[str]:
    escaped = [_ESCAPED] if backslashes else []
    kinds = {"escaped": escaped, "quoted": [_SINGLE, _DOUBLE], "comment": [r"/\*.*?(?:\*/|\Z)"]}
    kinds["comment"].append(r"--(?=\s)[^\n]*|#[^\n]*" if backend == "mysql" else r"--[^\n]*")
    if backend in ("mysql", "sqlite", "duckdb"):
        kinds["quoted"].append(_BACKTICK)
    if backend == "mysql" and backslashes:
        kinds["escaped"].append(_ESCAPED.replace("'", '"'))
    if backend in ("sqlite", "mssql"):
        kinds["bracketed"] = [r"\[(?:[^\]]|\]\])*+\]?"]
    if backend in ("oracle", "firebird"):
        paired = (rf"\{opening}.*?(?:\{closing}'|\Z)" for opening, closing in _CLOSING.items())
        kinds["body"] = [rf"{_Q_QUOTE}(?:{'|'.join(paired)}|(?P<mark>.).*?(?:(?P=mark)'|\Z))"]
    if backend in (*_LIKE_POSTGRESQL, ""):
        # A literal on the next line goes on with the one before, and is read in the same way.
        kinds["escaped"].append(rf"(?<![\w$])[eE]{_ESCAPED}(?:(?:\s|--[^\n]*\n)++{_ESCAPED})*")
        kinds["body"] = [r"(?<![\w$])(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?:(?P=tag)|\Z)"]
    return re.compile("|".join(f"(?P<{kind}>{'|'.join(forms)})" for kind, forms in kinds.items() if forms), re.DOTALL)


def stretches(text: str, backend: str = "", backslashes: bool | None = None) -> Iterator[Stretch]:
    """Cut SQL into code, literals and comments. `backslashes`: whether they escape in all literals, as in MySQL."""
    pattern, position = _pattern(backend, backend == "mysql" if backslashes is None else backslashes), 0
    while (sign := _SIGN.search(text, position)) and (found := pattern.search(text, max(sign.start() - 2, position))):
        start, end = found.span()
        if found[0].startswith("/*") and backend in (*_LIKE_POSTGRESQL, "mssql"):
            end = _end_of_nested_comment(text, start)
        yield Stretch("code", position, text[position:start])
        yield Stretch(found.lastgroup or "", start, text[start:end])
        position = end
    yield Stretch("code", position, text[position:])


def code_of(text: str, backend: str = "") -> str:
    """The text with blanks for its comments and question marks for its literals, so that offsets stay."""
    masks = {"comment": " "}
    return "".join(
        part if kind == "code" else masks.get(kind, "?") * len(part) for kind, _, part in stretches(text, backend)
    )


def statements_in(text: str, backend: str = "") -> list[str]:
    """The text cut at each semicolon outside literals and comments. There is at least one part."""
    parts = [text[slice(*found.span())] for found in re.finditer(r"(?<![^;])\s*+[^;]+", code_of(text, backend))]
    return parts or [text]


def left_open(text: str, backend: str) -> str:
    """The marks that begin the literal or comment in which the text ends."""
    *_, last, _ = stretches(text, backend)
    opening = re.match(rf"/\*|\$\w*\$|{_Q_QUOTE}.|[eE]?.", last.text)
    return opening[0] if opening else ""


def filled(text: str, holes: Holes, backend: str, backslashes: bool | None = None) -> str:
    """The statement with its outside text, each piece of which stays inside the literal or name where it stands."""
    if not HOLE.search(text):
        return text
    pieces = list(holes)
    check_values("".join(map(_outline, stretches(text, backend, backslashes))), pieces)
    # What is pasted into code comes first, and the text is then read afresh, as the database will read it.
    settled = "".join(
        _pasted(part, pieces, backend) if kind == "code" else part
        for kind, _, part in stretches(text, backend, backslashes)
    )
    if backend == "mssql":
        settled = _with_national_literals(settled, pieces)
    return "".join(_inside(each, pieces, backend, backslashes) for each in stretches(settled, backend, backslashes))


def _outline(stretch: Stretch) -> str:
    """Code as it is, a blank for a comment, one quote for a literal, and an underscore for a quoted name."""
    if stretch.kind == "code":
        return stretch.text
    if stretch.kind == "comment":
        return " "
    return "'" if stretch.text.endswith(("'", "$")) else "_"


def _pasted(code: str, pieces: list[Piece], backend: str) -> str:
    def settle(found: re.Match[str]) -> str:
        text = confine(found[0], pieces)
        # In a name these are harmless to FOCUS, but start a comment or a literal there.
        if {"mysql": "#", "postgresql": "$", "duckdb": "$"}.get(backend, "\0") in text:
            raise _refusal(piece_in(found[0][0], pieces), "outside quotes")
        return " " + text if text[0] in "-/" else text

    try:
        return _HOLES.sub(settle, code)
    except FexError as error:
        error.offset = None
        raise


def _inside(stretch: Stretch, pieces: Holes, backend: str, backslashes: bool | None) -> str:
    kind, _, text = stretch
    if not HOLE.search(text):
        return text
    if kind == "body" and re.match(_Q_QUOTE, text):
        return _in_q_quotes(text, pieces)
    if kind == "body" and backend in _LIKE_POSTGRESQL:
        for piece in (piece_in(hole, pieces) for hole in HOLE.findall(text)):
            if "$" in piece.text:
                raise _refusal(piece, "between dollar signs")
        opening = text.index("$", 1) + 1
        return text[:opening] + filled(text[opening:], pieces, backend, backslashes)

    def escaped(found: re.Match[str]) -> str:
        piece, before = piece_in(found[0], pieces), text[: found.start()]
        value, sign = piece.text, text.lstrip("eE")[0]
        if kind == "comment":
            return value if re.fullmatch(r"[\w.]*", value) else "?"
        if kind == "escaped" and (len(before) - len(before.rstrip("\\"))) % 2:
            raise _refusal(piece, "after a backslash")
        if backend == "mssql" and kind == "bracketed" and "\0" not in value:
            return value.replace("]", "]]")
        if "\0" in value or kind == "code" or {"bracketed": "]", "body": "'"}.get(kind, "\0") in value:
            raise _refusal(piece, "in these quotes")
        if backend == "mssql" and sign == "'":  # it drops a backslash and the line end after it
            value = re.sub(r"\\(\r?\n)", r"\\\\\1\1", value)
        value = value.replace("\\", "\\\\") if kind == "escaped" else value
        return value.replace(sign, sign * 2) if kind in ("quoted", "escaped") else value

    return HOLE.sub(escaped, text)


def _in_q_quotes(text: str, pieces: Holes) -> str:
    """Fill a literal such as q'[it's]', which has no escapes. It often holds SQL, so a value may have no quote."""
    start = text.index("'") + 1
    closing = _CLOSING.get(text[start], text[start]) + "'"
    result = HOLE.sub(lambda hole: piece_in(hole[0], pieces).text, text)
    ends_early = HOLE.match(text, start) or closing in result[start + 1 : -1]
    for piece in (piece_in(hole, pieces) for hole in HOLE.findall(text)):
        if ends_early or "'" in piece.text or "\0" in piece.text:
            raise _refusal(piece, "in these quotes")
    return result


def _with_national_literals(text: str, pieces: Holes) -> str:
    """Put N before literals whose outside text is not ASCII. SQL Server would put `?` for what its code page lacks."""
    code = code_of(text, "mssql")
    # A doubled quote ends one stretch and begins the next, so a literal is a whole run of question marks.
    for found in reversed(list(re.finditer(r"\?+", code))):
        start, literal = found.start(), text[slice(*found.span())]
        is_ascii = all(piece_in(hole, pieces).text.isascii() for hole in HOLE.findall(literal))
        if literal[0] == "'" and not is_ascii and not re.search(r"\b[nN]\Z", code[max(start - 2, 0) : start]):
            text = f"{text[:start]} N{text[start:]}"
    return text


def _end_of_nested_comment(text: str, start: int) -> int:
    depth = 0
    for mark in _COMMENT_MARK.finditer(text, start):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end()
    return len(text)


def _refusal(piece: Piece, where: str) -> FexError:
    message = (
        f"{piece.origin} came from outside the procedure, and {shortened(piece.text)!r} cannot stand {where} in SQL"
    )
    return FexError(Code.OUTSIDE_TEXT_REFUSED, message)
