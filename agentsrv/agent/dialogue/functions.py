"""Compiles Dialogue Manager's function calls, and implements the functions that need the agent."""

from collections.abc import Callable, Iterator

from agentsrv.agent.dialogue.frame import Frame
from agentsrv.agent.dialogue.numbers import Operand, as_number, truncated
from agentsrv.agent.dialogue.open_files import LineReader, LineWriter, RowReader, open_file, publish_drafts
from agentsrv.agent.dialogue.relations import text_of
from agentsrv.agent.dry_run import Undecided
from agentsrv.agent.shell import run_shell
from agentsrv.data.sources.names import filled
from agentsrv.messages import RaiseEvent
from fexlang import nodes
from fexlang.errors import FexError
from fexlang.value_files import items_on
from fexlang.values import Value, derived, outside

# Numbers carry no mark, so a character that is made from a computed code may be one that came from outside.
_CODE_ARGUMENT = {"CHAR": 0, "HEXBYT": 0, "CTRAN": 3}
_WITH_EFFECTS = {"SYSTEM", "PUTDDREC", "RAISEEVENT", "SLEEP"}


def call(node: nodes.Call, arguments: list[Operand], frame: Frame) -> Operand:
    from fexlang.signatures.registry import require_signature  # many runs call no function

    values = [text_of(argument) if isinstance(argument, int | float) else argument for argument in arguments]
    signature = require_signature(node.name, node.offset)
    if frame.agent.run.dry_run and node.name in _WITH_EFFECTS:
        raise Undecided
    if own := _OWN.get(node.name):
        signature.parameters_for(len(values), node.offset)  # refuses a wrong count
        return own(values, frame)

    from agentsrv.data.expressions.functions.scalar import call_function

    result = call_function(node.name, [text_of(value) for value in values], frame.agent, node.offset)
    if isinstance(result, float) or signature.numeric:
        return result
    if signature.outside or _has_computed_code(node):
        return outside(result, f"the result of {node.name}")
    return derived(result, values)


def _has_computed_code(node: nodes.Call) -> bool:
    position = _CODE_ARGUMENT.get(node.name)
    return position is not None and not isinstance(node.arguments[position], nodes.Number | nodes.Text)


def values_in_file(source: nodes.FileName, frame: Frame) -> Iterator[list[Value]]:
    """Read values for DECODE and IN FILE: the items on each line of a FILEDEF's file, or else a synonym's rows."""
    source = filled(source, frame.holes, lambda name: _checked(name, frame))
    state, name, key = frame.agent.state, source.name, source.name.upper()
    hold = state.holds.get(key)
    has_rows = hold.path.endswith(".parquet") if hold else frame.agent.finder.find_source(name, frame.agent.folder)
    if source.connection or (has_rows and key not in state.filedefs):
        yield from _rows_of(source, frame)
        return
    try:
        reader = LineReader(frame, name)
    except FexError as error:
        raise frame.suspecting_run(error) from None
    try:
        while (line := reader.read()) is not None:
            if items := items_on(line):
                yield [outside(item, f"a value from {name}") for item in items]
    finally:
        reader.close()


def _checked(name: Value, frame: Frame) -> str:
    if isinstance(name, str):
        return name
    from agentsrv.data.sources.lookup import checked_name  # it loads DuckDB

    return checked_name(name, frame.agent)


def _rows_of(source: nodes.FileName, frame: Frame) -> Iterator[list[Value]]:
    from agentsrv.data.core.duckdb_session import own_cursor

    with own_cursor(frame.agent):  # a flow's step may be asking, beside others
        reader = RowReader(frame, source)
    try:
        while row := reader.read(None):
            yield [outside(item.rstrip(" ") or " ", f"a value from {source}") for item in row]
    finally:
        reader.close()


def _system(values: list[Value], frame: Frame) -> Operand:
    publish_drafts(frame.agent)
    command = values[0] if len(values) == 1 else values[1]
    return run_shell(frame.agent, command).status


def _raise_event(values: list[Value], frame: Frame) -> Operand:
    name, *pairs = (text_of(value).rstrip(" ") for value in values)
    event = RaiseEvent(name, dict(zip(pairs[::2], pairs[1::2], strict=True)))
    frame.agent.ask(lambda: frame.agent.run.link.demand(event))
    return 1


def _put_record(values: list[Value], frame: Frame) -> Operand:
    name_text, name_length, record, length, _output = values
    name = _cut(name_text, name_length).strip().upper()
    if name not in frame.agent.state.filedefs:
        return -1
    writer = open_file(frame, name, LineWriter, noclose=True)
    writer.used_by_putddrec = True
    writer.write(derived(_cut(record, length), [record]))
    writer.publish()
    return 0


def _close_records(values: list[Value], frame: Frame) -> Operand:
    files = frame.agent.open_files
    for name in [name for name, file in files.items() if isinstance(file, LineWriter) and file.used_by_putddrec]:
        files.pop(name).close()
    return 0


def _cut(text: Value, length: Value) -> str:
    return text_of(text)[: max(truncated(as_number(length, 0)), 0)]


_OWN: dict[str, Callable[[list[Value], Frame], Operand]] = {
    "ASIS": lambda values, frame: values[0],
    "CLSDDREC": _close_records,
    "SYSTEM": _system,
    "PUTDDREC": _put_record,
    "RAISEEVENT": _raise_event,
}
