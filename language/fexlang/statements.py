"""The syntax trees of Dialogue Manager statements."""

import re
from functools import lru_cache
from typing import Any

from msgspec import Struct

from fexlang import nodes
from fexlang.errors import Code, FexError, suggestion
from fexlang.expressions import convert, optional, variable
from fexlang.file_names import file_name
from fexlang.nodes import Expression
from fexlang.parsing import kind_of, offset_of, parse, unquote
from fexlang.procedure import FOREIGN_SHELL_WORDS, SHELL_WORDS, STATEMENT_WORDS, Kind, Line
from fexlang.references import NAME, Template, Variable, parse_template
from fexlang.shell import shell_template
from fexlang.statement_cache import parse_by_shape


class Set(Struct, frozen=True):
    target: Variable
    value: Expression


class Default(Struct, frozen=True):
    pairs: tuple[tuple[Variable, Template], ...]
    hidden: bool


class Prompt(Struct, frozen=True):
    target: Variable
    question: str


class Type(Struct, frozen=True):
    text: Template


class If(Struct, frozen=True):
    jumps: tuple[tuple[Expression, Template], ...]
    otherwise: Template | None


class Assert(Struct, frozen=True):
    condition: Expression
    text: Expression | None


class Goto(Struct, frozen=True):
    label: Template


class Label(Struct, frozen=True):
    name: str
    text: Template | None


class Repeat(Struct, frozen=True):
    label: Template
    times: Expression | None = None
    condition: Expression | None = None
    counter: Variable | None = None
    first: Expression = nodes.Number("1")
    last: Expression = nodes.Number("1000000")
    step: Expression = nodes.Number("1")


class Include(Struct, frozen=True):
    name: Template


class RunStack(Struct, frozen=True):
    pass


class Exit(Struct, frozen=True):
    pass


class Quit(Struct, frozen=True):
    status: Template | None
    """None for a plain -QUIT; empty for a -QUIT FOCUS with no number."""


class Read(Struct, frozen=True):
    name: Template
    fields: tuple[tuple[Variable, int | None], ...]
    """Each variable with its width, if one is given."""
    commas: bool
    noclose: bool


class ReadFile(Struct, frozen=True):
    name: Template
    row: Expression | None
    connection: Template | None = None


class Write(Struct, frozen=True):
    name: Template
    text: Template
    noclose: bool


class Close(Struct, frozen=True):
    name: Template
    connection: Template | None = None


class Shell(Struct, frozen=True):
    line: Template


class ListVariables(Struct, frozen=True):
    prefix: str


class CopySetting(Struct, frozen=True):
    parameter: Template
    target: Variable


class Nothing(Struct, frozen=True):
    """A statement that does nothing, such as a command for another operating system."""


Statement = (
    (Set | Default | Prompt | Type | ListVariables | CopySetting)
    | (If | Assert | Goto | Label | Repeat | Include | RunStack | Exit | Quit)
    | (Read | ReadFile | Write | Close | Shell | Nothing)
)

_BY_SHAPE = ("SET", "IF", "GOTO", "REPEAT", "DEFAULT", "DEFAULTS", "DEFAULTH")
_AFTER_WORD = re.compile(r"\s*(?:TYPE[+01]?|[\w/]+)\s?", re.IGNORECASE)
_WRITE = re.compile(r"\s*WRITE\s+([^\s,]+),?(\s+NOCLOSE\b)?\s?(.*)", re.IGNORECASE | re.DOTALL)
_READ_FIELD = re.compile(r"(&&?\w[\w#?]*(?:\.&&?\w+)*)(?:\.[A-Za-z]?0*([1-9]\d{0,5})(?:\.\d+)?[A-Za-z]*\.?)?")


def parse_statement(line: Line) -> Statement:
    """The tree of a statement or a label."""
    if line.kind is Kind.LABEL:
        return _label(line)
    if line.word == "TYPE":
        return Type(parse_template(_free_text(line.text)))
    if line.word in SHELL_WORDS:
        return Shell(shell_template(_free_text(line.text)))
    if line.word in FOREIGN_SHELL_WORDS:
        return Nothing()
    if line.word == "WRITE":
        return _write(line.text)
    if line.word == "HTMLFORM":
        raise FexError(Code.NOT_SUPPORTED, "-HTMLFORM is not supported")
    if not line.word:
        raise FexError(Code.LINE_NOT_RECOGNISED, "this line starts with a hyphen but continues no statement")
    return parse_by_shape(line.text, _parse) if line.word in _BY_SHAPE else _parse(line.text)


