"""The same small job under Celery: prefork, two workers, Redis as broker and result store."""

import os
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from celery import Celery

from tests.benchmarks import _python_functions
from tests.benchmarks.harness import in_background
from tests.ports import free_port, is_listening
from tests.projects import until

app = Celery(broker=os.environ.get("BENCHMARK_REDIS"), backend=os.environ.get("BENCHMARK_REDIS"))


@app.task(name="write_file")
def write_file(path, text):
    Path(path).write_text(text + "\n")


write_label = app.task(name="write_label")(_python_functions.write_label)


@contextmanager
def running(folder):
    """Starts a Redis of its own, which keeps nothing on disk, and the workers."""
    port = free_port()
    url = f"redis://127.0.0.1:{port}/0"
    with ExitStack() as stack:
        stack.enter_context(
            in_background("redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "", cwd=folder)
        )
        until(lambda: is_listening(port))
        worker = [sys.executable, "-m", "celery", "-A", __name__, "worker", "--pool=prefork", "--concurrency=2"]
        quiet = ["--loglevel=ERROR", "--without-gossip", "--without-mingle", "--without-heartbeat"]
        stack.enter_context(in_background(*worker, *quiet, env=os.environ | {"BENCHMARK_REDIS": url}))
        app.conf.update(broker_url=url, result_backend=url)
        yield
