"""The web console: how long its pages take for a small run, and for one of 100,000 rows."""

import statistics
import tempfile
from functools import partial
from pathlib import Path

from tests.benchmarks.harness import Figure, seconds
from tests.servers import Server

SMALL, LARGE = 500, 100_000
"""The small run too has enough rows and log lines to fill its page."""
FILES = {
    "row.fex": "-TYPE row &NUMBER\n-IF &NUMBER NE 7 GOTO fine;\nEX nowhere\n-fine\n",
    "rows.fex": "PROCESS FLOW\n  STEP first RUN row WITH NUMBER = 0\n"
    "  STEP rows RUN row FOR EACH NUMBER FROM 1 TO &ROWS PARALLEL KEEP GOING AFTER first\nEND\n",
    "outer.fex": "PROCESS FLOW\n  STEP inner RUN rows WITH ROWS = &ROWS\nEND\n",
}


def run():
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Path(folder))
        server.write(FILES)
        try:
            server.start()
            small, large = (pages(server, rows) for rows in (SMALL, LARGE))
            return [figure for name in small for figure in compared(server, name, small[name], large[name])]
        finally:
            server.close()


def pages(server, rows):
    top = server.client.run("outer", {"ROWS": rows}).id
    return {
        "the top run": f"/runs/{top}",
        "the run with the rows": f"/runs/{top + 1}",
        "its step of one child": f"/runs/{top + 1}?step=first",
        "a search of the whole log": f"/runs/{top}?text=nowhere",
    }


def compared(server, name, small, large):
    def fetch(path):
        answer = server.http("GET", path)
        assert (answer.status, b"nowhere" in answer.body) == (200, True)

    # In turns, so that both meet the same disturbances.
    pairs = [[seconds(partial(fetch, path), 1) for path in (small, large)] for _ in range(21)]
    quick, slow = map(statistics.median, zip(*pairs, strict=True))
    return [
        Figure(f"{name}, {SMALL} rows", quick * 1000, "ms"),
        Figure(f"{name}, {LARGE:,} rows", slow * 1000, "ms"),
        Figure("the second over the first", slow / quick, "times", at_most=None if "search" in name else 1.5),
    ]
