"""A source whose values are text in a file, and so have to be checked."""

from collections.abc import Mapping, Sequence
from functools import partial

from msgspec import Struct, structs

from agentsrv.data.database import QueryError, execute, literal
from agentsrv.data.holds import hold_query, read_parquet, write_parquet
from agentsrv.data.relation import Column, column_name
from agentsrv.data.sources import glance
from agentsrv.data.sources.cache import columnar_copy, remembered
from agentsrv.data.sources.datafile import DataFile, irregular
from agentsrv.data.sources.decoding import Decoder, Habits
from agentsrv.data.sources.documents import Json
from agentsrv.data.sources.flat_json import is_flat
from agentsrv.data.sources.one_pass import checked_by_arrow, checked_in_passing
from agentsrv.data.sources.parts import Part
from agentsrv.data.sources.reading import REJECT_COLUMNS, current_reading
from agentsrv.data.sources.records import item
from agentsrv.data.sources.source import Source, select_list
from agentsrv.data.sources.staging import Staged
from agentsrv.data.sources.versions import SMALL
from agentsrv.data.sql import Sql
from agentsrv.data.workspace import Workspace
from fexlang.errors import Code, FexError
from fexlang.formats import Kind
from fexlang.synonyms.model import BLOB, Synonym

_BYTES_IN_A_ROW = 64


class Survey(Struct, frozen=True):
    """What one pass over a whole file found."""

    regular: bool
    """Whether DuckDB can read it and it has no bad record."""
    plain: frozenset[str] = frozenset()
    """The items that are plain in every record."""
    empty_rows: bool = False
    usual: frozenset[str] = frozenset()
    """The items that are plain, or would be but for a decimal comma or a DATEPATTERN."""
    flat: bool = False
    """Whether it has been sifted, so that JSON is `flat`."""


