"""Describes a file that has no Master, on the spot."""

import os
from collections.abc import Collection, Sequence
from itertools import islice
from typing import Any, Generic, NamedTuple, TypeVar

from msgspec import Struct, structs

from agentsrv.data.connectors.base import InputFile
from agentsrv.data.connectors.text import quick, total_rows
from agentsrv.data.connectors.text.cache import remembered
from agentsrv.data.connectors.text.cells import Cells
from agentsrv.data.connectors.text.datafile import DataFile
from agentsrv.data.connectors.text.decoding import Habits
from agentsrv.data.connectors.text.delimited import Delimited
from agentsrv.data.connectors.text.inference import Found, Guess, Hints, Measures, infer
from agentsrv.data.connectors.text.json_records import Json
from agentsrv.data.connectors.text.quick import json_lines
from agentsrv.data.connectors.text.records import (
    SAMPLE_RECORDS,
    UTF_8,
    checked,
    item,
    looks_like_totals,
)
from agentsrv.data.connectors.text.source import TextSource
from agentsrv.data.connectors.text.spellings import OLD_NOTATIONS, POINT
from agentsrv.data.connectors.text.table_finding import Notes, Start, find_notes, find_start
from agentsrv.data.core.clock import first_year
from agentsrv.data.core.duckdb_session import QueryError, execute
from agentsrv.data.core.file_versions import Version, version_of
from agentsrv.data.core.workspace import Workspace
from fexlang.errors import Code, FexError
from fexlang.formats import UNDECIDED, Format, Kind
from fexlang.secrets import shortened
from fexlang.synonyms.model import Attributes, Field, Segment, Synonym, field_names

MOST_COLUMNS = 2000

_Layout = TypeVar("_Layout")


class Description(Struct, Generic[_Layout], frozen=True):
    layout: _Layout
    fields: tuple[Field, ...]
    notation: str
    doubts: dict[int, str]
    first_line: int = 0
    warnings: tuple[str, ...] = ()


class _Ends(NamedTuple):
    """The settings that say where a table starts and ends."""

    header_row: str
    total_row: str
    footnotes: str


def inferred_source(
    input: InputFile, suffix: str, given: Delimited | Json | Cells, encoding: str, workspace: Workspace
) -> TextSource:
    """`given` is the layout as far as it is known without reading the file. The synonym gets the `suffix`."""
    settings = workspace.state.settings
    notation, order = workspace.setting("CDN"), workspace.setting("DATE_ORDER")
    hints = Hints(
        OLD_NOTATIONS.get(notation, notation) if notation != "OFF" else "",
        order if order != "DEFAULT" else "",
        first_year(workspace.setting) if "DEFCENT" in settings or "YRTHRESH" in settings else None,
    )
    version, shown = input.version, input.shown
    ends = _Ends(*map(workspace.setting, ("HEADER_ROW", "TOTAL_ROW", "FOOTNOTES")))

    def describe() -> Description[Any]:
        if isinstance(given, Json):
            file = DataFile(version, shown, given, encoding)
            return _describe_json(file, structs.replace(hints, notation=POINT), workspace)
        start = find_start(version.path, given, encoding, ends.header_row)
        return _describe_table(DataFile(version, shown, start.layout, encoding), start, ends, hints, workspace)

    kind: Any = Description[type(given)]  # type: ignore[misc]
    description: Description[Any] = remembered(workspace, version, (shown, given, hints, ends), kind, describe)
    source = _source(description, DataFile(version, shown, description.layout, encoding), suffix, workspace)
    source.warnings = description.warnings
    return source


