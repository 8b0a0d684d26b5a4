"""Draws a diagram as SVG that may stand inside a page with a strict content security policy.

Its looks are presentation attributes, which any rule of a page's style sheet overrides. The classes:

    svg.diagram
      g.edge.succeeded|failed|done|ended|next[.any]     data-from, data-to; its stroke draws the line and the head
      g.label.succeeded|failed|done|ended|next          a rect and a text
      g.step                                            data-step, data-kind
        rect.stack (behind a step that repeats), rect.box, rect.stripe, text.title, text.name, text.detail
        g.badge[.error]                                 a rect and a text
"""

import html
import math
import textwrap
import unicodedata

from msgspec import Struct

from agentsrv.documents.diagram import (
    ARROW_COLOURS,
    Arrow,
    Box,
    Diagram,
    flow_diagram,
    printable,
    shortened,
)
from agentsrv.documents.layout import Point, laid_out
from fexlang.flows.nodes import Flow

_DASHES = {"FAILED": "6 4", "ENDED": "2 4"}
_MONOSPACE = "ui-monospace, SFMono-Regular, Menlo, Consolas, monospace"
_MARGIN, _LEFT, _RIGHT = 16, 20, 14
_COLUMNS, _LONGEST_LABEL = 36, 22
# No font is measured. All but the title is monospace, whose characters are 0.6 of the font's size wide.
_TITLE_CHARACTER, _DETAIL_CHARACTER, _BADGE_CHARACTER = 8.8, 7.25, 6.35


class _Card(Struct):
    """A box's contents, measured from its own top left corner."""

    markup: str
    size: Point


def flow_svg(flow: Flow) -> str:
    return svg(flow_diagram(flow))


def svg(diagram: Diagram) -> str:
    cards = [_card(box) for box in diagram.boxes]
    layout = laid_out([card.size for card in cards], diagram.arrows)
    arrows = list(zip(diagram.arrows, layout.curves, strict=True))
    names = [box.name.upper() for box in diagram.boxes]
    parts = [_edge(arrow, curve, names) for arrow, curve in arrows]
    labelled = [(arrow, _middle(curve)) for arrow, curve in arrows if arrow.label]
    parts += (_label(arrow, middle) for arrow, middle in labelled)
    parts += map(_step, diagram.boxes, cards, layout.corners)
    sides = [x + side * _pill_width(arrow.label[:_LONGEST_LABEL]) for arrow, (x, _) in labelled for side in (-0.5, 0.5)]
    left = round(min([0, *sides])) - _MARGIN
    width, height = round(max([layout.width, *sides])) + _MARGIN - left, round(layout.height) + 2 * _MARGIN
    return _element(
        "svg",
        "\n" + "\n".join(parts) + "\n",
        xmlns="http://www.w3.org/2000/svg",
        class_="diagram",
        viewBox=f"{left} {-_MARGIN} {width} {height}",
        width=width,
        height=height,
        role="group",
        aria_label=diagram.title or "Diagram",
        font_family="system-ui, -apple-system, 'Segoe UI', sans-serif",
    )


def _card(box: Box) -> _Card:
    parts: list[str] = []
    widest, y = 120.0, 8.0

    def write(text: str, most: int, character: float, height: int, **looks: object) -> None:
        nonlocal widest, y
        columns = int(_COLUMNS * _DETAIL_CHARACTER / character * len(text) / max(_columns(text), 1)) or 1
        lines = textwrap.wrap(printable(text[:500]), columns, break_on_hyphens=False)
        if len(lines) > most:
            lines[most - 1 :] = [" ".join(lines[most - 1 :])[: columns - 1] + "…"]
        for line in lines:
            y += height
            widest = max(widest, _columns(line) * character)
            parts.append(_element("text", _escaped(line), x=_LEFT, y=y, **looks))

    heading = box.heading
    character = _TITLE_CHARACTER + 2.5 * sum(letter.isupper() or letter in "mw" for letter in heading) / (
        len(heading) or 1
    )
    write(heading, 3, character, 18, class_="title", font_size=14, font_weight=600, fill="#0f172a")
    small = {"font_size": 12, "font_family": _MONOSPACE}
    if box.title:
        write(box.name, 1, _DETAIL_CHARACTER, 16, class_="name", fill="#64748b", **small)
    y += 3
    for line in box.lines:
        write(line, 2, _DETAIL_CHARACTER, 17, class_="detail", fill="#334155", **small)
    x = math.inf
    for badge in (*box.badges, "note") if box.note else box.badges:
        text = shortened(badge, _COLUMNS)
        width = _pill_width(text)
        if x + width > _COLUMNS * _DETAIL_CHARACTER:
            y += 27 if x == math.inf else 22
            x = 0
        error = badge == "ON ERROR"
        colours = ("#fee2e2", "#b91c1c") if error else ("#eef2f7", "#475569")
        parts.append(
            _element("g", _pill(text, _LEFT + x, y - 18, *colours), class_="badge error" if error else "badge")
        )
        widest = max(widest, x + width)
        x += width + 4
    return _Card("".join(parts), (round(widest) + _LEFT + _RIGHT, y + 13))


