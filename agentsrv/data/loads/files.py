"""A file as the target of a load. It is changed in DuckDB, written aside, and then put in the old one's place."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import structs

from agentsrv.data.connectors.archives import input_file, pack_draft
from agentsrv.data.connectors.locations import target_file
from agentsrv.data.core.datasets import as_target
from agentsrv.data.core.duckdb_session import as_query, execute, sql_of
from agentsrv.data.core.file_versions import version_of
from agentsrv.data.core.read_retries import run_reading
from agentsrv.data.core.relation import Relation, column_name
from agentsrv.data.core.types import default_value, type_name
from agentsrv.data.core.waiting import wait_for_lock
from agentsrv.data.listeners.claims import claims_of
from agentsrv.data.loads.incoming import store
from agentsrv.data.loads.layouts import FileLayout, layout_of
from agentsrv.data.loads.target import Target, TargetNeeds, Values, after, declared_key, refusal_to_add_columns, stored
from agentsrv.data.repeating.appends import Intend
from agentsrv.data.repeating.files import lasting_file
from agentsrv.data.requests.context import Context
from agentsrv.data.sources.files import Found
from agentsrv.data.sources.lookup import open_source
from agentsrv.data.targets.placing import refuse_rows_as_code
from agentsrv.project.appending import turn_to_rewrite
from agentsrv.project.files import file_error, written_aside
from agentsrv.project.finder import hold_key
from agentsrv.state import Hold
from fexlang.errors import Code, FexError

_BYTES_OF_A_SMALL_FILE = 1 << 20


class FileTarget(Target):
    layout: FileLayout

    def __init__(self, name: str, found: Found, path: str, context: Context) -> None:
        super().__init__(name)
        self.found, self.path, self.context = found, path, context
        self.workspace = context.workspace
        self._file = target_file(path, self.workspace)
        self._size = 0
        self._old = ""
        """The table of the file's rows, once something has needed them."""
        self._added: list[str] = []
        self._rewritten = self._empty = False
        self._intentions: list[Intend] = []

    @property
    def _work_file(self) -> Hold | None:
        """The HOLD file, if the target is a work file. That never changes, since other agents may have been lent it."""
        return self.found.hold if Path(self.path).is_relative_to(self.workspace.project.state_folder) else None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other writers waiting, as `turn` does. It is for a change that reads the file ahead of its turn."""
        with ExitStack() as stack:
            try:
                if not self._work_file:
                    stack.enter_context(self._file.turn())
                    stack.enter_context(turn_to_rewrite(self._file.path, partial(wait_for_lock, self.workspace)))
            except OSError as error:
                raise file_error("write", self.workspace.project.relative(self.path), error) from None
            yield

    @contextmanager
    def turn(self, needs: TargetNeeds) -> Iterator[None]:
        project, own, local = self.workspace.project, self._work_file, self._file.path
        try:
            with self.locked(), as_target(self.path):
                version = version_of(local) if os.path.exists(local) else None
                if version and not os.path.isfile(local):
                    raise FexError(Code.LOAD_REFUSED, f"{self.name} is no plain file; write to it with HOLD or SAVE")
                self.lasting_name = lasting_file(self.path, self.workspace)
                self._size = version.size if version else 0
                self._empty = not self._size
                self._open(needs)
                if needs.room_for:
                    self._add_columns(needs.room_for)
                yield
                if not (self._added or self._rewritten):
                    with claims_of(self.workspace).loading(self.workspace) if self.lasting_name else nullcontext():
                        for intend in self._intentions:
                            intend("")(True)
                    return
                if own:
                    self._write(path := str(self.workspace.work_file(Path(self.path).suffix)))
                    rewritten = structs.replace(own, path=project.relative(path), rows=None)
                    self.workspace.keep(hold_key(self.name), rewritten)
                    return
                refuse_rows_as_code(self.path, self.workspace)
                with ExitStack() as after_rename, written_aside(local) as draft:
                    self._write(draft)
                    pack_draft(draft, self.path, self.workspace)
                    after_rename.enter_context(claims_of(self.workspace).loading(self.workspace))
                    after_rename.enter_context(self._file.renaming(draft, *self._intentions))
                    if (not version.unchanged()) if version else os.path.exists(local):
                        message = f"{project.relative(self.path)} was changed by another program; run the load again"
                        raise FexError(Code.FILE_ERROR, message)
                self.workspace.wrote(self.path)
        except OSError as error:
            raise file_error("write", project.relative(self.path), error) from None

    def look(self, needs: TargetNeeds) -> bool:
        try:
            with self._file.turn(), as_target(self.path):
                self._size = os.path.getsize(self._file.path) if os.path.isfile(self._file.path) else 0
                if self._size:
                    self._open(needs)
        except OSError as error:
            raise file_error("read", self.workspace.project.relative(self.path), error) from None
        return self._size > 0

    def _open(self, needs: TargetNeeds) -> None:
        self.layout = run_reading(self.workspace, lambda: self._layout(needs))
        self.slots = tuple(map(self.layout.slot, self.layout.columns))
        self.key = declared_key(self.layout.synonym, self)

    def _add_columns(self, values: Values) -> None:
        """Give the file the columns that it lacks. Those that it has take wider values in any load."""
        if self.found.synonym:
            raise refusal_to_add_columns(self.name, "it suits a table, or a CSV, TSV or Parquet file with no Master")
        for field in self.lacking(values):
            self.layout.add(field.name, field.format)
            self.note_added(field.name)
            self._rewritten = True
        self.slots = tuple(map(self.layout.slot, self.layout.columns))

    def at_commit(self, intend: Intend) -> None:
        self._intentions.append(intend)

    def was_committed(self, receipt: str) -> bool | None:
        return self._file.was_renamed(receipt)

    def has_rows(self) -> bool:
        return bool(execute(self.workspace, f"SELECT 1 FROM {self._rows} LIMIT 1").fetchall())

    def is_small(self) -> bool:
        return self._size <= _BYTES_OF_A_SMALL_FILE

    def copies(self, query: str, slots: Sequence[int], *, waits: bool) -> int:
        same = " AND ".join(f"{stored(slot)} IS NOT DISTINCT FROM {after(slot)}" for slot in slots)
        rows = " UNION ALL ".join(f"FROM {table}" for table in (self._rows, *self._added))
        return int(execute(self.workspace, f"SELECT count(*) FROM ({rows}), ({query}) WHERE {same}").value())

    def _layout(self, needs: TargetNeeds) -> FileLayout:
        return layout_of(self.name, self.found, needs, self.context, empty=self._empty)

    @property
    def _rows(self) -> str:
        """The table of the file's rows. They are read apart, so that the request's ERROR LIMIT drops none of them."""

        def read() -> str:
            scan = sql_of(open_source(self.name, self.workspace).scan())
            own = len(self.slots) - len(self.added)
            values = self._typed(lambda index: column_name(index) if index < own else "NULL")
            return store(f"SELECT {values} FROM ({scan})", self.context)[0]

        if not self._old:
            self._old = self._no_rows() if self._empty else run_reading(self.workspace, read)
        return self._old

    def _typed(self, value: Callable[[int], str]) -> str:
        return ", ".join(
            f"CAST({value(index)} AS {type_name(slot.format)}) AS {stored(index)}"
            for index, slot in enumerate(self.slots)
        )

    def _no_rows(self) -> str:
        return store(f"SELECT {self._typed(lambda _: 'NULL')} WHERE false", self.context)[0]

    def read(self, slots: Sequence[int], keys: Sequence[int] = (), wanted: str = "", count: int = 0) -> str:
        return f"(SELECT {', '.join(map(stored, slots))}, 1 AS copies FROM {self._rows})"

    def greatest(self, slot: int) -> Any:
        return execute(self.workspace, f"SELECT max({stored(slot)}) FROM {self._rows}").value()

    def insert(self, query: str, slots: Sequence[int]) -> int:
        def value(index: int) -> str:
            slot = self.slots[index]
            return after(index) if index in slots else "NULL" if slot.missing else sql_of(default_value(slot.format))

        table, count = store(f"SELECT {self._typed(value)} FROM ({query})", self.context)
        self._added += [table] if count else []
        return count

    def update(self, query: str, identity: Sequence[int], slots: Sequence[int]) -> int:
        values = ", ".join(f"{stored(slot)} = s.{after(slot)}" for slot in slots)
        return self._change(f"UPDATE {self._rows} AS t SET {values} FROM", query, identity)

    def delete(self, query: str, identity: Sequence[int], command: str) -> int:
        return self._change(f"DELETE FROM {self._rows} AS t USING", query, identity)

    def _change(self, start: str, query: str, identity: Sequence[int]) -> int:
        self._rewritten = True
        same = " AND ".join(f"t.{stored(slot)} IS NOT DISTINCT FROM s.{stored(slot)}" for slot in identity)
        return int(execute(self.workspace, f"{start} ({query}) AS s WHERE {same}").value())

    def clear(self, command: str = "REPLACE") -> int:
        self._rewritten = True
        return int(execute(self.workspace, f"DELETE FROM {self._rows}").value())

    def _write(self, path: str) -> None:
        appends = self.layout.grows and not self._rewritten and not self._empty
        values = ", ".join(f"{stored(index)} AS {column_name(index)}" for index in range(len(self.slots)))
        tables = self._added if appends else [self._rows, *self._added]
        query = " UNION ALL ".join(f"SELECT {values} FROM {table}" for table in tables)
        relation = Relation(self.layout.columns, as_query(query))
        if not appends:
            self.layout.write(relation, path)
            return
        run_reading(self.workspace, lambda: shutil.copyfile(input_file(self.path, self.workspace).version.path, path))
        header, end = self.layout.header.encode(), self.layout.line_end.encode()
        with written_aside(path, append=True, header_size=len(header and header + end), line_end=end) as added:
            self.layout.write(relation, added)
