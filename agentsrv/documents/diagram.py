"""What a diagram shows, whatever format it is then written in."""

from typing import Literal

from msgspec import Struct

from agentsrv.documents import spelling
from fexlang.flows.nodes import Flow, Step

Kind = Literal["agent", "stored", "include", "action"]
"""Where a box's work is done: a new agent, a stored procedure, lines pasted in, or the flow itself."""

PLACES: dict[Kind, str] = {"agent": "new agent", "stored": "stored procedure", "include": "included", "action": ""}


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
    def badges(self) -> tuple[str, ...]:
        return tuple(filter(None, (PLACES[self.kind], *self.options)))

    @property
    def tooltip(self) -> str:
        return "\n".join(filter(None, (self.title or self.name, self.note, *self.lines, *self.details, *self.badges)))


class Arrow(Struct, frozen=True):
    source: int
    target: int
    """Positions among the boxes."""
    condition: str = "SUCCEEDED"
    """How the source must end, or CALLS."""
    any: bool = False

    @property
    def label(self) -> str:
        return " ".join(word for word in ("ANY" * self.any, self.condition) if word not in ("", "SUCCEEDED", "CALLS"))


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


def printable(text: str) -> str:
    """On one line, and without the control characters that a terminal would obey and XML cannot hold."""
    return "".join(character if character.isprintable() else " " for character in text)


def _box(step: Step) -> Box:
    return Box(
        step.name,
        "stored" if step.is_stored else "agent" if step.starts_child else "action",
        step.title,
        (spelling.action(step.action), *spelling.circumstances(step)),
        tuple(spelling.options(step)),
        tuple(spelling.handing(step)),
        step.note,
        repeats=step.iteration is not None,
        optional=step.optional,
        on_error=step.on_error,
    )
