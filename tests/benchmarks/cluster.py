"""What more workers gain with a distant store, a cluster beside Celery, and how much of a row's cost is the store's."""

import os
import statistics
import tempfile
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import psutil

from agentsrv.store.postgresql.lease import LOCK_CLASS
from agentsrv.store.postgresql.transaction import LOG_LOCK_CLASS
from tests.benchmarks import _celery_peer, fan_out
from tests.benchmarks.harness import Figure, seconds, speed_over
from tests.clusters import BROKERS, cluster_in, flow
from tests.store.outages import Relay

ROWS = int(os.environ.get("ROWS", "1000"))
ROUNDS = 3
DELAY, SLEEP, WORKERS, ROWS_FOR_A_WORKER = 0.005, 0.02, 8, 60
IDLE_SECONDS, NOTICES = 5, 5000
HOSTS, SLOTS = (10, 100), 16
"""Those for which docs/cluster.md works out the limits."""
SLEEPING = f"-SET &SLEPT = SLEEP({SLEEP}, 'D6.2');\n"
SLEEPING_ROWS = {
    "silent rows, on Redis": ("redis", SLEEPING, "NUMBER FROM 1 TO {rows}"),
    "a file's rows that log, on RabbitMQ": ("rabbitmq", f"-TYPE &ID &LABEL\n{SLEEPING}", "ROW IN rows"),
}
LOGGING = fan_out.ONE_FILE + "-TYPE wrote out/&ID.txt\n"
SMALL_ROWS = {
    "2 workers of 1 slot": (1, fan_out.ONE_FILE, _celery_peer.write_file),
    "2 workers of 8 slots, rows that log": (8, LOGGING, _celery_peer.write_and_log),
}
LOCKS_HELD = (
    f"SELECT count(*) FILTER (WHERE classid = {LOCK_CLASS}), count(*) FILTER (WHERE classid = {LOG_LOCK_CLASS}) "
    "FROM pg_locks WHERE granted AND mode = 'ExclusiveLock' AND objid = hashtext(current_schema())::oid"
)


@contextmanager
def new_cluster(broker):
    with tempfile.TemporaryDirectory() as folder, cluster_in(Path(folder), BROKERS[broker]) as cluster:
        yield cluster


def add_workers(cluster, names, slots):
    """Each also serves a queue of its own name."""
    for worker in [cluster.start(name, f"default,{name}", slots) for name in names]:
        worker.ready()


def sleeping_rate(cluster, source):
    """Rows a second, by the top run's own times. Each worker has one slot, which a row holds while it sleeps."""

    def run(rows, queue="w0", rows_queue="default"):
        fan_out.prepare(cluster, rows)
        step = f"all RUN wait FOR EACH {source.format(rows=rows)} PARALLEL 32 ON QUEUE '{rows_queue}'"
        ended = cluster.client.run(text=flow(step), queue=queue)
        assert ended.status == "succeeded" and ended.steps[0].rows_done == rows, ended.error
        return rows / (ended.ended - ended.started).total_seconds()

    for name in cluster.workers:  # start-up is left out: a process's first run loads the grammars
        run(3, rows_queue=name)
    rate = statistics.median(run(ROWS_FOR_A_WORKER * len(cluster.workers)) for _ in range(ROUNDS))
    assert rate < len(cluster.workers) / SLEEP, "the rows did not hold their slots"
    return rate


def with_a_distant_store(name, broker, procedure, source):
    with new_cluster(broker) as cluster, closing(Relay(cluster.store, DELAY)) as relay:
        cluster.configure(relay.url)
        cluster.write({"wait.fex": procedure})
        add_workers(cluster, ["w0"], 1)
        one = sleeping_rate(cluster, source)
        add_workers(cluster, [f"w{number}" for number in range(1, WORKERS)], 1)
        many = sleeping_rate(cluster, source)
        cluster.close()  # while the store can be reached
    yield Figure(f"{name}: 1 worker", one, "rows/s")
    yield Figure(f"{name}: {WORKERS} workers", many, "rows/s")
    yield Figure(f"{name}: {WORKERS} workers / 1", many / one, "times", at_least=6)


def small_rows(procedure, slots):
    """The job of `fan_out`, with enough rows queued to keep all slots busy. The flow itself is on the worker `a`."""

    def work(cluster, _):
        main = fan_out.FLOW.replace("PARALLEL 2", f"PARALLEL {max(64, 16 * slots)} ON QUEUE 'default'")
        cluster.write({"main.fex": main, "one.fex": procedure})
        assert cluster.client.run("main", queue="a").status == "succeeded"

    return work


def beside_celery(name, cluster, ours, task, slots):
    def theirs(project, rows):
        from celery import group

        job = group(task.s(f"{project.root}/out/{number}.txt", label) for number, label in rows)
        job.apply_async().get(timeout=600, interval=0.01)

    with _celery_peer.workers(cluster.root, slots * len(cluster.workers)):
        rates = {ours: [], theirs: []}
        for work in rates:
            fan_out.rate(cluster, 200, work)
        for _ in range(ROUNDS):
            for work, found in rates.items():
                found.append(fan_out.rate(cluster, ROWS, work))
    own, celery = map(statistics.median, rates.values())
    yield Figure(f"{name}: the cluster", own, "rows/s")
    yield Figure(f"{name}: Celery with as many slots", celery, "rows/s")
    yield speed_over("Celery", f"A cluster of {name}", own / celery, at_least=1)


