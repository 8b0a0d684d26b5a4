"""Makes globals and HOLD files of the dict that a function returns."""

from collections.abc import Mapping
from typing import Any

from agentsrv.agent.agent import Agent
from agentsrv.agent.python.values import variable_text
from agentsrv.agent.shell import MAXIMUM_CAPTURE
from agentsrv.data.core.lineage import Lineage
from agentsrv.state import Hold
from fexlang.errors import Code, FexError, suggestion
from fexlang.values import Value, outside

_ROWS = "OUTROWS"


def keep_returned(agent: Agent, returned: object, lent: list[tuple[Hold, Any]]) -> None:
    """Put what the step asks for into the agent's state, from where any child run returns it."""
    call = agent.run.call
    if returned is None and not call.returning_globals and set(call.returning_holds) <= {_ROWS}:
        return
    if not isinstance(returned, Mapping):
        raise _error(agent, f"returned {_kind(returned)}, and not a dict such as {{'count': 3}}")
    for name in {call.returned_from.get(name, name) for name in call.returning_globals}:
        key = _key(agent, returned, name)
        agent.state.globals[name] = _variable(agent, key, returned[key], name)
    for name in {call.returned_from.get(name, name) for name in call.returning_holds}:
        if name == _ROWS and all(_is_nothing(returned[key]) for key in _keys(returned, name)):
            continue
        key = _key(agent, returned, name)
        agent.state.holds[name] = _hold(agent, key, returned[key], name, lent)


def _is_nothing(rows: object) -> bool:
    """Whether it is None or has no columns, as a data frame has that was made of an empty list."""
    return rows is None or getattr(rows, "shape", None) == (0, 0)


def _keys(returned: Mapping[Any, Any], name: str) -> list[str]:
    return [key for key in returned if isinstance(key, str) and key.upper() == name.lstrip("&").upper()]


def _key(agent: Agent, returned: Mapping[Any, Any], name: str) -> str:
    keys, wanted = _keys(returned, name), name.lstrip("&").lower()
    if len(keys) > 1:
        raise _error(agent, f"returned both {keys[0]!r} and {keys[1]!r}, and either could be {name}")
    if not keys:
        hint = suggestion(wanted, map(str, returned))
        raise _error(agent, f"returned no {wanted!r}, which RETURNING {name} needs{hint}")
    return keys[0]


def _variable(agent: Agent, key: str, value: object, name: str) -> Value:
    text = variable_text(value)
    if text is None:
        what = repr(value) if isinstance(value, float) else _kind(value)
        raise _error(agent, f"returned {what} as {key!r}; a variable holds text, a number, a date or a time")
    if len(text) > MAXIMUM_CAPTURE:
        raise _error(agent, f"returned more than {MAXIMUM_CAPTURE:,} characters as {key!r}; return a table instead")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise _error(agent, f"returned text that is not valid Unicode as {key!r}") from None
    return outside(text or " ", name)


def _hold(agent: Agent, key: str, value: object, name: str, lent: list[tuple[Hold, Any]]) -> Hold:
    from agentsrv.data.connectors.arrow_tables import as_table, hold_table_of

    if not (hasattr(value, "__arrow_c_stream__") or hasattr(value, "__arrow_c_array__")):
        raise _error(agent, f"returned {_kind(value)} as {key!r}; a HOLD file needs an Arrow table or a data frame")
    try:
        table = as_table(value)
        agent.counters.add(Lineage(work_file=name), agent.run.call, written=table.num_rows)
        return hold_table_of(table, lent, agent)
    except ValueError as error:
        raise _error(agent, f"returned a table as {key!r} that cannot be held: {error}") from None


def _kind(value: object) -> str:
    return "None" if value is None else f"a value of the type {type(value).__name__}"


def _error(agent: Agent, cause: str) -> FexError:
    return FexError(Code.PYTHON_FAILED, f"{agent.run.call.procedure} {cause}")
