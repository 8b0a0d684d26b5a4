"""Finds the places in SQL that expect a value.

A statement may be in any dialect, so it is not parsed. Its clauses are followed by their keywords.
"""

import re
from dataclasses import dataclass

from fexlang.holes import HOLE, Holes
from fexlang.value_places.rule import NUMBER, WORD, check_word, has_own_letter, is_literal, text_of

# The phrases hold a keyword that would mislead by itself.
_TOKEN = re.compile(
    r"IS\s+(?:NOT\s+)?DISTINCT\s+FROM\b|IF\s+(?:NOT\s+)?EXISTS\b(?!\s*\()|ON\s+CONFLICT\b|THEN\s+INSERT\b"
    rf"|DISTINCT\s+ON\b|END\s+CASE\b|{WORD.pattern}|::|[<>!=]+|\S"
)
_CONDITIONS = {"WHERE", "ON", "HAVING", "QUALIFY", "WHEN", "IF", "ELSIF", "ELSEIF", "WHILE"}
_VALUE_CLAUSES = _CONDITIONS | {"VALUES", "VALUE", "LIMIT", "OFFSET", "FETCH", "CALL", "EXEC", "EXECUTE", "RETURN"}
_ARGUMENTS = "(arguments)"
_LISTS = {"SELECT", "BY", "RETURNING", _ARGUMENTS}
_SOURCES = {"FROM", "JOIN", "USING"}
_NAME_CLAUSES = _LISTS | _SOURCES | {";", "SET", "INTO", "UPDATE", "TABLE", "ON CONFLICT", "THEN INSERT"}
_BEFORE_NAMES = {"AS", "::", "COLLATE", "OVER", "CALL", "EXEC", "EXECUTE"}
_BEFORE_NAME_LISTS = {"DISTINCT ON", "ROLLUP", "CUBE", "USING"}
_BEFORE_TESTS = _CONDITIONS | {"AND", "OR", "NOT", "("}
_SIGNS = {"=", "==", "<>", "!=", "<", "<=", ">", ">=", "<=>"}
_COMPARISONS = _SIGNS | {"IS", "IN", "NOT", "LIKE", "ILIKE", "BETWEEN", "REGEXP", "RLIKE", "GLOB", "~"}
_COMPARISONS |= {"IS DISTINCT FROM", "IS NOT DISTINCT FROM"}
_OPERATORS = _COMPARISONS | {*"+-*/%|&^[", "AND", "OR", "XOR", "DIV", "MOD", "INTERVAL", "ZONE", "ESCAPE"}
_LITERAL_WORDS = {"'", "NULL", "TRUE", "FALSE", "DATE", "TIME", "TIMESTAMP"}
_OPERAND_ENDS = _VALUE_CLAUSES | _NAME_CLAUSES | {",", "AS", "ASC", "DESC", "OR", "THEN", "GROUP", "ORDER"}
_OPERAND_ENDS |= {"UNION", "EXCEPT", "INTERSECT", "FOR", "LEFT", "RIGHT", "INNER", "FULL", "CROSS"}


@dataclass
class _Level:
    """The statement, or what is in one pair of parentheses or one CASE."""

    clause: str
    expects_value: bool
    opener: str = ""
    is_query: bool = False
    """Whether FROM starts a clause here. In `SUBSTRING(a FROM 2)` it does not."""


def check_values(outline: str, holes: Holes) -> None:
    """Refuse outside text that is no literal in a value's place. `outline` has no comment and no quoted text."""
    tokens = [" ".join(token.split()) for token in _TOKEN.findall(outline.upper())]
    levels = [_Level(";", expects_value=False, is_query=True)]
    for at, token in enumerate(tokens):
        if HOLE.search(token):
            if not is_literal(token, holes):
                _check(tokens, at, levels[-1], holes)
        elif token in ("(", "[", "CASE"):
            levels.append(_opened(token, tokens[at - 1], levels[-1]))
        elif token in (")", "]") or (token in ("END", "END CASE") and levels[-1].opener == "CASE"):
            del levels[max(len(levels) - 1, 1) :]
        else:
            _follow(token, levels[-1])


def _opened(opener: str, before: str, outer: _Level) -> _Level:
    if opener != "(" or outer.expects_value:
        return _Level("VALUES", expects_value=True, opener=opener)
    is_call = outer.clause in _LISTS | _SOURCES and before not in _BEFORE_NAME_LISTS
    return _Level(_ARGUMENTS if is_call else outer.clause, expects_value=False, opener=opener)


def _follow(token: str, level: _Level) -> None:
    if _starts_clause(token, level):
        level.clause, level.expects_value = token, token in _VALUE_CLAUSES
        level.is_query |= token in ("SELECT", "UPDATE")
    elif token == ",":
        level.clause = "FROM" if level.clause == "ON" else level.clause
        level.expects_value = level.clause == _ARGUMENTS or level.clause in _VALUE_CLAUSES
    elif token in _SIGNS or token in ("DEFAULT", "CHECK") or (level.clause in _LISTS and token in _OPERATORS):
        level.expects_value = True
    elif token == "ON" and not level.opener:  # that of CREATE INDEX or GRANT
        level.clause, level.expects_value = "TABLE", False
    elif token == "DELETE":
        level.is_query = True


def _starts_clause(token: str, level: _Level) -> bool:
    match token:
        case "ON":
            return level.clause in _SOURCES | {"ON", _ARGUMENTS}
        case "IF":  # elsewhere it is a function
            return level.clause not in _LISTS | {"SET", "ON"}
        case "FROM":
            return level.is_query
        case "USING":
            return level.clause != "EXECUTE"
        case "VALUE":
            return level.clause == "INTO" and not level.opener
    return token in _VALUE_CLAUSES or token in _NAME_CLAUSES


def _check(tokens: list[str], at: int, level: _Level, holes: Holes) -> None:
    word, before, after = tokens[at], "".join(tokens[at - 1 : at]), "".join(tokens[at + 1 : at + 2])
    if before in _BEFORE_NAMES or (level.clause == "BY" and text_of(word, holes).upper() in ("ASC", "DESC")):
        return
    if level.expects_value:
        starts_test = before in _BEFORE_TESTS and after in _COMPARISONS
        check_word(word, holes, may_be_name=starts_test and _only_literals_follow(tokens, at))
    elif level.clause in _LISTS and after in _OPERATORS:
        check_word(word, holes, may_be_name=_only_literals_follow(tokens, at))
    elif level.clause == "SELECT" and level.is_query and not _has_source(tokens, at):
        check_word(word, holes, may_be_name=False)


def _only_literals_follow(tokens: list[str], at: int) -> bool:
    """Whether the rest of the test or item that starts at `at` names no column."""
    depth, is_range = 0, False
    for position in range(at + 1, len(tokens)):
        token = tokens[position]
        depth += (token == "(") - (token == ")")
        if depth < 0 or (not depth and (token in _OPERAND_ENDS or (token == "AND" and not is_range))):
            break
        is_range = token == "BETWEEN" or (is_range and token != "AND")
        is_name = WORD.fullmatch(token) and has_own_letter(token) and not NUMBER.fullmatch(token)
        if is_name and token not in _OPERATORS and token not in _LITERAL_WORDS:
            return False
    return True


def _has_source(tokens: list[str], at: int) -> bool:
    """Whether a FROM follows in the SELECT that holds `at`."""
    depth = 0
    for position in range(at + 1, len(tokens)):
        token = tokens[position]
        depth += (token == "(") - (token == ")")
        if depth < 0 or (not depth and token in ("FROM", "SELECT", ";")):
            return token == "FROM"
    return False
