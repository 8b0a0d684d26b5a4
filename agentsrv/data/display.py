"""A value as text, as SQL. Nothing here pads to a width, and only `as_variable` gives text for a missing value."""

from agentsrv.data.sql import Sql
from agentsrv.data.types import Settings, Typed


def displayed(value: Typed, settings: Settings) -> Sql:
    """As a report shows it: with edit options and separators, and as asterisks beyond `format.display_width`."""
    raise NotImplementedError


def bare(value: Typed) -> Sql:
    """As FOCUS's extracts hold it: the format's decimals, `.85`, dates as digits. It may be wider than its format."""
    raise NotImplementedError


def portable(value: Typed) -> Sql:
    """As other programs read it: the format's decimals, `0.85`, dates and date-times in ISO 8601."""
    raise NotImplementedError


def as_variable(value: Typed) -> Sql:
    """As Dialogue Manager sees a row's value: dates as digits, date-times in ISO 8601, and a blank if missing."""
    raise NotImplementedError
