"""The job of `fan_out` under Prefect, as a program that prints its seconds.

The rows are tasks of one flow, on two threads. Their records reach the server later, and that wait is not counted.
"""

import csv
import time
from pathlib import Path

from prefect import flow, get_client, task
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


def await_records(count):
    completed = {"task_runs": {"state": {"type": {"any_": ["COMPLETED"]}}}}
    deadline = time.monotonic() + 120
    with get_client(sync_client=True) as client:
        while client.request("POST", "/task_runs/count", json=completed).json() != count:
            assert time.monotonic() < deadline, "Prefect did not record every task"
            time.sleep(0.2)


rows = list(csv.DictReader(Path("rows.csv").read_text().splitlines()))
write_all("warm", 10)
await_records(10)
taken = write_all("out", len(rows))
await_records(10 + len(rows))
print(taken)
