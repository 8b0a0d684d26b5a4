"""A run's counters of rows. A row that passes through HOLD files on its way counts once."""

from collections.abc import Mapping

from agentsrv.data.core.lineage import Lineage
from agentsrv.protocol import Call, Outcome


class Counters:
    def __init__(self) -> None:
        self._all: dict[str, int] = {}
        self._shared: dict[str, int] = {}
        """The part that came from the caller's HOLD files or goes to them, which the caller does not count."""

    def add(self, command: Lineage, call: Call, *, read: int = 0, written: int = 0, rejected: int = 0) -> None:
        """Count a command's rows."""
        if read and command.reads_counted_rows:
            is_lent = bool((first := command.opened[0]) and (first.rows or first in call.holds.values()))
            read = read if is_lent else 0
            _add(self._shared, {"rows_read": read})
        if written and command.work_file:
            returned = {"OUTROWS", *(call.returned_from.get(name, name) for name in call.returning_holds)}
            written = written if command.work_file in returned else 0
            _add(self._shared, {"rows_written": written})
        _add(self._all, {"rows_read": read, "rows_written": written, "rows_rejected": rejected})

    def add_callee(self, callee: Outcome) -> None:
        _add(self._all, callee.counters)
        _add(self._all, callee.shared_counters, -1)

    def restore(self, reported: Outcome) -> None:
        self._all, self._shared = reported.counters, reported.shared_counters

    def report(self, outcome: Outcome) -> None:
        outcome.counters = dict(self._all)
        outcome.shared_counters = {name: count for name, count in self._shared.items() if count > 0}


def _add(totals: dict[str, int], counts: Mapping[str, int], sign: int = 1) -> None:
    for name, count in counts.items():
        totals[name] = totals.get(name, 0) + sign * count
