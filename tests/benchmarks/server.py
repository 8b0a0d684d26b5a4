"""The server: the job of `fan_out` for clients that each wait for their run, beside Celery; and one whole command."""

import http.client
import json
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

from tests.benchmarks import _celery_peer, fan_out
from tests.benchmarks.harness import AGENTSRV, Figure, command, seconds_in_turns, speed_over, time_over
from tests.servers import Server

CLIENTS = 16
RUNS = 2000
ROUNDS = 3
COMMANDS = 21
FLOOR = "import http.client, json, argparse"


def run():
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Path(folder))
        try:
            server.start()
            yield from many_clients(server)
            yield from one_command(server)
        finally:
            server.close()


def one_command(server):
    server.write({"hello.fex": "-TYPE hello\n"})

    def whole():
        arguments = ("run", "hello", "--server", server.url)
        assert command(AGENTSRV, *arguments, folder=server.root, env=server.environment) == "hello\n"

    floor, ours = seconds_in_turns([partial(command, sys.executable, "-c", FLOOR), whole], COMMANDS)
    return [
        Figure(f'python -c "{FLOOR}"', floor * 1000, "ms"),
        Figure("agentsrv run hello --server", ours * 1000, "ms"),
        time_over(FLOOR, "run hello --server", ours / floor, at_most=2.5),
    ]


def many_clients(server):
    ratios = []
    with _celery_peer.running(server.root), ThreadPoolExecutor(CLIENTS) as clients:
        for shape in fan_out.SHAPES:
            ours, theirs, latencies = median_rates(server, clients, shape)
            ratios.append(ours / theirs)
            yield Figure(f"agentsrv, {CLIENTS} clients that each wait for their run, {shape.name}", ours, "runs/s")
            yield Figure(f"  median latency, {shape.name}", statistics.median(latencies) * 1000, "ms")
            slowest = statistics.quantiles(latencies, n=100)[98]
            yield Figure(f"  99th-percentile latency, {shape.name}", slowest * 1000, "ms")
            yield Figure(f"Celery, {CLIENTS} clients that each wait for their task, {shape.name}", theirs, "runs/s")
    recorded = sum(1 for _ in server.client.runs(status="succeeded", page_size=1000))
    assert recorded == len(fan_out.SHAPES) * (RUNS // 4 + ROUNDS * RUNS)
    yield speed_over("Celery", f"A new agent over HTTP, {CLIENTS} clients", min(ratios), at_least=2.2, headline=True)


def median_rates(server, clients, shape):
    """Ours and Celery's, and our latencies."""
    latencies, rows = [], [shape.row(number) for number in range(1, RUNS + 1)]
    works = [partial(with_agentsrv, clients, latencies, rows), partial(with_celery, clients)]
    for work in works:
        fan_out.rate(server, RUNS // 4, work, shape)  # until the workers are warm
    latencies.clear()
    rates = [[fan_out.rate(server, RUNS, work, shape) for work in works] for _ in range(ROUNDS)]
    return *map(statistics.median, zip(*rates, strict=True)), latencies


def with_agentsrv(clients, latencies, rows, server, files):
    remaining = iter(rows[: len(files)])
    headers = {"Authorization": f"Bearer {server.token}", "Content-Type": "application/json"}

    def client(_):
        with closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
            for row in remaining:
                body = json.dumps({"procedure": "one", "parameters": row, "wait": True})
                sent = time.perf_counter()
                connection.request("POST", "/api/runs", body, headers)
                answer = json.load(connection.getresponse())
                latencies.append(time.perf_counter() - sent)
                assert answer["status"] == "succeeded", answer

    list(clients.map(client, range(CLIENTS)))


def with_celery(clients, project, rows):
    def client(row):
        _celery_peer.write_file.delay(f"{project.root}/out/{row[0]}.txt", row[1]).get(timeout=60)

    list(clients.map(client, rows))
