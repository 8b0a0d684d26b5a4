"""Puts the shapes of items together into a pattern for a record, which matches only regular ones on a single line."""

import json
import re
from collections.abc import Collection, Sequence

from agentsrv.data.connectors.text.delimited import Delimited
from agentsrv.data.connectors.text.shapes import JSON_NUMBER, NOTHING, Shape

Shapes = Sequence[Shape | None]
"""For each item. None allows any."""

_HEX = "[0-9a-fA-F]"
_JSON_LETTER = rf'[^"\\\x00-\x20]|\\["\\/nrt]|\\u(?:00[a-fA-F]{_HEX}|0[1-9a-fA-F]{_HEX}{{2}}|[1-9a-cA-C]{_HEX}{{3}})'
_JSON_PAIR = rf"\\u[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}}"
_JSON_STRING = rf'"(?:{_JSON_LETTER}| |{_JSON_PAIR})*"'


def suits(layout: Delimited) -> bool:
    """Whether a pattern can stand for its rules."""
    usual_signs = layout.delimiter in (",", ";", "|", "\t") and layout.enclosure in ("", '"')
    return usual_signs and layout.count > 1 and not (layout.skips_totals or layout.record_delimiter)


def delimited(layout: Delimited, shapes: Shapes, filled: int) -> str:
    """The item at `filled` may not be empty, so no empty row matches."""
    between, items = re.escape(layout.delimiter), []
    for position, shape in enumerate(shapes):
        bare = _item(shape, rf"[^{between}{layout.enclosure} \r\n\x00\x1a]")
        choices = [bare.replace(f"[{layout.delimiter}]", NOTHING)]
        if layout.enclosure:
            choices.append('"(?:' + _item(shape, r'[^" \r\n\x00]|""') + ')"')
        choices += ["", layout.enclosure * 2] * (position != filled)
        items.append(f"(?:{'|'.join(choices)})")
    return between.join(items)


def flat_json(keys: Sequence[str], strings: Collection[str], shapes: Shapes) -> str:
    """An object with the first of the keys and any of the others, in their order. `strings` are those that have one."""
    members = []
    for key, shape in zip(keys, shapes, strict=True):
        value = _json_string(shape) if key in strings else _json_bare(shape)
        members.append(f"{re.escape(json.dumps(key, ensure_ascii=False))} ?: ?(?:{value}|null)")
    return rf"\{{ ?{members[0]}{''.join(f'(?:, ?{member})?' for member in members[1:])} ?\}}"


def _item(shape: Shape | None, letter: str) -> str:
    """`letter` is any character but a blank."""
    if shape is None:
        return f"(?:{letter}| )+"
    if isinstance(shape, str):
        return shape
    return f"(?:{letter})" + f"(?:(?:{letter}| ){{0,{shape - 2}}}(?:{letter}))?" * (shape > 1)


def _json_string(shape: Shape | None) -> str:
    if shape is None:
        return _JSON_STRING
    return f'"(?:{_item(shape, _JSON_LETTER)})"' + '|""' * isinstance(shape, int)


def _json_bare(shape: Shape | None) -> str:
    if isinstance(shape, int):
        return "|".join(word for word in ("true", "false") if len(word) <= shape) or NOTHING
    return shape or f"{JSON_NUMBER}|true|false"
