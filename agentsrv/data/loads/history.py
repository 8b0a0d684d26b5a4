"""Lowers ON TABLE LOAD ... HISTORY, a type 2 dimension, to a plan."""

from collections.abc import Sequence
from datetime import UTC, datetime, time, timedelta

from agentsrv.data.connectors.slots import Slot
from agentsrv.data.core.clock import first_year
from agentsrv.data.core.duckdb_session import execute, literal, sql_of
from agentsrv.data.core.types import DATE, DATETIME, INSTANT, INTEGER, type_name
from agentsrv.data.expressions.compiling import compile_expression
from agentsrv.data.expressions.display import as_variable
from agentsrv.data.loads.deciding import listed
from agentsrv.data.loads.incoming import Incoming, first_failed
from agentsrv.data.loads.modes import plan_rows
from agentsrv.data.loads.plan import Check, Plan, Rule
from agentsrv.data.loads.scope import RowScope
from agentsrv.data.loads.target import Target, stored
from agentsrv.data.requests.context import Context
from agentsrv.data.requests.fields import Field
from fexlang.dates import has_time, has_zone, read_moment
from fexlang.errors import Code, FexError
from fexlang.formats import Format, Kind
from fexlang.loads.syntax import Load
from fexlang.nodes import Name
from fexlang.secrets import shortened
from fexlang.values import plain

_OWN_COLUMNS = ("VALID_FROM", "VALID_TO", "IS_CURRENT")
_OPEN_END = "9999-12-31"


