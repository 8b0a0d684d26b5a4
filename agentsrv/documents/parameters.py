"""The variables that a procedure reads before it sets them, and so expects to be given."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Literal

from msgspec import Struct

from agentsrv.documents import flow_text
from agentsrv.documents.catalog import Document
from fexlang import nodes, statements
from fexlang.errors import FexError
from fexlang.flows import nodes as flows
from fexlang.procedure import Kind, Line, jump_targets
from fexlang.prompts import Question, question_for, read_question
from fexlang.references import NAME, Template, Variable, parse_template, possible_names
from fexlang.shell import stacked_template
from fexlang.system_names import is_system_name

Need = Literal["always", "sometimes", "never"]

_DEEPEST_INCLUDE = 20
_OF_A_FILE = ("&PATH", "&NAME", "&SIZE", "&MODIFIED")
_OF_AN_ERROR = ("&ERROR_STEP", "&ERROR_CODE", "&ERROR_TEXT")
_CALL = re.compile(r"\s*(EX(EC)?\s|&)", re.IGNORECASE)
_ALIAS = re.compile(r"\bDEP_ALIAS\s*=\s*(\w+)", re.IGNORECASE)


class Parameter(Struct):
    name: str
    """As a client gives it: `FOLDER`, or `&&INBOX` for a global."""
    need: Need
    """`sometimes` if a jump may pass over its use, or a row or another line may supply it."""
    default: str | None = None
    """As it is written, so it may name other variables: leave the parameter out rather than pass this.

    It is `A or B` if each of two -DEFAULTs may be in force when the variable is read.
    """
    hidden: bool = False
    """From -DEFAULTH."""
    question: Question = Question()
    """The prompt, and the choices, range or format that are written after the variable."""
    comment: str = ""
    is_always_read: bool = False
    """Before it can have a default. A global is then needed unless a profile or a caller has set it."""

    @property
    def required(self) -> bool:
        return self.need == "always"

    @property
    def is_global(self) -> bool:
        return self.name.startswith("&&")


def parameters(document: Document) -> list[Parameter]:
    """List the parameters of a procedure and of what it includes, in the order in which they are first met."""
    reader = _Reader()
    reader.read(document, depth=0)
    return list(reader.found.values())


def may_set(document: Document, name: str) -> bool:
    """Whether running a profile may give a global a value."""
    reader = _Reader()
    reader.read(document, depth=0)
    has_default = name in reader.found and reader.found[name].default is not None
    return has_default or name in reader.given or name.upper().startswith(reader.prefixes) or reader.may_call


class _Reader:
    def __init__(self) -> None:
        self.found: dict[str, Parameter] = {}
        self.given: set[str] = set()
        self.prefixes: tuple[str, ...] = ("&&CM__",)
        """Of the globals that runs and steps set."""
        self.paths: set[str] = set()
        self.sure = True
        """Until something has been read that may set any variable."""
        self.ahead: set[str] = set()
        """The labels that earlier jumps lead to."""
        self.unread: set[str] = set()
        """The variables that have had nothing but -DEFAULTs so far."""
        self.may_call = False
        """Whether it may run lines that have not been read."""

    def read(self, document: Document, depth: int) -> None:
        self.paths.add(document.path)
        known = len(self.found)
        for index, line in enumerate(document.procedure.lines):
            if line.word in document.procedure.labels:
                self.ahead.discard(line.word)
            if line.kind is Kind.FLOW:
                self._flow(document)
            elif line.kind is Kind.TEXT:
                self._use(stacked_template(line.text) if "&" in line.text else ())
                self.may_call |= bool(_CALL.match(line.text))
                self.given.update(f"&&{alias}_RC".upper() for alias in _ALIAS.findall(line.text))
            elif line.kind is not Kind.BLANK:
                self._statement(line, document, depth)
            if line.word in ("IF", "GOTO"):
                targets, labels = jump_targets(line.text), document.procedure.labels
                self.ahead |= {label for label in targets if label not in labels or labels[label][-1] > index}
                self.sure &= bool(targets)
        for name, parameter in list(self.found.items())[known:]:
            if parameter.question == Question():
                lines = (line for line in document.procedure.lines if name + "." in line.text)
                parameter.question = question_for(name, lines)

    def _statement(self, line: Line, document: Document, depth: int) -> None:
        try:
            statement = statements.parse_statement(line)
        except FexError:  # .EVAL may mend it
            names = NAME.findall(line.text)
            self._use(parse_template(line.text.partition("=")[2] if line.word == "SET" else line.text))
            self.given.update(names[:1] if line.word == "SET" else ())
            statement = statements.Nothing()
        match statement:
            case statements.Set(target, value):
                self._use(nodes.walk(value))
                self._use(each for text in _literals(value) for each in parse_template(text) if _is_pasted(each))
                self._use(map(Variable, target.indexes))
                self.given.update([] if target.indexes else possible_names(target.name))
            case statements.Default(pairs, hidden):
                for target, template in pairs:
                    self._use(template)
                    comment = document.shown(document.comment_above(line.number))
                    self._default(target, document.shown(_spelled(template)), comment, hidden=hidden)
            case statements.Prompt(target, question):
                self._use([target])
                if parameter := self.found.get(target.name):
                    parameter.question = read_question(question)
            case statements.Read(name, fields):
                self._use(name)
                self.given.update(each for target, _ in fields for each in possible_names(target.name))
            case statements.CopySetting(_, target):
                self.given.update([target.name])
            case statements.Repeat(counter=counter):
                self.given.update(possible_names(counter.name) if counter else [])
                self._use(nodes.walk(statement))
            case statements.ReadFile(name, _, connection):
                self._use(nodes.walk(statement))
                if connection:  # only the database knows the columns
                    self.sure = False
                else:
                    self._rows(_spelled(name), document)
            case statements.Include(name):
                self._use(name)
                included = document.catalog.called(_spelled(name), document) if depth < _DEEPEST_INCLUDE else None
                self.sure &= included is not None
                self.may_call |= included is None
                if included and included.path not in self.paths:
                    self.read(included, depth + 1)
            case statements.Exit() | statements.Quit():
                self.sure = False
            case _:
                self._use(nodes.walk(statement))

    def _default(self, target: Variable, value: str, comment: str, *, hidden: bool) -> None:
        """Note a -DEFAULT. It replaces an earlier one, unless that has been read or a jump may pass over this."""
        name = target.name
        if self._note(target, "never"):
            self.unread.add(name)
        parameter = self.found.get(name)
        if not parameter or target.indexes or name in self.given or parameter.is_always_read:
            return
        if parameter.default is None or (name in self.unread and not self.ahead):
            parameter.default, parameter.hidden = value, hidden
        elif value not in parameter.default.split(" or "):
            parameter.default, parameter.hidden = f"{parameter.default} or {value}", parameter.hidden and hidden
        parameter.comment = comment or parameter.comment

    def _flow(self, document: Document) -> None:
        with suppress(FexError):  # a run reports it
            flow = document.flow or flows.Flow(())
            self.prefixes += tuple(step.variable("") for step in flow.steps)
            for step in flow.steps:
                if isinstance(step.action, flows.RunProcedure):
                    self.given.update(step.action.returning_globals)
                elif isinstance(step.action, flows.Set):
                    self.given.update(name for name, value in step.action.pairs if name not in _names(value))
            self._use(nodes.walk(flow.locks))
            for step in flow.steps:
                self._step(step, document)

    def _step(self, step: flows.Step, document: Document) -> None:
        given, sure = set(self.given), self.sure
        self._use(nodes.walk((step.when, step.iteration, step.width)))
        self.given.update(_OF_AN_ERROR if step.on_error else ())
        match step.iteration:
            case flows.EachRows(source, where):
                self._use(part for text in _literals(where) for part in parse_template(text))
                self._rows(flow_text.reference(source), document)
            case flows.EachFile():
                self.given.update(_OF_A_FILE)
            case flows.EachItem():
                self.given.add("&ITEM")
            case flows.EachValue(unit):
                self.given.add("&" + unit)
        self.given.update(["&ROW_NUMBER"] if step.iteration else ())
        self.sure &= not (step.when or step.on_error or any(each.ending == "FAILED" for each in step.after))
        self._use(nodes.walk(step))
        self.given, self.sure = given, sure

    def _rows(self, synonym: str, document: Document) -> None:
        """Count a synonym's fields as given, since each field of a row becomes a variable."""
        path = document.catalog.find("synonym", synonym, document.folder)
        fields = document.catalog.fields(path)
        self.sure &= fields is not None
        self.given.update(name for field in fields or () for name in document.procedure.spellings("&" + field))

    def _use(self, parts: Iterable[object]) -> None:
        variables = [part for part in parts if isinstance(part, Variable)]
        for variable in sorted(variables, key=lambda each: each.suffix != "EXISTS"):
            self._note(variable, "never" if variable.suffix == "EXISTS" else "sometimes")
            known = None if variable.indexes or variable.name in self.given else self.found.get(variable.name)
            if known and known.need == "sometimes" and known.default is None and self.sure and not self.ahead:
                known.is_always_read |= variable.suffix != "EXISTS"
                known.need = "always" if known.is_always_read and not known.is_global else known.need
            self.unread.discard(variable.name)
            self._use(map(Variable, variable.indexes))

    def _note(self, variable: Variable, need: Need) -> Parameter | None:
        """Note that a variable is read, and return its parameter if that is new."""
        name = variable.name
        if variable.indexes or name in self.found or name in self.given:
            return None
        self.given.update(set(possible_names(name)) - {name})  # in text, &ROW# looks like &ROW
        if is_system_name(name) or name.upper().startswith(self.prefixes):
            return None
        self.found[name] = Parameter(name if name.startswith("&&") else name[1:], need)
        return self.found[name]


def _literals(tree: object) -> Iterator[str]:
    return (node.text for node in nodes.walk(tree) if isinstance(node, nodes.Text) and "&" in node.text)


def _names(tree: object) -> set[str]:
    return {node.name for node in nodes.walk(tree) if isinstance(node, Variable)}


def _is_pasted(part: str | Variable) -> bool:
    return isinstance(part, Variable) and part.suffix == "EVAL"


def _spelled(template: Template) -> str:
    return "".join(part if isinstance(part, str) else flow_text.expression(part) for part in template).strip()
