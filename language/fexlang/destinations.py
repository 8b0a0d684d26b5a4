"""Where a request's rows go: the HOLD, SAVE or PCHOLD phrase."""

from typing import Literal

from msgspec import Struct

from fexlang.values import Value


class Destination(Struct, frozen=True):
    """Where an extract goes. Before it is written to, words are in capitals, quotes removed and holes filled."""

    verb: Literal["HOLD", "SAVE", "SAVB", "PCHOLD"]
    name: str = ""
    """As written after AS, perhaps as `app/name`. The verb stands in for an empty one."""
    marked_name: Value = ""
    """The same, with its outside text marked."""
    format: str = ""
    """Empty for the verb's default."""
    formula: bool = False
    """Whether FORMULA follows a workbook's format, which makes it a report."""
    dataset: Value = ""
    missing: bool | None = None
    """None where the phrase does not say."""
    delimiter: str = ""
    """As an Access File spells it, so `TAB` and `0x09` are understood."""
    enclosure: str = ""
    header: bool = False
    preserve_space: bool = False
    record_delimiter: str = ""
    table: str = ""
    connection: str = ""
    offset: int = 0