class History:
    def __init__(self, load: Load, context: Context) -> None:
        self.load = load
        if load.as_of is None:
            text = plain(context.workspace.variable("&RUN_TIME") or "")
        else:
            value = compile_expression(load.as_of, RowScope(context, ()))
            text = execute(context.workspace, f"SELECT {sql_of(as_variable(value))}").value()
        moment = read_moment(text, "YYMD", first_year(context.setting)) if text.strip(" 0") else None
        if moment is None:
            message = f"AS OF needs a date such as '20260131', or a date and time, not '{shortened(text)}'"
            raise FexError(Code.INVALID_DATE, message, offset=(load.as_of or load).offset)
        self.moment: datetime = moment
        self.is_instant = has_zone(text)
        format = INSTANT if self.is_instant else DATETIME if has_time(text) else DATE
        self.formats: dict[str, Format] = dict(zip(_OWN_COLUMNS, (format, format, INTEGER), strict=True))

    def plan(self, fields: Sequence[Field], target: Target, incoming: Incoming) -> Plan:
        load = self.load
        plan, values = plan_rows(load, fields, target, incoming)
        start, end, current = self._own_slots(target, values)
        others = [slot for slot in values if slot not in plan.keys]
        tracked = [target.require(name) for name in load.tracked] or others
        for name, slot in zip(load.tracked, tracked, strict=False):
            if slot not in values:
                raise FexError(Code.FIELD_NOT_FOUND, f"the request does not give {name.name}", offset=name.offset)
        overwritten = {slot: values[slot] for slot in others if slot not in tracked}

        def differs(slots: Sequence[int]) -> str:
            return "(" + (" OR ".join(f"{values[at]} IS DISTINCT FROM {stored(at)}" for at in slots) or "false") + ")"

        now, open_end = self._now(target, start), _as_held(_OPEN_END, target.slots[end], is_instant=False)
        opened = {**values, start: now, end: open_end, current: "1"}
        closed = {end: self._now(target, end), current: "0"}
        in_order = (Check(f"{stored(start)} > {now}", literal("AS OF is before the VALID_FROM of its current row")),)
        if load.close_absent:
            plan.allow_empty = load.allow_empty
            plan.rules.append(Rule(self._absent(plan, current, start, now, incoming), update=closed))
        plan.rules += [
            Rule("latest AND NOT found", self._no_overlap(plan, current, end, target, incoming), insert=opened),
            Rule(f"latest AND {differs(tracked)}", in_order, update=closed, insert=opened),
            Rule(f"latest AND {differs(list(overwritten))}", in_order, update=overwritten),
        ]
        plan.keys[current] = "1"
        plan.reads, plan.sees_absent = {*others, start}, load.close_absent
        return plan

    def _own_slots(self, target: Target, values: dict[int, str]) -> list[int]:
        slots = [target.require(Name(name, offset=self.load.offset)) for name in _OWN_COLUMNS]
        for name, slot in zip(_OWN_COLUMNS, slots, strict=True):
            format, is_date = target.slots[slot].format, name != "IS_CURRENT"
            if slot in values or not (format.temporal if is_date else format.numeric):
                kind = "a date" if is_date else "a number"
                message = f"HISTORY sets {name}, so it must be {kind} that the request does not give"
                raise FexError(Code.BAD_REQUEST, message, offset=self.load.offset)
        return slots

    def _now(self, target: Target, slot: int) -> str:
        """SQL for the load's time. A column takes as much of the run's as it holds, but all of one that AS OF gives."""
        column, moment, is_instant = target.slots[slot], self.moment, self.is_instant
        if column.format.is_instant and not self.load.as_of:  # the run's time is by the agent's clock
            moment, is_instant = moment.astimezone(UTC).replace(tzinfo=None), True
        if column.format.kind is Kind.DATE:
            moment = datetime.combine(moment, time())
        elif column.decimals is not None:
            moment -= timedelta(microseconds=moment.microsecond % 10 ** max(6 - column.decimals, 0))
        if self.load.as_of and moment != self.moment:
            message = f"{column.name} holds dates, so AS OF may have no time of day"
            if column.format.kind is not Kind.DATE:
                message = f"AS OF has more decimals of a second than {column.name} holds"
            raise FexError(Code.RESULT_DOES_NOT_FIT, message, offset=self.load.as_of.offset)
        return _as_held(moment.isoformat(" "), column, is_instant=is_instant)

    def _no_overlap(self, plan: Plan, current: int, end: int, target: Target, incoming: Incoming) -> tuple[Check, ...]:
        """The check that a returning key does not overlap its earlier rows, which only an AS OF can bring about."""
        if not self.load.as_of:
            return ()
        keys = listed(f"{value} AS {stored(slot)}" for slot, value in plan.keys.items())
        wanted = f"SELECT DISTINCT {keys} FROM {incoming.rows} WHERE {first_failed(plan.checks)} IS NULL"
        rows = target.read([*plan.keys, end, current], list(plan.keys), wanted, incoming.count)
        later = f"{stored(current)} = 0 AND {stored(end)} > {self._now(target, end)}"
        overlaps = f"EXISTS (SELECT 1 FROM {rows} WHERE {_same_key(plan)} AND {later})"
        return (Check(overlaps, literal("AS OF is before the VALID_TO of its last row")),)

    def _absent(self, plan: Plan, current: int, start: int, now: str, incoming: Incoming) -> str:
        """The condition for closing a row. A key is not absent because its row was bad, nor before it was there."""
        if incoming.unreadable:
            message = "WHEN ABSENT CLOSE needs every record, since one that cannot be read may hold any key"
            raise FexError(Code.LOAD_REFUSED, message, offset=self.load.offset)
        mentioned = f"EXISTS (SELECT 1 FROM {incoming.rows} WHERE {_same_key(plan)})"
        return f"position IS NULL AND {stored(current)} = 1 AND {stored(start)} <= {now} AND NOT {mentioned}"


def _as_held(moment: str, slot: Slot, *, is_instant: bool) -> str:
    value = f"CAST(TIMESTAMP '{moment}' AS {type_name(slot.format)})"
    if is_instant or not slot.zone.spelling:
        return value
    if not slot.zone.is_known:
        raise FexError(Code.LOAD_REFUSED, f"HISTORY cannot set {slot.name}, which is {slot.shown_type}")
    return slot.zone.instant(value)


def _same_key(plan: Plan) -> str:
    return " AND ".join(f"{value} = {stored(slot)}" for slot, value in plan.keys.items())
