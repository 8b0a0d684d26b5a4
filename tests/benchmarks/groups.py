"""FOR EACH GROUP cuts a large CSV with no Master into 50 files, beside Polars' partition_by.

These are whole commands less their start, with nothing cached beforehand.
"""

import tempfile
from pathlib import Path

import polars as pl

from tests.benchmarks._large_files import make_lineitem, make_sales, ours, script, seconds_beyond_start
from tests.benchmarks.harness import Figure, time_over

ROWS, GROUPS = 2_000_000, 50
INPUTS = {"sales": (make_sales, "region"), "lineitem": (make_lineitem, "l_quantity")}
FILES = {
    "split.fex": "PROCESS FLOW\n  STEP split RUN part FOR EACH GROUP OF {key} IN {name} PARALLEL\nEND\n",
    "part.fex": "FILEDEF OUT DISK ours/&{key}.csv\nTABLE FILE INROWS\nPRINT *\nON TABLE HOLD AS OUT FORMAT CSV\nEND\n",
}
POLARS = """
import polars as pl

for (value,), part in pl.read_csv("{name}.csv").partition_by("{key}", as_dict=True).items():
    part.write_csv(f"theirs/{{value}}.csv", float_precision=2)
"""


def run():
    for name, (make, key) in INPUTS.items():
        with tempfile.TemporaryDirectory() as folder:
            make(folder, ROWS)
            yield from compare(Path(folder), name, key)


def compare(folder, name, key):
    (folder / "theirs").mkdir()
    for file, text in FILES.items():
        (folder / file).write_text(text.format(name=name, key=key.upper()))
    polars = script(folder, POLARS.format(name=name, key=key))
    our_time, peer_time = seconds_beyond_start(folder, ours(folder, "split"), polars)
    files = list((folder / "theirs").iterdir())
    assert len(files) == len(list((folder / "ours").iterdir())) == GROUPS
    for file in files:
        wanted = pl.read_csv(file)
        assert pl.read_csv(folder / "ours" / file.name, new_columns=wanted.columns).equals(wanted), file.name
    label = f"{name}.csv into {GROUPS} files"
    yield Figure(f"{label}: agentsrv", our_time, "s")
    yield Figure(f"{label}: Polars", peer_time, "s")
    yield time_over("Polars", label, our_time / peer_time, at_most=1.5, headline=True)
