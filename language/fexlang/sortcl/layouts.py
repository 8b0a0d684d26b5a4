"""Lays out a record: how each field is shown, and where it stands."""

from collections.abc import Sequence

from msgspec import structs

from fexlang.errors import Code
from fexlang.sortcl.expressions import Scope
from fexlang.sortcl.nodes import Field, Texts, fault, refuse
from fexlang.sortcl.spelling import joined, literal
from fexlang.sortcl.values import MOMENT_TYPES, NUMBER_TYPES, Value
from fexlang.sortcl.writing import sign

Item = Field | Texts

_DEFAULT_DECIMALS = 2
_PLACING = ("POSITION", "SIZE", "SEPARATOR")


def derived_in(items: Sequence[Item]) -> dict[str, Field]:
    return {item.name.upper(): item for item in items if isinstance(item, Field) and item.value and item.name}


def written(items: Sequence[Item]) -> list[Item]:
    """Keep the items that are written. Among placed fields, an unplaced derived one is only a step of arithmetic."""
    if not any(map(_is_placed, items)):
        return list(items)
    return [item for item in items if isinstance(item, Texts) or not item.value or _is_placed(item)]


def _is_placed(item: Item) -> bool:
    return isinstance(item, Field) and any(option in item.options for option in _PLACING)


def shown_fields(scope: Scope, fields: list[Field]) -> dict[str, Value]:
    """The fields of an /INREC, as the action and the outputs see them."""
    values = {}
    for field in fields:
        value = scope.field(field)
        type = field.type or value.type
        if type in NUMBER_TYPES and "PRECISION" in field.options:
            value = structs.replace(value.rounded(int(field.options["PRECISION"])), text=_digits(field, value))
        elif type not in NUMBER_TYPES:
            text, size = _converted(value, type), field.count("SIZE")
            text = f"RPAD({text}, {size}, ' ')" if size and not field.options.get("SEPARATOR") else text
            value = structs.replace(value, text=text, padded=value.padded or text.startswith("RPAD("))
        values[field.name.upper()] = scope.rows.stored(field.name, structs.replace(value, type=type))
    return values


def typed(scope: Scope, field: Field) -> str:
    """Give a field's SQL in its own type, for a table or a worksheet, where a blank is missing."""
    value = scope.field(field)
    type, decimals = field.type or value.type, field.count("PRECISION")
    if type in NUMBER_TYPES:
        decimals = 0 if decimals is None and type == "WHOLE_NUMBER" else decimals
        return value.rounded(decimals).number
    return value.as_moment(type) if type in MOMENT_TYPES else f"NULLIF({value.trimmed()}, '')"


def record_text(scope: Scope, items: Sequence[Item], separator: str = "", *, csv: bool = False, end: str = "") -> str:
    """Give the SQL for a record's text. `separator` is for fields that have no place at all."""
    items = written(items)
    fields = [item for item in items if isinstance(item, Field)]
    if len(fields) == len(items) and all("POSITION" in field.options for field in fields):
        items = sorted(fields, key=lambda field: field.count("POSITION") or 0)
    pieces: list[str] = []
    width = item_number = 0
    loose = ""
    """A text of no fixed width that was written last, and may need filling."""
    for item in items:
        with scope.within(item):
            if isinstance(item, Texts):
                text, length = _data(scope, item)
                pieces.append(text)
                width, loose = width + (length or 0), text if length is None else ""
                continue
            own = "" if _is_placed(item) else separator
            between = "," if csv else own
            between = sign(item.options["SEPARATOR"], "SEPARATOR") if "SEPARATOR" in item.options else between
            position, text = item.count("POSITION"), _shown(scope, item, between, csv)
            if between:
                position = position or item_number + 1
                if position <= item_number:
                    raise fault(f"POSITION={position} is taken, or comes before that of an earlier field")
                pieces.append(literal(between * (position - max(item_number, 1))))
                item_number = position
            elif position and "SEPARATOR" not in item.options and (gap := position - 1 - width) > 0:
                if loose:
                    loose = scope.rows.column("ITEM", loose)
                    pieces[-1] = f"RPAD({loose}, CAST(GREATEST(LENGTH({loose}), {gap}) AS INTEGER), ' ')"
                else:
                    pieces.append(literal(" " * gap) if gap < 12 else f"REPEAT(' ', {gap})")
                width += gap
            elif position and position <= width and len(fields) == len(items) and "SEPARATOR" not in item.options:
                refuse(f"a field at POSITION={position}, over the one before it,")
            pieces.append(text)
            width, loose = width + (item.count("SIZE") or 0), "" if "SIZE" in item.options else text
    return _listed([*pieces, literal(end)])


