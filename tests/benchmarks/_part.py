"""Runs one benchmark in a process of its own, so that neither its crash nor its memory touches the others."""

import importlib
import multiprocessing
import time
from contextlib import suppress
from dataclasses import dataclass

from tests.benchmarks.harness import Figure


@dataclass
class Part:
    figures: list[Figure]
    seconds: float
    failed: bool


def measure(name):
    context, figures, started = multiprocessing.get_context("spawn"), [], time.perf_counter()
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_run, args=(name, sender))
    process.start()
    sender.close()
    with receiver, suppress(EOFError):
        while True:
            figures.append(receiver.recv())
    process.join()
    part = Part(figures, time.perf_counter() - started, process.exitcode != 0)
    print(f"  {'FAILED after' if part.failed else 'took'} {part.seconds:.0f} s", flush=True)
    return part


def _run(name, sender):
    print(f"\n{name}: ", end="", flush=True)
    module = importlib.import_module(f"tests.benchmarks.{name}")
    print(module.__doc__.splitlines()[0], flush=True)
    for figure in module.run():
        sender.send(figure)
        target = f"  (target: {figure.target})" if figure.target else ""
        print(
            f"  {figure.name:<64}{figure.value:>12,.3f} {figure.unit}{target}{'  MISSED' * figure.missed}", flush=True
        )
