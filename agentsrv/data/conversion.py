"""FOCUS's rules for assigning a value to a format."""

from agentsrv.data.types import Settings, Typed
from fexlang.formats import Format


def convert(value: Typed, format: Format, settings: Settings, offset: int | None = None) -> Typed:
    """The value as a field of that format would hold it. A missing value stays missing."""
    raise NotImplementedError
