"""Reads each /INFILE into rows: its fields, its selection and its /INREC."""

import posixpath

from msgspec import structs

from fexlang.sortcl import non_records
from fexlang.sortcl.expressions import Scope, count_in
from fexlang.sortcl.job import Job, Section, table_in
from fexlang.sortcl.layouts import derived_in, record_text, shown_fields
from fexlang.sortcl.nodes import Field, Join, fault, refuse
from fexlang.sortcl.rows import Rows
from fexlang.sortcl.spelling import literal, template
from fexlang.sortcl.tables import column_of, column_text, query_answer, table_synonym
from fexlang.sortcl.values import OPEN_SCALE, Origin, Value
from fexlang.sortcl.worksheets import worksheet
from fexlang.sortcl.writing import LINE, Synonym, Writer, access_sign, sign

RECORD = ""
"""The name of the whole record among the fields."""

_CHECKED_TYPES = ("NUMERIC", "WHOLE_NUMBER")


def key_name(job: Job, key: Field) -> str:
    """Name the field that a key sorts by. A key that gives its own position instead gets a name made up."""
    return f"KEY#{job.keys.index(key) + 1}" if "POSITION" in key.options else key.name.upper()


def layout_of(job: Job, section: Section) -> list[Field]:
    """List an input's fields. Inputs that are not joined share theirs, so only one of them needs to list them."""
    fields = {field.name.upper(): field for field in section.fields}
    if not isinstance(job.action, Join):
        for other in job.inputs:
            fields |= {each.name.upper(): each for each in other.fields if each.name.upper() not in fields}
    return list(fields.values())


def inrec_of(job: Job, section: Section) -> Section:
    """The section whose /INREC, if it has one, applies to this input."""
    if section.inrec or isinstance(job.action, Join):
        return section
    return next((other for other in reversed(job.inputs) if other.inrec), section)


def alias_of(section: Section, path: str) -> str:
    stem = posixpath.splitext(posixpath.basename(path.replace("\\", "/")))[0]
    table = table_in(path)
    return section.text("ALIAS") or (table[0].rpartition(".")[2] if table else stem)


def scan(job: Job, section: Section, path: str, writer: Writer) -> Rows:
    """All the records of one file or table, after those that /INSKIP passes over in a file."""
    names = [field.name.upper() for field in section.fields]
    for index, field in enumerate(section.fields):
        if not field.name or names.index(names[index]) != index:
            raise fault("each field of an input needs a name of its own", field)
    fields = [field for field in layout_of(job, section) if field.value is None]
    fields += [structs.replace(key, name=key_name(job, key)) for key in job.keys if "POSITION" in key.options]
    writer.remark(section.head, f"Input {path}")
    if "QUERY" in section.settings and not table_in(path):
        raise fault("/QUERY needs an input with a DSN", section.settings["QUERY"])
    if table_in(path) or section.process == "XLSX":
        return _table(section, path, fields, writer)
    return _file(section, path, fields, writer)


def prepare(job: Job, section: Section, path: str, rows: Rows, writer: Writer) -> None:
    """Select the records, and give them the layout that the action sees."""
    scope, alias = Scope(rows, job.conditions, writer), alias_of(section, path).upper()
    rows.fields |= {f"{alias}.{name}": value for name, value in rows.fields.items() if name}
    scope.own = derived_in(layout_of(job, section))
    if not _skips_lines(section):
        scope.keep_slice(section.settings.get("INSKIP"), None, after_header=section.process == "CSV")
    scope.keep_selected(section.filters, rows.checks)
    scope.keep_slice(None, section.settings.get("INCOLLECT"))
    rows.fields |= {name: rows.stored(name, scope.field(field)) for name, field in scope.own.items()}
    inrec = inrec_of(job, section).inrec
    scope.own = derived_in(inrec)
    if inrec or RECORD not in rows.fields:
        layout = inrec or list(layout_of(job, section))
        shown = shown_fields(scope, [item for item in layout if isinstance(item, Field)])
        rows.fields[RECORD] = rows.stored("RECORD", Value(text=record_text(scope, layout, "\t")))
        if inrec:
            hidden = {name: value for name, value in rows.fields.items() if not name or name.startswith("KEY#")}
            rows.fields = hidden | {name.removeprefix(f"{alias}."): value for name, value in shown.items()}
    rows.fields |= {f"{alias}.{name}": value for name, value in rows.fields.items() if name and "." not in name}


def _skips_lines(section: Section) -> bool:
    """Whether the synonym does the work of /INSKIP, so that a header is never taken for numbers."""
    return section.process not in ("ODBC", "XLSX") and not section.text("INSKIP").startswith("$")


