"""A synonym: what a Master File and its Access File say about a source."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from fexlang.errors import Place
from fexlang.formats import Format
from fexlang.nodes import Expression
from fexlang.values import Piece, Value, plain

Attributes = tuple[tuple[str, Value], ...]
"""Names are in capitals and in full."""
LOCAL_CONNECTION = "<local>"
"""As a CONNECTION: this machine's files, or an engine's default connection."""
BLOB = "BLOB"
"""As an ACTUAL: a table gives such a value as text, and the vendor's DATREC file does not hold it."""


class Field(Struct, frozen=True):
    name: str
    """Empty for padding, which no request can reach."""
    usage: Format
    alias: str = ""
    actual: str = ""
    missing: bool = False
    title: str = ""
    description: str = ""
    date_pattern: str = ""
    first_year: int = 0
    """The earliest that two digits in the file can mean, if the synonym says."""
    accept: str = ""
    """For a RECTYPE or a MAPVALUE, its values as they are written."""


class VirtualField(Struct, frozen=True):
    """A DEFINE, COMPUTE or FILTER declaration. In an open synonym, its only variables are those with no value."""

    kind: Literal["DEFINE", "COMPUTE", "FILTER"]
    name: str
    format: Format | None
    expression: Expression
    place: Place
    """Where to report a fault in the expression, whose offsets count into the Master File."""
    missing: bool = False
    needs: Literal["", "SOME", "ALL"] = ""
    with_field: str = ""
    title: str = ""
    holes: tuple[Piece, ...] = ()
    """The outside text in the expression's literals."""
    mandatory: bool = False
    """For a FILTER that every request applies."""


class ViewField(Struct, frozen=True):
    """A name for a field that is declared elsewhere: in a business view's folder, or listed under a CRFILE."""

    name: str
    real_name: str
    segment: str = ""
    """The segment of the real field. If empty, the first that has one of that name."""
    folder: str = ""
    title: str = ""


class View(Struct, frozen=True):
    """A business view."""

    fields: tuple[ViewField, ...] = ()
    comes_first: bool = True
    """Whether a name is looked for here before it is looked for in the segments."""
    hides_others: bool = False


class Segment(Struct, frozen=True):
    name: str
    fields: tuple[Field, ...]
    virtual_fields: tuple[VirtualField, ...] = ()
    type: str = "S0"
    parent: str = ""
    attributes: Attributes = ()
    """Its other attributes in the Master File."""
    access: Attributes = ()
    """Its entry in the Access File."""
    listed: tuple[ViewField, ...] = ()
    """The fields that it takes from its CRFILE, if it names them."""
    other_parents: tuple["Segment", ...] = ()
    """For each PARENT after the first, the segment with the type and the attributes of that join."""

    @property
    def is_unique(self) -> bool:
        """Whether a parent has one instance of it at most."""
        return self.type == "U"

    def attribute(self, name: str) -> str:
        """An attribute from the Master File."""
        return plain(dict(self.attributes).get(name, ""))

    def option(self, name: str, default: str = "") -> str:
        """An attribute from the Access File."""
        return next((plain(value) for key, value in self.access if key == name), default)


class Synonym(Struct, frozen=True):
    label: str
    suffix: str
    segments: tuple[Segment, ...]
    dataset: Value = ""
    codepage: str = ""
    defaults: Attributes = ()
    """The values that VARIABLE declarations give, by name with its ampersands."""
    byte_order: str = ""
    remarks: str = ""
    record_length: int = 0
    """Its LRECL, which may follow the DATASET."""
    null_flags: bool = False
    """Whether a record ends with a byte for each field, which tells if that is missing."""
    view: View = View()
    record_format: str = ""
    """Its RECFM: F, FB, V or VB."""

    @property
    def fields(self) -> Iterator[Field]:
        return (field for segment in self.segments for field in segment.fields)

    @property
    def virtual_fields(self) -> Iterator[VirtualField]:
        return (field for segment in self.segments for field in segment.virtual_fields)


def field_name(title: str) -> str:
    """What a column with this title is called."""
    name = re.sub(r"\W", "_", unicodedata.normalize("NFC", title).strip().upper())
    return f"_{name}" if name[:1].isdigit() else name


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
