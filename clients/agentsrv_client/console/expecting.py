"""The first step of completion: what kinds of thing may stand at the cursor. It knows no names."""

import re
from typing import NamedTuple

from agentsrv_client.console.splitting import last_command
from fexlang import words
from fexlang.nodes import FileName
from fexlang.procedure import Kind
from fexlang.sql import connection_in
from fexlang.stack import SPELLINGS

_WORD = re.compile(r"(?:&&?\w*|[\w$#@][\w$#@/-]*)?$")
_LITERAL = re.compile(r"""'[^'\n]*'|"[^"\n]*\"""")
_TOKEN = re.compile(r"&&?\w+|[\w$#@][\w$#@/.-]*|\S")
_NAME = r"""((?:"[^"\n]*"|[\w$#@/.-])++)"""
_NAME_IN = rf"{_NAME}(?:\s+IN\s+(\w[\w-]*))?"
_SOURCE = re.compile(rf"\b(?:FILE|IN)\s+{_NAME_IN}", re.IGNORECASE)
_FILE = re.compile(rf"(?<!\bIN\s)(?<!\bINTO\s)\bFILE\s+{_NAME_IN}", re.IGNORECASE)
_BEFORE_TABLE = ("FROM", "JOIN", "INTO", "UPDATE", "TABLE", "TRUNCATE")
_SQL_TABLE = re.compile(rf"\b(?:{'|'.join(_BEFORE_TABLE)})\s+{_NAME}", re.IGNORECASE)
_BEFORE_SOURCE = ("FILE", "IN", "LOAD", "F", "FF", "DEFINE", "FILTER", "READFILE", "CLOSE", "EXCEPT")
_ANY_SOURCE = ("source", "table")
_BEFORE_FIELD = {"PRINT", "SUM", "COUNT", "LIST", "BY", "ACROSS", "HIGHEST", "LOWEST", "WITHIN", "."}
_BEFORE_VALUE = {"WHERE", "IF", "THEN", "ELSE", "AND", "OR", "NOT", *words.RELATIONS, *"=(,+-*/|"}
_AFTER_LIST = re.compile(r"\bAFTER\s+(?:ANY\s+)?(?:[\w/]+(?:\s+\w+)?\s*,\s*)*\Z", re.IGNORECASE)
_MOST_LOOKED_AT = 20_000


class Expected(NamedTuple):
    kinds: tuple[str, ...] = ()
    """Of names, best first: a `Term`'s, or statement, setting, value, format, label, step, console, topic or agent."""
    keywords: tuple[str, ...] = ()
    sources: tuple[FileName, ...] = ()
    """Whose fields are meant."""
    setting: str = ""
    """Whose values are meant."""
    connection: str = ""
    """Whose tables are meant, in SQL."""


def expected_at(text: str) -> tuple[str, Expected]:
    """The part of a word in which the text ends, and what that word may be."""
    if len(text) > _MOST_LOOKED_AT:
        return "", Expected()
    return expected_in(*last_command(text))


def expected_in(kind: Kind, command: str, rest: str = "") -> tuple[str, Expected]:
    """As `expected_at`, for the start of one statement, flow or command. Its `rest` may name the fields' source."""
    line = command.rpartition("\n")[2].lstrip()
    if kind is Kind.BLANK or len(command) > _MOST_LOOKED_AT:
        return "", Expected()
    if re.fullmatch(r"\\\w*", line):
        return line, Expected(("console",))
    if kind is not Kind.FLOW and re.fullmatch(r"-\w*", line):
        return line, Expected(("statement",))
    word = _word_before(line)
    if word.startswith("&"):
        return word, Expected(("variable",))
    before = _LITERAL.sub("0", command[: len(command) - len(word)])
    if re.search(r"""['"][^\n]*$""", before) or kind is Kind.LABEL:
        return word, Expected()
    tokens = _TOKEN.findall(before.upper())
    # A table's name may be in double quotes.
    named = _LITERAL.sub(lambda found: found[0] if found[0][0] == '"' else "0", command[: len(command) - len(word)])
    if kind is Kind.TEXT and (connection := connection_in(before)):
        return word, _in_sql(tokens, named + rest, connection)
    if _awaits_connection(tokens):
        return word, Expected(("connection",))
    if kind is Kind.STATEMENT:
        return word, _in_statement(tokens[1:])
    if kind is Kind.FLOW:
        return word, _in_flow(tokens, named)
    expected = _in_command(tokens, named, rest)
    # In a request a slash divides, or starts a format.
    return (word.rpartition("/")[2], expected) if "field" in expected.kinds else (word, expected)


