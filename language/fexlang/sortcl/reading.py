"""Reads a script, and the files that it includes, into statements."""

import posixpath
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from typing import Any

from fexlang.errors import Code, FexError, Place, suggestion
from fexlang.parsing import kind_of, parse
from fexlang.sortcl import nodes
from fexlang.sortcl.nodes import Expression, Statement, fault, refuse
from fexlang.sortcl.spelling import constant, slashed, template, unquoted
from fexlang.source import lines_of

Include = Callable[[str], tuple[str, str]]
"""Given a path from the script's folder, that file's name in messages, and its text."""

MOST_STATEMENTS = 20_000
MOST_INCLUDED = 200
LARGEST_COUNT = 1_000_000

_CURLY = {"“": '"', "”": '"', "„": '"', "″": '"', "‘": "'", "’": "'"}  # noqa: RUF001
_TOKEN = re.compile(
    r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|[“”„″][^“”„″]*+[“”„″]|[‘’][^‘’]*+[‘’]|#.*|\u00a0"""  # noqa: RUF001
)
_IN_FULL = {"INFILES": "INFILE", "SPEC": "SPECIFICATION", "STAT": "STATISTICS", "COND": "CONDITION"}
_IN_FULL |= {"AVG": "AVERAGE", "MAX": "MAXIMUM", "MIN": "MINIMUM", "NODUP": "NODUPLICATES"}
_OPERATORS = {"==": "EQ", "!=": "NE", "<>": "NE", "<": "LT", "<=": "LE", ">": "GT", ">=": "GE"}
_SHORT_OPTIONS = {"POS": "POSITION", "SEP": "SEPARATOR", "PREC": "PRECISION", "DESC": "DESCENDING", "ASC": "ASCENDING"}
_COUNTS = {"POSITION": 1, "SIZE": 0, "PRECISION": 0}
_FLAGS = ("ASCENDING", "DESCENDING", "MILL", "LEFT_ALIGN", "RIGHT_ALIGN")
_OF_LOOKUPS = ("DEFAULT", "SELECT", "LOOKUP", "SEARCH")


class Reader:
    """Reads scripts into statements. A line that cannot be read adds a problem, and the rest is still read."""

    def __init__(self, include: Include, problems: list[FexError]) -> None:
        self._include = include
        self._problems = problems
        self._files_read = 0

    def statements(self, text: str, files: tuple[str, ...], script_line: int = 0) -> Iterator[Statement]:
        """Yield a text's statements. `files` ends with the text's own, after those that include it."""
        lines = list(_lines(text))
        if len(lines) > MOST_STATEMENTS:
            raise FexError(Code.LIMIT_EXCEEDED, f"a file may have {MOST_STATEMENTS:,} statements at most")
        for number, line in lines:
            place = Place(files[-1], number, len(line) - len(line.lstrip()) + 1)
            try:
                for statement in parse("sortcl", line, partial(_statements, place, script_line or number)):
                    if isinstance(statement, nodes.Names) and statement.word == "SPECIFICATION":
                        for path in statement.names:
                            name, included = self._included(path, files)
                            yield from self.statements(included, (*files, name), statement.line)
                    else:
                        yield statement
            except FexError as error:
                if error.offset is not None and "\n" not in line:
                    place = Place(place.file, number, error.offset + 1)
                self._problems.append(error.at(place))

    def _included(self, path: str, files: tuple[str, ...]) -> tuple[str, str]:
        fixed = constant(template(path, escapes=False))
        if fixed is None:
            refuse("a variable in /SPECIFICATION", advice="a value may not choose the script's statements")
        self._files_read += 1
        if self._files_read > MOST_INCLUDED:
            raise FexError(Code.LIMIT_EXCEEDED, f"a script may include {MOST_INCLUDED} files at most")
        name, text = self._include(posixpath.normpath(slashed(fixed)))
        if name in files:
            raise fault(f"{name} includes itself")
        return name, text


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each statement's line number and text, without comments. It ends before a line that starts with a slash."""
    first, parts = 0, list[str]()
    for number, written in enumerate(lines_of(text.rstrip("\0\x1a")), 1):
        line = _TOKEN.sub(_plain, written).rstrip().removesuffix("\\")
        if not line.strip():
            continue
        if parts and re.match(r"\s*/[A-Za-z]", line):
            yield first, "\n".join(parts)
            parts = []
        first = first if parts else number
        parts.append(line)
    if parts:
        yield first, "\n".join(parts)


def _plain(token: re.Match[str]) -> str:
    text = token[0]
    if quote := _CURLY.get(text[0]):
        return quote + text[1:-1].replace(quote, "\\" + quote) + quote
    return {"#": "", "\u00a0": " "}.get(text[0], text)


def _statements(place: Place, line: int, model: Any) -> list[Statement]:
    return [_statement(node, place, line) for node in model.statements]


