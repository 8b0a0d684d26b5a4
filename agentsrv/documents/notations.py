"""Writes a diagram for other programs to lay out: as Mermaid, and as DOT."""

import re

from agentsrv.documents.diagram import ARROW_COLOURS, Arrow, Box, Diagram, printable, shortened

_LONGEST_LINE = 60
_DASHED = ("FAILED", "ENDED")


def mermaid(diagram: Diagram) -> str:
    lines = []
    for number, box in enumerate(diagram.boxes):
        heading, *rest = map(_for_mermaid, _lines(box))
        label = "<br>".join([f"<b>{heading}</b>", *rest])
        shape = '[("{}")]' if box.kind == "data" else '[["{}"]]' if box.repeats else '("{}")'
        lines.append(f"n{number}{shape.format(label)}:::{_class(box)}")
    for arrow in diagram.arrows:
        label = f'|"{_for_mermaid(shortened(arrow.label, _LONGEST_LINE))}"|' if arrow.label else ""
        lines.append(f"n{arrow.source} {'-.->' if arrow.condition in _DASHED else '-->'}{label} n{arrow.target}")
    colours = {_class(box): box.colour for box in diagram.boxes}
    lines += (f"classDef {name} stroke:{colour},stroke-width:2px" for name, colour in colours.items())
    return "\n  ".join(["flowchart TD", *lines])


def dot(diagram: Diagram) -> str:
    lines = [
        f"graph [label={_for_dot(diagram.title)}, labelloc=t, fontname=Helvetica]",
        "node [shape=box, style=rounded, fontname=Helvetica, fontsize=11]",
        "edge [fontname=Helvetica, fontsize=9]",
    ]
    for number, box in enumerate(diagram.boxes):
        looks = [f"label={_for_dot(*_lines(box))}", f"tooltip={_for_dot(*box.tooltip.splitlines())}"]
        looks.append(f'color="{box.colour}"')
        if box.repeats:
            looks.append("peripheries=2")
        if box.optional:
            looks.append('style="rounded,dashed"')
        lines.append(f"n{number} [{', '.join(looks)}]")
    lines += map(_dot_edge, diagram.arrows)
    return "\n  ".join(["digraph {", *lines]) + "\n}"


def _dot_edge(arrow: Arrow) -> str:
    looks = f'label={_for_dot(arrow.label)}, color="{ARROW_COLOURS[arrow.condition]}"'
    if arrow.condition in _DASHED:
        looks += ", style=dashed"
    return f"n{arrow.source} -> n{arrow.target} [{looks}]"


def _lines(box: Box) -> list[str]:
    lines = (box.title, box.name, *box.lines, ", ".join(box.badges))
    return [shortened(line, _LONGEST_LINE) for line in lines if line] or [""]


def _class(box: Box) -> str:
    return "handler" if box.on_error else box.kind


def _for_mermaid(text: str) -> str:
    """Escape a label: Mermaid reads HTML, Markdown, mathematics and directives in it, so all signs become entities.

    It looks for the `$$` of mathematics after it has read those, so a space of no width parts the two.
    """
    text = printable(text).replace("$", "$\N{ZERO WIDTH SPACE}")
    return re.sub(r"[^\w ,./'=-]|(?<![^\W_])_|_(?![^\W_])", lambda sign: f"#{ord(sign[0])};", text)


def _for_dot(*lines: str) -> str:
    """Quote and escape a label, since Graphviz reads entities and backslashes even inside quotes."""
    escaped = (printable(line[:1000]).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines)
    return '"' + "\\n".join(escaped) + '"'
