"""What is known of the variables at one point of a procedure."""

import re
from functools import lru_cache

from msgspec import Struct

from fexlang import nodes, statements
from fexlang.checking.findings import UNKNOWN
from fexlang.limits import MAXIMUM_LINE_LENGTH
from fexlang.outcomes import OUTCOMES
from fexlang.pasting import has_eval, pasted
from fexlang.procedure import Kind, Line
from fexlang.references import Template, Variable, parse_template, possible_names, with_endings
from fexlang.shell import stacked_template
from fexlang.values import plain, quoted

_MOST_VALUES = 500
_LONGEST_VALUE = 5000
_JOINED_NAMES = re.compile(r"(?<!&)&&?+(?:\w[\w#?]*+\.?)?&")
"""Where pasting one variable may complete the name of another."""
_ALWAYS_ONE_WORD = ("QUOTEDSTRING", "LENGTH", "EXISTS", "TYPE")


class Variables(Struct):
    certain: dict[str, str] = {}
    """Set to a constant on every way here."""
    guesses: dict[str, str] = {}
    """Values that they may have: a default, or what one of several branches sets."""
    guessing: bool = True

    def copy(self) -> "Variables":
        return Variables(dict(self.certain), dict(self.guesses), self.guessing)

    def meet(self, other: "Variables") -> None:
        agreed = dict(self.certain.items() & other.certain.items())
        self.guesses = other.guesses | other.certain | self.guesses | self.certain
        self.certain = agreed

    def doubt_all(self) -> None:
        self.guesses |= self.certain
        self.certain = {}

    def follow(self, statement: statements.Statement, *, guessed: bool) -> None:
        match statement:
            case statements.Set(target, value):
                self._assign(target, *self._worked_out(value, not guessed))
            case statements.Default(pairs):
                for target, template in pairs:
                    if target.name not in self.certain:
                        self._assign(target, self.expanded(template)[0], False)
            case statements.Prompt(target) | statements.CopySetting(_, target):
                self._assign(target, UNKNOWN, False)
            case statements.Read(_, fields):
                for target, _ in fields:
                    self._assign(target, UNKNOWN, False)
            case statements.Repeat(counter=counter):
                self.doubt_all()
                if counter:
                    self._assign(counter, UNKNOWN, False)
            case statements.ReadFile():
                self.doubt_all()

    def read(self, line: Line) -> tuple[Line, bool]:
        """The line after .EVAL, a stacked one with all its values; and whether any outside quotes was a guess."""
        if "&" not in line.text:
            return line, False
        # Most lines recur with the same values. One in which a value may name another variable is always read anew.
        values = tuple([(name, self.certain.get(name), self.guesses.get(name)) for name in _names_in(line.text)])
        if any("&" in (certain or "") or "&" in (guess or "") for _, certain, guess in values) or _JOINED_NAMES.search(
            line.text
        ):
            return self._read(line)
        return _read_with(line.kind, line.text, line.word, values, self.guessing)

    def _read(self, line: Line) -> tuple[Line, bool]:
        guessed = False
        if has_eval(line):
            loose = {each.name for each in self._outside_quotes(parse_template(line.text)) if each.suffix == "EVAL"}

            def value_of(variable: Variable) -> str:
                nonlocal guessed
                guessed |= variable.name in loose and not self._is_certain(variable)
                return self._text(variable, guess=variable.name in loose)

            line = pasted(line, value_of)[0]
        if line.kind is not Kind.TEXT:
            return line, guessed
        template = stacked_template(line.text)
        if any(isinstance(part, Variable) and self._text(part, guess=False).strip() == "FOC_NONE" for part in template):
            return Line(Kind.BLANK, "", 0), guessed
        text, certain = self.expanded(template)
        return Line(Kind.TEXT, text.replace("\n", " "), 0), guessed or not certain

    def expanded(self, template: Template) -> tuple[str, bool]:
        """The text, and whether all that stands outside quotes is certain."""
        template = with_endings(template, lambda name: name in self.certain or name in self.guesses)
        loose = set(self._outside_quotes(template))
        parts = [part if isinstance(part, str) else self._text(part, guess=part in loose) for part in template]
        if sum(map(len, parts)) > MAXIMUM_LINE_LENGTH:
            return UNKNOWN, False
        return "".join(parts), all(self._is_certain(each) or each.suffix in _ALWAYS_ONE_WORD for each in loose)

    @staticmethod
    def _outside_quotes(template: Template) -> list[Variable]:
        found, quotes = [], 0
        for part in template:
            if isinstance(part, str):
                quotes += part.count("'")
            elif quotes % 2 == 0:
                found.append(part)
        return found

    def _is_certain(self, variable: Variable) -> bool:
        return variable.name in self.certain and not variable.indexes

    def _text(self, variable: Variable, *, guess: bool) -> str:
        value = UNKNOWN
        if self._is_certain(variable):
            value = self.certain[variable.name]
        elif guess and self.guessing and not variable.indexes and variable.suffix != "QUOTEDSTRING":
            value = self.guesses.get(variable.name, UNKNOWN)
        if variable.suffix == "QUOTEDSTRING":
            return value if value.startswith("'") and value.endswith("'") and value[1:] else plain(quoted(value))
        return UNKNOWN if variable.suffix in _ALWAYS_ONE_WORD else value

    def _worked_out(self, value: nodes.Expression, certain: bool) -> tuple[str, bool]:
        match value:
            case nodes.Text(text) | nodes.Number(text) | nodes.Name(text):
                return text or " ", certain and "&" not in text
            case Variable():
                return self._text(value, guess=True), certain and self._is_certain(value)
            case nodes.Binary("|" | "||" as operator, left, right):
                first, certain = self._worked_out(left, certain)
                second, certain = self._worked_out(right, certain)
                kept = first.rstrip(" ") if operator == "||" else first
                return (kept + second).ljust(len(first) + len(second))[: _LONGEST_VALUE + 1], certain
            case nodes.If(branches) if self.guessing:
                return self._worked_out(branches[0][1], False)
        return UNKNOWN, False

    def _assign(self, target: Variable, value: str, certain: bool) -> None:
        if target.indexes:
            self.doubt_all()
            return
        self.certain.pop(target.name, None)
        self.guesses.pop(target.name, None)
        if len(value) > _LONGEST_VALUE or len(self.certain) + len(self.guesses) >= _MOST_VALUES:
            return
        # Any procedure that is called may change a global, and any command an outcome.
        if certain and UNKNOWN not in value and not target.name.startswith("&&") and target.name not in OUTCOMES:
            self.certain[target.name] = value
        elif value.strip() not in ("", UNKNOWN, "FOC_NONE", "_FOC_NULL"):
            self.guesses[target.name] = value


@lru_cache(maxsize=8192)
def _names_in(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(possible_names(text)))


@lru_cache(maxsize=8192)
def _read_with(
    kind: Kind, text: str, word: str, values: tuple[tuple[str, str | None, str | None], ...], guessing: bool
) -> tuple[Line, bool]:
    certain = {name: value for name, value, _ in values if value is not None}
    guesses = {name: value for name, _, value in values if value is not None}
    return Variables(certain, guesses, guessing)._read(Line(kind, text, 0, word))
