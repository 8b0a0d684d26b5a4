"""Runs every benchmark, or those named. Exits with 1 if a figure misses its target or a part fails."""

import compileall
import json
import pkgutil
import sys
from dataclasses import asdict
from pathlib import Path

import agentsrv
import agentsrv_client
import fexlang
from tests import benchmarks
from tests.benchmarks import _chart, _part, _summary

FOLDER = Path("build/bench")
PARTS = [
    module.name
    for module in pkgutil.iter_modules(benchmarks.__path__)
    if not module.name.startswith("_") and module.name != "harness"
]


def main(wanted):
    if unknown := sorted(set(wanted) - set(PARTS)):
        return f"there is no benchmark {', '.join(unknown)}; choose from {', '.join(PARTS)}"
    # An installed package has its byte code, as the peers do.
    for package in (agentsrv, agentsrv_client, fexlang):
        compileall.compile_dir(package.__path__[0], quiet=1)
    FOLDER.mkdir(parents=True, exist_ok=True)
    results = {}
    for name in wanted or PARTS:
        results[name] = _part.measure(name)
        (FOLDER / "figures.json").write_text(json.dumps({key: asdict(part) for key, part in results.items()}, indent=1))
    figures = [figure for part in results.values() for figure in part.figures]
    (FOLDER / "performance.svg").write_text(_chart.draw([figure for figure in figures if figure.peer]))
    print(f"\n{_summary.table(results)}\n\nThe figures and their chart are in {FOLDER}.")
    return int(any(figure.missed for figure in figures) or any(part.failed for part in results.values()))


sys.exit(main(" ".join(sys.argv[1:]).replace(",", " ").split()))
