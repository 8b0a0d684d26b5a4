"""Reads what one section assigns, passes on and spells out, with the language's own parsers."""

import re
from collections.abc import Iterator

from msgspec import Struct, structs

from fexlang import nodes, statements
from fexlang.errors import FexError
from fexlang.flows import nodes as flows
from fexlang.flows.reading import read_flow
from fexlang.passwords.sections import Form, Section
from fexlang.passwords.values import (
    NOTHING,
    Choice,
    Computed,
    Joined,
    Piece,
    Pieces,
    Value,
    reference,
    unescaped,
    unescaped_pieces,
)
from fexlang.procedure import Kind, Line
from fexlang.references import NAME, REFERENCE, Variable, variable_of, without_ending
from fexlang.signatures.model import Takes
from fexlang.signatures.registry import find_signature
from fexlang.words import KEYWORDS


class Assignment(Struct, frozen=True, eq=False):
    name: str
    """Spelt as a `Reference`'s."""
    value: Value
    is_field: bool = False
    """Of a row or an item, which a step passes on to its procedure."""
    is_guess: bool = False
    """From text that does not parse."""


class Call(Struct, frozen=True):
    callee: str
    """As it is written; empty if it is not."""
    arguments: tuple[Assignment, ...]
    passes_fields: bool = False


class Reading(Struct):
    assignments: list[Assignment] = []
    calls: list[Call] = []
    texts: list[Value] = []
    """Everything else that it spells out."""
    command: Pieces = ()
    """An EX command, which can be parsed only once its variables are replaced."""


_QUOTED = re.compile(r"'((?:[^'\n]|'')*+)'?")
_TOKEN = re.compile(r"""'(?P<quoted>(?:[^'\n]|'')*+)'?|"(?P<double>[^"\n]*+)"?|(?P<word>[^\s'"|;,=()]+)""")
_WORD_WITH_QUOTE = re.compile(r"=\s*(?:'([\w']+)'|([\w']+))\s*;")
_DEFAULT_VALUE = re.compile(r"[^=]*=\s*+(?:'((?:[^'\n]|'')*+)'(?=\s*(?:[,;&]|$))|((?:'[^'\n]*'|[^,;\n])*))")
_TARGET = re.compile(r"\s*(?:(?:SET|DEFAULT[SH]?)\s+)?(&&?\w+)[\w#?]*(\.[&\w.]*)?\s*=", re.IGNORECASE)
_STATEMENT_WORD = re.compile(r"\s*(\w*)")
_STEP_HEAD = re.compile(r"\s*(?:STEP\s+\w+|PROCESS\s+FLOW)(?:\s+'(?:[^'\n]|'')*+')?|", re.IGNORECASE)
_STEP_CALLEE = re.compile(r"\b(?:RUN|EX)\s+'?([^\s,']+)", re.IGNORECASE)
_CELL = re.compile(r'[ \t]*(?:"((?:[^"]|"")*+)"?[^,\n]*|([^,\n]*))([,\n]|\Z)')
_EQUALS = re.compile(r"\s*=")
_FLOW = "PROCESS FLOW "
_DESCRIPTIONS = ("LENGTH", "TYPE", "EXISTS")
_TEXT_ARGUMENTS = (Takes.TEXT, Takes.VALUE, Takes.ANYTHING)


def read(section: Section) -> Reading:
    return _Reader(section).read()


def name_of(variable: Variable) -> str:
    """Names that differ only after a # or a ? count as one, since text does not show where such a name ends."""
    return without_ending(variable.name).upper() + ("*" if variable.indexes else "")


