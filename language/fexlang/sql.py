"""The SQL command: which engine or connection it names, its statement, and the request that may finish it.

The statement itself is the database's business, so it is only cut out.
"""

import re
from collections.abc import Callable
from functools import lru_cache

from msgspec import Struct

from fexlang.connectors import ANY_BACKEND, ENGINES
from fexlang.engines import Ending, EngineCommand, backend_of, parse_engine
from fexlang.errors import Code, FexError, nearest
from fexlang.holes import HOLE_RANGE
from fexlang.parsing import unquote
from fexlang.sql_text import code_of, left_open

ANSWER_SET = "SQLOUT"
"""The answer of the last statement, and what a TABLE with no FILE reads."""

_END = re.compile(r"(?<![^\s;])END\s*$", re.IGNORECASE)
_CLOSING = re.compile(r"(?<!\w)END\s*$", re.IGNORECASE)
_HEAD = re.compile(r"\s*SQL\b[ \t]*(\w*)", re.IGNORECASE)
_IN_CONNECTION = re.compile(rf"""\s*SQL[ \t]+IN[ \t]+('[^'\n]+'|[\w$#@.{HOLE_RANGE}-]+)""", re.IGNORECASE)
_ENDING = re.compile(r"\s*(COMMIT|ROLLBACK)(\s+WORK)?[\s;]*(END[\s;]*)?$", re.IGNORECASE)
_SETTING = re.compile(r"\s*SQL[ \t]+\w+[ \t]+SET\s", re.IGNORECASE)
_LIKE_ENGINE = re.compile(r"[ \t]*(SET|\?)(\s|$)|\s*(COMMIT|ROLLBACK)(\s+WORK)?[\s;]*(END\s*)?$", re.IGNORECASE)
_ENDS_WITH_LINE = re.compile(r"[ \t]+(SET\s|PURGE\b|\?|(COMMIT|ROLLBACK)(\s+WORK)?[\s;]*(END\s*)?$)", re.IGNORECASE)
_CASE_WORD = re.compile(r"(?<![\w.$#@])(END\s+CASE|CASE|END)(?![\w$#@])", re.IGNORECASE)
_REQUEST = re.compile(
    r";\s*(TABLEF?)\b(?=[ \t]*\n|\s+(?:FILE|ON|PRINT|LIST|HEADING|END)\b)"
    r"|\n[ \t]*(TABLEF?)(?=\s+FILE\s+\S|\s+ON\s+TABLE\b)",
    re.IGNORECASE,
)
_REQUEST_HEAD = re.compile(r"\w+(\s+FILE\s+\S+)?", re.IGNORECASE)
_VERB = re.compile(r"(?<![^\s;])(?<!\bAS\s)(PRINT|LIST|SUM|WRITE|ADD|COUNT)\s", re.IGNORECASE)
_QUOTED = re.compile(r"""'[^'\n]*'|"[^\n]*\"""")
_NAMED = re.compile(
    r"\s*(?:(PREPARE)\s+(\w+)\s+(?:FOR|FROM)\s+(?![\s?@])|(EXECUTE|PURGE)\s+(\w+)[\s;]*$)", re.IGNORECASE
)
_ALL_FIELDS = " PRINT *"
_QUERY = re.compile(r"[\s(]*(SELECT|WITH|VALUES)\b", re.IGNORECASE)


class SqlCommand(Struct, frozen=True):
    engine: str
    """Empty if it names none."""
    verb: str
    """PREPARE, EXECUTE or PURGE, with a `name`; otherwise empty."""
    name: str
    statement: str
    offset: int
    """Of the statement."""
    request: str
    """A whole TABLE request, after as many blanks as keep its offsets true. It may be empty."""
    connection: str = ""
    """That of `SQL IN connection`. It may hold holes."""


class SqlExtent:
    """Finds the command's END, reading each line once. END also closes a CASE, and may stand in a literal."""

    def __init__(self, backend_of_connection: Callable[[str], str]) -> None:
        self.backend_of_connection = backend_of_connection
        self.lines_read = 0
        self.open_cases = 0
        self.opener = ""
        """What began the literal or comment that those lines left open."""

    def __call__(self, texts: list[str], following: str | None) -> bool:
        if len(texts) == 1 and (_SETTING.match(texts[0]) or _ENDS_WITH_LINE.match(texts[0], _engine_in(texts[0])[1])):
            return True
        last = texts[-1].rstrip()
        if last[-3:].upper() != "END" or not _END.search(last, len(last) - len("END")):
            return False
        text = "\n".join([self.opener, *texts[self.lines_read :]]).rstrip() + "\n"
        connection, self.lines_read = connection_in(texts[0]), len(texts)
        backend = self.backend_of_connection(connection) if connection else dialect_of(_engine_in(texts[0])[0])
        code = code_of(text, backend)
        if _REQUEST.search(code):
            return True
        first = 0 if "CASE" in code.upper() else max(len(code) - len("END\n"), 0)
        for found in _CASE_WORD.finditer(code, first):
            word = found[1].upper()
            if word == "END" and not self.open_cases and found.end() == len(text) - 1:
                return True
            self.open_cases = max(0, self.open_cases + (word == "CASE") - word.startswith("END"))
        self.opener = "" if code.endswith("\n") else left_open(text, backend)
        return False


