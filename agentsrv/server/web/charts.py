"""The geometry of timelines and charts, and a diagram's colours. Pages allow no inline style, so these are SVG."""

import statistics
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import NamedTuple
from xml.etree import ElementTree

from markupsafe import Markup

from agentsrv import api
from agentsrv.durations import seconds_between
from agentsrv.server.web.template_filters import mark

_LEAST_PERCENT = 0.8
_NARROW_DIAGRAM, _WIDE_DIAGRAM = 620, 900
_PILL_CHARACTER = 6.7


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
    longest = max(0.001, *(seconds for _, seconds in timed))
    good = [seconds for run, seconds in timed if run.status == "succeeded"]
    bars = [(run, round(max(100 * seconds / longest, 3), 1)) for run, seconds in timed]
    return Durations(bars, longest, statistics.median(good) if good else None)


class Diagram(NamedTuple):
    markup: Markup
    breadth: str
    """A narrow one fits half the page, a medium one is shrunk to fit, and a wide one takes the whole."""


def diagram(
    svg: str, steps: Sequence[api.Step] = (), chosen: str = "", link: Callable[..., str] | None = None
) -> Diagram:
    """Prepare a diagram's SVG for a page. With `steps`, each box shows its step's state and links to it."""
    root = ElementTree.fromstring(svg.replace(' xmlns="http://www.w3.org/2000/svg"', "", 1))
    states = {step.name: step for step in steps}
    for position, group in enumerate(list(root)):
        if link and (step := states.get(group.get("data-step", "").lower())):
            group.set("class", f"step is-{step.status}" + (" chosen" if step.name == chosen else ""))
            _add_pill(group, step)
            address = link(step=step.name != chosen and step.name, after=None, open=None)
            label = f"Step {step.name}, {step.status}"
            root[position] = ElementTree.Element("a", {"href": address, "data-stay": "step", "aria-label": label})
            root[position].append(group)
    width = float(root.get("width", 0))
    breadth = "narrow" if width <= _NARROW_DIAGRAM else "medium" if width <= _WIDE_DIAGRAM else "wide"
    return Diagram(Markup(ElementTree.tostring(root, encoding="unicode")), breadth)


def _add_pill(group: ElementTree.Element, step: api.Step) -> None:
    text = f"{mark(step.status)} {step.status}"
    if step.rows_failed:
        text = f"{mark(step.status)} {step.rows_failed:,} of {step.rows or step.rows_done:,} failed"
    elif step.rows and step.status == "running":
        text = f"{mark(step.status)} {step.rows_done:,} of {step.rows:,}"
    box = next(float(box.attrib["width"]) for box in group.iterfind("rect[@class='box']"))
    width = len(text) * _PILL_CHARACTER + 14
    left = min(max(box - width - 8, box / 2 + 8), box - width + 24)  # arrows end at the middle
    pill = ElementTree.SubElement(group, "g", {"class": "state", "transform": f"translate({left:.0f},-10)"})
    ElementTree.SubElement(pill, "rect", width=f"{width:.0f}", height="18", rx="9")
    ElementTree.SubElement(pill, "text", x=f"{width / 2:.0f}", y="13").text = text
