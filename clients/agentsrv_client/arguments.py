"""Checks what a caller gives the client, and puts it as a request carries it."""

import math
import os
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from numbers import Integral
from uuid import UUID

from agentsrv import api
from fexlang.errors import Code, FexError
from fexlang.secrets import shortened

RunOrId = api.Run | api.RunRef
Given = str | int | float | Decimal | date | time | UUID | os.PathLike[str]


def run_reference(run: object) -> api.RunRef:
    """Give a run's id, or `last`. An id may come as text, as it does from a command line."""
    if isinstance(run, api.Run):
        return run.id
    if isinstance(run, str) and run == "last":
        return "last"
    if (isinstance(run, Integral) and not isinstance(run, bool)) or (isinstance(run, str) and run.isdecimal()):
        return int(run)
    raise FexError(Code.BAD_PARAMETER, f"name a run by its Run, its id or 'last', not by {shortened(repr(run))}")


def backfill_id(backfill: api.Backfill | str) -> str:
    found = backfill.id if isinstance(backfill, api.Backfill) else backfill
    if found is None:
        raise FexError(Code.BAD_PARAMETER, "a dry run starts no backfill, so it has no id")
    return found


def procedure_name(procedure: str | os.PathLike[str] | None) -> str | None:
    if isinstance(procedure, str) and "\n" in procedure:
        raise FexError(
            Code.BAD_PARAMETER, "a procedure's name has one line; to run a procedure's text, give it as text="
        )
    return os.fspath(procedure) if isinstance(procedure, os.PathLike) else procedure


def named_values(values: Mapping[str, Given] | None, what: str) -> dict[str, str | int | float]:
    """Check parameters, or an event's values. An error never quotes one, since it may be a password."""
    try:
        pairs = dict(values or {})
    except (TypeError, ValueError):
        raise FexError(Code.BAD_PARAMETER, f"{what} must be a dict, such as {{'REGION': 'north'}}") from None
    return {name: _value(name, value) for name, value in pairs.items()}


def _value(name: str, value: object) -> str | int | float:
    match value:
        case str():
            return str.__str__(value)  # not a subclass, such as numpy's
        case Integral() if not isinstance(value, bool):
            return int(value)
        case float() if math.isfinite(value):
            return float(value)
        case Decimal() if value.is_finite():
            return f"{value:f}"
        case date() | time():
            return value.isoformat().replace("+00:00", "Z")
        case UUID():
            return str(value)
        case os.PathLike():
            return os.fsdecode(value)
    given = value if value is None or isinstance(value, bool | float | Decimal) else f"a {type(value).__name__}"
    raise FexError(Code.BAD_PARAMETER, f"the value of {name} must be text, a number or a date, not {given}")
