"""Runs an UPDATE or a DELETE so that a retry or a resume does not make its change twice.

An UPDATE always happens once. A DELETE is run again, which keeps "delete, then append" repeatable, unless it would then
find other rows: because its condition reads its own table, or a column that the run has updated.
"""

from collections.abc import Collection
from functools import cached_property
from typing import Protocol

from msgspec import msgpack

from agentsrv.data.connectors.holds import read_parquet
from agentsrv.data.core.lineage import Lineage
from agentsrv.data.core.types import type_name
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.loads.evidence import (
    Evidence,
    Part,
    Recorder,
    TargetInspector,
    evidence_of,
    is_exact,
    name_of,
    unless_unreadable,
)
from agentsrv.data.loads.once import note_emptying
from agentsrv.data.loads.target import Target
from agentsrv.data.repeating import target_notes
from agentsrv.data.repeating.appends import Found, Once
from agentsrv.data.repeating.comparing import Share, share_found
from agentsrv.data.repeating.entries import Append
from agentsrv.data.repeating.files import next_change
from agentsrv.data.repeating.target_names import TargetName
from agentsrv.data.sql.bound_change import Change
from fexlang.formats import Kind

_MATCHED = "matched"


class Execution(Protocol):
    """One way to carry out a statement. If it has subqueries, they have been run."""

    def matched(self) -> str | None:
        """The rows that it is about to change; None if they are too many to fetch.

        They have the `stored` values of `evidence_slots`, and the `after` values of the assignments.
        """

    def apply(self) -> int:
        """Make the change, and give the number of rows."""


def evidence_slots(change: Change, target: Target) -> list[int]:
    """The slots by which a later try recognises the rows: the key and those that are read or set, or else all."""
    key = target.primary_key or range(len(change.source.columns))
    return sorted({*key, *change.named_columns, *change.values})


def change_once(change: Change, target: Target, execution: Execution, *, can_undo: bool = True) -> int:
    """Make the change within the target's `turn`. Gives the rows matched, today or in the try that made it."""
    workspace, name = change.source.workspace, target.lasting_name
    if name is None:
        return execution.apply()
    if change.empties:
        target_notes.note_change(workspace, name)
        count = execution.apply()
        note_emptying(target, workspace)
        return count
    today = Append("statement", _digest(change, name))
    once = Once(workspace, name, next_change(name, workspace), today)
    inspector = _Inspector(change, target, execution, name, is_followed=bool(once.later))
    if once.earlier and once.earlier.committed is None and once.earlier.place == name.place:
        inspector.was_committed(once.earlier)  # waits for a commit in flight, whose rows a DELETE would miss
    if once.earlier and inspector.is_repeatable(once.earlier, today):
        if once.earlier.kind == today.kind:
            once.replace_earlier()
    elif earlier := once.done_before(inspector):
        return earlier.counters.get(_MATCHED, 0)
    today.evidence = msgpack.encode(inspector.today) if inspector.today else b""
    if not can_undo:  # a failure may leave a part of the change
        once.intend("")
    today.counters[_MATCHED] = count = execution.apply()
    if count:
        target_notes.note_change(workspace, name)
        target_notes.note_update(workspace, name, [name_of(target.slots[slot]) for slot in change.values])
    if can_undo:
        target.at_commit(once.intend)
    else:
        once.intend("")(True)
    return count


def _digest(change: Change, target: TargetName) -> str:
    """A digest of the statement, its values and its other sources. Its own target has changed by a later try."""
    workspace = change.source.workspace
    text = [(slot, value.sql()) for slot, value in change.values.items()], change.where and change.where.sql()
    sources = workspace.lineage.sources | {target.place: None}
    return Lineage(text, workspace.state.filters, workspace.lineage.inputs, sources).recipe_for(target.place)


