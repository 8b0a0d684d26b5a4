"""Cuts a file of JSON lines into items with DuckDB. Arrow's reader cannot give a number's own digits."""

from agentsrv.data.connectors.text.json_paths import paths_above
from agentsrv.data.connectors.text.json_records import Json
from agentsrv.data.connectors.text.records import UTF_8, item
from agentsrv.data.core.duckdb_session import can_name, literal, path_literal

_ENCODINGS = {UTF_8: "utf-8", "iso8859-1": "latin-1"}
_NUMBER = r"-?(?:0|[1-9][0-9]{0,99})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,2})?"
# DuckDB holds a number as a double and spells that anew, so where it might be changed it is first made a string.
RESPELT_NUMBER = r"(?:-0[^.]|-?(?:0\.0000|[0-9.]{16}|[0-9.]+[eE]|[0-9]+\.[0-9]+0\b))"
_RESPELT = rf'"\s*:\s*{RESPELT_NUMBER}'
_NUMBER_MEMBER = rf'((?:[^\\]|\\\\)"\s*:\s*)({_NUMBER})'
"""Where this matches within a string, the added quotes break the line, which is then left to the careful reader."""
SPARE_COMMA = r",\s*[]}]"
"""DuckDB forgives it."""


def lines_of(layout: Json, path: str, *, buffer_bytes: int = 0) -> str | None:
    """SQL for a table of the lines that are not empty, as `text`."""
    if layout.whole or layout.encoding not in _ENCODINGS or not can_name(path):
        return None
    return (
        f"(FROM read_csv({path_literal(path)}, auto_detect = false, hive_partitioning = false, compression = 'none', "
        f"encoding = '{_ENCODINGS[layout.encoding]}', columns = {{text: 'VARCHAR'}}, header = false, "
        f"{f'buffer_size = {buffer_bytes}, ' * bool(buffer_bytes)}"
        "delim = '\x1f', quote = '', escape = '') WHERE text IS NOT NULL)"
    )


def objects(layout: Json, path: str) -> str | None:
    """SQL for a table of the objects' texts, as `line`."""
    lines = lines_of(layout, path)
    regular = f"starts_with(text, '{{') AND NOT regexp_matches(text, '{SPARE_COMMA}')"
    return lines and f"(SELECT CASE WHEN {regular} THEN text ELSE error('irregular') END AS line FROM {lines})"


def with_quoted_numbers(line: str) -> str:
    return rf"""regexp_replace({line}, '{_NUMBER_MEMBER}', '\1"\2"', 'g')"""


def items(layout: Json, path: str) -> str | None:
    """SQL for a table of the items, as text."""
    if (lines := objects(layout, path)) is None:
        return None
    # A key with a dot may be a path too.
    dotted = [key for key in layout.keys if "." in key]
    pointers = [*(_pointer([key]) for key in layout.keys), *(_pointer(key.split(".")) for key in dotted)]
    if any(part.isdecimal() for key in dotted for part in key.split(".")[1:]):
        return None  # a pointer would take it for a place in a list
    exact = f"CASE WHEN respelt THEN {with_quoted_numbers('line')} ELSE line END"
    lines = _unambiguous(lines, list(layout.keys_in(path, 1)), dotted)
    marked = f"SELECT line, regexp_matches(line, '{_RESPELT}') AS respelt FROM {lines}"
    cut = f"SELECT *, json_extract_string({exact}, [{', '.join(pointers)}]) AS items FROM ({marked})"
    # The numbers within a list or an object must not stay strings.
    values = [
        f"""CASE WHEN respelt AND contains(items[{at}], '":"') THEN json_extract_string(line, {pointer}) """
        f"ELSE items[{at}] END"
        for at, pointer in enumerate(pointers, 1)
    ]
    nested = dict(zip(dotted, values[layout.count :], strict=True))
    values = [
        f"coalesce({each}, {nested[key]})" if key in nested else each
        for key, each in zip(layout.keys, values, strict=False)
    ]
    columns = [f"nullif({value}, '') AS {item(at)}" for at, value in enumerate(values)]
    return f"(SELECT {', '.join(columns)} FROM ({cut}))"


def _pointer(steps: list[str]) -> str:
    return literal("".join("/" + step.replace("~", "~0").replace("/", "~1") for step in steps))


def _unambiguous(lines: str, usual_keys: list[str], paths: list[str]) -> str:
    """The same lines. It gives up on an object with a key twice, and on a list on the way to one of the paths."""
    holders = [_pointer(each.split(".")) for each in sorted(paths_above(paths))]
    keys = ["json_keys(line) AS keys", *(f"json_keys(line, {each}) AS keys{at}" for at, each in enumerate(holders))]
    # Comparing takes a fifth of the time of counting.
    usual = f"keys = [{', '.join(map(literal, usual_keys))}]"
    tests = [f"CASE WHEN {usual} THEN false ELSE list_unique(keys) < len(keys) END"]
    for at, holder in enumerate(holders):
        is_list = f"json_array_length(line, {holder}) > 0"
        tests.append(f"CASE WHEN len(keys{at}) = 0 THEN {is_list} ELSE list_unique(keys{at}) < len(keys{at}) END")
    checked = f"CASE WHEN {' OR '.join(tests)} THEN error('irregular') ELSE line END"
    return f"(SELECT {checked} AS line FROM (SELECT line, {', '.join(keys)} FROM {lines}))"
