"""Opens a fixed-format file by its segments, once it is known how its records are set apart."""

from agentsrv.data.connectors.base import InputFile, Source
from agentsrv.data.connectors.segments.blocks import Framing, has_blocks
from agentsrv.data.connectors.segments.fixed_file import FixedFile
from agentsrv.data.connectors.segments.layout import RecordType, record_types
from agentsrv.data.connectors.text.binary import is_big_endian, is_binary, refuse_misdescribed, refuse_varying_records
from agentsrv.data.connectors.text.with_master import encoding_of, habits_of
from agentsrv.data.core.workspace import Workspace
from fexlang.errors import Code, FexError
from fexlang.synonyms.model import Field, Synonym


def open_segments(synonym: Synonym, file: InputFile, kind: str, length: int, workspace: Workspace) -> Source:
    """`kind` is F, V or VB where the file is known to have such records. `length` is its LRECL, if that is known."""
    types, encoding = record_types(synonym), encoding_of(synonym.codepage)
    stored = [item.field for each in types for shape in each.shape.family() for item in shape.items]
    refuse_misdescribed(stored, file.version.path, encoding)
    framing = _framing(types, stored, file.version.path, encoding, kind, length)
    if framing.kind == "F":
        refuse_varying_records(synonym, file.version.path, framing.length)
    habits = habits_of(synonym, workspace, padded=not is_binary(stored))
    return FixedFile(file, framing, types, habits, workspace, big_endian=is_big_endian(synonym)).sources(synonym)


def _framing(
    types: tuple[RecordType, ...], stored: list[Field], path: str, encoding: str, kind: str, length: int
) -> Framing:
    extent = max(each.shape.extent for each in types)
    if kind in ("V", "VB"):
        longest = max((each.shape.extent for each in types if each.shape.has_redefinitions), default=0)
        return Framing("VB" if kind == "VB" and has_blocks(path) else "V", encoding, longest)
    if not kind and not is_binary(stored):
        return Framing("lines", encoding, extent)
    sizes = {each.shape.fixed_size and each.shape.extent for each in types}
    if not length and (len(sizes) > 1 or 0 in sizes):
        message = "these records differ in length; give RECFM=V, or RECFM=F and LRECL=n, in the Master File or FILEDEF"
        raise FexError(Code.BAD_SYNONYM, message)
    if 0 < length < max(sizes):
        raise FexError(Code.BAD_SYNONYM, f"the fields take {max(sizes)} bytes, and LRECL is {length}")
    return Framing("F", encoding, length or extent)
