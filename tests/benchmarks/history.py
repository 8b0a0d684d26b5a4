"""Listing a history of a million runs with each filter, and removing its old part, on each store."""

import os
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path

from agentsrv import api
from agentsrv.project.folder import Project
from agentsrv.protocol import Status
from agentsrv.service.history import History
from agentsrv.store import retention
from agentsrv.store.opening import open_store
from tests.benchmarks.harness import Figure, seconds
from tests.databases import scratch_store

RUNS = int(os.environ.get("RUNS", "1000000"))
REMOVED = RUNS // 20

# The older half are top runs. The newer half are the rows of one fan-out, which every search must get past.
HALF = RUNS // 2
FILL = f"""
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {RUNS})
INSERT INTO runs (id, parent, top, journal, procedure, agent, step, row, status, return_code, submitted, started, ended)
SELECT i, CASE WHEN i > {HALF} THEN {HALF} END, CASE WHEN i > {HALF} THEN {HALF} ELSE i END,
    CASE WHEN i <= {HALF} THEN i END,
    CASE WHEN i = 7 THEN 'app/Rare' WHEN i >= {HALF} THEN 'app/row' WHEN i % 2 = 0 THEN 'text-' || i
        ELSE 'app/job' || i % 20 END,
    CASE WHEN i = 9 THEN 'rare' WHEN i < {HALF} AND i % 10 = 1 THEN 'desk' END,
    CASE WHEN i > {HALF} THEN 'all' END, CASE WHEN i > {HALF} THEN i - {HALF} END,
    CASE WHEN i = 5 THEN 'cancelled' WHEN i % 47 = 0 THEN 'failed' ELSE 'succeeded' END, 0, i, i, i + 0.5
FROM n
"""
FILL_LOG = """INSERT INTO log (run, top, time, kind, lines) SELECT id, top, ended, 'output', '["done"]' FROM runs"""

FILTERS = {
    "none": {},
    "an old page": {"before": 1000},
    "an old page of rows": {"before": HALF + 100},
    "a common status": {"status": Status.SUCCEEDED},
    "failures": {"status": Status.FAILED},
    "a rare status": {"status": Status.CANCELLED},
    "a live status": {"status": Status.RUNNING},
    "a common procedure": {"procedure": "job1"},
    "a rare procedure": {"procedure": "rare"},
    "a procedure of rows": {"procedure": "app/row"},
    "an unknown procedure": {"procedure": "nosuch"},
    "a common agent": {"agent": "desk"},
    "a rare agent": {"agent": "rare"},
    "failures of a procedure": {"procedure": "rare", "status": Status.FAILED},
    "failures in an agent": {"agent": "desk", "status": Status.FAILED},
}
SCOPES = {"top runs": {}, "all runs": {"all": True}, "children": {"parent": HALF}}


def fill(transaction):
    for statement in (FILL, FILL_LOG):
        transaction.connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
    if not transaction.database.is_local:
        transaction.connection.exec_driver_sql("ANALYZE runs, log")  # as autovacuum would have


def measure(name, configuration):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "agentsrv.toml").write_text(configuration)
        project = Project.open(folder)
        with closing(open_store(project)) as store:
            store.write(fill)
            return [*listings(name, store), *removal(name, store)]


def listings(name, store):
    page = History(store.project, {}).page
    for what, filters in FILTERS.items():
        requests = {scope: api.ListRuns(**filters, **more) for scope, more in SCOPES.items()}
        taken = {scope: seconds(partial(store.read, partial(page, request=each))) for scope, each in requests.items()}
        slowest = max(taken, key=taken.get)
        yield Figure(f"{name}: a page by {what} (slowest: {slowest})", taken[slowest] * 1000, "ms", at_most=250)


def removal(name, store):
    now = store.project.config.history.keep_days * 86_400 + REMOVED + 1
    began, commits = time.perf_counter(), []
    while batch := store.read(partial(retention.prepare, store.project, now)):
        commits.append(seconds(partial(store.write, partial(retention.remove, batch)), repeat=1))
    taken = time.perf_counter() - began
    assert store.read(lambda connection: connection.exec_driver_sql("SELECT min(run) FROM log").scalar()) == REMOVED + 1
    yield Figure(f"{name}: removing old runs", REMOVED / taken, "runs/s")
    yield Figure(f"{name}: the longest commit of that", max(commits) * 1000, "ms", at_most=250)


def run():
    with scratch_store() as url:
        return [*measure("SQLite", ""), *measure("PostgreSQL", f'[store]\nurl = "{url}"\n')]
