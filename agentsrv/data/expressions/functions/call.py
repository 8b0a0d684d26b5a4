"""One call of a function that is written as SQL."""

from collections.abc import Callable
from importlib import import_module

from agentsrv.data.core.sql_trees import Argument, Sql, costly, literal, resolved, sql, stand_in
from agentsrv.data.core.types import FLOAT, INTEGER, Settings, Typed, padded
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.expressions.conversion import convert
from agentsrv.data.expressions.display import bare
from fexlang.errors import Code, FexError
from fexlang.formats import MAXIMUM_TEXT_WIDTH, Format, Kind, text_format
from fexlang.signatures.model import Parameter, Signature, Takes
from fexlang.signatures.registry import FAMILY_OF

Given = Typed | Format | str

LITERALS = (Takes.WORD, Takes.CONSTANT, Takes.FORMAT, Takes.OUTPUT)
"""The parameters that shape a call's SQL, where the others are values in it."""
ANY_TEXT = text_format(MAXIMUM_TEXT_WIDTH, varying=True)

_USUAL_REPEATS = 4


class Call:
    def __init__(self, signature: Signature, workspace: Workspace, settings: Settings, offset: int) -> None:
        self.signature = signature
        self.workspace = workspace
        self.settings = settings
        self.offset = offset
        self.values: dict[str, Typed] = {}
        self.words: dict[str, str] = {}
        self.formats: dict[str, Format] = {}
        self.all_values: list[Typed] = []
        self._large: dict[str, Sql] = {}
        self._sized_by: dict[str, str] = {}

    def give(self, parameter: Parameter, given: Given) -> None:
        if isinstance(given, str):
            self.words[parameter.name] = given
        elif isinstance(given, Format):
            self.formats[parameter.name] = given
        else:
            if costly(given.sql, _USUAL_REPEATS):
                column = stand_in()
                self._large[column.name], given = given.sql, Typed(column, given.format, given.missing)
            self.values[parameter.name] = given
            self.all_values.append(given)
        if parameter.takes is Takes.TEXT:
            self._sized_by[parameter.name] = parameter.sized_by

    def result(self) -> Typed:
        family = import_module(f"agentsrv.data.expressions.functions.{FAMILY_OF[self.signature.name]}")
        result = self.fitted(family.FUNCTIONS[self.signature.name](self))
        return Typed(resolved(result.sql, self._large), result.format, result.missing) if self._large else result

    def fitted(self, result: Typed) -> Typed:
        """A result in the format that the output argument asks for."""
        output = self.formats.get("output")
        if output is None:
            return result
        if output.kind is Kind.TEXT and result.format.numeric:
            result = Typed(bare(Typed(result.sql, INTEGER)) if result.format.date_order else bare(result), ANY_TEXT)
        return self.convert(result, output)

    def convert(self, value: Typed, format: Format) -> Typed:
        return convert(value, format, self.settings, self.offset)

    def sql(self, template: str, **more: Argument) -> Sql:
        """A template in which each argument goes by its parameter's name. Text comes with its trailing blanks."""
        used = [name for name in self.values if f":{name}" in template and name not in more]
        return sql(template, **{name: self._argument(name) for name in used}, **more)

    def text(self, template: str, width: int = MAXIMUM_TEXT_WIDTH, /, **more: Argument) -> Typed:
        """A result of at most that many characters."""
        return Typed(self.sql(template, **more), text_format(min(width, MAXIMUM_TEXT_WIDTH), varying=True))

    def integer(self, template: str, **more: Argument) -> Typed:
        return Typed(self.sql(template, **more), INTEGER)

    def real(self, template: str, **more: Argument) -> Typed:
        return Typed(self.sql(template, **more), FLOAT)

    def most(self, name: str) -> int:
        """The largest that a length argument can be."""
        return int(self.values[name].constant or MAXIMUM_TEXT_WIDTH)

    def refuse(self, reason: str) -> FexError:
        return FexError(Code.WRONG_ARGUMENT, f"{self.signature.name}: {reason}", offset=self.offset)

    def _argument(self, name: str) -> Sql:
        value, sized_by = self.values[name], self._sized_by.get(name)
        if not sized_by:
            return value.sql if sized_by is None else padded(value)
        length = self.values[sized_by]
        if value.constant is not None and length.constant is not None:
            return literal(value.constant.ljust(int(length.constant))[: int(length.constant)])
        return sql("left(:text || repeat(' ', :length), :length)", text=value.sql, length=length.sql)


Functions = dict[str, Callable[[Call], Typed]]


def text(template: str) -> Callable[[Call], Typed]:
    """A function whose result is no longer than its `text` argument, or is cut by its output format."""
    return lambda call: call.text(template, MAXIMUM_TEXT_WIDTH if call.formats else call.values["text"].format.width)


def integer(template: str) -> Callable[[Call], Typed]:
    return lambda call: call.integer(template)


def real(template: str) -> Callable[[Call], Typed]:
    return lambda call: call.real(template)
