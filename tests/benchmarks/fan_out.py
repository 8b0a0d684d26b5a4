"""One new agent and one small file for each row, two at a time, beside Celery, Luigi, Prefect and GNU parallel."""

import os
import statistics
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path

from tests.benchmarks import _celery_peer, _other_peers
from tests.benchmarks.harness import Figure, speed_over
from tests.databases import scratch_store
from tests.projects import Project

ROWS = int(os.environ.get("ROWS", "5000"))
ROUNDS = 3
WORK = "A new agent for each row"
OTHERS = {
    "Luigi": (_other_peers.with_luigi, 500),
    "Prefect": (_other_peers.with_prefect, 200),
    "GNU parallel": (_other_peers.with_gnu_parallel, 1000),
}
"""With fewer rows and one round, since they are slower. Luigi gains by that: its scheduler goes through all tasks."""
ONE_FILE = "FILEDEF OUT DISK out/&ID.txt\n-RUN\n-WRITE OUT &LABEL\n"
FLOW = "PROCESS FLOW\nSTEP all RUN one FOR EACH ROW IN rows PARALLEL 2\nEND\n"
VARIANTS = {
    "RETRY": FLOW.replace("PARALLEL 2", "PARALLEL 2 RETRY 2"),
    "RETURNING": FLOW.replace("RUN one", "RUN answering RETURNING &&DONE"),
    "a computed WITH": FLOW.replace("RUN one", "RUN one WITH NEXT = &ID + 1"),
}
PROCEDURES = {"one.fex": ONE_FILE, "answering.fex": ONE_FILE + "-SET &&DONE = &ID;\n", "main.fex": FLOW}


def prepare(project, count):
    rows = [(str(number), f"label {number}") for number in range(1, count + 1)]
    project.write(PROCEDURES | {"rows.csv": "\n".join(map(",".join, [("ID", "LABEL"), *rows]))})
    if (out := project.root / "out").exists():
        # Not deleted: ext4 then looks at each inode just freed whenever it makes a file, at a cost to any tool.
        out.rename(tempfile.mkdtemp(prefix=".", dir=project.root))
    out.mkdir()
    return rows


def rate(project, count, work):
    """`work` may return a time of its own."""
    rows = prepare(project, count)
    started = time.perf_counter()
    taken = work(project, rows) or time.perf_counter() - started
    assert {path.stem: path.read_text().strip() for path in project.root.glob("out/*")} == dict(rows)
    return count / taken


def with_agentsrv(project, rows):
    assert project.client.run("main").status == "succeeded"


def with_flow(flow, project, rows):
    project.write({"main.fex": flow})
    with_agentsrv(project, rows)


def with_celery(project, rows):
    from celery import group

    job = group(_celery_peer.write_file.s(f"{project.root}/out/{name}.txt", label) for name, label in rows)
    job.apply_async().get(timeout=600, interval=0.01)


def on_postgresql():
    with tempfile.TemporaryDirectory() as folder, scratch_store() as url, closing(Project(Path(folder))) as project:
        project.write({"agentsrv.toml": f'[store]\nurl = "{url}"\n'})
        rate(project, 200, with_agentsrv)
        return statistics.median(rate(project, ROWS, with_agentsrv) for _ in range(ROUNDS))


def rate_of_other(work, count):
    with tempfile.TemporaryDirectory() as folder:
        return rate(Project(Path(folder)), count, lambda project, _: work(project.root))


def run():
    with tempfile.TemporaryDirectory() as folder, _celery_peer.running(folder):
        project = Project(Path(folder))
        works = [with_celery, with_agentsrv, *(partial(with_flow, flow) for flow in VARIANTS.values())]
        rates = {work: [] for work in works}
        for work in rates:
            rate(project, 200, work)  # start-up is left out
        for _ in range(ROUNDS):
            for work, found in rates.items():
                found.append(rate(project, ROWS, work))
        recorded = project.client.runs(parent=project.client.get("last").id, status="succeeded", page_size=1000)
        assert sum(1 for _ in recorded) == ROWS
        project.close()
    theirs, ours, *of_variants = map(statistics.median, rates.values())
    yield Figure(f"agentsrv, {ROWS:,} rows", ours, "rows/s")
    yield Figure(f"Celery, {ROWS:,} rows", theirs, "rows/s")
    yield speed_over("Celery", WORK, ours / theirs, at_least=6, headline=True)
    for clause, found in zip(VARIANTS, of_variants, strict=True):
        yield Figure(f"agentsrv with {clause}, {ROWS:,} rows", found, "rows/s")
        yield speed_over("Celery", f"{WORK}, with {clause}", found / theirs, at_least=5)
    for peer, (work, count) in OTHERS.items():
        theirs = rate_of_other(work, count)
        yield Figure(f"{peer}, {count:,} rows", theirs, "rows/s")
        yield speed_over(peer, WORK, ours / theirs)
    yield Figure(f"agentsrv with its store on PostgreSQL, {ROWS:,} rows", on_postgresql(), "rows/s")
