"""Keeps the rows that a load changes, by which a later try can tell whether that change is in the target."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from msgspec import Struct, msgpack

from agentsrv.data.connectors.holds import read_parquet, write_parquet
from agentsrv.data.connectors.slots import Slot
from agentsrv.data.core.duckdb_session import execute
from agentsrv.data.core.types import type_name
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.loads.row_records import RowRecord, recorded_rows
from agentsrv.data.loads.target import Target, after, stored
from agentsrv.data.repeating.appends import Found
from agentsrv.data.repeating.comparing import Share, hashes_digest, share_found
from agentsrv.data.repeating.entries import Append
from agentsrv.data.repeating.target_notes import updated_again, updated_columns
from fexlang.errors import Code, FexError
from fexlang.formats import Kind

Role = Literal["added", "updated", "before update", "deleted"]

# A search of the target by more columns would be no quicker.
_SEARCHED_COLUMNS = 4
_MOST_ROWS_READ_AT_ONCE = 20_000
# Dictionaries would take a fifth of the time, and these files are seldom read.
_PACKING = "COMPRESSION snappy, DICTIONARY_SIZE_LIMIT 0"


class Part(Struct, frozen=True):
    """A Parquet file with a column `c0`, `c1` and so on for each of the target's `columns`."""

    role: Role
    path: str
    columns: list[str]


class Evidence(Struct, omit_defaults=True):
    parts: list[Part] = []
    key: list[str] = []
    """Columns whose values no row of the target had before they were added."""
    copies_before: int | None = None
    """With no such key: how many rows of the target equalled the first one added, if they were counted."""
    is_hidden: bool = False
    """Whether that row could not be found even then, as when a trigger changes it."""
    rejections: list[str] = []
    """Parquet files of `Incoming.rejections`."""
    record: RowRecord | None = None
    """The rows that a direct load has added. They become a part when they are needed."""

    def of(self, *roles: Role) -> list[Part]:
        return [part for part in self.parts if part.role in roles]


class Recorder:
    """Gathers a load's evidence. It is told of each change before the target is."""

    def __init__(self, target: Target, workspace: Workspace) -> None:
        self._target = target
        self._workspace = workspace
        self.evidence = Evidence()
        self.updated_columns: list[str] = []
        self.streamed_digest = ""
        """The `rows_digest` of a source that was streamed."""
        self._may_count = False

    def matching_on(self, keys: Collection[int]) -> None:
        self.evidence.key = self._names(keys)

    def adding(self, query: str, slots: Sequence[int], surrogate: int | None) -> None:
        """Keep the rows that are about to be added. The query selects the slots' `after` values."""
        self._keep("added", f"({query})", {slot: after(slot) for slot in slots})
        self._note_added(slots, surrogate)

    @contextmanager
    def adding_streamed(self, rows: str, values: Mapping[int, str], hash: str) -> Iterator[str]:
        """Give a query of the slots' `after` values, whose rows are kept as the target reads them.

        `hash` is SQL for the `row_hash` of each of the source's `rows`.
        """
        from agentsrv.data.connectors.parquet_tee import teed  # it loads Arrow

        workspace, path = self._workspace, str(self._workspace.journal_file(".parquet"))
        self.evidence.parts.append(Part("added", workspace.project.relative(path), self._names(values)))
        self._note_added(list(values), None)
        query = f"SELECT {self._typed(values)}, {hash} AS row_hash FROM {rows}"
        with teed(query, len(values) + 1, path, workspace) as table:
            yield f"SELECT {', '.join(f'c{index} AS {after(slot)}' for index, slot in enumerate(values))} FROM {table}"
        self.streamed_digest = hashes_digest(read_parquet(path), "row_hash", workspace)

    def _note_added(self, slots: Sequence[int], surrogate: int | None) -> None:
        target, evidence = self._target, self.evidence
        if not evidence.key and set(target.primary_key) <= set(slots) - {surrogate}:
            evidence.key = self._names(target.primary_key)
        if len(evidence.parts) == 1:
            self._may_count = not evidence.key and target.is_small()

    def added_directly(self, path: Path, slots: Sequence[int], count: int) -> None:
        """Keep the file of the rows that a direct load has added."""
        target, evidence = self._target, self.evidence
        evidence.record = RowRecord(self._workspace.project.relative(str(path)), self._names(slots))
        evidence.key = self._names(target.primary_key) if set(target.primary_key) <= set(slots) else []
        if not evidence.key and count <= _MOST_ROWS_READ_AT_ONCE and target.is_small():
            with unless_unreadable():
                _read_record(evidence, target, self._workspace)
                self._may_count = True

    def updating(self, rows: str, identity: Sequence[int], read: Sequence[int], slots: Sequence[int]) -> None:
        """Keep rows that are to be updated: `identity` and `read` as `stored`, and the slots' `after` values."""
        self._keep("before update", rows, {slot: stored(slot) for slot in read})
        self._keep("updated", rows, {slot: stored(slot) for slot in identity} | {slot: after(slot) for slot in slots})
        self.updated_columns += self._names(slots)

    def deleting(self, rows: str, identity: Sequence[int]) -> None:
        self._keep("deleted", rows, {slot: stored(slot) for slot in identity})

    def finish(self, rejections: Sequence[str]) -> None:
        """Keep the rejected rows and count the first added row's copies, once the target has been changed."""
        evidence = self.evidence
        evidence.rejections = [self._file_of(f"FROM {table}") for table in rejections]
        if not self._may_count:
            return
        # Waiting here for another run's open transaction could end in a deadlock.
        if copies := _copies_of_first(evidence.parts[0], self._target, self._workspace, waits=False):
            evidence.is_hidden = copies.found < copies.wanted
            evidence.copies_before = None if evidence.is_hidden else copies.found - copies.wanted

    def _keep(self, role: Role, rows: str, values: Mapping[int, str]) -> None:
        path = self._file_of(f"SELECT {self._typed(values) or 0} FROM {rows}")
        self.evidence.parts.append(Part(role, path, self._names(values)))

    def _typed(self, values: Mapping[int, str]) -> str:
        """A select list of the slots' values, as a part's columns."""
        return ", ".join(
            f"CAST({value} AS {type_name(self._target.slots[slot].format)}) AS c{index}"
            for index, (slot, value) in enumerate(values.items())
        )

    def _file_of(self, query: str) -> str:
        path = str(self._workspace.journal_file(".parquet"))
        write_parquet(self._workspace, query, path, _PACKING)
        return self._workspace.project.relative(path)

    def _names(self, slots: Collection[int]) -> list[str]:
        return [name_of(self._target.slots[slot]) for slot in slots]


