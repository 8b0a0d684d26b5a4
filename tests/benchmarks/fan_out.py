"""One new agent and one small file for each row, two at a time, beside Celery, Luigi, Prefect and GNU parallel."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Shape:
    """One input: its rows, and the file under `out` that the procedure makes of each."""

    name: str
    procedure: str
    row: Callable[[int], dict[str, str]]
    file: str
    text: str


def order(number):
    amounts = {f"M{month}": f"{number * month % 9973 / 100:.2f}" for month in range(1, 10)}
    return {"ID": str(number), "REGION": f"r{number % 20}", "CUSTOMER": f"Customer {number * 7919} Ltd"} | amounts


LABELS = Shape("labels", ONE_FILE, lambda number: {"ID": str(number), "LABEL": f"label {number}"}, "{ID}", "{LABEL}")
ORDERS = Shape(
    "orders",
    "FILEDEF OUT DISK out/&REGION/&ID.txt\n-RUN\n-WRITE OUT Order &ID of &CUSTOMER\n"
    "-WRITE OUT &M1 &M2 &M3 &M4 &M5 &M6 &M7 &M8 &M9\n",
    order,
    "{REGION}/{ID}",
    "Order {ID} of {CUSTOMER}\n{M1} {M2} {M3} {M4} {M5} {M6} {M7} {M8} {M9}",
)
SHAPES = LABELS, ORDERS


def prepare(project, count, shape=LABELS):
    """Write the project, and give the name and the text of each file that is to be made."""
    rows = [shape.row(number) for number in range(1, count + 1)]
    table = "\n".join(map(",".join, [rows[0], *(row.values() for row in rows)]))
    answering = shape.procedure + "-SET &&DONE = &ID;\n"
    project.write({"one.fex": shape.procedure, "answering.fex": answering, "main.fex": FLOW, "rows.csv": table})
    if (out := project.root / "out").exists():
        # Not deleted: ext4 then looks at each inode just freed whenever it makes a file, at a cost to any tool.
        out.rename(tempfile.mkdtemp(prefix=".", dir=project.root))
    files = [(shape.file.format_map(row), shape.text.format_map(row)) for row in rows]
    for folder in {os.path.dirname(name) for name, _ in files}:
        (out / folder).mkdir(parents=True)
    return files


def rate(project, count, work, shape=LABELS):
    """`work` may return a time of its own."""
    files, out = prepare(project, count, shape), project.root / "out"
    started = time.perf_counter()
    taken = work(project, files) or time.perf_counter() - started
    made = [path for path in out.rglob("*") if path.is_file()]
    assert {str(path.relative_to(out).with_suffix("")): path.read_text().strip() for path in made} == dict(files)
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


def median_rates(shape):
    """Celery's, ours, and ours with each of the variants."""
    works = [with_celery, with_agentsrv, *(partial(with_flow, flow) for flow in VARIANTS.values())]
    with tempfile.TemporaryDirectory() as folder, closing(Project(Path(folder))) as project:
        for work in works:
            rate(project, 200, work, shape)  # start-up is left out
        rounds = [[rate(project, ROWS, work, shape) for work in works] for _ in range(ROUNDS)]
        recorded = project.client.runs(parent=project.client.get("last").id, status="succeeded", page_size=1000)
        assert sum(1 for _ in recorded) == ROWS
    return [statistics.median(found) for found in zip(*rounds, strict=True)]


def run():
    with tempfile.TemporaryDirectory() as folder, _celery_peer.running(folder):
        rates = {shape: median_rates(shape) for shape in SHAPES}
    tools = ["Celery", "agentsrv", *(f"agentsrv with {clause}" for clause in VARIANTS)]
    for shape, found in rates.items():
        for tool, each in zip(tools, found, strict=True):
            yield Figure(f"{tool}, {ROWS:,} rows of {shape.name}", each, "rows/s")
    ratios = [[each / theirs for each in found] for theirs, *found in rates.values()]
    plain, *of_variants = map(min, zip(*ratios, strict=True))
    yield speed_over("Celery", WORK, plain, at_least=6, headline=True)
    for clause, ratio in zip(VARIANTS, of_variants, strict=True):
        yield speed_over("Celery", f"{WORK}, with {clause}", ratio, at_least=5)
    _, ours, *_ = rates[LABELS]
    for peer, (work, count) in OTHERS.items():
        theirs = rate_of_other(work, count)
        yield Figure(f"{peer}, {count:,} rows", theirs, "rows/s")
        yield speed_over(peer, WORK, ours / theirs)
    yield Figure(f"agentsrv with its store on PostgreSQL, {ROWS:,} rows", on_postgresql(), "rows/s")
