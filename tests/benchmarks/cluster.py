"""What a second worker gains, what a row costs in a cluster beside Celery, and how much of that is the store's."""

import os
import statistics
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from agentsrv.store.postgresql.lease import LOCK_CLASS
from tests.benchmarks import _celery_peer, fan_out
from tests.benchmarks.harness import Figure, seconds
from tests.clusters import BROKERS, cluster_in, flow

ROWS = int(os.environ.get("ROWS", "1000"))
ROUNDS = 3
WAITING_ROWS = 40
WAIT = 0.2
IDLE_SECONDS = 10
HOSTS, SLOTS = (10, 100), 16
"""Those for which docs/cluster.md works out the limits."""
LOCK_IS_HELD = (
    f"SELECT count(*) FROM pg_locks WHERE granted AND classid = {LOCK_CLASS} "
    "AND objid = hashtext(current_schema())::oid AND locktype = 'advisory'"
)


def waiting_rows(cluster):
    """Seconds. Each worker has one slot, which a row holds while it sleeps."""
    cluster.write({"wait.fex": f"-SET &SLEPT = SLEEP({WAIT}, 'D6.2');\n"})

    def run(rows=WAITING_ROWS, queue="default"):
        step = f"all RUN wait FOR EACH NUMBER FROM 1 TO {rows} PARALLEL 8 ON QUEUE 'default'"
        ended = cluster.client.run(text=flow(step), queue=queue)
        assert ended.status == "succeeded" and ended.steps[0].rows_done == rows, ended.error

    for name in [*cluster.workers] * 2:  # start-up is left out: a process's first flow loads the grammars
        run(4, name)
    taken = seconds(run, 1)  # it is nearly all sleep, which does not vary
    assert taken > WAITING_ROWS * WAIT / len(cluster.workers), "the rows did not hold their slots"
    return taken


def small_rows(cluster, rows):
    """The job of `fan_out`, with enough rows queued to keep both slots busy."""
    cluster.write({"main.fex": fan_out.FLOW.replace("PARALLEL 2", "PARALLEL 16")})
    fan_out.with_agentsrv(cluster, rows)


def beside_celery(cluster):
    with _celery_peer.running(cluster.root):
        rates = {small_rows: [], fan_out.with_celery: []}
        for work in rates:
            fan_out.rate(cluster, 100, work)
        for _ in range(ROUNDS):
            for work, found in rates.items():
                found.append(fan_out.rate(cluster, ROWS, work))
    return [1000 / statistics.median(found) for found in rates.values()]


@contextmanager
def processor_time(pids):
    """Gives a list, which gets the seconds that those processes used meanwhile."""
    processes, used = [psutil.Process(pid) for pid in pids], []
    before = sum(sum(process.cpu_times()[:2]) for process in processes)
    yield used
    used.append(sum(sum(process.cpu_times()[:2]) for process in processes) - before)


def backends(cluster):
    """The PostgreSQL server must be on this machine."""
    return [
        row.pid for row in cluster.sql(f"SELECT pid FROM pg_stat_activity WHERE application_name = '{cluster.label}'")
    ]


def store_work(cluster):
    def commits():
        return cluster.sql("SELECT sum(commits) FROM supervisors")[0][0]

    rows, before = fan_out.prepare(cluster, ROWS), commits()
    workers = [worker.process.pid for worker in cluster.workers.values()]
    with processor_time(backends(cluster)) as store, processor_time(workers) as supervisors:
        small_rows(cluster, rows)
    committed = float(commits() - before)

    samples, done = [], threading.Event()

    def sample():
        while not done.wait(0.005):
            samples.append(cluster.sql(LOCK_IS_HELD)[0][0])

    sampler = threading.Thread(target=sample)
    sampler.start()
    taken = seconds(lambda: small_rows(cluster, rows), 1)
    done.set()
    sampler.join()
    with processor_time(backends(cluster)) as idle:
        time.sleep(IDLE_SECONDS)
    hosts = len(workers) + 1
    lock, work, rest = statistics.mean(samples) * taken / ROWS, store[0] / ROWS, idle[0] / IDLE_SECONDS / hosts
    return [
        Figure("store: commits for a row", committed / ROWS, "commits"),
        Figure("store: writers' lock held for a row (L)", lock * 1000, "ms"),
        Figure("store: processor time for a row (C)", work * 1000, "ms"),
        Figure("store: processor time for an idle host (I)", rest * 1000, "ms/s"),
        Figure("store: connections of a host", len(backends(cluster)) / hosts, "connections", at_most=6),
        Figure("supervisors: processor time for a row", supervisors[0] * 1000 / ROWS, "ms"),
        Figure("rows a second, at most", 1 / lock, "rows/s"),
        *(Figure(f"{count} hosts: shortest row", 2 * count * SLOTS * lock, "s") for count in HOSTS),
        *(Figure(f"{count} hosts: the store's cores", work / (2 * lock) + count * rest, "cores") for count in HOSTS),
    ]


def run():
    figures = []
    for broker, url in BROKERS.items():
        with tempfile.TemporaryDirectory() as folder, cluster_in(Path(folder), url) as cluster:
            cluster.start("a", "default,a").ready()
            alone = waiting_rows(cluster)
            cluster.start("b", "default,b").ready()
            gain = alone / waiting_rows(cluster)
            figures.append(Figure(f"{broker}: rows of 200 ms, two workers / one", gain, "times", at_least=1.8))
            if broker == "redis":  # as Celery's is
                ours, theirs = beside_celery(cluster)
                figures += [Figure("redis: a small row", ours, "ms"), Figure("Celery: a small row", theirs, "ms")]
                figures += store_work(cluster)
    return figures
