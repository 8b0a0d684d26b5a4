"""The journal's entries for appends, and which of an earlier try's belongs to the append that is at hand."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Literal

from msgspec import Struct, msgpack

from agentsrv.data.core.workspace import Workspace
from agentsrv.messages import ListEntries

_AT_ONCE = 1000


class Append(Struct, omit_defaults=True):
    """The journal's entry for an append. It is stored before the commit, and again after it."""

    kind: Literal["load", "statement", "records", "parquet", "whole file"]
    """Which inspector can read its evidence."""
    rows: str
    """A digest of the rows that were offered; empty if there were none."""
    recipe: str = ""
    """How the rows were made, if from the target's own: see `Lineage.recipe_for`."""
    counters: dict[str, int] = {}
    evidence: bytes = b""
    """What the target's `Inspector` needs to find the rows again."""
    receipt: str = ""
    """What the target can tell the commit by: a transaction's id, or a file's identity."""
    committed: bool | None = None
    """None while it is not known. False too once its rows have been found deleted."""
    place: str = ""
    site: tuple[str, str] = ("", "")
    """See `Workspace.site`."""
    last_try: int = 0
    """The latest try that had begun anywhere in the top run when the append was last reached."""
    has_stopped: bool = False
    """Whether a run has stopped at it, and named the choice."""

    def is_like(self, other: "Append") -> bool:
        return bool(self.rows and self.rows == other.rows) or bool(self.recipe and self.recipe == other.recipe)


@dataclass(eq=False)
class Entry:
    position: str
    append: Append
    was_offered: bool = False
    """Whether an append with other rows has been taken for it."""


class EarlierAppends:
    """The earlier tries' appends of one procedure to one target, as far as this try has not come to them yet.

    An append is first looked for by its rows, since a branch or an edit may have changed how many come before it.
    """

    def __init__(self, workspace: Workspace, prefix: str, first: int) -> None:
        """Read the entries numbered after `prefix`. Those before the `first` stand above the block that was resumed."""
        self._by_number: dict[int, list[Entry]] = {}
        self.positions: set[str] = set()
        """The positions of all that were read."""
        self.are_checked = False
        """Whether the target has been searched for all of them, after a delete."""
        for position, content in entries_under(prefix, workspace):
            self.positions.add(position)
            if (number := int(position.removeprefix(prefix).partition("]")[0])) >= first:
                self._by_number.setdefault(number, []).append(Entry(position, msgpack.decode(content, type=Append)))

    def __iter__(self) -> Iterator[Entry]:
        return (entry for number in sorted(self._by_number) for entry in self._by_number[number])

    def after(self, number: int) -> list[Append]:
        return [entry.append for later, entries in self._by_number.items() if later > number for entry in entries]

    def find(self, number: int, site: tuple[str, str], is_same: Callable[[Append], bool]) -> Entry | None:
        """The entry with the same rows; else one of the same command, or with that number if the text has changed."""
        numbered = sorted(self._by_number.get(number, ()), key=lambda entry: -entry.append.last_try)
        for entry in chain(numbered, self):
            if entry.append.committed is not False and is_same(entry.append):
                return entry
        for entry in chain(numbered, self):
            is_edited = entry in numbered and entry.append.site[0] != site[0]
            if (entry.append.site == site or is_edited) and not entry.was_offered:
                entry.was_offered = True
                return entry
        return None

    def remove(self, entry: Entry) -> None:
        for number, entries in self._by_number.items():
            if entry in entries:
                entries.remove(entry)
                if not entries:
                    del self._by_number[number]
                return


def entries_under(prefix: str, workspace: Workspace) -> Iterator[tuple[str, bytes]]:
    """The position and the content of each of the journal's entries whose position starts so."""
    after = ""
    while page := msgpack.decode(workspace.ask_journal(ListEntries(prefix, after, _AT_ONCE)).entry or b"\x80"):
        yield from page.items()
        *_, after = page
