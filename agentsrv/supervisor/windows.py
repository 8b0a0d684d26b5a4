"""Holds an iteration's rows that a parent submits early, and admits only so many at a time.

Each is admitted as an earlier one succeeds, in the same commit. Waiting for the parent to hear of that end and to send
the next would take as long as a short row does. A row that has failed keeps its place, since it may be tried again.
"""

from collections import defaultdict
from collections.abc import Callable

from agentsrv.protocol import Window


class Windows:
    """One parent's windows of rows. A row has no record until it has a place."""

    def __init__(self, turn_away: Callable[[int], None]) -> None:
        self._turn_away = turn_away
        self._placed: defaultdict[Window, set[int | None]] = defaultdict(set)
        self._held: defaultdict[Window, dict[int, tuple[int | None, Callable[[], None]]]] = defaultdict(dict)
        """By the ticket of its request: each row's number, and what to do in its turn."""
        self._shut: set[Window] = set()

    def add(self, window: Window, row: int | None, ticket: int, admit: Callable[[], None]) -> None:
        """Call `admit` once the row has a place, or else turn its ticket away."""
        if row in self._placed[window]:
            admit()
        else:
            self._held[window][ticket] = row, admit
            self._move(window)

    def has_place_for(self, window: Window, row: int | None) -> bool:
        placed = self._placed[window]
        return row in placed or (len(placed) < window.width and window not in self._shut)

    def holding(self, ticket: int) -> Window | None:
        return next((window for window, held in self._held.items() if ticket in held), None)

    def leave(self, window: Window, row: int | None) -> None:
        """Give a row's place, if it has one, to the next."""
        self._placed[window].discard(row)
        self._move(window)
        if not self._placed[window]:
            del self._placed[window]
            self._held.pop(window, None)

    def shut(self, window: Window) -> None:
        """Turn away the rows that have no place yet, even those that are still on their way here."""
        self._shut.add(window)
        self._move(window)

    def _move(self, window: Window) -> None:
        held, placed = self._held[window], self._placed[window]
        while held and (window in self._shut or len(placed) < window.width):
            row, admit = held.pop(ticket := next(iter(held)))
            if window in self._shut:
                self._turn_away(ticket)
            else:
                placed.add(row)
                admit()
