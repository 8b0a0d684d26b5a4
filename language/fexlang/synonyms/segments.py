"""What a Master File says about several segments in one file: record types, repeating groups and redefinitions."""

import re
from decimal import Decimal, InvalidOperation

from msgspec import Struct

from fexlang.errors import Code, FexError
from fexlang.parsing import unquote
from fexlang.synonyms.model import Field, Segment, Synonym

MOST_LEVELS = 16
MOST_OCCURRENCES = 32_767
VARIABLE = "VARIABLE"
FOCUS_SUFFIXES = ("FOC", "XFOCUS")
_DELIMITED_SUFFIXES = ("COM", "COMT", "TAB", "TABT", "DFIX")
_NESTED_SUFFIXES = ("JSON", "JSONL", "XML", "PARQUET")
_WORD = re.compile(r"'(?:[^']|'')*'|\S+")


class Accepted(Struct, frozen=True):
    """The values of a RECTYPE or a MAPVALUE, as ranges. A single value is both ends of one."""

    ranges: tuple[tuple[str, str], ...] | tuple[tuple[Decimal, Decimal], ...]

    def has(self, text: str) -> bool:
        for low, high in self.ranges:
            if isinstance(low, str) and isinstance(high, str):
                if low <= text.rstrip(" ") <= high:
                    return True
            elif (number := _number(text)) is not None and Decimal(low) <= number <= Decimal(high):
                return True
        return False


def own_segments(synonym: Synonym) -> tuple[Segment, ...]:
    """Those that are stored in its own file."""
    return tuple(segment for segment in synonym.segments if not segment.attribute("CRFILE"))


def record_type(segment: Segment) -> Field | None:
    """Its RECTYPE field. One whose alias cannot be its value, as in a HOLD file, is an ordinary field."""
    field = next((field for field in segment.fields if field.name == "RECTYPE"), None)
    if field is None or field.accept:
        return field
    is_a_name = field.alias.upper() in ("", "RECTYPE") or re.fullmatch("E[0-9]{2,}", field.alias)
    return None if is_a_name else field


def map_value(segment: Segment) -> Field | None:
    return next((field for field in segment.fields if field.name == "MAPVALUE" and occurs(segment)), None)


def map_field(segment: Segment) -> Field | None:
    return next((field for field in segment.fields if field.alias.upper() == "MAPFIELD"), None)


def is_order(field: Field, segment: Segment) -> bool:
    """Whether the field numbers a segment's occurrences, and so is not in the file."""
    return field.alias.upper() == "ORDER" and bool(occurs(segment))


def stored_fields(*segments: Segment) -> list[Field]:
    """Those that take room in the file."""
    pairs = ((field, segment) for segment in segments for field in segment.fields)
    return [field for field, segment in pairs if not is_order(field, segment) and field is not map_value(segment)]


def occurs(segment: Segment) -> str:
    """A number, a field's name or VARIABLE. Empty for a segment that is a record of its own."""
    return segment.attribute("OCCURS").upper()


def most_occurrences(segment: Segment) -> int:
    """Its MAX_OCCURS, or 0."""
    written = segment.attribute("MAX_OCCURS")
    if written and not (is_counted(segment) and re.fullmatch("[1-9][0-9]{0,8}", written)):
        raise _fault(segment, f"has MAX_OCCURS={written}; that is a number from 1, and goes with OCCURS=field")
    return int(written or 0)


def is_counted(segment: Segment) -> bool:
    """Whether a field tells how often it occurs."""
    return occurs(segment) not in ("", VARIABLE) and not occurs(segment).isdecimal()


def is_dummy(segment: Segment) -> bool:
    """Whether it is a root that stands for the file, above record types that are unrelated."""
    return segment.name == "DUMMY" and not any(field.name for field in segment.fields)


def field_named(name: str, segment: Segment) -> Field | None:
    named = [field for field in segment.fields if field.name == name.upper()]
    return next(iter(named or [field for field in segment.fields if field.alias.upper() == name.upper()]), None)


def ancestors(segment: Segment, synonym: Synonym) -> list[Segment]:
    """The segments above it, the nearest first."""
    found = [segment]
    for each in reversed(synonym.segments[: synonym.segments.index(segment)]):
        if each.name == found[-1].parent:
            found.append(each)
    return found[1:]


def counter(segment: Segment, synonym: Synonym) -> tuple[Segment, Field]:
    """The field that its OCCURS names, in a segment above it in the same record."""
    for above in ancestors(segment, synonym):
        if field := field_named(occurs(segment), above):
            if field.usage.temporal:
                raise _fault(segment, f"has OCCURS={field.name}, which is no number")
            return above, field
        if not occurs(above):
            break
    if any(field.name == occurs(segment) for field in synonym.virtual_fields):
        raise _fault(segment, "has a DEFINE as its OCCURS, which is not supported", Code.NOT_SUPPORTED)
    raise _fault(segment, f"has OCCURS={occurs(segment)}, but no segment above it in its record has that field")


