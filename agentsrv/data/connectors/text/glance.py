"""Proves a small delimited file plain with one pattern, in a tenth of the time that a query takes to plan."""

import re
from collections.abc import Sequence
from functools import lru_cache

from agentsrv.data.connectors.text.datafile import DataFile
from agentsrv.data.connectors.text.decoding import Decoder
from agentsrv.data.connectors.text.delimited import Delimited
from agentsrv.data.connectors.text.record_shapes import suits
from agentsrv.data.connectors.text.records import item

_MOST_BYTES = 1 << 16


def is_plain(file: DataFile, decoders: tuple[Decoder, ...]) -> bool:
    """Whether every record is regular and has a value, and every item is plain. False leaves the question open."""
    layout = file.layout
    if file.version.size > _MOST_BYTES or not isinstance(layout, Delimited):
        return False
    try:
        with open(file.version.path, encoding=layout.encoding, newline="") as opened:
            text = opened.read()
    except UnicodeError:
        return False
    end = "\r\n" if "\r" in text else "\n"
    pattern = _pattern(layout, decoders, end)
    return bool(pattern and pattern.fullmatch(text.removesuffix(end) + end))


@lru_cache(maxsize=64)
def _pattern(layout: Delimited, decoders: Sequence[Decoder], end: str) -> re.Pattern[str] | None:
    if layout.skip or not suits(layout):
        return None
    between = re.escape(layout.delimiter)
    text = rf'(?! )[^{between}"\r\n]*+(?<! )' + r'|"(?! )[^"\r\n]*+(?<! )"' * bool(layout.enclosure)
    shapes: dict[str, str | None] = dict.fromkeys(map(item, range(layout.count)), text)
    shapes |= {decoder.item: decoder.plain_shape(text) for decoder in decoders}
    if None in shapes.values():
        return None
    header = f"(?:{text})(?:{between}(?:{text})){{{layout.count - 1}}}{end}" * layout.header
    record = f'(?![{between}"]*{end})' + between.join(f"(?:{shape}|)" for shape in shapes.values()) + end
    return re.compile(f"{header}(?:{record})++")
