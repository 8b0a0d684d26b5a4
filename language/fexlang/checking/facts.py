"""The facts that describe a command: what it calls, reads and writes, which names it needs, and which it makes."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from fexlang.errors import FexError
from fexlang.nodes import FileName, Name

Kind = Literal[
    "procedure",
    "synonym",
    "function",
    "label",
    "location",
    "connection",
    "setting",
    "field",
    "python",
    "anything",
]
Role = Literal["calls", "reads", "looks up", "iterates over", "writes", "extends"]


class Use(Struct, frozen=True):
    """A procedure that a command calls, or a source or target of its data."""

    role: Role
    name: str
    """UNKNOWN in it stands for what only a run knows."""
    offset: int
    """-1 where the syntax tree keeps none."""
    how: str
    connection: str = ""
    is_table: bool = False
    """Whether it may be a database's own name for a table."""
    must_exist: bool = False
    stands_for: FileName | None = None
    """For CREATE SYNONYM, the file or table that gets the name. A table always has a connection, or UNKNOWN."""


class Needs(Struct, frozen=True):
    """A name that must exist, other than that of a `Use`."""

    kind: Kind
    name: str
    offset: int = 0


class NeedsFields(Struct, frozen=True):
    """Fields that one of the sources must have."""

    sources: tuple[FileName, ...]
    names: tuple[Name, ...]
    own: tuple[str, ...] = ()
    """The command's COMPUTEs, which it may name too."""


class Fields(Struct, frozen=True):
    """The fields that a command gives to a source."""

    names: tuple[str, ...] = ()
    all_of: tuple[FileName, ...] = ()
    chosen: tuple[tuple[FileName, str], ...] = ()
    """Fields of other sources, each as a request writes it: perhaps by its alias, or cut short."""
    data_file: str = ""
    """The file whose header names the fields, unless the source has a Master File."""
    origin: Literal["HOLD", "DEFINE", ""] = ""
    """HOLD for any command that makes the source. Empty for a JOIN or a FILEDEF."""
    adds: bool = False
    """Whether the fields that earlier commands of that origin gave may stay."""


class Makes(Struct, frozen=True):
    kind: Kind
    name: str
    """UNKNOWN in it stands for any text. For the kind `field`, it is the source that gets more fields."""
    understood: bool = True
    """False for a mere word of a shell line, or of a command that could not be read."""
    fields: Fields | None = None
    """None if only a run can tell."""


InForce = Mapping[tuple[str, str], tuple[Makes, ...]]
"""By a source's name in capitals and a `Fields.origin`, all that counts of that origin. One not listed is unknown."""


class SqlText(Struct, frozen=True):
    """A SQL statement. `fexlang.checking.sql` reads it when that is needed, since SQLGlot is slow to load and run."""

    text: str
    offset: int
    engine: str = ""
    connection: str = ""


Fact = FexError | Use | Needs | NeedsFields | Makes | SqlText


def use_of(role: Role, file: FileName, how: str, *, must_exist: bool = True) -> Use:
    is_table = bool(file.connection)
    return Use(role, file.name, file.offset, how, file.connection, is_table, must_exist and not is_table)


def source_key(file: FileName) -> str:
    """Name a source for `Makes`. A connection's tables count as one, since only it can tell their spellings apart."""
    return f"IN {file.connection}" if file.connection else file.name
