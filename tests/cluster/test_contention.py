"""Several workers of several slots, which all write to the store at once."""

from collections import Counter
from itertools import accumulate

import pytest

from tests.clusters import BROKERS, cluster_in, flow
from tests.projects import until
from tests.receivers import Receiver

pytestmark = pytest.mark.cluster

NAMES, SLOTS = "abc", 3
ROW = "-TYPE &OUTER &ROW_NUMBER\nFILEDEF RAN DISK ran/&OUTER-&ROW_NUMBER.txt (APPEND\n-RUN\n-WRITE RAN once\n"
NESTED = {
    "row.fex": ROW,
    "middle.fex": flow("all RUN row FOR EACH NUMBER FROM 1 TO 60 PARALLEL 8 WITH OUTER = &OUTER"),
    "ran/.keep": "",
}
MAIN = flow("all RUN middle FOR EACH NUMBER FROM 1 TO 5 PARALLEL 5 WITH OUTER = &ROW_NUMBER")
ALL_ROWS = sorted(f"{outer} {inner}" for outer in range(1, 6) for inner in range(1, 61))


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def busy(tmp_path_factory, receiver):
    with cluster_in(tmp_path_factory.mktemp("busy"), BROKERS["redis"]) as cluster:
        cluster.configure(more=f'[alerts]\nurls = ["json://{receiver.address}"]\n')
        cluster.write(NESTED)
        for worker in [cluster.start(name, f"default,{name}", SLOTS) for name in NAMES]:
            worker.ready()
        yield cluster


def most_at_once(runs):
    changes = sorted(change for run in runs for change in [(run.started, 1), (run.ended, -1)])
    return max(accumulate(step for _, step in changes))


def test_each_row_runs_once_and_a_follower_sees_it_while_locks_and_alerts_hold(busy, receiver):
    guarded = (
        "PROCESS FLOW\nLOCK 'ledger' WAIT 1 MINUTE\nSTEP a COMMAND 'mkdir held && sleep 0.02 && rmdir held'\nEND\n"
    )
    busy.write({"guarded.fex": guarded, "boom.fex": "-QUIT FOCUS 3\n"})
    run = busy.submit(MAIN)
    rivals = busy.client.run(text=flow("all RUN guarded FOR EACH NUMBER FROM 1 TO 9 PARALLEL 9"), wait=False)
    failures = [busy.client.run("boom", wait=False) for _ in range(4)]
    followed = [line.text for line in busy.client.log(run, follow=True) if line.kind == "output"]
    assert sorted(followed) == ALL_ROWS
    assert [busy.ended(each).run.status for each in (run, rivals)] == ["succeeded"] * 2
    assert Counter(path.read_text() for path in busy.root.glob("ran/*.txt")) == {"once\n": len(ALL_ROWS)}

    middles = busy.children(run)
    rows = [row for middle in middles for row in busy.children(middle)]
    assert len({row.worker for row in rows}) > 1
    assert all(most_at_once(busy.children(middle)) <= 8 for middle in middles)
    for name in {row.worker for row in rows}:
        assert most_at_once([row for row in rows if row.worker == name]) <= SLOTS

    assert {busy.ended(each).run.status for each in failures} == {"failed"}
    until(lambda: not busy.sql("SELECT id FROM outbox UNION ALL SELECT run FROM placements"))
    assert ["".join(receiver.messages).count(f"agentsrv log {each.id}\n") for each in failures] == [1] * 4


def test_a_kill_in_the_thick_of_it_loses_no_row_and_repeats_no_finished_one(busy):
    def succeeded():
        return len(busy.sql(f"SELECT id FROM runs WHERE top >= {run.id} AND parent <> top AND status = 'succeeded'"))

    run = busy.submit(MAIN.replace("PARALLEL 5", "PARALLEL 5 ON QUEUE 'default'"), queue="a")
    until(lambda: succeeded() >= 30)
    busy.workers["b"].kill()
    first = busy.ended(run)
    ran = first if first.run.status == "succeeded" else busy.resume(first)  # it may have had no run just then
    assert ran.run.status == "succeeded", ran.stderr
    assert (sorted({*first.lines, *ran.lines}), succeeded()) == (ALL_ROWS, len(ALL_ROWS))
    assert not busy.sql("SELECT id FROM runs WHERE ended IS NULL")
