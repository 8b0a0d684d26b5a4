"""The job of `fan_out` under Luigi, as a program that prints its seconds.

It has two workers and the scheduler in its own process, which is Luigi's quickest form and records nothing.
"""

import csv
import time
from pathlib import Path

import luigi


class WriteFile(luigi.Task):
    path = luigi.Parameter()
    label = luigi.Parameter()

    def output(self):
        return luigi.LocalTarget(self.path)

    def run(self):
        Path(self.path).write_text(self.label + "\n")


def write_all(folder, rows):
    tasks = [WriteFile(f"{folder}/{row['ID']}.txt", row["LABEL"]) for row in rows]
    assert luigi.build(tasks, workers=2, local_scheduler=True, log_level="ERROR")


rows = list(csv.DictReader(Path("rows.csv").read_text().splitlines()))
write_all("warm", rows[:10])
started = time.perf_counter()
write_all("out", rows)
print(time.perf_counter() - started)