def accepted(field: Field) -> Accepted:
    words = [word for word in _WORD.findall(field.accept) if word.upper() != "OR"]
    if len(words) == 3 and words[1].upper() == "TO":
        texts = [(unquote(words[0]), unquote(words[2]))]
    else:
        texts = [(each, each) for each in (list(map(unquote, words)) or [field.alias])]
    if not field.usage.numeric:
        return Accepted(tuple((low.rstrip(" "), high.rstrip(" ")) for low, high in texts))
    if any(_number(each) is None for pair in texts for each in pair):
        raise FexError(Code.BAD_SYNONYM, f"{field.name} is a number, and {field.accept or field.alias} is none")
    return Accepted(tuple((Decimal(low), Decimal(high)) for low, high in texts))


def check_segments(synonym: Synonym) -> None:
    """Fail if its own segments cannot be read as they are described."""
    segments = own_segments(synonym)
    if synonym.suffix in _DELIMITED_SUFFIXES and any(map(record_type, segments)):
        message = f"RECTYPE is not supported with SUFFIX={synonym.suffix}; give the field another name, and test it"
        raise FexError(Code.NOT_SUPPORTED, message)
    if segments and segments[0] is not synonym.segments[0]:
        raise _fault(segments[0], "is not supported: if the first has a CRFILE, all must have one", Code.NOT_SUPPORTED)
    if segments and occurs(segments[0]):
        raise _fault(segments[0], "is the root, and so cannot have OCCURS")
    if segments[1:] and synonym.suffix not in ("FIX", *FOCUS_SUFFIXES, *_NESTED_SUFFIXES):
        reason = (
            f"is not supported: with SUFFIX={synonym.suffix}, each one after the first must name a synonym with CRFILE"
        )
        raise _fault(segments[1], reason, Code.NOT_SUPPORTED)
    for position, segment in enumerate(segments[1:], 1):
        earlier = [each.name for each in segments[:position]]
        if segment.name in earlier:
            raise _fault(segment, "is declared twice")
        if segment.parent not in earlier:
            raise _fault(segment, "needs an earlier segment of the same file as its PARENT")
        if len(ancestors(segment, synonym)) >= MOST_LEVELS:
            raise _fault(segment, f"is too deep; a file may have {MOST_LEVELS} levels", Code.NOT_SUPPORTED)
        if synonym.suffix in _NESTED_SUFFIXES:
            _check_list(segment, synonym)
    if synonym.suffix == "FIX":
        for segment in segments:
            _check_in_record(segment, synonym)


def _check_list(segment: Segment, synonym: Synonym) -> None:
    path, (parent, *higher) = segment.option("RECORDS"), ancestors(segment, synonym)
    if not path:
        raise _fault(
            segment, "is not supported without the path of its list, as RECORDS in the Access File", Code.NOT_SUPPORTED
        )
    if higher and not path.startswith(f"{parent.option('RECORDS')}."):
        raise _fault(segment, f"needs a RECORDS that starts with its parent's, {parent.option('RECORDS')}")
    if segment.is_unique:
        raise _fault(segment, "is a list, and so cannot have SEGTYPE=U")
    if stray := next((each for each in segment.fields if not f"{each.alias}.".startswith(f"{path}.")), None):
        raise _fault(segment, f"has the field {stray.name}, whose ALIAS must be its whole path, such as {path}.key")


def _check_in_record(segment: Segment, synonym: Synonym) -> None:
    above, count, position = ancestors(segment, synonym), occurs(segment), segment.attribute("POSITION")
    for field in filter(None, (record_type(segment), map_value(segment))):
        accepted(field)
    most_occurrences(segment)
    if not count:
        has_types = sum(not occurs(each) for each in own_segments(synonym)) > 1
        if has_types and not record_type(segment) and (above or not is_dummy(segment)):
            raise _fault(segment, "needs OCCURS, or a RECTYPE field with its value as the ALIAS or in ACCEPT")
        if position or (above and occurs(above[0])):
            raise _fault(segment, "needs OCCURS, since it lies within its parent's record")
        return
    if is_dummy(above[0]):
        raise _fault(segment, "has OCCURS, but its parent is no record")
    if count.isdecimal() and not 1 <= int(count) <= MOST_OCCURRENCES:
        raise _fault(segment, f"has OCCURS={count}; the number is 1 to {MOST_OCCURRENCES:,}")
    if segment.is_unique and count != "1":
        raise _fault(segment, "has SEGTYPE=U, and so needs OCCURS=1")
    if is_counted(segment):
        counter(segment, synonym)
    if position and not count.isdecimal():
        raise _fault(segment, "has a POSITION, and so needs a number as its OCCURS")
    if position and not (position.isdecimal() and int(position)) and not field_named(position, above[0]):
        raise _fault(segment, f"has POSITION={position}, but its parent has no such field")
    if map_value(segment) and not map_field(above[0]):
        raise _fault(segment, "has a MAPVALUE, but its parent has no field with ALIAS=MAPFIELD")


def _number(text: str) -> Decimal | None:
    try:
        return number if (number := Decimal(text)).is_finite() else None
    except InvalidOperation:
        return None


def _fault(segment: Segment, why: str, code: Code = Code.BAD_SYNONYM) -> FexError:
    return FexError(code, f"the segment {segment.name} {why}")
