"""The server: what one scheduled command costs, and how many waiting HTTP clients it satisfies."""

import asyncio
import json
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks.harness import AGENTSRV, Figure, command, seconds
from tests.servers import Server

CLIENTS = 16
RUNS = 5000
COMMANDS = 21


def run():
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Path(folder))
        server.write({"hello.fex": "-DEFAULT &WHO = 'you'\n-TYPE hello &WHO\n"})
        try:
            server.start()
            asyncio.run(load(server, RUNS // 10))  # until the workers are warm
            return [*one_command(server), *many_clients(server)]
        finally:
            server.close()


def one_command(server):
    # An installed package has its byte code, as the standard library does.
    env = server.environment | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(server.root / ".bytecode")}

    def bare():
        command(sys.executable, "-c", "import http.client, json, argparse", env=env)

    def whole():
        assert command(AGENTSRV, "run", "hello", "--server", server.url, folder=server.root, env=env) == "hello you\n"

    # In turns, so that both meet the same disturbances.
    pairs = [(seconds(bare, 1), seconds(whole, 1)) for _ in range(COMMANDS)]
    floor, ours = map(statistics.median, zip(*pairs, strict=True))
    return [
        Figure('python -c "import http.client, json, argparse"', floor * 1000, "ms"),
        Figure("agentsrv run hello --server", ours * 1000, "ms"),
        Figure("the second over the first", ours / floor, "times", at_most=2.5),
    ]


def many_clients(server):
    started = time.perf_counter()
    latencies = asyncio.run(load(server, RUNS))
    rate = len(latencies) / (time.perf_counter() - started)
    return [
        Figure(f"{CLIENTS} clients that each wait for their run", rate, "runs/s"),
        Figure("median latency", statistics.median(latencies) * 1000, "ms"),
        Figure("99th-percentile latency", statistics.quantiles(latencies, n=100)[98] * 1000, "ms"),
    ]


async def load(server, runs):
    """Each run's latency. The clients are bare sockets, because they share the cores with the server."""
    numbers, latencies = iter(range(runs)), []
    head = f"POST /api/runs HTTP/1.1\r\nHost: here\r\nAuthorization: Bearer {server.token}\r\n"

    async def client():
        reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
        for number in numbers:
            body = json.dumps({"procedure": "hello", "parameters": {"WHO": number}, "wait": True})
            sent = time.perf_counter()
            writer.write(f"{head}Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
            length = re.search(rb"Content-Length: (\d+)", await reader.readuntil(b"\r\n\r\n"))[1]
            answer = json.loads(await reader.readexactly(int(length)))
            latencies.append(time.perf_counter() - sent)
            assert (answer["status"], answer["output"]) == ("succeeded", [f"hello {number}"]), answer
        writer.close()

    await asyncio.gather(*[client() for _ in range(CLIENTS)])
    return latencies