class _Incomparable(Exception):
    """The target has none of a part's columns in a form that can be compared."""


class TargetInspector:
    """Looks in a target, within its `turn`, for the change that an earlier load made."""

    def __init__(self, target: Target, workspace: Workspace) -> None:
        self._target = target
        self._workspace = workspace

    def was_committed(self, append: Append) -> bool | None:
        answer = self._target.was_committed(append.receipt)
        return False if answer is None and self._copies_since(evidence_of(append)) == 0 else answer

    def look(self, append: Append) -> Found:
        evidence = evidence_of(append)
        if evidence.is_hidden:
            return Found.UNKNOWN
        # The target may hold a bad record, and a power cut may have spoilt the evidence.
        with unless_unreadable(), suppress(_Incomparable), self._target.unless_refused():
            if (evidence.record or evidence.of("added", "updated")) and not self._target.has_rows():
                return Found.EMPTY
            if append.evidence:
                _read_record(evidence, self._target, self._workspace)
                return self._look(evidence, append.last_try)
        return Found.UNKNOWN

    def _look(self, evidence: Evidence, last_try: int) -> Found:
        name = self._target.lasting_name
        assert name
        changed_later = updated_columns(self._workspace, name)
        added_parts, updated_parts = evidence.of("added"), evidence.of("updated")
        added = [self._share(part, set(part.columns) - changed_later) for part in added_parts]
        updated = [self._share(part) for part in updated_parts]
        deleted = [self._share(part) for part in evidence.of("deleted")]
        if all(share.is_all for share in added + updated) and all(share.is_none for share in deleted):
            if not self._are_unharmed(added_parts, updated_again(self._workspace, name, changed_later, last_try)):
                return Found.UNKNOWN
            if evidence.key or not added:
                return Found.ALL
            copies = self._copies_since(evidence)
            return Found.ALIKE if copies is None or copies < 0 else Found.ALL if copies else Found.NONE
        if evidence.key:
            added = [self._share(part, evidence.key) for part in added_parts]
        if not all(share.is_none for share in added):
            return Found.SOME
        old = deleted + [self._share(part) for part in evidence.of("before update")]
        if all(share.is_all for share in old):
            return Found.NONE
        are_gone = all(self._share(part, set(part.columns) - changed_later).is_none for part in updated_parts)
        return Found.NONE if are_gone and (added or updated) else Found.SOME

    def _are_unharmed(self, added: list[Part], columns: set[str]) -> bool:
        """Whether the added rows have their own values in those columns, which SQL has updated again ahead of them."""
        return not columns or all(columns <= set(part.columns) and self._share(part).is_all for part in added)

    def _copies_since(self, evidence: Evidence) -> int | None:
        """How many more rows equal the first one added than did before it. None if counting cannot tell."""
        assert self._target.lasting_name
        if evidence.copies_before is None or updated_columns(self._workspace, self._target.lasting_name):
            return None
        copies = _copies_of_first(evidence.parts[0], self._target, self._workspace, waits=True)
        return copies.found - evidence.copies_before if copies else None

    def _share(self, part: Part, columns: Collection[str] | None = None) -> Share:
        """How many of the part's rows the target has, by all its columns or by those given."""
        target, workspace = self._target, self._workspace
        values = _comparable(part, target, columns)
        if not values:
            raise _Incomparable
        rows = _rows_of(part, values, stored, workspace)
        count, *present = execute(workspace, f"SELECT count(*), count(COLUMNS(*)) FROM {rows}").fetchall()[0]
        whole = [slot for slot, number in zip(values, present, strict=True) if number == count]
        keys = sorted(whole, key=lambda slot: slot not in target.primary_key)[:_SEARCHED_COLUMNS]
        searched = f"SELECT DISTINCT {', '.join(map(stored, keys))} FROM {rows}" if keys else ""
        table = target.read(list(values), keys, searched, count)
        item = f"row({', '.join(_as_compared(stored(slot), target.slots[slot]) for slot in values)}) AS item"
        return share_found(f"SELECT {item} FROM {rows}", f"SELECT {item}, copies FROM {table}", workspace)


