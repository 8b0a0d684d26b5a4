"""The answers to those requests of `agentsrv.api` that show a run, a procedure or a file to a person."""

from msgspec import Struct


class Excerpt(Struct):
    """The lines around a place in an error, as the file has them now."""

    file: str
    line: int
    procedure: str | None
    """The file's name as a stored procedure, if it is one."""
    first: int
    """The number of the first of the `lines`."""
    lines: list[str]
    """Empty if the file has gone, or may not be shown."""
    edited: bool
    """The file has changed since the run began, so these may not be the lines that ran."""


class RunFlow(Struct):
    """A run's steps as they were written when it ran."""

    steps: dict[str, str]
    """The text of each, by name."""
    svg: str | None
    """None if the run has no block of its own, or one too large to draw."""


class Parameter(Struct):
    name: str
    """As a run is given it: `FOLDER`, or `&&INBOX` for a global."""
    required: bool
    default: str | None
    """As it is written, so it may name other variables: leave the parameter out rather than pass this."""
    description: str
    choices: list[str]
    allowed: str
    """Its choices, range or format in words; empty if it takes anything."""


class Outline(Struct):
    name: str
    title: str
    note: str
    parameters: list[Parameter]
    svg: str | None
    """Its steps or, if it has no block, its calls or where its data comes from and goes."""
    fault: str | None
    """Why its block cannot be drawn."""


class Preview(Struct):
    """The start of a file: `columns` and `rows` if it is a table, and otherwise its `lines`."""

    media_type: str
    size: int
    columns: list[str] = []
    rows: list[list[str]] = []
    lines: list[str] = []
    more: bool = False
    """There is more than is given. With neither rows nor lines: a file of this kind or size has no preview."""
