"""Finds a file's delimiter and header, and matches a header with a synonym."""

import re
from collections import Counter
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from itertools import islice, takewhile

from msgspec import structs

from agentsrv.data.connectors.text.delimited import Delimited
from agentsrv.data.connectors.text.records import SAMPLE_RECORDS, Record, open_text
from fexlang.errors import Code, FexError
from fexlang.synonyms.model import Field, field_name

USUAL_DELIMITERS = ("\t", ";", "|", ",")
"""In a tie the earlier wins, since commas also stand in numbers and text."""
_MOST_TITLE_ROWS = 30
_SAMPLE_CHARACTERS = 1 << 18
_A_VALUE = re.compile(r"(?!(19|20)\d\d$)[-+]?[\d.,/: -]*\d")
_COMMA_NUMBER = re.compile(r"-?[\d. ]*\d(,\d+)?")


def field_names(titles: Sequence[str]) -> list[str]:
    """A column with no title is named by its position, and a repeated name gets a number."""
    wanted = [field_name(title) or f"FIELD_{position}" for position, title in enumerate(titles, 1)]
    names: dict[str, None] = {}
    taken = set(wanted)
    for name in wanted:
        number, unique = 1, name
        while unique in names or (number > 1 and unique in taken):
            number += 1
            unique = f"{name}_{number}"
        names[unique] = None
    return list(names)


def sample_of(rows: Generator[Record, None, None]) -> list[Record]:
    with closing(rows):
        return [record for record in islice(rows, SAMPLE_RECORDS) if record.fault or any(record.items)]


def settle_dialect(path: str, given: Delimited) -> tuple[Delimited, list[Record]]:
    """The layout that fits most of the first records, and those records. A delimiter that is `given` stands."""
    with open_text(path, given.encoding) as file:
        lines = list(enumerate(file.readlines(_SAMPLE_CHARACTERS)[: SAMPLE_RECORDS * 5], 1))
    content = "".join(line for _, line in lines)
    delimiters = [given.delimiter] if given.delimiter else [each for each in USUAL_DELIMITERS if each in content]
    layouts = [structs.replace(given, delimiter=delimiter) for delimiter in delimiters or [","]]
    # Files with tabs mostly leave their text unenclosed, so that it may start with a quote.
    layouts += [structs.replace(layouts[0], enclosure="")] if layouts[0].delimiter == "\t" else []
    samples = [(layout, sample_of(record for record in layout.split(iter(lines)))) for layout in layouts]
    layout, sample = max(samples, key=lambda pair: _fit(pair[1]))
    if not given.delimiter and sample and len(titles_of(sample)) == 1:
        decimals = all(_COMMA_NUMBER.fullmatch(record.text.strip()) for record in sample[1:])
        layout = structs.replace(given, delimiter=";" if decimals else ",")
        sample = sample_of(record for record in layout.split(iter(lines)))
    return layout, sample


def header_of(sample: list[Record]) -> Record:
    """The first row, unless it and perhaps others are a title or remarks above a row that looks like a header."""
    widths = Counter(len(_without_spare_items(record.items)) for record in sample[-len(sample) // 2 :])
    width = max(widths, key=lambda width: (widths[width], width))
    data_above = False
    for position, record in enumerate(sample[:_MOST_TITLE_ROWS]):
        filled = [title for title in record.items if title]
        if record.fault or len(filled) < width - (not record.items[0]):
            continue
        if any(map(_A_VALUE.fullmatch, filled)):
            data_above = True
            continue
        if not position:
            return record
        above, heads = sample[position - 1], _heads_values(record, sample[position + 1 :])
        set_apart = record.line > above.line + above.text.count("\n") + 1
        remark = sum(map(bool, above.items)) <= max(width // 2, 1)
        if (set_apart and heads) if data_above else (set_apart or heads or remark):
            return record
    return sample[0]


def titles_of(sample: list[Record]) -> list[str]:
    """The header's items. Empty ones at its end count only if there are values below them."""
    header = header_of(sample)
    used = max(len(_without_spare_items(record.items)) for record in sample if record.line >= header.line)
    return list(header.items[:used])


def named_header(fields: Sequence[Field], rows: Iterable[Record]) -> Record | None:
    """The first of the opening rows that names all the fields. What stands above it is a title, or remarks."""
    own = [_spellings(field) for field in fields if field.name]
    # With one field, a value could be taken for its name.
    for row in islice(rows, _MOST_TITLE_ROWS if len(own) > 1 else 0):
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
        spare = len(_without_spare_items(titles)) > len(fields)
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


def _fit(sample: list[Record]) -> tuple[bool, int]:
    if not sample:
        return False, 0
    header, count = header_of(sample), len(titles_of(sample))
    rows = [record for record in sample if record.line >= header.line and not record.fault]
    return count > 1, sum(len(_without_spare_items(record.items)) <= count <= len(record.items) for record in rows)


def _heads_values(record: Record, below: list[Record]) -> bool:
    """Whether some column has nothing but numbers or dates below this row."""
    rows = list(takewhile(lambda row: len(row.items) == len(record.items), below[:20]))
    return any(all(map(_A_VALUE.fullmatch, column)) for column in zip(*(row.items for row in rows), strict=True))


def _without_spare_items(items: Sequence[str]) -> Sequence[str]:
    end = len(items)
    while end and not items[end - 1]:
        end -= 1
    return items[:end]
