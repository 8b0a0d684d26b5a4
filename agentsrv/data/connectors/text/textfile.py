"""A source whose values are text in a file, and so have to be checked."""

from collections.abc import Mapping, Sequence
from functools import partial

from msgspec import structs

from agentsrv.data.connectors.base import Source
from agentsrv.data.connectors.holds import read_parquet, write_parquet
from agentsrv.data.connectors.text import bad_records
from agentsrv.data.connectors.text.cache import columnar_copy, remembered
from agentsrv.data.connectors.text.datafile import DataFile
from agentsrv.data.connectors.text.decoding import Decoder, Habits
from agentsrv.data.connectors.text.flat_json import of_flat_json
from agentsrv.data.connectors.text.json_records import Json
from agentsrv.data.connectors.text.one_pass import checked_by_arrow, checked_in_passing
from agentsrv.data.connectors.text.parts import Part
from agentsrv.data.connectors.text.records import item
from agentsrv.data.connectors.text.surveys import Survey, look_over
from agentsrv.data.core.checked_reading import REJECT_COLUMNS
from agentsrv.data.core.file_versions import SMALL
from agentsrv.data.core.relation import Column, column_name, select_list
from agentsrv.data.core.sql_trees import Sql
from agentsrv.data.core.workspace import Workspace
from fexlang.errors import Code, FexError
from fexlang.synonyms.model import BLOB, Synonym

_BYTES_IN_A_ROW = 64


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
            self.workspace.reading.once(self.warning, lambda: self.workspace.log("warning", [self.warning]))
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
        # Decompressing would take half of each reading, and trying large dictionaries a quarter of the writing.
        packing = "COMPRESSION uncompressed, DICTIONARY_SIZE_LIMIT 1000" + ", ROW_GROUP_SIZE 32768" * bool(part)
        write_parquet(self.workspace, part.sorted(query) if part else query, path, packing)
        return self.file.version.unchanged()

    def _select_from_text(self, needed: list[int], numbered: bool) -> str:
        reading, version = self.workspace.reading, self.file.version
        whole = (self.file, self.decoders, self.workspace)
        survey = self._survey or of_flat_json(*whole)
        if reading.hopeful and version.size > SMALL and (query := self._select_hoping(survey, needed, numbered)):
            reading.hoped = True
            return query
        survey = survey or remembered(self.workspace, version, self._question, Survey, partial(look_over, *whole))
        layout = self.file.layout.as_flat() if survey.flat and isinstance(self.file.layout, Json) else self.file.layout
        types = dict.fromkeys(map(item, range(self.file.layout.count)), "VARCHAR")
        types |= {decoder.item: decoder.type for decoder in self.decoders if decoder.item in survey.plain}
        if survey.empty_rows:
            types["t0"] = "VARCHAR"
        table = survey.regular and layout.table(version.path, list(types.values()))
        if not table:
            if version.size > SMALL and not (reading.error_limit or reading.rejects):
                bad_records.refuse_the_first(*whole)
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

    def _select_hoping(self, survey: Survey | None, needed: list[int], numbered: bool) -> str | None:
        file, decoders = self.file, self.decoders
        wanted = {index: decoders[index] for index in needed}
        if survey is None:
            quickest = checked_by_arrow(file, decoders, wanted, numbered, self.workspace)
            return quickest or checked_in_passing(file, decoders, needed, numbered, self.workspace)
        if survey.regular and not survey.empty_rows and all(each.item in survey.usual for each in wanted.values()):
            return checked_by_arrow(file, (), wanted, numbered, self.workspace)
        return None

    def _select_staged(self, needed: list[int], numbered: bool) -> str:
        staged = self.file.staged(self.workspace)
        count = partial(bad_records.count, self.file, self.decoders, self._rejected_columns, self.workspace)
        bad = self.workspace.reading.once((self.file, self.decoders), count)
        values = [decoder.finished(decoder.value(trim=False)) for decoder in (self.decoders[i] for i in needed)]
        where = f" WHERE {bad_records.reason_for(self.decoders)} IS NULL" if bad else ""
        return f"SELECT {select_list(needed, values, 'line' * numbered)} FROM {staged.whole()}{where}"
