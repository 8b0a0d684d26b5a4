"""Long loops keep nothing of their earlier turns."""

import asyncio
import sys
import tracemalloc
from types import SimpleNamespace

import pytest

from agentsrv.agent.flows.results import Results
from agentsrv.flow.host import Batch, Done
from agentsrv.protocol import Status
from agentsrv.state import Hold
from fexlang.flows.reading import parse_flow


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_loop_back_of_100000_turns_has_flat_memory(project):
    project.write({"turn.fex": "-SET &&SUM = &&SUM + 1;\n"})
    ran = project.run(
        """-SET &&SUM = 0;
-SET &N = 0;
-AGAIN
-SET &N = &N + 1;
EX turn
-RUN
-IF &N NE 20000 AND &N NE 100000 GOTO AGAIN;
-UNIX awk '/VmRSS/ {print $2}' /proc/$PPID/status >> kilobytes
-IF &N LT 100000 GOTO AGAIN;
-TYPE &&SUM"""
    )
    early, late = map(int, project.read("kilobytes").split())
    assert ran.lines == ["100000"]
    assert late - early < 4000


def test_results_keep_little_in_memory_while_the_first_row_runs(tmp_path):
    step = parse_flow("PROCESS FLOW STEP a RUN p FOR EACH ROW IN t PARALLEL RESULTS r END").steps[0]
    context = SimpleNamespace(run=SimpleNamespace(work=SimpleNamespace(path=tmp_path)))
    results, rows = Results(context, step, None), 5000

    async def all_but_the_first():
        for number in range(2, rows):
            await results.add(
                Batch(number, {}, Hold("t", "", rows=(number, 1)), number), Done(Status.SUCCEEDED, run=number)
            )

    tracemalloc.start()
    asyncio.run(all_but_the_first())
    used = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert used < 30 * rows