class _Reader:
    def __init__(self, section: Section) -> None:
        self.section = section
        self.text = section.text
        self.reading = Reading()
        self.shift = 0
        """The length of what was put before the text to parse it."""

    def read(self) -> Reading:
        form, reading, size = self.section.form, self.reading, len(self.text)
        if form is Form.DATA:
            reading.texts.append(Joined(tuple(self.section.literals(0, size))))
            return reading
        if form is Form.TEXT:
            reading.texts.append(Joined(self._template(0, size)))
        elif form is Form.CALL:
            reading.command = self._template(0, size, keeps_names="CMASAP" in self.text.upper())
        elif form is Form.TABLE:
            self._table()
        else:
            self._code()
        if ".(" in self.text:
            self._choices()
        return reading

    def _code(self) -> None:
        try:
            if self.section.form is Form.STATEMENT:
                self._statement()
            else:
                self._flow()
        except FexError:
            self._guess()
            return
        end = 0
        for found in _QUOTED.finditer(self.text):
            self.reading.texts.append(self._quoted(found.start()))
            end = found.end()
        if (remark := self.text.find("-*", end)) >= 0:
            commented = _Reader(structs.replace(self.section, in_comment=True))
            self.reading.texts.append(Joined(commented._template(remark, len(self.text))))

    def _statement(self) -> None:
        word = _STATEMENT_WORD.match(self.text)
        assert word
        match statements.parse_statement(Line(Kind.STATEMENT, self.text, 0, word[1].upper())):
            case statements.Set(target, nodes.Text(offset=offset)) if self.text[offset] != "'":
                found = _WORD_WITH_QUOTE.search(self.text)
                assert found
                self._assign(
                    name_of(target),
                    Joined(tuple(self.section.literals(*found.span(found.lastindex or 0), is_operand=bool(found[2])))),
                )
            case statements.Set(target, value):
                self._assign(name_of(target), self._value(value))
            case statements.Default(pairs):
                for target, _ in pairs:
                    self._assign(name_of(target), self._default(target.offset))

    def _default(self, offset: int) -> Value:
        found = _DEFAULT_VALUE.match(self.text, offset)
        assert found
        if found[1] is not None:
            literals = tuple(self.section.literals(*found.span(1)))
            return Joined(unescaped_pieces(unescaped_pieces(literals, "''"), "&|"))
        return Joined(self._template(found.start(2), found.start(2) + len(found[2].rstrip())))

    def _flow(self) -> None:
        self.shift = len(_FLOW) if self.section.form is Form.STEP else 0
        flow = read_flow(f"{_FLOW[: self.shift]}{self.text}\nEND")
        for schedule in flow.schedules:
            self.reading.assignments += self._pairs(schedule.parameters)
        for step in flow.steps:
            self._step(step)

    def _step(self, step: flows.Step) -> None:
        if isinstance(step.iteration, flows.EachItem):
            self.reading.assignments.append(Assignment("&ITEM", self._value(step.iteration.items), is_field=True))
        match step.action:
            case flows.RunProcedure(name, parameters=parameters, returned_from=returned):
                callee = "".join(
                    part.text if isinstance(part, nodes.Text) else "*"
                    for part in nodes.walk(name)
                    if not isinstance(part, nodes.Binary)
                )
                self.reading.calls.append(Call(callee, self._pairs(parameters), step.iteration is not None))
                for alias, own in returned:
                    self._assign(alias.upper(), reference(own, self.section.file))
            case flows.Set(pairs):
                self.reading.assignments += self._pairs(pairs)
            case flows.RaiseEvent(_, parameters):
                for each in self._pairs(parameters):  # it arrives under the name of the step that waits
                    self._assign(f"&&*_{each.name.lstrip('&')}", each.value)
            case flows.Post(path, parameters):
                self.reading.texts += (self._value(each) for each in (path, *dict(parameters).values()))
            case action:
                fields = structs.astuple(action)
                self.reading.texts += (self._value(each) for each in fields if isinstance(each, nodes.Expression))

    def _pairs(self, pairs: flows.Pairs) -> tuple[Assignment, ...]:
        return tuple(Assignment(name.upper(), self._value(value)) for name, value in pairs)

    def _assign(self, name: str, value: Value) -> None:
        self.reading.assignments.append(Assignment(name, value))

    def _value(self, node: nodes.Expression) -> Value:
        match node:
            case nodes.Binary("|" | "||") if node.right.offset != node.offset:
                parts = []
                while isinstance(node, nodes.Binary) and "|" in node.operator and node.right.offset != node.offset:
                    parts.append(node.right)
                    node = node.left
                return Joined(tuple(map(self._value, [node, *reversed(parts)])))
            case nodes.Text() | nodes.Binary("|") | Variable() if self.text.startswith("'", node.offset - self.shift):
                # In a flow, the parts of one quoted string share its offset.
                return self._quoted(node.offset - self.shift)
            case Variable(suffix=suffix) if suffix not in _DESCRIPTIONS:
                return reference(name_of(node), self.section.file)
            case nodes.Name(offset=offset) | nodes.Number(offset=offset):
                start = offset - self.shift
                size = len(node.name if isinstance(node, nodes.Name) else node.text)
                return Joined(tuple(self.section.literals(start, start + size, is_operand=True)))
            case nodes.Group(inner):
                return self._value(inner)
            case nodes.If(pairs, otherwise) | nodes.Decode(_, pairs, otherwise):
                return Choice(tuple(self._value(each) for each in (*(pair[1] for pair in pairs), otherwise) if each))
            case nodes.Call():
                return self._function(node)
        return NOTHING

    def _function(self, call: nodes.Call) -> Value:
        signature, arguments = find_signature(call.name), call.arguments
        if call.name == "CONCAT":
            return Joined(tuple(map(self._value, arguments)))
        if signature and (signature.outside or signature.numeric):
            return NOTHING
        if signature:
            takes = [parameter.takes for parameter in signature.parameters_for(len(arguments), call.offset)]
            arguments = tuple(each for each, kind in zip(arguments, takes, strict=True) if kind in _TEXT_ARGUMENTS)
        return Computed(tuple(map(self._value, arguments)))

    def _quoted(self, offset: int) -> Value:
        """Read a quoted text. In a flow every variable in it is replaced, and in a statement only one with .EVAL."""
        found = _QUOTED.match(self.text, offset)
        assert found
        pieces = self._template(*found.span(1), only_pasted=self.section.form is Form.STATEMENT)
        return Joined(unescaped_pieces(pieces, "''"))

    def _template(self, start: int, end: int, *, only_pasted: bool = False, keeps_names: bool = False) -> Pieces:
        """Text with variables in it. With `keeps_names`, `&NAME=` is the name of a parameter."""
        pieces: list[Piece] = []
        done = start
        for found in REFERENCE.finditer(self.text, start, end):
            variable, after = variable_of(found, found.start()), self.text[found.end() : min(found.end() + 2, end)]
            if (only_pasted and variable.suffix != "EVAL") or (keeps_names and after.lstrip().startswith("=")):
                continue
            pieces += self._fixed(done, found.start())
            follows_word = found.start() > done and self.text[found.start() - 1].isalnum()
            written = next(self.section.literals(*found.span())) if follows_word else None
            name = "&" if variable.suffix in _DESCRIPTIONS else name_of(variable)
            pieces.append(reference(name, self.section.file, written))
            done = found.end() + (after.startswith("|") and after != "||")
        return (*pieces, *self._fixed(done, end))

    def _fixed(self, start: int, end: int) -> Iterator[Piece]:
        for literal in self.section.literals(start, end):
            yield from unescaped(literal, "&|")

    def _choices(self) -> None:
        """The values that a prompt offers: `&NAME.(a,b).`."""
        for found in REFERENCE.finditer(self.text):
            if self.text.startswith(".(", found.end("indexes")) and (end := self.text.rfind(")", *found.span())) > 0:
                options = tuple(self._tokens(found.end("indexes") + 2, end))
                self._assign(name_of(variable_of(found, 0)), Choice(options))

    def _table(self) -> None:
        titles: list[str] = []
        position, row, column = self.text.find("\n") + 1 or len(self.text), 0, 0
        while position < len(self.text) and (cell := _CELL.match(self.text, position)):
            start, end = cell.span(2 if cell[1] is None else 1)
            value = Joined(self._template(start, start + len(self.text[start:end].rstrip())))
            if not row:
                titles.append("&" + self.text[start:end].partition("/")[0].strip().upper())
            elif column < len(titles):
                self.reading.assignments.append(Assignment(titles[column], value, is_field=True))
            else:
                self.reading.texts.append(value)
            position = cell.end()
            row, column = (row, column + 1) if cell[3] == "," else (row + 1, 0)

    def _guess(self) -> None:
        """Guess at a statement or step that does not parse: any part may be the value of any variable it could set."""
        text, reading = self.text, self.reading
        reading.texts.append(Joined(self._template(0, len(text))))
        if self.section.form is Form.STATEMENT:
            target, word = _TARGET.match(text), _STATEMENT_WORD.match(text)
            assert word
            if not (target or word[1].upper().startswith(("SET", "DEFAULT"))):
                return
            start = target.end() if target else word.end()
            if target and not word[1].upper().startswith("DEFAULT"):
                names = ["&*" if "EVAL" in (target[2] or "").upper() else target[1] + ("*" if target[2] else "")]
            else:
                names = NAME.findall(text) or ["&*"]
            value = Choice(tuple(self._tokens(start, len(text))))
            reading.assignments += (Assignment(name.upper(), value, is_guess=True) for name in dict.fromkeys(names))
            return
        head, callee = _STEP_HEAD.match(text), _STEP_CALLEE.search(text)
        assert head
        if not callee and "=" not in text:
            return
        value = Choice(tuple(self._tokens(callee.end() if callee else head.end(), len(text), only_values=True)))
        names = [name.upper() for name in re.findall(r"(?<![\w&])(&{0,2}\w++)\s*+=", text)]
        names = [name if name.startswith("&") else "&" + name for name in dict.fromkeys(names)] or ["&*"]
        guesses = tuple(Assignment(name, value, is_guess=True) for name in names)
        reading.assignments += guesses
        if callee or self.section.in_comment:
            reading.calls.append(Call(callee[1] if callee else "", guesses))

    def _tokens(self, start: int, end: int, *, only_values: bool = False) -> Iterator[Value]:
        """Each quoted text, variable and word. With `only_values`, no keyword and no name before an equals sign."""
        for found in _TOKEN.finditer(self.text, start, end):
            is_syntax = found["word"] and (found[0].upper() in KEYWORDS or _EQUALS.match(self.text, found.end()))
            if not (only_values and is_syntax):
                yield Joined(self._template(*found.span(found.lastgroup or 0)))