@lru_cache(maxsize=256)
def parse_sql(text: str, backend: str = "") -> SqlCommand | EngineCommand:
    """Parse a SQL command. Unless it names an engine, its literals and comments are those of `backend`."""
    (engine, start), connection = _engine_in(text), connection_in(text)
    if _LIKE_ENGINE.match(text, start) or _SETTING.match(text):
        return _ending(text, start, connection) if connection else parse_engine(text)
    _refuse_unknown_engine(text)
    code = code_of(text, dialect_of(engine) if engine else backend)
    request = _REQUEST.search(code, start)
    closing = _CLOSING.search(code, max(len(code.rstrip()) - len("END"), 0))
    end = request.start(request.lastindex or 0) if request else closing.start() if closing else len(text)
    named = _NAMED.match(code[:end], start)
    verb, name = (word.upper() for word in filter(None, named.groups())) if named else ("", "")
    start = named.end() if named and verb == "PREPARE" else start
    start += len(text[start:end]) - len(text[start:end].lstrip())
    body = code[start:end].rstrip()
    if not body.strip("; \n\t"):
        raise FexError(Code.REQUEST_INCOMPLETE, "this SQL command has no statement", offset=0)
    # Some drivers refuse a final semicolon, but a block of Oracle's needs its own.
    upper = body.upper()
    keeps_semicolon = "BEGIN" in upper and re.search(r"\bBEGIN\b", upper) and re.search(r"\bEND\b[\w\s]*;$", upper)
    statement = text[start : start + len(body if keeps_semicolon else body.rstrip("; \n\t"))]
    return SqlCommand(engine, verb, name, statement, start, _request(text, end) if request else "", connection)


def connection_in(text: str) -> str:
    """The connection that a SQL command names, if any. It may hold holes."""
    found = _IN_CONNECTION.match(text)
    return unquote(found[1]) if found else ""


def _ending(text: str, start: int, connection: str) -> EngineCommand:
    if found := _ENDING.match(text, start):
        return EngineCommand("", Ending(found[1].upper() == "COMMIT", connection))
    ways = "write ENGINE for an engine's setting; to send SET to the database, start it on the next line, and add END"
    raise FexError(Code.BAD_SETTING, f"SQL IN takes no setting; {ways}", offset=start)


def is_query(statement: str, backend: str = "") -> bool:
    """Whether it is one statement that starts as a query does."""
    code = code_of(statement, backend)
    return bool(_QUERY.match(code)) and ";" not in code


def first_word(statement: str, backend: str = "") -> str:
    found = re.match(r"[\s(]*(\w*)", code_of(statement, backend))
    return found[1].upper() if found else ""


def _engine_in(text: str) -> tuple[str, int]:
    """Give the engine that a SQL command names, if any, and where the rest starts."""
    if named := _IN_CONNECTION.match(text):
        return "", named.end()
    head = _HEAD.match(text)
    if head is None:
        return "", 0
    return (head[1].upper(), head.end()) if head[1].upper() in ENGINES else ("", text.upper().index("SQL") + 3)


def dialect_of(engine: str) -> str:
    """The backend whose rules for literals and comments hold; empty if it could be any."""
    return ENGINES.get(engine, "").strip(ANY_BACKEND)


def word_for_engine(text: str) -> str:
    """The word that stands where an engine would, if it is none. Mostly it starts the statement."""
    head = _HEAD.match(text)
    return head[1] if head and head[1].upper() not in ENGINES else ""


def _refuse_unknown_engine(text: str) -> None:
    word = word_for_engine(text).upper()
    if word == "IN" and not connection_in(text):
        raise FexError(Code.SYNTAX_ERROR, "SQL IN needs the name of a connection, on the same line", offset=0)
    if word.startswith("SQL") or (word not in ("", "IN") and nearest(word, ENGINES, cutoff=0.8)):
        backend_of(word)


def _request(text: str, start: int) -> str:
    """Give the request that finishes a SQL command. With no verb of its own, it takes every column."""
    head = _REQUEST_HEAD.match(text, start)
    middle = head.end() if head else start
    if _VERB.search(_QUOTED.sub("", text[middle:])):
        return " " * start + text[start:]
    return " " * (start - len(_ALL_FIELDS)) + text[start:middle] + _ALL_FIELDS + text[middle:]
