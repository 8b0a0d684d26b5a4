"""The statements of a SortCL script, and their expressions."""

from typing import NoReturn

from msgspec import Struct

from fexlang.errors import Code, FexError, Place


class Variable(Struct, frozen=True):
    name: str


Template = tuple[str | Variable, ...]


class Text(Struct, frozen=True):
    parts: Template


class Number(Struct, frozen=True):
    digits: str


class Name(Struct, frozen=True):
    name: str


class Call(Struct, frozen=True):
    name: str
    arguments: tuple["Expression", ...]


class Arithmetic(Struct, frozen=True):
    """A chain of operators. It is not yet grouped by precedence, since `A-B` may prove to be one name or two."""

    operands: tuple["Expression", ...]
    operators: tuple[str, ...]


class Comparison(Struct, frozen=True):
    operator: str
    """EQ, NE, LT, LE, GT, GE, CT or NC."""
    left: "Expression"
    right: "Expression"


class Logic(Struct, frozen=True):
    connective: str
    """AND, OR, or with one test NOT."""
    tests: tuple["Expression", ...]


class Choice(Struct, frozen=True):
    branches: tuple[tuple["Expression", "Expression"], ...]
    otherwise: "Expression | None"


class Lookup(Struct, frozen=True):
    path: str
    keys: tuple["Expression", ...]
    options: dict[str, str]


Expression = Text | Number | Name | Call | Arithmetic | Comparison | Logic | Choice | Lookup


class Statement(Struct, frozen=True):
    word: str
    """In capitals and in full, without its slash."""
    place: Place
    line: int
    """In the script itself: for a statement of an included file, that of the /SPECIFICATION."""


class Setting(Statement, frozen=True):
    text: str


class Names(Statement, frozen=True):
    """A statement that lists names: paths, or the keys of /UPDATE."""

    names: tuple[str, ...]


class Field(Statement, frozen=True):
    """A /FIELD or a /KEY."""

    name: str
    value: Expression | None
    """None for a field that only names another."""
    options: dict[str, str]

    @property
    def type(self) -> str:
        return self.options.get("TYPE", "").upper()

    def count(self, option: str) -> int | None:
        return int(self.options[option]) if option in self.options else None


class Test(Statement, frozen=True):
    """A /CONDITION, which has a name, an /INCLUDE or an /OMIT."""

    name: str
    test: Expression


class Aggregate(Statement, frozen=True):
    name: str
    source: Expression | None
    running: bool
    where: Expression | None
    at: Expression | None
    """What follows BREAK."""


class Pairing(Struct, frozen=True):
    words: tuple[str, ...]
    test: Expression | None


class Join(Statement, frozen=True):
    pairings: tuple[Pairing, ...]


class Texts(Statement, frozen=True):
    values: tuple[Expression, ...]


def refuse(what: str, at: Statement | None = None, advice: str = "") -> NoReturn:
    message = f"{what} is not supported; {advice}" if advice else f"{what} is not supported"
    raise FexError(Code.NOT_SUPPORTED, message, place=at.place if at else None)


def fault(message: str, at: Statement | None = None, code: Code = Code.SYNTAX_ERROR) -> FexError:
    return FexError(code, message, place=at.place if at else None)
