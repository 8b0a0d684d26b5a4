"""Chooses and names the columns of an extract, as HOLDLIST, ASNAMES and HOLDMISS say."""

import math
from collections.abc import Sequence
from itertools import accumulate

from msgspec import structs

from agentsrv.data.core.relation import Column, Relation, column_name
from agentsrv.data.core.sql_trees import Sql
from agentsrv.data.core.types import present
from agentsrv.data.expressions.instants import without_zone
from agentsrv.data.requests.context import Context
from agentsrv.data.requests.plan import Lines, Output, Role
from fexlang.destinations import Destination
from fexlang.errors import Code, FexError

_SHOWN = {Role.KEY, Role.VALUE}
_HELD = {
    "PRINTONLY": _SHOWN,
    "EXPLICIT": _SHOWN | {Role.HIDDEN_VALUE},
    "ALL": _SHOWN | {Role.HIDDEN_VALUE, Role.OPERAND, Role.WORK},
    "NOFOCLIST": _SHOWN | {Role.HIDDEN_VALUE, Role.OPERAND, Role.WORK},
    "ALLKEYS": set(Role),
}
_FOCUS_LAYOUTS = ("", "BINARY", "ALPHA", "INTERNAL", "FOCUS", "XFOCUS")
_WITH_SEGMENTS = ("FOCUS", "XFOCUS")
_KEYS = (Role.KEY, Role.HIDDEN_KEY)
_WITH_ZONES = ("CSV", "JSON", "JSONL", "PARQUET")
SPREADSHEETS = ("XLSX", "EXL07")


def extract(lines: Lines, destination: Destination, context: Context, *, several_verbs: bool = False) -> Relation:
    outputs, naming = held_outputs(lines, destination, context)
    relation = relation_of(lines, outputs, naming, destination, context)
    if not several_verbs or destination.verb != "HOLD" or destination.format not in _WITH_SEGMENTS:
        return relation
    levels = _levels(lines.outputs, outputs, destination)
    columns = (structs.replace(column, level=level) for column, level in zip(relation.columns, levels, strict=True))
    return Relation(tuple(columns), relation.query)


def _levels(everything: Sequence[Output], held: list[Output], destination: Destination) -> list[int]:
    """For each held output, the number of its segment. A verb with more sort keys than the one before starts one."""
    values = [output for output in held if output.role in (Role.VALUE, Role.HIDDEN_VALUE)]
    depths = {math.inf if output.depth is None else output.depth for output in values}
    ends = sorted(depths)[:-1]
    if not ends or any(output.across is not None for output in held):
        return [0] * len(held)
    if any(output.role in _KEYS and output not in held and (output.depth or 0) <= ends[-1] for output in everything):
        message = (
            "with several verbs, FORMAT FOCUS must hold their sort fields; remove NOPRINT, or SET HOLDLIST = ALLKEYS"
        )
        raise FexError(Code.NOT_SUPPORTED, message, offset=destination.offset)
    levels, level = [], len(ends)
    for output in reversed(held):
        if output.role is not Role.OPERAND:  # which stands just before the value that needs it
            level = sum(output.depth is None or output.depth > end for end in ends)
        levels.append(level)
    return list(accumulate(reversed(levels), max))


def held_outputs(lines: Lines, destination: Destination, context: Context) -> tuple[list[Output], str]:
    """The outputs that the destination gets, and how they are named."""
    roles, naming = _HELD[context.setting("HOLDLIST")], _for_format("ASNAMES", destination, context)
    if destination.format in SPREADSHEETS:
        roles, naming = _SHOWN, "MIXED"
    elif destination.verb != "HOLD" or destination.format not in _FOCUS_LAYOUTS:
        roles = roles - {Role.WORK}
    outputs = [output for output in lines.outputs if output.role in roles]
    if not outputs:
        raise FexError(Code.REQUEST_INCOMPLETE, "this request has no column to hold", offset=destination.offset)
    return outputs, naming


def relation_of(
    lines: Lines, outputs: list[Output], naming: str, destination: Destination, context: Context
) -> Relation:
    """The outputs as named columns, with their query. `naming` is OFF, ON or MIXED, as for ASNAMES."""
    columns, values = held_values(outputs, naming, destination, context)
    return Relation(columns, lines.rows.query(values))


def held_values(
    outputs: list[Output], naming: str, destination: Destination, context: Context
) -> tuple[tuple[Column, ...], dict[str, Sql]]:
    """The columns of `relation_of`, and what its query selects."""
    all_missing = context.setting("HOLDMISS") == "ON"
    titled = _for_format("HOLDATTR", destination, context) != "OFF"
    # A SAVE is read through someone else's Master, which would not say that its times are in UTC.
    keeps_zones = destination.verb != "SAVE" or destination.format in _WITH_ZONES
    columns, values = [], {}
    for index, output in enumerate(outputs):
        field = output.field
        missing = field.missing or all_missing
        title = field.title if titled else ""
        value = field.typed if keeps_zones else without_zone(field.typed)
        columns.append(Column(held_name(output, naming, context), value.format, missing, f"E{index + 1:02}", title))
        values[column_name(index)] = value.sql if missing else present(value).sql
    return tuple(columns), values


def held_name(output: Output, naming: str, context: Context) -> str:
    if naming == "OFF":
        return output.field.name
    title = context.text((output.title or "").partition(",")[0]).strip()
    cell = "".join(output.across or ())
    name = (title if output.title is not None and cell else title or output.field.name) + cell
    return name.upper() if naming == "ON" else name


def _for_format(setting: str, destination: Destination, context: Context) -> str:
    """A setting's value for this destination: FOCUS means ON for a FOCUS file, and OFF for any other."""
    value = context.setting(setting)
    if value != "FOCUS":
        return value
    return "ON" if destination.format in ("FOCUS", "XFOCUS") else "OFF"
