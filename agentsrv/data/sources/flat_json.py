"""Proves by sifting that a large file of JSON lines is just as its Master says, so that it needs no checks in SQL."""

from collections.abc import Sequence

from msgspec import structs

from agentsrv.data.sources import record_shapes, shapes
from agentsrv.data.sources.datafile import DataFile
from agentsrv.data.sources.decoding import Decoder
from agentsrv.data.sources.json_records import Json
from agentsrv.data.sources.records import SAMPLE_RECORDS
from agentsrv.data.workspace import Workspace
from fexlang.formats import Kind


def is_flat(file: DataFile, decoders: Sequence[Decoder], workspace: Workspace) -> bool:
    """Whether each text is a string, and each other value is plain. False leaves the question open."""
    layout, path = file.layout, file.version.path
    if not (isinstance(layout, Json) and file.is_worth_sifting):
        return False
    keys = layout.keys_in(path, SAMPLE_RECORDS)
    read = {layout.keys[decoder.position]: decoder for decoder in decoders}
    as_it_is = structs.replace(file, layout=Json(tuple(keys)))
    if not (as_it_is.is_worth_sifting and keys.keys() >= set(layout.keys)):
        return False
    from agentsrv.data.sources.sifting import sift  # it loads Arrow

    strings = {key for key, is_string in keys.items() if is_string}
    wanted = [_shape(read[key], key in strings) if key in read else None for key in keys]
    pattern = record_shapes.flat_json(list(keys), strings, wanted)
    return sift(as_it_is, [], lambda _: pattern, workspace) is not None


def _shape(decoder: Decoder, is_string: bool) -> str | None:
    usage = decoder.field.usage
    if usage.kind is Kind.TEXT:
        return None if is_string else shapes.NOTHING
    if not decoder.can_be_cast or decoder.habits.decimal_mark != ".":
        return shapes.NOTHING
    if usage.temporal:
        return shapes.iso_moment(26 if usage.kind is Kind.DATETIME else 10) if is_string else shapes.NOTHING
    if usage.kind is Kind.FLOAT:
        return shapes.JSON_NUMBER
    whole, decimals = decoder.most_digits
    return shapes.number(whole, range(decimals + 1)) if whole > 0 else shapes.NOTHING