def _listed(pieces: list[str]) -> str:
    """Concatenate pieces of SQL: on several lines if they are long, each with the separator before it."""
    text = joined(pieces)
    if len(text) <= 90:
        return text
    lines = [""]
    for piece in (piece for piece in pieces if piece != "''"):
        if lines[-1] and len(lines[-1]) + len(piece) > 90:
            lines.append("")
        lines[-1] += f" {piece},"
    return "CONCAT(\n " + "\n ".join(lines).rstrip(",") + ")"


def _data(scope: Scope, data: Texts) -> tuple[str, int | None]:
    """Give the SQL for a /DATA's text, and its length if that is known."""
    if len(data.values) != 1:
        raise fault("/DATA takes one value")
    parts = getattr(data.values[0], "parts", None)
    known = parts is not None and all(isinstance(part, str) for part in parts)
    return scope.value(data.values[0]).as_text(), sum(map(len, parts or ())) if known else None


def _shown(scope: Scope, field: Field, between: str, csv: bool) -> str:
    value, size = scope.field(field), field.count("SIZE")
    is_number = (field.type or value.type) in NUMBER_TYPES
    text = _digits(field, value, scope) if is_number else _converted(value, field.type)
    if "LEFT_ALIGN" in field.options or "RIGHT_ALIGN" in field.options:
        text = f"TRIM({text})"
    if size and between and "FILL" not in field.options:
        text = text if is_number else f"LEFT({text}, {size})"
    elif size:
        text = _fitted(scope, field, text, size, is_number)
    frame = sign(field.options.get("FRAME", ""), "FRAME")
    # Digits need no quotes, unless they have commas or the separator could be among them.
    is_plain = is_number and not _is_grouped(field, value) and text != value.text and between in (",", ";", "|", "\t")
    if frame or (csv and not is_plain):
        quote, text = frame or '"', scope.rows.column(field.name, text)
        framed = f"CONCAT({literal(quote)}, REPLACE({text}, {literal(quote)}, {literal(quote * 2)}), {literal(quote)})"
        needs = f"""CONTAINS({text}, {literal(between)}) OR REGEXP_MATCHES({text}, '["\\r\\n]')"""
        return framed if frame else f"CASE WHEN {needs} THEN {framed} ELSE {text} END"
    return text


def _fitted(scope: Scope, field: Field, text: str, size: int, is_number: bool) -> str:
    """Pad a field to its SIZE. Longer text is cut, but a number never is."""
    fill = sign(field.options.get("FILL", " "), "FILL")
    if len(fill) != 1:
        raise fault("FILL is one character")
    to_right = "RIGHT_ALIGN" in field.options or (is_number and "LEFT_ALIGN" not in field.options)
    if is_number:
        text = scope.rows.column(f"{field.name}_SHOWN", text)
    filled = f"{'LPAD' if to_right else 'RPAD'}({text}, {size}, {literal(fill)})"
    if not is_number:
        return filled
    if fill == "0" and to_right:
        filled = f"REGEXP_REPLACE({filled}, '^(0*)-', '-\\1')"
    opening = literal(f"(FOC{Code.RESULT_DOES_NOT_FIT.value}) {field.name or 'a field'}: ")
    refusal = f"ERROR(CONCAT({opening}, {text}, ' is too wide for SIZE={size}'))"
    return f"CASE WHEN LENGTH({text}) > {size} THEN {refusal} ELSE {filled} END"


def _converted(value: Value, type: str) -> str:
    if type in MOMENT_TYPES and value.type in MOMENT_TYPES and type != value.type:
        return f"COALESCE(CAST({value.as_moment(type)} AS VARCHAR), '')"
    return value.as_text()


def _is_grouped(field: Field, value: Value) -> bool:
    return (field.type or value.type) == "CURRENCY" or "MILL" in field.options


def _digits(field: Field, value: Value, scope: Scope | None = None) -> str:
    """Give the SQL for a number's text. One that the layout asks nothing new of is copied as it was spelt."""
    type, decimals = field.type or value.type, field.count("PRECISION")
    grouped = _is_grouped(field, value)
    if decimals is None and value.text and value.type == type and not (grouped or "SIZE" in field.options):
        return value.text
    if decimals is None:
        decimals = 0 if "WHOLE_NUMBER" in (type, value.type) and type != "CURRENCY" else _DEFAULT_DECIMALS
    exact = value.rounded(decimals)
    text = f"CAST({exact.number if value.shows_blank else exact.or_zero()} AS VARCHAR)"
    if grouped:
        text = scope.rows.column(f"{field.name}_DIGITS", text) if scope else text
        whole = f"REVERSE(REGEXP_REPLACE(REVERSE(SPLIT_PART({text}, '.', 1)), '(\\d{{3}})\\B', '\\1,', 'g'))"
        text = f"{whole} || RIGHT({text}, {decimals + 1})" if decimals else whole
        text = f"REGEXP_REPLACE({text}, '^(-?)', '\\1$')" if type == "CURRENCY" else f"({text})"
    return f"COALESCE({text}, '')" if value.shows_blank else text
