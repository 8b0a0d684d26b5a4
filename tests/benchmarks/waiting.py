"""The memory of 10,000 flows that wait, and how soon one of them is awake."""

import random
import statistics
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil

from tests.benchmarks.harness import Figure, seconds
from tests.servers import Server
from tests.suspended import suspended

FLOWS = 10_000
WOKEN = 20

BY_EVENT = "PROCESS FLOW\nSTEP hear WAIT FOR EVENT 'go&N'\nEND\n-TYPE &N\n"
BY_FILE = """-REPEAT FILLED FOR &I FROM 1 TO 50
-SET &&VALUE.&I = 'value ' | &I;
-FILLED
PROCESS FLOW
  LOCK 'partner&N'
  TIMEOUT 2 DAYS
  STEP start  SET &&BEGAN = &N
  STEP arrive WAIT FOR FILE 'in/&N/*.csv' STABLE 0 SECONDS TIMEOUT 1 DAY  AFTER start
  STEP remind WAIT 12 HOURS
  STEP done   STOP  AFTER arrive
END
-TYPE &&BEGAN
"""


def raise_event(server, number):
    server.client.raise_event(f"go{number}")


def deliver_file(server, number):
    server.write({f"in/{number}/a.csv": ""})


SHAPES = {"an event each": (BY_EVENT, raise_event), "a file, a time and a lock each": (BY_FILE, deliver_file)}


def megabytes(server):
    """The proportional set size of the server and all its processes, in which a page that they share counts once."""
    total, process = 0, psutil.Process(server.process.pid)
    for each in [process, *process.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total += each.memory_full_info().pss
    return total / 2**20


def seconds_to_end(server, wake, runs, number):
    """From the event or the file until the client has the ended run."""
    began = time.perf_counter()
    wake(server, number)
    assert server.client.get(runs[number], wait=True).output == [str(number)]
    return time.perf_counter() - began


def measure(server, shape, flows=FLOWS):
    text, wake = SHAPES[shape]
    server.write({"main.fex": text})
    for number in range(flows):
        (server.root / f"in/{number}").mkdir(parents=True)
    server.start()
    runs, peak = [], 0
    for number in range(flows):
        runs.append(server.client.run("main", {"N": number}, wait=False).id)
        if number % 200 == 0:
            peak = max(peak, megabytes(server))
    while len(suspended(server)) < flows:
        peak = max(peak, megabytes(server))
        time.sleep(2)
    at_rest = megabytes(server)
    numbers = random.Random(1).sample(range(flows), 2 * WOKEN)
    before = [seconds_to_end(server, wake, runs, number) for number in numbers[:WOKEN]]
    server.kill()
    restart = seconds(lambda: seconds_to_end(server.start(), wake, runs, numbers[WOKEN]), repeat=1)
    after = [seconds_to_end(server, wake, runs, number) for number in numbers[WOKEN + 1 :]]
    name = f"{flows:,} flows that wait for {shape}"
    return [
        Figure(f"{name}: memory", at_rest, "MiB", at_most=1024, headline=True),
        Figure(f"{name}: most memory while they start", max(peak, at_rest), "MiB", at_most=1024),
        Figure(f"{name}: from a wait's end to its run's, median", statistics.median(before + after), "s"),
        Figure(f"{name}: from a wait's end to its run's, slowest", max(before + after), "s", at_most=1),
        Figure(f"{name}: from a restart to the first run's end", restart, "s"),
    ]


def run():
    figures = []
    for shape in SHAPES:
        with tempfile.TemporaryDirectory() as folder, closing(Server(Path(folder))) as server:
            figures += measure(server, shape)
    return figures