def _describe_table(file: DataFile, start: Start, ends: _Ends, hints: Hints, workspace: Workspace) -> Description[Any]:
    """Settle where the table ends, and describe what lies between. Lines that are left out unasked get a warning."""
    layout, path = start.layout, file.version.path
    hints = structs.replace(hints, semicolons=isinstance(layout, Delimited) and layout.delimiter == ";")
    notes = Notes() if ends.footnotes == "KEEP" else find_notes(path, layout)
    above_notes = structs.replace(layout, notes=len(notes.rows))
    warnings = [file.left_out(start.above, "above the header")] if start.above and ends.header_row == "AUTO" else []
    description = None
    last = None if ends.total_row == "KEEP" else above_notes.last_record(path)
    if last and looks_like_totals(last):
        above = structs.replace(file, layout=structs.replace(above_notes, skips_totals=True))
        rest = _describe(above, start.titles, hints, workspace)
        verdict = total_rows.judge(last, above, _source(rest, above, "", workspace).decoders, workspace)
        if verdict == "doubtful" and ends.total_row != "SKIP":
            raise total_rows.refusal(last, file)
        description = None if verdict == "data" else rest
        if description and ends.total_row != "SKIP":
            place = f"{file.shown}:{file.line_near_end(last)}"
            warnings.append(f"{place}: this row of totals is left out; SET TOTAL_ROW = KEEP reads it")
    if description is None:
        if notes.is_set_apart and notes.could_be_records and ends.footnotes != "SKIP":
            message = (
                f"{shortened(notes.rows[0].text)!r} could be a note below the table or a record; "
                "SET FOOTNOTES = SKIP leaves it out, and SET FOOTNOTES = KEEP reads it"
            )
            raise file.fault(file.line_near_end(notes.rows[0]), message, Code.FILE_AMBIGUOUS)
        table = structs.replace(file, layout=above_notes if notes.is_set_apart else layout)
        description = _describe(table, start.titles, hints, workspace)
    if description.layout.notes and ends.footnotes != "SKIP":
        warnings.append(file.left_out(notes.rows, "below the table"))
    return structs.replace(description, warnings=tuple(warnings))


def typed_rows(path: str, layout: Delimited, titles: Sequence[str], workspace: Workspace) -> TextSource:
    """Rows that a procedure has made. Unlike a file's, they cannot be saved again, so one that is in doubt is text."""
    file, hints = (
        DataFile(version_of(path), workspace.project.relative(path), layout, UTF_8),
        Hints(POINT, lenient=True),
    )
    return _source(_describe(file, titles, hints, workspace), file, "DFIX", workspace)


def _describe_json(file: DataFile, hints: Hints, workspace: Workspace) -> Description[Any]:
    layout, path = file.layout, file.version.path
    assert isinstance(layout, Json)

    first_keys = layout.keys_in(path, SAMPLE_RECORDS)
    if keys := first_keys | dict(sorted(_all_keys(layout, file.version, workspace).items())):
        with_keys = structs.replace(file, layout=structs.replace(layout, keys=tuple(keys)))
        return _describe(with_keys, list(keys), hints, workspace, set(filter(keys.get, keys)))
    hint = "" if layout.whole else "; each line must be one, and a single list belongs in a .json file"
    raise FexError(Code.RECORD_UNREADABLE, f"this file has no JSON object to take the fields' names from{hint}")


def _all_keys(layout: Json, version: Version, workspace: Workspace) -> dict[str, bool]:
    if version.size >= quick.LEAST_BYTES and (lines := json_lines.objects(layout, version.path)):
        members = f"SELECT unnest(json_keys(line)) AS key, unnest(json_type(line, '$.*')) AS type FROM {lines}"
        try:
            query = f"SELECT key, bool_or(type = 'VARCHAR') FROM ({members}) GROUP BY key"
            return dict(execute(workspace, query).fetchall())
        except QueryError as error:
            if not quick.gave_up(error):
                raise
    return layout.keys_in(version.path)


