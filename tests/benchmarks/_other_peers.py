"""Luigi, Prefect and GNU parallel. Each writes a file for each row of `rows.csv`, and gives its seconds.

`make bench` installs the first two in an environment of their own, since they would move our libraries' versions.
"""

import csv
import os
import sys
from pathlib import Path

from tests.benchmarks.harness import command, in_background
from tests.ports import free_port, is_listening
from tests.projects import until

PEERS = Path(sys.prefix, "peers/bin")


def with_luigi(folder):
    return _script("_luigi_peer.py", folder, _plain_environment(folder))


def with_prefect(folder):
    port = free_port()
    env = _plain_environment(folder) | {
        "PREFECT_API_URL": f"http://127.0.0.1:{port}/api",
        "PREFECT_LOGGING_LEVEL": "ERROR",
        # It would otherwise report its use to its makers.
        "DO_NOT_TRACK": "1",
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
        "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
    }
    server = [PEERS / "prefect", "server", "start", "--host", "127.0.0.1", "--port", str(port), "--no-ui"]
    with in_background(*server, cwd=folder, env=env):
        until(lambda: is_listening(port), 180)
        return _script("_prefect_peer.py", folder, env)


def with_gnu_parallel(folder):
    """The job log is its record, and gives the time."""
    options = ["--jobs", "2", "--joblog", "joblog", "--colsep", ",", "--header", ":"]
    env = _plain_environment(folder) | {"PARALLEL_SHELL": "/bin/sh"}
    command("parallel", *options, "echo {LABEL} > out/{ID}.txt", "::::", "rows.csv", folder=folder, env=env)
    jobs = list(csv.DictReader((folder / "joblog").read_text().splitlines(), delimiter="\t"))
    last_end = max(float(job["Starttime"]) + float(job["JobRuntime"]) for job in jobs)
    return last_end - min(float(job["Starttime"]) for job in jobs)


def _plain_environment(folder):
    """Without the user's own settings, which might name a real server."""
    return {"PATH": os.environ["PATH"], "HOME": str(folder), "LANG": "C.UTF-8"}


def _script(name, folder, env):
    (folder / "warm").mkdir()
    # Without -P, our requests.py would stand in for the library.
    return float(command(PEERS / "python", "-P", Path(__file__).with_name(name), folder=folder, env=env))
