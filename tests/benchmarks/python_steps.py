"""A Python function for each row, beside Celery; a million rows through a function, beside pyarrow's Parquet."""

import os
import statistics
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import duckdb
import pyarrow.parquet as pq

from tests.benchmarks import _celery_peer, _python_functions, fan_out
from tests.benchmarks.harness import Figure, seconds_in_turns, speed_over, time_over
from tests.projects import Project

TABLE_ROWS = int(os.environ.get("TABLE_ROWS", "1000000"))
ROUNDS = 7
EACH_ROW = (
    "PROCESS FLOW\nSTEP all PYTHON 'functions:write_label' WITH FOLDER = 'out' FOR EACH ROW IN rows PARALLEL 2\nEND\n"
)
HOLD = "TABLE FILE orders.parquet\nPRINT *\nON TABLE HOLD AS orders\nEND\n"
THROUGH = "PROCESS FLOW\nSTEP price PYTHON 'functions:add_totals' USING orders RETURNING HOLD priced\nEND\n"
SUMS = "TABLE FILE priced\nSUM CNT.ID TOTAL\nON TABLE PCHOLD FORMAT PARQUET\nEND\n"
ORDERS = f"""
    SELECT range AS ID, 'customer ' || hash(range) % 50000 AS CUSTOMER,
        ['north', 'south', 'east'][range % 3 + 1] AS AREA,
        DATE '2031-01-01' + CAST(hash(range, 1) % 365 AS INT) AS SOLD, CAST(hash(range, 2) % 20 + 1 AS BIGINT) AS QTY,
        hash(range, 3) % 100000 / 100 AS PRICE
    FROM range({TABLE_ROWS})
"""


def with_agentsrv(project, rows):
    assert project.client.run("each_row").status == "succeeded"


def with_celery(project, rows):
    from celery import group

    job = group(_celery_peer.write_label.s(f"{project.root}/out", int(id), label) for id, label in rows)
    job.apply_async().get(timeout=600, interval=0.01)


def for_each_row(project):
    """Each round is a top run, so it pays for new Python processes. Celery's are started beforehand."""
    project.write({"each_row.fex": EACH_ROW})
    with _celery_peer.running(project.root):
        rates = {with_agentsrv: [], with_celery: []}
        for work in rates:
            fan_out.rate(project, 200, work)
        for _ in range(fan_out.ROUNDS):
            for work, found in rates.items():
                found.append(fan_out.rate(project, fan_out.ROWS, work))
    recorded = project.client.runs(parent=project.client.get("last").id, status="succeeded", page_size=1000)
    assert sum(1 for _ in recorded) == fan_out.ROWS
    ours, theirs = map(statistics.median, rates.values())
    yield Figure(f"agentsrv, {fan_out.ROWS:,} rows", ours, "rows/s")
    yield Figure(f"Celery, {fan_out.ROWS:,} rows", theirs, "rows/s")
    yield speed_over("Celery", "A Python function for each row", ours / theirs, at_least=3, headline=True)


def through_a_function(project):
    """Ours is a whole top run in an agent that has the HOLD file. The peer's process has its imports done."""
    source, target, client = project.root / "orders.parquet", project.root / "priced.parquet", project.client
    duckdb.sql(f"COPY ({ORDERS}) TO '{source}'")
    project.write({"through.fex": THROUGH})
    assert client.run(text=HOLD, agent="holder").status == "succeeded"

    def step():
        assert client.run("through", agent="holder").status == "succeeded"

    def script(**options):
        pq.write_table(_python_functions.add_totals(pq.read_table(source))["priced"], target, **options)

    works = [step, script, partial(script, use_dictionary=False, write_statistics=False)]
    seconds_in_turns(works, 2)  # start-up is left out
    ours, theirs, tuned = seconds_in_turns(works, ROUNDS)
    ((count, total),) = (row.values() for row in client.rows(client.run(text=SUMS, agent="holder").id))
    assert count == TABLE_ROWS
    assert abs(total / duckdb.sql(f"SELECT sum(TOTAL) FROM '{target}'").fetchall()[0][0] - 1) < 1e-9
    yield Figure(f"A run that takes {TABLE_ROWS:,} rows through a Python step", ours, "s")
    yield Figure("pyarrow reads them from Parquet, and writes them", theirs, "s")
    yield time_over("pyarrow", "A table through a Python step", ours / theirs, at_most=1.25)
    yield time_over("pyarrow, no dictionaries", "A table through a Python step", ours / tuned)


def run():
    for measure in (for_each_row, through_a_function):
        with tempfile.TemporaryDirectory() as folder, closing(Project(Path(folder))) as project:
            project.write({"functions.py": Path(_python_functions.__file__).read_text()})
            yield from measure(project)
