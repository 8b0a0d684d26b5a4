"""Tells whether two names mean one table of a database, without asking it."""

import re
from typing import Literal

from msgspec import Struct

from fexlang.checking.findings import UNKNOWN
from fexlang.connectors import ENGINES
from fexlang.synonyms.model import LOCAL_CONNECTION, Synonym

Likeness = Literal["certain", "run time", ""]
"""Empty if they differ."""

USUAL_SCHEMAS = ("PUBLIC", "DBO", "MAIN")


class Table(Struct, frozen=True):
    """A table's name in capitals. A part that is not written is empty."""

    name: str
    schema: str = ""
    connection: str = ""
    is_typed: bool = False
    """Whether a user has asked for it, so that a part which is left out stands for any."""

    @classmethod
    def of(cls, written: str, connection: str = "", *, is_typed: bool = False) -> "Table":
        *_, schema, name = ["", *(part.strip('"`[] ') for part in re.split("[./]", written.upper()))]
        is_named = connection.lower() != LOCAL_CONNECTION and UNKNOWN not in connection and "&" not in connection
        return cls(name, schema.replace("&", UNKNOWN), connection.strip().upper() if is_named else "", is_typed)

    def likeness(self, other: "Table") -> Likeness:
        schemas = {self.schema, other.schema}
        if self.name != other.name or len({self.connection, other.connection} - {""}) > 1:
            return ""
        if self.is_typed and not self.schema:
            schemas = set()
        if any(UNKNOWN in schema for schema in schemas):
            return "run time"
        if len(schemas - {""}) > 1:
            return ""
        # Only the database knows which schema a bare name is in.
        is_open = len(schemas) > 1 and schemas.isdisjoint(USUAL_SCHEMAS)
        return "run time" if is_open or (self.is_typed and self.connection and not other.connection) else "certain"


def tables_of(master: Synonym | None, name: str) -> list[Table]:
    """List the tables that a synonym describes. One with no TABLENAME has the synonym's name."""
    if master is None or master.suffix not in ENGINES:
        return []
    own = (segment for segment in master.segments if not segment.attribute("CRFILE"))
    return [Table.of(segment.option("TABLENAME") or name, segment.option("CONNECTION")) for segment in own]
