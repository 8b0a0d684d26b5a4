"""Writes each target: a file of text, a worksheet or a table."""

import posixpath

from fexlang.sortcl.expressions import Scope
from fexlang.sortcl.functions import formatted
from fexlang.sortcl.inputs import RECORD, inrec_of, layout_of
from fexlang.sortcl.job import Job, Section, table_in
from fexlang.sortcl.layouts import Item, derived_in, record_text, typed, written
from fexlang.sortcl.nodes import Expression, Field, Join, Name, Names, Statement, Text, Texts, fault, refuse
from fexlang.sortcl.rows import PLACE, RANK, TEXT, Rows, Select, Union
from fexlang.sortcl.spelling import joined, literal, quoted
from fexlang.sortcl.summaries import TOTAL, select_rows
from fexlang.sortcl.tables import column_of
from fexlang.sortcl.writing import Writer, sign, word

_CLOCK = {
    "ISO_DATE": "%Y-%m-%d",
    "ISO_TIME": "%H:%M:%S",
    "ISO_TIMESTAMP": "%Y-%m-%d %H:%M:%S",
    "AMERICAN_DATE": "%b/%d/%Y",
    "AMERICAN_TIME": "%I:%M:%S %p",
    "AMERICAN_TIMESTAMP": "%b/%d/%Y %I:%M:%S %p",
}
_NOW = {"CURRENT_DATE": "ISO_DATE", "CURRENT_TIME": "ISO_TIME", "CURRENT_TIMESTAMP": "ISO_TIMESTAMP"}
_LAST = "9223372036854775807"


def targets(job: Job) -> list[list[Section]]:
    """The sections of each target. Those with one path make one file.

    What a second run would double, and what cannot be taken back, comes last: replaced files, tables, appended files.
    """
    found: dict[str, list[Section]] = {}
    for section in job.outputs:
        table = table_in(section.path)
        key = ";".join(table).upper() if table else posixpath.normpath(section.path.replace("\\", "/"))
        found.setdefault(key.lower() if key.lower() == "stdout" else key, []).append(section)
    return sorted(found.values(), key=lambda sections: (_is_appended_file(sections), sections[0].process == "ODBC"))


def _is_appended_file(sections: list[Section]) -> bool:
    return sections[0].process != "ODBC" and any("APPEND" in each.settings for each in sections)


def open_transactions(job: Job, writer: Writer) -> None:
    """Have connections commit only at the end of the job, if anything could fail after a table is loaded."""
    all_targets = targets(job)
    tables = [(sections[0].head, table[1]) for sections in all_targets if (table := table_in(sections[0].path))]
    if len(tables) > 1 or job.statistics or _is_appended_file(all_targets[-1]):
        for head, connection in {connection.upper(): (head, connection) for head, connection in tables}.values():
            writer.write(head, f"ENGINE SQLODBC SET COMMIT_AT_EXIT {word(connection, 'connection')}")


def has_frame(section: Section) -> bool:
    """Whether lines that are no records are to be put in order with them."""
    return section.process == "CSV" or "HEADREC" in section.settings or "FOOTREC" in section.settings