@lru_cache(maxsize=4096)
def _parse(text: str) -> Statement:
    return parse("dialogue", text, lambda line: _convert(line.statement))


def _free_text(text: str) -> str:
    return _AFTER_WORD.sub("", text, count=1).rstrip()


def _label(line: Line) -> Label:
    rest = line.text.strip().removeprefix(";").strip()
    if re.match(r"TYPE\b", rest, re.IGNORECASE):
        return Label(line.word, parse_template(_free_text(rest)))
    if rest and not rest.startswith("-*"):
        # Taking `-TYP hello` for a label with a remark would lose the statement unnoticed.
        hint = suggestion("-" + line.word, ["-" + word for word in STATEMENT_WORDS])
        raise FexError(
            Code.LINE_NOT_RECOGNISED, f"-{line.word} is no statement, and only TYPE may follow a label{hint}"
        )
    return Label(line.word, None)


def _write(text: str) -> Write:
    found = _WRITE.match(text)
    if not found:
        raise FexError(Code.SYNTAX_ERROR, "-WRITE needs the name of a FILEDEF")
    record = re.sub(r",\s*\n\s*", " ", found[3]).rstrip()
    return Write(parse_template(found[1]), parse_template(record), bool(found[2]))


def _convert(node: Any) -> Statement:
    match kind_of(node):
        case "Set" if node.word:
            word = node.word[1:-1] if node.word.startswith("'") else node.word
            return Set(_target(node.target, node), nodes.Text(word, offset=offset_of(node)))
        case "Set":
            return Set(_target(node.target, node), convert(node.value))
        case "If":
            jumps = tuple((convert(jump.test), parse_template(jump.label)) for jump in node.jumps)
            return If(jumps, parse_template(node.otherwise) if node.otherwise else None)
        case "Assert":
            return Assert(convert(node.test), optional(node.text))
        case "Goto":
            return Goto(parse_template(node.label))
        case "Repeat":
            return _repeat(node)
        case "Default":
            return Default(tuple(map(_default_pair, node.pairs)), node.word.upper() == "DEFAULTH")
        case "Include":
            return Include(parse_template(unquote(node.name)))
        case "ReadFile":
            source, connection = _source(node)
            return ReadFile(source, optional(node.row), connection)
        case "Read":
            return Read(parse_template(node.name), tuple(map(_field, node.fields)), node.commas, bool(node.noclose))
        case "Close":
            return Close(*_source(node))
        case "Quit":
            return Quit(parse_template(node.status or "") if node.leaves else None)
        case "Query" if node.prefix:
            return ListVariables(node.prefix)
        case "Query":
            return CopySetting(parse_template(node.parameter), _target(node.target, node))
        case "Prompt" if name := NAME.match(node.text):
            return Prompt(Variable(name[0]), node.text[name.end() :].strip("."))
        case "Bare":
            return RunStack() if node.word.upper() == "RUN" else Exit()
    raise FexError(Code.SYNTAX_ERROR, "-PROMPT needs a variable", offset=offset_of(node))


def _target(text: str, node: Any) -> Variable:
    target = variable(text, offset_of(node))
    if target.suffix:
        raise FexError(Code.SYNTAX_ERROR, f"{text} cannot be given a value", offset=target.offset)
    return target


def _repeat(node: Any) -> Repeat:
    label = parse_template(node.label)
    if not node.counter:
        return Repeat(label, optional(node.times), optional(node.condition))
    names = {"FROM": "first", "TO": "last", "STEP": "step"}
    bounds = {names[bound.word.upper()]: convert(bound.value) for bound in node.bounds}
    return Repeat(label, None, None, _target(node.counter, node), **bounds)


def _default_pair(node: Any) -> tuple[Variable, Template]:
    written = (node.value or "").strip()
    literal = re.fullmatch(r"'(?:[^']|'')*+'", written)
    if literal or written in ("", node.target):
        return _target(node.target, node), (unquote(written).replace("&|", "&") or " ",)
    return _target(node.target, node), parse_template(written)


def _source(node: Any) -> tuple[Template, Template | None]:
    """A file's name, or those of a table and its connection."""
    if node.table is None:
        return parse_template(node.name), None
    table = file_name(node.table)
    return parse_template(table.name), parse_template(table.connection)


def _field(node: Any) -> tuple[Variable, int | None]:
    found = _READ_FIELD.fullmatch(node.text)
    if not found:
        message = f"{node.text} has no usable width; write it like &NAME.A10."
        raise FexError(Code.BAD_READ_FORMAT, message, offset=offset_of(node))
    return variable(found[1], offset_of(node)), int(found[2]) if found[2] else None