def _word_before(line: str) -> str:
    found = _WORD.search(line[-200:])
    return found[0] if found else ""


def _awaits_connection(tokens: list[str]) -> bool:
    match tokens:
        case ["SQL", "IN"] | ["\\", "TABLES"] | ["CREATE", "SYNONYM", *_, "AT"] | [*_, "DEFAULT_CONNECTION"]:
            return True
        case [*_, "DB_LOOKUP" | "DB_INFILE", "(", _, "IN"] | [*_, "SYNONYM", "=", _, "IN"]:
            return True
        case [*_, before, _, "IN"]:
            return before in _BEFORE_SOURCE
    return False


def _sources(pattern: re.Pattern[str], text: str) -> tuple[FileName, ...]:
    return tuple(FileName(*found) for found in pattern.findall(text))


def _in_sql(tokens: list[str], before: str, connection: str) -> Expected:
    if tokens[-1] in _BEFORE_TABLE:
        return Expected(("table",), connection=connection)
    return Expected(("column",), sources=tuple(FileName(name, connection) for name in _SQL_TABLE.findall(before)))


def _in_statement(tokens: list[str]) -> Expected:
    match tokens:
        case ["INCLUDE"]:
            return Expected(("procedure",))
        case ["READFILE"]:
            return Expected(_ANY_SOURCE)
        case ["READ" | "WRITE" | "CLOSE"]:
            return Expected(("filedef",))
        case ["?", "SET"]:
            return Expected(("setting",))
        case ["REPEAT"] | [*_, "GOTO"]:
            return Expected(("label",))
        case ["SET" | "IF" | "REPEAT" | "ASSERT", *_] if tokens[-1] == "ASSERT" or tokens[-1] in _BEFORE_VALUE:
            return Expected(("function", "variable"), ("IF", "NOT", "DECODE", "GOTO"))
        case ["SET"]:
            return Expected(("variable",))
        case ["SET" | "ASSERT", *_]:
            return Expected(keywords=words.EXPRESSION)
        case ["IF" | "REPEAT", *_]:
            return Expected(keywords=(*words.JUMPS, *words.EXPRESSION))
    return Expected()


def _in_flow(tokens: list[str], before: str) -> Expected:
    step = before[before.upper().rfind("STEP") :]
    match tokens:
        case [*_, "STEP"]:
            return Expected()
        case [*_, "RUN" | "EX"]:
            return Expected(("procedure",))
        case [*_, "AFTER" | "ANY" | ","] if _AFTER_LIST.search(before) and "STEP" not in tokens:
            return Expected(("procedure",))  # SCHEDULE AFTER
        case [*_, "AFTER" | "ANY" | ","] if _AFTER_LIST.search(before):
            return Expected(("step",), keywords=tuple(re.findall(r"\bSTEP\s+(\w+)", before, re.IGNORECASE)[:-1]))
        case [*_, "IN" | "USING" | "EXCEPT"] if tokens[-2] != "FILE":
            return Expected(_ANY_SOURCE)
        case [*_, last] if last in _BEFORE_VALUE:
            return Expected(("field", "function"), sources=_sources(_SOURCE, step))
    return Expected(keywords=words.FLOW)