@contextmanager
def processor_time(pids):
    """Gives a list, which gets the seconds that each of those processes used meanwhile."""
    processes, used = [psutil.Process(pid) for pid in pids], []
    before = [sum(process.cpu_times()[:2]) for process in processes]
    yield used
    used += (sum(process.cpu_times()[:2]) - earlier for process, earlier in zip(processes, before, strict=True))


def backends(cluster):
    """The PostgreSQL server must be on this machine."""
    return [
        row.pid for row in cluster.sql(f"SELECT pid FROM pg_stat_activity WHERE application_name = '{cluster.label}'")
    ]


def locks_held(cluster, work):
    """For how many seconds the store is locked exclusively during some work, and for how many the log is."""
    samples, done = [], threading.Event()

    def sample():
        while not done.wait(0.005):
            samples.append(cluster.sql(LOCKS_HELD)[0])

    sampler = threading.Thread(target=sample)
    sampler.start()
    taken = seconds(work, 1)
    done.set()
    sampler.join()
    return [statistics.mean(held) * taken for held in zip(*samples, strict=True)]


def cost_of_a_host(cluster, hosts):
    """The store's processor time for a host's checks in a second, and for waking a host with another's notice.

    The checks read all unfinished runs, so the store is given as many as fill the largest cluster.
    """
    cluster.sql(
        "INSERT INTO runs (parent, top, procedure, status, submitted, owner) SELECT 1, 1, 'p', 'running', 0, "
        f"(SELECT min(owner) FROM workers) FROM generate_series(1, {max(HOSTS) * SLOTS})"
    )
    with processor_time(backends(cluster)) as checks:
        time.sleep(IDLE_SECONDS)
    cluster.sql("DELETE FROM runs WHERE ended IS NULL")
    listening = cluster.sql(
        f"SELECT pid FROM pg_stat_activity WHERE application_name = '{cluster.label}' AND query LIKE 'LISTEN%%'"
    )
    assert len(listening) == hosts
    with processor_time([row.pid for row in listening]) as waking:
        for _ in range(NOTICES):
            cluster.sql("NOTIFY nobody")
    return sum(checks) / IDLE_SECONDS / hosts, sum(waking) / NOTICES / hosts


def store_work(cluster):
    """With one slot on each worker, so that no two rows share a commit there, as when rows are long."""

    def commits():
        return cluster.sql("SELECT sum(commits) FROM supervisors")[0][0]

    work, count = small_rows(LOGGING, 1), 2 * ROWS
    rows, before = fan_out.prepare(cluster, count), commits()
    workers = [worker.process.pid for worker in cluster.workers.values()]
    with processor_time(backends(cluster)) as store, processor_time(workers) as supervisors:
        work(cluster, rows)
    committed = float(commits() - before)
    last = "(SELECT max(top) FROM runs)"
    [(rows_of_b,)] = cluster.sql(f"SELECT count(*) FROM runs WHERE parent = {last} AND worker = 'b'")
    alone, log = (held / count for held in locks_held(cluster, lambda: work(cluster, rows)))
    hosts = len(workers) + 1
    row, (checks, notice) = sum(store) / count, cost_of_a_host(cluster, hosts)
    hosting = supervisors[1] / rows_of_b  # `b` only does rows, and `a` also sends them all
    yield Figure("store: commits for a row", committed / count, "commits")
    yield Figure("store: locked exclusively, for a row", alone * 1000, "ms")
    yield Figure("store: the log locked, for a row that logs (L)", log * 1000, "ms")
    yield Figure("store: processor time for a row (C)", row * 1000, "ms")
    yield Figure("store: processor time for a host's checks (I)", checks * 1000, "ms/s")
    yield Figure("store: processor time to wake a host for a notice (N)", notice * 1000, "ms")
    yield Figure("store: connections of a host", len(backends(cluster)) / hosts, "connections", at_most=6)
    yield Figure("supervisors: processor time to do a row", hosting * 1000, "ms")
    yield Figure("supervisors: processor time to send a row (P)", (sum(supervisors) / count - hosting) * 1000, "ms")
    for hosts in HOSTS:
        cores = hosts * SLOTS * (row + hosts * notice) + hosts * checks
        yield Figure(f"{hosts} hosts, rows of 1 s: the store's cores", cores, "cores")


def run():
    for name, shape in SLEEPING_ROWS.items():
        yield from with_a_distant_store(name, *shape)
    with tempfile.TemporaryDirectory() as folder, _celery_peer.broker(folder):
        for name, (slots, procedure, task) in SMALL_ROWS.items():
            with new_cluster("redis") as cluster:  # as Celery's is
                add_workers(cluster, "ab", slots)
                yield from beside_celery(name, cluster, small_rows(procedure, slots), task, slots)
                if slots == 1:
                    yield from store_work(cluster)
