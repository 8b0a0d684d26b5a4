"""The log line of a failed row that started no child. It is the only record of that row."""

import re
from typing import NamedTuple

_LINE = re.compile(r"row (\d+) of the step (\S+) failed \((.*?)\): (.*)", re.DOTALL)


class FailedRow(NamedTuple):
    number: int
    step: str
    values: str
    cause: str

    def line(self) -> str:
        return f"row {self.number} of the step {self.step} failed ({self.values}): {self.cause}"


def failed_row_in(line: str) -> FailedRow | None:
    found = _LINE.fullmatch(line)
    return FailedRow(int(found[1]), found[2], found[3], found[4]) if found else None
