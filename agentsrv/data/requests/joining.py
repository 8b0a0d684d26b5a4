"""Attaches a joined file's records to their hosts."""

from sqlglot import exp

from agentsrv.data.connectors.base import TableScan
from agentsrv.data.core.relation import FAULT, PARENT_ORDER, READ_ORDER, at_level, column_name
from agentsrv.data.core.sql_trees import Sql, sql
from agentsrv.data.core.types import Typed, present, trimmed
from agentsrv.data.expressions.binary import in_base64
from agentsrv.data.expressions.widening import widened
from agentsrv.data.requests.derivation import derive
from agentsrv.data.requests.expression_scopes import Origin
from agentsrv.data.requests.fields import Field
from agentsrv.data.requests.joined_files import KEEPS_CHILDREN, Structure
from agentsrv.data.requests.master_fields import FieldList
from agentsrv.data.requests.members import Attachment, Segment
from agentsrv.data.requests.query_builder import (
    Ordering,
    Rows,
    column,
    columns_in,
    fresh_name,
    named,
    row_number,
    select_from,
)
from agentsrv.data.requests.widening import shared_format
from fexlang.errors import Code, FexError
from fexlang.formats import DataType, Format, Kind
from fexlang.nodes import conjuncts
from fexlang.requests.syntax import Test


def scan(segment: Segment, needed: set[str], *, numbered: bool, joined: bool) -> Rows:
    indexes = [index for index, field in enumerate(segment.fields) if field.column in needed]
    values: dict[str, Sql] = {segment.fields[index].column: column(column_name(index)) for index in indexes}
    if numbered:
        values[segment.number] = column(READ_ORDER)
        values |= {segment.parent_number: column(PARENT_ORDER)} if segment.source.parent else {}
        values |= {segment.fault: column(FAULT)} if segment.source.has_faults else {}
    step, order = fresh_name("step"), (Ordering(segment.number),) if numbered else ()
    if segment.source.takes_queries:
        names = {index: segment.fields[index].column for index in indexes}
        table = TableScan(segment.source, names, segment.number if numbered else "")
        return Rows(step, frozenset(values), order, {step: table})
    query = segment.source.scan(indexes, numbered=numbered, joined=joined)
    return Rows(step, frozenset(values), order, {step: select_from(query, named(values))})


def scan_path(path: list[Segment], needed: set[str], *, joined: bool) -> Rows | None:
    """A file's root joined to the segments down from it, if the file can give that in one scan."""
    indexes = [[index for index, field in enumerate(each.fields) if field.column in needed] for each in path]
    if (query := path[-1].source.scan_path(indexes, joined=joined)) is None:
        return None
    values: dict[str, Sql] = {}
    for level, segment in enumerate(path):
        values |= {
            segment.fields[index].column: column(at_level(column_name(index), level)) for index in indexes[level]
        }
        values[segment.number] = column(at_level(READ_ORDER, level))
    step, order = fresh_name("step"), tuple(Ordering(each.number) for each in path)
    return Rows(step, frozenset(values), order, {step: select_from(query, named(values))})


