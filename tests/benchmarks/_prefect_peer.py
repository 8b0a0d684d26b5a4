"""The job of `fan_out` under Prefect, as a program that prints its seconds.

The rows are tasks of one flow, on two threads. Their records reach the server later, and are not waited for.
"""

import csv
import time
from pathlib import Path

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.task_runners import ThreadPoolTaskRunner


@task(cache_policy=NO_CACHE)
def write_file(path, label):
    Path(path).write_text(label + "\n")


@flow(task_runner=ThreadPoolTaskRunner(max_workers=2))
def write_all(folder, count):
    started = time.perf_counter()
    chosen = rows[:count]
    write_file.map([f"{folder}/{row['ID']}.txt" for row in chosen], [row["LABEL"] for row in chosen]).result()
    return time.perf_counter() - started


rows = list(csv.DictReader(Path("rows.csv").read_text().splitlines()))
write_all("warm", 10)
print(write_all("out", len(rows)))