def write_target(job: Job, sections: list[Section], records: Rows, writer: Writer) -> int:
    """Write the commands for one target, and return how many of its rows are no records."""
    head = sections[0].head
    writer.remark(head, f"Output {sections[0].path}")
    modes = {
        word: each.settings[word]
        for each in sections
        for word in ("CREATE", "APPEND", "UPDATE")
        if word in each.settings
    }
    if len(modes) > 1:
        raise fault(f"a target cannot have both /{' and /'.join(modes)}", list(modes.values())[1])
    mode = next(iter(modes.values()), None)
    if mode and mode.word == "UPDATE" and sections[0].process != "ODBC":
        raise fault("/UPDATE needs a table", mode)
    if sections[0].process in ("ODBC", "XLSX"):
        _typed_target(job, sections, mode, records, writer)
        return 0
    parts, frame = [], []
    for section in sections:
        scope, level = _rows_of(job, section, records, writer)
        parts.append((level, scope.rows, {TEXT: _line(job, section, scope)}))
    lowest = min(range(len(parts)), key=lambda index: parts[index][0])
    for index, (section, (level, rows, _)) in enumerate(zip(sections, parts, strict=True)):
        if header := _header(job, section, writer):
            before = "0" if index == lowest else _LAST if level == TOTAL else f"MIN({rows.order[0]})"
            source = ("", ()) if index == lowest else (rows.source, ("HAVING COUNT(*) > 0",))
            frame.append(
                Select(
                    "",
                    source[0],
                    {PLACE: before, RANK: str(_rank(level, index) - 1), TEXT: header},
                    clauses=source[1],
                )
            )
        if footer := section.settings.get("FOOTREC"):
            columns = {PLACE: _LAST, RANK: str(_rank(TOTAL + 1, index)), TEXT: _framing(footer, writer)}
            frame.append(Select("", "", columns))
    has_titles = sections[lowest].process == "CSV" and "HEADREC" not in sections[lowest].settings
    format = "FORMAT VERBATIM HEADER YES" if has_titles else "FORMAT VERBATIM"
    query, destination = _query(parts, frame), _destination(sections[0], mode, format, writer)
    if _is_appended_file(sections) and sum(map(_is_appended_file, targets(job))) > 1:
        name = writer.file_name("lines")
        writer.query(head, query, f"ON TABLE HOLD AS {name}")
        writer.postponed.append((head, [f"SELECT {TEXT} FROM {name}"], destination))
    else:
        writer.query(head, query, destination)
    return len(frame)


def _rank(level: int, index: int) -> int:
    return level * 1000 + 2 * index + 1


def _destination(section: Section, mode: Statement | None, format: str, writer: Writer) -> str:
    if section.path.lower() == "stdout":
        return f"ON TABLE PCHOLD {format}"
    if section.path.lower() == "stderr":
        refuse("writing to stderr", section.head)
    name = writer.file_name(posixpath.basename(section.path.replace("\\", "/")))
    appends = " (APPEND" if mode and mode.word == "APPEND" else ""
    writer.write(section.head, f"FILEDEF {name} DISK {writer.path(section.head, section.path)}{appends}")
    return f"ON TABLE SAVE AS {name} {format}"


def _rows_of(job: Job, section: Section, records: Rows, writer: Writer) -> tuple[Scope, int]:
    scope = Scope(records.branch(), job.conditions, writer)
    scope.own = derived_in(section.items)
    scope.types = {field.name.upper(): field.type for field in section.fields}
    for earlier in job.outputs:
        if earlier is section:
            break
        scope.earlier |= derived_in(earlier.items)
    if section.aggregates and not section.items:
        raise fault("an output with an aggregate needs a /FIELD to show it", section.aggregates[0])
    return scope, select_rows(scope, section)


def _query(parts: list[tuple[int, Rows, dict[str, str]]], frame: list[Select]) -> list[str]:
    """Build the query that merges the layouts' rows, each at the place of the last record that it stands for."""
    if len(parts) == 1 and not frame:
        return parts[0][1].query(parts[0][2])
    steps = {step.name: step for _, rows, _ in parts for step in rows.steps}
    merged, selects = Rows(parts[0][1].namer, "", steps.values()), []
    for index, (level, rows, columns) in enumerate(parts):
        place = {PLACE: _LAST if level == TOTAL else rows.order[0], RANK: str(_rank(level, index))}
        selects.append(Select("", rows.source, place | columns))
    merged.append(Union(merged.namer("all_lines"), selects + frame))
    merged.order, merged.in_order = [PLACE, RANK], False
    return merged.query({name: name for name in parts[0][2]})


def _items(job: Job, section: Section) -> list[Item]:
    """List an output's fields. With none of its own, it has those of the record."""
    if section.items:
        return section.items
    if isinstance(job.action, Join):
        raise fault("after a /JOIN, each output needs its /FIELD statements", section.head)
    items = inrec_of(job, job.inputs[0]).inrec or layout_of(job, job.inputs[0])
    fields = [item for item in written(items) if isinstance(item, Field)]
    if not fields:
        raise fault("this output needs /FIELD statements, under it or under the input", section.head)
    kept = ("TYPE", "PRECISION", "ODEF", "EXT_FIELD", "CDEF", "SDEF")
    return [
        Field("FIELD", each.place, each.line, each.name, None, {o: each.options[o] for o in kept if o in each.options})
        for each in fields
    ]