class TextSource(Source):
    def __init__(
        self,
        synonym: Synonym,
        workspace: Workspace,
        file: DataFile,
        positions: tuple[int, ...],
        habits: Habits,
        survey: Survey | None = None,
    ) -> None:
        """`positions` gives each field's item. A file that was described has had its `survey`."""
        super().__init__(synonym, workspace, described=survey is not None)
        self.file = file
        self.warning = ""
        """For each request that reads it."""
        self._survey = survey
        pairs = zip(synonym.fields, positions, strict=True)
        self.decoders = tuple([Decoder(field, position, habits) for field, position in pairs if field.name])
        self._question = (file.layout, self.decoders)
        self._part: Part | None = None

    def expect(self, tests: Sequence[Sql], indexes: Mapping[str, int], limit: int | None = None) -> None:
        self._part = Part.wanted(tests, indexes, self.columns) if self.file.version.size > SMALL else None

    def slow_to_number(self) -> bool:
        return self.file.version.size > SMALL and self._copy()[0] is None

    def unseen_rows(self) -> int:
        return self.file.version.size // _BYTES_IN_A_ROW if self.slow_to_number() else 0

    def select(self, needed: list[int], numbered: bool) -> str:
        fields = [field for field in self.synonym.fields if field.name]
        if blob := next((fields[index].name for index in needed if fields[index].actual == BLOB), ""):
            raise FexError(Code.NOT_SUPPORTED, f"reading the BLOB {blob} from a file is not supported; name the others")
        if self.warning:
            current_reading().once(self.warning, lambda: self.workspace.log("warning", [self.warning]))
        (copy, part), self._part = self._copy(), None
        if copy is None:
            return self._select_from_text(needed, numbered)
        listed = select_list(needed, map(column_name, needed), "file_row_number" * numbered)
        return f"SELECT {listed} FROM {read_parquet(copy, numbered)}{f' WHERE {part.test()}' if part else ''}"

    def _copy(self) -> tuple[str | None, Part | None]:
        """A copy in columns, and the part to read if it is sorted into parts."""
        reading, version = current_reading(), self.file.version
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
        if current_reading().rejected:
            return False
        # Decompressing would take half of each reading, and trying large dictionaries a quarter of the writing.
        packing = "COMPRESSION uncompressed, DICTIONARY_SIZE_LIMIT 1000" + ", ROW_GROUP_SIZE 32768" * bool(part)
        write_parquet(self.workspace, part.sorted(query) if part else query, path, packing)
        return self.file.version.unchanged()

    def _select_from_text(self, needed: list[int], numbered: bool) -> str:
        reading, version = current_reading(), self.file.version
        survey = self._survey or self._sifted()
        if reading.hopeful and version.size > SMALL and (query := self._select_hoping(survey, needed, numbered)):
            reading.hoped = True
            return query
        survey = survey or remembered(self.workspace, version, self._question, Survey, self._look_over)
        layout = self.file.layout.as_flat() if survey.flat and isinstance(self.file.layout, Json) else self.file.layout
        types = dict.fromkeys(map(item, range(self.file.layout.count)), "VARCHAR")
        types |= {decoder.item: decoder.type for decoder in self.decoders if decoder.item in survey.plain}
        if survey.empty_rows:
            types["t0"] = "VARCHAR"
        table = survey.regular and layout.table(version.path, list(types.values()))
        if not table:
            if version.size > SMALL and not (reading.error_limit or reading.rejects):
                self._refuse_a_bad_record()
            return self._select_staged(needed, numbered)
        trim = not self.file.layout.keeps_blanks
        values = [
            decoder.finished(
                decoder.item
                if decoder.item in survey.plain and types[decoder.item] == decoder.type
                else decoder.value(trim=trim)
            )
            for decoder in (self.decoders[index] for index in needed)
        ]
        where = f" WHERE NOT {self.file.is_empty_row()}" if survey.empty_rows else ""
        return f"SELECT {select_list(needed, values, 'row_number() OVER ()' * numbered)} FROM {table}{where}"

    def _sifted(self) -> Survey | None:
        """Arrow cannot check JSON as it reads, and DuckDB takes three times as long if it has to."""
        if not (isinstance(self.file.layout, Json) and self.file.is_worth_sifting):
            return None
        sift = partial(is_flat, self.file, self.decoders, self.workspace)
        if not remembered(self.workspace, self.file.version, ("flat", self._question), bool, sift):
            return None
        plain = frozenset(each.item for each in self.decoders if each.field.usage.kind is not Kind.TEXT)
        return Survey(True, plain, flat=True)

    def _select_hoping(self, survey: Survey | None, needed: list[int], numbered: bool) -> str | None:
        file, decoders = self.file, self.decoders
        wanted = {index: decoders[index] for index in needed}
        if survey is None:
            quickest = checked_by_arrow(file, decoders, wanted, numbered, self.workspace)
            return quickest or checked_in_passing(file, decoders, needed, numbered)
        if survey.regular and not survey.empty_rows and all(each.item in survey.usual for each in wanted.values()):
            return checked_by_arrow(file, (), wanted, numbered, self.workspace)
        return None

    def _look_over(self) -> Survey:
        layout, decoders = self.file.layout, self.decoders
        if glance.is_plain(self.file, decoders):
            return Survey(True, frozenset(decoder.item for decoder in decoders))
        table = self.file.text_table()
        if table is None:
            return Survey(False)
        try:
            # Most files pass the first query, which is quick to plan and to run. The rest get a second.
            tests = [self.file.is_empty_row(), *(f"NOT {decoder.is_plain()}" for decoder in decoders)]
            empty_rows, *unusual = self._any(tests, table)
            others = [decoder for decoder, found in zip(decoders, unusual, strict=True) if found]
            texts = [decoder for decoder in others if decoder.field.usage.kind is Kind.TEXT]
            if len(others) > len(texts) and any(self._any([decoder.is_bad() for decoder in others], table)):
                return Survey(False)
        except QueryError as error:
            if not irregular(error):
                raise
            return Survey(False)
        plain = frozenset(decoder.item for decoder in decoders if decoder not in others)
        # With one column, DuckDB cannot tell a blank line from an empty value.
        unclear = empty_rows and layout.count == 1 and not layout.skips_empty_rows
        regular = not unclear and (not texts or layout.can_trim(self.file.version.path))
        return Survey(regular, plain, empty_rows and layout.skips_empty_rows)

    def _any(self, tests: list[str], table: str) -> list[bool]:
        found = execute(self.workspace, f"SELECT {', '.join(f'bool_or({test})' for test in tests)} FROM {table}")
        return list(map(bool, found.fetchall()[0]))

    def _refuse_a_bad_record(self) -> None:
        """A short cut for a large file. If it finds nothing, staging the whole file gives the last word."""
        table = self.file.text_table()
        checked = [decoder for decoder in self.decoders if decoder.field.usage.kind is not Kind.TEXT]
        if table is None:
            return
        if checked:
            culprits = " ".join(f"WHEN {each.is_bad()} THEN {at}" for at, each in enumerate(checked))
            texts = ", ".join(f"trim({each.item}, ' ')" for each in checked)
            judged = f"SELECT CASE {culprits} END AS culprit, * FROM {table}"
            query = f"SELECT culprit, [{texts}], {self._reason('NULL')} FROM ({judged}) WHERE culprit >= 0 LIMIT 1"
            try:
                for culprit, values, reason in execute(self.workspace, query).fetchall():
                    if line := self.file.line_of(checked[culprit].position, values[culprit]):
                        raise self.file.fault(line, reason)
            except QueryError as error:
                if not irregular(error):
                    raise
        if record := self.file.first_misshapen():
            raise self.file.fault(record.line, record.fault)

    def _select_staged(self, needed: list[int], numbered: bool) -> str:
        staged = self.file.staged(self.workspace)
        bad = current_reading().once((self.file, self.decoders), lambda: self._count_bad_records(staged))
        values = [decoder.finished(decoder.value(trim=False)) for decoder in (self.decoders[i] for i in needed)]
        where = f" WHERE {self._reason()} IS NULL" if bad else ""
        return f"SELECT {select_list(needed, values, 'line' * numbered)} FROM {staged.whole()}{where}"

    def _reason(self, fault: str = "fault") -> str:
        """SQL for why a staged record is bad; NULL if it is not."""
        branches = [
            f"WHEN {decoder.is_bad()} THEN concat({literal(decoder.field.name + ': ')}, '''', "
            f"left(trim({decoder.item}, ' '), 60), ''' ', {literal(decoder.expectation())}, {decoder.advice()})"
            for decoder in self.decoders
            if decoder.field.usage.kind is not Kind.TEXT
        ]
        return f"CASE WHEN {fault} IS NOT NULL THEN {fault} {' '.join(branches)} END"

    def _count_bad_records(self, staged: Staged) -> int:
        reading, first, found = current_reading(), (0, ""), 0
        for part in [staged.whole()] if reading.rejects else staged.parts():
            reasons = f"SELECT line, {self._reason()} AS reason FROM {part}"
            summary = f"SELECT count(*), min(line), arg_min(reason, line) FROM ({reasons}) WHERE reason IS NOT NULL"
            ((count, line, reason),) = execute(self.workspace, summary).fetchall()
            first = first if found else (line, reason)
            found += count
            if reading.rejected + found > reading.error_limit:
                break
        reading.rejected += found
        if found and reading.rejects:
            self._hold_rejects(staged.whole())
        if reading.rejected > reading.error_limit:
            over = f"more than {reading.error_limit} bad records, which is the ERROR LIMIT; the first here: "
            raise self.file.fault(first[0], over * bool(reading.error_limit) + first[1])
        return found

    def _hold_rejects(self, table: str) -> None:
        values = [*(decoder.value(trim=False) for decoder in self.decoders), self._reason(), "line", "record"]
        query = f"SELECT {select_list(range(len(values)), values)} FROM {table} WHERE {self._reason()} IS NOT NULL"
        current_reading().rejected_records.append(hold_query(self._rejected_columns, query, self.workspace))
