"""Peak memory of the supervisor and of the iterating parent, at 10,000 and at 100,000 rows."""

import subprocess
import tempfile
from pathlib import Path

from tests.benchmarks.fan_out import FLOW, prepare
from tests.benchmarks.harness import AGENTSRV, Figure
from tests.projects import Project, until


def peak_megabytes(pid):
    """The kernel's own high-water mark, which sampling could miss."""
    line = next(line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith("VmHWM"))
    return int(line.split()[1]) / 1024


def peaks(count):
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        prepare(project, count)
        # A shell is its worker's direct child. The last line keeps both processes alive to be measured.
        project.write(
            {"main.fex": FLOW + "-UNIX echo $PPID > p; mv p parent; until test -e seen; do sleep 0.05; done\n"}
        )
        with subprocess.Popen([AGENTSRV, "run", "main", "--quiet"], cwd=folder) as supervisor:
            until((project.root / "parent").exists, 1800)
            found = peak_megabytes(supervisor.pid), peak_megabytes(int(project.read("parent")))
            project.write({"seen": ""})
        assert supervisor.returncode == 0
        assert sum(1 for _ in project.root.glob("out/*")) == count
        return found


def run():
    figures = []
    for name, small, large in zip(("supervisor", "parent"), peaks(10_000), peaks(100_000), strict=True):
        figures += [
            Figure(f"{name}, 10,000 rows", small, "MiB"),
            Figure(f"{name}, 100,000 rows", large, "MiB"),
            Figure(f"{name}, 100,000 / 10,000", large / small, "times", at_most=1.2),
        ]
    return figures