def _file(section: Section, path: str, fields: list[Field], writer: Writer) -> Rows:
    is_csv, skip = section.process == "CSV", section.settings.get("INSKIP")
    delimiter = _the_one(fields, "SEPARATOR") or ("," if is_csv else "")
    frame = _the_one(fields, "FRAME") or ('"' if is_csv else "")
    skipped = int(count_in(skip)) if skip and _skips_lines(section) else 0
    # A record that the input leaves out, such as a trailer, need not hold numbers or separators: see non_records.py.
    checks_numbers = not section.filters and _skips_lines(section)
    options = {
        "DELIMITER": delimiter and access_sign(delimiter),
        "ENCLOSURE": delimiter and frame and access_sign(frame),
        "HEADER": "YES" if is_csv else "",
        "SKIP_ROWS": max(skipped - is_csv, 0),
        "BARE_LINES": "YES" if delimiter and section.filters else "",
    }
    access = "".join(f"{name}={value}, " for name, value in options.items() if value)
    synonym = writer.synonym(section.head, alias_of(section, path), path, access)
    rows, columns = Rows(writer.namer, synonym.name), {}
    rows.order = [writer.namer("SEQ")]
    start, items, lines_above = 1, dict[int, str](), max(skipped, is_csv)
    for field in fields:
        by_item = is_csv or bool(field.options.get("SEPARATOR"))
        position, size = field.count("POSITION") or start, field.count("SIZE")
        start = position + (1 if by_item else size or 0)
        alias = f"ITEM_{position}" if by_item else f"COLUMNS_{position}" + (f"_{position + size - 1}" if size else "")
        value = Value(type=field.type or "ASCII", padded=not by_item)
        value = structs.replace(value, origin=_origin(field.name, path, rows, lines_above))
        if {"LEFT_ALIGN", "RIGHT_ALIGN"} & field.options.keys():
            refuse("aligning a field of an input", field, "align it in /INREC")
        if field.options.get("FRAME") and not by_item:
            refuse("a FRAME on an input's field with no SEPARATOR", field)
        if value.type in _CHECKED_TYPES and checks_numbers:
            value = _with_number(value, field, alias, synonym, writer)
            columns[value.number] = value.number
        name = writer.namer(field.name.upper() + ("_TEXT" if value.number else ""))
        synonym.fields[name] = f"ALIAS={alias}, USAGE=A255V"
        synonym.spare |= {name} if value.number else set()
        columns[name] = f"LEFT({name}, {size})" if by_item and size and not value.numeric else name
        rows.fields[field.name.upper()] = structs.replace(value, text=name)
        items |= {position: name} if by_item else {}
    record = writer.namer("RECORD")
    synonym.spare.add(record)
    synonym.fields[record], rows.fields[RECORD] = f"ALIAS={LINE}, USAGE=A255V", Value(text=record)
    origin = _origin("", path, rows, lines_above)
    if section.filters and max(items, default=1) > 1:
        rows.checks.append(non_records.bare_line(record, items[max(items)], delimiter, frame, origin))
    figures = [value.text for value in rows.fields.values() if value.type in _CHECKED_TYPES]
    if is_csv and figures and not checks_numbers:
        column = writer.namer("IS_TOTALS")
        columns[column] = non_records.is_totals(record, figures)
        rows.checks.append(non_records.total_row(column, record, origin, section.head, writer))
    rows.select(alias_of(section, path) + "_read", {rows.order[0]: "ROW_NUMBER() OVER ()", **columns, record: record})
    return rows


def _origin(name: str, path: str, rows: Rows, skipped: int = 0) -> Origin:
    return Origin(literal(name), ((literal(template(path, escapes=False)), int(skipped)),), rows.order[0])


def _with_number(value: Value, field: Field, alias: str, synonym: Synonym, writer: Writer) -> Value:
    """Give a value its number as a field of the synonym, so that a bad one is reported with its line in the data."""
    name, scale = writer.namer(field.name.upper()), field.count("PRECISION")
    is_narrow = scale is not None and scale <= 4 and (field.count("SIZE") or 0) <= 18 and (scale or field.count("SIZE"))
    scale = (0 if field.type == "WHOLE_NUMBER" else OPEN_SCALE) if scale is None else scale
    usage = f"P{15 if is_narrow else 33}" + (f".{scale}" if scale else "")
    synonym.fields[name] = f"ALIAS={alias}, USAGE={usage}, MISSING=ON"
    return structs.replace(value, number=name, scale=scale)


def _the_one(fields: list[Field], option: str) -> str:
    signs = {sign(field.options[option], option): field for field in reversed(fields) if field.options.get(option)}
    if len(signs) > 1:
        refuse(f"an input with more than one {option}", next(iter(signs.values())))
    return next(iter(signs), "")


def _table(section: Section, path: str, fields: list[Field], writer: Writer) -> Rows:
    alias, table, query = alias_of(section, path), table_in(path), section.settings.get("QUERY")
    if not fields:
        raise fault("a table or a worksheet needs its /FIELD statements", section.head)
    positions = [field.count("POSITION") or index for index, field in enumerate(fields, 1)]
    if not table:
        source, columns = worksheet(section, path, alias, list(zip(fields, positions, strict=True)), writer)
    elif query:
        columns, items = [f"_{n}" for n in positions], ", ".join(f"_{n + 1}" for n in range(max(positions)))
        source = f"(SELECT * FROM {query_answer(writer, query, alias, table[1])}) AS answer({items})"
    else:
        source, columns = table_synonym(writer, section.head, alias, *table), [column_of(field) for field in fields]
    rows = Rows(writer.namer, source)
    rows.order = [writer.namer("SEQ")]
    texts = {writer.namer(field.name.upper()): column_text(name) for field, name in zip(fields, columns, strict=True)}
    for field, name in zip(fields, texts, strict=True):
        rows.fields[field.name.upper()] = Value(
            text=name, type=field.type or "ASCII", origin=_origin(field.name, path, rows)
        )
    rows.select(alias + "_read", {rows.order[0]: "ROW_NUMBER() OVER ()", **texts})
    return rows
