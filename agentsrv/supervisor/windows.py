"""Holds an iteration's rows that a parent submits early, and admits only so many at a time.

Each is admitted as an earlier one ends, in the same commit. Waiting for the parent to hear of that end and to send
the next would take as long as a short row does.
"""

from collections import Counter, defaultdict
from collections.abc import Callable

from agentsrv.messages import Submit
from agentsrv.protocol import Window


class Windows:
    """One parent's windows of rows. A row is known by its Submit's ticket, and has no record until it is admitted."""

    def __init__(self, admit: Callable[[int, Submit], None], turn_away: Callable[[int], None]) -> None:
        self._admit = admit
        self._turn_away = turn_away
        self._admitted: Counter[Window] = Counter()
        self._held: defaultdict[Window, dict[int, Submit]] = defaultdict(dict)
        self._shut: set[Window] = set()

    def add(self, window: Window, ticket: int, request: Submit) -> None:
        self._held[window][ticket] = request
        self._move(window)

    def has_room(self, window: Window) -> bool:
        return self._admitted[window] < window.width and window not in self._shut

    def holding(self, ticket: int) -> Window | None:
        return next((window for window, held in self._held.items() if ticket in held), None)

    def leave(self, window: Window) -> None:
        """Give a row's place to the next."""
        self._admitted[window] -= 1
        self._move(window)
        if not self._admitted[window]:
            del self._admitted[window]
            self._held.pop(window, None)

    def shut(self, window: Window) -> None:
        """Turn away a window's further rows, even those that are still on their way here."""
        self._shut.add(window)
        self._move(window)

    def _move(self, window: Window) -> None:
        held = self._held[window]
        while held and (window in self._shut or self._admitted[window] < window.width):
            request = held.pop(ticket := next(iter(held)))
            if window in self._shut:
                self._turn_away(ticket)
            else:
                self._admitted[window] += 1
                self._admit(ticket, request)
