"""SortCL jobs on a small and a large file, beside GNU sort: the whole command, with nothing cached beforehand."""

import filecmp
import os
import shutil
import tempfile
from functools import partial
from pathlib import Path

from tests.benchmarks import _duckdb
from tests.benchmarks.harness import AGENTSRV, Figure, command, seconds

SIZES = (1_000, 3_000_000)

INPUT = """\
/INFILE=sales.dat
  /FIELD=(ID, POSITION=1, SEPARATOR="|")
  /FIELD=(REGION, POSITION=2, SEPARATOR="|")
  /FIELD=(CUSTOMER, POSITION=3, SEPARATOR="|")
  /FIELD=(PRICE, TYPE=NUMERIC, POSITION=4, SEPARATOR="|", PRECISION=2)
/SORT
  /STABLE
  /KEY=REGION
  /KEY=(PRICE, DESCENDING)
"""
DETAILS = "/OUTFILE=ours.dat\n"
TOTALS = """\
/OUTFILE=totals.dat
  /FIELD=(REGION, POSITION=1, SEPARATOR="|")
  /FIELD=(TAKINGS, TYPE=NUMERIC, POSITION=2, SEPARATOR="|", PRECISION=2)
  /SUM TAKINGS FROM PRICE BREAK REGION
"""
DEAR = """\
/OUTFILE=dear.csv
  /PROCESS=CSV
  /INCLUDE WHERE PRICE GT 900
  /FIELD=(CUSTOMER, POSITION=1)
  /FIELD=(PRICE, TYPE=NUMERIC, POSITION=2, PRECISION=2)
"""
JOBS = {"sort": DETAILS, "subtotals": TOTALS, "three outputs": DETAILS + TOTALS + DEAR}
GNU_SORT = ("sort", "-s", "-t", "|", "-k2,2", "-k4,4nr", "-o", "theirs.dat", "sales.dat")


def run():
    return [figure for rows in SIZES for figure in measured(rows)]


def measured(rows):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_sales(folder, rows)
        repeat = 3 if rows == min(SIZES) else 1
        theirs = seconds(lambda: command(*GNU_SORT, folder=folder, env=os.environ | {"LC_ALL": "C"}), repeat)
        figures = [Figure(f"sort, {rows:,} rows: GNU sort", theirs, "s")]
        for job, outputs in JOBS.items():
            (folder / "job.scl").write_text(INPUT + outputs)
            figures.append(Figure(f"{job}, {rows:,} rows: agentsrv", seconds(partial(run_job, folder), repeat), "s"))
            assert filecmp.cmp(folder / "ours.dat", folder / "theirs.dat", shallow=False), "the sorted files differ"
    return figures


def write_sales(folder, rows):
    sales = (
        "SELECT i + 1, printf('R%02d', hash(i) % 50), 'C' || hash(i, 1) % 100000, "
        "CAST(hash(i, 3) % 100000 * 0.01 AS DECIMAL(6, 2)), DATE '2030-01-01' + CAST(hash(i, 4) % 365 AS INT) "
        f"FROM range({rows}) numbers(i)"
    )
    with _duckdb.connect() as connection:
        connection.execute(f"COPY ({sales}) TO '{folder}/sales.dat' (FORMAT csv, delimiter '|', header false)")


def run_job(folder):
    shutil.rmtree(folder / ".agentsrv/cache", ignore_errors=True)
    command(AGENTSRV, "run", "job.scl", folder=folder)