class Link:
    """A JOIN, with its names bound."""

    def __init__(self, structure: Structure, child: Segment, attachment: Attachment, host: Segment) -> None:
        self.structure = structure
        self.child = child
        self.host = host
        self.join = join = attachment.join
        self.outer = structure.is_outer(join)
        with attachment.origin.blamed():
            self.tests = self._tests(attachment)
        self.parent = structure.parent_of(child, attachment)
        self.is_stored = attachment.is_stored
        self.columns = set() if self.is_stored else set().union(*map(columns_in, self.tests))
        self.child_columns = {name for name in self.columns if structure.segments_under([name]) == {child}}
        self.child_keys = _equated(self.tests, self.child_columns)
        """The child's side of each test, if all are of equal keys."""
        earlier = structure.segments[: structure.segments.index(child)]
        if not structure.segments_under(self.columns - self.child_columns) <= set(earlier):
            message = f"the JOIN of {join.child.name} depends on a field that needs this JOIN, or a later one"
            raise FexError(Code.JOIN_KEY_UNUSABLE, message)

    def attach(self, hosts: Rows, needed: set[str], *, optional: bool) -> Rows:
        """Join the children to hosts that have the link's columns. If `optional`, hosts with no child stay."""
        join, child = self.join, self.child
        children = derive(scan(child, needed, numbered=True, joined=True), self.child_columns, self.structure.formulas)
        if not join.multiple and self.child_keys:
            children = _first_of_each(children, self.child_keys, child)
        tests = self.tests if self.parent is self.host else [*self.tests, self.parent.is_found]
        side = join.kind.removesuffix("_OUTER") if join.kind in KEEPS_CHILDREN else None
        keeps_hosts = optional or self.outer or not join.multiple
        rows = hosts.joining(children, tests, side or ("LEFT" if keeps_hosts else None))
        if join.multiple or side:
            rows = rows.ordered([*hosts.order, Ordering(child.number)])
        if not join.multiple and not self.child_keys and not self.is_stored:
            rows = _first_of_each(rows, [column(each.column) for each in rows.order], child)
        if join.multiple or self.outer:
            return rows
        defaulted = [field for field in child.fields if field.column in needed and not field.missing]
        values = {field.column: present(Typed(column(field.column), field.format, True)).sql for field in defaulted}
        if child.source.has_faults:  # a bad value stays NULL
            template = "CASE WHEN :fault IS NULL THEN :value ELSE :given END"
            fault = column(child.fault)
            values = {name: sql(template, fault=fault, value=each, given=column(name)) for name, each in values.items()}
        return rows.replacing(values)

    def _tests(self, attachment: Attachment) -> list[Sql]:
        join, structure = self.join, self.structure
        if attachment.is_stored and (other := attachment.parent):
            lower, upper = (self.child, other) if self.child.source.parent is other.source else (other, self.child)
            return [exp.EQ(this=column(lower.parent_number), expression=column(upper.number))]
        if join.kind in KEEPS_CHILDREN and structure.context.setting("SHORTPATH") != "SQL":
            raise FexError(Code.BAD_REQUEST, f"a {join.kind} join needs SET SHORTPATH = SQL", offset=join.offset)
        hosts, children = structure.keys_of(self.child, attachment)
        if join.conditions is not None:
            # No DEFINE FILE can change what a join in a Master means.
            in_master, origin = attachment.parent is not None, Origin(attachment.origin.holes)
            fields = FieldList(structure.context, attachment.fields) if in_master else structure.declared
            parts = (part for each in join.conditions for part in conjuncts(each))
            return [structure.formulas.condition(Test(part), fields, origin, operands_only=in_master) for part in parts]
        tests = []
        for host, child, name in zip(hosts, children, join.child_keys, strict=True):
            format = shared_format(host, child, Code.JOIN_KEY_UNUSABLE, name.offset)
            tests.append(sql(":host = :child", host=_as_compared(host, format), child=_as_compared(child, format)))
        return tests


def _equated(tests: list[Sql], child_columns: set[str]) -> list[Sql]:
    """The child's side of each test, if each says that a value of the child equals one of its host. Else nothing."""
    keys = []
    for test in (each.unnest() for each in tests):
        sides = [test.this, test.expression] if isinstance(test, exp.EQ) else []
        own = [side for side in sides if columns_in(side) & child_columns]
        if len(own) != 1 or not columns_in(own[0]) <= child_columns:
            return []
        keys.append(own[0].copy())
    return keys


def _as_compared(field: Field, format: Format) -> Sql:
    """A key as it is compared: a missing one is zero or blank, and trailing blanks do not count."""
    held_as = field.format if field.format.kind is format.kind else format
    value = present(Typed(widened(field.typed, format), held_as, field.nullable))
    if format.data_type is DataType.BYTES:
        return in_base64(Typed(value.sql, format)).sql
    return trimmed(value) if format.kind is Kind.TEXT else value.sql


def _first_of_each(rows: Rows, keys: list[Sql], child: Segment) -> Rows:
    place = row_number(order=[Ordering(child.number)])
    place.set("partition_by", keys)
    first = exp.Qualify(this=exp.EQ(this=place, expression=exp.Literal.number(1)))
    return rows.then(rows.select([exp.Star()], qualify=first), rows.columns)
