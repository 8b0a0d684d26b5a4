"""Reads JSON lines and the lists in them with DuckDB, in one pass. It gives up on any unusual shape.

DuckDB is told the shape, and itself refuses a key that comes twice, or a list where an object should be.
"""

from collections.abc import Sequence
from typing import NamedTuple

from agentsrv.data.connectors.text.cache import derived_file, remembered
from agentsrv.data.connectors.text.decoding import Decoder
from agentsrv.data.connectors.text.json_records import Json
from agentsrv.data.connectors.text.quick import gave_up
from agentsrv.data.connectors.text.quick.checking import checked_rows, decoded
from agentsrv.data.connectors.text.quick.json_lines import RESPELT_NUMBER, SPARE_COMMA, lines_of, with_quoted_numbers
from agentsrv.data.connectors.text.records import LONGEST_RECORD
from agentsrv.data.core.duckdb_session import QueryError, execute, identifier, literal, path_literal
from agentsrv.data.core.file_versions import Version
from agentsrv.data.core.relation import READ_ORDER, at_level, column_name
from agentsrv.data.core.workspace import Workspace
from fexlang.formats import Kind

Steps = tuple[str, ...]
"""The keys that lead from an instance to a value. With none, it is the instance itself."""

_DOT_IN_A_KEY = r'\.[^"]*"\s*:|\\u002[eE]'
_NO_NUMBER = r"[:,\[]\s*-?(?i:nan|inf|infinity)\s*[]},]"
_IRREGULAR = rf"{SPARE_COMMA}|{_DOT_IN_A_KEY}|{_NO_NUMBER}|[,\[]\s*{RESPELT_NUMBER}"


class Level(NamedTuple):
    """A segment on the way from the lines to the instances that are wanted."""

    list_steps: Steps
    """Where its list is in its parent."""
    fields: Sequence[tuple[Steps, Decoder]] = ()
    """All of these are checked."""
    needed: Sequence[int] = ()


def values(version: Version, levels: Sequence[Level], unusual_key: str, workspace: Workspace) -> str | None:
    """A query as `Source.select_path` gives it. It is None for a file that has the `unusual_key`, if that is given."""
    type = _line_type(levels)
    if type is None or (exact := _exact(version, unusual_key, workspace)) is None:
        return None
    options = "format = 'newline_delimited', records = false, hive_partitioning = false, compression = 'uncompressed'"
    rows = f"read_json({path_literal(exact.path)}, {options}, columns = {{instance: {literal(type)}}})"
    above: list[str] = []
    for depth, level in enumerate(levels):
        number, decoders = at_level(READ_ORDER, depth), [decoder for _, decoder in level.fields]
        items = [f"nullif({_at(steps)}, '') AS {decoder.item}" for steps, decoder in level.fields]
        lists = [f"{_at(below.list_steps)} AS elements" for below in levels[depth + 1 : depth + 2]]
        table = f"(SELECT {', '.join([*above, f'row_number() OVER () AS {number}', *items, *lists])} FROM {rows})"
        checked = [each for each in decoders if each.field.usage.kind is not Kind.TEXT]
        nested = [_is_nested(each.item) for each in decoders if not each.field.usage.numeric]  # or it is a bad value
        source = checked_rows(table, decoders, checked, nested)
        own = {at_level(column_name(index), depth): decoded(decoders[index]) for index in level.needed}
        listed = [*above, number, *(f"{value} AS {name}" for name, value in own.items())]
        rows = f"(SELECT {', '.join(listed + ['unnest(elements) AS instance'] * len(lists))} FROM {source})"
        above += [number, *own]
    return f"SELECT * FROM {rows}"


def _at(steps: Steps) -> str:
    return "instance" + "".join(f"[{literal(step)}]" for step in steps)


def _is_nested(text: str) -> str:
    """Whether an item may be a list or an object with something in it. Its numbers might have been quoted."""
    return f"(starts_with({text}, '[') OR starts_with({text}, '{{')) AND strlen({text}) > 2"


def _line_type(levels: Sequence[Level]) -> str | None:
    """None if one type cannot have all the values."""
    below: list[tuple[Steps, str]] = []
    type = None
    for level in reversed(levels):
        type = _type([*((steps, "VARCHAR") for steps, _ in level.fields), *below])
        if type is None:
            return None
        below = [(level.list_steps, f"{type}[]")]
    return type


def _type(members: Sequence[tuple[Steps, str]]) -> str | None:
    """The type of a value that has these types at these places."""
    if not any(steps for steps, _ in members):
        types = {type for _, type in members} or {"VARCHAR"}
        return types.pop() if len(types) == 1 else None
    keys = dict.fromkeys(steps[0] if steps else "" for steps, _ in members)
    # A struct has no empty key, and no two that differ only in case.
    if "" in keys or len({key.lower() for key in keys}) < len(keys):
        return None
    inner = {key: _type([(steps[1:], type) for steps, type in members if steps[0] == key]) for key in keys}
    listed = ", ".join(f"{identifier(key)} {type}" for key, type in inner.items())
    return f"STRUCT({listed})" if all(inner.values()) else None


def _exact(version: Version, unusual_key: str, workspace: Workspace) -> Version | None:
    """The file or, if DuckDB would respell a number in it, a copy with those in quotes. None if it is irregular."""
    # With DuckDB's own buffers, this pass would take more memory than the one that reads the values.
    if (lines := lines_of(Json(), version.path, buffer_bytes=2 * LONGEST_RECORD + 200_000)) is None:
        return None
    irregular = f'{_IRREGULAR}|{unusual_key}"' if unusual_key else _IRREGULAR
    is_doubtful = f"NOT starts_with(text, '{{') OR regexp_matches(text, '{irregular}|:\\s*{RESPELT_NUMBER}')"

    def has_doubtful_line() -> bool:
        return bool(execute(workspace, f"SELECT 1 FROM {lines} WHERE {is_doubtful} LIMIT 1").fetchall())

    def write(path: str) -> None:
        is_irregular = f"NOT starts_with(text, '{{') OR regexp_matches(text, '{irregular}')"
        line = f"CASE WHEN {is_irregular} THEN error('irregular') ELSE {with_quoted_numbers('text')} END"
        options = "FORMAT csv, header false, quote '', escape '', compression 'none', USE_TMP_FILE false"
        execute(workspace, f"COPY (SELECT {line} FROM {lines}) TO {literal(path)} ({options})")

    def find() -> Version | None:
        try:
            if remembered(workspace, version, is_doubtful, bool, has_doubtful_line):
                return derived_file(workspace, version, f"quoted numbers {unusual_key}", write)
        except QueryError as error:
            if not gave_up(error):
                raise
            return None
        return version

    return workspace.reading.once((version, is_doubtful), find)