def _step(box: Box, card: _Card, corner: Point) -> str:
    width, height = card.size
    outline = {"width": width, "height": height, "rx": 8, "fill": "#ffffff", "stroke": "#b6c0cf", "stroke_width": 1.5}
    parts = (
        _element("title", "\n".join(map(_escaped, box.tooltip.split("\n")))),
        _element("rect", class_="stack", x=5, y=5, **outline) if box.repeats else "",
        _element("rect", class_="box", stroke_dasharray="5 3" if box.optional else None, **outline),
        _element("rect", class_="stripe", x=7, y=10, width=4, height=height - 20, rx=2, fill=box.colour),
        card.markup,
    )
    place = f"translate({_pair(corner)})"
    return _element("g", "".join(parts), class_="step", data_step=box.name.upper(), data_kind=box.kind, transform=place)


def _edge(arrow: Arrow, curve: list[Point], names: list[str]) -> str:
    (x, y), before = curve[-1], _along(curve[-4:], 0.9)
    angle = math.atan2(y - before[1], x - before[0])
    barbs = [(x - 9 * math.cos(angle + turn), y - 9 * math.sin(angle + turn)) for turn in (-0.45, 0.45)]
    line = f"M{_pair(curve[0])}C{' '.join(map(_pair, curve[1:]))}"
    return _element(
        "g",
        _element("path", d=line, fill="none", stroke_dasharray=_DASHES.get(arrow.condition))
        + _element("path", d=f"M{_pair(barbs[0])}L{_pair(curve[-1])} {_pair(barbs[1])}", fill="none"),
        class_=f"edge {arrow.condition.lower()}" + (" any" if arrow.any else ""),
        data_from=names[arrow.source],
        data_to=names[arrow.target],
        stroke=ARROW_COLOURS[arrow.condition],
        stroke_width=1.5,
        stroke_linecap="round",
        stroke_linejoin="round",
    )


def _middle(curve: list[Point]) -> Point:
    piece, share = divmod((len(curve) // 3) / 2, 1)
    return _along(curve[3 * int(piece) :][:4], share)


def _label(arrow: Arrow, middle: Point) -> str:
    x, y = middle
    colour = "#475569" if arrow.condition in ("SUCCEEDED", "NEXT") else ARROW_COLOURS[arrow.condition]
    text = shortened(arrow.label, _LONGEST_LABEL)
    pill = _pill(text, x - _pill_width(text) / 2, y - 9, "#f8fafc", colour)
    return _element("g", _element("title", _escaped(arrow.label)) + pill, class_=f"label {arrow.condition.lower()}")


def _pill(text: str, x: float, y: float, background: str, colour: str) -> str:
    width = _pill_width(text)
    looks = {"text_anchor": "middle", "font_size": 10.5, "font_family": _MONOSPACE, "fill": colour}
    shape = _element("rect", x=x, y=y, width=width, height=18, rx=9, fill=background)
    return shape + _element("text", _escaped(text), x=x + width / 2, y=y + 12.5, **looks)


def _pill_width(text: str) -> float:
    return _columns(text) * _BADGE_CHARACTER + 14


def _along(piece: list[Point], share: float) -> Point:
    """A point of one Bézier piece."""
    weights = [math.comb(3, n) * share**n * (1 - share) ** (3 - n) for n in range(4)]
    x, y = (
        sum(weight * value for weight, value in zip(weights, axis, strict=True)) for axis in zip(*piece, strict=True)
    )
    return x, y


def _columns(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)


def _pair(point: Point) -> str:
    return f"{point[0]:.1f},{point[1]:.1f}"


def _escaped(value: object) -> str:
    return html.escape(printable(str(round(value, 1) if isinstance(value, float) else value)))


def _element(tag: str, markup: str = "", /, **attributes: object) -> str:
    given = ((name.rstrip("_").replace("_", "-"), value) for name, value in attributes.items() if value is not None)
    opening = " ".join((tag, *(f'{name}="{_escaped(value)}"' for name, value in given)))
    return f"<{opening}>{markup}</{tag}>" if markup else f"<{opening}/>"
