"""Two large files of different shapes, and the timing of whole commands on them. BENCH_SCALE multiplies their sizes."""

import os
import shutil
import sys
from functools import partial
from pathlib import Path

from tests.benchmarks import _duckdb
from tests.benchmarks.harness import AGENTSRV, command, seconds_in_turns

SCALE = float(os.environ.get("BENCH_SCALE", "1"))
_LINEITEMS_AT_SCALE_1 = 6_000_000


def make_sales(folder, rows):
    """Six short columns, with no quotes. REGION has 50 values."""
    sales = (
        "SELECT i + 1 id, printf('R%02d', hash(i) % 50) region, 'C' || hash(i, 1) % 100000 cust, "
        "hash(i, 2) % 100 qty, CAST(hash(i, 3) % 100000 * 0.01 AS DECIMAL(6, 2)) price, "
        f"DATE '2030-01-01' + CAST(hash(i, 4) % 365 AS INT) sold FROM range({int(rows * SCALE)}) numbers(i)"
    )
    with _duckdb.connect() as connection:
        connection.execute(f"COPY ({sales}) TO '{folder}/sales.csv'")


def make_lineitem(folder, rows):
    """TPC-H's table, with about so many rows. It has 16 columns, of which the last is quoted text."""
    generator = str(Path(sys.executable).with_name("tpchgen-cli"))
    factor = rows * SCALE / _LINEITEMS_AT_SCALE_1
    command(generator, "csv", f"--scale-factor={factor}", "--tables=lineitem", folder=folder)


def ours(folder, *arguments, cached=False):
    """The work of one `agentsrv run`."""

    def work():
        if not cached:
            shutil.rmtree(Path(folder, ".agentsrv/cache"), ignore_errors=True)
        command(AGENTSRV, "run", *arguments, folder=folder)

    return work


def script(folder, text):
    """The work of a Python program."""
    return partial(command, sys.executable, "-c", text, folder=folder)


def seconds_beyond_start(folder, our_work, peer_work):
    """Our time less that of `run hello`, and the peer's less that of a bare Python. Medians of three turns."""
    Path(folder, "hello.fex").write_text("-TYPE hello\n")
    hello = ours(folder, "hello", cached=True)
    hello()  # it makes the store
    start, our_time, peer_start, peer_time = seconds_in_turns([hello, our_work, script(folder, ""), peer_work], 3)
    return our_time - start, peer_time - peer_start
