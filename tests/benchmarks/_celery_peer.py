"""The same small job under Celery: prefork, two workers, Redis as broker and result store."""

import os
import sys
from contextlib import contextmanager
from pathlib import Path

from celery import Celery
from celery.utils.log import get_task_logger

from tests.benchmarks import _python_functions
from tests.benchmarks.harness import in_background
from tests.ports import free_port, is_listening
from tests.projects import until

app = Celery(broker=os.environ.get("BENCHMARK_REDIS"), backend=os.environ.get("BENCHMARK_REDIS"))


@app.task(name="write_file")
def write_file(path, text):
    Path(path).write_text(text + "\n")


@app.task(name="write_and_log")
def write_and_log(path, text):
    write_file(path, text)
    get_task_logger(__name__).warning("wrote %s", path)


write_label = app.task(name="write_label")(_python_functions.write_label)


@contextmanager
def broker(folder):
    """Starts a Redis of its own, which keeps nothing on disk. A process can have only one, since `app` remembers it."""
    port = free_port()
    with in_background("redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "", cwd=folder):
        until(lambda: is_listening(port))
        app.conf.broker_url = app.conf.result_backend = f"redis://127.0.0.1:{port}/0"
        yield


def workers(folder, slots):
    worker = [sys.executable, "-m", "celery", "-A", __name__, "worker", "--pool=prefork", f"--concurrency={slots}"]
    log = ["--loglevel=WARNING", f"--logfile={folder}/celery.log"]
    alone = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
    return in_background(*worker, *log, *alone, env=os.environ | {"BENCHMARK_REDIS": app.conf.broker_url})


@contextmanager
def running(folder):
    with broker(folder), workers(folder, 2):
        yield
