"""What a load sees of the table or the file that it changes."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal

from msgspec import Struct

from agentsrv.data.connectors.slots import Slot
from agentsrv.data.repeating.appends import Intend
from agentsrv.data.repeating.target_names import TargetName
from agentsrv.data.requests.fields import Field
from fexlang.errors import Code, FexError, suggestion
from fexlang.formats import Format
from fexlang.nodes import Name
from fexlang.synonyms.model import Synonym


class Values(Struct, frozen=True):
    """The fields that are loaded, and what follows FROM to read them."""

    fields: Sequence[Field]
    rows: str


class TargetNeeds(Struct, frozen=True):
    """What a load asks of its target."""

    formats: Mapping[str, Format]
    """By name: the columns of a table that is created, and a guide for those that have no type."""
    keys: tuple[str, ...] = ()
    surrogate: str = ""
    keeps_out: Literal["writers", "loads", "nobody"] = "writers"
    """Who waits for it, in an engine that lets two transactions change one table."""
    drops_old_rows: bool = False
    """Whether a TRUNCATE goes with it, so that columns with no type owe nothing to the old values."""
    unique: tuple[str, ...] = ()
    """The key of a table that is created as the copy of another."""
    room_for: Values | None = None
    """Under ADD COLUMNS, the values for which columns are to be added or widened."""


def stored(index: int) -> str:
    """In SQL, a slot's value as the target has it."""
    return f"s{index}"


def after(index: int) -> str:
    """In SQL, a slot's value as it is to be."""
    return f"a{index}"


