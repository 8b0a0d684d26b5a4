"""A run's counters of rows. A row that passes through HOLD files on its way counts once."""

from collections import Counter

from agentsrv.data.core.lineage import Lineage
from agentsrv.protocol import Call, Outcome


class Counters:
    def __init__(self) -> None:
        self._all: Counter[str] = Counter()
        self._shared: Counter[str] = Counter()
        """The part that came from the caller's HOLD files or goes to them, which the caller does not count."""

    def add(self, command: Lineage, call: Call, *, read: int = 0, written: int = 0, rejected: int = 0) -> None:
        """Count a command's rows."""
        if read and command.reads_counted_rows:
            is_lent = bool((first := command.opened[0]) and (first.rows or first in call.holds.values()))
            read = read if is_lent else 0
            self._shared.update(rows_read=read)
        if written and command.work_file:
            returned = {"OUTROWS", *(call.returned_from.get(name, name) for name in call.returning_holds)}
            written = written if command.work_file in returned else 0
            self._shared.update(rows_written=written)
        self._all.update(rows_read=read, rows_written=written, rows_rejected=rejected)

    def add_callee(self, callee: Outcome) -> None:
        self._all.update(callee.counters)
        self._all.subtract(callee.shared_counters)

    def report(self, outcome: Outcome) -> None:
        outcome.counters, outcome.shared_counters = dict(self._all), dict(+self._shared)
