"""Fifty runs that each extract their part of one large CSV: the whole command, with nothing cached beforehand."""

import filecmp
import shutil
import sys
import tempfile
from pathlib import Path

from tests.benchmarks import _duckdb
from tests.benchmarks.harness import AGENTSRV, Figure, command, seconds, speed_over

ROWS, PARTS = 2_000_000, 50

FILES = {
    "parts.csv": "PART\n" + "".join(f"R{number:02}\n" for number in range(PARTS)),
    "extract.fex": """\
FILEDEF OUT DISK ours/&PART.csv
TABLE FILE sales
PRINT *
WHERE REGION EQ '&PART'
ON TABLE HOLD AS OUT FORMAT CSV
END
""",
    "loop.py": """\
import os
import polars as pl

os.makedirs("theirs", exist_ok=True)
for part in pl.read_csv("parts.csv")["PART"]:
    pl.scan_csv("sales.csv").filter(pl.col("REGION") == part).sink_csv(f"theirs/{part}.csv", float_precision=2)
""",
}


def run():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, text in FILES.items():
            (folder / file).write_text(text)
        sales = (
            f"SELECT i + 1 ID, printf('R%02d', hash(i) % {PARTS}) REGION, 'C' || hash(i, 1) % 100000 CUST, "
            "hash(i, 2) % 100 QTY, CAST(hash(i, 3) % 100000 * 0.01 AS DECIMAL(6, 2)) PRICE, "
            f"DATE '2030-01-01' + CAST(hash(i, 4) % 365 AS INT) SOLD FROM range({ROWS}) numbers(i)"
        )
        with _duckdb.connect() as connection:
            connection.execute(f"COPY ({sales}) TO '{folder}/sales.csv'")

        def extract():
            shutil.rmtree(folder / ".agentsrv/cache", ignore_errors=True)
            command(AGENTSRV, "run", "extract", "--each", "parts", "--parallel", "2", folder=folder)

        ours, theirs = seconds(extract), seconds(lambda: command(sys.executable, "loop.py", folder=folder))
        names = [path.name for path in (folder / "theirs").iterdir()]
        same, _, _ = filecmp.cmpfiles(folder / "ours", folder / "theirs", names, shallow=False)
        assert len(same) == PARTS, "the extracts differ"
    label = f"{PARTS} extracts of {ROWS:,} rows"
    return [
        Figure(f"{label}: agentsrv", ours, "s"),
        Figure(f"{label}: Polars", theirs, "s"),
        speed_over("Polars", label, theirs / ours, at_least=2, headline=True),
    ]
