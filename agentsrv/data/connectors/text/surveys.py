"""Looks over a text file that has a Master, to learn which checks its scans can do without."""

from msgspec import Struct

from agentsrv.data.connectors.text import glance
from agentsrv.data.connectors.text.datafile import DataFile, irregular
from agentsrv.data.connectors.text.decoding import Decoder
from agentsrv.data.core.duckdb_session import QueryError, execute
from agentsrv.data.core.workspace import Workspace
from fexlang.formats import Kind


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
    """Whether it has been sifted, and if it is JSON may be read as `flat`."""


def look_over(file: DataFile, decoders: tuple[Decoder, ...], workspace: Workspace) -> Survey:
    layout = file.layout
    if glance.is_plain(file, decoders):
        return Survey(True, frozenset(decoder.item for decoder in decoders))
    table = file.text_table()
    if table is None:
        return Survey(False)
    try:
        # Most files pass the first query, which is quick to plan and to run. The rest get a second.
        tests = [file.is_empty_row(), *(f"NOT {decoder.is_plain()}" for decoder in decoders)]
        empty_rows, *unusual = _any(tests, table, workspace)
        others = [decoder for decoder, found in zip(decoders, unusual, strict=True) if found]
        texts = [decoder for decoder in others if decoder.field.usage.kind is Kind.TEXT]
        if len(others) > len(texts) and any(_any([decoder.is_bad() for decoder in others], table, workspace)):
            return Survey(False)
    except QueryError as error:
        if not irregular(error):
            raise
        return Survey(False)
    plain = frozenset(decoder.item for decoder in decoders if decoder not in others)
    # With one column, DuckDB cannot tell a blank line from an empty value.
    unclear = empty_rows and layout.count == 1 and not layout.skips_empty_rows
    regular = not unclear and (not texts or layout.can_trim(file.version.path))
    return Survey(regular, plain, empty_rows and layout.skips_empty_rows)


def _any(tests: list[str], table: str, workspace: Workspace) -> list[bool]:
    found = execute(workspace, f"SELECT {', '.join(f'bool_or({test})' for test in tests)} FROM {table}")
    return list(map(bool, found.fetchall()[0]))
