"""An APPEND of a CSV with no Master into an empty PostgreSQL table, beside psql's \\copy.

These are whole commands, with nothing cached: ours less `run hello`, and psql's less one that does nothing.
"""

import statistics
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

from tests.benchmarks._databases import url_of
from tests.benchmarks._large_files import make_lineitem, make_sales, ours
from tests.benchmarks.harness import Figure, command, seconds, time_over
from tests.databases import Database

INPUTS = {"sales": (make_sales, 2_000_000), "lineitem": (make_lineitem, 1_000_000)}
CONTENT = "SELECT count(*), sum(hashtextextended(CAST(t AS text), 0)) FROM t"


def run():
    with tempfile.TemporaryDirectory() as folder, closing(Database("postgresql", Path(folder))) as database:
        for name, (make, rows) in INPUTS.items():
            database.empty()
            make(database.project.root, rows)
            yield from compare(database, name)


def compare(database, name):
    folder = database.project.root
    request = f"TABLE FILE {name}\nPRINT *\nON TABLE LOAD t IN db APPEND\nEND\n"
    database.project.write({"load.fex": request, "hello.fex": "-TYPE hello\n"})
    psql = partial(command, "psql", "-X", url_of(database, "postgresql"), "-c", folder=folder)
    ours(folder, "load")()  # it makes the table
    content = database.sql(CONTENT)

    def net_seconds(load, start):
        database.sql("TRUNCATE t")
        taken = seconds(load, 1) - seconds(start, 1)
        assert database.sql(CONTENT) == content
        return taken

    tools = [
        (ours(folder, "load"), ours(folder, "hello")),
        (partial(psql, f"\\copy t FROM '{name}.csv' (FORMAT csv, HEADER)"), partial(psql, "")),
    ]
    turns = [[net_seconds(*tool) for tool in tools] for _ in range(3)]
    our_time, peer_time = map(statistics.median, zip(*turns, strict=True))
    label = f"{name}.csv with no Master into PostgreSQL"
    yield Figure(f"{label}: agentsrv", our_time, "s")
    yield Figure(f"{label}: psql", peer_time, "s")
    yield time_over("psql's \\copy", label, our_time / peer_time, at_most=1.25, headline=True)
