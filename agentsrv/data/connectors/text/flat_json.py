"""Proves by sifting that a large file of JSON lines is just as its Master says, so that it needs no checks in SQL."""

from msgspec import structs

from agentsrv.data.connectors.text import record_shapes, shapes
from agentsrv.data.connectors.text.cache import remembered
from agentsrv.data.connectors.text.datafile import DataFile
from agentsrv.data.connectors.text.decoding import Decoder
from agentsrv.data.connectors.text.json_records import Json
from agentsrv.data.connectors.text.records import SAMPLE_RECORDS
from agentsrv.data.connectors.text.surveys import Survey
from agentsrv.data.core.workspace import Workspace
from fexlang.formats import Kind


def of_flat_json(file: DataFile, decoders: tuple[Decoder, ...], workspace: Workspace) -> Survey | None:
    """Arrow cannot check JSON as it reads, and DuckDB takes three times as long if it has to."""
    layout = file.layout
    if not (isinstance(layout, Json) and file.is_worth_sifting):
        return None

    def is_flat() -> bool:
        """Whether each text is a string, and each other value is plain."""
        from agentsrv.data.connectors.text.sifting import sift  # it loads Arrow

        keys = layout.keys_in(file.version.path, SAMPLE_RECORDS)
        as_it_is = structs.replace(file, layout=Json(tuple(keys)))
        if not (as_it_is.is_worth_sifting and keys.keys() >= set(layout.keys)):
            return False
        read = {layout.keys[decoder.position]: decoder for decoder in decoders}
        wanted = [_shape(read[key], is_string) if key in read else None for key, is_string in keys.items()]
        pattern = record_shapes.flat_json(list(keys), list(filter(keys.get, keys)), wanted)
        return sift(as_it_is, [], lambda _: pattern, workspace) is not None

    if not remembered(workspace, file.version, ("flat", layout, decoders), bool, is_flat):
        return None
    return Survey(True, frozenset(each.item for each in decoders if each.field.usage.kind is not Kind.TEXT), flat=True)


def _shape(decoder: Decoder, is_string: bool) -> str | None:
    usage = decoder.field.usage
    if usage.kind is Kind.TEXT:
        return None if is_string else shapes.NOTHING
    if not decoder.can_be_cast or decoder.habits.decimal_mark != ".":
        return shapes.NOTHING
    if usage.temporal:
        return decoder.iso_shape if is_string else shapes.NOTHING
    if usage.kind is Kind.FLOAT:
        return shapes.JSON_NUMBER
    whole, decimals = decoder.most_digits
    return shapes.number(whole, range(decimals + 1)) if whole > 0 else shapes.NOTHING