def _describe(
    file: DataFile,
    titles: Sequence[str],
    hints: Hints,
    workspace: Workspace,
    strings: Collection[str] = (),
) -> Description[Any]:
    """`strings` are the titles whose values are strings by the file's own account."""
    layout, path = file.layout, file.version.path
    assert isinstance(layout, Delimited | Json | Cells)
    if len(titles) > MOST_COLUMNS:
        raise FexError(Code.LIMIT_EXCEEDED, f"a file with no Master may have {MOST_COLUMNS:,} columns at most")
    first = (checked(record, file.encoding) for record in islice(layout.records(path), SAMPLE_RECORDS))
    sample = [record for record in first if not record.fault]
    starts = [
        list(dict.fromkeys(filter(None, (row.items[at].strip(" ") for row in sample)))) for at in range(len(titles))
    ]

    def guessed(table: str) -> tuple[list[Guess], str]:
        def measure(measures: Measures) -> Found:
            found = execute(workspace, f"SELECT {', '.join(measures.values())} FROM {table}").fetchall()[0]
            return dict(zip(measures, found, strict=True))

        guesses = [Guess(item(at), list(starts[at]), title not in strings) for at, title in enumerate(titles)]
        return guesses, infer(guesses, measure, hints)

    guesses, notation = file.query_items(guessed, workspace)
    fields, is_json = [], isinstance(layout, Json) and not layout.is_made
    for position, (name, title, guess) in enumerate(zip(field_names(titles), titles, guesses, strict=True)):
        format = _marked(guess, name, "" if hints.lenient else _place_of(guess, position, file), is_json)
        actual = f"A{max(format.display_width, len(guess.date_pattern))}V"
        alias, pattern = " ".join(title.splitlines()), guess.date_pattern
        earliest = (hints.first_year or 0) if "[YY]" in pattern else 0
        fields.append(Field(name, format, alias, actual, True, date_pattern=pattern, first_year=earliest))
    doubts = {at: f"{fields[at].name}: {guess.doubt}" for at, guess in enumerate(guesses) if guess.doubt}
    return Description(layout, tuple(fields), notation, doubts, sample[0].line if sample else 0)


def _place_of(guess: Guess, position: int, file: DataFile) -> str:
    is_text = guess.format is not None and guess.format.kind is Kind.TEXT
    line = file.line_of(position, guess.odd) if guess.odd and is_text else 0
    return f"{file.shown}:{line}" if line else ""


def _marked(guess: Guess, name: str, place: str, is_json: bool) -> Format:
    format = guess.format or UNDECIDED
    if format == UNDECIDED:
        return format
    if format.kind is not Kind.TEXT or not guess.mostly:
        return structs.replace(format, inferred="ON")
    what = "the JSON string " if is_json and not guess.may_be_number and guess.mostly != "DATES" else ""
    why = f"{name} is text, since {place or 'its column'} holds {what}{shortened(guess.odd)!r}"
    return structs.replace(format, inferred=guess.mostly, why_text=why)


def _source(description: Description[Any], file: DataFile, suffix: str, workspace: Workspace) -> TextSource:
    access = _access(description.layout)
    access += (("CDN", description.notation),) if description.notation != POINT else ()
    name = field_names([os.path.splitext(os.path.basename(file.shown))[0]])[0]
    synonym = Synonym(name, suffix, (Segment(name, description.fields, access=access),), file.shown)
    habits = Habits(description.notation)
    source = TextSource(synonym, workspace, file, tuple(range(file.layout.count)), habits, described=True)
    source.doubts = {
        index: file.fault(description.first_line, doubt, Code.FILE_AMBIGUOUS)
        for index, doubt in description.doubts.items()
    }
    return source


def _access(layout: Delimited | Json | Cells) -> Attributes:
    """The Access File that says the same as the layout."""
    if isinstance(layout, Json):
        return ()
    rows = (("HEADER", "YES" if layout.header else "NO"), ("SKIP_ROWS", str(layout.skip or "")))
    totals: Attributes = (("TOTAL_ROW", "SKIP"),) if layout.skips_totals else ()
    totals += (("FOOTNOTES", "SKIP"),) if layout.notes else ()
    if isinstance(layout, Cells):
        return (*layout.access, *rows, *totals)
    signs = (("DELIMITER", layout.delimiter.replace("\t", "TAB")), ("ENCLOSURE", layout.enclosure))
    escape = (("QUOTE_ESCAPE", "BACKSLASH"),) if layout.backslash_escapes else ()
    return (*signs, *escape, *rows, *totals, ("EMPTY_ROWS", "SKIP"))
