"""Sends an UPDATE or a DELETE to the database, if every part of it is known to keep its meaning there.

The conditions are those of `conditions`. A new value is a constant, or its own field plus or minus a constant.
"""

from contextlib import ExitStack

from msgspec import Struct
from sqlalchemy import types
from sqlglot import exp

from agentsrv.data.connectors.databases.cascades import guarded_delete
from agentsrv.data.connectors.databases.datasets import note_table
from agentsrv.data.connectors.databases.pending_truncations import before_changing
from agentsrv.data.connectors.databases.tables import TableSource
from agentsrv.data.core.duckdb_session import execute
from agentsrv.data.core.sql_trees import Sql
from agentsrv.data.listeners.claims import claims_of
from agentsrv.data.loads.fitting import fit
from agentsrv.data.loads.tables import TableTarget
from agentsrv.data.loads.target import Target, TargetNeeds
from agentsrv.data.loads.truncating.tables import defer_table
from agentsrv.data.sql.bound_change import Change
from agentsrv.data.sql.by_key import ChangeByKey, MatchedRows
from agentsrv.data.sql.changes_once import change_once
from agentsrv.data.sql.conditions import ChangedTable, Selection, where_clause
from agentsrv.data.sql.constants import exact_number, typed_constant
from fexlang.errors import Code, FexError
from fexlang.formats import Kind
from fexlang.holes import punch
from fexlang.sql_text import filled
from fexlang.values import Piece, outside

_BIGINT_BOUNDS = (-(2**63) - 1, 2**63)
_LARGEST_STEP = 10**9
_MOST_ROWS_AS_EVIDENCE = 20_000


class _Value(Struct, frozen=True):
    sql: str
    irregular: tuple[str, ...] = ()
    """Tests for the rows in which the database would not give the right value."""


class SentChange:
    """A statement that the database runs by itself."""

    def __init__(self, change: Change, conditions: list[str], assignments: list[str], target: TableTarget) -> None:
        self._change, self._conditions, self._assignments, self._target = change, conditions, assignments, target

    def matched(self) -> str | None:
        session = self._target.session
        if not session.engine.has_limit:
            return None
        with session.explained(), session.undone_alone():  # the account may change columns that it cannot read
            rows = MatchedRows(self._change, self._conditions, self._target, (), _MOST_ROWS_AS_EVIDENCE + 1)
        return rows.as_evidence() if rows.count <= _MOST_ROWS_AS_EVIDENCE else None

    def apply(self) -> int:
        session, table, where = self._target.session, self._target.sql_name, where_clause(self._conditions)
        if self._assignments:
            return session.send(f"UPDATE {table} SET {', '.join(self._assignments)}{where}")
        condition = " AND ".join(self._conditions)
        with guarded_delete(session, self._target.table_name, "DELETE", everything=not where, where=condition) as named:
            deleted = session.send(f"DELETE FROM {table}{where}")
        return named or deleted


def change_table(change: Change, target: Target) -> int:
    """Send the statement if it can be sent, or else change the rows by key. Gives their number."""
    assert isinstance(target, TableTarget)
    if change.empties and (count := defer_table(target)) is not None:
        return count
    before_changing(target.session, target.table_name)
    formats = {column.name: column.format for column in change.source.columns}
    with ExitStack() as stack:
        try:
            # An emptying would miss the rows that another transaction is adding. Any other statement that is sent
            # needs no lock on the whole table, and one that is worked out here takes it.
            stack.enter_context(target.turn(TargetNeeds(formats, keeps_out="writers" if change.empties else "nobody")))
        except FexError as refusal:
            if refusal.code != Code.LOAD_REFUSED or (count := _send_without_undo(change, target)) is None:
                raise
            return count
        selection = ChangedTable(change, target).selection()
        execution = _sendable(change, selection, target) or ChangeByKey(change, selection.candidates, target)
        return change_once(change, target, execution)