class _Inspector:
    """Compares the rows that a statement matches today with those that an earlier try found, and those that it left."""

    def __init__(
        self, change: Change, target: Target, execution: Execution, name: TargetName, *, is_followed: bool
    ) -> None:
        """If it `is_followed`, an earlier try went on to another change of the target that happens once."""
        self._is_followed = is_followed
        self._change, self._target, self._execution, self._name = change, target, execution, name
        self._workspace: Workspace = change.source.workspace
        self._stored = TargetInspector(target, self._workspace)
        self._reads_own_rows = name.place in self._workspace.lineage.sources or change.has_window

    @cached_property
    def today(self) -> Evidence | None:
        """Today's evidence. None if the rows are too many, or have an unreadable value, as one under repair may."""
        change, slots = self._change, evidence_slots(self._change, self._target)
        recorder = Recorder(self._target, self._workspace)
        with unless_unreadable():
            if (rows := self._execution.matched()) is None:
                return None
            if change.values:
                recorder.updating(rows, [each for each in slots if each not in change.values], slots, [*change.values])
            else:
                recorder.deleting(rows, slots)
            return recorder.evidence
        return None

    def is_repeatable(self, earlier: Append, today: Append) -> bool:
        """Whether the statement is run again, whatever became of the earlier try."""
        if self._change.values:  # such as one that sets the time of day
            return earlier.rows != today.rows and self._overwrites(earlier)
        named = {name_of(self._target.slots[slot]) for slot in self._change.named_columns}
        return not self._reads_own_rows and named.isdisjoint(target_notes.updated_columns(self._workspace, self._name))

    def was_committed(self, append: Append) -> bool | None:
        return self._target.was_committed(append.receipt)

    def look(self, append: Append) -> Found:
        with unless_unreadable():
            if append.evidence and self.today:
                return self._look(append, self.today.parts[0])
        return Found.UNKNOWN if self._target.has_rows() else Found.EMPTY

    def _look(self, append: Append, matched: Part) -> Found:
        parts = evidence_of(append).parts
        before, left = parts[0], parts[-1]
        if set(before.columns) != set(matched.columns):
            return Found.UNKNOWN
        # Unless the target itself has been loaded again, its differences are put down to the procedure's later changes.
        is_explained = self._is_followed and not self._was_noted("changed", append)
        if self._are_equal(matched, before, matched.columns):
            return Found.UNKNOWN if is_explained and self._may_be_other_rows(append) else Found.UNDONE
        if self._change.values and self._are_equal(matched, left, matched.columns):
            return Found.ALL
        if self._overwrites(append):
            return Found.UNDONE
        if not all(is_exact(self._target.slots[slot]) for slot in self._change.values):
            return Found.UNKNOWN
        found = self._stored.look(append)
        if found is Found.NONE and self._is_followed and not self._was_noted("appended again", append):
            return Found.UNKNOWN
        if found is Found.ALL and not (is_explained or self._reads_own_rows):
            matches_no_other = self._share(matched, left, matched.columns).is_all
            return Found.ALL if matches_no_other else Found.UNKNOWN
        return found

    def _may_be_other_rows(self, earlier: Append) -> bool:
        """Whether rows like those that the earlier try found may be others, which have since been made to look so."""
        if self._target.primary_key or not earlier.counters.get(_MATCHED):
            return False
        if not self._change.values:
            return not self._reads_own_rows
        before, left = evidence_of(earlier).parts
        return not self._are_equal(before, left, before.columns) and self._stored.look(earlier) is Found.ALL

    def _overwrites(self, earlier: Append) -> bool:
        """Whether it sets constants in the very rows and columns that the earlier try set."""
        if not (self._change.sets_constants and earlier.kind == "statement" and earlier.evidence and self.today):
            return False
        new, old = self.today.parts[-1], evidence_of(earlier).parts[-1]
        identity = new.columns[: -len(self._change.values)]
        with unless_unreadable():
            return bool(identity) and new.columns == old.columns and self._are_equal(new, old, identity)
        return False

    def _was_noted(self, kind: target_notes.Kind, since: Append) -> bool:
        return target_notes.was_noted(self._workspace, kind, self._name, since.last_try)

    def _are_equal(self, one: Part, other: Part, columns: Collection[str]) -> bool:
        return self._share(one, other, columns).is_all and self._share(other, one, columns).is_all

    def _share(self, wanted: Part, among: Part, columns: Collection[str]) -> Share:
        stored = f"SELECT item, 1 AS copies FROM ({self._items(among, columns)})"
        return share_found(self._items(wanted, columns), stored, self._workspace)

    def _items(self, part: Part, columns: Collection[str]) -> str:
        formats = {name_of(slot): slot.format for slot in self._target.slots}
        values = ["0"]
        for name in columns:
            value = f"CAST(c{part.columns.index(name)} AS {type_name(formats[name])})"
            is_padded = formats[name].kind is Kind.TEXT and not formats[name].varying
            values.append(f"rtrim({value})" if is_padded else value)
        file = read_parquet(self._workspace.project.absolute(part.path))
        return f"SELECT row({', '.join(values)}) AS item FROM {file}"
