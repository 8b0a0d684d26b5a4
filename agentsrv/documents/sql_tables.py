"""The tables that a SQL statement names. It is any database's SQL with gaps for variables, so it is only scanned."""

import re
from collections.abc import Iterator

from msgspec import Struct

from fexlang.sql_text import stretches

_PART = r"""(?:[\w$#@]+|"[^"\n]+"|`[^`\n]+`|\[[^\]\n]+\])"""
_TOKEN = re.compile(rf"{_PART}(?:[./]+{_PART})*|[(),;]")
_BEFORE_NAME = frozenset({"TABLE", "VIEW", "IF", "NOT", "EXISTS", "ONLY", "LATERAL", "INTO", "FROM", "IGNORE"})
_CHANGES = frozenset({"INSERT", "UPDATE", "DELETE", "MERGE", "TRUNCATE", "COPY"})
_DECLARATIONS = frozenset({"CREATE", "DROP", "ALTER"})
_NO_STATEMENT_AFTER = frozenset({"FOR", "DO", "THEN", "KEY", "ON"})
_AFTER_TABLES = frozenset(
    {"WHERE", "GROUP", "ORDER", "HAVING", "LIMIT", "UNION", "EXCEPT", "INTERSECT", "MINUS", "WINDOW", "RETURNING"}
    | {"SELECT", "SET", "VALUES", "WHEN", "WITH"}
)


class Table(Struct, frozen=True):
    name: str
    offset: int
    change: str
    """The statement's verb if it is changed; empty if it is read."""


class _Level(Struct):
    """What is known inside one pair of parentheses."""

    verb: str = ""
    listing: bool = False
    """Whether a comma brings another table."""
    expects: str | None = None
    """The `change` of the table that comes next, if one does."""


def tables_in(statement: str, backend: str = "") -> Iterator[Table]:
    code = names_only(statement, backend)
    made = {name.upper() for name in re.findall(r"(\w+)\s*(?:\([\w\s,]*\)\s*)?\bAS\s*\(\s*SELECT\b", code, re.I)}
    levels, before = [_Level()], ""
    for token in _TOKEN.finditer(code):
        word, level = token[0].upper(), levels[-1]
        if word == "(":
            levels.append(_Level(listing=level.expects == "", expects="" if level.expects == "" else None))
            level.expects = None
        elif word in (")", ";"):
            levels = levels[:-1] if word == ")" and levels[1:] else [_Level()]
        elif word in _AFTER_TABLES:
            level.listing, level.expects = False, None
            level.verb = word if word == "SELECT" else level.verb
        elif level.expects is not None and word != ",":
            if word not in _BEFORE_NAME:
                is_call = code[token.end() : token.end() + 1] == "("
                if level.expects or not (word in made or is_call):
                    yield Table(re.sub(r'["`\[\]]', "", token[0]), token.start(), level.expects)
                level.expects = None
        elif word in _CHANGES and before not in _NO_STATEMENT_AFTER:
            level.verb = level.expects = word
        elif word in _DECLARATIONS and not level.verb:
            level.verb = word
        elif word in ("TABLE", "VIEW") and level.verb in _DECLARATIONS:
            level.expects = f"{level.verb} {word}"
        elif word == "INTO" and level.verb == "SELECT":
            level.expects = "SELECT INTO"
        elif word == "FROM" and level.verb and before != "DISTINCT":
            level.listing, level.expects = True, ""
        elif word == "," and level.verb in ("TRUNCATE", "DROP"):
            level.expects = level.verb
        elif word == "JOIN" or (word == "," and level.listing) or (word == "USING" and level.verb in _CHANGES):
            level.expects = ""
        before = word


def names_only(statement: str, backend: str = "") -> str:
    """Blank out a statement's comments and literals. Quoted names stay."""
    return "".join(
        text if kind in ("code", "bracketed") or text[:1] in '"`' else re.sub(".", " ", text)
        for kind, _, text in stretches(statement, backend)
    )
