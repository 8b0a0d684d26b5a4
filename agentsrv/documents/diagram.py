"""What a diagram shows, whatever format it is then written in."""

from typing import Literal

from msgspec import Struct

from agentsrv.documents import flow_text
from fexlang.flows.nodes import Flow, Step

Kind = Literal["agent", "stored", "include", "action", "data"]
"""Where a box's work is done: a new agent, a stored procedure, lines pasted in, or the procedure itself; or no work."""

_KIND_COLOURS = {"agent": "#4f46e5", "stored": "#0d9488", "include": "#a855f7", "action": "#94a3b8", "data": "#d97706"}
ARROW_COLOURS = {"SUCCEEDED": "#8793a6", "NEXT": "#8793a6", "FAILED": "#dc2626", "DONE": "#0284c7", "ENDED": "#b45309"}
PLACES: dict[Kind, str] = {"agent": "new agent", "stored": "stored procedure", "include": "included"}


class Box(Struct, frozen=True):
    name: str
    kind: Kind
    title: str = ""
    lines: tuple[str, ...] = ()
    """What it does, then how often and whether."""
    options: tuple[str, ...] = ()
    details: tuple[str, ...] = ()
    """What is too long for the picture."""
    note: str = ""
    repeats: bool = False
    optional: bool = False
    on_error: bool = False

    @property
    def heading(self) -> str:
        return self.title or self.name

    @property
    def colour(self) -> str:
        return ARROW_COLOURS["FAILED"] if self.on_error else _KIND_COLOURS[self.kind]

    @property
    def badges(self) -> tuple[str, ...]:
        return tuple(filter(None, (PLACES.get(self.kind), *self.options)))

    @property
    def tooltip(self) -> str:
        return "\n".join(filter(None, (self.heading, self.note, *self.lines, *self.details, *self.badges)))


class Arrow(Struct, frozen=True):
    source: int
    target: int
    """Positions among the boxes."""
    condition: str = "SUCCEEDED"
    """How the source must end; NEXT if the arrow only says what follows."""
    any: bool = False
    test: str = ""

    @property
    def label(self) -> str:
        words = ("ANY" if self.any else "", "" if self.condition in ("SUCCEEDED", "NEXT") else self.condition)
        return self.test or " ".join(filter(None, words))


class Diagram(Struct, frozen=True):
    title: str
    boxes: tuple[Box, ...]
    arrows: tuple[Arrow, ...]


def flow_diagram(flow: Flow) -> Diagram:
    positions = {step.name: position for position, step in enumerate(flow.steps)}
    arrows = (
        Arrow(positions[earlier.step], position, earlier.ending, step.after_any)
        for position, step in enumerate(flow.steps)
        for earlier in step.after
        if earlier.step in positions
    )
    return Diagram(flow.title, tuple(map(_box, flow.steps)), tuple(dict.fromkeys(arrows)))


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def printable(text: str) -> str:
    """Put text on one line, without the control characters that a terminal would obey and XML cannot hold."""
    return "".join(character if character.isprintable() else " " for character in text)


def _box(step: Step) -> Box:
    return Box(
        step.name,
        "stored" if step.is_stored else "agent" if step.starts_child else "action",
        step.title,
        (flow_text.action(step.action), *flow_text.circumstances(step)),
        tuple(flow_text.options(step)),
        tuple(flow_text.handing(step)),
        step.note,
        repeats=step.iteration is not None,
        optional=step.optional,
        on_error=step.on_error,
    )
