"""Loads into databases, beside psql's \\copy, dlt and pandas.to_sql.

Start-up is left out: our workers are warm, the libraries are imported, and psql reports its own time. Ours reads
through a Master File, with nothing cached from an earlier reading, and its time includes the run's durable record.
Each tool fills an empty table in a scratch database, and the table's sums are checked. dlt is given data frames,
which it sends by COPY. BENCH_ROWS sets the
size; the memory figure takes ten times as many rows, and the figures without a rival a quarter.
"""

import os
import shutil
import statistics
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import pandas as pd
import sqlalchemy

from tests.benchmarks import _duckdb
from tests.benchmarks._databases import MEMORY_MB, dlt_pipeline, peak_memory, psql, psql_seconds, run_seconds
from tests.benchmarks.harness import Figure, speed_over, time_over
from tests.databases import ENGINES, Database

ROWS = int(os.environ.get("BENCH_ROWS", "2000000"))

MASTER = """FILENAME=SALES, SUFFIX=COMT, $
SEGMENT=SALES, $
FIELD=ID, USAGE=I9, $
FIELD=REGION, USAGE=A3, $
FIELD=CUST, USAGE=A7, $
FIELD=QTY, USAGE=I3, $
FIELD=PRICE, USAGE=P9.2, $
FIELD=SOLD, USAGE=YYMD, $
"""
COLUMNS = "id BIGINT{}, region VARCHAR(3), cust VARCHAR(7), qty BIGINT, price DECIMAL(9, 2), sold DATE"
SUMS = "SELECT count(*), sum(id), sum(qty), round(sum(price)), count(DISTINCT sold), max(cust) FROM {}"


def run():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        benches = {}
        for kind in ENGINES:
            (folder / kind).mkdir()
            benches[kind] = Bench(stack.enter_context(closing(Database(kind, folder / kind))))
        yield from compared(benches["postgresql"], Sales(folder / "sales.csv", 0, ROWS))
        rows = ROWS // 4
        sales, changes = Sales(folder / "sales.csv", 0, rows), Sales(folder / "changes.csv", rows // 2, rows)
        for bench in benches.values():
            yield from others(bench, sales, changes)
        yield from memory(benches["postgresql"], Sales(folder / "sales.csv", 0, 10 * ROWS))


class Sales:
    def __init__(self, path, first, rows):
        self.path, self.rows = path, rows
        self.query = (
            f"(SELECT i AS id, 'R' || i % 50 AS region, 'C' || (100000 + hash(i) % 100000) AS cust, "
            f"(i + {first}) % 97 AS qty, CAST(hash(i) % 99900 / 100 AS DECIMAL(9, 2)) AS price, "
            f"DATE '2024-01-01' + CAST(i % 700 AS INT) AS sold FROM range({first}, {first + rows}) t(i))"
        )
        _duckdb.connect().execute(f"COPY {self.query} TO '{path}'")
        self.sums = sums_of(self.query)


def sums_of(rows):
    return _duckdb.connect().execute(SUMS.format(rows)).fetchone()


class Bench:
    def __init__(self, database):
        self.database = database
        database.empty()

    def time(self, work, sums, repeat, before=None, table="t"):
        """The median of `work()`, which may return a time of its own."""
        times = []
        for _ in range(repeat):
            (before or self.new_table)()
            started = time.perf_counter()
            own = work()
            times.append(own or time.perf_counter() - started)
            found = self.database.sql(SUMS.format(table))[0]
            # A sum of floats may round the other way.
            assert (*found[:3], *found[4:]) == (*sums[:3], *sums[4:]) and abs(int(found[3]) - sums[3]) <= 1, found
        return statistics.median(times)

    def new_table(self, key=""):
        self.database.sql("DROP TABLE IF EXISTS t", f"CREATE TABLE t ({COLUMNS.format(key)})")

    def ours(self, text):
        return run_seconds(self.database.project, text)

    def load(self, sales, mode):
        """From a file that it has never seen."""
        root = self.database.project.root
        (root / "sales.mas").write_text(MASTER)
        path = shutil.copy(sales.path, root / "sales.csv")
        try:
            return self.ours(f"TABLE FILE sales\nPRINT *\nON TABLE LOAD t IN db {mode}\nEND\n")
        finally:
            os.unlink(path)


def compared(bench, sales):
    engine = sqlalchemy.create_engine(bench.database.url)

    def with_psql():
        copy = f"\\copy t FROM '{sales.path}' (FORMAT csv, HEADER)"
        # The first has no rows. It warms the server's process, as ours and pandas's are warm.
        commands = ("\\copy t FROM '/dev/null' (FORMAT csv)", "\\timing on", copy)
        return psql_seconds(psql(bench.database, *commands))[0]

    def frames():
        return pd.read_csv(sales.path, chunksize=200_000, parse_dates=["sold"])

    def to_sql():
        with engine.begin() as connection:
            for frame in frames():
                frame.to_sql("t", connection, if_exists="append", index=False)

    def with_dlt():
        dlt_pipeline(bench.database).run(iter(frames()), table_name="t")

    def dlt_time():
        empty = "DO 'BEGIN TRUNCATE by_dlt.t; EXCEPTION WHEN others THEN NULL; END'"
        return bench.time(with_dlt, sales.sums, 1, lambda: bench.database.sql(empty), "by_dlt.t")

    ours = bench.time(lambda: bench.load(sales, "APPEND"), sales.sums, 3)
    name = f"{sales.rows:,} rows, CSV into PostgreSQL"
    yield Figure(name, ours, "s")
    ratio = ours / bench.time(with_psql, sales.sums, 3)
    yield time_over("psql's \\copy", name, ratio, at_most=1.5)
    rivals = {"pandas.to_sql": bench.time(to_sql, sales.sums, 1), "dlt": dlt_time()}
    engine.dispose()
    for rival, seconds in rivals.items():
        yield speed_over(rival, name, seconds / ours, at_least=4)


def others(bench, sales, changes):
    name = f"{sales.rows:,} rows, {bench.database.kind}"

    def keyed():
        bench.new_table(" PRIMARY KEY")

    yield Figure(f"{name}: APPEND", bench.time(lambda: bench.load(sales, "APPEND"), sales.sums, 1), "s")
    merged = sums_of(f"(FROM {sales.query} WHERE id < {sales.rows // 2} UNION ALL FROM {changes.query})")
    merge = bench.time(lambda: bench.load(changes, "MERGE"), merged, 1, lambda: (keyed(), bench.load(sales, "APPEND")))
    yield Figure(f"{name}: MERGE, half of them new", merge, "s")
    request = f"TABLE FILE t IN db\nPRINT *\nWHERE ID GE {sales.rows // 2}\n"
    request += "ON TABLE HOLD AS out FORMAT CSV DATASET out.csv\nEND\n"
    seconds = bench.ours(request)
    assert sums_of(f"'{bench.database.project.root}/out.csv'")[:3] == changes.sums[:3]
    yield Figure(f"{name}: table to CSV", seconds, "s")


def memory(bench, sales):
    with peak_memory(bench.database.project) as peak:
        seconds = bench.time(lambda: bench.load(sales, "APPEND"), sales.sums, 1)
    yield Figure(f"{sales.rows:,} rows, CSV into PostgreSQL", seconds, "s")
    yield Figure("  the agent's peak memory", peak(), "MB", at_most=MEMORY_MB)