@contextmanager
def unless_unreadable() -> Iterator[None]:
    """End the block quietly if evidence cannot be read. That may stop a later try, but never fails this one."""
    try:
        yield
    except FexError as error:
        if error.code in (Code.CANCELLED, Code.TIMED_OUT, Code.OUT_OF_MEMORY):
            raise


def evidence_of(append: Append) -> Evidence:
    return msgpack.decode(append.evidence, type=Evidence) if append.evidence else Evidence()


def _read_record(evidence: Evidence, target: Target, workspace: Workspace) -> None:
    """Make a part of a direct load's record, if there is one and that has not been done."""
    if (record := evidence.record) and not evidence.parts:
        path = str(workspace.journal_file(".parquet"))
        write_parquet(workspace, recorded_rows(record, target, workspace), path, _PACKING)
        evidence.parts = [Part("added", workspace.project.relative(path), record.columns)]


def _copies_of_first(part: Part, target: Target, workspace: Workspace, *, waits: bool) -> Share | None:
    """How many rows equal the part's first: those `found` in the target, and those `wanted` by the part itself."""
    values = _comparable(part, target, None)
    if not values or not os.path.exists(workspace.project.absolute(part.path)):
        return None
    rows = _rows_of(part, values, after, workspace)
    first = f"FROM {rows} LIMIT 1"
    same = " AND ".join(f"r.{after(slot)} IS NOT DISTINCT FROM f.{after(slot)}" for slot in values)
    wanted = int(execute(workspace, f"SELECT count(*) FROM {rows} AS r, ({first}) AS f WHERE {same}").value())
    found = target.copies(first, list(values), waits=waits) if wanted else None
    return None if found is None else Share(found, wanted)


def _comparable(part: Part, target: Target, columns: Collection[str] | None) -> dict[int, str]:
    """SQL for the part's value of each slot that gives back exactly what it was given."""
    slots = {name_of(slot): index for index, slot in enumerate(target.slots) if is_exact(slot)}
    return {
        slots[name]: f"TRY_CAST(c{index} AS {type_name(target.slots[slots[name]].format)})"
        for index, name in enumerate(part.columns)
        if name in slots and (columns is None or name in columns)
    }


def _rows_of(part: Part, values: Mapping[int, str], name: Callable[[int], str], workspace: Workspace) -> str:
    named = ", ".join(f"{value} AS {name(slot)}" for slot, value in values.items())
    return f"(SELECT {named} FROM {read_parquet(workspace.project.absolute(part.path))})"


def is_exact(slot: Slot) -> bool:
    return not (slot.respelt or slot.takes or slot.carrier)


def _as_compared(value: str, slot: Slot) -> str:
    """SQL for a value as it is compared. Fixed widths add or drop blanks, and empty text may be kept as missing."""
    return f"nullif(trim({value}), '')" if slot.format.kind is Kind.TEXT else value


def name_of(slot: Slot) -> str:
    return (slot.stored_name or slot.name).upper()
