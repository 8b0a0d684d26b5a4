"""Lowers batch MODIFY to a plan whose outcome is that of taking its records one at a time."""

import copy
from collections.abc import Callable, Collection, Sequence

from msgspec import structs
from sqlglot import exp

from agentsrv.data.core.duckdb_session import literal, sql_of
from agentsrv.data.core.types import FLOAT, INTEGER, Typed, default_value, present
from agentsrv.data.expressions.compiling import compile_assignment, compile_expression
from agentsrv.data.loads.fitting import fit
from agentsrv.data.loads.incoming import Incoming
from agentsrv.data.loads.modes import DUPLICATE, UNMATCHED, missing_key
from agentsrv.data.loads.plan import Check, Plan, Rule
from agentsrv.data.loads.scope import RowScope, stored_fields
from agentsrv.data.loads.target import Target, stored
from agentsrv.data.requests.fields import Field, exact_field, require_field
from agentsrv.data.requests.query_builder import fresh_name
from fexlang import nodes
from fexlang.errors import Code, FexError
from fexlang.formats import Format, Kind
from fexlang.loads.modify import EVERY_FIELD, Branch, Calculation, Modify

_COUNTER = "FOCLIST"
_KEY_TAKEN = Check("true", "'its primary key is in the table already'", "DBMSERR")


class _Transaction(RowScope):
    """The names in a MODIFY: a bare one is the record's value as computed so far, and `D.name` the stored one."""

    def __init__(self, incoming: Incoming, target: Target, computed: set[str]) -> None:
        super().__init__(incoming.context, incoming.fields, stored_fields(target, "D"))
        self.target = target
        self.computed = computed
        self.given: dict[int, Field] = {}
        self.matched = False
        self.formats: dict[str, Format] = {}
        """The formats of the fields that are only declared."""
        self.constants: dict[str, Typed] = {}
        """The constant values, by column. As a constant, text can be a date."""

    def value(self, slot: int) -> Typed:
        """What the record gives for a field of the target. Only where that may be missing can it be."""
        field, wanted = self.given.get(slot), self.target.slots[slot]
        value = self.constants.get(field.column, field.typed) if field else Typed(exp.null(), wanted.format, True)
        return value if wanted.missing else present(value)

    def branch(self, *, matched: bool) -> "_Transaction":
        other = copy.copy(self)
        other.own, other.given, other.matched = list(self.own), dict(self.given), matched
        return other

    def field(self, node: nodes.Name) -> Typed:
        if node.name.upper().startswith("D."):
            if not self.matched:
                raise FexError(Code.BAD_REQUEST, f"{node.name} has a value only ON MATCH", offset=node.offset)
            return self.used(require_field(node, self.targets, truncated=False))
        slot = self.target.find(node.name)
        if slot in self.given:
            return self.given[slot].typed
        if found := exact_field(node.name, self.own):
            return found.typed
        if node.name.upper() in self.computed:
            message = f"{node.name} would keep its value from the record before, which is not supported in MODIFY"
            raise FexError(Code.NOT_SUPPORTED, message, offset=node.offset)
        unset = require_field(node, [*self.own, *self.targets], truncated=False)
        return Typed(default_value(unset.format), unset.format)

    def calculate(self, calculations: Sequence[Calculation], steps: dict[str, str], when: str) -> list[Check]:
        checks = []
        for calculation in calculations:
            line = calculation.assignment
            slot = self.target.find(line.name)
            earlier = exact_field(line.name, self.own)
            format = line.format or (earlier.format if earlier and slot is None else None)
            if line.expression is None:
                self.formats[line.name.upper()] = format or FLOAT
                continue
            format = format or self.formats.get(line.name.upper())
            if calculation.validates:
                value = Typed(exp.Var(this=f"CAST({self.condition(line.expression)} AS BIGINT)"), INTEGER)
            elif format and not (slot is not None and self._copies_text(line.expression, format)):
                value = compile_assignment(line.name, format, self.needs(line.missing), line.expression, self)
            else:  # It is fitted to the target's field later, where nothing is rounded or cut.
                value = compile_expression(line.expression, self)
                value = present(value) if format and line.missing == "OFF" else value
            field = Field(line.name.upper(), value.format, fresh_name("value"), value.missing)
            steps[field.column] = f"CASE WHEN {when} THEN {sql_of(value.sql)} END"
            self.own.insert(0, field)
            if calculation.validates:
                checks.append(Check(f"{field.column} = 0", literal(line.name), "INVALID", bad=False))
            elif slot is not None:
                self.given[slot] = field
                if value.constant is not None:
                    self.constants[field.column] = value
        return checks

    def _copies_text(self, node: nodes.Expression, format: Format) -> bool:
        """Whether it only copies a text field, as generated flows do. They mean no text to be cut by that."""
        return isinstance(node, nodes.Name) and format.kind is self.field(node).format.kind is Kind.TEXT


def plan_modify(modify: Modify, conditional: set[str], target: Target, incoming: Incoming) -> Plan:
    return _Planner(modify, conditional, target, incoming).plan


