"""USAGE formats: a field's logical type and how it is displayed."""

from enum import Enum

from msgspec import Struct


class Kind(Enum):
    TEXT = "text"
    INTEGER = "integer"
    PACKED = "packed"
    FLOAT = "float"
    DATE = "date"
    DATETIME = "date-time"


class Format(Struct, frozen=True):
    spelling: str
    """As a Master File writes it: `A8`, `D12.2M`, `YYMD`."""
    kind: Kind
    width: int
    decimals: int = 0
    varying: bool = False
    """Text whose trailing blanks count: AnV, TX and STRING."""
    options: str = ""
    """The edit letters of a number."""
    date_order: str = ""
    """The parts of a date, a date-time, or a legacy date held as text or a number: `YYMD` in `I8YYMD`."""
