"""The web console: how long its pages take for a run of 100,000 rows, and with a million runs stored."""

import os
import statistics
import tempfile
import time
from contextlib import closing
from datetime import date, timedelta
from functools import partial
from pathlib import Path

from agentsrv.project.folder import Project
from agentsrv.store.opening import open_store
from tests.benchmarks.harness import Figure, seconds
from tests.databases import scratch_store
from tests.servers import Server

SMALL, LARGE = 500, 100_000
"""The small run too has enough rows and log lines to fill its page."""
FILES = {
    "row.fex": "-TYPE row &NUMBER\n-IF &NUMBER NE 7 GOTO fine;\nEX nowhere\n-fine\n",
    "rows.fex": "PROCESS FLOW\n  STEP first RUN row WITH NUMBER = 0\n"
    "  STEP rows RUN row FOR EACH NUMBER FROM 1 TO &ROWS PARALLEL KEEP GOING AFTER first\nEND\n",
    "outer.fex": "PROCESS FLOW\n  STEP inner RUN rows WITH ROWS = &ROWS\nEND\n",
}

RUNS, DAYS, STEPS = int(os.environ.get("RUNS", "1000000")), 90, 20
A_DAY = RUNS // DAYS
# Each day has one nightly flow, a poll each minute, other top runs up to half, and then the rows of the flow.
# One run in 47 has failed, and none was resumed.
FILL_DAY = f"""
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {A_DAY})
INSERT INTO runs (id, parent, top, journal, procedure, row, status, day, run_time, submitted, started, ended)
SELECT {{base}} + i, CASE WHEN i > {A_DAY // 2} THEN {{base}} + 1 END,
    {{base}} + CASE WHEN i > {A_DAY // 2} THEN 1 ELSE i END, CASE WHEN i <= {A_DAY // 2} THEN {{base}} + i END,
    CASE WHEN i = 1 THEN 'nightly' WHEN i <= 1441 THEN 'poll' WHEN i > {A_DAY // 2} THEN 'row' ELSE 'job' || i % 50 END,
    CASE WHEN i > {A_DAY // 2} THEN i END, CASE WHEN ({{base}} + i) % 47 = 0 THEN 'failed' ELSE 'succeeded' END,
    '{{day}}', {{time}} + i, {{time}} + i, {{time}} + i, {{time}} + i + 30
FROM n
"""
FILL_STEPS = f"""
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {STEPS})
INSERT INTO steps (run, number, state)
SELECT id, i, '{{"name":"s' || i || '","status":"succeeded","started":' || started || ',"ended":' || ended || '}}'
FROM runs, n WHERE procedure = 'nightly'
"""
SCHEDULED = "PROCESS FLOW SCHEDULE '30 2 1 1 *' STEP s TYPE 'x' END"
OF_THE_HISTORY = {
    "the overview": ("/", b"Needs attention"),
    f"a {DAYS}-day grid of {STEPS} steps": (f"/grids/nightly?days={DAYS}", b"s20, succeeded"),
    f"a {DAYS}-day grid of a run each minute": (f"/grids/poll?days={DAYS}", b"99+"),
}


def run():
    with scratch_store() as url:
        return [*large_run(), *long_history("SQLite", ""), *long_history("PostgreSQL", f'[store]\nurl = "{url}"\n')]


def long_history(store, configuration):
    with tempfile.TemporaryDirectory() as folder, closing(Server(Path(folder))) as server:
        server.write({"agentsrv.toml": f"{configuration}[history]\nkeep_days = 100\n", "poll.fex": ""})
        server.write({f"{name}.fex": SCHEDULED for name in ["nightly", *(f"job{number}" for number in range(50))]})
        with closing(open_store(Project.open(folder))) as opened:
            opened.write(fill)
        server.start()
        for name, (path, sign) in OF_THE_HISTORY.items():
            taken = seconds(partial(fetch, server, path, sign), 21)
            yield Figure(f"{store}, {RUNS:,} runs: {name}", taken * 1000, "ms", at_most=100)


def fill(transaction):
    execute = partial(transaction.connection.exec_driver_sql, execution_options={"no_parameters": True})
    for number, back in enumerate(reversed(range(DAYS))):
        start = time.time() - back * 86_400 - A_DAY - 60
        execute(FILL_DAY.format(base=number * A_DAY, day=date.today() - timedelta(back), time=start))
    execute(FILL_STEPS)
    if not transaction.database.is_local:
        execute("ANALYZE runs, steps")  # as autovacuum would have


def fetch(server, path, sign):
    answer = server.http("GET", path)
    assert (answer.status, sign in answer.body) == (200, True)


def large_run():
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
        "a search of its rows by value": f"/runs/{top + 1}?value=NUMBER=7",
        "a search of the whole log": f"/runs/{top}?text=nowhere",
    }


def compared(server, name, small, large):
    # In turns, so that both meet the same disturbances.
    pairs = [[seconds(partial(fetch, server, path, b"nowhere"), 1) for path in (small, large)] for _ in range(21)]
    quick, slow = map(statistics.median, zip(*pairs, strict=True))
    return [
        Figure(f"{name}, {SMALL} rows", quick * 1000, "ms"),
        Figure(f"{name}, {LARGE:,} rows", slow * 1000, "ms"),
        Figure("the second over the first", slow / quick, "times", at_most=None if "search" in name else 1.5),
    ]