class _Planner:
    def __init__(self, modify: Modify, conditional: set[str], target: Target, incoming: Incoming) -> None:
        self.modify, self.target, self.plan = modify, target, Plan()
        self.conditional = {field.column for field in incoming.fields if field.name in conditional}
        calculations = (*modify.calculations, *modify.matched.calculations, *modify.unmatched.calculations)
        computed = {each.assignment.name.upper() for each in calculations if each.assignment.expression}
        record, steps = _Transaction(incoming, target, computed), dict[str, str]()
        self._map_fields(record, calculations)
        self.plan.checks = record.calculate(modify.calculations, steps, "true")
        incoming.extend(steps)
        matched = structs.replace(modify.matched, action=modify.matched.action or "CONTINUE")
        unmatched = structs.replace(modify.unmatched, action=modify.unmatched.action or "REJECT")
        always_includes = matched.action == unmatched.action == "INCLUDE"
        if always_includes and (matched.calculations or unmatched.calculations):
            message = "COMPUTE and VALIDATE after ON are not supported where both outcomes INCLUDE"
            raise FexError(Code.NOT_SUPPORTED, message, offset=matched.offset)
        keys = self._slots(modify.keys, lambda: target.key)
        if not modify.keys or always_includes:
            self._include_all(record)
            return
        self._match(keys, record)
        on_match = self._rule(matched, "found", record.branch(matched=True), ())
        carried = {*on_match.update, *record.reads}
        self.plan.rules = [on_match, self._rule(unmatched, "NOT found", record.branch(matched=False), carried)]
        self.plan.reads, self.plan.repeats = record.reads, "refused" if on_match.insert else "in turn"

    def _include_all(self, record: _Transaction) -> None:
        """Add every record. Under STOP DBMSERRORS, one whose primary key is taken is left out, as a database would."""
        keys, include = self.target.primary_key, Branch(action="INCLUDE")
        if not (self.modify.misfit_limit and keys and all(slot in record.given for slot in keys)):
            self.plan.rules = [self._rule(include, "true", record, ())]
            return
        self._match(list(keys), record)
        self.plan.rules = [Rule("found", (_KEY_TAKEN,)), self._rule(include, "NOT found", record, ())]
        self.plan.repeats = "in turn"

    def _map_fields(self, record: _Transaction, calculations: Sequence[Calculation]) -> None:
        """Give the record's fields their slots. One that nothing uses is refused, or it would be dropped unnoticed."""
        used = {node.name.upper() for node in nodes.walk(tuple(calculations)) if isinstance(node, nodes.Name)}
        for field in record.own:
            name = field.alias if self.modify.by_alias else field.name
            if self.target.find(name) is not None or not (self.modify.by_alias or name.upper() in {*used, _COUNTER}):
                offset = (self.modify.layout or self.modify).offset
                record.given.setdefault(self.target.require(nodes.Name(name, offset=offset)), field)

    def _slots(self, names: Sequence[nodes.Name], every: Callable[[], Sequence[int]]) -> list[int]:
        return [
            slot for name in names for slot in (every() if name.name == EVERY_FIELD else [self.target.require(name)])
        ]

    def _match(self, keys: list[int], record: _Transaction) -> None:
        offset = (self.modify.keys or (self.modify,))[0].offset
        if not keys:
            message = f"{self.target.name} has no key, so MATCH must name its fields"
            raise FexError(Code.REQUEST_INCOMPLETE, message, offset=offset)
        for slot in keys:
            name = self.target.slots[slot].name
            if slot not in record.given:
                raise FexError(Code.FIELD_NOT_FOUND, f"the records do not give the key {name}", offset=offset)
            fitted = fit(record.value(slot), self.target.slots[slot], record.setting, offset)
            self.plan.keys[slot] = fitted.sql
            self.plan.checks += fitted.checks
            self.plan.checks += [missing_key(each, name) for each in (record.given[slot].column, fitted.sql)]

    def _rule(self, branch: Branch, condition: str, record: _Transaction, carried: Collection[int]) -> Rule:
        checks = record.calculate(branch.calculations, self.plan.steps, condition)
        if branch.action == "REJECT":
            return Rule(condition, (*checks, DUPLICATE if record.matched else UNMATCHED))
        slots = self._to_update(branch, record)
        if branch.action == "INCLUDE":
            slots = sorted({*record.given, *carried, *self.target.required(record.given)})
        fitted = {at: fit(record.value(at), self.target.slots[at], record.setting, branch.offset) for at in slots}
        checks += [check for each in fitted.values() for check in each.checks]
        changes = {slot: each.sql for slot, each in fitted.items()}
        if branch.action == "INCLUDE":
            return Rule(condition, tuple(checks), insert=changes)
        for slot in changes:
            if (field := record.given[slot]).column in self.conditional:
                changes[slot] = f"CASE WHEN {field.column} IS NULL THEN {stored(slot)} ELSE {changes[slot]} END"
                record.reads.add(slot)
        return Rule(condition, tuple(checks), update=changes, delete=branch.action == "DELETE")

    def _to_update(self, branch: Branch, record: _Transaction) -> list[int]:
        """The slots that the branch updates. A field that the record does not give stays as it is."""
        slots = self._slots(branch.updated, lambda: [slot for slot in record.given if slot not in self.plan.keys])
        if key := next((self.target.slots[slot].name for slot in slots if slot in self.plan.keys), None):
            raise FexError(Code.BAD_REQUEST, f"the key {key} cannot be updated", offset=branch.offset)
        return [slot for slot in slots if slot in record.given]
