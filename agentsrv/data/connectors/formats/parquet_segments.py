"""Reads a Parquet file with its structs as fields and its lists as child segments. DuckDB makes each segment flat."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
from msgspec import Struct, structs
from pyarrow import parquet

from agentsrv.data.connectors.base import Choices, FileFormat, InputFile, Source, source_tree
from agentsrv.data.connectors.formats.nested import NUMBER, PARENT, Lists, ListSegment, described_lists
from agentsrv.data.connectors.holds import read_parquet, write_parquet
from agentsrv.data.connectors.text.cache import derived_file
from agentsrv.data.connectors.text.json_paths import TOP
from agentsrv.data.core.duckdb_session import identifier, literal
from agentsrv.data.core.workspace import Workspace
from fexlang.errors import Code, FexError, suggestion
from fexlang.synonyms.model import Synonym


class _Member(Struct, frozen=True):
    path: str
    value: str
    """Its SQL."""
    element: pa.DataType | None = None
    """For a list that can be a segment, the type of what it holds."""


class NestedParquet:
    def __init__(self, file: InputFile, records: str, flat: FileFormat, workspace: Workspace) -> None:
        """`flat` reads a file with no regard to nesting."""
        if records != TOP:
            raise FexError(Code.NOT_SUPPORTED, "a Parquet file's records are its rows; write RECORDS '.'")
        self._file, self._format, self._workspace = file, flat, workspace
        try:
            schema = parquet.read_schema(file.version.path)
        except pa.ArrowException as error:
            raise FexError(Code.RECORD_UNREADABLE, f"this Parquet file cannot be read: {error}") from None
        _refuse_like_names(schema)
        self._top = [member for each in schema for member in _members(each.name, identifier(each.name), each.type)]

    def read(self, synonym: Synonym) -> Source:
        def read_flat(flat: Synonym, lists: Lists) -> Source:
            segment = structs.replace(flat.segments[0], access=())
            return self._format.read(structs.replace(flat, segments=(segment,)), self._flat(lists), self._workspace)

        return source_tree(synonym, lambda one: ListSegment(one, self._workspace, read_flat))

    def describe(self) -> Source:
        def describe_flat(lists: Lists) -> Source:
            return self._format.describe(self._flat(lists), Choices(), self._workspace)

        return self.read(described_lists(list(_list_paths(self._top)), describe_flat))

    def _flat(self, lists: Lists) -> InputFile:
        rows, members = f"SELECT *, 0 AS {identifier(PARENT)} FROM {read_parquet(self._file.version.path)}", self._top
        for path in lists:
            found = next((each for each in members if each.path == path and each.element is not None), None)
            if found is None:
                hint = suggestion(path, _list_paths(self._top))
                raise FexError(Code.BAD_SYNONYM, f"{self._file.shown} has no list {path}{hint}")
            parents = f"SELECT {found.value} AS elements, row_number() OVER () AS number FROM ({rows})"
            rows = f"SELECT unnest(elements) AS element, number AS {identifier(PARENT)} FROM ({parents})"
            members = list(_members(path, "element", found.element, is_element=True))
        values = [f"{each.value} AS {identifier(each.path)}" for each in members if each.element is None]
        values += [f"row_number() OVER () AS {identifier(NUMBER)}", identifier(PARENT)]

        def write(path: str) -> None:
            write_parquet(self._workspace, f"SELECT {', '.join(values)} FROM ({rows})", path)

        return structs.replace(
            self._file, version=derived_file(self._workspace, self._file.version, repr(lists), write)
        )


def _members(path: str, value: str, type: pa.DataType, *, is_element: bool = False) -> Iterator[_Member]:
    """A list that is directly within a list has no name of its own, and so stays one value."""
    if pa.types.is_struct(type):
        _refuse_like_names(type)
        for each in type:
            yield from _members(f"{path}.{each.name}", f"struct_extract({value}, {literal(each.name)})", each.type)
    elif pa.types.is_decimal(type) and type.precision > 38:
        raise FexError(Code.NOT_SUPPORTED, f"{path} is a decimal of more than 38 digits, which cannot be read exactly")
    else:
        is_list = isinstance(type, pa.ListType | pa.LargeListType | pa.FixedSizeListType) and not pa.types.is_map(type)
        yield _Member(path, value, type.value_type if is_list and not is_element else None)


def _refuse_like_names(members: Iterable[pa.Field]) -> None:
    """DuckDB finds a member by its name in any case, and would give the first for both."""
    seen: dict[str, pa.Field] = {}
    for each in members:
        if (first := seen.setdefault(each.name.lower(), each)) is not each:
            message = f"the names {first.name} and {each.name} differ only in case, which is not supported with RECORDS"
            raise FexError(Code.NOT_SUPPORTED, message)


def _list_paths(members: list[_Member]) -> Iterator[str]:
    for each in members:
        if each.element is not None:
            yield each.path
            yield from _list_paths(list(_members(each.path, "", each.element, is_element=True)))