class Target(ABC):
    """A table or a file to change. Rows are DuckDB queries, and are told apart by `identity`'s `stored` values."""

    commits_in_parts = False
    streams = False
    """Whether rows are best sent while the source is still being read."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.slots = ()
        self.key: tuple[int, ...] = ()
        self.primary_key: tuple[int, ...] = ()
        """The key that a database enforces."""
        self.lasting_name: TargetName | None = None
        """The journal's name for it, known within `turn`. None for a work file, which goes with its agent's state."""
        self.passed_over = 0
        """How many inserted rows the database has not stored."""
        self.added: list[str] = []
        """The columns that ADD COLUMNS has added."""
        self.notes: list[tuple[Literal["message", "warning"], str]] = []
        """Lines for the log, which hold only if the load succeeds."""

    @property
    def slots(self) -> tuple[Slot, ...]:
        """Its columns. They are known within `turn`, as `key` is."""
        return self._slots

    @slots.setter
    def slots(self, slots: tuple[Slot, ...]) -> None:
        self._slots, last_first = slots, list(enumerate(slots))[::-1]
        self._places = {slot.stored_name.upper(): at for at, slot in last_first}
        self._places |= {slot.name.upper(): at for at, slot in last_first}

    def find(self, name: str) -> int | None:
        """The first slot of that name or, failing that, of that stored name."""
        return self._places.get(name.upper())

    def require(self, node: Name) -> int:
        index = self.find(node.name)
        if index is None:
            names = [slot.name for slot in self.slots]
            hint = suggestion(node.name, names) or f"; it has {', '.join(names[:20])}{' ...' if names[20:] else ''}"
            raise FexError(Code.FIELD_NOT_FOUND, f"{self.name} has no column {node.name}{hint}", offset=node.offset)
        return index

    def required(self, given: Iterable[int]) -> list[int]:
        """The other slots that a new row cannot do without."""
        known = set(given)
        return [at for at, slot in enumerate(self.slots) if not (slot.missing or slot.filled or at in known)]

    def lacking(self, values: Values) -> list[Field]:
        """The fields that have no slot, each name once."""
        return list({field.name: field for field in values.fields if self.find(field.name) is None}.values())

    def note_added(self, name: str) -> None:
        self.added.append(name)
        self.notes.append(("message", f"ADD COLUMNS has added {name} to {self.name}."))

    @abstractmethod
    def look(self, needs: TargetNeeds) -> bool:
        """Open the target to read it outside any `turn`, and change nothing. False if it does not exist."""

    @abstractmethod
    def turn(self, needs: TargetNeeds) -> AbstractContextManager[None]:
        """Wait for other loads, and open the target. What is changed within is kept only if all goes well."""

    @abstractmethod
    def at_commit(self, intend: Intend) -> None:
        """Have `intend` called before the commit. This is for use within `turn`, after its changes."""

    @abstractmethod
    def was_committed(self, receipt: str) -> bool | None:
        """Whether the commit with that receipt took place; None if the receipt does not tell."""

    def unless_refused(self) -> AbstractContextManager[None]:
        """Wrap a reading that the load can do without. If the target refuses it, the block just ends."""
        return nullcontext()

    @abstractmethod
    def has_rows(self) -> bool: ...

    @abstractmethod
    def is_small(self) -> bool:
        """Whether to search it takes no longer than a small load."""

    @abstractmethod
    def copies(self, query: str, slots: Sequence[int], *, waits: bool) -> int | None:
        """How many rows now have the `after` values of the query's one row. None if the target cannot say.

        If it `waits`, that includes the rows of a commit that is still on its way.
        """

    def commit_so_far(self) -> bool:
        """Commit the changes so far. False if the commit is left to something later."""
        return False

    @abstractmethod
    def read(self, slots: Sequence[int], keys: Sequence[int] = (), wanted: str = "", count: int = 0) -> str:
        """A table of those slots, whose rows each stand for so many `copies`.

        With `keys`, it may lack the rows whose keys are not among the `count` rows of the query `wanted`.
        """

    def spooled_value(self, slot: int, position: int, format: Format) -> str:
        """DuckDB's SQL for the slot's value in that format, from a column of a spool that the target has written."""
        raise FexError(Code.NOT_SUPPORTED, f"{self.name} is no table")

    def spellings(self, query: str, slot: int) -> str:
        """A query of each `given` text that `query` selects, and of how it would be `spelt` when read from the slot."""
        return f"SELECT given, given AS spelt FROM ({query})"

    @abstractmethod
    def greatest(self, slot: int) -> Any:
        """The slot's greatest value; None if it has none."""

    def highest(self, slot: int) -> int:
        return int(self.greatest(slot) or 0)

    def numbered(self, slot: int) -> None:  # noqa: B027
        """Note that the load has given numbers of its own to that slot."""

    @abstractmethod
    def insert(self, query: str, slots: Sequence[int]) -> int:
        """Add rows. The query selects the slots' `after` values."""

    @abstractmethod
    def update(self, query: str, identity: Sequence[int], slots: Sequence[int]) -> int:
        """Update rows. The query selects the `stored` values of `identity`, then the slots' `after` values."""

    @abstractmethod
    def delete(self, query: str, identity: Sequence[int], command: str) -> int:
        """Delete the rows that the query selects. If that would change others, the `command` is refused."""

    @abstractmethod
    def clear(self, command: str = "REPLACE") -> int:
        """Delete all rows. If that would change others, the `command` is refused."""


def refusal_to_add_columns(name: str, advice: str) -> FexError:
    return FexError(
        Code.NOT_SUPPORTED, f"ADD COLUMNS cannot change the Master that lists the fields of {name}; {advice}"
    )


def declared_key(synonym: Synonym, target: Target) -> tuple[int, ...]:
    """The slots of the key that an Access File's KEY=a/b or KEYS=n declares, or a file's SEGTYPE=Sn."""
    segment = synonym.segments[0]
    if named := segment.option("KEY"):
        return tuple(target.require(Name(name.strip())) for name in named.split("/"))
    count = segment.option("KEYS") or segment.type.upper().lstrip("SH")
    return tuple(range(min(int(count), len(target.slots)))) if count.isdecimal() else ()
