"""What every benchmark shares."""

import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

AGENTSRV = str(Path(sys.executable).with_name("agentsrv"))
AS_FAST, THE_TIME = "times as fast", "times the time"


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None
    work: str = ""
    peer: str = ""
    """A figure with a peer is a ratio to it, and has a bar in the chart."""
    headline: bool = False
    """It stands in the closing table."""

    @property
    def missed(self):
        too_low = self.at_least is not None and self.value < self.at_least
        return too_low or (self.at_most is not None and self.value > self.at_most)

    @property
    def target(self):
        limits = [("at least", self.at_least), ("at most", self.at_most)]
        return ", ".join(f"{words} {limit:g}" for words, limit in limits if limit is not None)

    @property
    def speed(self):
        """Ours over the peer's."""
        return self.value if self.unit == AS_FAST else 1 / self.value


def speed_over(peer, work, ratio, **more):
    return Figure(f"{work}: against {peer}", ratio, AS_FAST, work=work, peer=peer, **more)


def time_over(peer, work, ratio, **more):
    return Figure(f"{work}: against {peer}", ratio, THE_TIME, work=work, peer=peer, **more)


def seconds(work, repeat=3):
    """The median time of `work()`."""
    times = []
    for _ in range(repeat):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def seconds_in_turns(works, rounds):
    """The median time of each. They take turns, so that all meet the same disturbances."""
    times = [[seconds(work, 1) for work in works] for _ in range(rounds)]
    return [statistics.median(each) for each in zip(*times, strict=True)]


def command(*arguments, folder=None, env=None):
    """Run a program that must succeed, and return its output."""
    done = subprocess.run(arguments, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{arguments} exited with {done.returncode}: {done.stderr[-2000:]}")
    return done.stdout


@contextmanager
def in_background(*arguments, **options):
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options) as process:
        try:
            yield
        finally:
            process.terminate()
