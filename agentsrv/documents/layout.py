"""Places boxes and arrows from top to bottom, with Graphviz. It is given sizes and no text, so it needs no fonts."""

import threading
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from msgspec import Struct

from agentsrv.documents.diagram import Arrow

Point = tuple[float, float]

_MOST_ROUTED_ROWS = 2500
_POINTS_PER_INCH = 72
_graphviz = threading.Lock()  # its layout keeps its state in globals


class Layout(Struct, frozen=True):
    width: float
    height: float
    corners: list[Point]
    """The top left one of each box."""
    curves: list[list[Point]]
    """For each arrow its start, then three points for each cubic Bézier piece."""


def laid_out(sizes: Sequence[Point], arrows: Sequence[Arrow]) -> Layout:
    import pygraphviz

    routed = _worth_routing(len(sizes), arrows)
    with _graphviz:
        graph = pygraphviz.AGraph(directed=True, strict=False, nodesep=0.4, ranksep=0.75, nslimit=20)
        graph.node_attr.update(shape="box", fixedsize="true", label="")
        graph.edge_attr.update(dir="none")
        for number, (width, height) in enumerate(sizes):
            graph.add_node(number, width=width / _POINTS_PER_INCH, height=height / _POINTS_PER_INCH)
        for number in routed:
            graph.add_edge(arrows[number].source, arrows[number].target, key=number)
        graph.layout("dot")
        width, height = map(float, graph.graph_attr["bb"].split(",")[2:])
        centres = [_points(graph.get_node(number).attr["pos"], height)[0] for number in range(len(sizes))]
        curves = {
            int(key): _points(graph.get_edge(*ends, key).attr["pos"], height) for *ends, key in graph.edges(keys=True)
        }
        graph.close()

    def direct(arrow: Arrow) -> list[Point]:
        (x1, y1), (x2, y2) = centres[arrow.source], centres[arrow.target]
        y1, y2 = y1 + sizes[arrow.source][1] / 2, y2 - sizes[arrow.target][1] / 2
        return [(x1, y1), (x1, (y1 + y2) / 2), (x2, (y1 + y2) / 2), (x2, y2)]

    corners = [(x - size[0] / 2, y - size[1] / 2) for (x, y), size in zip(centres, sizes, strict=True)]
    return Layout(width, height, corners, [curves.get(number) or direct(arrow) for number, arrow in enumerate(arrows)])


def _points(text: str | None, height: float) -> list[Point]:
    return [(float(x), height - float(y)) for x, y in (point.split(",") for point in (text or "").split())]


def _worth_routing(boxes: int, arrows: Sequence[Arrow]) -> list[int]:
    """Choose the arrows to route. Graphviz slows steeply with the rows they pass, so a huge diagram loses its longest.

    One arrow into each box is always kept: the one that settles its row.
    """
    earlier: dict[int, list[int]] = {box: [] for box in range(boxes)}
    for arrow in arrows:
        earlier[arrow.target].append(arrow.source)
    rows = dict.fromkeys(earlier, 0)
    try:
        for box in TopologicalSorter(earlier).static_order():
            rows[box] = max((rows[source] + 1 for source in earlier[box]), default=0)
    except CycleError:
        return list(range(min(len(arrows), _MOST_ROUTED_ROWS // 10)))
    kept, reached, room = [], set(), _MOST_ROUTED_ROWS - boxes
    for span, number in sorted((rows[each.target] - rows[each.source], n) for n, each in enumerate(arrows)):
        if arrows[number].target in reached:
            room -= span
        if room >= 0 or arrows[number].target not in reached:
            kept.append(number)
            reached.add(arrows[number].target)
    return sorted(kept)
