"""Runs every benchmark, or those named. Exits with 1 if a figure misses its target or a part fails."""

import json
import pkgutil
import sys
from dataclasses import asdict
from pathlib import Path

from tests import benchmarks
from tests.benchmarks import _chart, _part, _summary
from tests.byte_code import compile_packages

FOLDER = Path("build/bench")
PARTS = [
    module.name
    for module in pkgutil.iter_modules(benchmarks.__path__)
    if not module.name.startswith("_") and module.name != "harness"
]


def main(wanted):
    if unknown := sorted(set(wanted) - set(PARTS)):
        return f"there is no benchmark {', '.join(unknown)}; choose from {', '.join(PARTS)}"
    compile_packages()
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
