"""Text files of other shapes than `requests` has, with and without a Master, beside DuckDB and Polars.

Each job is a grouped sum, with nothing cached and start-up left out. agentsrv checks every value of every record.
The peers work out the types themselves, and read only the two columns that they need.
"""

import os
import shutil
import tempfile
import time
from decimal import Decimal
from pathlib import Path

import polars as pl

from agentsrv.data.connectors.text import cache
from agentsrv.data.core.duckdb_session import execute
from agentsrv.data.sources.files import open_file
from fexlang.synonyms.writing import access_text, master_text
from tests.benchmarks import _duckdb
from tests.benchmarks._large_files import make_lineitem
from tests.benchmarks.harness import Figure, time_over
from tests.data.requests.desk import Desk

_KEY, _PRICE = "'K' || hash(i) % 40 AS k", "CAST(hash(i, 1) % 1000000 * 0.01 AS DECIMAL(9, 2))"
_DAY = "DATE '2020-01-01' + CAST(hash(i, 2) % 2000 AS INT)"
_WIDE = [each for n in range(40) for each in (f"hash(i, {n}) % 9999 AS n{n}", f"'w' || hash(i, {n}) % 99 AS w{n}")]
_REMARK = """'He said "no", twice' || repeat(chr(10) || 'and again', CAST(i % 7 = 0 AS INT)) AS remark"""
MADE = {
    "wide.csv": (f"{_KEY}, {_PRICE} AS v, {', '.join(_WIDE)}", 400_000, ""),
    "quoted.csv": (f"i, {_KEY}, {_PRICE} AS v, {_REMARK}", 3_000_000, "(FORCE_QUOTE *)"),
    "dates.csv": (
        f"{_KEY}, {_PRICE} AS v, strftime({_DAY}, '%d.%m.%Y') AS day, {_DAY} + to_seconds(i % 86400) AS seen",
        3_000_000,
        "",
    ),
    "objects.jsonl": (f"i, {_KEY}, {_PRICE} AS v, {_DAY} AS day", 2_000_000, "(FORMAT json)"),
}
JOBS = dict.fromkeys(MADE, ("k", "v")) | {"lineitem.csv": ("l_returnflag", "l_extendedprice")}


def run():
    home = Path.cwd()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        try:
            make_files()
            return [figure for name in JOBS for figure in compare(name)]
        finally:
            os.chdir(home)


def make_files():
    with _duckdb.connect() as connection:
        for name, (columns, rows, options) in MADE.items():
            connection.execute(f"COPY (SELECT {columns} FROM range({rows}) numbers(i)) TO '{name}' {options}")
    make_lineitem(Path.cwd(), 6_000_000)


def compare(name):
    with Desk(Path.cwd()) as desk:
        synonym = open_file(str(Path(name).absolute()), desk).synonym
    Path("described.mas").write_text(master_text(synonym))
    Path("described.acx").write_text(access_text(synonym))
    tools = {
        "agentsrv": lambda: with_agentsrv("described", *JOBS[name]),
        "agentsrv with no Master": lambda: with_agentsrv(Path(name).stem, *JOBS[name]),
        "DuckDB": lambda: with_duckdb(name, *JOBS[name]),
        "Polars": lambda: with_polars(name, *JOBS[name]),
    }
    turns = [{tool: timed(work) for tool, work in tools.items()} for _ in range(3)]
    for tool, (_, sums) in turns[0].items():
        wanted = turns[0]["agentsrv"][1]
        assert sums.keys() == wanted.keys() and all(abs(sums[key] - wanted[key]) < 1 for key in sums), tool
    best = {tool: min(turn[tool][0] for turn in turns) for tool in tools}
    label = f"{name}, {os.path.getsize(name) >> 20} MB"
    return [
        *(Figure(f"{label}: {tool}", taken, "s") for tool, taken in best.items()),
        time_over("DuckDB", label, best["agentsrv"] / best["DuckDB"]),
    ]


def timed(work):
    shutil.rmtree(".agentsrv", ignore_errors=True)
    cache._facts.clear()
    started = time.perf_counter()
    sums = work()
    return time.perf_counter() - started, {key: Decimal(total) for key, total in sums}


def with_agentsrv(name, key, value):
    with Desk(Path.cwd()) as desk:
        execute(desk, "SELECT 1")
        lines = desk.run(f"TABLE FILE {name}\nSUM {value}\nBY {key}\nON TABLE PCHOLD FORMAT CSV\nEND")
    return [line.split(",") for line in lines[1:]]


def with_duckdb(name, key, value):
    with _duckdb.connect() as connection:
        return connection.execute(f"SELECT {key}, sum({value}) FROM '{name}' GROUP BY 1").fetchall()


def with_polars(name, key, value):
    scan = pl.scan_ndjson if name.endswith(".jsonl") else pl.scan_csv
    return scan(name).group_by(key).agg(pl.sum(value)).collect().rows()
