"""A source whose values are text in a file, and so have to be checked."""

from collections.abc import Mapping, Sequence
from functools import partial

from msgspec import structs

from agentsrv.data.connectors.base import Source
from agentsrv.data.connectors.holds import IN_PARTS, QUICK, read_parquet, write_parquet
from agentsrv.data.connectors.text import bad_records, quick
from agentsrv.data.connectors.text.cache import columnar_copy, remembered
from agentsrv.data.connectors.text.datafile import DataFile
from agentsrv.data.connectors.text.decoding import Decoder, Habits
from agentsrv.data.connectors.text.partitions import Part
from agentsrv.data.core.duckdb_session import QueryError, execute
from agentsrv.data.core.file_versions import SMALL
from agentsrv.data.core.read_retries import REJECT_COLUMNS
from agentsrv.data.core.relation import Column, column_name, select_list
from agentsrv.data.core.sql_trees import Sql
from agentsrv.data.core.workspace import Workspace
from fexlang.errors import Code, FexError
from fexlang.formats import Kind
from fexlang.synonyms.model import BLOB, Field, Synonym

_BYTES_IN_A_ROW = 64


class TextSource(Source):
    def __init__(
        self,
        synonym: Synonym,
        workspace: Workspace,
        file: DataFile,
        positions: tuple[int, ...],
        habits: Habits,
        *,
        described: bool = False,
    ) -> None:
        """`positions` gives each field's item."""
        super().__init__(synonym, workspace, described=described)
        self.file, self._positions, self._habits = file, positions, habits
        self.warnings: tuple[str, ...] = ()
        """For each request that reads it."""
        pairs = zip(synonym.fields, positions, strict=True)
        self.decoders = tuple([Decoder(field, position, habits) for field, position in pairs if field.name])
        self._question = (file.layout, self.decoders)
        self._part: Part | None = None

    def expect(self, tests: Sequence[Sql], indexes: Mapping[str, int], limit: int | None = None) -> None:
        self._part = Part.wanted(tests, indexes, self.columns) if self.file.version.size > SMALL else None

    def with_text_fields(self, texts: Mapping[str, Field]) -> Source:
        segment = self.synonym.segments[0]
        fields = tuple(
            field if field.usage.kind is Kind.TEXT else texts.get(field.name, field) for field in segment.fields
        )
        synonym = structs.replace(self.synonym, segments=(structs.replace(segment, fields=fields),))
        source = TextSource(synonym, self.workspace, self.file, self._positions, self._habits, described=self.described)
        source.warnings = self.warnings
        return source

    def slow_to_number(self) -> bool:
        return self.file.version.size > SMALL and self._copy()[0] is None

    def unseen_rows(self) -> int:
        return self.file.version.size // _BYTES_IN_A_ROW if self.slow_to_number() else 0

    def select(self, needed: list[int], numbered: bool) -> str:
        fields = [field for field in self.synonym.fields if field.name]
        if blob := next((fields[index].name for index in needed if fields[index].actual == BLOB), ""):
            raise FexError(Code.NOT_SUPPORTED, f"reading the BLOB {blob} from a file is not supported; name the others")
        if self.warnings:
            self.workspace.reading.once(self.warnings, lambda: self.workspace.log("warning", list(self.warnings)))
        (copy, part), self._part = self._copy(), None
        if copy is None:
            return self._select_from_text(needed, numbered)
        listed = select_list(needed, map(column_name, needed), "file_row_number" * numbered)
        return f"SELECT {listed} FROM {read_parquet(copy, numbered)}{f' WHERE {part.test()}' if part else ''}"

    def _copy(self) -> tuple[str | None, Part | None]:
        """A copy in columns, and the part to read if it is sorted into parts."""
        reading, version = self.workspace.reading, self.file.version
        reading.versions.add(version)
        reading.rejected_columns = self._rejected_columns
        for part in dict.fromkeys((self._part, None)):
            question = (self._question, part and part.method)
            make = partial(columnar_copy, self.workspace, version, question, partial(self._write_copy, part))
            if copy := reading.once((version, question), make):
                reading.scratch.append(copy)
                return copy, part
        return None, None

    @property
    def _rejected_columns(self) -> tuple[Column, ...]:
        return (*[structs.replace(column, missing=True) for column in self.columns], *REJECT_COLUMNS)

    def _write_copy(self, part: Part | None, path: str) -> bool:
        query = self._select_from_text(list(range(len(self.columns))), bool(part))
        if self.workspace.reading.rejected:
            return False
        write_parquet(self.workspace, part.sorted(query) if part else query, path, IN_PARTS if part else QUICK)
        return self.file.version.unchanged()

    def _select_from_text(self, needed: list[int], numbered: bool) -> str:
        return self.select_quickly(needed, numbered) or self.select_carefully(needed, numbered)

    def select_quickly(self, needed: list[int], numbered: bool) -> str | None:
        """With the quick reader. Where the request can be run again, the file is checked while it is read."""
        reading, file = self.workspace.reading, self.file
        if file.version.size < quick.LEAST_BYTES:
            return None
        wanted = {index: self.decoders[index] for index in needed}
        values = partial(quick.values, file.version, file.layout, needed=wanted, workspace=self.workspace)
        if reading.may_repeat and (query := values(() if self.described else self.decoders, numbered=numbered)):
            reading.is_unchecked = True
            return query
        way = remembered(self.workspace, file.version, self._question, str, self._quick_way)
        if way == "none":
            bad_records.refuse_the_first(file, self.decoders, self.workspace)
            return None
        return values((), numbered=numbered, casts=way == "casts")

    def _quick_way(self) -> str:
        """How the quick reader gets through the whole file: with its `casts`, as `text`, or in `none` of the two."""
        file = self.file
        for way in ("casts", "text"):
            query = quick.values(file.version, file.layout, self.decoders, {}, self.workspace, casts=way == "casts")
            try:
                if query and execute(self.workspace, f"SELECT count(*) FROM ({query})").fetchall():
                    return way
            except QueryError as error:
                if not quick.gave_up(error):
                    raise
        return "none"

    def select_carefully(self, needed: list[int], numbered: bool) -> str:
        file, workspace = self.file, self.workspace
        is_small, bad = file.version.size < quick.LEAST_BYTES, 0
        # Planning the SQL for every spelling takes far longer than reading a small file.
        is_plain = is_small and remembered(workspace, file.version, ("plain", self._question), bool, self._is_plain)
        if not is_plain:
            count = partial(bad_records.count, file, self.decoders, self._rejected_columns, workspace)
            bad = workspace.reading.once((file, self.decoders), count)
        values = [each.finished(each.value(plain=is_plain)) for each in (self.decoders[index] for index in needed)]
        listed, table = select_list(needed, values, "line" * numbered), file.staged(workspace).whole()
        where = f" WHERE {bad_records.reason_for(self.decoders)} IS NULL" if bad else ""
        return f"SELECT {listed} FROM {table}{where}"

    def _is_plain(self) -> bool:
        """Whether no record has a fault, and every number and date is plain."""
        tests = [f"NOT {each.is_plain()}" for each in self.decoders if each.field.usage.kind is not Kind.TEXT]
        found = ", ".join(f"bool_or({test})" for test in ["fault IS NOT NULL", *tests])
        table = self.file.staged(self.workspace).whole()
        return not any(execute(self.workspace, f"SELECT {found} FROM {table}").fetchall()[0])