def _sendable(change: Change, selection: Selection, target: TableTarget) -> SentChange | None:
    """The statement for the database; None if it must be worked out here."""
    if not selection.exact:
        return None
    session, table = target.session, target.sql_name
    assignments, irregular = [], list(selection.irregular)
    for slot, tree in change.values.items():
        value = _constant(tree, slot, change, target) or _stepped(tree, slot, change, target)
        if value is None:
            return None
        assignments.append(f"{target.sql_column(slot)} = {value.sql}")
        irregular += value.irregular
    if irregular:
        rows = f"SELECT 1 FROM {table}" + where_clause([*selection.candidates, f"({' OR '.join(irregular)})"])
        if session.driver.run(session.engine.first_rows(rows, 1)).first():
            return None
    return SentChange(change, selection.candidates, assignments, target)


def _send_without_undo(change: Change, target: TableTarget) -> int | None:
    """Send a change to a table that cannot roll back, as MyISAM's cannot, and so has no `turn` as a load's target."""
    session, source = target.session, change.source
    assert isinstance(source, TableSource)
    target.table_name = source.table.name
    target.lasting_name = session.target_name(source.table.name)
    target.columns = [source.stored_column(index) for index in range(len(source.columns))]
    target.set_slots(
        [each.name for each in source.columns], {each.name.upper(): each.format for each in source.columns}
    )
    with target.loader.turn(target.table_name), session.transaction():
        claims_of(session.workspace).commits_with(session)
        sent = _sendable(change, ChangedTable(change, target).selection(), target)
        if not sent:
            return None
        note_table(session, target.table_name, is_written=True)
        return change_once(change, target, sent, can_undo=False)


def _constant(tree: Sql, slot: int, change: Change, target: TableTarget) -> _Value | None:
    """A constant that its column holds exactly. One that it does not is an error only if a row matches."""
    session, context = target.session, target.context
    if not session.engine.types.takes_literals or ChangedTable(change, target).operand(slot) is None:
        return None
    if (constant := typed_constant(tree, context.workspace)) is None:
        return None
    try:
        fitted = fit(constant, target.slots[slot], context.setting)
        value = session.engine.types.sent(fitted.sql, target.slots[slot], target.columns[slot].type)
        fails = " OR ".join([*(f"({check.fails})" for check in fitted.checks), "false"])
        ((text, misfits),) = execute(context.workspace, f"SELECT CAST({value} AS VARCHAR), {fails}").fetchall()
    except FexError as error:
        if error.code == Code.CANCELLED:
            raise
        return None
    if misfits or "\0" in (text or ""):
        return None
    if text is None:
        return _Value("NULL")
    # Each engine reads a quoted literal as a value of its column's type, as it does the rows of a load.
    holes: list[Piece] = []
    literal = f"'{punch(outside(text, 'a literal'), holes)}'"
    return _Value(filled(literal, holes, session.backend, session.driver.backslashes_escape))


def _stepped(tree: Sql, slot: int, change: Change, target: TableTarget) -> _Value | None:
    """`field + constant` in the database's SQL. It reads no other field, so the order of assignments is harmless."""
    if not isinstance(tree, exp.Add | exp.Sub) or change.column_of(tree.this) != slot or tree.expression.is_string:
        return None
    type, held = target.columns[slot].type, target.slots[slot]
    is_exact = isinstance(type, types.Integer) or (bool(held.bounds) and target.session.engine.types.enforces_types)
    field, irregular = ChangedTable(change, target).operand(slot) or (None, [])
    # A database checks a key row by row, so a new value may meet an old one.
    if not is_exact or field is None or field.kind is not Kind.PACKED or held.takes or slot in target.primary_key:
        return None
    step = exact_number(tree.expression, target.context.workspace)
    if step is None or tree.expression.find(exp.Boolean, exp.Predicate) or abs(step) > _LARGEST_STEP:
        return None
    if step.scaleb(held.format.decimals) % 1 or (held.decimals or 0) < 0:
        return None
    step = (step if isinstance(tree, exp.Add) else -step).normalize()
    low, high = held.bounds or _BIGINT_BOUNDS
    # The margin keeps these limits whole numbers that the column's type can hold.
    margin = int(abs(step)) + 1
    overflows = f"{field.sql} > {high - margin}" if step > 0 else f"{field.sql} < {low + margin}"
    return _Value(f"{field.sql} + ({step:f})", (overflows, *irregular))
