"""Converts what `grammars/flow.tx` matched into a flow."""

import re
from contextlib import suppress
from datetime import datetime
from functools import lru_cache, reduce
from typing import Any

from msgspec import structs

from fexlang import nodes
from fexlang.errors import Code, FexError
from fexlang.expressions import convert
from fexlang.file_names import without_single_quotes
from fexlang.flows import nodes as flow
from fexlang.flows.faults import faults_in
from fexlang.flows.unquoted_days import refuse_days_in_arithmetic, with_days
from fexlang.nodes import Expression
from fexlang.parsing import end_of, kind_of, offset_of, parse, unquote
from fexlang.python_names import split_function_name
from fexlang.queues import queue_name
from fexlang.references import parse_template
from fexlang.secrets import shortened
from fexlang.shell import keep_redirections

_STILL = flow.Duration(nodes.Number("2"), 1)
_FLAGS = {
    "OPTIONAL": "optional",
    "ERROR": "on_error",
    "GOING": "keep_going",
    "STORED": "stored",
    "CHECKPOINT": "no_checkpoint",
}
_RESULTS = {"RESULTS": "results", "ROWS": "result_rows", "FILES": "result_files"}
_OF_THE_ACTION = {
    "parameters": "WITH",
    "using": "USING",
    "returning_globals": "RETURNING",
    "returning_holds": "RETURNING",
    "returned_from": "RETURNING",
    "single_instance": "SINGLE INSTANCE",
    "queue": "ON QUEUE",
    "stored": "AS STORED PROCEDURE",
}


@lru_cache(maxsize=128)
def parse_flow(text: str) -> flow.Flow:
    """Parse a flow, and raise its first fault if it is not fit to run."""
    result = read_flow(text)
    for fault in faults_in(result):
        raise fault
    return result


@lru_cache(maxsize=2048)  # the map of a project asks for all its flows, each time that it is shown
def read_flow(text: str) -> flow.Flow:
    """Parse a flow's syntax alone; `faults_in` tells what else is wrong with it."""
    return parse("flow", text, lambda node: _flow(node, text))


def second_flow() -> FexError:
    return FexError(Code.BAD_FLOW, "a procedure may hold one PROCESS FLOW only")


def interpolated(text: str, offset: int = 0) -> Expression:
    """A quoted string's parts and variables, joined."""
    parts: list[Expression] = [
        nodes.Text(part, offset=offset) if isinstance(part, str) else structs.replace(part, offset=offset)
        for part in parse_template(text) or ("",)
    ]
    return reduce(lambda left, right: nodes.Binary("|", left, right, offset=offset), parts)


def _flow(node: Any, text: str) -> flow.Flow:
    def headers(kind: str) -> list[Any]:
        return [header for header in node.headers if kind_of(header) == kind]

    timeouts = headers("Timeout")
    if len(timeouts) > 1:
        raise FexError(Code.BAD_FLOW, "a flow may have one TIMEOUT only", offset=offset_of(timeouts[1]))
    result = flow.Flow(
        tuple(_step(step, text[offset_of(step) : end_of(step)]) for step in node.steps),
        unquote(node.title or ""),
        " ".join(unquote(note.text) for note in headers("Note")),
        bool(headers("SingleInstance")),
        tuple(flow.Lock(_value(lock.name), lock.wait and _duration(lock.wait)) for lock in headers("Lock")),
        tuple(map(_schedule, headers("Schedule"))),
        _duration(timeouts[0].duration) if timeouts else None,
    )
    refuse_days_in_arithmetic(result, text)
    return result


