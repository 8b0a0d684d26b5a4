"""The processor time of ten times the columns, and of ten times the joined values, over that of the smaller work."""

import tempfile
from pathlib import Path

from tests.benchmarks.harness import AGENTSRV, Figure, command

COLUMNS, JOINS, ROWS = 200, 2000, 10
VALUES = {
    "whole numbers": "{}",
    "amounts": "{}.50",
    "text": "w{}x",
    "long text": "the year {} or so",
    "dates": "{}-01-02",
    "dates with the day first": "13.01.{}",
}
JOINED = {"at the end": "&L | ',' | &V", "at the start, trimmed": "&V || ',' || &L"}
COPY = "TABLE FILE wide&N\nPRINT *\nON TABLE HOLD AS o FORMAT CSV\nEND\n-RUN\n-SET &MADE = &LINES;\n"
JOIN = "-SET &L = '0';\n-REPEAT JOINED &N TIMES\n-SET &L = {};\n-JOINED\n-SET &MADE = &L.LENGTH;\n"


def run():
    for kind, value in VALUES.items():
        files = {f"wide{count}.csv": wide_file(value, count) for count in (1, COLUMNS, 10 * COLUMNS)}
        ratio = growth(COPY, COLUMNS, lambda _: ROWS, files)
        yield Figure(f"{10 * COLUMNS:,} columns of {kind} over {COLUMNS}", ratio, "times", at_most=15)
    for place, expression in JOINED.items():
        ratio = growth(JOIN.format(expression), JOINS, lambda count: 2 * count + 1, {})
        yield Figure(f"{10 * JOINS:,} outside values joined {place} over {JOINS:,}", ratio, "times", at_most=15)


def wide_file(value, count):
    rows = [[value.format(2000 + (row + at) % 50) for at in range(count)] for row in range(ROWS)]
    return "".join(",".join(row) + "\n" for row in [[f"C{at}" for at in range(count)], *rows])


def growth(work, size, expected, files):
    """The work is first done at size 1, which loads what it needs."""
    sizes = (1, size, 10 * size)
    timed = f"-SET &START = &FOCCPU;\n{work}-SET &TAKEN = &FOCCPU - &START;\n-TYPE &TAKEN &MADE\n"
    with tempfile.TemporaryDirectory() as folder:
        for name, text in (files | {"work.fex": timed}).items():
            Path(folder, name).write_text(text)
        calls = "\n".join(f"EX work N={each}, V=&V" for each in sizes)
        numbers = list(map(int, command(AGENTSRV, "run", "-q", "-c", calls, "V=7", folder=folder).split()))
    assert numbers[1::2] == list(map(expected, sizes)), numbers
    _, small, large = numbers[::2]
    return large / small
