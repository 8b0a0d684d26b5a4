"""Files of fixed widths: SUFFIX=FIX, as text or binary, and FORMAT ALPHA."""

import re

from agentsrv.data.connectors.base import FileFormat, InputFile, Source
from agentsrv.data.connectors.text.binary import binary_layout, is_binary
from agentsrv.data.connectors.text.described import encoding_of, text_source
from agentsrv.data.connectors.text.fixed import LENGTH_DIGITS, Fixed
from agentsrv.data.connectors.text.records import open_text
from agentsrv.data.core.workspace import Workspace
from agentsrv.state import FileDef
from fexlang.errors import Code, FexError
from fexlang.synonyms.model import Field, Synonym

_FIXED_ACTUAL = re.compile(r"[AZ]([0-9]+)(?:\.[0-9]+)?(W(?![A-Z]))?(?!V)[A-Z]*")


class FixedFormat(FileFormat):
    def read(self, synonym: Synonym, file: InputFile, workspace: Workspace) -> Source:
        fields, path, encoding = synonym.segments[0].fields, file.version.path, encoding_of(synonym.codepage)
        if synonym.null_flags or is_binary(fields):
            length = file.filedef.record_length if file.filedef else 0
            return text_source(synonym, file, binary_layout(synonym, path, encoding, length), workspace)
        return text_source(synonym, file, _layout(fields, path, encoding, file.filedef), workspace)


FIXED = FixedFormat()


def _layout(fields: tuple[Field, ...], path: str, encoding: str, filedef: FileDef | None) -> Fixed:
    widths, counted = [], []
    for field in fields:
        found = _FIXED_ACTUAL.fullmatch(field.actual)
        if not field.actual:
            raise FexError(
                Code.BAD_SYNONYM, f"the field {field.name} needs an ACTUAL format, such as A10, for its width"
            )
        if not found:
            message = f"{field.name} has ACTUAL={field.actual}, which a FIX file cannot have; text is An, AnW or Zn"
            raise FexError(Code.NOT_SUPPORTED, message)
        widths.append(int(found[1]) + LENGTH_DIGITS * bool(found[2]))
        counted.append(bool(found[2]))
    length = filedef.record_length if filedef and filedef.fixed else 0
    if length:
        with open_text(path, encoding) as file:
            length = 0 if re.search("[\r\n]", file.read(length + 1)) else length
    needs_digits = any(field.usage.numeric and field.name and not field.missing for field in fields)
    return Fixed(tuple(widths), tuple(counted), encoding, length, skips_blank_lines=needs_digits)
