"""Works out a function's keyword arguments from its step's values, HOLD files and row."""

import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from agentsrv.agent.agent import Agent
from agentsrv.agent.python.values import annotated_value, natural_value
from agentsrv.data.core.lineage import Lineage
from agentsrv.data_frames import LIBRARIES, as_data_frame
from agentsrv.protocol import PythonFunction
from agentsrv.state import Hold
from fexlang.errors import Code, FexError, suggestion
from fexlang.secrets import shortened
from fexlang.values import plain

_ROWS = "INROWS"


class _Signature(NamedTuple):
    parameters: dict[str, inspect.Parameter]
    """Those that have a name of their own, by that name in capitals."""
    takes_any_name: bool


class Arguments:
    def __init__(self, agent: Agent, step: PythonFunction, function: Callable[..., Any]) -> None:
        self._agent = agent
        self._call = agent.run.call
        self._step = step
        self._signature = _signature_of(function)
        self.values: dict[str, object] = {}
        self.tables: list[tuple[Hold, Any]] = []
        """The HOLD files that the function gets, each with its Arrow table."""

    def gather(self) -> None:
        """Fill `values`. All that WITH and USING give must be taken; of a row, only what the function names."""
        call, parameters = self._call, self._signature.parameters
        for variable in self._step.given:
            text = plain(call.parameters[variable]).rstrip(" ")
            self._add_value(variable.lstrip("&"), text if variable in self._step.quoted else natural_value(text), text)
        for name, hold in call.holds.items():
            if name != _ROWS or name in parameters or call.row is None:
                self._add_table(name, hold)
        offered = {variable[1:].upper(): plain(value).rstrip(" ") for variable, value in call.parameters.items()}
        wanted = [name for name, each in parameters.items() if each.name not in self.values]
        fields = self._fields([name for name in wanted if name in offered])
        for name in wanted:
            parameter = parameters[name]
            if name in offered:
                text = offered[name]
                self._add_value(name, fields[name] if name in fields else natural_value(text), text)
            elif parameter.default is parameter.empty:
                givers = "WITH, USING nor the row" if call.row else "WITH nor USING"
                hint = suggestion(parameter.name, map(str.lower, offered.keys() - parameters.keys()))
                raise self._error(f"needs the argument {parameter.name}, which neither {givers} gives{hint}")

    def _fields(self, names: list[str]) -> dict[str, object]:
        rows = self._call.holds.get(_ROWS)
        if not (names and rows and self._call.row):
            return {}
        from agentsrv.data.connectors.arrow_tables import first_row

        return first_row(rows, names, self._agent)

    def _add_value(self, name: str, value: object, text: str) -> None:
        keyword, annotation = self._parameter(name)
        try:
            self.values[keyword] = annotated_value(annotation, value, text)
        except ValueError:
            kind = annotation.__name__ if isinstance(annotation, type) else str(annotation).replace("typing.", "")
            given = repr(shortened(text)) if text else "blank or missing"
            raise self._error(f"takes {keyword} as {kind}, but it is {given}") from None

    def _add_table(self, name: str, hold: Hold) -> None:
        from agentsrv.data.connectors.arrow_tables import read_table

        keyword, annotation = self._parameter(name)
        table = read_table(hold, self._agent, is_for_row=self._call.row is not None)
        self.tables.append((hold, table))
        self._agent.counters.add(Lineage(opened=[hold]), self._call, read=table.num_rows)
        library = annotation.__module__.partition(".")[0] if getattr(annotation, "__name__", "") == "DataFrame" else ""
        self.values[keyword] = as_data_frame(table, library) if library in LIBRARIES else table

    def _parameter(self, name: str) -> tuple[str, Any]:
        """Give the keyword and the annotation of the parameter that takes this name."""
        parameters = self._signature.parameters
        parameter = parameters.get(name.upper())
        if not (parameter or self._signature.takes_any_name):
            hint = suggestion(name, [each.name for each in parameters.values()])
            raise self._error(f"has no parameter {name.lower()}{hint}")
        keyword = parameter.name if parameter else name.lower()
        if keyword in self.values:
            raise self._error(f"is given {keyword} twice")
        if parameter and parameter.kind is parameter.POSITIONAL_ONLY:
            raise self._error(f"takes {keyword} by position only, and a step gives keyword arguments")
        return keyword, parameter.annotation if parameter else inspect.Parameter.empty

    def _error(self, cause: str) -> FexError:
        return FexError(Code.BAD_PARAMETER, f"{self._call.procedure} {cause}")


def _signature_of(function: Callable[..., Any]) -> _Signature:
    return _kept_signature(function) if inspect.isroutine(function) else _read_signature(function)


def _read_signature(function: Callable[..., Any]) -> _Signature:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # some functions in C tell nothing
        return _Signature({}, True)
    module = sys.modules.get(getattr(function, "__module__", ""))
    named = {
        each.name.upper(): each.replace(annotation=_evaluated(each.annotation, vars(module) if module else {}))
        for each in parameters
        if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
    }
    return _Signature(named, any(each.kind is each.VAR_KEYWORD for each in parameters))


_kept_signature = lru_cache(maxsize=64)(_read_signature)


def _evaluated(annotation: object, names: dict[str, Any]) -> object:
    """Evaluate an annotation that is text. One that only a type checker can resolve asks for nothing."""
    if isinstance(annotation, str):
        with suppress(Exception):
            return eval(annotation, names)
    return annotation