def _in_command(tokens: list[str], before: str, rest: str) -> Expected:
    if not tokens:
        return Expected(("command",))
    first = SPELLINGS.get(tokens[0], tokens[0])
    match [first, *tokens[1:]]:
        case ["\\", "AGENT"]:
            return Expected(("agent",))
        case ["\\", "HELP"] | ["HELP"]:
            return Expected(("topic",))
        case ["EX"] | ["EX", "CMASAP", *_, "REQ_NAME", "="]:
            return Expected(("procedure",))
        case ["EX", "CMASAP", *_, "SYNONYM", "="] | ["?", "F" | "FF" | "DEFINE" | "FILTER"] | ["CHECK", "FILE"]:
            return Expected(_ANY_SOURCE)
        case ["?", "HOLD"]:
            return Expected(("source",))
        case ["SQL"]:
            return Expected(keywords=("IN",))
        case ["SQL", "SELECT" | "WITH" | "INSERT" | "UPDATE" | "DELETE", *_]:
            if tokens[-1] in _BEFORE_TABLE and tokens[-1] != "TABLE":
                return Expected(("source",))
            return Expected(("field",), sources=tuple(map(FileName, _SQL_TABLE.findall(before + rest))))
        case ["EX", "CMASAP"] | ["EX", "CMASAP", *_, ","]:
            return Expected(keywords=words.CMASAP)
        case ["?"]:
            return Expected(keywords=words.QUERIES if before.endswith(" ") else ("F", "FF"))
        case ["SET"] | ["SET", *_, ","] | ["?", "SET"] | [*_, "ON", "TABLE", "SET"]:
            return Expected(("setting",))
        case ["SET", *_, name, "="] | [*_, "ON", "TABLE", "SET", name]:
            return Expected(("value",), setting=name)
        case ["FILEDEF"] | ["?", "FILEDEF"]:
            return Expected(("filedef",))
        case [word] if word in words.OPENINGS:
            return Expected(keywords=tuple(phrase.split()[1] for phrase in words.OPENINGS[word]))
        case ["JOIN", *_, "IN" | "FILE"] | ["TABLE" | "MATCH" | "DEFINE" | "FILTER" | "MODIFY", *_, "FILE" | "LOAD"]:
            return Expected(_ANY_SOURCE)
        case [*_, "DB_LOOKUP" | "DB_INFILE", "("]:
            return Expected(_ANY_SOURCE)
        case ["JOIN", *_]:
            return Expected(("field",), words.JOIN, _sources(_SOURCE, rest)[:1] or _sources(_SOURCE, before))
        case ["TABLE" | "MATCH" | "DEFINE", *_]:
            return _in_request(first, tokens, _sources(_FILE, before)[-1:])
    return Expected(keywords=words.OTHERS.get(first, ()))


def _in_request(first: str, tokens: list[str], sources: tuple[FileName, ...]) -> Expected:
    of_match = words.MATCH if first == "MATCH" else ()
    phrases = words.OTHERS["DEFINE"] if first == "DEFINE" else words.REQUEST + of_match
    phrases += words.LOAD if "LOAD" in tokens else ()
    match tokens:
        case [*_, "ON", "TABLE"]:
            return Expected(keywords=words.ON_TABLE)
        case [*_, "ON"] if first != "DEFINE":
            return Expected(("field",), ("TABLE",), sources)
        case [*_, "FORMAT"]:
            return Expected(("format",))
        case [*_, "AS" | "COMPUTE"]:
            return Expected()
        case [*_, "HOLD" | "PCHOLD" | "SAVE"] | [*_, "HOLD" | "PCHOLD" | "SAVE", "AS" | "FORMAT", _]:
            return Expected(keywords=words.EXTRACT + of_match)
        case [*_, "FILE", _]:
            return Expected(keywords=(*phrases, "IN"))
        case [*_, last] if last in _BEFORE_FIELD:
            return Expected(("field",), ("HIGHEST", "LOWEST", "TOTAL") if last == "BY" else ("COMPUTE",), sources)
        case [*_, last] if last in _BEFORE_VALUE:
            return Expected(("field", "function"), ("IF", "NOT", "TOTAL", "MISSING", "DECODE", "COMPUTE"), sources)
        case [*_, "WHERE" | "IF" | "AND" | "OR", _]:
            return Expected(keywords=(*words.RELATIONS, *phrases))
    return Expected(("field",), (*phrases, *words.EXPRESSION), sources)
