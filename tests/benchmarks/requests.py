"""Requests on files, beside hand-written DuckDB, Polars, pandas and GNU sort.

Every tool runs in this process with its default settings, so start-up is left out, and every result is compared with
DuckDB's. Ours reads through a Master File, with nothing cached from an earlier reading. BENCH_ROWS sets the size.
"""

import csv
import filecmp
import os
import shutil
import tempfile
import time
from decimal import Decimal
from pathlib import Path

import pandas as pd
import polars as pl

from agentsrv.data.connectors.text import cache
from agentsrv.data.core.duckdb_session import execute
from agentsrv.state import FileDef
from tests.benchmarks import _duckdb
from tests.benchmarks.harness import Figure, command, speed_over, time_over
from tests.data.requests.desk import Desk

ROWS = int(os.environ.get("BENCH_ROWS", "10000000"))

FIELDS = {"ID": ("I9", 9), "REGION": ("A3", 3), "CUST": ("A7", 7), "QTY": ("I9", 3), "PRICE": ("P14.2", 6)}
SALES = (
    "read_csv('sales.csv', auto_detect = false, header = true, columns = "
    "{ID: 'BIGINT', REGION: 'VARCHAR', CUST: 'VARCHAR', QTY: 'BIGINT', PRICE: 'DECIMAL(18, 2)'})"
)
CUSTOMERS = (
    "read_csv('customers.csv', auto_detect = false, header = true, columns = {CUST: 'VARCHAR', TIER: 'VARCHAR'})"
)
LINES = (
    "read_csv('sales.txt', auto_detect = false, header = false, delim = '|', quote = '', columns = {line: 'VARCHAR'})"
)
TYPES = {"ID": pl.Int64, "REGION": pl.String, "CUST": pl.String, "QTY": pl.Int64, "PRICE": pl.Float64}

HEADLINES = ("grouped sum", "sort", "join")
REQUESTS = {
    "grouped sum": "TABLE FILE sales\nSUM QTY PRICE\nBY REGION",
    "filter to a file": "TABLE FILE sales\nPRINT *\nWHERE QTY GE 90",
    "sort": "TABLE FILE sales\nPRINT ID REGION QTY PRICE\nBY CUST",
    "join": "JOIN CUST IN sales TO CUST IN customers\nTABLE FILE sales\nSUM QTY PRICE\nBY TIER",
    "fixed-width sum": "TABLE FILE fixed\nSUM QTY PRICE\nBY REGION",
}
# The last statement of each gives the result. For a stable sort, a table's rowid is faster than a row_number().
QUERIES = {
    "grouped sum": [f"SELECT REGION, sum(QTY) QTY, sum(PRICE) PRICE FROM {SALES} GROUP BY 1 ORDER BY 1"],
    "filter to a file": [f"SELECT * FROM {SALES} WHERE QTY >= 90"],
    "sort": [
        f"CREATE TEMP TABLE sales AS SELECT * FROM {SALES}",
        "SELECT CUST, ID, REGION, QTY, PRICE FROM sales ORDER BY CUST, rowid",
    ],
    "join": [
        "SET disabled_optimizers = 'join_order,build_side_probe_side'",  # left alone, it hashes the larger file
        f"SELECT TIER, sum(QTY) QTY, sum(PRICE) PRICE FROM {SALES} LEFT JOIN {CUSTOMERS} USING (CUST) "
        "GROUP BY 1 ORDER BY 1",
    ],
    "fixed-width sum": [
        "SELECT substr(line, 10, 3) REGION, sum(substr(line, 20, 3)::BIGINT) QTY, "
        f"sum(substr(line, 23, 6)::DECIMAL(18, 2)) PRICE FROM {LINES} GROUP BY 1 ORDER BY 1"
    ],
}


def run():
    home = Path.cwd()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        try:
            make_files(ROWS)
            return [figure for job in REQUESTS for figure in compare(job)]
        finally:
            os.chdir(home)


def compare(job):
    rivals = {"Polars": with_polars, "pandas": with_pandas} | ({"GNU sort": with_gnu_sort} if job == "sort" else {})
    tools = {"agentsrv": with_agentsrv, "DuckDB": with_duckdb} | rivals
    times = {name: [] for name in tools}
    # Taking turns spreads any disturbance evenly. The slow rivals need no second run to be placed.
    for turn in range(3):
        for name, tool in tools.items():
            if turn == 0 or name in ("agentsrv", "DuckDB", "Polars"):
                times[name].append(tool(job, f"{name}.csv"))
    for name in tools:
        check(f"{name}.csv", "DuckDB.csv")
    best = {name: min(taken) for name, taken in times.items()}
    label = f"{job}, {ROWS:,} rows"
    ratio = best["agentsrv"] / best["DuckDB"]
    target = 1.15 if job in HEADLINES else 1.5
    return [
        *(Figure(f"{label}: {name}", taken, "s") for name, taken in best.items()),
        time_over("DuckDB", label, ratio, at_most=target, headline=job in HEADLINES),
        *(speed_over(name, label, best[name] / best["agentsrv"]) for name in rivals),
    ]