def _statement(node: Any, place: Place, line: int) -> Statement:
    kind = kind_of(node)
    word = getattr(node, "word", kind).lstrip("/").upper()
    head = (_IN_FULL.get(word, word), place, line)
    match kind:
        case "Field":
            return _field(node, head)
        case "Key":
            return nodes.Field(*head, node.name or "", None, _options(node.attributes))
        case "Files":
            return nodes.Names(*head, tuple(map(unquoted, node.paths)))
        case "Update":
            return nodes.Names(*head, tuple(node.keys))
        case "Condition" | "Filter":
            return nodes.Test(*head, getattr(node, "name", ""), _expression(node.test))
        case "Aggregate":
            clauses = {clause.word.upper(): _optional(clause.test) for clause in node.clauses}
            running = bool(node.running) or "RUNNING" in clauses
            tests = clauses.get("WHERE"), clauses.get("BREAK")
            return nodes.Aggregate(*head, node.name, _optional(node.source), running, *tests)
        case "Join":
            pairings = (
                nodes.Pairing(tuple(map(str.upper, each.words)), _optional(each.test)) for each in node.pairings
            )
            return nodes.Join(*head, tuple(pairings))
        case "Text":
            return nodes.Texts(*head, tuple(map(_expression, node.values)))
    return nodes.Setting(*head, unquoted(node.text or ""))


def _field(node: Any, head: tuple[str, Place, int]) -> nodes.Field:
    name, value = node.name or "", _optional(node.value)
    if not name and isinstance(value, nodes.Name):
        name, value = value.name, None
    options = _options([each for each in node.attributes if kind_of(each) == "Option"])
    for each in node.attributes:
        if kind_of(each) == "Option":
            continue
        if value is not None:
            raise fault(f"the field {name} is given a value twice")
        if kind_of(each) == "Lookup":
            own = {option: options.pop(option) for option in _OF_LOOKUPS if option in options}
            value = nodes.Lookup(unquoted(each.path), tuple(map(_expression, each.keys)), own)
        else:
            value = _expression(each)
    return nodes.Field(*head, name, value, options)


def _options(attributes: list[Any]) -> dict[str, str]:
    options = {}
    for attribute in attributes:
        if kind_of(attribute) != "Option":
            refuse("a /KEY with a value of its own", advice="derive the field in /INREC")
        name = _SHORT_OPTIONS.get(attribute.name.upper(), attribute.name.upper())
        text = unquoted(attribute.text or "")
        if attribute.text is None and name not in _FLAGS:
            if name[:4] in ("DESC", "ASCE") and (hint := suggestion(name, _FLAGS)):
                raise fault(f"there is no attribute {name}{hint}")
            name, text = "TYPE", name
        if name == "SIZE" and "." in text:
            text, _, options["PRECISION"] = text.partition(".")
        options[name] = text
    for name, least in _COUNTS.items():
        text = options.get(name, "1")
        most = 20 if name == "PRECISION" else LARGEST_COUNT
        if not (re.fullmatch("[0-9]{1,7}", text) and least <= int(text) <= most):
            raise fault(f"{name} is a whole number from {least} to {most:,}, not {text}")
    if options.get("SIZE") == "0":
        del options["SIZE"]
    return options


def _optional(node: Any) -> Expression | None:
    return None if node is None else _expression(node)


def _expression(node: Any) -> Expression:
    match kind_of(node):
        case "Conditional":
            branches = tuple((_expression(each.test), _expression(each.result)) for each in node.branches)
            return nodes.Choice(branches, _optional(node.otherwise))
        case "Logic":
            alternatives, tests = 0, []
            for connective, test in zip(["AND", *node.connectives], node.tests, strict=True):
                alternatives += connective.upper() in ("OR", "||")
                tests.append((alternatives, _expression(test)))
            runs = groupby(tests, key=lambda pair: pair[0])
            return _connected("OR", [_connected("AND", [test for _, test in run]) for _, run in runs])
        case "Test":
            test = _expression(node.left)
            if node.operator:
                operator = _OPERATORS.get(node.operator, node.operator.upper())
                test = nodes.Comparison(operator, test, _expression(node.right))
            return nodes.Logic("NOT", (test,)) if node.negated else test
        case "Arithmetic":
            operands = tuple(map(_expression, node.operands))
            return nodes.Arithmetic(operands, tuple(node.operators)) if node.operators else operands[0]
        case "Signed":
            operand = _expression(node.operand)
            if node.sign == "-" and isinstance(operand, nodes.Number) and not operand.digits.startswith("-"):
                return nodes.Number("-" + operand.digits)
            return nodes.Arithmetic((nodes.Number("0"), operand), ("-",)) if node.sign == "-" else operand
        case "Group":
            inner = _expression(node.inner)
            return nodes.Arithmetic((inner,), ()) if isinstance(inner, nodes.Name) and "-" in inner.name else inner
        case "Named" if node.called:
            return nodes.Call(node.name.upper(), tuple(map(_expression, node.arguments)))
        case "Named":
            return nodes.Name(node.name)
        case "NumberLiteral":
            return nodes.Number(node.text)
    return nodes.Text(template(unquoted(node.text)))


def _connected(connective: str, tests: list[Expression]) -> Expression:
    return tests[0] if len(tests) == 1 else nodes.Logic(connective, tuple(tests))