def _schedule(node: Any) -> flow.Schedule:
    options = node.options

    def one(word: str, attribute: str) -> Any:
        given = [option for option in options if getattr(option, attribute)]
        if len(given) > 1:
            raise FexError(Code.BAD_FLOW, f"a schedule may have one {word} only", offset=offset_of(given[1]))
        return getattr(given[0], attribute) if given else None

    holidays, first, last = one("EXCEPT", "holidays"), one("FROM", "first"), one("UNTIL", "last")
    if (first or last) and not (node.cron or node.unit):
        raise FexError(Code.BAD_FLOW, "FROM and UNTIL need a cron expression or EVERY", offset=offset_of(node))
    first, within = node.once or first, one("DUE WITHIN", "within")
    return flow.Schedule(
        unquote(node.cron) if node.cron else None,
        offset_of(node),
        unquote(one("ZONE", "zone") or ""),
        any(option.catch_up for option in options),
        _holidays(holidays) if holidays else "",
        _pairs([pair for option in options for pair in option.pairs]),
        (int(node.count), node.unit.upper().removesuffix("S")) if node.unit else None,
        _wall_time(unquote(first), "00:00", offset_of(node)) if first else None,
        _wall_time(unquote(last), "23:59:59", offset_of(node)) if last else None,
        due_within=int(within.count) * flow.seconds_in(within.unit) if within else None,
        follows=tuple(unquote(each.text) for each in node.follows),
    )


def _wall_time(text: str, usual_time: str, offset: int) -> datetime:
    if found := re.fullmatch(r"(2\d{3}-\d\d-\d\d)(?:[ T](\d\d:\d\d(?::\d\d)?))?", text):
        with suppress(ValueError):
            return datetime.fromisoformat(f"{found[1]} {found[2] or usual_time}")
    raise FexError(Code.BAD_FLOW, f"{shortened(text)!r} is no time such as '2031-03-07 02:30'", offset=offset)


def _step(node: Any, text: str) -> flow.Step:
    action = _action(node.action)
    settings: dict[str, Any] = {"text": text}
    seen: set[str] = set()
    for clause in node.clauses:
        for name, value in _clause(clause).items():
            if name in seen:
                message = f"the step {node.name} has this clause twice"
                raise FexError(Code.BAD_FLOW, message, offset=offset_of(clause))
            seen.add(name)
            if name not in _OF_THE_ACTION:
                settings[name] = value
            elif name in action.__struct_fields__:
                action = structs.replace(action, **{name: value})
            else:
                message = f"{_OF_THE_ACTION[name]} does not go with the action of the step {node.name}"
                raise FexError(Code.BAD_FLOW, message, offset=offset_of(clause))
    return flow.Step(node.name.lower(), action, offset_of(node), unquote(node.title or ""), **settings)


def _action(node: Any) -> flow.Action:
    match kind_of(node):
        case "Run":
            return flow.RunProcedure(_reference(node.name), stored=node.word.upper() == "EX")
        case "Python":
            return flow.RunPython(_function(node))
        case "Set":
            return flow.Set(_pairs(node.pairs))
        case "Type":
            return flow.Type(_value(node.value))
        case "Command":
            return flow.Command(_value(node.line, shell=True))
        case "FileAction":
            verb = f"{node.verb} {node.noun}".upper()
            may_exist = not node.flag if verb == "CREATE FOLDER" else bool(node.flag)
            return flow.FileAction(verb, _path(node.path), node.target and _path(node.target), may_exist)
        case "WaitForFiles":
            stable = _duration(node.stable) if node.stable else _STILL
            return flow.WaitForFiles(tuple(map(_path, node.patterns)), stable, bool(node.gone or node.gone_last))
        case "WaitForEvent":
            since = node.since_last or node.since
            return flow.WaitForEvent(_value(node.name), since and _duration(since), node.where and _value(node.where))
        case "Wait":
            return flow.Wait(_duration(node.duration))
        case "RaiseEvent":
            return flow.RaiseEvent(_value(node.name))
        case "Notify":
            return flow.Notify(_value(node.value))
        case "Post":
            return flow.Post(_path(node.path))
        case "Mail":
            return flow.Mail(
                _value(node.to), _value(node.subject), _value(node.body), tuple(map(_path, node.attachments))
            )
    return flow.Stop(node.value and _value(node.value), fails=kind_of(node) == "Fail")


