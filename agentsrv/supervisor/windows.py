"""The rows that a parent sends ahead of their turn.

Each is admitted as an earlier one ends, in the same commit. Waiting for the parent to hear of that end and to send
the next would take as long as a short row does.
"""

from collections.abc import Callable

from agentsrv.messages import Submit


class _Window:
    def __init__(self, width: int) -> None:
        self.width = width
        self.admitted: set[int] = set()
        self.held: dict[int, Submit] = {}
        self.is_shut = False


class Windows:
    """Of one parent. A row is known by the ticket of its Submit, and leaves no record until it is admitted."""

    def __init__(self, admit: Callable[[int, Submit], None], turn_away: Callable[[int], None]) -> None:
        self._admit = admit
        self._turn_away = turn_away
        self._windows: dict[int, _Window] = {}
        self._keys: dict[int, int] = {}

    def add(self, ticket: int, request: Submit, key: int, width: int) -> None:
        window = self._windows.get(key) or self._windows.setdefault(key, _Window(width))
        self._keys[ticket] = key
        window.held[ticket] = request
        self._move(window)

    def has_room(self, key: int) -> bool:
        window = self._windows.get(key)
        return window is None or (len(window.admitted) < window.width and not window.is_shut)

    def leave(self, ticket: int) -> None:
        """Give a row's place to the next, unless that has been done."""
        if (key := self._keys.pop(ticket, None)) is not None:
            window = self._windows[key]
            window.admitted.discard(ticket)
            self._move(window)
            # One that is shut stays, for the rows that are still on their way.
            if not (window.admitted or window.is_shut):
                self._windows.pop(key, None)

    def shut(self, ticket: int) -> None:
        """No further row of this one's step may start."""
        if (key := self._keys.get(ticket)) is not None:
            self._windows[key].is_shut = True
            self._move(self._windows[key])

    def _move(self, window: _Window) -> None:
        while window.held and (window.is_shut or len(window.admitted) < window.width):
            request = window.held.pop(ticket := next(iter(window.held)))
            if window.is_shut:
                del self._keys[ticket]
                self._turn_away(ticket)
            else:
                window.admitted.add(ticket)
                self._admit(ticket, request)
