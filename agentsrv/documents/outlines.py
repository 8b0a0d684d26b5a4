"""The diagram of any procedure: its flow; else the order of its calls; else where its data comes from and goes."""

from collections.abc import Callable

from msgspec.structs import replace

from agentsrv.documents.call_order import chain_diagram
from agentsrv.documents.catalog import Document
from agentsrv.documents.diagram import Arrow, Box, Diagram, flow_diagram
from agentsrv.documents.fragments import Use, data_uses, fragments


def diagram_of(document: Document) -> Diagram | None:
    if document.flow:
        diagram = flow_diagram(document.flow)
    else:
        found = fragments(document)
        calls = {use.how for fragment in found for use in fragment.uses if use.role == "calls"}
        uses = [use for use, part in data_uses(found) if part != "work file"]
        # A data procedure that only includes its settings is better shown by its data.
        diagram = _lineage(document, uses) if uses and calls <= {"-INCLUDE"} else chain_diagram(document, found)
    return _fit_to_show(diagram, document.shown) if diagram.boxes else None


def _lineage(document: Document, uses: list[Use]) -> Diagram:
    boxes, arrows = [Box(document.name, "action", note=document.introduction)], []
    groups: dict[tuple[bool, str], list[Use]] = {}
    for use in uses:
        groups.setdefault((use.role == "writes", use.written.upper()), []).append(use)
    for (is_written, _), alike in groups.items():
        arrows.append(Arrow(0, len(boxes), "NEXT") if is_written else Arrow(len(boxes), 0, "NEXT"))
        path, hows = alike[0].written_path, tuple(dict.fromkeys(use.how for use in alike))
        boxes.append(Box(alike[0].written, "data", lines=(path,) if path else (), options=hows))
    return Diagram("", tuple(boxes), tuple(arrows))


def _fit_to_show(diagram: Diagram, shown: Callable[[str], str]) -> Diagram:
    boxes = (
        replace(
            box,
            **{name: shown(getattr(box, name)) for name in ("name", "title", "note")},
            **{name: tuple(map(shown, getattr(box, name))) for name in ("lines", "options", "details")},
        )
        for box in diagram.boxes
    )
    arrows = (replace(arrow, test=shown(arrow.test)) for arrow in diagram.arrows)
    return Diagram(shown(diagram.title), tuple(boxes), tuple(arrows))