def _line(job: Job, section: Section, scope: Scope) -> str:
    if section.items or section.process == "CSV" or RECORD not in scope.rows.fields:
        return record_text(scope, _items(job, section), csv=section.process == "CSV", end="\n")
    return joined([scope.rows.fields[RECORD].text, literal("\n")])


def _header(job: Job, section: Section, writer: Writer) -> str:
    if header := section.settings.get("HEADREC"):
        return _framing(header, writer)
    if section.process != "CSV":
        return ""
    fields = [item for item in written(_items(job, section)) if isinstance(item, Field)]
    separator = sign(
        next((each.options["SEPARATOR"] for each in fields if each.options.get("SEPARATOR")), ","), "SEPARATOR"
    )
    titles: dict[int, str] = {}
    for field in fields:
        title = column_of(field)
        title = '"' + title.replace('"', '""') + '"' if separator in title or '"' in title else title
        titles[field.count("POSITION") or max(titles, default=0) + 1] = title
    return literal(separator.join(titles.get(n + 1, "") for n in range(max(titles, default=0))) + "\n")


def _framing(statement: Statement, writer: Writer) -> str:
    assert isinstance(statement, Texts)

    def argument(value: Expression) -> str:
        name = value.name.upper() if isinstance(value, Name) else ""
        if isinstance(value, Text):
            return literal(value.parts)
        if name == "USER":
            variable = writer.variable("USER")
            writer.write(statement, f"-SET {variable} = TRUNCATE(GETUSER('A64'));")
            return f"'{variable}'"
        if _NOW.get(name, name) not in _CLOCK:
            known = ", ".join(("USER", *_CLOCK, *_NOW))
            refuse(f"{name or 'this value'} in /{statement.word}", statement, f"%s takes a text, or one of {known}")
        variable = writer.variable("NOW")
        writer.write(statement, f"-SET {variable} = DT_CURRENT_DATETIME(SECOND);")
        return f"STRFTIME(CAST('{variable}' AS TIMESTAMP), '{_CLOCK[_NOW.get(name, name)]}')"

    return joined(formatted(statement.values[:1], [argument(value) for value in statement.values[1:]]))


def _typed_target(job: Job, sections: list[Section], mode: Statement | None, records: Rows, writer: Writer) -> None:
    head, table = sections[0].head, table_in(sections[0].path)
    layouts, titles = [], dict[str, str]()
    for section in sections:
        for item in (*section.items, *section.settings.values()):
            if isinstance(item, Texts):
                refuse(f"/{item.word} for a table or a worksheet", item)
        scope, level = _rows_of(job, section, records, writer)
        values: dict[str, str] = {}
        for field in written(_items(job, section)):
            assert isinstance(field, Field)
            title = column_of(field)
            if "=" in field.options.get("SDEF", ""):
                refuse("a column's letter in the SDEF of an output", field, "the columns follow the fields' order")
            if not title or title.upper() in values:
                raise fault("each column needs a name of its own", field)
            titles.setdefault(title.upper(), title)
            values[title.upper()] = typed(scope, field)
        layouts.append((level, scope.rows, values))
    names = {key: records.namer(f"{key}_OUT") for key in titles}
    parts = [(level, rows, {names[key]: own.get(key, "NULL") for key in titles}) for level, rows, own in layouts]
    listed = [f"  {names[key]} AS {quoted((title,))}" for key, title in titles.items()]
    if table:
        phrase = (
            f"ON TABLE LOAD {word(table[0], 'table')} IN {word(table[1], 'connection')} {_load_mode(mode, sections)}"
        )
    elif mode and mode.word == "APPEND":
        refuse("/APPEND to a workbook", mode)
    elif ";" in sections[0].path:
        refuse("a sheet or a range in an output", head)
    else:
        phrase = _destination(sections[0], mode, "FORMAT XLSX", writer)
    writer.query(head, _query(parts, []), "PRINT", *listed, phrase)


def _load_mode(mode: Statement | None, sections: list[Section]) -> str:
    if not isinstance(mode, Names):
        return "REPLACE ALLOW EMPTY" if mode and mode.word == "CREATE" else "APPEND"
    columns = {field.name.upper(): column_of(field) for section in sections for field in section.fields}
    keys = ", ".join(word(columns.get(name.upper(), name), "column") for name in mode.names)
    return f"MERGE KEY {keys} WHEN MATCHED UPDATE WHEN NOT MATCHED REJECT"
