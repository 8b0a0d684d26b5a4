"""The format that holds the values of two others, for columns that are joined, appended or loaded."""

from msgspec import structs

from fexlang.formats import MAXIMUM_NUMBER_WIDTH, UNDECIDED, DataType, Format, Kind, parse_format, text_format

_NUMBER_LETTERS = {Kind.INTEGER: "I", Kind.PACKED: "P", Kind.FLOAT: "D"}


def wider_format(one: Format, other: Format) -> Format:
    """A format that holds the values of both; text, if they have no kind in common."""
    if one == other or UNDECIDED in (one, other):
        return other if one == UNDECIDED else one
    wider, marked = _wider(one, other), max(one, other, key=lambda each: bool(each.why_text))
    data_types = {one.data_type, other.data_type}
    if data_types == {DataType.BYTES, DataType.UTF8_BYTES}:
        data_types = {DataType.BYTES}
    wider = wider.typed_as(data_types.pop() if len(data_types) == 1 else None).for_values_of((one, other))
    if not (one.inferred and other.inferred):
        return wider
    return structs.replace(wider, inferred=marked.inferred, why_text=marked.why_text)


def _wider(one: Format, other: Format) -> Format:
    if one.numeric and other.numeric:
        letter = max(_NUMBER_LETTERS[one.kind], _NUMBER_LETTERS[other.kind], key="IPD".index)
        decimals = max(one.decimals, other.decimals)
        whole = max(each.width - each.decimals - bool(each.decimals) for each in (one, other))
        return parse_format(
            f"{letter}{min(whole + decimals + bool(decimals), MAXIMUM_NUMBER_WIDTH)}"
            + (f".{decimals}" if decimals else "")
        )
    if one.temporal and other.temporal:
        return max(one, other, key=lambda each: (each.kind is Kind.DATETIME, each.width))
    varying = one.varying or other.varying or one.kind is not other.kind
    return text_format(max(one.display_width, other.display_width), varying=varying)
