"""Matches a header with a synonym."""

from collections.abc import Iterable, Sequence
from itertools import islice

from agentsrv.data.connectors.text.records import Record
from fexlang.errors import Code, FexError
from fexlang.synonyms.model import Field, field_name

USUAL_DELIMITERS = ("\t", ";", "|", ",")
"""In a tie the earlier wins, since commas also stand in numbers and text."""
MOST_TITLE_ROWS = 30


def named_header(fields: Sequence[Field], rows: Iterable[Record]) -> Record | None:
    """The first of the opening rows that names all the fields. What stands above it is a title, or remarks."""
    own = [_spellings(field) for field in fields if field.name]
    # With one field, a value could be taken for its name.
    for row in islice(rows, MOST_TITLE_ROWS if len(own) > 1 else 0):
        titles = set(map(field_name, row.items))
        if all(spellings & titles for spellings in own):
            return row
    return None


def positions_by_header(fields: Sequence[Field], titles: Sequence[str]) -> tuple[int, ...] | None:
    """Each field's column, if the header holds all the names in another order. None if columns go by position."""
    names = [field_name(title) for title in titles]
    own = [_spellings(field) for field in fields]
    strays = [
        (position, name)
        for position, name in enumerate(names)
        if not (position < len(own) and name in own[position]) and any(name in each for each in own)
    ]
    positions: list[int] = []
    for field in fields:
        spellings = filter(None, map(field_name, (field.name, field.alias)))
        found = (at for name in spellings for at, title in enumerate(names) if title == name and at not in positions)
        positions.append(next(found, -1))
    if all(position >= 0 for position, field in zip(positions, fields, strict=True) if field.name):
        spare = len(without_spare_items(titles)) > len(fields)
        return tuple(positions) if strays or spare else None
    if not strays:
        return None
    absent = ", ".join(
        field.name for position, field in zip(positions, fields, strict=True) if position < 0 and field.name
    )
    position, name = strays[0]
    message = f"the header has {name} in column {position + 1}, not where the synonym has it, and it lacks {absent}"
    raise FexError(Code.RECORD_UNREADABLE, message)


def _spellings(field: Field) -> set[str]:
    return {field_name(field.name), field_name(field.alias)} - {""}


def without_spare_items(items: Sequence[str]) -> Sequence[str]:
    end = len(items)
    while end and not items[end - 1]:
        end -= 1
    return items[:end]