def _clause(node: Any) -> dict[str, Any]:
    """The fields of the step, or of its action, that a clause sets."""
    match kind_of(node):
        case "After":
            after = tuple(
                flow.Dependency(each.name.lower(), (each.ending or "SUCCEEDED").upper(), offset_of(each))  # type: ignore[arg-type]
                for each in node.dependencies
            )
            return {"after": after, "after_any": bool(node.any)}
        case "With":
            return {"parameters": _pairs(node.pairs)}
        case "When":
            return {"when": _value(node.condition)}
        case "Each":
            return {"iteration": _iteration(node)}
        case "Parallel":
            return {"parallel": True, "width": node.width and _value(node.width)}
        case "Retry":
            return {"retries": _value(node.count), "delay": node.delay and _duration(node.delay)}
        case "Timeout":
            return {"timeout": _duration(node.duration)}
        case "Using":
            return {"using": tuple(name.upper() for name in node.names)}
        case "Returning":
            return _returning(node.items)
        case "Results":
            return {_RESULTS[node.word.upper()]: node.name.upper()}
        case "Flag":
            return {_FLAGS[node.word.upper()]: True}
        case "Queue":
            return {"queue": _queue(node.name)}
        case "SingleInstance":
            return {"single_instance": True}
    return {"note": unquote(node.text)}


def _returning(items: list[Any]) -> dict[str, Any]:
    sources: dict[str, str] = {}
    for item in items:
        name, source = (each.upper() if item.hold else each for each in (item.alias or item.name, item.name))
        if sources.setdefault(name, source) != source:
            raise FexError(Code.BAD_FLOW, f"two things are returned as {name}", offset=offset_of(item))
    return {
        "returning_globals": tuple(name for name in sources if name.startswith("&&")),
        "returning_holds": tuple(name for name in sources if not name.startswith("&&")),
        "returned_from": tuple((name, source) for name, source in sources.items() if name != source),
    }


def _iteration(node: Any) -> flow.Iteration:
    where = node.where and with_days(convert(node.where))
    if node.items:
        return flow.EachItem(_value(node.items), node.separator and _value(node.separator), where)
    if node.pattern:
        return flow.EachFile(_path(node.pattern), _duration(node.stable) if node.stable else _STILL, where)
    if node.unit:
        first, last, stride = _value(node.first), _value(node.last), node.stride and _value(node.stride)
        return flow.EachValue(node.unit.upper(), first, last, stride, bool(node.business), where)
    size = _value(node.amount) if node.rows else None
    period = flow.Duration(_value(node.amount), flow.seconds_in(node.period)) if node.period else None
    source, connection = _reference(node.source), node.connection and _reference(node.connection)
    if connection:
        source = interpolated(without_single_quotes(node.source.text), source.offset)
    return flow.EachRows(source, where, size, tuple(node.fields), period, connection)


def _holidays(node: Any) -> str:
    connection = node.parent.calendar
    return f"{without_single_quotes(node.text)} IN {connection}" if connection else unquote(node.text)


def _function(node: Any) -> Expression:
    name = nodes.Text(node.bare, offset=end_of(node) - len(node.bare)) if node.bare else _value(node.function)
    if isinstance(name, nodes.Name):
        raise FexError(Code.BAD_FLOW, "name the function as 'module:function'", offset=name.offset)
    if isinstance(name, nodes.Text) and name.text.isascii():  # otherwise it may hold a value from outside
        split_function_name(name.text, name.offset)
    return name


def _queue(node: Any) -> Expression:
    name = _value(node)
    if isinstance(name, nodes.Text) and name.text.isascii():  # otherwise it may hold a value from outside
        queue_name(name.text.rstrip(), offset_of(node))
    return name


def _pairs(pairs: list[Any]) -> flow.Pairs:
    return tuple((pair.name if pair.name[0] == "&" else "&" + pair.name, _value(pair.value)) for pair in pairs)


def _duration(node: Any) -> flow.Duration:
    return flow.Duration(_value(node.amount), flow.seconds_in(node.unit))


def _reference(node: Any) -> Expression:
    return interpolated(unquote(node.text), offset_of(node))


def _path(node: Any) -> Expression:
    return interpolated(node.bare, offset_of(node)) if node.bare else _value(node.value)


def _value(node: Any, *, shell: bool = False) -> Expression:
    def with_variables(part: Expression) -> Expression:
        if not isinstance(part, nodes.Text) or "&" not in part.text:
            return part
        return interpolated(keep_redirections(part.text) if shell else part.text, part.offset)

    return nodes.rewrite(with_days(convert(node.expression)), with_variables)
