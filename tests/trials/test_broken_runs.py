"""A generated flow that is broken and resumed ends as an unbroken run does, or stops and names its reason.

A resume may be refused because a temporary table went with the earlier session. The test then resumes with the very
options that the refusal names, and compares the result as for any run. Such runs are counted on a line of their own.
Every other refusal is a stop, as is this one if its advice does not help. The ceiling of 2% applies to the stops.

| Variable | Meaning |
|---|---|
| `SEED=2` | Other flows and breaks. The seed does not fix the timing. |
| `RUNS=50` | So many broken runs on each engine. |
| `CASE=1.17` | That flow alone, as a failure names it. Choose its engine with `-k`. |
| `LEAVE_OUT=update,RETRY` | Flows without these kinds of work and features. |
"""

import multiprocessing
import os
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import pytest

from tests.databases import ENGINES
from tests.trials.broken_runs.flows import FEATURES, generate
from tests.trials.broken_runs.tallies import Plan, tally
from tests.trials.broken_runs.work import KINDS
from tests.trials.soak import SOAK

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="a waiting worker is found through /proc")

MOST_STOPPED = 0.02
PLAN = Plan(
    runs=int(os.environ.get("RUNS", 334 if SOAK else 4)),
    runs_per_flow=5 if SOAK or "CASE" in os.environ else 2,
    seed=os.environ.get("SEED", "1"),
    case=os.environ.get("CASE"),
    left_out=[name for name in os.environ.get("LEAVE_OUT", "").split(",") if name],
)


@pytest.mark.soak
@pytest.mark.parametrize("engines", [list(ENGINES)] if SOAK else [[engine] for engine in ENGINES], ids="-".join)
def test_broken_runs(engines, tmp_path_factory, request):
    for engine in engines:
        request.getfixturevalue(engine)  # skips the test if its server is missing
    folders = [tmp_path_factory.mktemp(engine) for engine in engines]
    with ProcessPoolExecutor(len(engines), multiprocessing.get_context("spawn")) as pool:
        tallies = list((pool.map if SOAK else map)(partial(tally, PLAN), engines, folders))
    counts = sum((each.counts for each in tallies), Counter())
    share = counts["stopped"] / max(counts["broken runs"], 1)
    print("", *(f"{count:6} {name}" for name, count in sorted(counts.items())), f"{share:6.1%} stopped", sep="\n")
    failures = [failure for each in tallies for failure in each.failures]
    assert not failures, "\n".join(failures)
    if SOAK:
        assert share < MOST_STOPPED


def test_the_flows_have_every_kind_of_work_and_every_feature():
    used = set().union(*(generate(f"1.{number}", "postgresql").used for number in range(300)))
    assert used == {*KINDS, *FEATURES}
