"""The fields that a request can name, and how a name finds one."""

from msgspec import Struct

from agentsrv.data.core.types import Typed
from agentsrv.data.requests.query_builder import column
from fexlang.formats import Format
from fexlang.requests.field_lookup import exact_field, no_field, require_field

__all__ = ["Field", "exact_field", "no_field", "require_field"]


class Field(Struct, frozen=True):
    name: str
    format: Format
    column: str
    """Its name in SQL."""
    missing: bool = False
    """Whether it is declared MISSING ON."""
    absent: bool = False
    """Whether it is NULL where an outer join or an ACROSS finds nothing."""
    inferred: bool = False
    """Whether its format is one that nobody chose, and may be widened."""
    alias: str = ""
    title: str = ""
    qualifiers: tuple[str, ...] = ()
    """The names of its segment, files and tags, in capitals. The first is the one that is most its own."""
    source: str = ""
    """What messages call the file that it is stored in."""
    folder: str = ""
    """Its folder, if this is a business view's name for it."""

    @property
    def nullable(self) -> bool:
        return self.missing or self.absent

    @property
    def typed(self) -> Typed:
        return Typed(column(self.column), self.format, self.nullable)