def timed(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def with_agentsrv(job, target):
    shutil.rmtree(".agentsrv", ignore_errors=True)
    cache._facts.clear()
    with Desk(Path.cwd()) as desk:
        desk.state.filedefs["RESULT"] = FileDef(target)
        execute(desk, "SELECT 1")
        return timed(desk.run, f"{REQUESTS[job]}\nON TABLE HOLD AS RESULT FORMAT CSV\nEND")


def with_duckdb(job, target):
    *first, last = QUERIES[job]
    with _duckdb.connect() as connection:
        return timed(connection.execute, "; ".join([*first, f"COPY ({last}) TO '{target}'"]))


def with_polars(job, target):
    def totals(frame, key):
        return frame.group_by(key).agg(pl.sum("QTY"), pl.sum("PRICE")).sort(key)

    def work():
        sales = pl.scan_csv("sales.csv", schema=TYPES)
        if job == "fixed-width sum":
            line = pl.col("line").str
            sales = pl.scan_csv("sales.txt", has_header=False, separator="|", schema={"line": pl.String}).select(
                REGION=line.slice(9, 3),
                QTY=line.slice(19, 3).str.strip_chars().cast(pl.Int64),
                PRICE=line.slice(22, 6).str.strip_chars().cast(pl.Float64),
            )
        if job == "filter to a file":
            result = sales.filter(pl.col("QTY") >= 90)
        elif job == "sort":
            result = sales.sort("CUST", maintain_order=True).select("CUST", "ID", "REGION", "QTY", "PRICE")
        elif job == "join":
            result = totals(sales.join(pl.scan_csv("customers.csv"), on="CUST", how="left"), "TIER")
        else:
            result = totals(sales, "REGION")
        result.sink_csv(target, float_precision=2)

    return timed(work)


def with_pandas(job, target):
    def work():
        if job == "fixed-width sum":
            line = pd.read_csv("sales.txt", header=None, sep="|", engine="pyarrow")[0].str
            sales = pd.DataFrame(
                {"REGION": line[9:12], "QTY": line[19:22].astype(int), "PRICE": line[22:28].astype(float)}
            )
        else:
            sales = pd.read_csv("sales.csv", engine="pyarrow")
        if job == "filter to a file":
            result = sales[sales.QTY >= 90]
        elif job == "sort":
            result = sales.sort_values("CUST", kind="stable")[["CUST", "ID", "REGION", "QTY", "PRICE"]]
        else:
            sales = sales.merge(pd.read_csv("customers.csv"), on="CUST", how="left") if job == "join" else sales
            result = sales.groupby("TIER" if job == "join" else "REGION", as_index=False)[["QTY", "PRICE"]].sum()
        result.to_csv(target, index=False, float_format="%.2f")

    return timed(work)


def with_gnu_sort(job, target):
    """Only the sort is timed. The columns are put in the others' order afterwards, for the check."""
    taken = timed(
        command, "sh", "-c", "(head -1 sales.csv; tail -n +2 sales.csv | LC_ALL=C sort -s -t, -k3,3) > sorted"
    )
    command("sh", "-c", f"awk -F, -v OFS=, '{{print $3, $1, $2, $4, $5}}' sorted > '{target}'")
    return taken


def check(found, wanted):
    """Sums of binary floats may be a cent out; all else is the same to the byte."""
    if filecmp.cmp(found, wanted, shallow=False):
        return
    with open(found) as one, open(wanted) as other:
        for left, right in zip(csv.reader(one), csv.reader(other), strict=True):
            close = found[:6] in ("Polars", "pandas") and left[:-1] == right[:-1]
            if left != right and not (close and abs(Decimal(left[-1]) - Decimal(right[-1])) <= Decimal("0.01")):
                raise AssertionError(f"{found} has {left} where {wanted} has {right}")


def make_files(rows):
    customers = min(rows, 100_000)
    sales = (
        f"SELECT i + 1 ID, printf('R%02d', hash(i) % 50) REGION, printf('C%06d', hash(i, 1) % {customers}) CUST, "
        f"hash(i, 2) % 100 QTY, CAST(hash(i, 3) % 100000 * 0.01 AS DECIMAL(6, 2)) PRICE FROM range({rows}) numbers(i)"
    )
    with _duckdb.connect() as connection:
        connection.execute(f"COPY ({sales}) TO 'sales.csv'")
        line = "printf('%09d%s%s%3d%6s', ID, REGION, CUST, QTY, PRICE::VARCHAR)"
        connection.execute(f"COPY (SELECT {line} FROM {SALES}) TO 'sales.txt' (HEADER false)")
        tiers = f"SELECT printf('C%06d', i) CUST, 'T' || i % 7 TIER FROM range({customers}) numbers(i)"
        connection.execute(f"COPY ({tiers}) TO 'customers.csv'")
    write_master("sales", "COMT", "sales.csv", FIELDS)
    write_master("fixed", "FIX", "sales.txt", FIELDS)
    write_master("customers", "COMT", "customers.csv", {"CUST": ("A7", 7), "TIER": ("A2", 2)})


def write_master(name, suffix, dataset, fields):
    declared = "".join(
        f"FIELD={field}, USAGE={usage}, ACTUAL=A{width}, $\n" for field, (usage, width) in fields.items()
    )
    Path(f"{name}.mas").write_text(f"FILE={name}, SUFFIX={suffix}, DATASET={dataset}, $\nSEGNAME=S, $\n{declared}")
