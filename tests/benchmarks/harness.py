"""What every benchmark shares."""

import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

AGENTSRV = str(Path(sys.executable).with_name("agentsrv"))


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None

    @property
    def missed(self):
        too_low = self.at_least is not None and self.value < self.at_least
        return too_low or (self.at_most is not None and self.value > self.at_most)


def seconds(work, repeat=3):
    """The median time of `work()`."""
    times = []
    for _ in range(repeat):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def command(*arguments, folder=None, env=None):
    """Run a program that must succeed, and return its output."""
    done = subprocess.run(arguments, cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{arguments} exited with {done.returncode}: {done.stderr[-2000:]}")
    return done.stdout
