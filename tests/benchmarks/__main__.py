"""Runs every benchmark, or those named, and exits with 1 if a figure misses its target."""

import importlib
import pkgutil
import sys

from tests import benchmarks


def main(wanted):
    missed = False
    for name in wanted or [module.name for module in pkgutil.iter_modules(benchmarks.__path__)]:
        module = None if name.startswith("_") else importlib.import_module(f"tests.benchmarks.{name}")
        if not hasattr(module, "run"):
            continue
        print(f"\n{name}: {module.__doc__.splitlines()[0]}", flush=True)
        for figure in module.run():
            limits = [("at least", figure.at_least), ("at most", figure.at_most)]
            target = "".join(f"  (target: {words} {limit:g})" for words, limit in limits if limit is not None)
            verdict = "  MISSED" if figure.missed else ""
            print(f"  {figure.name:<64}{figure.value:>12,.3f} {figure.unit}{target}{verdict}", flush=True)
            missed |= figure.missed
    return int(missed)


sys.exit(main(sys.argv[1:]))
