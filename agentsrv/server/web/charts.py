"""The geometry of timelines and charts, and a diagram's colours. Pages allow no inline style, so these are SVG."""

import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import NamedTuple
from urllib.parse import quote, urlencode
from xml.etree import ElementTree

from markupsafe import Markup, escape

from agentsrv import api
from agentsrv.durations import duration, seconds_between
from agentsrv.server.web.template_filters import in_tree_order, mark

_LEAST_PERCENT = 0.8
_NARROW_DIAGRAM, _WIDE_DIAGRAM = 620, 900
_PILL_CHARACTER = 6.7
_MOST_CELLS = 10_000


class Axis(NamedTuple):
    start: datetime
    seconds: float

    def bar(self, timed: api.Run | api.Step) -> tuple[str, str]:
        """Give a bar's left edge and width, as percentages."""
        started = timed.started or self.start
        width = min(max(100 * seconds_between(started, timed.ended) / self.seconds, _LEAST_PERCENT), 100)
        left = min(100 * seconds_between(self.start, started) / self.seconds, 100 - width)
        return f"{left:.2f}%", f"{width:.2f}%"


def axis(run: api.Run, step: api.Step | None = None) -> Axis:
    start, end = (step.started, step.ended or run.ended) if step and step.started else (run.started, run.ended)
    start = start or run.submitted
    return Axis(start, max(seconds_between(start, end), 0.001))


class Durations(NamedTuple):
    bars: list[tuple[api.Run, float]]
    """Oldest first, each with its percentage of the longest."""
    longest: float
    usual: float | None
    """The median of those that succeeded."""


def durations(runs: Sequence[api.Run]) -> Durations:
    timed = [(run, seconds_between(run.started, run.ended) if run.started else 0) for run in reversed(runs)]
    longest = max([0.001, *(seconds for _, seconds in timed)])
    bars = [(run, round(max(100 * seconds / longest, 3), 1)) for run, seconds in timed]
    return Durations(bars, longest, _usual(runs))


def _usual(timed: Iterable[api.Run | api.Step]) -> float | None:
    good = [seconds_between(each.started, each.ended) for each in timed if each.started and each.status == "succeeded"]
    return statistics.median(good) if good else None


class GridRow(NamedTuple):
    name: str
    days: list[tuple[api.GridDay, api.Step | None]]

    @property
    def usual(self) -> float | None:
        return _usual(step for _, step in self.days if step)

    def cells(self, with_durations: bool) -> Markup:
        """Write the row's cells. A template takes several times as long over the thousands that a grid has."""
        name, query, cells = escape(self.name), urlencode({"step": self.name}), []
        for day, step in self.days:
            link = ""
            if step and day.run:
                took = duration(step.started, step.ended)
                text = f"{mark(step.status)} {took}" if with_durations else mark(step.status)
                title = f"{day.day}: {name}, {step.status}, {took or 'not started in this run'}"
                link = f'<a class="is-{step.status}" href="/runs/{day.run.id}?{query}" title="{title}">{text}</a>'
            cells.append(f"<td>{link}</td>")
        return Markup("".join(cells))


class GridChart(NamedTuple):
    months: list[tuple[str, int]]
    """Each with its number of days."""
    heights: dict[int, float]
    """Of the runs' bars, as percentages."""
    usual: float | None
    rows: list[GridRow]
    left_out: int
    """How many steps have no row."""


def grid(found: api.Grid) -> GridChart:
    runs = [day.run for day in reversed(found.days) if day.run]
    names = list(dict.fromkeys(step.name for run in runs for step in in_tree_order(run.steps)))
    steps = [{step.name: step for step in day.run.steps} if day.run else {} for day in found.days]
    rows = [
        GridRow(name, [(day, own.get(name)) for day, own in zip(found.days, steps, strict=True)])
        for name in names[: _MOST_CELLS // len(found.days)]
    ]
    months = Counter(day.day.strftime("%b %Y") for day in found.days)
    whole = durations(runs)
    heights = {run.id: height for run, height in whole.bars}
    return GridChart(list(months.items()), heights, whole.usual, rows, len(names) - len(rows))


class Diagram(NamedTuple):
    markup: Markup
    breadth: str
    """A narrow one fits half the page, a medium one is shrunk to fit, and a wide one takes the whole."""


def diagram(
    svg: str, steps: Sequence[api.Step] = (), chosen: str = "", link: Callable[..., str] | None = None
) -> Diagram:
    """Prepare a diagram's SVG for a page. With `steps`, each box shows its step's state and links to it."""
    root = _parsed(svg)
    states = {step.name: step for step in steps}
    for position, group in enumerate(list(root)):
        if link and (step := states.get(group.get("data-step", "").lower())):
            group.set("class", f"step is-{step.status}" + (" chosen" if step.name == chosen else ""))
            _add_pill(group, _step_words(step))
            address = link(step=step.name != chosen and step.name, after=None, open=None)
            label = f"Step {step.name}, {step.status}"
            root[position] = ElementTree.Element("a", {"href": address, "data-stay": "step", "aria-label": label})
            root[position].append(group)
    return _finished(root)


def flow_map(found: api.FlowMap, chosen: str) -> Diagram:
    """Prepare the map for a page: each procedure's box shows how its latest day went, and links to its grid."""
    root = _parsed(found.svg or "")
    procedures = {each.name.upper(): each for each in found.procedures}
    for position, group in enumerate(list(root)):
        if group.get("data-kind") != "data" and (each := procedures.get(group.get("data-step", ""))):
            status = each.latest or "pending"
            group.set("class", f"step is-{status}" + (" chosen" if each.name.upper() == chosen.upper() else ""))
            if each.latest:
                _add_pill(group, f"{mark(status)} {status.replace('_', ' ')}")
            root[position] = ElementTree.Element("a", {"href": f"/grids/{quote(each.name)}", "aria-label": each.name})
            root[position].append(group)
    return _finished(root)


def _parsed(svg: str) -> ElementTree.Element:
    return ElementTree.fromstring(svg.replace(' xmlns="http://www.w3.org/2000/svg"', "", 1))


def _finished(root: ElementTree.Element) -> Diagram:
    width = float(root.get("width", 0))
    breadth = "narrow" if width <= _NARROW_DIAGRAM else "medium" if width <= _WIDE_DIAGRAM else "wide"
    return Diagram(Markup(ElementTree.tostring(root, encoding="unicode")), breadth)


def _step_words(step: api.Step) -> str:
    if step.rows_failed:
        return f"{mark(step.status)} {step.rows_failed:,} of {step.rows or step.rows_done:,} failed"
    if step.rows and step.status == "running":
        return f"{mark(step.status)} {step.rows_done:,} of {step.rows:,}"
    return f"{mark(step.status)} {step.status}"


def _add_pill(group: ElementTree.Element, text: str) -> None:
    box = next(float(box.attrib["width"]) for box in group.iterfind("rect[@class='box']"))
    width = len(text) * _PILL_CHARACTER + 14
    left = min(max(box - width - 8, box / 2 + 8), box - width + 24)  # arrows end at the middle
    pill = ElementTree.SubElement(group, "g", {"class": "state", "transform": f"translate({left:.0f},-10)"})
    ElementTree.SubElement(pill, "rect", width=f"{width:.0f}", height="18", rx="9")
    ElementTree.SubElement(pill, "text", x=f"{width / 2:.0f}", y="13").text = text
