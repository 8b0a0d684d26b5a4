"""Draws a diagram as text: each box under those that it comes after, with a rail down from each of them."""

import heapq

from agentsrv.documents.diagram import Arrow, Box, Diagram

MOST_RAILS = 16
"""With more, they are left out. A box says in words what it comes after, unless a rail from the one above does."""

_JOINTS = {(True, True): "┼┴", (True, False): "┤╯", (False, True): "├╰"}
"""By whether the line goes on to the left and to the right: for a rail that goes on down, and for one that ends."""


def as_text(diagram: Diagram) -> str:
    order = _in_order(diagram)
    into: dict[int, list[Arrow]] = {box: [] for box in order}
    for arrow in diagram.arrows:
        into[arrow.target].append(arrow)
    drawn = _rails(order, into) or [("●", "")] * len(order)
    width = max((len(row) for row, _ in drawn), default=0)
    lines = [diagram.title, ""] if diagram.title else []
    previous, beside = -1, ""
    for number, (row, below) in zip(order, drawn, strict=True):
        is_plain = [(arrow.source, arrow.label) for arrow in into[number]] == [(previous, "")] and "│" in beside
        heading, *rest = _words(diagram.boxes[number], [] if is_plain else into[number], diagram)
        previous, beside = number, below
        lines.append(f"{row:{width}}  {heading}")
        lines += (f"{below:{width}}    {line}" for line in rest)
    return "\n".join(lines)


def _words(box: Box, arrows: list[Arrow], diagram: Diagram) -> list[str]:
    badges = f"[{', '.join(box.badges)}]" if box.badges else ""
    heading = "  ".join(filter(None, (box.name, box.title, badges)))
    earlier = (diagram.boxes[arrow.source].name + (f" ({arrow.label})" if arrow.label else "") for arrow in arrows)
    after = [f"after {', '.join(earlier)}"] if arrows else []
    return [heading, *box.lines, *after, *([f"note: {box.note}"] if box.note else [])]


def _in_order(diagram: Diagram) -> list[int]:
    """Order the boxes as written, but each after what it waits for. A loop is entered at its first box."""
    waiting = [0] * len(diagram.boxes)
    following: list[list[int]] = [[] for _ in waiting]
    for arrow in diagram.arrows:
        waiting[arrow.target] += 1
        following[arrow.source].append(arrow.target)
    heap = sorted((count > 0, box) for box, count in enumerate(waiting))
    order: dict[int, None] = {}
    while heap:
        if (box := heapq.heappop(heap)[1]) not in order:
            order[box] = None
            for target in following[box]:
                waiting[target] -= 1
                if not waiting[target]:
                    heapq.heappush(heap, (False, target))
    return list(order)


def _rails(order: list[int], into: dict[int, list[Arrow]]) -> list[tuple[str, str]] | None:
    """Draw the rails for each box: on its own row, and on the row beside its further lines."""
    rows = {box: row for row, box in enumerate(order)}
    last_needed = {arrow.source: rows[box] for box in order for arrow in into[box] if rows[arrow.source] < rows[box]}
    rails: list[int | None] = [None] * MOST_RAILS
    drawn = []
    for row, box in enumerate(order):
        sources = {arrow.source for arrow in into[box]}
        joined = [column for column, source in enumerate(rails) if source in sources]
        ending = [column for column in joined if last_needed[rails[column] or 0] == row]
        if not ending and None not in rails:
            return None
        own = ending[0] if ending else rails.index(None)
        left, right = min([own, *joined]), max([own, *joined])
        cells = []
        for column, source in enumerate(rails):
            if column == own:
                sign = "●"
            elif column in joined:
                sign = _JOINTS[column > left, column < right][column in ending]
            else:
                sign = "│" if source is not None else "─" if left < column < right else " "
            cells.append(sign + ("─" if left <= column < right else " "))
        for column in ending:
            rails[column] = None
        rails[own] = box if box in last_needed else None
        drawn.append(("".join(cells).rstrip(), " ".join(" " if each is None else "│" for each in rails).rstrip()))
    return drawn
